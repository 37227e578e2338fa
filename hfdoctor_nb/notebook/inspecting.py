"""Showing an examination, with the actions behind the inspector's buttons."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from hfdoctor_nb.errors import UsageError
from hfdoctor_nb.progress import Progress
from hfdoctor_nb.session import session

if TYPE_CHECKING:
    from hfdoctor_nb.examine.examination import Examination
    from hfdoctor_nb.exhibits import BatchView
    from hfdoctor_nb.report import Report


def show(examination: Examination) -> None:
    from hfdoctor_nb.render import display
    from hfdoctor_nb.render.actions import Actions
    from hfdoctor_nb.store.redact import redact

    actions, buttons = Actions(redact=redact), _Buttons(examination)
    if examination.handle is not None:
        apply_fix = None if examination.device_is_dead else buttons.apply_fix
        replay = examination.batch and buttons.replay
        actions = Actions(apply_fix, replay, buttons.dataset_row, redact, buttons.row_texts, buttons.data_has_changed)
    display.show(examination.report, actions)


class _Buttons:
    """Each inspector acts on its own report. Once it has applied a fix, its other fixes go by the second look."""

    def __init__(self, examination: Examination) -> None:
        self._shown = self._newest = examination

    @property
    def _namespace(self) -> dict[str, Any]:
        return {} if session.namespace is None else session.namespace

    def apply_fix(self, number: int, say: Callable[[str], None]) -> Report:
        from hfdoctor_nb.examine.applying import Application

        code = self._shown.report.fixes[number - 1].code
        offered = (place for place, fix in enumerate(self._newest.report.fixes, 1) if fix.code == code)
        if self._newest is not self._shown and (number := next(offered, 0)) == 0:
            raise UsageError("Nothing was changed: the latest look no longer calls for this fix. `%hfdoctor` shows it.")
        application = Application(
            self._newest, number, self._namespace, session.watcher, Progress(say), session.open_failure
        )
        self._newest = session.adopt(application.run())
        return self._newest.report

    def replay(self, on: Literal["cpu", "device"], say: Callable[[str], None]) -> Report:
        from hfdoctor_nb.examine import followups

        session.amend(self._shown, followups.replay(self._shown, on, session.watcher, Progress(say)))
        return self._shown.report

    def dataset_row(self, split: str, row: int) -> BatchView:
        from hfdoctor_nb.examine import followups

        return followups.dataset_row(self._shown, split, row, self._namespace)

    def row_texts(self, split: str, rows: Sequence[int]) -> Sequence[str]:
        from hfdoctor_nb.examine import followups

        return followups.row_texts(self._shown, split, rows, self._namespace)

    def data_has_changed(self, split: str) -> bool:
        from hfdoctor_nb.examine import followups

        return followups.data_has_changed(self._shown, split, self._namespace)
