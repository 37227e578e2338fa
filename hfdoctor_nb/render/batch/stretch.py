"""The stretch of one row that is drawn: its cells, with their text and roles."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hfdoctor_nb.exhibits import BatchView, FieldView, PackedText
from hfdoctor_nb.render import byte_pieces, printable, wording
from hfdoctor_nb.render.batch.lanes import Lanes, grid, holds_tokens
from hfdoctor_nb.render.batch.marks import blamed_in
from hfdoctor_nb.render.batch.roles import roles

MAX_PARTS = 6
MIN_FOLDED_RUN = 8
ROLE_NAMES = {
    "offending": "at fault",
    "trained": "trained on",
    "ignored": "ignored by the loss",
    "padding": "padding",
    "special": "special",
    "unknown": "unknown",
}
ROLE_TAGS = {"offending": "mark", "trained": "u", "ignored": "s"}


@dataclass(frozen=True)
class Cell:
    """One position, or `repeats` neighbours that are alike in every field."""

    position: int
    text: str
    under: str
    values: tuple[str, ...]  # one for each of the stretch's headings
    roles: tuple[str, ...]
    repeats: int = 1
    begins: str = ""  # the name of the packed text that begins here, or goes on from before the stretch

    @property
    def tag(self) -> str:
        """It tells the main roles apart where the stylesheet is stripped, as in an untrusted notebook."""
        return next((tag for role, tag in ROLE_TAGS.items() if role in self.roles), "span")

    @property
    def role_names(self) -> str:
        return ", ".join(ROLE_NAMES[role] for role in self.roles)


@dataclass(frozen=True)
class Stretch:
    start: int
    stop: int
    length: int
    top: str
    under: str | None  # the field written under the tokens, if any
    blames_under: bool  # whether the row's offenders lie in that field, and not in the tokens
    headings: tuple[str, ...]
    cells: tuple[Cell, ...]
    totals: dict[str, int]  # how many positions of the whole row have each role

    @property
    def direction(self) -> str:
        return printable.direction(cell.text for cell in self.cells)

    def legend(self) -> list[tuple[str, str, str]]:
        """Each role that the row has, with its tag, and its count and name."""
        totals = self.totals.items()
        return [(role, ROLE_TAGS.get(role, "span"), f"{total:,} {ROLE_NAMES[role]}") for role, total in totals]

    def tip(self, cell: Cell) -> str:
        last = cell.position + cell.repeats - 1
        place = f"position {last}" if cell.repeats == 1 else f"positions {cell.position}–{last}"
        values = [f"{heading} {value}" for heading, value in zip(self.headings, cell.values, strict=True)]
        return " · ".join(filter(None, [place, *values, cell.role_names]))

    def folded_cells(self) -> Iterator[Cell]:
        """The cells, with a long run of padding as its first cell and one more for the rest."""
        for _, group in itertools.groupby(self.cells, lambda cell: (cell.values, cell.roles, cell.begins)):
            run = list(group)
            if len(run) >= MIN_FOLDED_RUN and "padding" in run[0].roles:
                run = [run[0], replace(run[1], repeats=len(run) - 1)]
            yield from run


def opening_position(batch: BatchView, lanes: Lanes, row: int) -> int:
    """Where a row is worth opening: at its first offender, or else past any padding on its left."""
    where = roles(batch, lanes, slice(row, row + 1))
    return int(np.argmax(where["offending"] if where["offending"].any() else ~where["padding"]))


def start_around(position: int, length: int, size: int) -> int:
    """The start of a stretch that shows `position` with what leads up to it."""
    return 0 if position < size * 3 // 4 else max(0, min(position - size // 2, length - size))


def stretch_of(batch: BatchView, lanes: Lanes, row: int, start: int, size: int) -> Stretch:
    where = {role: places[0] for role, places in roles(batch, lanes, slice(row, row + 1)).items()}
    stop = min(start + size, lanes.length)
    values = {field.name: grid(field)[row, start:stop].tolist() for field in lanes.fields}
    under = _under_lane(batch, lanes, values)
    texts = _texts(batch, lanes.top, values[lanes.top.name])
    texts_under = [] if under is None else _texts(batch, under, values[under.name])
    beginnings = _beginnings(batch, row, start, stop) if lanes.top.name == "input_ids" else {}

    def cell(offset: int) -> Cell:
        return Cell(
            start + offset,
            texts[offset],
            texts_under[offset] if texts_under else "",
            tuple(_plain(stretch[offset]) for stretch in values.values()),
            tuple(role for role in ROLE_NAMES if where[role][start + offset]),
            begins=beginnings.get(start + offset, ""),
        )

    return Stretch(
        start,
        stop,
        lanes.length,
        lanes.top.name,
        None if under is None else under.name,
        under is not None and set(blamed_in(batch, row)) == {under.name},
        tuple(_heading(field, lanes) for field in lanes.fields),
        tuple(map(cell, range(stop - start))),
        {role: int(where[role].sum()) for role in ROLE_NAMES if where[role].any()},
    )


def packed_name(batch: BatchView, text: PackedText) -> str:
    if text.dataset_row is not None:
        return f"{printable.line(batch.split or 'dataset', 40)} row {text.dataset_row}"
    return f"text {sum(other.row == text.row and other.start <= text.start for other in batch.packed)} of this row"


def packed_between(batch: BatchView, row: int, start: int, stop: int) -> list[PackedText]:
    """Those of which a part lies there."""
    own = [text for text in batch.packed if text.row == row and text.start < stop]
    return own[max(0, sum(text.start <= start for text in own) - 1) :]


def _beginnings(batch: BatchView, row: int, start: int, stop: int) -> dict[int, str]:
    return {
        max(text.start, start): packed_name(batch, text) + (", continued" if text.start < start else "")
        for text in packed_between(batch, row, start, stop)
    }


def _texts(batch: BatchView, field: FieldView, values: list) -> list[str]:
    described = [describe(batch, field, value) for value in values]
    return (
        [printable.token(text) for text in byte_pieces.joined(described)] if holds_tokens(batch, field) else described
    )


def describe(batch: BatchView, field: FieldView, value: float | list[float]) -> str:
    """A value as its token or its class's name where it has one, and otherwise as a number."""
    if not isinstance(value, int) or field.kind not in ("tokens", "labels"):
        return _plain(value)
    names = batch.vocabulary if holds_tokens(batch, field) else batch.class_names
    if value in names and value != batch.ignore_index:
        return printable.token(names[value])
    return f"id {value}" if names and holds_tokens(batch, field) and value >= 0 else str(value)


def _under_lane(batch: BatchView, lanes: Lanes, values: dict[str, list]) -> FieldView | None:
    """The field that was asked for, or the labels where they say something that the tokens do not."""
    if lanes.chosen is not lanes.top:
        return lanes.chosen
    if lanes.labels is None or lanes.labels is lanes.top:
        return None
    pairs = zip(values[lanes.top.name], values[lanes.labels.name], strict=True)
    return lanes.labels if any(label not in (token, batch.ignore_index) for token, label in pairs) else None


def _heading(field: FieldView, lanes: Lanes) -> str:
    if field.kind == "tokens":
        return "id"
    return "label" if field is lanes.labels else "mask" if field is lanes.mask else printable.line(field.name, 40)


def _plain(value: float | list[float]) -> str:
    if not isinstance(value, list):
        return wording.number(value)
    return f"({', '.join(map(wording.number, value[:MAX_PARTS]))}{', …' if len(value) > MAX_PARTS else ''})"
