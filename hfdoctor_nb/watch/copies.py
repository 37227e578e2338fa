"""Host copies of a batch's tensors, which outlive the device."""

from __future__ import annotations

from collections import UserDict
from collections.abc import Iterable
from typing import Any

import torch

from hfdoctor_nb.subject.devices import can_read_now, download
from hfdoctor_nb.subject.limits import is_mask
from hfdoctor_nb.subject.tensors import USUAL_FLOATS, Extent, Fields, Spec

MOST_BATCH_BYTES = 14 << 20
MOST_INTEGER_BYTES = 4 << 20  # a 64 x 8192 batch of ids
MOST_FLOATS = 1 << 16
MOST_ITEMS = 256
PREVIEW_ROWS, PREVIEW_PIXELS = 32, 48
MOST_PIXELS_MEASURED = 5 << 20  # 32 images of 3 x 224 x 224
_ORDINARY = (torch.Tensor, torch.nn.Parameter)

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


def is_ordinary(tensor: torch.Tensor) -> bool:
    return type(tensor) in _ORDINARY and tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_meta)


def worth_keeping(tensor: torch.Tensor) -> bool:
    if not is_ordinary(tensor):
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
    return coarse(tensor.detach()[:PREVIEW_ROWS])


def coarse(images: torch.Tensor) -> torch.Tensor:
    step = -(-max(images.shape[2:]) // PREVIEW_PIXELS)
    return images[:, :, ::step, ::step]


def _is_measured(name: str, images: torch.Tensor) -> bool:
    """Reading every pixel costs each step its time, so a large batch goes without. A mask has infinities by design."""
    return images.dtype in USUAL_FLOATS and 0 < images.numel() <= MOST_PIXELS_MEASURED and not is_mask(name)


def copies_of(tensors: Tensors) -> Fields:
    """A host copy of each, or a Spec for one that is too large or must not be read.

    Those on a device cost one synchronisation together. Raises RuntimeError if it is dead.
    """
    fields: Fields = {}
    pending: Tensors = {}
    extremes: Tensors = {}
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
            fields[name] = (
                copy if keeps else Spec.of(tensor, copy, Extent.of(tensor) if _is_measured(name, tensor) else None)
            )
        else:
            fields[name], pending[name] = None, part
            if not keeps and _is_measured(name, tensor):
                extremes[name] = torch.stack(tensor.detach().aminmax())
    if pending:
        copies = download([*pending.values(), *extremes.values()])
        ends = dict(zip(extremes, copies[len(pending) :], strict=True))
        for (name, part), copy in zip(pending.items(), copies, strict=False):
            tensor = tensors[name]
            fields[name] = copy if part is tensor else Spec.of(tensor, copy, _extent_on_device(tensor, ends.get(name)))
    return fields


def _extent_on_device(images: torch.Tensor, extremes: torch.Tensor | None) -> Extent | None:
    """Only images that hold a NaN or an infinity are downloaded whole."""
    if extremes is None:
        return None
    return Extent.of(extremes if extremes.isfinite().all() else download([images.detach()])[0])
