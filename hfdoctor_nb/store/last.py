"""The latest reports, kept in the user's cache folder so that they outlive a kernel restart."""

from __future__ import annotations

import contextlib
import os
import re
import time
import uuid
from dataclasses import replace
from pathlib import Path

from hfdoctor_nb.report import Report
from hfdoctor_nb.secrets import scrub
from hfdoctor_nb.store.disk import PARTIAL_SUFFIX, cause_of, write_atomically
from hfdoctor_nb.store.errors import ReportFileError
from hfdoctor_nb.store.files import load, pack

MAX_KEPT = 16
MAX_KEPT_BYTES = 8 * 2**20  # for each report

_NAME = re.compile(r"(?P<nanoseconds>\d{19})-[\w-]+\.hfdoctor")
_ABANDONED_AFTER_SECONDS = 3600


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/.cache")
    if not os.path.isabs(base):
        raise ReportFileError("cannot find a home folder for the last report; set XDG_CACHE_HOME")
    return Path(base, "hfdoctor")


def remember(report: Report, rank: int | None = None) -> None:
    """Keeps the report under a name of its own, so that no rank or kernel overwrites another's."""
    folder = cache_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ReportFileError(f"cannot keep the report in {folder}: {cause_of(error)}") from error
    with contextlib.suppress(OSError):  # Some mounted drives have no modes.
        folder.chmod(0o700)
    kept = _newest_first(folder)
    # The names give the order, which must hold when the clock is coarse or is set back.
    made = max(time.time_ns(), _made_at(kept[0]) + 1 if kept else 0)
    writer = uuid.uuid4().hex[:8] + ("" if rank is None else f"-rank{rank}")
    write_atomically(folder / f"{made:019d}-{writer}.hfdoctor", pack(scrub(report), MAX_KEPT_BYTES), private=True)
    _prune(folder)


def recall() -> Report | None:
    """The newest report that opens, or None if none is kept. Raises ReportFileError if none of those kept opens."""
    refusals: list[ReportFileError] = []
    for path in _newest_first(cache_folder()):
        try:
            report = load(path)
        except ReportFileError as error:
            refusals.append(error)
            continue
        passed_over = [f"A later report was passed over: {refusal}." for refusal in refusals[:1]]
        return replace(report, notices=(_when_made(_made_at(path) / 1e9), *passed_over, *report.notices))
    if refusals:
        raise refusals[0]
    return None


def _newest_first(folder: Path) -> list[Path]:
    try:
        return sorted((path for path in folder.iterdir() if _NAME.fullmatch(path.name)), reverse=True)
    except OSError:
        return []


def _made_at(path: Path) -> int:
    return int(path.name.partition("-")[0])


def _prune(folder: Path) -> None:
    # Another process may be pruning too.
    for path in _newest_first(folder)[MAX_KEPT:]:
        with contextlib.suppress(OSError):
            path.unlink()
    for path in folder.glob(f".hfdoctor-*{PARTIAL_SUFFIX}"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                path.unlink()


def _when_made(made: float) -> str:
    stamp = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(made))
    return f"This report was made {_age(time.time() - made)} ago ({stamp}) and describes things as they were then."


def _age(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if (count := int(seconds // length)) >= 1:
            return f"{count} {unit}{'s' * (count > 1)}"
    return "less than a minute"
