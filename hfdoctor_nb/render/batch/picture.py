"""Everything that is drawn for one row of a batch, gathered for templates/batch.html."""

from __future__ import annotations

from dataclasses import dataclass

from hfdoctor_nb.exhibits import BatchView, FieldView, Offender
from hfdoctor_nb.render import printable, wording
from hfdoctor_nb.render.batch.lanes import (
    drawable_fields,
    drawn_on,
    grid,
    has_values,
    is_sequence,
    lanes_of,
    row_count,
)
from hfdoctor_nb.render.batch.marks import blamed_in, stops
from hfdoctor_nb.render.batch.overview import Overview, overview_of
from hfdoctor_nb.render.batch.stretch import (
    Stretch,
    describe,
    opening_position,
    packed_between,
    packed_name,
    start_around,
    stretch_of,
)
from hfdoctor_nb.render.batch.thumbnail import data_uri
from hfdoctor_nb.wording import listing

MAX_FIELDS = 24
MAX_TEXT_LENGTH = 2_000
MAX_PACKED_TEXTS = 4
MAX_CLASSES_NAMED = 8
THUMBNAILS = 8
THUMBNAIL_SIDE = 48
CHOSEN_THUMBNAIL_SIDE = 96


@dataclass(frozen=True)
class Cursor:
    """What is being looked at. With no `start`, the stretch goes to the row's most telling place."""

    row: int = 0
    field: str | None = None
    start: int | None = None


@dataclass(frozen=True)
class Thumbnail:
    row: int
    source: str | None  # None for a row of a large batch whose picture was not kept
    label: str
    offending: bool


@dataclass(frozen=True)
class RowValue:
    """A field with one value for the whole row, such as its class."""

    name: str
    text: str
    offending: bool


@dataclass(frozen=True)
class Picture:
    batch: BatchView
    row: int
    rows: int
    in_dataset: str
    texts: list[tuple[str, str]]  # the raw ones, each under its heading
    row_values: list[RowValue]
    blamed_whole: list[str]  # fields of which this whole row is at fault
    fields: tuple[FieldView, ...]
    stretch: Stretch | None = None
    overview: Overview | None = None
    thumbnails: tuple[Thumbnail, ...] = ()


def cursor_at(batch: BatchView, offender: Offender | None, size: int) -> Cursor:
    """The cursor that shows `offender`, or the batch's beginning."""
    if offender is None:
        return Cursor(0, drawn_on(batch, ""))
    name = drawn_on(batch, offender.field)
    field = _field_named(batch, name)
    row = min(max(offender.row, 0), row_count(batch) - 1)
    if field is None or not is_sequence(field) or offender.position is None:
        return Cursor(row, name)
    return Cursor(row, name, start_around(offender.position, grid(field).shape[1], size))


def picture_of(batch: BatchView, cursor: Cursor, size: int, thumbnails: int = THUMBNAILS) -> Picture:
    row, rows = cursor.row, row_count(batch)
    field = _field_named(batch, cursor.field)
    stretch = overview = None
    if field is not None and is_sequence(field) and row < len(grid(field)):
        lanes = lanes_of(batch, field)
        start = cursor.start
        if start is None or start >= lanes.length:
            start = start_around(opening_position(batch, lanes, row), lanes.length, size)
        stretch = stretch_of(batch, lanes, row, start, size)
        overview = overview_of(batch, lanes, row, stops(batch)) if len(grid(field)) > 1 or batch.packed else None
    values = _row_values(batch, row)
    whole = {name for name, is_whole in blamed_in(batch, row).items() if is_whole}
    return Picture(
        batch,
        row,
        rows,
        dataset_row_name(batch, row),
        _texts(batch, row, stretch),
        values,
        sorted(whole - {value.name for value in values}),
        batch.fields[:MAX_FIELDS],
        stretch,
        overview,
        _thumbnails(batch, field, row, thumbnails) if field is not None and field.kind == "image" else (),
    )


def dataset_row_name(batch: BatchView, row: int) -> str:
    """E.g. "train row 7", or nothing where the row's number is not known."""
    if row >= len(batch.dataset_rows or ()) or batch.dataset_rows is None:
        packed = {text.dataset_row for text in batch.packed if text.row == row} - {None}
        return f"{len(packed):,} {printable.line(batch.split or 'dataset', 40)} rows, packed" if packed else ""
    return f"{printable.line(batch.split or 'dataset', 40)} row {batch.dataset_rows[row]}"


def _texts(batch: BatchView, row: int, stretch: Stretch | None) -> list[tuple[str, str]]:
    if row < len(batch.texts):
        return [("Raw text", printable.block(batch.texts[row], MAX_TEXT_LENGTH))]
    shown = packed_between(batch, row, stretch.start, stretch.stop) if stretch else []
    texts = {f"Raw text of {packed_name(batch, part)}": part.text for part in shown if part.text}
    return [(heading, printable.block(text, MAX_TEXT_LENGTH)) for heading, text in texts.items()][:MAX_PACKED_TEXTS]


def _field_named(batch: BatchView, name: str | None) -> FieldView | None:
    return next((field for field in drawable_fields(batch) if field.name == name), None)


def _row_values(batch: BatchView, row: int) -> list[RowValue]:
    blamed = blamed_in(batch, row)
    fields = (field for field in batch.fields[:MAX_FIELDS] if has_values(field) and field.kind != "image")
    return [
        RowValue(field.name, _row_value(batch, field, grid(field)[row].tolist()), field.name in blamed)
        for field in fields
        if row < len(grid(field)) and (field.per_class or not is_sequence(field))
    ]


def _row_value(batch: BatchView, field: FieldView, values: list) -> str:
    if field.per_class and not set(values) <= {0, 1}:
        return describe(batch, field, values)
    if field.per_class:
        names = [_named(number, batch.class_names.get(number)) for number, value in enumerate(values) if value]
        return f"class {listing(names, MAX_CLASSES_NAMED)}" if names else "no class"
    text = describe(batch, field, values[0])
    return _named(values[0], text) if isinstance(values[0], int) and text != wording.number(values[0]) else text


def _named(number: int, name: str | None) -> str:
    return str(number) if name is None else f"{number} ({printable.token(name).strip()})"


def _thumbnails(batch: BatchView, field: FieldView, row: int, count: int) -> tuple[Thumbnail, ...]:
    images, first = field.array(), row - row % count

    def thumbnail(index: int) -> Thumbnail:
        side = CHOSEN_THUMBNAIL_SIDE if index == row else THUMBNAIL_SIDE
        notes = [value.text for value in _row_values(batch, index)]
        notes += ["NaN or infinite"] if index in field.non_finite_rows else []
        source = data_uri(images[index], side) if index < len(images) else None
        return Thumbnail(index, source, ", ".join(notes), bool(blamed_in(batch, index)))

    return tuple(map(thumbnail, range(first, min(first + count, field.shape[0]))))
