"""Sifts a log for the few lines that matter. What is kept is bounded by the number of signatures."""

from __future__ import annotations

import html
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from hfdoctor_nb.explain.reading import OVERLAP_CHARS, unwrap_json
from hfdoctor_nb.explain.signatures import KERNEL_CONDITIONS, LONG_ROW_WARNING, MESSAGES, UNKNOWN_CONDITION, Signature
from hfdoctor_nb.explain.tracebacks import Traceback, rank_of, read_traceback, tidy

_REACH = 400  # how far a line is followed to either side of a match

_THREAD = re.compile(r"thread: ?\[[\d, ]+\] ?$")
_EXCEPTION = re.compile(r"\b(?:[a-z_]+\.){0,6}(?:[A-Z]\w{0,60})?(?:Error|Exception): .*")
# Tracebacks show source code, which may hold a message that was never raised. Warnings quote errors that were survived.
_ONLY_MENTIONED = re.compile(r"""\b(?:raise|assert|if) .*['"]|^[\s\d│>-]*\s\s(?:f?['"]|#)|Warning: |\bAssertion[ `]""")
_TIME_OR_RANK = re.compile(r"^(?:\[[^\]]*\]:? ?|[\d:.,/TZ+-]+ )*")


@dataclass(frozen=True)
class Sighting:
    """The first place where a signature was seen."""

    signature: Signature
    text: str  # the kernel's condition, or the error's line
    value: int | None = None
    limit: int | None = None
    rank: int | None = None
    traceback: Traceback = Traceback()


@dataclass
class Clues:
    sightings: dict[Signature, Sighting] = field(default_factory=dict)  # of each source, in the log's order
    last_error: str | None = None
    long_row: tuple[int, int] | None = None  # the length and the limit in the tokenizer's warning
    said_asynchronous: bool = False
    said_blocking: bool = False  # torch's message goes on, but without its warning about asynchrony


def gather(windows: Iterable[str]) -> Clues:
    clues = Clues()
    for index, window in enumerate(windows):
        # Most of a large log is progress, and is passed over after these few scans. A short paste may lack all three.
        has_error = index == 0 or "rror" in window or "_STATUS_" in window
        has_assertion = "Assertion" in window
        if clues.long_row is None and "Token indices" in window and (warning := LONG_ROW_WARNING.search(window)):
            clues.long_row = int(warning[1]), int(warning[2])
        if has_error or has_assertion:
            window = unwrap_json(window)
            _find_conditions(window, clues)
        if has_error:
            _find_messages(window, clues)
    return clues


def _find_conditions(window: str, clues: Clues) -> None:
    # Lines are joined since a terminal may have wrapped them. Thousands of repeats collapse into one entry.
    pieces = window.replace("\n", "").split("Assertion")
    conditions = {piece.partition("failed")[0][:_REACH]: before for before, piece in itertools.pairwise(pieces)}
    for condition, before in conditions.items():
        if condition.startswith("Error"):
            continue
        text = html.unescape(condition).replace('\\"', '"')
        squeezed = "".join(text.split())
        for signature in KERNEL_CONDITIONS:
            if match := signature.pattern.search(squeezed):
                break
        else:
            signature, match = UNKNOWN_CONDITION, None
            # Processes that share a log garble each other's lines.
            if "block:" in condition or not _THREAD.search(before[-_REACH:]):
                continue
        if signature not in clues.sightings:
            limit = _number(match, "limit") if match else None
            clues.sightings[signature] = Sighting(signature, tidy(text).strip("`'‘’ "), limit=limit)


def _find_messages(window: str, clues: Clues) -> None:
    unseen = (signature for signature in MESSAGES if signature not in clues.sightings)
    found = [(match, signature) for signature in unseen if (match := _first_raised(signature, window))]
    for match, signature in sorted(found, key=lambda pair: pair[0].start()):
        start, end = _line_around(window, match.start(), match.end())
        rank = rank_of(window[start : match.start()])
        clues.sightings[signature] = Sighting(
            signature,
            _without_prefix(tidy(window[start:end])),
            _number(match, "value"),
            _number(match, "limit"),
            rank,
            read_traceback(window[max(0, start - OVERLAP_CHARS) : start], rank),
        )
    clues.said_asynchronous |= "asynchronously" in window
    clues.said_blocking |= "TORCH_USE_CUDA_DSA" in window
    clues.last_error = _last_error(window) or clues.last_error


def _first_raised(signature: Signature, window: str) -> re.Match[str] | None:
    for match in signature.pattern.finditer(window):
        start, _ = _line_around(window, match.start(), match.end())
        if not _ONLY_MENTIONED.search(window[start : match.start()]):
            return match
    return None


def _last_error(window: str) -> str | None:
    """A launcher's closing error says only that a process failed, so the one before it is taken."""
    end = len(window)
    while (at := max(window.rfind("Error: ", 0, end), window.rfind("Exception: ", 0, end))) >= 0:
        end, line_end = _line_around(window, at, at)
        error = _EXCEPTION.search(tidy(window[end:line_end]))
        if error and not re.search(r"(ChildFailed|CalledProcess)Error", error[0]):
            return error[0]
    return None


def _line_around(window: str, start: int, end: int) -> tuple[int, int]:
    earliest, latest = max(0, start - _REACH), min(len(window), end + _REACH)
    line_end = window.find("\n", end, latest)
    return max(window.rfind("\n", earliest, start) + 1, earliest), latest if line_end < 0 else line_end


def _without_prefix(line: str) -> str:
    error = _EXCEPTION.search(line)
    return error[0] if error else _TIME_OR_RANK.sub("", line)


def _number(match: re.Match[str], name: str) -> int | None:
    digits = match.groupdict().get(name)
    return None if digits is None else int(digits)
