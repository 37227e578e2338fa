"""Seeing the outermost call of any module, with no hook on it and no frame around the calls inside it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from torch.compiler import is_dynamo_compiling

from hfdoctor_nb import internals
from hfdoctor_nb.watch.patches import put
from hfdoctor_nb.watch.recorder import INSIDE_MODEL, Recorder
from hfdoctor_nb.watch.wrappers import Observer, hidden


def attach(undo: ExitStack, capability: str, observer: Observer, recorder: Recorder) -> None:
    """`Module.__call__` looks its implementation up at each call. A descriptor in that place picks one of two."""
    original: Callable[..., Any] = internals.MODULE_CALL.get()
    observed = observer.wrap(capability, original, recorder.call_begins, recorder.call_ends)
    frame_hook = internals.frame_hook_probe()

    class Chooser:
        @hidden
        def __get__(self, module: Any, owner: Any = None) -> Any:
            if is_dynamo_compiling() or recorder.phase in INSIDE_MODEL or module is None or frame_hook() is not None:
                return original.__get__(module, owner)
            return observed.__get__(module, owner)

    put(undo, internals.MODULE_CALL.owner, internals.MODULE_CALL.name, Chooser())
