"""What is at fault in a batch: the places that findings name, and all that break their bounds."""

from __future__ import annotations

import numpy as np

from hfdoctor_nb.exhibits import BatchView, Bound, FieldView, Offender
from hfdoctor_nb.render.batch.lanes import Lanes, drawn_on, grid, has_values, is_sequence, lanes_of, padding_of


def offending(batch: BatchView, lanes: Lanes) -> np.ndarray:
    """For each row and position of the lanes, whether it is at fault."""
    marked = np.zeros(grid(lanes.top).shape[:2], bool)
    in_lanes = {field.name for field in lanes.fields}
    shown = {name for name in {offender.field for offender in batch.offenders} if drawn_on(batch, name) in in_lanes}
    for offender in batch.offenders:
        is_inside = 0 <= offender.row < len(marked) and 0 <= (offender.position or 0) < lanes.length
        if offender.field in shown and offender.position is not None and is_inside:
            marked[offender.row, offender.position] = True
    for field in lanes.fields:
        marked |= _out_of_bounds(batch, field)
    return marked


def stops(batch: BatchView) -> list[Offender]:
    """The offenders to step between, the one that the finding quotes first. A stretch of them counts once."""
    places = {(offender.field, offender.row, offender.position) for offender in batch.offenders}
    bounded = {field.name: _out_of_bounds(batch, field) for field in batch.fields if _has_bounds(batch, field)}

    def is_at_fault(field: str, row: int, position: int) -> bool:
        marked = bounded.get(field, np.zeros((0, 0), bool))
        is_inside = 0 <= row < len(marked) and 0 <= position < marked.shape[1]
        return (field, row, position) in places or (is_inside and bool(marked[row, position]))

    found = [
        offender
        for index, offender in enumerate(batch.offenders)
        if index == 0
        or offender.position is None
        or not is_at_fault(offender.field, offender.row, offender.position - 1)
    ]
    for field in (field for field in batch.fields if field.name in bounded):
        starts = np.argwhere(np.diff(bounded[field.name].astype(np.int8), axis=1, prepend=0) == 1).tolist()
        has_positions = is_sequence(field)
        found += [Offender(field.name, row, position if has_positions else None) for row, position in starts]
    return list(dict.fromkeys(found))


def blamed_in(batch: BatchView, row: int) -> dict[str, bool]:
    """The fields that are at fault in a row, each with whether it is so as a whole and not at certain positions."""
    found = {offender.field: False for offender in batch.offenders if offender.row == row}
    for field in batch.fields:
        if _has_bounds(batch, field) and _out_of_bounds(batch, field)[row : row + 1].any():
            found[field.name] = not is_sequence(field)
    whole = (offender for offender in batch.offenders if offender.row == row and offender.position is None)
    return found | {offender.field: True for offender in whole}


def _has_bounds(batch: BatchView, field: FieldView) -> bool:
    return has_values(field) and field.kind != "image" and any(bound.field == field.name for bound in batch.bounds)


def _out_of_bounds(batch: BatchView, field: FieldView) -> np.ndarray:
    values = grid(field)
    marked = np.zeros(values.shape[:2], bool)
    for bound in (bound for bound in batch.bounds if bound.field == field.name):
        if bound.longest is not None:
            marked |= _past_the_end(batch, field, bound)
            continue
        refused = np.zeros(values.shape, bool)
        refused |= bound.low is not None and values < bound.low
        refused |= bound.high is not None and values >= bound.high
        refused &= bound.ignore is None or values != bound.ignore
        marked |= refused.any(axis=2) if refused.ndim > 2 else refused
    return marked


def _past_the_end(batch: BatchView, field: FieldView, bound: Bound) -> np.ndarray:
    shape = grid(field).shape[:2]
    counted = np.ones(shape, bool)
    if not bound.counts_padding and is_sequence(field):
        lanes = lanes_of(batch, field)
        counted = grid(field) != batch.ignore_index if lanes.top.kind == "labels" else ~padding_of(batch, lanes)
    # A question's choices, and packed texts, each have positions of their own.
    length = field.shape[-1] if grid(field).ndim == 2 else shape[1]
    numbers = counted.reshape(-1, length).cumsum(axis=1).reshape(shape)
    for text in (text for text in batch.packed if text.start and text.row < shape[0] and text.start < shape[1]):
        numbers[text.row, text.start :] -= numbers[text.row, text.start] - 1
    return counted & (numbers > (bound.longest or 0))
