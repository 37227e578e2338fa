"""What one process has seen: its watcher and its newest report. The engine is imported only when it is needed."""

from __future__ import annotations

import dataclasses
import sys
from typing import TYPE_CHECKING, Any, NoReturn

from hfdoctor_nb.errors import STOPPED, BatchError, debugging, one_line
from hfdoctor_nb.isolation.garbage import collection_put_off
from hfdoctor_nb.progress import Progress, ProgressBar
from hfdoctor_nb.ranks import is_echo, rank_of_process
from hfdoctor_nb.report import Report
from hfdoctor_nb.watch.watcher import Watcher

if TYPE_CHECKING:
    from hfdoctor_nb.examine.examination import Examination
    from hfdoctor_nb.subject.subject import Subject
    from hfdoctor_nb.watch.proofs import Proof


class Session:
    def __init__(self) -> None:
        self.watcher = Watcher(self._stop_batch)
        self.namespace: dict[str, Any] | None = None  # the notebook's variables; a script's are found in its frames
        self.cell = ""  # the source of the running cell
        self.latest: Examination | None = None
        self.last_report: Report | None = None
        self._failure: Examination | None = None
        self._last_step: Any = None  # the recorder's newest step when that failure happened
        self._killer: Examination | None = None  # the diagnosis of the assert that killed the device

    def adopt(self, examination: Examination) -> Examination:
        """Make a report the newest. One with problems is also kept on disk, since a restart may follow."""
        self.latest, self.last_report, self._failure = examination, examination.report, None
        if examination.report.problems:
            from hfdoctor_nb.store import files, last

            try:
                last.remember(examination.report, rank_of_process())
            except files.ReportFileError as error:
                print(f"hfdoctor: {error}", file=sys.stderr)
        return examination

    @property
    def open_failure(self) -> Examination | None:
        """The last failure, unless something has run or been examined since."""
        return self._killer or (self._failure if self._newest_step() is self._last_step else None)

    def _newest_step(self) -> Any:
        hooks = self.watcher.hooks
        return hooks.recorder.journal.steps[-1] if hooks is not None and hooks.recorder.journal.steps else None

    def _adopt_failure(self, examination: Examination) -> Examination:
        self._failure, self._last_step = self.adopt(examination), self._newest_step()
        return examination

    def examine(self, subject: Subject, full: bool = False) -> Examination:
        from hfdoctor_nb.examine import occasions

        self.pause()
        with ProgressBar() as progress:
            return self.adopt(occasions.on_request(subject, self.watcher, full, progress))

    def pause(self) -> None:
        if self.watcher.hooks is not None:
            self.watcher.hooks.pause()

    def conclude(self, error: BaseException | None, variables: dict[str, Any] | None = None) -> Examination | None:
        """A cell, a script or a `with` block has ended. Returns what should be shown under it. It never raises."""
        try:
            self.pause()
            if "torch" not in sys.modules or isinstance(error, KeyboardInterrupt) or is_echo(error):
                return None
            with ProgressBar() as progress, collection_put_off():
                return self._after_run(variables, progress) if error is None else self._after_error(error, progress)
        except KeyboardInterrupt:
            print("hfdoctor was interrupted. `%hfdoctor` examines again.", file=sys.stderr)
        except Exception as failure:
            if debugging():
                raise
            print(f"hfdoctor could not finish its diagnosis ({one_line(failure)}).", file=sys.stderr)
        finally:
            if self.watcher.hooks is not None:
                self.watcher.hooks.recorder.end_cell()
        return None

    def _after_run(self, variables: dict[str, Any] | None, progress: Progress) -> Examination | None:
        hooks = self.watcher.hooks
        if hooks is None or rank_of_process() or (run := hooks.chronicler.unnoted_run()) is None:
            return None
        from hfdoctor_nb.examine import occasions

        examination = occasions.after_run(run, self.watcher, self.namespace or variables or {}, progress)
        return examination and self.adopt(examination)

    def _after_error(self, error: BaseException, progress: Progress) -> Examination | None:
        stopped = next(
            (each for each in (error, error.__cause__, error.__context__) if isinstance(each, BatchError)), None
        )
        if stopped is not None:
            return self.latest if self.latest is not None and self.latest.report is stopped.report else None
        from hfdoctor_nb.examine import occasions

        killer = self._killer
        first = f"{killer.report.findings[0].code}: {killer.report.findings[0].title}" if killer else None
        examination, dead = occasions.after_error(error, self.watcher, self.namespace, self.cell, first, progress)
        if examination is None:
            return None
        if killer is not None and dead:  # An echo. The first diagnosis stays the one that is kept and acted on.
            self.last_report = examination.report
            return dataclasses.replace(killer, report=examination.report)
        self._killer = examination if dead else None
        return self._adopt_failure(examination)

    def _stop_batch(self, proof: Proof) -> NoReturn:
        from hfdoctor_nb.examine import occasions
        from hfdoctor_nb.render import wording

        examination = None
        try:
            with ProgressBar() as progress:
                examination = occasions.at_guard(proof, self.watcher, self.namespace, self.cell, progress)
        except Exception as failure:  # The batch is bad all the same.
            if debugging():
                raise
            print(f"hfdoctor could not finish its diagnosis ({one_line(failure)}).", file=sys.stderr)
        if examination is None:
            raise BatchError(STOPPED) from None
        finding = examination.report.findings[0]
        lines = (f"{finding.code}: {finding.title}", wording.place(finding.location), *wording.paragraphs(finding))
        raise BatchError("\n".join(filter(None, lines)), self._adopt_failure(examination).report) from None


session = Session()
