"""Explains the log of a run that was not watched."""

from __future__ import annotations

from typing import BinaryIO

from hfdoctor_nb.explain.advice import advise
from hfdoctor_nb.explain.clues import gather
from hfdoctor_nb.explain.reading import LogReader, NotALogError
from hfdoctor_nb.report import Report
from hfdoctor_nb.secrets import scrub

__all__ = ["NotALogError", "explain"]


def explain(stream: BinaryIO) -> Report:
    """Reads the whole stream, in bounded memory. Raises NotALogError for an archive, a picture or a saved report."""
    reader = LogReader(stream)
    clues = gather(reader.windows())
    return scrub(advise(clues, reader.bytes_read))
