"""Progress that a child reports and its parent shows."""

from __future__ import annotations

from hfdoctor_nb.isolation.child import in_parent
from hfdoctor_nb.progress import Progress


class RelayedProgress(Progress):
    """`shown` must be lent to the child."""

    def __init__(self, shown: Progress) -> None:
        super().__init__()
        self._shown = shown

    def say(self, text: str) -> None:
        in_parent(type(self._shown).say, self._shown, text)

    def scanned(self, split: str, rows: int, total: int | None) -> None:
        in_parent(type(self._shown).scanned, self._shown, split, rows, total)
