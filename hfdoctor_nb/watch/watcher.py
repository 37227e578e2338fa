"""Starting and stopping the watch. Until the user imports torch, nothing here does."""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING

from hfdoctor_nb.watch.patches import Patches

if TYPE_CHECKING:
    from hfdoctor_nb.watch.guard import Stop
    from hfdoctor_nb.watch.hooks import Hooks


class Watcher:
    """Starts nest, so that `hfdoctor.watch()` inside a watched notebook or script changes nothing."""

    def __init__(self, stop: Stop) -> None:
        self.guarding = True
        self.hooks: Hooks | None = None
        self.patches: Patches | None = None
        self._stop, self._users = stop, 0

    @property
    def is_nested(self) -> bool:
        return self._users > 1

    def start(self) -> None:
        self._users += 1
        if self._users == 1:
            self.patches = Patches()
            self.patches.on_import("torch", self._attach)

    def _attach(self, torch: object) -> None:
        # With torch and transformers in memory, a full collection set off by these imports would take 200 ms.
        collecting = gc.isenabled()
        gc.disable()
        try:
            from hfdoctor_nb.watch.hooks import Hooks
        finally:
            if collecting:
                gc.enable()
        assert self.patches is not None
        self.hooks = Hooks(self.patches, self._stop, lambda: self.guarding)

    def finish(self) -> None:
        self._users -= 1
        if self._users == 0 and self.patches is not None:
            self.patches.undo()
            self.patches = self.hooks = None
