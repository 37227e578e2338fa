"""`hfdoctor run`: a script, run as `python` would run it, with the recorder and the guard."""

from __future__ import annotations

import builtins
import importlib.machinery
import os
import sys
import types
from pathlib import Path

from hfdoctor_nb.errors import UsageError
from hfdoctor_nb.script import forks, outputs
from hfdoctor_nb.script.block import print_report
from hfdoctor_nb.session import session


def run_script(script: str, arguments: list[str], *, json_path: str | None, html_path: str | None, guard: bool, redact: bool) -> int:
    try:
        source = Path(script).read_bytes()
    except OSError as error:
        raise UsageError(f"{script} cannot be run: {error.strerror}.") from None
    destinations = outputs.Destinations.of(json_path, html_path, redact)
    main = _become(script, arguments)
    session.watcher.guarding = guard
    session.watcher.start()
    forks.follow(session.watcher)
    process, ending = os.getpid(), None
    try:
        exec(compile(source, main.__file__ or script, "exec", dont_inherit=True), vars(main))
    except BaseException as error:
        ending = error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
    failure = None if isinstance(ending, SystemExit) else ending
    if failure is not None:
        sys.last_type, sys.last_value, sys.last_traceback = type(failure), failure, failure.__traceback__
        sys.excepthook(type(failure), failure, failure.__traceback__)
    if os.getpid() == process:  # and not a child that the script forked
        examination = session.conclude(failure, vars(main))
        if examination is not None:
            print_report(examination.report)
        destinations.write(session.last_report, failure)
    if isinstance(ending, KeyboardInterrupt):
        sys.excepthook = lambda *already_printed: None
    if isinstance(ending, SystemExit | KeyboardInterrupt):
        raise ending  # Python itself turns these into the exit status, or the signal.
    return 0 if ending is None else 1


def _become(script: str, arguments: list[str]) -> types.ModuleType:
    """Set up what `python SCRIPT` would. It stays so until exit, for `atexit` handlers, threads and pickling."""
    path = os.path.abspath(script)
    main = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins, __annotations__={})
    sys.modules["__hfdoctor_main__"], sys.modules["__main__"] = sys.modules["__main__"], main
    sys.argv[:] = [script, *arguments]
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    return main
