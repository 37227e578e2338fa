"""Seeing the outermost call of any model, and none of the calls inside it.

A global pre-hook is in place only while no model runs: the first module to be called takes it down, and puts it back
on return. So the cost does not grow with the layers, and nothing stays attached to the user's model.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.modules import module as modules

from hfdoctor_nb.watch.patches import Patches, drop_own_frames

HOOK_ID = -0x4D0C  # torch's own ids count up from 0


class Doorway:
    """`entering(module, args, kwargs)` says whether the module is a model. If so, `left(module, output)` follows."""

    def __init__(
        self, wanted: Callable[[], bool], entering: Callable[..., Any], left: Callable[[nn.Module, Any], None]
    ) -> None:
        self._hooked: Any = None
        self.inside = False

        # Plain functions, which return at once when compiled: a compiled step then neither breaks nor changes.
        def enter(module: nn.Module, args: tuple) -> None:
            __tracebackhide__ = True
            if torch.compiler.is_compiling() or not wanted():
                return
            try:
                # torch gives a global hook no keyword arguments, but the frame that calls it has them.
                is_model = entering(module, args, sys._getframe(1).f_locals.get("kwargs", {}))
            except BaseException as error:
                drop_own_frames(error)
                raise
            if is_model:
                self._step_in(module, leave)

        def leave(module: nn.Module, args: tuple, output: Any) -> None:
            if torch.compiler.is_compiling() or not self.inside or not wanted():
                return
            self.inside = False
            if output is not None:  # After an error torch is iterating over the hooks, so ours goes later.
                self._unhook()
            self.arm()
            left(module, output)

        self._enter = enter

    def install(self, patches: Patches) -> None:
        self.arm()
        patches.on_undo(self.disarm)
        patches.on_undo(self._unhook)
        if hasattr(modules, "_has_any_global_hook"):
            patches.set(modules, "_has_any_global_hook", _ignoring_ours(modules._has_any_global_hook))

    def arm(self) -> None:
        if not self.inside:
            modules._global_forward_pre_hooks[HOOK_ID] = self._enter

    def disarm(self) -> None:
        modules._global_forward_pre_hooks.pop(HOOK_ID, None)

    def reset(self) -> None:
        """For when no model can be running. An interrupt leaves a model without passing its hooks."""
        self.inside = False
        self._unhook()
        self.arm()

    def _step_in(self, module: nn.Module, leave: Callable[..., None]) -> None:
        self._unhook()
        self.disarm()
        self.inside, self._hooked = True, weakref.ref(module)
        module._forward_hooks[HOOK_ID] = leave
        module._forward_hooks_always_called[HOOK_ID] = True

    def _unhook(self) -> None:
        if self._hooked is not None and (module := self._hooked()) is not None:
            module._forward_hooks.pop(HOOK_ID, None)
            module._forward_hooks_always_called.pop(HOOK_ID, None)
        self._hooked = None


def _ignoring_ours(has_any_global_hook: Callable[[], Any]) -> Callable[[], Any]:
    """A compiled module warns that global hooks fire twice. Ours does not."""

    def has_another_global_hook() -> Any:
        ours = modules._global_forward_pre_hooks.pop(HOOK_ID, None)
        try:
            return bool(has_any_global_hook())
        finally:
            if ours is not None:
                modules._global_forward_pre_hooks[HOOK_ID] = ours

    return has_another_global_hook
