"""`notebook_launcher` forks the workers, which inherit the recorder but run no cell hook."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hfdoctor_nb.session import session
from hfdoctor_nb.watch.watcher import Watcher

if TYPE_CHECKING:
    from hfdoctor_nb.examine.examination import Examination

_followed: weakref.WeakSet[Any] = weakref.WeakSet()
_mailboxes: list[Any] = []  # one temporary folder for each launch of this cell


def follow(watcher: Watcher) -> None:
    patches = watcher.patches
    if patches is not None and patches not in _followed:
        _followed.add(patches)
        patches.on_import("torch.distributed.launcher.api", lambda api: patches.observe(api.elastic_launch, "__call__", lambda: True, _launching))


def _launching(launch: Any, *args: Any) -> None:
    if callable(launch._entrypoint) and launch._config.start_method == "fork":
        import tempfile

        mailbox = tempfile.TemporaryDirectory(prefix="hfdoctor-") if session.namespace is not None else None
        _mailboxes.extend(filter(None, [mailbox]))
        launch._entrypoint = _reporting(launch._entrypoint, mailbox and mailbox.name)


def _reporting(function: Callable[..., Any], mailbox: str | None) -> Callable[..., Any]:
    @functools.wraps(function)
    def worker(*args: Any) -> Any:
        session.namespace = None  # What a fix must name are the function's own variables.
        if session.watcher.hooks is not None:
            session.watcher.hooks.begin_cell()
        failure = None
        try:
            return function(*args)
        except Exception as error:
            failure = error
            raise
        finally:
            if (examination := session.conclude(failure)) is not None:
                _deliver(examination, mailbox)

    return worker


def _deliver(examination: Examination, mailbox: str | None) -> None:
    from hfdoctor_nb.store import files

    if mailbox is None:
        print(f"\n{examination.report!r}", file=sys.stderr, flush=True)
        return
    try:
        files.save(examination.report, os.path.join(mailbox, f"{os.getpid()}.hfdoctor"))
    except files.ReportFileError as error:
        print(f"hfdoctor: {error}\n{examination.report!r}", file=sys.stderr, flush=True)


def collect() -> Examination | None:
    """The first report that a worker of this cell left for the notebook."""
    found = None
    while _mailboxes:
        from hfdoctor_nb.examine.examination import Examination
        from hfdoctor_nb.store import files

        with _mailboxes.pop() as folder:
            left = sorted((each for each in os.scandir(folder) if each.name.endswith(".hfdoctor")), key=lambda each: each.stat().st_mtime)
            found = session.adopt(Examination(files.load(left[0].path))) if left else found
    return found
