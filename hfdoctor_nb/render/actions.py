"""What the inspector's buttons may do. The notebook layer supplies these, so the views never touch a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from hfdoctor_nb.exhibits import BatchView
from hfdoctor_nb.findings import ReportData

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Actions:
    """A missing action has no button. An action that fails raises, and the inspector shows the message.

    apply_fix(number, progress) applies a fix and returns the re-examination. `number` counts from 1 in the fixes of
        the report that is shown.
    replay(on, progress) runs the batch again in a fresh process.
    dataset_row(split, row) returns that row as a batch of one, with its raw text and what is at fault in it.
    redact(report) returns the report without the dataset's text.
    row_texts(split, rows) returns the raw text of each of those rows, or of none.
    data_has_changed(split) says whether the report's row numbers may stand for other rows by now.
    """

    apply_fix: Callable[[int, Progress], ReportData] | None = None
    replay: Callable[[Literal["cpu", "device"], Progress], ReportData] | None = None
    dataset_row: Callable[[str, int], BatchView] | None = None
    redact: Callable[[ReportData], ReportData] | None = None
    row_texts: Callable[[str, Sequence[int]], Sequence[str]] = lambda split, rows: ()
    data_has_changed: Callable[[str], bool] = lambda split: False
