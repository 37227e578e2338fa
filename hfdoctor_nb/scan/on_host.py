"""Running a split's dataset and collator without the device."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from torch.overrides import TorchFunctionMode

from hfdoctor_nb.errors import CannotCheck, one_line
from hfdoctor_nb.isolation.parts import NEEDS_DEVICE, abandon, comes_from_isolation, users_code
from hfdoctor_nb.subject.devices import default_device, on_device
from hfdoctor_nb.subject.splits import Split
from hfdoctor_nb.subject.tensors import leaves, on_host

_READ_NO_VALUES = frozenset({"__get__", "__len__", "size", "dim", "numel", "is_floating_point"})

T = TypeVar("T")


@contextmanager
def reading(split: Split) -> Iterator[None]:
    """A collator that moves its batch to the device leaves it on the host. Code that needs the device is left out."""
    with users_code(f"the {split.name} data"), nullcontext() if default_device() is None else _OnHost():
        yield


def failure_of_row(error: Exception) -> str:
    """What the dataset or the collator raised, as one line. Call it inside `reading`."""
    if reason := str(error) if isinstance(error, CannotCheck) else comes_from_isolation(error):
        raise abandon(reason)
    return one_line(error)


def only_on_host(value: T) -> T:
    """The rows or the batch, unless they hold a tensor that was on the device already. Call it inside `reading`."""
    if any(on_device(tensor) for _, tensor in leaves(value)):
        raise abandon(NEEDS_DEVICE)
    return value


class _OnHost(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        function, args, kwargs = on_host(function, args, kwargs or {})
        if getattr(function, "__name__", "") not in _READ_NO_VALUES:
            only_on_host((kwargs, *args))
        return function(*args, **kwargs)
