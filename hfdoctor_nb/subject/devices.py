"""What can be asked of a device: whether it lives, and what its tensors hold."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from hfdoctor_nb.isolation.child import is_beside_a_run

# Every read from one of these runs the graph that it has pending, and so changes what is compiled.
_LAZY = ("xla", "lazy")


CLAIMED_DEVICE = "hfdoctor_device"


def claim_device(stand_in: torch.Tensor, device: torch.device | None) -> torch.Tensor:
    """Note on a tensor of hfdoctor's own where the real one lies."""
    vars(stand_in)[CLAIMED_DEVICE] = device
    return stand_in


def claimed_device(tensor: torch.Tensor) -> torch.device:
    return vars(tensor).get(CLAIMED_DEVICE) or tensor.device


def on_device(tensor: torch.Tensor) -> bool:
    return not (tensor.is_cpu or tensor.is_meta)


def is_readable(device: torch.device) -> bool:
    """Whether it is an accelerator that hfdoctor may read from."""
    return device.type not in ("cpu", "meta", *_LAZY) and not is_beside_a_run()


def can_read_now(device: torch.device) -> bool:
    """Not while a CUDA graph is captured, which a read would break. A dead device refuses the read itself."""
    try:
        return is_readable(device) and not (device.type == "cuda" and torch.cuda.is_current_stream_capturing())
    except RuntimeError:  # Dead, it refuses even this question.
        return True


def default_device() -> torch.device | None:
    try:
        return torch.accelerator.current_accelerator()
    except RuntimeError:  # torch 2.6 raises where later releases return None
        return None


def makes_tensors_on_host() -> bool:
    """Whether a tensor that is made without a `device` lies on the CPU."""
    try:
        return torch.get_default_device().type == "cpu"
    except RuntimeError:
        return False


def devices_in_use(*models: Any) -> list[torch.device]:
    """The default device, and those that the models lie on or are replicated to."""
    found = [default_device()]
    for model in models:
        if isinstance(model, torch.nn.Module):
            own = dict.fromkeys(parameter.device for parameter in model.parameters())
            found += own
            if isinstance(model, torch.nn.DataParallel):
                found += [torch.device(device.type, index) for device in own for index in model.device_ids]
    return [device for device in dict.fromkeys(found) if device is not None and is_readable(device)]


def is_dead(devices: Iterable[torch.device]) -> bool:
    """Whether any of them raises when asked to finish its work. This never starts a backend."""
    for device in devices:
        module = torch.get_device_module(device)
        if getattr(module, "is_initialized", lambda: True)():
            try:
                module.synchronize() if device.type == "mps" else module.synchronize(device)
            except RuntimeError:
                return True
    return False


def queue_download(tensor: torch.Tensor) -> torch.Tensor:
    """Start a copy to ordinary host memory. It may hold the values only after the device's next synchronisation."""
    return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor, non_blocking=True)


def download(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """Host copies, for the price of one synchronisation of each device. Raises RuntimeError on a dead one."""
    copies = []
    last_on = {tensor.device: place for place, tensor in enumerate(tensors) if tensor.numel()}.values()
    for place, tensor in enumerate(tensors):
        # Never pinned memory: freeing that on a dead device aborts the process.
        copy = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
        copies.append(copy.copy_(tensor, non_blocking=place not in last_on))
    return copies
