"""Getting rows from a split's dataset. Those that would be slow to get again are kept."""

from __future__ import annotations

import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from hfdoctor_nb.scan.budget import Budget, OutOfTime
from hfdoctor_nb.subject.splits import Split

SLOW_SECONDS = 0.005
MOST_BYTES_KEPT = 16 << 20
BYTES_OF_A_NUMBER = 32  # in a Python list
_STREAM = 0  # in the place of a dataset's id


class Fetcher:
    """Use it inside `reading`. `as_loaded` means without the columns that a Trainer removes."""

    def __init__(self, split: Split, budget: Budget) -> None:
        self._split, self._budget = split, budget
        self._slow: dict[tuple[int, int], Any] = {}
        self._room = MOST_BYTES_KEPT
        self._paused: tuple[Iterator[Any], int] | None = None  # a stream, and how many rows it has given
        # A stream gives a row again only after all those before it, so the scan leaves here the ones that stand out.
        self.streamed: dict[int, Any] = {}

    @cached_property
    def _loaded(self) -> Any:
        return self._split.as_loaded()

    def in_order(self, as_loaded: bool) -> Iterator[Any]:
        """Every row, or in its place the error that it raised."""
        if (size := self._split.size) is None:
            try:
                yield from self._stream()
            except Exception as error:
                yield error
            return
        for number in range(size):
            try:
                yield self._row(number, as_loaded)
            except Exception as error:
                yield error

    def each(self, rows: Sequence[int], as_loaded: bool) -> Iterator[Any]:
        """Raises OutOfTime rather than wait for more than one. A stream that is too short gives fewer."""
        if self._split.size is None:
            yield from self._from_stream(rows)
            return
        times, dataset = Counter(rows), self._dataset(as_loaded)
        for place, number in enumerate(rows):
            is_repeated = times[number] > 1  # Then the question is whether it comes out the same.
            if place and self._budget.left <= 0 and (is_repeated or (id(dataset), number) not in self._slow):
                raise OutOfTime
            yield dataset[number] if is_repeated else self._row(number, as_loaded)

    def _dataset(self, as_loaded: bool) -> Any:
        return self._loaded if as_loaded else self._split.dataset

    def _row(self, number: int, as_loaded: bool) -> Any:
        dataset, started = self._dataset(as_loaded), time.monotonic()
        if (id(dataset), number) in self._slow:
            return self._slow[id(dataset), number]
        return self._kept_if_slow((id(dataset), number), dataset[number], started)

    def _kept_if_slow(self, key: tuple[int, int], row: Any, started: float) -> Any:
        is_new_and_slow = time.monotonic() - started > SLOW_SECONDS and key not in self._slow
        if is_new_and_slow and (size := size_of(row)) <= self._room:
            self._slow[key], self._room = row, self._room - size
        return row

    def _stream(self) -> Iterator[Any]:
        """As long as every row so far has been kept, it goes on where the last reading stopped."""
        (stream, start), self._paused = self._paused or (self._split.stream(), 0), None
        number = start
        try:
            yield from (self._slow[_STREAM, earlier] for earlier in range(start))
            started = time.monotonic()
            for row in stream:
                number += 1
                yield self._kept_if_slow((_STREAM, number - 1), row, started)
                started = time.monotonic()
        except GeneratorExit:
            is_all_kept = all((_STREAM, earlier) in self._slow for earlier in range(number))
            self._paused = (stream, number) if is_all_kept else None
            raise

    def _from_stream(self, rows: Sequence[int]) -> Iterator[Any]:
        found, stream, wanted = dict(self.streamed), enumerate(self._stream()), set(rows)
        found.update({number: self._slow[_STREAM, number] for number in wanted if (_STREAM, number) in self._slow})
        for number in rows:
            while number not in found:
                if (pair := next(stream, None)) is None:
                    return
                if pair[0] in wanted:
                    found[pair[0]] = pair[1]
                if pair[0] and self._budget.left <= 0:
                    raise OutOfTime
            yield found[number]


def size_of(value: Any) -> int:
    """About how many bytes a row holds."""
    if isinstance(value, torch.Tensor | np.ndarray):
        return value.nbytes if getattr(value, "layout", torch.strided) is torch.strided else 0
    if isinstance(value, Mapping):
        return sum(map(size_of, value.values()))
    if isinstance(value, list) and value and type(value[0]) in (int, float):
        return BYTES_OF_A_NUMBER * len(value)
    if isinstance(value, list | tuple):
        return sum(map(size_of, value))
    if type(value).__module__.startswith("PIL."):
        return 4 * value.width * value.height
    return sys.getsizeof(value)
