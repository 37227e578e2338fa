"""The small integer tensors that a model holds, such as `position_ids`. A replay needs their values."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import suppress

import torch
from torch import nn

from hfdoctor_nb.replay.shadow import BufferValues
from hfdoctor_nb.subject.devices import can_read_now, download, is_dead, queue_download
from hfdoctor_nb.subject.tensors import MOST_BUFFER_ELEMENTS, is_integer


class Buffers:
    def __init__(self) -> None:
        self._kept: dict[int, tuple[weakref.ref, torch.Tensor]] = {}

    def keep(self, model: nn.Module) -> None:
        """Queue copies for the case that the device dies. This waits for nothing."""
        self._kept = {key: entry for key, entry in self._kept.items() if entry[0]() is not None}
        with suppress(RuntimeError):  # It is dead already.
            for buffer in _integers_on_device(model):
                if buffer.dim() and id(buffer) not in self._kept:  # A scalar is a counter, as in each batch norm.
                    self._kept[id(buffer)] = weakref.ref(buffer), queue_download(buffer)

    def values_for(self, *models: nn.Module | None) -> BufferValues:
        """What the models' buffers hold now, or held before the device died. A forked child could not ask."""
        buffers = [buffer for model in models if model is not None for buffer in _integers_on_device(model)]
        if not is_dead({buffer.device for buffer in buffers}):  # That waits for the queued copies too.
            return dict(zip(map(id, buffers), download(buffers), strict=True))
        return {key: copy for key, (buffer, copy) in self._kept.items() if buffer() is not None}


def _integers_on_device(model: nn.Module) -> Iterator[torch.Tensor]:
    attributes = (value for module in model.modules() for value in vars(module).values())
    for tensor in (*model.buffers(), *attributes):
        small = type(tensor) is torch.Tensor and is_integer(tensor) and tensor.numel() <= MOST_BUFFER_ELEMENTS
        if small and tensor.layout is torch.strided and can_read_now(tensor.device):
            yield tensor
