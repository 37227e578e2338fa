"""A split in outline: each row's class, a sample of its inputs, and fingerprints to compare it with another."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hfdoctor_nb.scan.chunks import Chunk, Column
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.subject.limits import is_mask, is_target
from hfdoctor_nb.subject.names import words_in
from hfdoctor_nb.subject.tensors import IGNORE_INDEX

ROWS_SAMPLED = 1000
VALUES_SAMPLED = 2048  # of each of those
_BOOKKEEPING = frozenset({"idx", "id", "index", "length", "lengths", "position", "type", "weight"})
_ODD, _BASE = np.uint64(0x9E3779B97F4A7C15), 0xD1342543DE82EF95


class _Sample(NamedTuple):
    inputs: list[np.ndarray]
    labels: list[Any]


class Profile:
    """In the order of the dataset, without the rows that its sampler never draws.

    Only one that is to be `compared` has fingerprints. Any other reads its main input only when that is asked for.
    """

    def __init__(self, reader: Reader, names: list[str], main: str, label: str | None, compared: bool) -> None:
        self._reader, summary = reader, reader.survey_of(reader.batch_source).columns[main]
        self.main, self.label = main, label  # the largest input, and the column that has one target for each row
        self.is_tokens = summary.kind == "integer" and summary.depth == 1
        self._sampled = _Sample([], []) if compared else None
        none = np.empty(0, np.int64)
        rows, prints, labels, read = [none], [none.astype(np.uint64)], [none], 0
        for chunk, is_drawn in self._chunks(names if compared else [label or main]):
            read += len(chunk.rows)
            rows.append(chunk.rows[is_drawn])
            labels += [chunk.columns[label].values[is_drawn]] if label else []
            if self._sampled is not None:
                prints.append(_fingerprints(chunk, sorted(names))[is_drawn])
                self._add_to(self._sampled, chunk, is_drawn)
        order = _ascending(numbers := np.concatenate(rows))
        self.rows, self.complete = numbers[order], read == reader.split.size
        self.fingerprints = np.concatenate(prints)[order if compared else none]
        self.labels = np.concatenate(labels)[order] if label else None

    @property
    def classes(self) -> np.ndarray | None:
        """The labels, if they are whole numbers."""
        return self.labels if self.labels is not None and (self.labels % 1 == 0).all() else None

    @property
    def sample(self) -> list[np.ndarray]:
        """The main input of some rows, evenly spread and without padding."""
        return self._sample().inputs

    @property
    def sample_labels(self) -> np.ndarray | None:
        return np.array(self._sample().labels) if self.label else None

    def _sample(self) -> _Sample:
        if self._sampled is None:
            self._sampled = _Sample([], [])
            for chunk, is_drawn in self._chunks([self.main, *filter(None, [self.label])]):
                self._add_to(self._sampled, chunk, is_drawn)
        return self._sampled

    def _chunks(self, names: list[str]) -> Iterator[tuple[Chunk, np.ndarray]]:
        reader, mask = self._reader, ["attention_mask"] if self.main in names else []
        drawn = None if reader.split.drawn is None else np.asarray(list(map(int, reader.split.drawn)))
        for chunk in reader.skim(reader.batch_source, [*names, *mask]):
            if all(name in chunk.columns for name in names):
                yield chunk, np.ones(len(chunk.rows), bool) if drawn is None else np.isin(chunk.rows, drawn)

    def _add_to(self, sample: _Sample, chunk: Chunk, is_drawn: np.ndarray) -> None:
        every = max(1, (self._reader.split.size or ROWS_SAMPLED) // ROWS_SAMPLED) | 1  # odd: classes may take turns
        for place in np.flatnonzero(is_drawn & (chunk.rows % every == 0))[: 2 * ROWS_SAMPLED - len(sample.inputs)]:
            sample.inputs.append(_values_of(chunk, self.main, place))
            sample.labels.extend([chunk.columns[self.label].values[place]] if self.label else [])


def profile_of(reader: Reader, compared: bool) -> Profile | None:
    summaries = reader.survey_of(reader.batch_source).columns
    numeric = {name: found for name, found in summaries.items() if found.kind in ("integer", "float")}
    names = [name for name in numeric if not is_mask(name) and _BOOKKEEPING.isdisjoint(words_in(name))]
    single = [name for name in names if set(numeric[name].lengths) <= {1} and numeric[name].depth <= 1]
    named = (name for name in single if is_target(name) or name == "y")
    label = next(named, names[-1] if len(names) > 1 and names[-1].isdigit() and names[-1] in single else None)
    inputs = [name for name in names if name != label and not is_target(name)]
    if not inputs or (label and numeric[label].missing):
        return None
    main = max(inputs, key=lambda name: (numeric[name].depth, max(numeric[name].lengths, default=0)))
    profile = Profile(reader, names, main, label, compared)
    return profile if len(profile.rows) else None


def _ascending(numbers: np.ndarray) -> np.ndarray:
    """The order that sorts distinct row numbers, in one pass."""
    place_of = np.full(numbers.max(initial=-1) + 1, -1)
    place_of[numbers] = np.arange(len(numbers))
    return place_of[place_of >= 0]


def _attended(chunk: Chunk, column: Column) -> np.ndarray | None:
    """None where nothing is padding."""
    mask = chunk.columns.get("attention_mask")
    is_padded = mask is not None and np.array_equal(mask.offsets, column.offsets) and not mask.values.all()
    return mask.values != 0 if mask is not None and is_padded else None


def _values_of(chunk: Chunk, name: str, place: int) -> np.ndarray:
    column, mask = chunk.columns[name], chunk.columns.get("attention_mask")
    span = slice(*column.offsets[place : place + 2])
    is_masked = mask is not None and np.array_equal(mask.offsets[place : place + 2], column.offsets[place : place + 2])
    values = column.values[span][mask.values[span] != 0] if mask is not None and is_masked else column.values[span]
    return values[:: -(-len(values) // VALUES_SAMPLED) or 1].copy()


def _fingerprints(chunk: Chunk, names: list[str]) -> np.ndarray:
    """Each value times an odd number to the power of its place, summed in 64 bits. Padding counts for nothing."""
    total = np.zeros(len(chunk.rows), np.uint64)
    for column in (chunk.columns[name] for name in names):
        values, offsets, kept = column.values, column.offsets, _attended(chunk, column)
        if column.kind == "integer" and values.size and column.extremes[0] == IGNORE_INDEX:
            kept = values != IGNORE_INDEX
        if kept is not None:
            values, offsets = values[kept], np.concatenate([[0], np.cumsum(column.count_per_row(kept))])
        bits = values.astype(np.float32, copy=False).view(np.int32) if column.kind == "float" else values
        sums = np.diff(offsets).astype(np.uint64)
        if len(starts := offsets[:-1][sums > 0]):
            sums[sums > 0] += _polynomials(bits, starts)
        total = (total ^ (total >> np.uint64(29))) * _ODD + sums
    return total


def _polynomials(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The powers run through the whole chunk, and each row's sum is then divided by the power at its start."""
    powers, top = _powers(1 << max(len(values).bit_length(), 12)), len(values)
    terms = values.astype(np.int64).view(np.uint64)
    terms *= powers[:top]
    return np.add.reduceat(terms, starts) * powers[top - starts] * np.uint64(pow(_BASE, 1 - top, 1 << 64))


@functools.lru_cache(maxsize=3)
def _powers(count: int) -> np.ndarray:
    powers = np.full(count, _BASE, np.uint64)
    powers[0] = 1
    return np.cumprod(powers, out=powers)
