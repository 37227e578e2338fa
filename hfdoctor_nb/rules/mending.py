"""Remedies that several rules offer for the field of an offence."""

from __future__ import annotations

from collections.abc import Callable

from hfdoctor_nb.evidence.offence import Affected, Offence
from hfdoctor_nb.fixes import data
from hfdoctor_nb.fixes.remedy import Remedy
from hfdoctor_nb.rules.claim import data_remedy
from hfdoctor_nb.subject.subject import Subject


def depth_of(affected: Affected) -> int:
    summary = affected.reader.survey_of(affected.place.source).columns.get(affected.place.column)
    return 0 if summary is None else summary.depth


def drop_offending_rows(subject: Subject, offence: Offence, title: str) -> Remedy | None:
    low, high, ignore = offence.span

    def keep(affected: Affected) -> data.Keep | None:
        column, depth = affected.place.column, depth_of(affected)
        if not affected.place.in_dataset or depth > 1:
            return None
        if offence.fault.kind == "position":
            return data.Keep(column, f"len({{0}}) <= {offence.capacity}")
        if not depth:
            return data.Keep(column, f"{max(low, 0)} <= {{0}} < {high}")
        ignored = "" if ignore is None else f" or value == {ignore}"
        return data.Keep(column, f"all({low} <= value < {high}{ignored} for value in {{0}})")

    dropped = data.drop_rows(subject, ((each.reader, each.rows, keep(each)) for each in offence.with_rows))
    lasting = "Filter the rows in the same way where you prepare the data."
    return None if dropped is None else data_remedy(title, *dropped, lasting)


def rewrite_batches(subject: Subject, offence: Offence, tensor: Callable[[str], str]) -> str | None:
    """Code that changes the field in every batch. `tensor` writes the new value in terms of the old."""
    if offence.field is None or offence.trial.split is None:
        return None
    entry = data.batch_entry(offence.trial.key_of(offence.field))
    splits = [each.reader.split for each in offence.affected] or [offence.trial.split]
    return data.after_collating(subject, splits, f"{entry} = {tensor(entry)}")


def rewrite_values(
    subject: Subject, offence: Offence, scalar: Callable[[str], str], tensor: Callable[[str], str]
) -> str | None:
    """Code that changes every value of the field: in the datasets where it can, and else in the batches."""

    def change(affected: Affected) -> str | None:
        split, column, depth = affected.reader.split, affected.place.column, depth_of(affected)
        first = affected.reader.first_row.get(column)
        if not affected.place.in_dataset or depth > 1 or not isinstance(first, int | list):
            return None
        cell = f"row[{column!r}]"
        return data.mapped(
            subject, split, f"{column!r}: " + (f"[{scalar('value')} for value in {cell}]" if depth else scalar(cell))
        )

    changes = [(each.reader.split, change(each)) for each in offence.affected]
    in_datasets = data.each_dataset(subject, changes) if offence.with_rows else None
    return in_datasets or rewrite_batches(subject, offence, tensor)
