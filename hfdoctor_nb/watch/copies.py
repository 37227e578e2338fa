"""Host copies of a batch's tensors, which outlive the device."""

from __future__ import annotations

import functools
import weakref
from collections import UserDict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from hfdoctor_nb import internals
from hfdoctor_nb.subject.devices import can_read_now, download
from hfdoctor_nb.subject.tensors import Fields, Spec

if TYPE_CHECKING:
    from hfdoctor_nb.watch.loaders import Origin

MOST_BYTES_HELD = 18 << 20
MOST_BATCH_BYTES = 14 << 20
MOST_INTEGER_BYTES = 4 << 20  # a 64 x 8192 batch of ids
MOST_FLOATS = 1 << 16
MOST_ITEMS = 256
PREVIEW_ROWS, PREVIEW_PIXELS = 8, 48

Tensors = dict[str, torch.Tensor]


def plain_items(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """What a container holds, read past any method of its own: a mapping of the user's may draw or count."""
    kind = type(value)
    if issubclass(kind, dict):
        return dict.items(value)
    if issubclass(kind, list | tuple):
        base: Any = list if issubclass(kind, list) else tuple
        return enumerate(base.__iter__(value)) if base.__len__(value) <= MOST_ITEMS else None
    return plain_items(vars(value).get("data")) if UserDict in kind.__mro__ else None


def tensors_in(value: Any, name: str = "") -> Tensors:
    """Every tensor in nested containers, named as `fields_of` names it."""
    if issubclass(type(value), torch.Tensor):
        return {name or "batch": value}
    found = {}
    for key, item in plain_items(value) or ():
        path = f"{name}.{key}" if name else str(key)
        if type(item) is torch.Tensor:
            found[path] = item
        elif type(item) not in (str, int, float, type(None)):
            found.update(tensors_in(item, path))
    return found


def worth_keeping(tensor: torch.Tensor) -> bool:
    if type(tensor) is not torch.Tensor or tensor.layout is not torch.strided or tensor.is_nested or tensor.is_meta:
        return False
    dtype = tensor.dtype
    if dtype.is_floating_point:
        return tensor.numel() <= MOST_FLOATS and not tensor.requires_grad and not _is_images(tensor)
    return tensor.nbytes <= MOST_INTEGER_BYTES and not (dtype.is_complex or tensor.is_quantized)


def _is_images(tensor: torch.Tensor) -> bool:
    return tensor.dim() == 4 and tensor.shape[1] in (1, 3) and min(tensor.shape[2:]) > PREVIEW_PIXELS


def _preview_of(tensor: torch.Tensor) -> torch.Tensor | None:
    """A coarse view of the first images."""
    if type(tensor) is not torch.Tensor or tensor.layout is not torch.strided or not _is_images(tensor):
        return None
    step = -(-max(tensor.shape[2:]) // PREVIEW_PIXELS)
    return tensor.detach()[:PREVIEW_ROWS, :, ::step, ::step]


def copies_of(tensors: Tensors) -> Fields:
    """A host copy of each, or a Spec for one that is too large or must not be read.

    Those on a device cost one synchronisation together. Raises RuntimeError if it is dead.
    """
    fields: Fields = {}
    pending: Tensors = {}
    room = MOST_BATCH_BYTES
    for name, tensor in tensors.items():
        if tensor.is_nested:
            continue  # It has no shape.
        keeps = worth_keeping(tensor) and tensor.nbytes <= room
        part = tensor if keeps else _preview_of(tensor)
        if part is None or not (part.is_cpu or can_read_now(part.device)):
            fields[name] = Spec.of(tensor)
            continue
        room -= part.nbytes
        if part.is_cpu:  # A clone is never pinned, and the user's tensor can still be resized, unlike after `numpy()`.
            copy = part.clone() if part.is_contiguous() else part.contiguous()
            fields[name] = copy if keeps else Spec.of(tensor, copy)
        else:
            fields[name], pending[name] = None, part
    if pending:
        for (name, part), copy in zip(pending.items(), download(list(pending.values())), strict=True):
            fields[name] = copy if part is tensors[name] else Spec.of(tensors[name], copy)
    return fields


def version_of(tensor: torch.Tensor) -> int | None:
    """How often it was changed in place. Under inference mode nothing counts that."""
    return None if tensor.is_inference() else internals.VERSION.of(tensor)


@dataclass(slots=True)
class _Upload:
    reference: weakref.ref
    version: int | None
    copy: Any  # a host tensor, a Spec, or None if there was no room
    size: int
    origin: Origin | None


class Uploads:
    """The host copies of tensors that were seen on their way to the device, for as long as those live."""

    def __init__(self) -> None:
        self._entries: dict[int, _Upload] = {}
        self.bytes_held = 0

    def add(self, tensor: torch.Tensor, copy: Any, origin: Origin | None) -> None:
        key = id(tensor)
        if key in self._entries:
            self._forget(key)
        if self.bytes_held + (size := copy.nbytes) > MOST_BYTES_HELD:
            copy, size = None, 0
        reference = weakref.ref(tensor, functools.partial(self._forget, key))
        self._entries[key] = _Upload(reference, version_of(tensor), copy, size, origin)
        self.bytes_held += size

    def _forget(self, key: int, reference: object = None) -> None:
        if (entry := self._entries.pop(key, None)) is not None:
            self.bytes_held -= entry.size

    def copy_of(self, tensor: torch.Tensor, just_arrived: bool = False) -> Any:
        """The copy or Spec of a tensor, or of a view of one. None if there is none, or it may be out of date."""
        if (entry := self._entries.get(id(tensor))) is not None:
            is_current = entry.version == version_of(tensor) and (just_arrived or entry.version is not None)
            return entry.copy if is_current else None
        base = internals.VIEW_BASE.of(tensor) if self._entries else None
        if base is None or id(base) not in self._entries or base.dtype != tensor.dtype:
            return None
        whole = self.copy_of(base, just_arrived) if base.is_contiguous() and not base.storage_offset() else None
        if isinstance(whole, torch.Tensor):
            return whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        return whole if whole is not None and whole.shape == tensor.shape else None

    def origin_of(self, tensors: Iterable[torch.Tensor]) -> Origin | None:
        for tensor in tensors if self._entries else ():
            entry = self._entries.get(id(tensor)) or self._entries.get(id(internals.VIEW_BASE.of(tensor)))
            if entry is not None and entry.origin is not None:
                return entry.origin
        return None
