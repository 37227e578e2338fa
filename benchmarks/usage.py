"""The time and memory of this process together with its children, where an examination does its work. Linux only."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

SAMPLE_SECONDS = 0.02


def cpu_seconds() -> float:
    """Of this thread, and of the children that have ended."""
    times = os.times()
    return time.thread_time() + times.children_user + times.children_system


def _own_bytes() -> int:
    """A page that a fork shares counts once. Pages of mapped files belong to the system's cache."""
    kilobytes = 0
    for process in (this := psutil.Process(), *this.children(recursive=True)):
        with suppress(OSError):  # It has ended meanwhile.
            sizes = re.findall(r"Pss_Anon: +(\d+)", Path(f"/proc/{process.pid}/smaps_rollup").read_text())
            kilobytes += sum(map(int, sizes))
    return kilobytes * 1024


def extra_megabytes(action: Callable[[], object]) -> float:
    """The sampled peak during the action. A sample that a fork or an exit cuts through is set aside."""
    samples, done = [_own_bytes()], threading.Event()

    def sample() -> None:
        while not done.wait(SAMPLE_SECONDS):
            children, size = psutil.Process().children(recursive=True), _own_bytes()
            if children == psutil.Process().children(recursive=True):
                samples.append(size)

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        action()
    finally:
        done.set()
        thread.join()
    return (max(samples) - samples[0]) / 1e6
