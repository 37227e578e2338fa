"""One row of a batch at a time, with controls to step between offenders, rows, fields and batches."""

from __future__ import annotations

from dataclasses import replace

from ipywidgets import Widget

from hfdoctor_nb.exhibits import BatchView
from hfdoctor_nb.findings import ReportData
from hfdoctor_nb.render.actions import Actions
from hfdoctor_nb.render.batch.lanes import drawable_fields, row_count
from hfdoctor_nb.render.batch.marks import stops
from hfdoctor_nb.render.batch.picture import cursor_at, dataset_row_name, picture_of
from hfdoctor_nb.render.batch.stretch import Stretch, start_around
from hfdoctor_nb.render.inspector.controls import Controls, set_visible
from hfdoctor_nb.render.templating import render

STRETCH_OF_TOKENS = 160
STRETCH_OF_TABLE = 24
MAX_ROW_CHOICES = 256


class BatchBrowser:
    """Steppers wrap round instead of being disabled at their ends, which would drop the keyboard's focus."""

    def __init__(self, controls: Controls, report: ReportData, actions: Actions) -> None:
        self._controls, self._dataset_row = controls, actions.dataset_row
        self._recorded = report.batches
        self._batches = list(report.batches)
        self._splits = _split_names(report)
        self._stretch: Stretch | None = None
        self._looked_up: tuple[str, int] | None = None  # the dataset row that is shown, if one is

        self._batch_choice = controls.dropdown("Batch", [], self._open_batch)
        self._field_choice = controls.dropdown("Field", [], self._open_field)
        self._form_choice = controls.dropdown("As", ["tokens", "a table"], lambda _: self._change_form())
        self._row_choice = controls.dropdown("", [], lambda index: self._open_row(self._row_choices[index]))
        self._rows = controls.group(
            controls.button("‹", lambda: self._step_row(-1), tip="Previous row"),
            self._row_choice,
            controls.button("›", lambda: self._step_row(1), tip="Next row"),
        )
        self._stop_count = controls.html()
        self._offenders = controls.group(
            controls.button("‹ Previous", lambda: self._step_offender(-1), tip="Previous offender"),
            controls.button("Next offender ›", lambda: self._step_offender(1), tip="Next offender"),
            self._stop_count,
        )
        self._only_offender = controls.button("Go to the offender", lambda: self._step_offender(0))
        self._pages = controls.group(
            controls.button("‹ Earlier", lambda: self._turn(-1), tip="Earlier positions"),
            controls.button("Later ›", lambda: self._turn(1), tip="Later positions"),
        )
        self._picture = controls.html()

        sources = [self._batch_choice, self._field_choice, self._form_choice, *self._lookup()]
        steppers = [self._rows, self._offenders, self._only_offender, self._pages]
        self.widget: Widget = controls.column([controls.bar(*sources), controls.bar(*steppers), self._picture])
        if self._batches:
            self._open_batch(0)
        else:
            self._picture.value = str(render("inspector", "quiet", "No batch was recorded. Look up a dataset row."))
            for control in (self._batch_choice, self._field_choice, self._form_choice, *steppers):
                set_visible(control, False)

    def open_dataset_row(self, split: str, row: int) -> None:
        if self._dataset_row is not None:
            self._batches = [*self._recorded, self._dataset_row(split, row)]
            self._open_batch(len(self._recorded))
            self._looked_up = split, row

    def _lookup(self) -> list[Widget]:
        if self._dataset_row is None:
            return []

        def look_up(again: bool = False) -> None:
            typed = number.value.strip().replace(",", "")
            if not typed.isdecimal():
                raise ValueError("Type the number of a dataset row, counted from 0.")
            if again or (self._splits[split.value], int(typed)) != self._looked_up:
                self.open_dataset_row(self._splits[split.value], int(typed))

        split = self._controls.dropdown("Dataset", self._splits, lambda _: look_up() if number.value else None)
        number = self._controls.text("", "row", lambda: look_up() if number.value else None, "hfd-short", live=False)
        go = self._controls.button("Go", lambda: look_up(again=True), tip="Open this dataset row")
        return [self._controls.group(split, number, go)]

    @property
    def _size(self) -> int:
        return STRETCH_OF_TABLE if self._form_choice.value else STRETCH_OF_TOKENS

    def _open_batch(self, index: int) -> None:
        self._batch: BatchView = self._batches[index]
        self._looked_up = None
        self._fields = [field.name for field in drawable_fields(self._batch)]
        self._stops, self._stop = stops(self._batch), 0
        self._blamed_rows = {stop.row for stop in self._stops}
        self._controls.choose(self._batch_choice, index, [batch.title for batch in self._batches])
        self._cursor = cursor_at(self._batch, next(iter(self._stops), None), self._size)
        self._draw()

    def _open_field(self, index: int) -> None:
        start = self._stretch.start if self._stretch else None
        self._cursor = replace(self._cursor, field=self._fields[index], start=start)
        self._draw()

    def _change_form(self) -> None:
        """The offender stays in sight if there is one, and otherwise the first position."""
        if (stretch := self._stretch) is not None:
            stop = self._stops[self._stop] if self._stops else None
            at_fault = [cell.position for cell in stretch.cells if "offending" in cell.roles]
            current = stop.position if stop and stop.row == self._cursor.row and stop.position in at_fault else None
            place = next(iter(at_fault), None) if current is None else current
            start = stretch.start if place is None else start_around(place, stretch.length, self._size)
            self._cursor = replace(self._cursor, start=start)
        self._draw()

    def _open_row(self, row: int) -> None:
        self._cursor = replace(self._cursor, row=row, start=None)
        self._stop = next((index for index, stop in enumerate(self._stops) if stop.row == row), self._stop)
        self._draw()

    def _step_row(self, direction: int) -> None:
        self._open_row((self._cursor.row + direction) % row_count(self._batch))

    def _step_offender(self, direction: int) -> None:
        self._stop = (self._stop + direction) % len(self._stops)
        self._cursor = cursor_at(self._batch, self._stops[self._stop], self._size)
        self._draw()

    def _turn(self, direction: int) -> None:
        if (stretch := self._stretch) is None:
            return
        later = stretch.stop % stretch.length
        earlier = max(0, (stretch.start or stretch.length) - self._size)
        self._cursor = replace(self._cursor, start=later if direction > 0 else earlier)
        self._draw()

    def _draw(self) -> None:
        picture = picture_of(self._batch, self._cursor, self._size)
        self._stretch = stretch = picture.stretch
        self._picture.value = str(render("batch", "view", picture, as_table=bool(self._form_choice.value)))

        first = picture.row - picture.row % MAX_ROW_CHOICES
        self._row_choices = range(first, min(first + MAX_ROW_CHOICES, picture.rows))
        self._controls.choose(self._row_choice, picture.row - first, [self._row_name(row) for row in self._row_choices])
        field = self._fields.index(self._cursor.field) if self._cursor.field in self._fields else 0
        self._controls.choose(self._field_choice, field, self._fields)
        self._stop_count.value = str(render("inspector", "quiet", f"{self._stop + 1} of {len(self._stops):,}"))

        set_visible(self._batch_choice, len(self._batches) > 1)
        set_visible(self._field_choice, len(self._fields) > 1)
        set_visible(self._form_choice, stretch is not None)
        set_visible(self._rows, picture.rows > 1)
        set_visible(self._offenders, len(self._stops) > 1)
        set_visible(self._only_offender, len(self._stops) == 1)
        set_visible(self._pages, stretch is not None and len(stretch.cells) < stretch.length)

    def _row_name(self, row: int) -> str:
        notes = [dataset_row_name(self._batch, row), "at fault" if row in self._blamed_rows else ""]
        return f"Row {row} ({', '.join(filter(None, notes))})" if any(notes) else f"Row {row}"


def _split_names(report: ReportData) -> list[str]:
    names = [batch.split for batch in report.batches] + [split.name for split in report.splits]
    return list(dict.fromkeys(name for name in names if name)) or ["train"]
