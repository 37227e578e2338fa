"""Everything that is read from one split: its summary, batches of chosen rows, and the rows with a given fault."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from hfdoctor_nb.isolation.allocator import expect_blocks_of
from hfdoctor_nb.scan.budget import Budget, OutOfTime
from hfdoctor_nb.scan.chunks import Chunk, Tallies
from hfdoctor_nb.scan.fetching import Fetcher, size_of
from hfdoctor_nb.scan.on_host import failure_of_row, only_on_host, reading
from hfdoctor_nb.scan.sources import PASS_SHARE, ArrowSource, RowSource, ScanProgress, Source, knows_row_order
from hfdoctor_nb.scan.survey import ColumnSummary, Marker, RowFault, Rows, Survey, find_rows, survey
from hfdoctor_nb.subject.limits import LABEL_FIELDS, holds_text, is_mask
from hfdoctor_nb.subject.protocols import Tokenizer
from hfdoctor_nb.subject.reach import is_familiar
from hfdoctor_nb.subject.splits import Split, columns_of
from hfdoctor_nb.subject.tensors import Fields, fields_of, outside
from hfdoctor_nb.wording import count

PROBE_ROWS, PROBE_BYTES = 4, 2 << 20
BATCH_SHARE, SKIM_SHARE = 0.25, 0.4
MOST_BATCH_BYTES = 10 << 20
FEWEST_ROWS = 2  # Many models refuse a batch of one.


@dataclass
class Sample:
    """Some rows, and what the collator made of them."""

    split: Split
    rows: tuple[int, ...]
    examples: list[Any]
    batch: Any = None
    error: str | None = None
    exception: BaseException | None = None
    failed_in: str | None = None  # "dataset" or "collator"
    is_cut_short: bool = False  # for want of time or memory

    @cached_property
    def fields(self) -> Fields:
        return {name: tensor.detach() for name, tensor in fields_of(self.batch).items()}


@dataclass(frozen=True)
class Place:
    """Where a field of the batch can be read for every row."""

    source: Source
    column: str
    in_dataset: bool  # False where only the collator makes it


class Reader:
    def __init__(
        self,
        split: Split,
        budget: Budget,
        progress: ScanProgress = lambda *progress: None,
        tokenizer: Tokenizer | None = None,
        tallies: Tallies | None = None,
    ) -> None:
        self.split, self._tokenizer, self.budget = split, tokenizer, budget
        self._fetcher = Fetcher(split, budget)
        self.is_vectorized = split.is_arrow and not split.has_transform and knows_row_order(split.dataset)
        self.stored: Source = RowSource(split, budget, progress, self._fetcher, collated=False)
        if self.is_vectorized:
            self.stored = ArrowSource(split, budget, progress, {} if tallies is None else tallies)
        self.collated = RowSource(split, budget, progress, self._fetcher, collated=True)
        self._surveys: dict[int, Survey] = {}

    def survey_of(self, source: Source, share: float = PASS_SHARE) -> Survey:
        if id(source) not in self._surveys:
            kept = self.split.kept_columns
            wanted = list(kept) if kept is not None and self.is_vectorized else None
            self._surveys[id(source)] = survey(source, wanted, self._tokenizer, share)
        return self._surveys[id(source)]

    @property
    def survey(self) -> Survey:
        """The dataset's own columns. Of an Arrow dataset, only those that reach the collator."""
        return self.survey_of(self.stored)

    @cached_property
    def batch_source(self) -> Source:
        """Whichever source shows the values that the model will see."""
        fields = (name for name in self.first.fields if not is_mask(name))
        return self.stored if self._derives_from_ids or all(map(self._stored_column, fields)) else self.collated

    @property
    def _derives_from_ids(self) -> bool:
        """A library's collator makes labels and decoder inputs from columns that are read anyway."""
        joins_columns = self.split.texts is not None and bool(self.split.texts.texts)
        return joins_columns or (self.has_library_collator and bool(self._stored_column("input_ids")))

    @cached_property
    def has_library_collator(self) -> bool:
        collator = self.split.collator
        if self.split.encoder is not None:
            return False
        return not self.split.has_collator or is_familiar(collator if hasattr(collator, "__code__") else type(collator))

    def examples(self, rows: Sequence[int], as_loaded: bool = True) -> list[Any]:
        """Raises OutOfTime."""
        with reading(self.split), self.budget.share():
            return only_on_host(list(self._fetcher.each(rows, as_loaded)))

    def in_order(self, share: float) -> Iterator[Any]:
        """The rows from the first on, until one raises or that share of the time that is left is used up."""
        with reading(self.split), self.budget.share(share) as is_over:
            for example in self._fetcher.in_order(as_loaded=True):
                if isinstance(example, Exception) or is_over():
                    return
                yield only_on_host(example)

    def raw_examples(self, rows: Sequence[int]) -> list[Any]:
        """With their text, and without the cost of a transform or of decoding images."""
        if not self.split.is_arrow:
            may_have_text = any(isinstance(value, str | list) for value in self.first_row.values())
            return self.examples(rows, as_loaded=False) if may_have_text or not self.first_row else []
        dataset = self.split.dataset.with_format(None)
        types = {column.name: str(column.type) for column in dataset.data.schema}
        texts = [name for name, kind in types.items() if "string" in kind and "binary" not in kind]
        return list(dataset.select_columns(texts).__getitems__(list(rows))) if texts else []

    def sample(self, rows: Sequence[int], may_cut: bool = False) -> Sample:
        """With `may_cut`, of as many of the first of these rows as are cheap. Raises OutOfTime."""
        with reading(self.split), self.budget.share(BATCH_SHARE) as is_over:
            try:
                examples, is_cut_short = self._some(rows, is_over if may_cut else None)
            except OutOfTime:
                raise
            except Exception as error:
                return Sample(self.split, tuple(rows), [], None, failure_of_row(error), error, "dataset")
            sample = self._batch_of(tuple(rows[: len(examples)]), examples, is_cut_short)
            return self.filled_up(sample, len(rows)) if is_cut_short and sample.error else sample

    def _some(self, rows: Sequence[int], is_over: Callable[[], bool] | None) -> tuple[list[Any], bool]:
        examples, size = [], 0
        for example in self._fetcher.each(rows, as_loaded=True):
            examples.append(only_on_host(example))
            size += size_of(example)
            expect_blocks_of(size // len(examples))
            if is_over is not None and len(examples) < len(rows):
                is_enough = len(examples) >= FEWEST_ROWS and (size > MOST_BATCH_BYTES or is_over())
                if is_enough or self.budget.left <= 0:
                    return examples, True
        return examples, False

    def _batch_of(self, rows: tuple[int, ...], examples: list[Any], is_cut_short: bool = False) -> Sample:
        sample = Sample(self.split, rows, examples, is_cut_short=is_cut_short)
        with reading(self.split):
            try:
                sample.batch = only_on_host(self.split.collate(examples)) if examples else {}
            except Exception as error:
                sample.error, sample.exception, sample.failed_in = failure_of_row(error), error, "collator"
        return sample

    def filled_up(self, sample: Sample, size: int) -> Sample:
        """One that was cut short, with its rows repeated. A collator or a loss may count on the batch's size."""
        return self._batch_of((sample.rows * size)[:size], (sample.examples * size)[:size])

    @cached_property
    def first(self) -> Sample:
        size, drawn = self.split.size, self.split.drawn
        rows = range(self.split.batch_size if size is None else size) if drawn is None else sorted(map(int, drawn))
        return self.sample(rows[: self.split.batch_size], may_cut=True)

    @cached_property
    def first_row(self) -> dict[str, Any]:
        """As the user's own dataset gives it, with every column. Empty if it cannot be read."""
        try:
            return columns_of(self.examples([0], as_loaded=False)[0])
        except Exception:
            return {}

    @cached_property
    def extreme_rows(self) -> list[int]:
        """The longest and the shortest rows, and those with the largest and the smallest value of each column."""
        summaries = self.survey_of(self.batch_source).columns.items()
        found = {row for name, summary in summaries if not is_mask(name) for row in summary.odd_rows}
        found.update(list(self.batch_source.failures)[:1])
        return sorted(found if self.split.drawn is None else found.intersection(map(int, self.split.drawn)))

    @cached_property
    def _probes(self) -> list[Sample]:
        """Some of the first rows, each as a batch of its own."""
        if not (first := self.first).examples:
            return [self.sample([row]) for row in first.rows[:PROBE_ROWS]]
        number = 1 if size_of(first.examples[:PROBE_ROWS]) > PROBE_BYTES else PROBE_ROWS
        return [
            self._batch_of((row,), [example]) for row, example in zip(first.rows[:number], first.examples, strict=False)
        ]

    def _stored_column(self, field: str) -> str | None:
        """The column that the collator passes on as this field, padding apart."""
        if not self._probes or not self._probes[0].examples:
            return None
        columns = columns_of(self._probes[0].examples[0])
        named = [name for name in (field, *(LABEL_FIELDS if field in LABEL_FIELDS else ())) if name in columns]
        if named and self.has_library_collator and not (field == "labels" and hasattr(self.split.collator, "mlm")):
            return named[0]
        good = [probe for probe in self._probes if field in probe.fields]
        others = [name for name in columns if not is_mask(name)]
        return next(
            (name for name in [*named, *others] if good and all(_passes(probe, name, field) for probe in good)), None
        )

    def place_of(self, field: str) -> Place | None:
        """`field` is a key of the collator's batch."""
        if (join := self.split.texts) is not None and holds_text(field):
            return Place(self.stored if join.texts else self.collated, "input_ids", in_dataset=False)
        if (column := self._stored_column(field)) is not None:
            return Place(self.stored, column, in_dataset=True)
        if field in ("labels", "decoder_input_ids") and self._derives_from_ids:
            made_from = self._stored_column("labels" if field == "decoder_input_ids" else "input_ids")
            return made_from and Place(self.stored, made_from, in_dataset=False) or None
        is_made = any(field in probe.fields for probe in self._probes)
        return Place(self.collated, field, in_dataset=False) if is_made else None

    def stored_place(self, column: str) -> Place:
        return Place(self.stored, column, in_dataset=True)

    @cached_property
    def collates_at_random(self) -> bool:
        with reading(self.split):
            first, second = (fields_of(self.split.collate(self.first.examples)) for _ in range(2))
        return not all(name in second and torch.equal(tensor, second[name]) for name, tensor in first.items())

    def summary_of(self, field: str) -> ColumnSummary | None:
        place = self.place_of(field)
        return None if place is None else self.survey_of(place.source).columns.get(place.column)

    def skim(self, source: Source, columns: list[str]) -> Iterator[Chunk]:
        """A further pass, which leaves the source's counts alone, and gets a smaller share of the time."""
        return copy.copy(source).chunks(columns, SKIM_SHARE)

    def rows_where(self, place: Place, marker: Marker, *other_columns: str) -> Rows:
        return find_rows(place.source, [place.column, *other_columns], marker)

    def rows_outside(self, place: Place, low: int, high: int, ignore: int | None) -> Rows:
        found = Rows()
        for chunk in place.source.chunks([place.column]):
            column = chunk.columns.get(place.column)
            if column is not None and column.values.size and not low <= column.extremes[0] <= column.extremes[1] < high:
                found.add_marked(chunk.rows, column, outside(column.values.astype(np.int64), low, high, ignore))
        return found

    def rows_not_holding(self, place: Place, value: int, times: int) -> Rows:
        """Those that hold the value more or less often than that."""

        def marker(chunk: Chunk) -> np.ndarray:
            column = chunk.columns[place.column]
            return column.count_per_row(column.values == value) != times

        return self.rows_where(place, marker)

    def rows_longer(self, place: Place, capacity: int, counting_padding: bool) -> Rows:
        found = Rows()
        for chunk in place.source.chunks([place.column, "attention_mask"]):
            if (column := chunk.columns.get(place.column)) is not None and (column.lengths > capacity).any():
                mask = None if counting_padding else chunk.columns.get("attention_mask")
                lengths = column.lengths if mask is None or mask.depth != 1 else mask.count_per_row(mask.values != 0)
                _add_overlong(found, chunk.rows[lengths > capacity], lengths[lengths > capacity], capacity)
        return found


def _add_overlong(found: Rows, rows: np.ndarray, lengths: np.ndarray, capacity: int) -> None:
    found.add_faults(rows, lambda place: RowFault(capacity, None, int(lengths[place]) - capacity))


def share(reader: Reader, rows: Rows) -> str:
    """`2 of 25,000 train rows`, honest about a scan that did not finish."""
    source = reader.stored if reader.stored.rows_read else reader.collated
    if source.complete:
        return f"{rows.count:,} of {count(source.rows_read, f'{reader.split.name} row')}"
    return f"{rows.count:,} of the {count(source.rows_read, f'{reader.split.name} row')} that were read"


def _passes(probe: Sample, column: str, field: str) -> bool:
    try:
        stored = torch.as_tensor(columns_of(probe.examples[0])[column]).flatten().double().nan_to_num()
    except (TypeError, ValueError, RuntimeError, KeyError):
        return False
    given = probe.fields[field].flatten().double().nan_to_num()
    size = len(stored)
    if not 0 < size <= len(given) or (size == 1) != (len(given) == 1):
        return False
    # The rest must be padding. A preference pair's prompt also begins its `input_ids`, and is not all of them.
    splits = ((given[:size], given[size:]), (given[-size:], given[:-size]))
    return any(torch.allclose(part, stored) and len(rest.unique()) <= 1 for part, rest in splits)
