"""The rows of a split as chunks, within the time budget."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from hfdoctor_nb import internals
from hfdoctor_nb.scan.budget import Budget
from hfdoctor_nb.scan.chunks import Chunk, Tallies, from_arrow, from_values
from hfdoctor_nb.scan.fetching import Fetcher, size_of
from hfdoctor_nb.scan.joins import with_texts
from hfdoctor_nb.scan.on_host import failure_of_row, only_on_host, reading
from hfdoctor_nb.subject.splits import Split, columns_of
from hfdoctor_nb.subject.tensors import fields_of

BYTES_PER_CHUNK = 4 << 20
SMALL_PART = 32  # Arrow's own batches are joined if so many of them fit in a chunk.
ROWS_PER_CHUNK = 256
SECONDS_PER_CHUNK = 0.1
PASS_SHARE = 0.7
MOST_BYTES_CACHED = 48 << 20
MOST_FAILURES = 200

# Called with the split's name, the rows read and the rows in all.
ScanProgress = Callable[[str, int, "int | None"], None]


class Source:
    """Read it as often as needed. `rows_read` and `complete` describe the last pass."""

    def __init__(self, split: Split, budget: Budget, progress: ScanProgress) -> None:
        self.split, self._budget, self._progress = split, budget, progress
        self.rows_read, self.complete = 0, False
        self.was_cut_short = False  # in any pass
        self.failures: dict[int, str] = {}  # rows that the dataset or the collator raised on

    def chunks(self, columns: list[str] | None = None, share: float = PASS_SHARE) -> Iterator[Chunk]:
        """A pass reads one chunk at least, and for at most that share of the time that is left."""
        self.rows_read, self.complete, told = 0, False, 0.0
        with self._budget.share(share) as is_over:
            for chunk in self._read(columns):
                self.rows_read += len(chunk.rows)
                yield chunk
                if time.monotonic() - told > SECONDS_PER_CHUNK:  # Telling takes a message to the parent.
                    self._progress(self.split.name, self.rows_read, self.split.size)
                    told = time.monotonic()
                if is_over() and self.rows_read != self.split.size:
                    self.was_cut_short = True
                    return
        self.complete = self._reached_end()

    def hold_on_to(self, rows: Callable[[], set[int]]) -> None:
        """Is told, after each chunk of a survey, which rows may be asked for later."""

    def _reached_end(self) -> bool:
        return True

    def _read(self, columns: list[str] | None) -> Iterator[Chunk]:
        raise NotImplementedError


def knows_row_order(dataset: Any) -> bool:
    """Without that, an Arrow dataset is read row by row like any other."""
    return hasattr(dataset, internals.ROW_ORDER.name)


def stored_rows(dataset: Any) -> np.ndarray | None:
    """For each row of a shuffled or filtered Arrow dataset, its place in the table. None if the two are the same."""
    order = internals.ROW_ORDER.of(dataset)
    return None if order is None else order.column(0).to_numpy().astype(np.int64, copy=False)


class ArrowSource(Source):
    """Goes through the table in the order that it lies on disk, however the dataset is shuffled or filtered."""

    def __init__(self, split: Split, budget: Budget, progress: ScanProgress, tallies: Tallies) -> None:
        super().__init__(split, budget, progress)
        self._tallies = tallies

    @cached_property
    def _order(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The places in the table that the dataset uses, ascending, and the dataset's row for each."""
        if (stored := stored_rows(self.split.dataset)) is None:
            return None
        row_at = np.full(self.split.dataset.data.num_rows, -1)
        row_at[stored] = np.arange(len(stored))
        if len(places := np.flatnonzero(row_at >= 0)) == len(stored):  # No row is repeated, so nothing needs sorting.
            return places, row_at[places]
        rows = np.argsort(stored, kind="stable")
        return stored[rows], rows

    def _read(self, columns: list[str] | None) -> Iterator[Chunk]:
        dataset, start = self.split.dataset, 0
        if (join := self.split.texts) is not None and columns is not None and "input_ids" in columns:
            columns = [*columns, *(name for text in join.texts for name in text)]
        table = dataset.data.table.select([name for name in dataset.column_names if columns is None or name in columns])
        names = table.column_names
        for batch, is_a_view in _batches_of(table) if names and table.num_rows else ():
            first, start = start, start + len(batch)
            if self._order is None:
                rows = np.arange(first, start)
            else:
                span = slice(*np.searchsorted(self._order[0], [first, start]))
                wanted, rows = self._order[0][span] - first, self._order[1][span]
                if not np.array_equal(wanted, np.arange(len(batch))):
                    batch, is_a_view = batch.take(wanted), False
            if len(rows):
                found = (from_arrow(array, self._tallies if is_a_view else None) for array in batch.columns)
                yield Chunk(rows, with_texts(dict(zip(names, found, strict=True)), join))


def _batches_of(table: Any) -> Iterator[tuple[Any, bool]]:
    """Of about a chunk's size at most, each with whether it lies in the table's own memory."""
    step = max(1, BYTES_PER_CHUNK * min(table.num_rows, 1000) // max(table.slice(0, 1000).nbytes, 1))
    if table.column(0).num_chunks * step < SMALL_PART * table.num_rows:
        return ((batch, True) for batch in table.to_batches(max_chunksize=step))
    parts = (table.slice(start, step).combine_chunks() for start in range(0, table.num_rows, step))
    return ((batch, False) for part in parts for batch in part.to_batches())


class _Cache:
    """The chunks of one pass. When it is full, it gives up its largest column. Floats that will not fit go at once."""

    def __init__(self, rows_in_all: int | None) -> None:
        self._rows_in_all = rows_in_all or 0
        self.chunks: list[Chunk] = []
        self.reaches_end = False
        self._sizes: dict[str, int] = {}
        self._given_up: set[str] = set()

    def add(self, chunk: Chunk) -> None:
        for name, column in chunk.columns.items() if not self.chunks else ():
            if column.kind == "float" and column.values.nbytes * self._rows_in_all > MOST_BYTES_CACHED * len(
                chunk.rows
            ):
                self._given_up.add(name)
        kept = {name: column for name, column in chunk.columns.items() if name not in self._given_up}
        self.chunks.append(Chunk(chunk.rows, kept))
        for name, column in kept.items():
            self._sizes[name] = self._sizes.get(name, 0) + column.values.nbytes + column.bookkeeping_bytes
        while sum(self._sizes.values()) > MOST_BYTES_CACHED:
            largest = max(self._sizes, key=self._sizes.__getitem__)
            self._given_up.add(largest)
            del self._sizes[largest]
            for earlier in self.chunks:
                earlier.columns.pop(largest, None)

    def has(self, columns: list[str] | None) -> bool:
        return not self._given_up if columns is None else self._given_up.isdisjoint(columns)


class RowSource(Source):
    """Reads row by row, as the dataset gives each or as the collator makes a batch of it alone."""

    def __init__(self, split: Split, budget: Budget, progress: ScanProgress, fetcher: Fetcher, collated: bool) -> None:
        super().__init__(split, budget, progress)
        self._fetcher, self._collated = fetcher, collated
        self._cache: _Cache | None = None
        self._is_at_end = False
        self._streamed: dict[int, Any] = {}  # the rows of a stream's latest chunk

    def _reached_end(self) -> bool:
        return self._is_at_end

    def chunks(self, columns: list[str] | None = None, share: float = PASS_SHARE) -> Iterator[Chunk]:
        if (cache := self._cache) is not None and cache.has(columns):
            self.rows_read, self.complete = sum(len(chunk.rows) for chunk in cache.chunks), cache.reaches_end
            yield from cache.chunks
            return
        fresh = _Cache(self.split.size)
        for chunk in super().chunks(columns, share):
            if cache is None:
                fresh.add(chunk)
            yield chunk
        fresh.reaches_end = self.complete
        self._cache = cache or fresh

    def hold_on_to(self, rows: Callable[[], set[int]]) -> None:
        if self._streamed:
            known = self._streamed | self._fetcher.streamed
            self._fetcher.streamed = {number: known[number] for number in rows() if number in known}

    def _read(self, columns: list[str] | None) -> Iterator[Chunk]:
        split, number, rows = self.split, 0, self._fetcher.in_order(self._collated)
        self._is_at_end, is_stream = False, split.size is None
        while not self._is_at_end and len(self.failures) < MOST_FAILURES:
            taken, size, first, deadline = [], 0, number, time.monotonic() + SECONDS_PER_CHUNK
            self._streamed = {}
            with reading(split):
                for row in rows:
                    taken.append(self._cells(number, row))
                    if is_stream and not isinstance(row, Exception):
                        self._streamed[number] = row
                    number, size = number + 1, size + size_of(taken[-1])
                    if len(taken) >= ROWS_PER_CHUNK or size > BYTES_PER_CHUNK or time.monotonic() > deadline:
                        break
                else:
                    self._is_at_end = True
            self._is_at_end |= number == split.size
            if taken:
                names = dict.fromkeys(name for cells in taken for name in cells)
                found = {name: from_values([cells.get(name) for cells in taken]) for name in names}
                yield Chunk(np.arange(first, number), with_texts(found, split.texts))

    def _cells(self, number: int, row: Any) -> dict[str, Any]:
        try:
            if isinstance(row, Exception):
                raise row
            if not self._collated:
                return only_on_host(columns_of(row))
            fields = fields_of(self.split.collate([row])).items()
            return {name: tensor[0] if tensor.shape[:1] == (1,) else tensor for name, tensor in fields}
        except Exception as error:
            self.failures[number] = failure_of_row(error)
            return {}
