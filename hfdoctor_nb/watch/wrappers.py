"""Wrappers that pass every call through, and that warnings, tracebacks, modes and `torch.compile` cannot see."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from threading import get_ident
from typing import Any, TypeVar

from torch.compiler import is_compiling, is_dynamo_compiling

from hfdoctor_nb import internals
from hfdoctor_nb.errors import BatchError, debugging
from hfdoctor_nb.isolation.unwatched import own_work
from hfdoctor_nb.watch.patches import Patches

# `warnings` and `logging` do not count a frame whose file name holds these two words.
_UNCOUNTED = " (uncounted, like importlib._bootstrap)"

Before = Callable[[tuple, dict], None]
Wanted = Callable[[tuple], bool]  # It gets the positional arguments, is `hidden`, and calls no Python function.
After = Callable[[Any, tuple], None]  # It gets the result, or a `Raised`, and the positional arguments.
F = TypeVar("F", bound=Callable[..., Any])


class Raised:
    """Stands for the result of a call that raised. It holds no error, since that would hold the user's frames."""

    def __init__(self, kind: type[BaseException]) -> None:
        self.kind = kind


def hidden(function: F) -> F:
    """Make a function's frames invisible to a warning's `stacklevel`, and keep Dynamo from compiling them."""
    code = function.__code__
    if not code.co_filename.endswith(_UNCOUNTED):
        function.__code__ = code.replace(co_filename=code.co_filename + _UNCOUNTED)
    internals.skip_when_compiling(function)
    return function


def drop_own_frames(error: BaseException) -> None:
    """Take the frames that an error has just passed out of its traceback. A bare `raise` does not put them back."""
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_globals.get("__name__", "").startswith("hfdoctor_nb."):
        trace = trace.tb_next
    if not debugging():
        error.__traceback__ = trace


class Observer:
    """Makes wrappers that tell the recorder of one thread's calls. Raises MissingName if they could not hide."""

    def __init__(self, patches: Patches) -> None:
        self.thread = get_ident()
        self._patches = patches
        self._no_function_modes = internals.NO_TORCH_FUNCTION.get()
        self._no_dispatch_modes = internals.NO_TORCH_DISPATCH.get()
        self._count_dispatch_modes = internals.COUNT_DISPATCH_MODES.get()
        frame_hook, in_functorch = internals.frame_hook_probe(), internals.IN_FUNCTORCH.get()
        graph_task, is_tracing = internals.GRAPH_TASK.get(), internals.IS_TRACING.get()
        is_included, pre_dispatch = internals.IS_KEY_INCLUDED.get(), internals.DISPATCH_KEY.get().PreDispatch
        self._is_profiling, self._record_ops = internals.IS_PROFILING.get(), internals.RECORD_OPS.get()

        def is_watched(in_any_thread: bool = False) -> bool:
            """Whether this is the user's own work, as against tracing, compiling or a checkpoint's second pass."""
            if not (in_any_thread or get_ident() == self.thread) or own_work.active or not patches.active:
                return False
            if frame_hook() is not None or graph_task() != -1 or in_functorch():
                return False
            return not (is_tracing() or is_compiling() or is_included(pre_dispatch))

        self.is_watched = hidden(is_watched)
        internals.skip_when_compiling(drop_own_frames)

    def tell(self, capability: str, listener: Callable[..., None], *args: Any) -> None:
        """Call one of the recorder's methods out of sight of modes and profilers. Only a BatchError comes out."""
        is_profiling = self._is_profiling()
        try:
            if is_profiling:
                self._record_ops(False)
            with self._no_function_modes():
                if not self._count_dispatch_modes():  # The second guard costs three times as much as the first.
                    listener(*args)
                    return
                with self._no_dispatch_modes():
                    listener(*args)
        except BatchError:
            raise
        except Exception as error:
            self._patches.failed(capability, error)
        finally:
            if is_profiling:
                self._record_ops(True)

    def wrap(
        self,
        capability: str,
        original: Callable[..., Any],
        before: Before | None = None,
        after: After | None = None,
        wanted: Wanted | None = None,
    ) -> Callable[..., Any]:
        """`after` follows `before` whatever happens between them, and is told once more if it is itself interrupted.

        Neither is told of a call that is not `wanted`.
        """
        is_watched, tell = self.is_watched, self.tell

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling():
                return original(*args, **kwargs)
            try:
                if (wanted is not None and not wanted(args)) or not is_watched():
                    return original(*args, **kwargs)
                try:
                    if before is not None:
                        tell(capability, before, args, kwargs)
                    result = original(*args, **kwargs)
                    if after is not None:
                        tell(capability, after, result, args)
                    return result
                except BaseException as error:
                    if after is not None:
                        tell(capability, after, Raised(type(error)), args)
                    raise
            except BaseException as error:
                drop_own_frames(error)
                raise

        wrapped: Any = functools.wraps(original)(hidden(wrapper))
        if not hasattr(original, "__wrapped__"):  # `getfullargspec` does not look behind a wrapper.
            wrapped.__signature__ = inspect.signature(original)
        return wrapped
