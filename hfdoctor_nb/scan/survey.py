"""One pass over a split that sums up every column, in memory that does not grow with the rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hfdoctor_nb.findings import MAX_ROWS_LISTED
from hfdoctor_nb.scan.chunks import Chunk, Column, Kind, from_arrow
from hfdoctor_nb.scan.sources import Source, stored_rows
from hfdoctor_nb.subject.protocols import Tokenizer
from hfdoctor_nb.subject.tensors import IGNORE_INDEX

LONGEST_ROWS_KEPT = 8
MOST_DISTINCT_VALUES = 2048

Marker = Callable[[Chunk], "np.ndarray | None"]  # For each row of a chunk: is it one of those wanted?


class RowFault(NamedTuple):
    """A row's first offender, and how many it has."""

    position: int | None
    value: int | float | None
    number: int


@dataclass
class Rows:
    """A set of row numbers: all are counted, and the lowest are listed."""

    count: int = 0
    listed: tuple[int, ...] = ()
    offenders: dict[int, RowFault] = field(default_factory=dict)  # of those listed, where the search could tell

    @classmethod
    def of(cls, numbers: np.ndarray) -> Rows:
        (rows := cls()).add(numbers)
        return rows

    def add(self, rows: np.ndarray) -> None:
        if len(rows):
            self.count += len(rows)
            if len(self.listed) == MAX_ROWS_LISTED:
                rows = rows[rows < self.listed[-1]]
            if len(rows):
                self.listed = tuple(np.sort(np.concatenate([self.listed, rows]))[:MAX_ROWS_LISTED].astype(int).tolist())

    def add_faults(self, rows: np.ndarray, fault_at: Callable[[int], RowFault]) -> None:
        """`fault_at` takes a place in `rows`, and is asked only about those that are listed."""
        self.add(rows)
        for place in np.flatnonzero(rows <= self.listed[-1]).tolist() if len(rows) else ():
            self.offenders[int(rows[place])] = fault_at(place)

    def add_marked(self, rows: np.ndarray, column: Column, marked: np.ndarray) -> None:
        """The rows that hold a marked value."""
        counts = column.count_per_row(marked)
        holding = np.flatnonzero((counts > 0) & ~column.missing)

        def fault_at(place: int) -> RowFault:
            start, end = column.offsets[holding[place] : holding[place] + 2]
            position = int(marked[start:end].argmax())
            value = column.values[start + position].item()
            return RowFault(position if column.depth == 1 else None, value, int(counts[holding[place]]))

        self.add_faults(rows[holding], fault_at)

    def __bool__(self) -> bool:
        return self.count > 0


@dataclass
class ColumnSummary:
    kind: Kind
    depth: int
    lowest: tuple[Any, int] | None = None  # the value, and its row; -100 does not count
    highest: tuple[Any, int] | None = None
    first_ignored_row: int | None = None
    lengths: Counter[int] = field(default_factory=Counter)
    longest: list[tuple[int, int]] = field(default_factory=list)  # length and row, the longest first
    shortest: tuple[int, int] | None = None
    distinct: Counter[int] | None = field(default_factory=Counter)  # None where there are too many
    missing: Rows = field(default_factory=Rows)
    non_finite: Rows = field(default_factory=Rows)
    all_ignored: Rows = field(default_factory=Rows)

    def add(self, column: Column, rows: np.ndarray, count_values: bool) -> None:
        if self.kind == "other" or (self.kind, column.kind) == ("integer", "float"):
            self.kind = column.kind
        self.depth = max(self.depth, column.depth)
        self.missing.add(rows[column.missing])
        if column.depth and column.kind != "text":
            self._add_lengths(column.lengths, rows)
        if not column.values.size:
            return
        if column.kind == "float":
            self._add_floats(column, rows)
        else:
            self._add_integers(column, rows, count_values)

    def _add_lengths(self, lengths: np.ndarray, rows: np.ndarray) -> None:
        counts = _counts(lengths)
        self.lengths.update(counts)
        if len(self.longest) < LONGEST_ROWS_KEPT or max(counts) > self.longest[-1][0]:
            top = np.argsort(-lengths, kind="stable")[:LONGEST_ROWS_KEPT]
            found = self.longest + list(zip(lengths[top].tolist(), rows[top].tolist(), strict=True))
            self.longest = sorted(found, key=lambda pair: (-pair[0], pair[1]))[:LONGEST_ROWS_KEPT]
        shortest = min(counts), int(rows[lengths.argmin()])
        self.shortest = min(self.shortest or shortest, shortest)

    def _add_floats(self, column: Column, rows: np.ndarray) -> None:
        if np.isfinite(column.extremes).all():
            self._add_extremes(*column.extremes, column, rows)
            return
        finite = np.isfinite(column.values)
        self.non_finite.add_marked(rows, column, ~finite)
        if finite.any():
            values = np.where(finite, column.values, column.values[finite.argmax()])
            self._add_extremes(values.min(), values.max(), column, rows)

    def _add_integers(self, column: Column, rows: np.ndarray, count_values: bool) -> None:
        values, (low, high) = column.values, column.extremes
        if low <= IGNORE_INDEX and (ignored := values == IGNORE_INDEX).any():
            if self.first_ignored_row is None:
                self.first_ignored_row = int(rows[column.row_of(int(ignored.argmax()))])
            self.all_ignored.add(rows[~column.rows_holding(~ignored) & (np.diff(column.offsets) > 0)])
            if ignored.all():
                return
            values = np.where(ignored, values[ignored.argmin()], values)
            low, high = values.min(), values.max()
        self._add_extremes(low, high, column, rows)
        if not count_values or (column.depth and int(high) - int(low) > MOST_DISTINCT_VALUES and values.size > 1 << 16):
            self.distinct = None
        if self.distinct is not None:
            present = column.values if not column.missing.any() or column.depth else column.values[_present(column)]
            self.distinct.update(_counts(present) if present.size else {})
            self.distinct = self.distinct if len(self.distinct) <= MOST_DISTINCT_VALUES else None

    @property
    def odd_rows(self) -> list[int]:
        """Those that a dry run should see."""
        pairs = [*((self.highest, self.lowest) if self.depth < 3 else ()), *self.longest[:1], self.shortest]
        ignored = [] if self.first_ignored_row is None else [self.first_ignored_row]
        return [*self.non_finite.listed[:1], *self.missing.listed[:1], *(pair[1] for pair in pairs if pair), *ignored]

    def _add_extremes(self, low: Any, high: Any, column: Column, rows: np.ndarray) -> None:
        def row_with(value: Any) -> int:
            return int(rows[column.row_of(int((column.values == value).argmax()))])

        if self.lowest is None or low < self.lowest[0]:
            self.lowest = low.item(), row_with(low)
        if self.highest is None or high > self.highest[0]:
            self.highest = high.item(), row_with(high)


def _counts(values: np.ndarray) -> dict[int, int]:
    low, high = int(values.min()), int(values.max())
    if low == high:
        return {low: len(values)}
    if high - low > len(values):
        distinct, counts = np.unique(values, return_counts=True)
        return dict(zip(distinct.tolist(), counts.tolist(), strict=True))
    counts = np.bincount(values.astype(np.int64) - low)
    return dict(zip((np.flatnonzero(counts) + low).tolist(), counts[counts > 0].tolist(), strict=True))


def _present(column: Column) -> np.ndarray:
    return np.repeat(~column.missing, np.diff(column.offsets))


@dataclass
class Survey:
    columns: dict[str, ColumnSummary]
    rows_read: int
    complete: bool
    unknown_tokens: int = 0
    text_tokens: int = 0  # all but padding and separators


def survey(source: Source, wanted: list[str] | None, tokenizer: Tokenizer | None, share: float) -> Survey:
    columns: dict[str, ColumnSummary] = {}
    unknown = text = 0
    unknown_id = getattr(tokenizer, "unk_token_id", None)
    framing: set[Any] = {
        getattr(tokenizer, f"{role}_token_id", None) for role in ("pad", "cls", "sep", "bos", "eos")
    } - {None}
    for chunk in source.chunks(wanted, share):
        for name, column in chunk.columns.items():
            summary = columns.get(name) or columns.setdefault(name, ColumnSummary(column.kind, column.depth))
            summary.add(column, chunk.rows, count_values=not column.depth or "label" in name or name.isdigit())
        source.hold_on_to(lambda: {row for summary in columns.values() for row in summary.odd_rows})
        if unknown_id is not None and unknown_id not in framing and (ids := chunk.columns.get("input_ids")) is not None:
            found = ids.count_of(unknown_id)
            # Padding is counted only where it could matter to the share, since it takes a pass for each id.
            counted = framing if 100 * found > ids.values.size else ()
            skipped = sum(map(ids.count_of, counted))
            unknown, text = unknown + found, text + ids.values.size - skipped
    return Survey(columns, source.rows_read, source.complete, unknown, text)


def find_rows(source: Source, columns: list[str], marker: Marker) -> Rows:
    found = Rows()
    for chunk in source.chunks(columns):
        if columns[0] in chunk.columns and (marked := marker(chunk)) is not None:
            found.add(chunk.rows[marked])
    return found


def rows_filtered_out(dataset: Any, column: str, marker: Callable[[Column], np.ndarray]) -> Rows:
    """Marked rows that lie in an Arrow dataset's table, but that its last `filter` left out."""
    found = Rows()
    if (kept := stored_rows(dataset)) is not None:
        left_out = np.setdiff1d(np.arange(dataset.data.num_rows), kept)
        for start in range(0, len(left_out), 1000):
            rows = left_out[start : start + 1000]
            found.add(rows[marker(from_arrow(dataset.data.table.column(column).take(rows).combine_chunks()))])
    return found
