"""Seeing the outermost call of any module, with no hook on it and no frame around the calls inside it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from types import MethodType
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from hfdoctor_nb import internals
from hfdoctor_nb.watch.patches import put
from hfdoctor_nb.watch.recorder import INSIDE_MODEL, Recorder
from hfdoctor_nb.watch.wrappers import Observer, hidden


def attach(undo: ExitStack, capability: str, observer: Observer, recorder: Recorder) -> None:
    original = internals.MODULE_CALL.get()
    observed = observer.wrap(capability, original, recorder.call_begins, recorder.call_ends)
    torch.nn.Module._unwatched_call = original  # It stays, since compiled code may still look it up.
    hidden(_Chooser.__get__)
    put(undo, internals.MODULE_CALL.owner, internals.MODULE_CALL.name, _Chooser(original, observed, recorder))


class _Chooser:
    """`Module.__call__` looks its implementation up at each call. In that place, this picks one of two."""

    def __init__(self, original: Callable[..., Any], observed: Callable[..., Any], recorder: Recorder) -> None:
        self.original, self.observed, self.recorder = original, observed, recorder
        self.frame_hook = internals.frame_hook_probe()

    def __get__(self, module: Any, owner: Any = None) -> Any:
        if is_dynamo_compiling():  # Dynamo traces this branch, and can bind a method in no other way.
            return (owner if module is None else module)._unwatched_call
        if module is None:
            return self.original
        if self.recorder.phase in INSIDE_MODEL or self.frame_hook() is not None:
            return MethodType(self.original, module)
        return MethodType(self.observed, module)
