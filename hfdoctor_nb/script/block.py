"""`with hfdoctor.watch():`."""

from __future__ import annotations

import atexit
import sys
from types import TracebackType

from hfdoctor_nb.report import Report
from hfdoctor_nb.script import forks
from hfdoctor_nb.session import session


def print_report(report: Report) -> None:
    sys.stdout.flush()
    print(f"\n{report!r}", file=sys.stderr, flush=True)


class WatchedBlock:
    def __enter__(self) -> None:
        session.watcher.start()
        forks.follow(session.watcher)

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        caller = sys._getframe(1)
        try:
            if session.watcher.is_nested:  # The notebook, the runner or the outer block will speak.
                return
            failure = None if isinstance(error, SystemExit) else error
            examination = session.conclude(failure, {**caller.f_globals, **caller.f_locals})
        finally:
            session.watcher.finish()
        if examination is not None:
            print_report(examination.report) if failure is None else _print_after_traceback(examination.report)


def _print_after_traceback(report: Report) -> None:
    """The error has not been printed yet, and may still be caught. One line now, the rest when that is known."""
    if hasattr(sys, "ps1") or "IPython" in sys.modules and sys.modules["IPython"].get_ipython() is not None:
        print_report(report)  # An interactive program does not end with its error.
        return
    print(f"hfdoctor: {report!r}".partition("\n")[0], file=sys.stderr)
    atexit.register(print_report, report)
