"""The guard's quick screen, worked out once for a model and a set of fields. It picks suspects and stops nothing."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from hfdoctor_nb import internals
from hfdoctor_nb.subject import limits, models
from hfdoctor_nb.subject.reach import is_users
from hfdoctor_nb.subject.tensors import IGNORE_INDEX, Fields, is_integer

MOST_PASSED_VALUES = 64
MOST_FALSE_SUSPICIONS = 16  # of one field or length, after which it is no longer screened on that side
_INDEX_TYPES = frozenset({torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8})


class Reach(NamedTuple):
    """The largest index that an op was seen to accept, and the size of what it indexed."""

    top: int
    size: int


@dataclass
class _Span:
    """The values of one field that raise no suspicion: `low <= value < high`, and those that have passed before."""

    high: float
    passed: set[int]
    is_presumed: bool  # from transformers' conventions, and not a mere guess
    low: float = 0
    follows_length: bool = False  # it indexes the sequence, whose length differs from batch to batch
    false_suspicions: int = 0

    def strays(self, values: np.ndarray, length: int) -> np.ndarray | None:
        high = min(self.high, length) if self.follows_length else self.high
        if not values.size or (values.dtype == np.int64 and self._holds(values, high)):
            return None
        found = np.setdiff1d(values[(values < self.low) | (values >= high)], list(self.passed))
        return found if found.size else None

    def _holds(self, values: np.ndarray, high: float) -> bool:
        """The usual cases, in one pass or three. Read as unsigned, the negative value nearest to 0 is the largest."""
        top = values.item(values.view(np.uint64).argmax())
        if top >= 0:
            return top < high
        return top in self.passed and values.item(values.argmin()) == top and values.item(values.argmax()) < high


@dataclass
class _Length:
    """How long the encoder's or the decoder's rows may be, with their padding and without it."""

    names: tuple[str, ...]
    padded: float
    unpadded: float
    false_suspicions: int = 0

    def of(self, fields: Fields) -> int:
        return max([fields[name].shape[-1] for name in self.names]) if self.names else 0

    def unpadded_of(self, fields: Fields) -> int:
        mask = fields.get("attention_mask")
        if self.names == ("input_ids",) and is_integer(mask) and mask.shape == fields["input_ids"].shape:
            return int((mask != 0).sum(-1).max())
        return self.of(fields)

    def is_exceeded(self, fields: Fields, added: int) -> bool:
        if (length := self.of(fields) + added) <= self.unpadded:
            return False
        return length > self.padded or self.unpadded_of(fields) + added > self.unpadded


@dataclass
class Suspicion:
    """Why a batch's ops must be checked one by one."""

    out_of_range: set[str] = field(default_factory=set)
    too_long: set[bool] = field(default_factory=set)  # by whether it is the decoder's side
    untried: frozenset[str] = frozenset()  # fields of which nothing is known yet


class Plan:
    """It holds names and numbers, and so keeps no model alive."""

    def __init__(self, model: nn.Module, fields: Fields, loss_is_outside: bool) -> None:
        self._has_own_code = any(is_users(type(module)) for module in model.modules())
        self._is_paired = models.is_encoder_decoder(model)
        self._position_rows = {models.rows_of(table) for table in models.position_tables(model).values()}
        indices = [name for name, values in fields.items() if _may_index(name, values)]
        self._spans = {name: _presumed_span(model, name) for name in indices}
        self._lengths = {side: _presumed_length(model, fields, indices, side) for side in {False, self._is_paired}}
        # Code of the user's may do anything with any field, so the first batch shows what.
        if self._has_own_code or _supplies_doubtful_ids(model):
            self._untried = frozenset(fields)
        else:
            labels = limits.LABEL_FIELDS if loss_is_outside else ()
            self._untried = frozenset(
                name for name, span in self._spans.items() if name in labels or not span.is_presumed
            )
        names = [*models.tables(model), *(models.module_name(model, head) for head in models.heads(model))]
        # Tables that every layer has, such as relative positions, would make the cost grow with the layers.
        self._sized_parts = [name.split(".") if name else [] for name in names if not re.search(r"\.\d+\.", name or "")]
        self._sizes = self._sizes_now(model)

    def is_current(self, model: nn.Module) -> bool:
        """False once a table or a head has been resized or replaced."""
        return self._sizes_now(model) == self._sizes

    def _sizes_now(self, model: nn.Module) -> list[object]:
        sizes: list[object] = []
        for path in self._sized_parts:
            module = model
            for part in path:
                if (module := internals.CHILDREN.of(module).get(part)) is None:
                    break
            weight = None if module is None else models.own_weight(module)
            sizes.append(None if weight is None else models.full_shape(weight))
        return sizes

    def screen(self, fields: Fields, added: int = 0) -> Suspicion | None:
        """`added` counts the positions that the fields do not show: a cache's, or generated ones."""
        length, out_of_range = (rows := self._lengths[False]).of(fields), set()
        for name, span in self._spans.items():
            if type(values := fields[name]) is torch.Tensor and span.strays(values.numpy(), length) is not None:
                out_of_range.add(name)
        too_long = self._too_long(fields, added) if self._is_paired or length + added > rows.unpadded else set()
        return Suspicion(out_of_range, too_long, self._untried) if out_of_range or too_long or self._untried else None

    def screen_length(self, fields: Fields, added: int) -> Suspicion | None:
        return Suspicion(too_long=too_long) if (too_long := self._too_long(fields, added)) else None

    def _too_long(self, fields: Fields, added: int) -> set[bool]:
        lengths = self._lengths.items()
        return {side for side, length in lengths if length.is_exceeded(fields, added if side == self._is_paired else 0)}

    def learn(self, suspicion: Suspicion, fields: Fields, added: int, reaches: Iterable[Reach], saw_all: bool) -> None:
        """The suspect has passed, so let its like pass unchecked. Without `saw_all`, some ops were out of sight."""
        reaches, length, unexplained = set(reaches), self._lengths[False].of(fields), set(reaches)
        for name, span in self._spans.items():
            if type(fields[name]) is not torch.Tensor or not (values := fields[name].numpy()).size:
                continue
            # An op whose largest index is the field's largest value is taken to be indexed by that field.
            own = {reach for reach in reaches if reach.top == values.max()}
            unexplained -= own
            if name in suspicion.out_of_range or (name in suspicion.untried and saw_all):
                self._learn_span(
                    span, values, length, {reach.size for reach in own}, name in suspicion.untried, saw_all
                )
        first_of_own_model = bool(suspicion.untried) and self._has_own_code and not self._is_paired
        for side in suspicion.too_long | ({False} if first_of_own_model else set()):
            self._learn_length(self._lengths[side], fields, added if side == self._is_paired else 0, unexplained)
        self._untried -= suspicion.untried

    def _learn_span(
        self, span: _Span, values: np.ndarray, length: int, sizes: set[int], is_first: bool, saw_all: bool
    ) -> None:
        if is_first and saw_all:
            span.passed = set()
        if sizes:
            span.high, span.follows_length = min(sizes - {length}, default=math.inf), length in sizes
        elif not span.is_presumed:
            # The user's code may compute an index from it, so each new largest value is checked again.
            grows = self._has_own_code and saw_all and span.false_suspicions < MOST_FALSE_SUSPICIONS
            span.high, span.follows_length = int(values.max()) + 1 if grows else math.inf, False
        span.false_suspicions += not is_first
        if (strays := span.strays(values, length)) is None:
            return
        if len(span.passed) + strays.size <= MOST_PASSED_VALUES and span.false_suspicions < MOST_FALSE_SUSPICIONS:
            span.passed.update(strays.tolist())
            return
        if strays.min() < 0:  # The model remaps or clamps whatever lies on that side.
            span.low = -math.inf
        if strays.max() >= 0:
            span.high, span.follows_length = math.inf, False

    def _learn_length(self, length: _Length, fields: Fields, added: int, reaches: set[Reach]) -> None:
        padded, unpadded = length.of(fields) + added, length.unpadded_of(fields) + added
        counting = (
            reach
            for reach in reaches
            if reach.size in self._position_rows or (reach.top >= unpadded - 1 and reach.size != padded)
        )
        spare = min((reach.size - 1 - reach.top for reach in counting), default=math.inf)
        exceeded = length.is_exceeded(fields, added)
        length.false_suspicions += exceeded
        if length.false_suspicions >= MOST_FALSE_SUSPICIONS:
            spare = math.inf
        if exceeded or spare != math.inf:
            length.padded, length.unpadded = padded + spare, unpadded + spare


def _may_index(name: str, values: torch.Tensor) -> bool:
    return values.dtype in _INDEX_TYPES and len(values.shape) > 0 and not limits.is_mask(name)


def _presumed_span(model: nn.Module, name: str) -> _Span:
    if (usual := limits.usual_range(model, name)) is not None:
        return _Span(usual.high, set() if usual.ignore is None else {usual.ignore}, is_presumed=True)
    if name == "position_ids" and models.pretrained_in(model) is not None:
        rows = map(models.rows_of, models.position_tables(model).values())
        return _Span(min(rows, default=_configured_capacity(model)), set(), is_presumed=True)
    largest = max(map(models.rows_of, models.tables(model).values()), default=math.inf)
    return _Span(largest, {IGNORE_INDEX}, is_presumed=False)


def _presumed_length(model: nn.Module, fields: Fields, indices: list[str], decoder: bool) -> _Length:
    sequences = [name for name in indices if len(fields[name].shape) > 1]
    names = [name for name in limits.length_fields(model, decoder) if name in sequences]
    if not names and not models.is_encoder_decoder(model):
        names = sequences[:1]
    capacity = min(limits.capacities(model, decoder), default=_configured_capacity(model))
    return _Length(tuple(names), capacity, capacity)


def _configured_capacity(model: nn.Module) -> float:
    name = models.position_setting(model)
    return math.inf if name is None else models.setting(model, name) - models.virtual_tokens(model)


def _supplies_doubtful_ids(model: nn.Module) -> bool:
    """Whether the model brings in ids of its own that may be wrong, which no screen of the batch would show."""
    table = models.token_table(model)
    own_ids = [models.setting(model, name) for name in ("decoder_start_token_id", "pad_token_id")]
    strays = table is not None and any(
        isinstance(own_id, int) and not 0 <= own_id < models.rows_of(table) for own_id in own_ids
    )
    return strays or bool(models.placeholder_ids(model))
