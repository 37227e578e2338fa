"""Observing other libraries' functions from whenever they are imported. This module imports none of them."""

from __future__ import annotations

import functools
import importlib.abc
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from hfdoctor_nb.errors import BatchError, debugging, one_line


class Patches(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self._waiting: dict[str, Callable[[ModuleType], None]] = {}
        self._undo: list[Callable[[], Any]] = []
        self._complained = False
        self.active = True

    def safely(self, action: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """A fault of ours costs one line, once, and never the run."""
        __tracebackhide__ = True
        try:
            return action(*args, **kwargs)
        except BatchError as error:
            error.__traceback__ = None  # The user's own line is the one to show.
            raise
        except Exception as error:
            if debugging():
                raise
            if not self._complained:
                self._complained = True
                print(f"hfdoctor could not record part of this run ({one_line(error)}).", file=sys.stderr)
            return None

    def on_import(self, name: str, action: Callable[[ModuleType], None]) -> None:
        if name in sys.modules:
            self.safely(action, sys.modules[name])
            return
        self._waiting[name] = action
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._waiting:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _ThenLoader(spec.loader, functools.partial(self._imported, name))
        return spec

    def _imported(self, name: str, module: ModuleType) -> None:
        if (action := self._waiting.pop(name, None)) is not None:
            self.safely(action, module)

    def set(self, owner: Any, name: str, value: Any) -> None:
        original = getattr(owner, name)
        setattr(owner, name, value)
        # If someone has since wrapped ours, it stays in place and does nothing.
        self.on_undo(lambda: setattr(owner, name, original) if vars(owner).get(name) is value else None)

    def observe(
        self,
        owner: Any,
        name: str,
        wanted: Callable[[], bool],
        before: Callable[..., Any] | None = None,
        after: Callable[..., Any] | None = None,
    ) -> None:
        """Call `before(*args)` and `after(result, *args)` around a function. After an error, the result is None."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def observed(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            watching, result = self.active and wanted(), None
            try:
                if watching and before is not None:
                    self.safely(before, *args, **kwargs)
                result = original(*args, **kwargs)
                return result
            except BaseException as error:
                drop_own_frames(error)
                raise
            finally:
                if watching and after is not None:
                    self.safely(after, result, *args, **kwargs)

        self.set(owner, name, observed)

    def on_undo(self, action: Callable[[], Any]) -> None:
        self._undo.append(action)

    def undo(self) -> None:
        self.active = False
        self._waiting.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        while self._undo:
            self._undo.pop()()


def drop_own_frames(error: BaseException) -> None:
    """Take the frames that an error has just passed out of its traceback. A bare `raise` does not put them back."""
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_globals.get("__name__", "").startswith("hfdoctor_nb.watch"):
        trace = trace.tb_next
    if not debugging():
        error.__traceback__ = trace


class _ThenLoader(importlib.abc.Loader):
    """Loads a module with its own loader, of which it leaves no trace, and then acts on it."""

    def __init__(self, loader: Any, action: Callable[[ModuleType], None]) -> None:
        self._loader, self._action = loader, action

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: Any) -> Any:
        return self._loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._action(module)
