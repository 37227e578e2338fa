"""Batches without padding, in which several texts share a row and `position_ids` start again for each."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Sequence

from hfdoctor_nb.subject.splits import Split
from hfdoctor_nb.subject.tensors import Fields, is_integer


def text_starts(fields: Fields) -> list[list[int]] | None:
    """For each row, where its texts begin. None unless some row has several."""
    ids, positions, mask = (fields.get(name) for name in ("input_ids", "position_ids", "attention_mask"))
    if not (is_integer(ids) and is_integer(positions)) or ids.dim() != 2 or positions.shape != ids.shape:
        return None
    if not ids.numel() or (is_integer(mask) and not mask.all()):
        return None
    begins = positions == positions[:, :1]
    if begins[:, 1:2].any():  # That is padding on the left.
        return None
    begins[:, 1:] &= ~begins.flip(1).cummin(1).values.flip(1)[:, 1:]  # Padding at the end has that position too.
    starts = [row.nonzero().flatten().tolist() for row in begins]
    is_counted = ((positions.diff() == 1) | (positions[:, 1:] == positions[:, :1])).all()
    return starts if is_counted and any(row[1:] for row in starts) else None


def owners(starts: list[int], rows: Sequence[int], split: Split | None) -> list[int | None]:
    """The dataset's row behind each text of a batch that has all these rows in one. A row may hold several texts."""
    if len(starts) == len(rows):
        return list(rows)
    if split is not None and split.is_arrow and "input_ids" in split.dataset.column_names:
        stored = split.dataset.with_format(None).select_columns("input_ids")[list(rows)]["input_ids"]
        edges = list(itertools.accumulate(map(len, stored[:-1]), initial=0))
        if set(edges) <= set(starts):
            return [rows[bisect.bisect_right(edges, start) - 1] for start in starts]
    return [None] * len(starts)
