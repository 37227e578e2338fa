"""A torch function mode that is open only between calls of the model, so that its layers pay nothing for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, _pop_mode, _push_mode
from torch.overrides import _get_current_function_mode_stack as _modes

from hfdoctor_nb.watch.patches import drop_own_frames


class Window(TorchFunctionMode):
    """Shows each torch call to `before`, and its result to what `before` returns."""

    def __init__(self, before: Callable[[Any, tuple, dict], Callable[[Any], None] | None]) -> None:
        super().__init__()
        self._before = before
        self.is_open = False

    def open(self) -> None:
        # Inside another mode's `with`, that block's exit would pop this mode and leave its own.
        if not self.is_open and all(type(mode).__name__ == "DeviceContext" for mode in _modes()):
            _push_mode(self)
            self.is_open = True

    def close(self) -> None:
        if self.is_open and self in _modes():
            modes = [_pop_mode() for _ in _modes()]
            for mode in reversed(modes):
                if mode is not self:
                    _push_mode(mode)
            self.is_open = False

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        __tracebackhide__ = True
        if torch.compiler.is_compiling():
            return function(*args, **(kwargs or {}))
        try:
            after = self._before(function, args, kwargs or {})
            result = function(*args, **(kwargs or {}))
        except BaseException as error:
            drop_own_frames(error)
            raise
        if after is not None:
            after(result)
        return result
