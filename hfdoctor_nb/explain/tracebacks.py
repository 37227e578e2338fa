"""Reads the traceback above an error, as Python, IPython or rich prints it, under any prefix."""

from __future__ import annotations

import re
from dataclasses import dataclass

MAX_LINE_CHARS = 240

_START = "Traceback (most recent call last)"
_PYTHON_FRAME = re.compile(r'File "(?P<file>[^"]+)", line \d+, in (?P<function>\S+)')
_MARKED_LINE = re.compile(r"(?:-+>|❱) *\d+ (?P<code>.*)")
_NOTEBOOK = re.compile(r"Cell In ?\[|<ipython-input-|/ipykernel_\d+/|/ipython-input-")
_MODEL = re.compile(r"models[/\\](\w+)[/\\]modeling_")
_RANK = re.compile(r"\[(?:rank ?|default)(\d{1,6})\]", re.IGNORECASE)
# Colour codes whose escape character was lost in a copy.
_BROKEN_COLOUR = re.compile(r"(?:\^\[|[␛\ufffd]|#033|\\x1b|\\033)?\[[0-9;]{1,20}m")


@dataclass(frozen=True)
class Traceback:
    lines_run: tuple[str, ...] = ()  # the source line of each frame, the outermost first
    script: str | None = None
    in_notebook: bool = False
    models: frozenset[str] = frozenset()  # the transformers model types whose code it passes through


def rank_of(line: str) -> int | None:
    """The last prefix counts: torchrun's local `[default1]:` comes before torch's global `[rank9]:`."""
    ranks = _RANK.findall(line)
    return int(ranks[-1]) if ranks else None


def tidy(line: str) -> str:
    """A line of the log made fit to quote: printable, on one line and short."""
    words = _BROKEN_COLOUR.sub("", line[: 8 * MAX_LINE_CHARS]).replace("│", " ").split()
    text = "".join(filter(str.isprintable, " ".join(words)))
    # Cut between words, since half of an access token would no longer be recognised.
    return text if len(text) <= MAX_LINE_CHARS else text[:MAX_LINE_CHARS].rpartition(" ")[0] + " ..."


def read_traceback(before: str, rank: int | None) -> Traceback:
    """`before` is the log up to the error's line. The lines of other ranks may be mixed into it."""
    lines = [line for line in _BROKEN_COLOUR.sub("", before).split("\n") if line.strip()]
    if rank is not None:
        lines = [line for line in lines if rank_of(line) == rank]
    starts = [index for index, line in enumerate(lines) if _START in line]
    lines = lines[starts[-1] if starts else 0 :]
    lines_run, script = [], None
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if frame := _PYTHON_FRAME.search(line):
            if frame["function"] == "<module>" and frame["file"].endswith(".py") and "-packages" not in frame["file"]:
                script = script or re.split(r"[/\\]", frame["file"])[-1]
            lines_run.append("" if _PYTHON_FRAME.search(following) else _code_under(line[: frame.start()], following))
        elif marked := _MARKED_LINE.search(line):
            lines_run.append(tidy(marked["code"]))
    text = "\n".join(lines)
    return Traceback(tuple(lines_run), script, bool(_NOTEBOOK.search(text)), frozenset(_MODEL.findall(text)))


def _code_under(prefix: str, line: str) -> str:
    """The source line has as many words of prefix (time, rank, host) as the frame's line above it."""
    return tidy(" ".join(line.split()[len(prefix.split()) :]))
