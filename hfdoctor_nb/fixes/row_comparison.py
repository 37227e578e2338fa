"""Holding rows after a fix against the same rows before it: as they are stored, and as the model gets them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from hfdoctor_nb.fixes.effects import Aspect, Change, Effects
from hfdoctor_nb.scan.budget import Budget, OutOfTime
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.limits import LABEL_FIELDS, is_mask
from hfdoctor_nb.subject.splits import Split, columns_of
from hfdoctor_nb.subject.subject import Subject
from hfdoctor_nb.subject.tensors import IGNORE_INDEX
from hfdoctor_nb.subject.tokenizers import closing_tokens

MOST_ROWS_COMPARED = 16
MOST_VALUES_LISTED = 1 << 17
_DRAWN_BY = "the sampler's weights"

Cells = dict[str, Any]  # one row, as plain values without padding


@dataclass
class RowsRead:
    size: int | None
    stored: list[Cells]
    batched: list[Cells]  # empty if no batch can be made
    class_names: dict[str, list[str]]


def read(subject: Subject, split: Split, rows: Sequence[int], budget: Budget) -> RowsRead:
    """Raises OutOfTime."""
    reader, paired = Reader(split, budget), models.is_encoder_decoder(subject.adapter.model)
    sample = reader.sample(rows)
    if sample.failed_in == "collator":  # Rows that cannot be stacked may still pass alone.
        sample = reader.sample(rows[:1])
    try:
        is_as_loaded = not split.is_arrow and len(sample.examples) == len(rows)
        stored = list(map(columns_of, sample.examples if is_as_loaded else reader.examples(rows, as_loaded=False)))
    except OutOfTime:
        raise
    except Exception:
        stored = []
    if (weights := getattr(getattr(split.loader, "sampler", None), "weights", None)) is not None:
        stored = [{**cells, _DRAWN_BY: weights[row]} for cells, row in zip(stored, rows, strict=False)]
    by_row = {name: values for name, values in sample.fields.items() if values.shape[:1] == (len(sample.rows),)}
    batched = [{name: values[place] for name, values in by_row.items()} for place in range(len(sample.rows))]
    return RowsRead(
        split.size,
        [_unpadded(cells, paired) for cells in stored],
        [_unpadded(cells, paired) for cells in batched] if by_row else [],
        {column: split.class_names(column) for cells in stored[:1] for column in cells},
    )


def _unpadded(cells: Mapping[str, Any], paired: bool) -> Cells:
    plain = {name: _plain(value) for name, value in cells.items()}
    mask = plain.get("attention_mask")
    for name, values in plain.items():
        if not isinstance(values, list):
            continue
        is_target = paired and name.startswith(("label", "decoder"))
        if isinstance(mask, list) and len(mask) == len(values) and not is_target:
            plain[name] = [value for value, attended in zip(values, mask, strict=True) if attended]
        elif name in LABEL_FIELDS:
            end = max((place + 1 for place, value in enumerate(values) if value != IGNORE_INDEX), default=0)
            plain[name] = values[:end]
    return plain


def _plain(value: Any) -> Any:
    """What cannot be compared, such as a decoded image, is known by its type."""
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        array = value.detach().double().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)
        if array.dtype.kind not in "biuf":
            return array.tolist()
        array = np.nan_to_num(array.astype(float), copy=False)
        return array.tolist() if array.size <= MOST_VALUES_LISTED else (array.shape, float(array.sum()))
    if isinstance(value, float):
        return float(np.nan_to_num(value))
    if isinstance(value, list):
        return value if not value or isinstance(value[0], int | str) else list(map(_plain, value))
    return value if isinstance(value, int | str | bytes | type(None)) else type(value)


@dataclass(frozen=True)
class Comparison:
    effects: Effects
    ignored: set[int]  # the values that a loss skips
    closers: set[int]
    is_causal: bool  # Then a closer inside a row ends a turn or a packed text, and no half of a pair.

    def undeclared(self, split: str, before: RowsRead, again: RowsRead, after: RowsRead) -> Change | None:
        """The first difference that the fix did not declare. What differs between `before` and `again` is random."""
        dropped = self.effects.dropped[split].count if split in self.effects.dropped else 0
        if before.size is not None and after.size != before.size - dropped:
            return Change(Aspect.ROW_COUNT, split)
        if len(after.batched) < len(before.batched):
            return Change(Aspect.COLLATOR, split)
        columns = set(before.stored[0] if before.stored else ())
        rows = [
            *zip(before.stored, again.stored, after.stored, strict=False),
            *zip(before.batched, again.batched, after.batched, strict=False),
        ]
        changes = (
            Change(aspect, name)
            for old, repeat, new in rows
            for name in old
            if old[name] == repeat.get(name) and old[name] != new.get(name)
            for aspect in self._differences(name, old[name], new.get(name), old.get("input_ids"))
        )
        found = (change for change in changes if not self._is_expected(change, columns))
        return next(itertools.chain(found, _renamed_classes(before, after)), None)

    def _is_expected(self, change: Change, columns: set[str]) -> bool:
        """A field that the collator makes from the columns follows them."""
        effects = self.effects
        if change.aspect is Aspect.VALUES and change.name not in columns:
            return effects.cut_to is not None or any(
                effects.declares(Change(Aspect.VALUES, name)) for name in (change.name, *columns)
            )
        return effects.declares(change)

    def _differences(self, name: str, old: Any, new: Any, ids: Any) -> Iterator[Aspect]:
        if not (isinstance(old, list) and isinstance(new, list)):
            yield Aspect.VALUES
            if new is not None and self._is_ignored(name, old) != self._is_ignored(name, new):
                yield Aspect.IGNORED
            return
        is_cut = self.effects.cut_to is not None and len(new) <= self.effects.cut_to < len(old)
        if not (is_cut and _lacks_one_stretch(old, new)):
            yield Aspect.VALUES
        pairs = zip(old, new, strict=True) if len(old) == len(new) else ()
        if any(self._is_ignored(name, was) != self._is_ignored(name, now) for was, now in pairs):
            yield Aspect.IGNORED
        tokens = ids if isinstance(ids, list) and len(ids) == len(old) else old  # A tag may equal a special id.
        is_shortened = len(new) < len(old) and not name.startswith(("decoder", "position"))
        closing = closing_tokens(tokens, self.closers) if is_shortened else 0
        if closing and new[-closing:] != old[-closing:]:
            yield Aspect.CLOSING
        may_be_a_pair = name == "input_ids" and not self.is_causal
        if is_shortened and may_be_a_pair and self._closers_in(new) < self._closers_in(old):
            yield Aspect.SEGMENTS
        are_cut_labels = is_shortened and name in LABEL_FIELDS
        if are_cut_labels and self._has_answer(old, closing) and not self._has_answer(new, closing):
            yield Aspect.ANSWER

    def _closers_in(self, ids: list[Any]) -> int:
        return sum(isinstance(token, int | float) and token in self.closers for token in ids)

    def _has_answer(self, labels: list[Any], closing: int) -> bool:
        return not all(self._is_ignored("labels", label) for label in labels[: len(labels) - closing])

    def _is_ignored(self, name: str, value: Any) -> bool:
        is_target = not name.endswith(("input_ids", "token_type_ids")) and not is_mask(name)
        return is_target and isinstance(value, int | float) and value in self.ignored


def _lacks_one_stretch(old: list[Any], new: list[Any]) -> bool:
    start = next((place for place, value in enumerate(new) if value != old[place]), len(new))
    return new[start:] == old[len(old) - len(new) + start :]


def _renamed_classes(before: RowsRead, after: RowsRead) -> Iterator[Change]:
    for old, new in zip(before.stored, after.stored, strict=False):
        for column, names in before.class_names.items():
            if names and column in new:
                was, now = _named(old[column], names), _named(new[column], after.class_names.get(column, []))
                if any(name is not None and name != other for name, other in zip(was, now, strict=False)):
                    yield Change(Aspect.CLASS_NAME, f"in `{column}`")


def _named(labels: Any, names: list[str]) -> list[str | None]:
    numbers = labels if isinstance(labels, list) else [labels]
    return [names[int(n)] if isinstance(n, int | float) and 0 <= n < len(names) else None for n in numbers]
