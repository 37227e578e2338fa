"""Recording the few ops between a model's return and `backward`, where a hand-written loss is computed."""

from __future__ import annotations

import linecache
import operator
import re
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from hfdoctor_nb.replay.program import Input, Op, Program, Result, placeholders_in
from hfdoctor_nb.subject.reach import is_users_file
from hfdoctor_nb.subject.tensors import Spec, leaves, on_device, on_host, replace
from hfdoctor_nb.watch.twins import Twins, host_copy

MOST_OPS = 200
MOST_BYTES = 14 << 20
MOST_LISTED_VALUES = 1 << 14
_SIMPLE = frozenset(
    [int, float, bool, str, type(None), type(...), torch.dtype, torch.device, torch.Size, torch.memory_format]
)
_DRAWS_AT_RANDOM = re.compile(
    "rand|dropout|bernoulli|multinomial|normal|uniform|poisson|exponential|cauchy|geometric"
    "|gamma|gumbel|rrelu|binomial|dirichlet"
)
_TENSOR_ATTRIBUTES = frozenset({"data", "T", "mT"})
_NO_TENSOR_RESULT = frozenset({"item", "tolist", "size", "dim", "numel", "__len__", "__int__", "__bool__", "__set__"})


class _Unrecordable(Exception):
    pass


class Tape:
    """Builds a Program. It holds no tensor of the user's: only weak references, shapes and small host copies."""

    def __init__(self, twins: Twins, training: bool) -> None:
        self.program = Program({}, training=training)
        self.names: dict[int, str] = {}  # what the user's code calls the tensors that the loss may use
        self.batch_size: int | None = None
        self._twins = twins
        self._known: dict[int, tuple[Any, Input | Result]] = {}
        self._host: dict[Input | Result, Any] = {}
        self._evaluated = self.bytes_held = 0

    def placeholder(self, tensor: torch.Tensor) -> Input | Result | None:
        entry = self._known.get(id(tensor))
        return entry[1] if entry is not None and entry[0]() is tensor else None

    def admit(self, name: str, tensor: torch.Tensor, values: Any = None) -> Input:
        """Make a tensor one of the program's fields."""
        fields = self.program.fields
        while name in fields:
            name += "'"
        if values is None:
            values = self._twins.values(tensor)
        if values is None:
            values = host_copy(tensor) if tensor.is_cpu else Spec.of(tensor)
        if self.bytes_held + values.nbytes > MOST_BYTES:
            values = Spec.of(tensor)
        self.bytes_held += values.nbytes
        fields[name], placeholder = values, Input(name)
        self._known[id(tensor)] = weakref.ref(tensor), placeholder
        return placeholder

    def add(self, op: Op) -> int:
        self.program.ops.append(op)
        return len(self.program.ops) - 1

    def returned(self, number: int, result: Any) -> None:
        for path, tensor in leaves(result):
            self._known[id(tensor)] = weakref.ref(tensor), Result(number, path)

    def encode(self, value: Any, tensor: Callable[[torch.Tensor], Any], strict: bool = True) -> Any:
        """Arguments with placeholders for tensors. Any other object might hold device memory, and is not kept."""
        kind = type(value)
        if kind in _SIMPLE:
            return value
        if isinstance(value, torch.Tensor):
            return tensor(value)
        if kind in (list, tuple) and len(value) <= MOST_LISTED_VALUES:
            return kind([self.encode(item, tensor, strict) for item in value])
        if hasattr(kind, "items"):
            return {key: self.encode(item, tensor, strict) for key, item in value.items()}
        if kind is slice and all(type(part) in _SIMPLE for part in (value.start, value.stop, value.step)):
            return value
        if isinstance(value, np.ndarray | np.generic) and value.size <= MOST_LISTED_VALUES:
            return value.copy()
        if strict:
            raise _Unrecordable
        return None

    def describe(self, function: Any, args: tuple, kwargs: dict) -> Op | None:
        """The op, if it touches the model's output, the batch or the device."""
        name = getattr(function, "__name__", "")
        if name == "__get__":
            attribute = getattr(function.__self__, "__name__", None)
            if attribute not in _TENSOR_ATTRIBUTES:
                return None
            function = operator.attrgetter(attribute)
        elif name in _NO_TENSOR_RESULT or "distributed" in (getattr(function, "__module__", None) or ""):
            return None
        tensors = [tensor for _, tensor in leaves((kwargs, *args))]
        moves = name in ("to", "cuda") or kwargs.get("device") is not None
        if not (moves or any(self.placeholder(each) or on_device(each) or self._is_batch(each) for each in tensors)):
            return None
        try:
            return Op(function, self.encode(args, self._operand), self.encode(kwargs, self._operand), _users_line())
        except _Unrecordable:
            return None

    def _is_batch(self, tensor: torch.Tensor) -> bool:
        return id(tensor) in self.names and tensor.shape[:1] == (self.batch_size,)

    def _operand(self, tensor: torch.Tensor) -> Any:
        if known := self.placeholder(tensor):
            return known
        if tensor.requires_grad or not (tensor.is_cpu or self._twins.values(tensor) is not None):
            return Spec.of(tensor)
        return self.admit(self.names.get(id(tensor), "labels" if tensor.dim() else "scalar"), tensor)

    def take_as_batch(self, op: Op, result: Any) -> bool:
        """`y[i : i + 8]` cuts a batch from a whole dataset on the device. The cut is the field, not the dataset."""
        whole = op.args[0] if op.function is torch.Tensor.__getitem__ else None
        if not isinstance(whole, Input) or result.shape[:1] != (self.batch_size,):
            return False
        if self.program.fields[whole.name].shape[:1] == (self.batch_size,) or (cut := self._run_on_host(op)) is None:
            return False
        self.program.fields[whole.name] = cut
        self._known = {key: entry for key, entry in self._known.items() if entry[1] != whole}
        self._known[id(result)] = weakref.ref(result), whole
        self._host.pop(whole, None)
        return True

    def on_host(self, value: Any) -> torch.Tensor | None:
        """What a placeholder holds, worked out on the host. None where that would need the model's output."""
        ops = self.program.ops
        if isinstance(value, Input) and all(op.function is None for op in ops[:-1]):  # Nothing has written to it.
            recorded = self.program.fields[value.name]
            return None if isinstance(recorded, Spec) else recorded
        while self._evaluated < len(ops):
            op = ops[self._evaluated]
            result = None if op.function is None else self._run_on_host(op)
            self._host.update({Result(self._evaluated, path): tensor for path, tensor in leaves(result)})
            self._evaluated += 1
        return self._value(value)

    def _value(self, value: Any) -> torch.Tensor | None:
        if isinstance(value, Input) and value not in self._host:
            recorded = self.program.fields[value.name]
            self._host[value] = None if isinstance(recorded, Spec) else recorded.clone()
        return self._host.get(value) if isinstance(value, Input | Result) else None

    def _run_on_host(self, op: Op) -> Any:
        if _DRAWS_AT_RANDOM.search(getattr(op.function, "__name__", "")):
            return None
        if any(self._value(each) is None for each in placeholders_in((op.args, op.kwargs))):
            return None
        with suppress(Exception), torch.no_grad():
            function, args, kwargs = on_host(op.function, *replace((op.args, op.kwargs), (Input, Result), self._value))
            return function(*args, **kwargs)
        return None


def _users_line() -> str | None:
    frame: Any = sys._getframe(2)
    for _ in range(14):
        if frame is None:
            break
        if is_users_file(frame.f_code.co_filename):
            return linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip() or None
        frame = frame.f_back
    return None
