"""Actions with fixed answers, for the inspector to call in a real kernel."""

from __future__ import annotations

from hfdoctor_nb.findings import Replay
from hfdoctor_nb.render.actions import Actions
from hfdoctor_nb.report import Report
from tests.render.reports import ADDED_TOKEN, LONG_ROWS, batch_of

applied: list[str] = []


class Script:
    """Starts from the findings of `reports.failed()`. A fix cures its own finding, but the second fix always fails."""

    def __init__(self) -> None:
        self._findings = (ADDED_TOKEN, LONG_ROWS)

    def apply_fix(self, number, progress) -> Report:
        progress("Examining the model again")
        fix = Report((ADDED_TOKEN, LONG_ROWS)).fixes[number - 1]
        if fix is ADDED_TOKEN.fixes[1]:
            raise RuntimeError("The GPU is dead: restart the kernel <first>.")
        applied.append(fix.title)
        self._findings = tuple(finding for finding in self._findings if fix not in finding.fixes)
        return Report(self._findings, notices=(f"Applied: {fix.title}.",), checked=("one batch",))

    def replay(self, on, progress) -> Report:
        progress("Loading the weights")
        if on == "device":
            raise KeyboardInterrupt
        return Report(self._findings, Replay(on, True, 4.2, "the live weights", "It raised IndexError in `wte`."))


def dataset_row(split, row):
    if row >= 2500:
        raise IndexError(f"{split} has only 2,500 rows.")
    return batch_of([f"This is {split} row {row}."], title="From the dataset", first_row=row)


def row_texts(split, rows):
    return [dataset_row(split, row).texts[0] for row in rows]


def actions() -> Actions:
    script = Script()
    return Actions(script.apply_fix, script.replay, dataset_row, row_texts=row_texts)
