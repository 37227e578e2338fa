"""A report on a script's standard error."""

from __future__ import annotations

import dataclasses
import sys
from contextlib import suppress

from hfdoctor_nb.report import Report


def print_report(report: Report) -> None:
    # A notebook's note after a run is brief, and points to `%hfdoctor`. A script has no second look.
    whole = dataclasses.replace(report, trigger="examination") if report.trigger == "run" else report
    say(f"\n{whole!r}")


def say(text: str) -> None:
    """In one write, so that ranks do not interleave. The script may have closed or removed either stream."""
    with suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
    with suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(f"{text}\n")
        sys.stderr.flush()
