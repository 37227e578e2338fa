"""Recording what DataLoaders yield, and which rows each batch holds."""

from __future__ import annotations

import sys
import weakref
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils.data import IterableDataset

from hfdoctor_nb.subject.tensors import Fields, Spec, leaves, name_of, size_in_bytes
from hfdoctor_nb.watch.twins import Origin, Twins, host_copy

MOST_BATCHES = 32
MOST_BYTES = 15 << 20
MOST_BATCH_BYTES = 14 << 20


@dataclass
class _Progress:
    """Kept on a loader's iterator. With workers, the sampler runs several batches ahead of what is yielded."""

    loader: Any
    is_stream: bool
    drawn: deque = field(default_factory=deque)
    rows_yielded: int = 0


@dataclass
class Fetch:
    origin: Origin
    fields: Fields
    batch_id: int
    size: int
    sent: bool = False


class Loaders:
    def __init__(self, twins: Twins) -> None:
        self._twins = twins
        self.recent: deque[Fetch] = deque()
        self._bytes_held = 0
        self.failed: Origin | None = None  # the batch that a dataset or collator raised on
        self._under_way: tuple[Fields, Origin | None] | None = None
        self._in_use: Any = None  # `for batch in DataLoader(...)` keeps no reference to its loader

    def release(self) -> None:
        self.failed = self._in_use = None

    def made(self, iterator: Any, loader: Any) -> None:
        """An iterator with workers has started already, and drawn its first batches."""
        if iterator is not None and not hasattr(iterator, "_hfdoctor"):
            self.started(iterator, loader)

    def started(self, iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        iterator._hfdoctor = _Progress(weakref.ref(loader), isinstance(loader.dataset, IterableDataset))
        if not _prepared(sys._getframe()):
            self._in_use = loader

    def drew(self, indices: Any, iterator: Any) -> None:
        if indices is not None and (progress := getattr(iterator, "_hfdoctor", None)):
            progress.drawn.append(indices)

    def fetched(self, batch: Any, iterator: Any) -> None:
        if (progress := getattr(iterator, "_hfdoctor", None)) is None:
            return
        if batch is None and isinstance(sys.exc_info()[1], StopIteration):
            self._in_use = None
            return
        tensors = [(name_of(path), tensor) for path, tensor in leaves(batch) if tensor.is_cpu]
        origin = Origin(progress.loader, _rows(iterator, progress, tensors))
        if batch is None:
            self.failed = origin
            return
        fields = {name: host_copy(tensor) for name, tensor in tensors}
        if (size := size_in_bytes(fields)) > MOST_BATCH_BYTES:
            size = size_in_bytes(fields := _bounded(fields))
        self.recent.append(Fetch(origin, fields, id(batch), size))
        self._bytes_held += size
        while len(self.recent) > MOST_BATCHES or self._bytes_held > MOST_BYTES:
            self._bytes_held -= self.recent.popleft().size

    def sending(self, batch: Any, *args: Any, **kwargs: Any) -> None:
        """accelerate is about to put a batch on the device, perhaps many steps before the model will see it."""
        fetch = next((each for each in reversed(self.recent) if each.batch_id == id(batch) and not each.sent), None)
        self._under_way = None
        if fetch is not None:
            self._under_way = fetch.fields, fetch.origin
        elif not _several_processes():  # There a dispatcher overwrites these tensors with the first process's.
            # A dispatcher sends a copy of what its loader yielded.
            fields = {name_of(path): host_copy(tensor) for path, tensor in leaves(batch) if tensor.is_cpu}
            fetch = self.fetch_holding(fields)
            self._under_way = fields, fetch.origin if fetch else None
        if fetch is not None:
            fetch.sent = True

    def sent(self, moved: Any, *args: Any, **kwargs: Any) -> None:
        (fields, origin), self._under_way = self._under_way or ({}, None), None
        for path, tensor in leaves(moved):
            if (host := fields.get(name_of(path))) is not None:
                self._twins.add(tensor, host, origin)

    def fetch_holding(self, fields: Fields) -> Fetch | None:
        """The newest batch that these tensors are, or are a slice of."""
        tensors = [each for name, each in fields.items() if isinstance(each, torch.Tensor) and "mask" not in name]
        largest = max(tensors, key=torch.numel, default=None)
        if largest is None or not largest.dim():
            return self.recent[-1] if self.recent else None
        candidates = ((fetch, each) for fetch in reversed(self.recent) for each in fetch.fields.values())
        return next((fetch for fetch, each in candidates if is_cut_from(largest, each)), None)


def _bounded(fields: Fields) -> Fields:
    """Give up the values of the largest fields until the rest fit."""
    while size_in_bytes(fields) > MOST_BATCH_BYTES:
        name = max(fields, key=lambda name: fields[name].nbytes)
        fields[name] = Spec(tuple(fields[name].shape), fields[name].dtype)
    return fields


def is_cut_from(part: torch.Tensor, whole: Any) -> bool:
    if not isinstance(whole, torch.Tensor) or not whole.dim() or len(whole) != len(part) or not len(part):
        return False
    part, whole = part.reshape(len(part), -1).nan_to_num(), whole.reshape(len(whole), -1).nan_to_num()
    width = part.shape[1]
    return width <= whole.shape[1] and any(bool((cut == part).all()) for cut in (whole[:, :width], whole[:, -width:]))


def _prepared(frame: Any) -> bool:
    """Whether accelerate's wrapper started the iterator. It holds the loader itself."""
    for _ in range(9):
        if frame is None or frame.f_globals.get("__name__", "").startswith("accelerate"):
            return frame is not None
        frame = frame.f_back
    return False


def _several_processes() -> bool:
    distributed = torch.distributed
    return distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1


def _rows(iterator: Any, progress: _Progress, tensors: list[tuple[str, torch.Tensor]]) -> tuple[int, ...] | None:
    drawn: Any = progress.drawn.popleft() if progress.drawn else None
    if not progress.is_stream:
        indices = drawn if isinstance(drawn, list | tuple) else [drawn]
        try:
            return tuple(map(int, indices)) if getattr(iterator, "_in_order", True) else None
        except (TypeError, ValueError):
            return None
    size = len(drawn) if isinstance(drawn, list) else 1
    size = min([size, *(len(tensor) for _, tensor in tensors[:1] if tensor.dim())])  # The last batch may be short.
    progress.rows_yielded += size
    if iterator._num_workers > 1 or _several_processes():
        return None  # Each worker or process reads its own part of the stream.
    return tuple(range(progress.rows_yielded - size, progress.rows_yielded))
