"""The dataset rows at fault, as a table."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import astuple, dataclass, fields
from typing import Any, NamedTuple

from hfdoctor_nb.findings import Finding, ReportData, RowsAtFault

# Where a spreadsheet would start a formula. Older Pythons write a lone CR unquoted, so a new line may begin after one.
_FORMULA_START = re.compile(r"^(?=[=+\-@\t\r])|(?<=\r)(?=[=+\-@])")


@dataclass(frozen=True)
class RowAtFault:
    """`position` and `value` are of the row's first offender. `text` is known for the rows of a recorded batch."""

    split: str | None
    row: int
    code: str
    severity: str
    field: str | None
    limit: int | None
    position: int | None
    value: int | float | None
    token: str | None
    text: str | None


class Line(NamedTuple):
    """A row at fault, with what only the inspector says about it."""

    at_fault: RowAtFault
    title: str  # its finding's
    offenders: int | None
    is_too_long: bool


def lines_of(report: ReportData) -> list[Line]:
    """One for each finding and each dataset row that it blames, in any split."""
    texts = {
        (batch.split, row): text
        for batch in report.batches
        for row, text in (
            *zip(batch.dataset_rows or (), batch.texts, strict=False),
            *((part.dataset_row, part.text) for part in batch.packed if part.text),
        )
    }
    return [
        line for finding in report.findings for rows in finding.rows_at_fault for line in _lines(finding, rows, texts)
    ]


def _lines(finding: Finding, rows: RowsAtFault, texts: dict[Any, str]) -> Iterator[Line]:
    at = finding.location
    assert at is not None
    split = rows.split if at.split or at.by_split else None
    for place, row in enumerate(rows.rows):
        is_quoted = (split, row) == (at.split, at.dataset_row)
        position, value, offenders = (at.position, at.value, None) if is_quoted else (None, None, None)
        is_too_long = bool(rows.counts) and rows.values[place] is None
        if rows.counts:
            position, offenders = rows.positions[place], rows.counts[place]
            value = value if is_too_long else rows.values[place]
        token = at.token if is_quoted and value == at.value else None
        known = (rows.column or at.field, at.limit, position, value, token, texts.get((split, row)))
        yield Line(
            RowAtFault(split, row, finding.code, finding.severity, *known), finding.title, offenders, is_too_long
        )


def to_dataframe(report: ReportData) -> Any:
    """A DataFrame of the rows at fault. Text that a spreadsheet would run gets a `'` in front."""
    import pandas as pd

    lines = [tuple(map(_inert, astuple(line.at_fault))) for line in lines_of(report)]
    # As objects first, or pandas would turn the ids of a column with gaps into floats.
    frame = pd.DataFrame(lines, columns=[column.name for column in fields(RowAtFault)], dtype=object)
    return frame.astype({"row": "int64", "limit": "Int64", "position": "Int64"})


def _inert(cell: object) -> object:
    return _FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell
