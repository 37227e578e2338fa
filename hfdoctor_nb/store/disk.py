"""Whole-file reads and atomic writes, whose failures are one clear line."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import uuid
from pathlib import Path

from hfdoctor_nb.store.errors import ReportFileError

PathLike = str | os.PathLike[str]
PARTIAL_SUFFIX = ".partial"

_CAUSES = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the disk quota is used up",
    errno.EROFS: "the disk is read-only",
    errno.ENOENT: "there is no such file or folder",
    errno.EISDIR: "it is a folder; name a file",
    errno.ENOTDIR: "a part of that path is a file, not a folder",
    errno.EEXIST: "a part of that path is a file, not a folder",
}


def cause_of(error: Exception) -> str:
    """Why a file operation failed, as a phrase."""
    if isinstance(error, OSError) and error.errno is not None:
        return _CAUSES.get(error.errno) or os.strerror(error.errno).lower()
    return str(error)


def expand(path: PathLike) -> Path:
    """A magic's arguments pass through no shell, so `~` is still there."""
    return Path(os.path.expanduser(path))


def read_at_most(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe has no size to ask for, so the read is bounded too.
            if os.fstat(file.fileno()).st_size <= limit and len(data := file.read(limit + 1)) <= limit:
                return data
    except (OSError, ValueError) as error:
        raise ReportFileError(f"cannot open {path}: {cause_of(error)}") from error
    raise ReportFileError(f"cannot open {path}: it is over {limit // 2**20} MiB, the limit for a report")


def write_atomically(path: PathLike, data: bytes, *, private: bool = False) -> None:
    """Leaves at `path` either all of `data` or what was there before. Missing folders are made."""
    target = expand(path)
    try:
        if os.fspath(path).endswith(("/", os.sep)):
            raise OSError(errno.EISDIR, "")
        if target.exists() and not target.is_file():
            target.write_bytes(data)  # A rename would put a file in place of /dev/null or of a pipe.
        else:
            _replace(Path(os.path.realpath(target)), data, private)
    except (OSError, ValueError) as error:
        raise ReportFileError(f"cannot write {target}: {cause_of(error)}") from error


def _replace(target: Path, data: bytes, private: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".hfdoctor-{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    mode = 0o600 if private else stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o666
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
