"""Marking hfdoctor's own work, so that the recorder does not take it for the user's training."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _OwnWork(threading.local):
    active = False


own_work = _OwnWork()


@contextmanager
def unwatched() -> Iterator[None]:
    before, own_work.active = own_work.active, True
    try:
        yield
    finally:
        own_work.active = before
