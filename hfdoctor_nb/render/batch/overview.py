"""A map of the batch: a stripe for each row, which shows its padding, what is trained on and what is at fault."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from hfdoctor_nb.exhibits import BatchView, Offender
from hfdoctor_nb.render.batch.lanes import Lanes, grid
from hfdoctor_nb.render.batch.roles import roles

MAX_ROWS = 32
MAX_COLUMNS = 64
ROW_HEIGHT = 10

# In rising precedence. Each has its own thickness, so that colour is not the only cue.
_THICKNESS = {"padding": 2, "ignored": 4, "trained": 6, "offending": 9}


@dataclass(frozen=True)
class Overview:
    """SVG geometry, with one unit of x for each column and ROW_HEIGHT units of y for each row."""

    rows: range
    columns: int
    paths: dict[str, tuple[str, int]]  # role -> its strokes and their thickness
    cuts: str = ""  # the strokes between packed texts
    row_height: int = ROW_HEIGHT


def overview_of(batch: BatchView, lanes: Lanes, row: int, stops: list[Offender]) -> Overview:
    first = row - row % MAX_ROWS
    rows = range(first, min(first + MAX_ROWS, len(grid(lanes.top))))
    where = roles(batch, lanes, slice(rows.start, rows.stop))
    blamed_whole = np.isin(rows, [stop.row for stop in stops if stop.position is None])
    offending = where["offending"] | (blamed_whole[:, None] & ~where["padding"])
    precedence = np.select([offending, where["trained"], ~where["padding"]], [3, 2, 1], 0)
    edges = np.linspace(0, lanes.length, min(lanes.length, MAX_COLUMNS), endpoint=False).astype(int)
    # The highest precedence in a column wins it, so that one offender among thousands stays visible.
    columns = np.maximum.reduceat(precedence, edges, axis=1)

    strokes: list[list[str]] = [[] for _ in _THICKNESS]
    for index, stripe in enumerate(columns.tolist()):
        x = 0
        for role, run in itertools.groupby(stripe):
            width = len(list(run))
            strokes[role].append(f"M{x} {index * ROW_HEIGHT + ROW_HEIGHT // 2}h{width}")
            x += width
    paths = {role: ("".join(path), _THICKNESS[role]) for role, path in zip(_THICKNESS, strokes, strict=True) if path}
    inner = (text for text in batch.packed if text.start and text.row in rows)
    cuts = (
        f"M{len(edges) * text.start / lanes.length:.2f} {(text.row - first) * ROW_HEIGHT}v{ROW_HEIGHT}"
        for text in inner
    )
    return Overview(rows, len(edges), paths, "".join(cuts))
