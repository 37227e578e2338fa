"""`notebook_launcher` forks its workers. They inherit the recorder, and leave their reports for the parent to show."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from hfdoctor_nb.report import Report
from hfdoctor_nb.script.terminal import print_report, say
from hfdoctor_nb.session import session
from hfdoctor_nb.store.errors import ReportFileError
from hfdoctor_nb.watch.patches import Patches
from hfdoctor_nb.watch.watcher import Watcher

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

    from hfdoctor_nb.examine.examination import Examination

_followed: weakref.WeakSet[Patches] = weakref.WeakSet()
_mailboxes: list[TemporaryDirectory[str]] = []  # one for each launch since the last `collect`


def follow(watcher: Watcher) -> None:
    patches = watcher.patches
    if patches is not None and patches not in _followed:
        _followed.add(patches)
        patches.on_import("torch.distributed.launcher.api", functools.partial(_attach, patches))


def _attach(patches: Patches, launcher: ModuleType) -> None:
    patches.observe(launcher.elastic_launch, "__call__", lambda: True, before=_launching)


def _launching(launch: Any, *args: Any) -> None:
    if callable(launch._entrypoint) and launch._config.start_method == "fork":
        import tempfile

        _mailboxes.append(tempfile.TemporaryDirectory(prefix="hfdoctor-", ignore_cleanup_errors=True))
        launch._entrypoint = _reporting(launch._entrypoint)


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
