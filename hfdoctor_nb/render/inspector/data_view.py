"""Histograms of each split, and the rows at fault a page at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from ipywidgets import Widget

from hfdoctor_nb.errors import UsageError
from hfdoctor_nb.findings import ReportData
from hfdoctor_nb.render import wording
from hfdoctor_nb.render.actions import Actions
from hfdoctor_nb.render.histograms import bar_chart
from hfdoctor_nb.render.inspector.controls import Controls
from hfdoctor_nb.render.table import Line, lines_of
from hfdoctor_nb.render.templating import render
from hfdoctor_nb.wording import count

PAGE = 10

Address = tuple[str, int]
OpenRow = Callable[[str, int], None]


class DataView:
    def __init__(self, controls: Controls, report: ReportData, actions: Actions, open_row: OpenRow) -> None:
        self._controls, self._actions, self._open_row = controls, actions, open_row
        self._lines, self._first = lines_of(report), 0
        self._total = sum(rows.total for finding in report.findings for rows in finding.rows_at_fault)
        self._texts = {_address(line): line.at_fault.text for line in self._lines if line.at_fault.text is not None}
        self._table, self._choice = controls.html(), controls.dropdown("Row", [])
        bar = []
        if len(self._lines) > PAGE:
            earlier = controls.button("‹ Previous rows", lambda: self._turn(-1))
            bar.append(controls.group(earlier, controls.button("Next rows ›", lambda: self._turn(1))))
        if actions.dataset_row is not None and self._lines:
            bar.append(controls.group(self._choice, controls.button("See its tokens", self._see_tokens)))
        charts = controls.html(render("data", "splits", report.splits, bar_chart))
        self.widget: Widget = controls.column([charts, self._table, controls.bar(*bar)])
        self._turn(0)

    @property
    def _page(self) -> list[Line]:
        return self._lines[self._first : self._first + PAGE]

    def _turn(self, direction: int) -> None:
        if self._lines:
            starts = range(0, len(self._lines), PAGE)
            self._first = starts[(self._first // PAGE + direction) % len(starts)]
            self._controls.choose(self._choice, 0, ["{} row {}".format(*_address(line)) for line in self._page])
            self.draw()

    def draw(self) -> None:
        """Text is read only from a split that still has the data that the report is about."""
        notices = []
        for split in dict.fromkeys(_address(line)[0] for line in self._page):
            # The text is a courtesy. A row that cannot be read says why when the user opens it.
            with contextlib.suppress(Exception):
                if self._actions.data_has_changed(split):
                    notices.append(_has_changed(split))
                else:
                    self._read_texts(split)
        if self._lines:
            cells = [(line, _fault_in(line), self._texts.get(_address(line), "")) for line in self._page]
            self._table.value = str(render("data", "rows", cells, self._first, len(self._lines), self._total, notices))

    def _read_texts(self, split: str) -> None:
        unread = [
            address for address in map(_address, self._page) if address[0] == split and address not in self._texts
        ]
        if unread:
            texts = self._actions.row_texts(split, [row for _, row in unread]) or [""] * len(unread)
            self._texts.update(zip(unread, texts, strict=True))

    def _see_tokens(self) -> None:
        split, row = _address(self._page[self._choice.value])
        if self._actions.data_has_changed(split):
            raise UsageError(_has_changed(split))
        self._open_row(split, row)


def _has_changed(split: str) -> str:
    return f"The {split} data has changed since this report, so its row numbers are out of date. Run `%hfdoctor` again."


def _fault_in(line: Line) -> str:
    """E.g. "`input_ids` holds 50257 at position 17, and 3 more"."""
    row, field = line.at_fault, f"`{line.at_fault.field}`" if line.at_fault.field else ""
    if line.is_too_long:
        return f"{count(line.offenders or 0, 'token')} too long"
    if row.value is None:
        return field
    place = "" if row.position is None else f" at position {row.position}"
    more = f", and {line.offenders - 1:,} more" if line.offenders and line.offenders > 1 else ""
    return f"{field} holds {'NaN' if row.value != row.value else wording.number(row.value)}{place}{more}"


def _address(line: Line) -> Address:
    return line.at_fault.split or "train", line.at_fault.row
