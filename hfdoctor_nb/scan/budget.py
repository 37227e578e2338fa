"""The time that one examination may spend on reading data, in all its splits, passes and trials of fixes."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hfdoctor_nb.errors import CannotCheck

OUT_OF_TIME = "the time budget ran out; --full reads everything"


class OutOfTime(CannotCheck):
    def __init__(self, reason: str = OUT_OF_TIME) -> None:
        super().__init__(reason)


class Budget:
    """Each piece of work gets a share of what is left, so that an early one never starves the later ones."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.spent = seconds, 0.0
        self._running, self._since = 0, 0.0

    @property
    def is_unlimited(self) -> bool:
        return self.seconds == float("inf")

    @property
    def left(self) -> float:
        return self.seconds - self.spent - (time.monotonic() - self._since if self._running else 0)

    @contextmanager
    def share(self, part: float = 1.0) -> Iterator[Callable[[], bool]]:
        """Charges the time inside it, once however they nest. It gives a test for whether the share is used up."""
        deadline = time.monotonic() + part * self.left
        self._since = self._since if self._running else time.monotonic()
        self._running += 1
        try:
            yield lambda: time.monotonic() > deadline
        finally:
            self._running -= 1
            self.spent += 0 if self._running else time.monotonic() - self._since
