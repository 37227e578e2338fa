"""Showing that long work goes on. Quick work shows nothing."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

QUIET_SECONDS = 1.0


class Progress:
    """This one is silent, or hands each line to `listener`."""

    def __init__(self, listener: Callable[[str], None] | None = None) -> None:
        self._listener = listener

    def say(self, text: str) -> None:
        if self._listener is not None:
            self._listener(text)

    def scanned(self, split: str, rows: int, total: int | None) -> None:
        self.say(f"reading the {split} data: {rows:,} of {'?' if total is None else format(total, ',')} rows")

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *error: object) -> None:
        pass


class ProgressBar(Progress):
    """A line of text, which every front end shows and which is wiped at the end."""

    def __init__(self) -> None:
        super().__init__()
        self._started, self._stream = time.monotonic(), sys.stderr
        self._bar: Any = None
        self._purpose: str | None = None

    def say(self, text: str) -> None:
        if (bar := self._bar_for("text", bar_format="{desc}")) is not None:
            bar.set_description_str(f"hfdoctor: {text}", refresh=False)
            bar.update()

    def scanned(self, split: str, rows: int, total: int | None) -> None:
        if self._bar is not None and rows < self._bar.n:  # a second pass
            self.__exit__()
        bar = self._bar_for(split, desc=f"hfdoctor: reading the {split} data", total=total, unit=" rows")
        if bar is not None:
            bar.update(rows - bar.n)

    def _bar_for(self, purpose: str, **options: Any) -> Any:
        if time.monotonic() - self._started < QUIET_SECONDS:
            return None
        if purpose != self._purpose:
            from tqdm import tqdm

            self.__exit__()
            self._bar, self._purpose = (
                tqdm(file=self._stream, leave=False, mininterval=0.5, miniters=0, **options),
                purpose,
            )
        return self._bar

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = self._purpose = None
