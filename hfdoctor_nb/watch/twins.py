"""Host copies of device tensors, kept for as long as those tensors live and stay unchanged."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from hfdoctor_nb.subject.tensors import MOST_BUFFER_ELEMENTS, Spec, is_integer, on_device

MOST_BYTES_HELD = 18 << 20
MOST_OPTIONAL_BYTES = 8 << 20
MOST_INTEGER_BYTES = 4 << 20  # a 64 x 8192 batch of ids
MOST_FLOATS = 1 << 16
PREVIEW_ROWS, PREVIEW_PIXELS = 8, 48


class Origin(NamedTuple):
    """Which loader and which of its rows a batch came from."""

    loader: Any  # a weak reference
    rows: tuple[int, ...] | None


def worth_keeping(tensor: torch.Tensor) -> bool:
    if type(tensor) is not torch.Tensor or tensor.layout != torch.strided or tensor.is_meta or tensor.is_nested:
        return False
    if tensor.dtype.is_floating_point:
        return tensor.numel() <= MOST_FLOATS and not tensor.requires_grad and not _is_images(tensor)
    return tensor.nbytes <= MOST_INTEGER_BYTES and not tensor.dtype.is_complex


def _is_images(tensor: torch.Tensor) -> bool:
    return tensor.dim() == 4 and tensor.shape[1] in (1, 3) and min(tensor.shape[2:]) > PREVIEW_PIXELS


def preview_of(tensor: torch.Tensor) -> torch.Tensor | None:
    """A coarse view of the first images."""
    if type(tensor) is not torch.Tensor or tensor.is_meta or not _is_images(tensor):
        return None
    step = -(-max(tensor.shape[2:]) // PREVIEW_PIXELS)
    return tensor.detach()[:PREVIEW_ROWS, :, ::step, ::step]


def host_copy(tensor: torch.Tensor) -> Any:
    """What is kept of a host tensor. It is never the loader's own: freeing a pinned one on a dead device aborts."""
    if tensor.dtype is torch.int64 and type(tensor) is torch.Tensor and tensor.layout is torch.strided:
        # The usual case. NumPy is quicker at it, and wakes no threads.
        if (values := tensor.numpy()).nbytes <= MOST_INTEGER_BYTES:
            return torch.from_numpy(values.copy())
    elif worth_keeping(tensor):
        return _unpinned(tensor)
    preview = preview_of(tensor)
    return Spec.of(tensor, None if preview is None else _unpinned(preview))


def _unpinned(tensor: torch.Tensor) -> torch.Tensor:
    with torch.inference_mode(False):
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor)


def read_once(tensor: torch.Tensor) -> torch.Tensor:
    """Queue a copy to ordinary host memory. It is for values that are read only later, if ever."""
    with torch.inference_mode(False):
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor.detach(), non_blocking=True)


def download(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """Host copies of tensors on one device, for the price of one synchronisation."""
    if not tensors:
        return []
    order = sorted(range(len(tensors)), key=lambda number: -tensors[number].element_size())  # keeps each aligned
    with torch.inference_mode(False), torch.no_grad():
        flat = [tensors[number].detach().contiguous().view(-1) for number in order]
        parts = [each.as_strided(each.shape, (1,)).view(torch.uint8) for each in flat]
        chunks = torch.cat(parts).cpu().split([len(part) for part in parts])
        by_number = dict(zip(order, chunks, strict=True))
        return [by_number[number].view(each.dtype).view(each.shape).clone() for number, each in enumerate(tensors)]


def version_of(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


class Twins:
    def __init__(self) -> None:
        self._entries: dict[int, tuple[Any, int, Any, Origin | None, int]] = {}
        self.bytes_held = 0
        # A scalar that rides along with the next download, if there is one, and who wants its value.
        self.passenger: tuple[torch.Tensor, Callable[[float], None]] | None = None

    def add(self, tensor: torch.Tensor, host: Any, origin: Origin | None = None) -> None:
        key = id(tensor)
        self._forget(key)
        size = host.nbytes
        if self.bytes_held + size > MOST_BYTES_HELD:
            host, size = None, 0
        self.bytes_held += size
        self._entries[key] = weakref.ref(tensor, lambda _: self._forget(key)), version_of(tensor), host, origin, size

    def _forget(self, key: int) -> None:
        if (entry := self._entries.pop(key, None)) is not None:
            self.bytes_held -= entry[-1]

    def values(self, tensor: torch.Tensor) -> Any:
        """The host copy or Spec of a tensor, or of a view of one, or None."""
        entry = self._entries.get(id(tensor))
        if entry is not None:
            return entry[2] if entry[1] == version_of(tensor) else None
        base = tensor._base
        if base is None or base.dtype != tensor.dtype or base.storage_offset() or not base.is_contiguous():
            return None
        whole = self.values(base)
        if isinstance(whole, torch.Tensor):
            return whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        return whole if whole is not None and whole.shape == tensor.shape else None

    def origin(self, tensor: torch.Tensor) -> Origin | None:
        entry = self._entries.get(id(tensor)) or self._entries.get(id(tensor._base))
        return None if entry is None else entry[3]

    def fetch(self, needed: list[torch.Tensor], optional: list[torch.Tensor]) -> dict[int, Any] | None:
        """Copies, by id, of the device tensors that have none yet, in one synchronisation. None on a dead device."""
        wanted: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        tensors, room = [*needed, *optional], MOST_OPTIONAL_BYTES
        device = next((tensor.device for tensor in tensors if on_device(tensor)), None)
        for place, tensor in enumerate(tensors if device is not None else ()):
            if tensor.device != device or id(tensor) in wanted or self.values(tensor) is not None:
                continue
            part = tensor if worth_keeping(tensor) else preview_of(tensor) if place < len(needed) else None
            if part is not None and part.numel() and (place < len(needed) or (room := room - part.nbytes) >= 0):
                wanted[id(tensor)] = tensor, part
        passenger, self.passenger = self.passenger, None
        extra = [passenger[0]] if passenger is not None and wanted and passenger[0].device == device else []
        try:
            copies = download([part for _, part in wanted.values()] + extra)
        except RuntimeError:
            return None  # An earlier step killed the device, and the user's own next op will say so.
        if extra and passenger is not None:
            passenger[1](float(copies.pop()))
        fresh = {}
        for (tensor, part), copy in zip(wanted.values(), copies, strict=True):
            fresh[id(tensor)] = copy if part is tensor else Spec.of(tensor, copy)
            self.add(tensor, fresh[id(tensor)])
        return fresh

    def keep_buffers(self, model: torch.nn.Module) -> None:
        """A replay needs the model's small integer buffers, such as `position_ids`."""
        for buffer in model.buffers():
            wanted = is_integer(buffer) and on_device(buffer) and buffer.numel() <= MOST_BUFFER_ELEMENTS
            if wanted and self.values(buffer) is None:
                try:
                    self.add(buffer, read_once(buffer))
                except RuntimeError:  # The device is dead.
                    return

    def buffer_values(self, buffer: torch.Tensor) -> torch.Tensor | None:
        values = self.values(buffer)
        try:
            return buffer.cpu() if values is None and on_device(buffer) else values
        except RuntimeError:  # The device is dead.
            return None
