"""Acting on a finished examination: replaying its batch, and looking up rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from hfdoctor_nb.errors import CannotCheck, UsageError
from hfdoctor_nb.evidence.evidence import SCAN_SECONDS
from hfdoctor_nb.examine import batches
from hfdoctor_nb.examine.examination import Examination, describe_replay
from hfdoctor_nb.exhibits import BatchView, Bound, Offender
from hfdoctor_nb.isolation.parts import isolated
from hfdoctor_nb.isolation.unwatched import unwatched
from hfdoctor_nb.progress import Progress
from hfdoctor_nb.replay.process import replay_in_process
from hfdoctor_nb.report import Report
from hfdoctor_nb.scan.budget import Budget
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.secrets import scrub
from hfdoctor_nb.subject.limits import LABEL_FIELDS
from hfdoctor_nb.subject.subject import Subject
from hfdoctor_nb.subject.tensors import Fields
from hfdoctor_nb.watch.buffers import Buffers
from hfdoctor_nb.watch.watcher import Watcher

T = TypeVar("T")


def replay(examination: Examination, on: Literal["cpu", "device"], watcher: Watcher, progress: Progress) -> Report:
    """The examination's report, with the outcome of this replay."""
    if (batch := examination.batch) is None:
        raise UsageError("The last report has no batch to replay.")
    if (model := examination.model()) is None:
        raise UsageError("The model that this report is about is no longer in memory.")
    buffers = Buffers() if watcher.hooks is None else watcher.hooks.recorder.journal.buffers
    with unwatched():
        real = replay_in_process(model, batch.program, on, buffers.values_for(model), progress.say)
    return scrub(dataclasses.replace(examination.report, replay=describe_replay(real, batch.symptom)))


def dataset_row(examination: Examination, split_name: str, row: int, namespace: dict[str, Any]) -> BatchView:
    """As a batch of one, with whatever the report blames in it marked."""
    has_changed = data_has_changed(examination, split_name, namespace)
    keys = examination.batch.loader_keys if examination.batch else {}

    def view(subject: Subject, reader: Reader) -> BatchView:
        fields = _fields_of_row(reader, row, {key: name for name, key in keys.items()})
        title, blames = f"{split_name} row {row}", _blames(examination, split_name, row)
        if has_changed or _is_resized(examination, reader):
            title, blames = f"{title}, of the data as it is now", []
        bounds = [blame for blame in blames if isinstance(blame, Bound)]
        whole = [Offender(_field_for(blame, fields), 0) for blame in blames if isinstance(blame, str) and fields]
        return batches.batch_view(subject, title, fields, reader, reader.split.rows_of_batch([row]), whole, bounds)

    found = _read(examination, split_name, namespace, view, f"Row {row}")
    for batch in examination.report.batches[:1]:
        found = dataclasses.replace(found, ignore_index=batch.ignore_index, skips_first_label=batch.skips_first_label)
    return found


def row_texts(
    examination: Examination, split_name: str, rows: Sequence[int], namespace: dict[str, Any]
) -> Sequence[str]:
    """One for each row, or none."""

    def texts(subject: Subject, reader: Reader) -> Sequence[str]:
        return () if _is_resized(examination, reader) else batches.texts_of(reader, rows)

    return _read(examination, split_name, namespace, texts, "The text")


def data_has_changed(examination: Examination, split_name: str, namespace: dict[str, Any]) -> bool:
    """Whether the report's row numbers may stand for other rows by now."""
    return examination.handle is None or not examination.handle.has_same_data(split_name, namespace)


def _is_resized(examination: Examination, reader: Reader) -> bool:
    """A dataset's length is the user's code, so only a child asks for it."""
    sizes = (split.rows_total for split in examination.report.splits if split.name == reader.split.name)
    return any(size != reader.split.size for size in sizes)


def _blames(examination: Examination, split: str, row: int) -> list[Bound | str]:
    """For each finding that blames the row: its bound, or failing that its field."""
    found: list[Bound | str] = []
    for finding, bound in zip(examination.report.findings, examination.bounds, strict=False):
        for rows in finding.rows_at_fault:
            may_be_unlisted = bound is not None and rows.total > len(rows.rows)
            if rows.split == split and (row in rows.rows or may_be_unlisted):
                found.append(bound or getattr(finding.location, "field", None) or "")
    return found


def _field_for(column: str, fields: Fields) -> str:
    """A collator may rename a column, or make other fields of it."""
    names = (column, *(LABEL_FIELDS if column in LABEL_FIELDS else ()))
    return next((name for name in names if name in fields), next(iter(fields)))


def _read(
    examination: Examination,
    split_name: str,
    namespace: dict[str, Any],
    work: Callable[[Subject, Reader], T],
    what: str,
) -> T:
    subject = _subject(examination, namespace)
    subject.look_around()

    def in_child() -> T:
        split = next((split for split in subject.through_loaders().splits if split.name == split_name), None)
        if split is None or split.is_one_shot:
            raise UsageError(f"The {split_name} data cannot be read again.")
        return work(subject, Reader(split, Budget(SCAN_SECONDS)))

    try:
        return isolated(in_child)
    except CannotCheck as error:
        raise UsageError(f"{what} cannot be read ({error}).") from None


def _fields_of_row(reader: Reader, row: int, names: dict[str, str]) -> Fields:
    split = reader.split
    sample = reader.sample([row]) if row >= 0 and (split.size is None or row < split.size) else None
    if sample is None or not (sample.examples or sample.error):
        extent = "." if split.size is None else f": its rows are 0 to {split.size - 1}."
        raise UsageError(f"The {split.name} data has no row {row}{extent}")
    if sample.error is not None:
        raise UsageError(f"Row {row} cannot be made into a batch ({sample.error}).")
    return {names.get(key, key): values for key, values in sample.fields.items()}


def _subject(examination: Examination, namespace: dict[str, Any]) -> Subject:
    if examination.handle is None:
        raise UsageError(
            "This report comes from another kernel, so its objects are gone. Run `%hfdoctor` to examine the new ones."
        )
    return examination.handle.subject_in(namespace)
