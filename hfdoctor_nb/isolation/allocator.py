"""Keeping a child's memory close to what it holds."""

from __future__ import annotations

import ctypes
import functools
from contextlib import suppress

from hfdoctor_nb.isolation.child import in_child

LARGE_BYTES = 1 << 20
_M_MMAP_THRESHOLD = -3  # from glibc's malloc.h


def expect_blocks_of(size: int) -> None:
    """glibc leaves freed tensors as holes in its heap, which the next ones do not fit. Mapped ones go back at once."""
    if size >= LARGE_BYTES and in_child():
        _map_large_blocks()


@functools.cache
def _map_large_blocks() -> None:
    with suppress(AttributeError, OSError):  # another C library
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, LARGE_BYTES)
