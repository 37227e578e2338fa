"""The guard's cheap screen: the values and lengths that one model is known, or presumed, to take."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from hfdoctor_nb.subject import limits, models
from hfdoctor_nb.subject.reach import is_users
from hfdoctor_nb.subject.tensors import Fields, is_float, is_integer, is_within, outside

if TYPE_CHECKING:
    from hfdoctor_nb.replay.outcome import Outcome

MOST_EXCEPTIONS = 64
MOST_CLEARINGS = 4
_INDEX_TYPES = frozenset({torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8})
GIVES_PROBABILITIES = ("sigmoid", "_softmax", "clamp")


@dataclass
class _Span:
    low: float
    high: float
    ignore: int | None = None
    follows_length: bool = False  # it indexes the sequence, whose length differs from batch to batch
    exceptions: list[int] = field(default_factory=list)  # values outside it that a replay has cleared
    clearings: int = 0

    def refused(self, values: np.ndarray, length: int) -> np.ndarray | None:
        high = length if self.follows_length else self.high
        if is_within(values, self.low, high):
            return None
        if values.max() < high and np.count_nonzero(values < self.low) == self._ignored_below(values):
            return None
        found = values[outside(values, self.low, high, self.ignore)]  # type: ignore[arg-type]
        found = found[~np.isin(found, self.exceptions)] if self.exceptions and found.size else found
        return found if found.size else None

    def _ignored_below(self, values: np.ndarray) -> int:
        return 0 if self.ignore is None or self.ignore >= self.low else int(np.count_nonzero(values == self.ignore))


class Bounds:
    """It only picks suspects; a replay judges them. It holds names and numbers, and so keeps no model alive."""

    def __init__(self, model: nn.Module) -> None:
        self._spans: dict[str, _Span] = {}
        # The user's own modules may do anything with any field, so the first batch is replayed to see what.
        self._trusts_conventions = not any(is_users(type(module)) for module in model.modules())
        self._has_learned = self._trusts_conventions and not _needs_first_replay(model)
        names = [*models.tables(model), *(models.module_name(model, head) for head in models.heads(model))]
        # Tables that every layer has, such as relative positions, would make the cost grow with the layers.
        self._watched = [name.split(".") if name else [] for name in names if not re.search(r"\.\d+\.", name or "")]
        self._sizes = self._sizes_now(model)
        self._length_fields = {side: limits.length_fields(model, side) for side in (False, True)}
        self._is_paired = models.is_encoder_decoder(model)
        self._capacity = {side: _presumed_capacity(model, side) for side in (False, True)}
        self._unpadded_capacity = dict(self._capacity)
        self._bce_doubtful: bool | None = None  # None: no BCE inside the model

    def _sizes_now(self, model: nn.Module) -> list[object]:
        sizes: list[object] = []
        for path in self._watched:
            module = model
            for part in path:
                module = module._modules.get(part) if module is not None else None
            sizes.append(None if module is None else getattr(module._parameters.get("weight"), "shape", None))
        return sizes

    def is_current(self, model: nn.Module) -> bool:
        """False once a table or a head has been resized or replaced."""
        return self._sizes_now(model) == self._sizes

    def capacity(self, decoder: bool) -> float:
        return self._unpadded_capacity[decoder]

    def suspects(self, model: nn.Module, fields: Fields) -> bool:
        if not self._has_learned:
            return True
        length = _length(fields, ("input_ids",))
        for name, values in _indices_in(fields):
            span = self._spans.get(name) or self._presumed_span(model, name)
            if span is None or span.refused(values, length) is not None:
                return True
        if length <= self._unpadded_capacity[False] and not self._is_paired:
            return False
        return self._too_long(fields, False) or (self._is_paired and self._too_long(fields, True))

    def needs_float_check(self, fields: Fields) -> bool:
        """Whether a BCE inside the model may meet something that is no probability."""
        if self._bce_doubtful is None:
            return False
        return self._bce_doubtful or any(is_float(each) and not each.isfinite().all() for each in fields.values())

    def _presumed_span(self, model: nn.Module, name: str) -> _Span | None:
        usual = limits.usual_range(model, name) if self._trusts_conventions else None
        return None if usual is None else self._spans.setdefault(name, _Span(usual.low, usual.high, usual.ignore))

    def _too_long(self, fields: Fields, side: bool) -> bool:
        length = _length(fields, self._length_fields[side])
        if length <= self._unpadded_capacity[side]:
            return False
        return length > self._capacity[side] or self._unpadded_length(fields, side) > self._unpadded_capacity[side]

    def _unpadded_length(self, fields: Fields, side: bool) -> int:
        mask = fields.get("attention_mask")
        if self._length_fields[side] == ("input_ids",) and is_integer(mask) and mask.dim() == 2:
            return int((mask != 0).sum(-1).max())
        return _length(fields, self._length_fields[side])

    def clear(self, fields: Fields, outcome: Outcome) -> None:
        """Learn from a replay that found no fault, so that batches like this one pass without another."""
        self._has_learned = True
        length = _length(fields, ("input_ids",))
        for name, values in _indices_in(fields):
            span = self._spans[name] = self._learned_span(name, outcome, length)
            if (refused := span.refused(values, length)) is not None:
                span.exceptions += np.unique(refused)[: MOST_EXCEPTIONS + 1].tolist()
                span.clearings += 1
                if len(span.exceptions) > MOST_EXCEPTIONS or span.clearings >= MOST_CLEARINGS:
                    # The model remaps or clamps whatever lies on that side.
                    span.low = -math.inf if min(span.exceptions) < span.low else span.low
                    span.high = math.inf if max(span.exceptions) >= 0 else span.high
                    span.follows_length, span.exceptions = False, []
        for side in (False, True):
            spare = outcome.spare_positions.get(side, outcome.spare_positions.get(not side))
            if spare is not None and (side in outcome.spare_positions or not self._is_paired):
                self._capacity[side] = _length(fields, self._length_fields[side]) + spare
                self._unpadded_capacity[side] = self._unpadded_length(fields, side) + spare
            elif self._too_long(fields, side):
                self._capacity[side] = self._unpadded_capacity[side] = math.inf
        if checks := [check for check in outcome.float_checks if check.op == "bce"]:
            self._bce_doubtful = any(check.made_by not in GIVES_PROBABILITIES for check in checks)

    def _learned_span(self, name: str, outcome: Outcome, length: int) -> _Span:
        known = self._spans.get(name)
        if known is not None and known.clearings:
            return known
        uses = [use for use in outcome.uses if use.field == name]
        if not uses:
            return known if known is not None and outcome.error is not None else _Span(-math.inf, math.inf)
        high, ignored = min(use.high for use in uses), {use.ignore for use in uses}
        follows_length = high == length and all(use.op != "embedding" for use in uses)
        return _Span(max(use.low for use in uses), high, ignored.pop() if len(ignored) == 1 else None, follows_length)


def _indices_in(fields: Fields) -> list[tuple[str, np.ndarray]]:
    return [
        (name, values.numpy())
        for name, values in fields.items()
        if values.dtype in _INDEX_TYPES and type(values) is torch.Tensor and values.dim() and not limits.is_mask(name)
    ]


def _length(fields: Fields, names: tuple[str, ...]) -> int:
    length = 0
    for name in names:
        if name in fields and len(shape := fields[name].shape) > 1:
            length = max(length, shape[-1])
    return length


def _presumed_capacity(model: nn.Module, decoder: bool) -> float:
    if known := limits.capacities(model, decoder):
        return min(known)
    name = models.position_setting(model)
    return math.inf if name is None else models.setting(model, name) - models.virtual_tokens(model)


def _needs_first_replay(model: nn.Module) -> bool:
    """Whether the model brings in ids of its own that may be wrong, which no screen of the batch would show."""
    table = models.token_table(model)
    own_ids = [models.setting(model, name) for name in ("decoder_start_token_id", "pad_token_id")]
    strays = table is not None and any(
        isinstance(each, int) and not 0 <= each < models.rows_of(table) for each in own_ids
    )
    return strays or bool(models.placeholder_ids(model))
