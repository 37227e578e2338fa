"""`notebook_launcher` forks its workers. They inherit the recorder, and leave their reports for the parent to show."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hfdoctor_nb import internals
from hfdoctor_nb.report import Report
from hfdoctor_nb.script.terminal import print_report, say
from hfdoctor_nb.session import session
from hfdoctor_nb.store.errors import ReportFileError
from hfdoctor_nb.watch.patches import Patches, put
from hfdoctor_nb.watch.watcher import Watcher

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

    from hfdoctor_nb.examine.examination import Examination

_LAUNCHER, _CAPABILITY = "torch.distributed.launcher.api", "the workers that a launcher forks"
_followed: weakref.WeakSet[Patches] = weakref.WeakSet()
_mailboxes: list[TemporaryDirectory[str]] = []  # one for each launch since the last `collect`


def follow(watcher: Watcher) -> None:
    patches = watcher.patches
    if patches is not None and patches not in _followed:
        _followed.add(patches)
        patches.install_on_import(_LAUNCHER, _CAPABILITY, functools.partial(_attach, patches))


def _attach(patches: Patches, undo: ExitStack) -> None:
    from hfdoctor_nb.watch.wrappers import Observer

    launcher = sys.modules[_LAUNCHER].elastic_launch
    put(undo, launcher, "__call__", Observer(patches).wrap(_CAPABILITY, launcher.__call__, _launching))


def _launching(args: tuple, kwargs: dict) -> None:
    function = internals.LAUNCHED_FUNCTION.of(launch := args[0])
    if callable(function) and internals.LAUNCH_CONFIG.of(launch).start_method == "fork":
        import tempfile

        _mailboxes.append(tempfile.TemporaryDirectory(prefix="hfdoctor-", ignore_cleanup_errors=True))
        setattr(launch, internals.LAUNCHED_FUNCTION.name, _reporting(function))


def _reporting(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def worker(*args: Any) -> Any:
        session.namespace = None  # What a fix must name are the function's own variables.
        if session.watcher.hooks is not None:
            session.watcher.hooks.begin_cell()
        failure = None
        try:
            return function(*args)
        except BaseException as error:  # The launcher's SIGTERM too, after which there is no time to examine a run.
            failure = error
            raise
        finally:
            if (examination := session.conclude(failure)) is not None:
                _deliver(examination.report)

    return worker


def _deliver(report: Report) -> None:
    from hfdoctor_nb.store import files

    try:
        files.save(report, os.path.join(_mailboxes[-1].name, f"{os.getpid()}.hfdoctor"))
    except ReportFileError as error:
        say(f"hfdoctor: {error}")
        print_report(report)


def collect() -> Examination | None:
    """The first report that the workers of the latest launch with any have left. A failure goes before a note."""
    reports: list[Report] = []
    while _mailboxes:
        with _mailboxes.pop() as folder:
            reports = reports or _read(Path(folder))
    if not reports:
        return None
    from hfdoctor_nb.examine.examination import Examination

    return session.adopt(Examination(min(reports, key=lambda report: report.trigger == "run")))


def _read(folder: Path) -> list[Report]:
    from hfdoctor_nb.store import files

    return [files.load(path) for path in sorted(folder.glob("*.hfdoctor"), key=os.path.getmtime)]
