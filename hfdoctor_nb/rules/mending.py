"""Remedies that several rules offer."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.evidence.offence import UNBOUNDED, Affected, Offence
from hfdoctor_nb.fixes import naming
from hfdoctor_nb.fixes.actions.collators import WrapCollator
from hfdoctor_nb.fixes.actions.datasets import Drop, FilterRows, Keep
from hfdoctor_nb.fixes.actions.modules import TrainInFloat32
from hfdoctor_nb.fixes.actions.tokenizers import AddPadToken
from hfdoctor_nb.fixes.effects import Aspect
from hfdoctor_nb.fixes.remedy import Remedy, remedy
from hfdoctor_nb.fixes.script import Action, FirstPossible
from hfdoctor_nb.rules import facts
from hfdoctor_nb.scan.reader import share
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.subject import Subject
from hfdoctor_nb.subject.versions import dtype_keyword
from hfdoctor_nb.subject.weights import trainable

UNKNOWN_CAUSE = "the cause is unknown, so it is a guess that these rows are corrupt"


def drop_rows(subject: Subject, title: str, drops: Sequence[Drop], lasting: str, doubt: str = "") -> Remedy | None:
    cost = "drops " + " and ".join(share(drop.reader, drop.rows) for drop in drops)
    return remedy(subject, title, FilterRows(drops), cost=cost, lasting=lasting, doubt=doubt)


def drop_offending_rows(subject: Subject, offence: Offence, title: str, doubt: str = "") -> Remedy | None:
    drops = [Drop(affected.reader, affected.rows, _keep(offence, affected)) for affected in offence.with_rows]
    return drop_rows(subject, title, drops, "Filter the rows in the same way where you prepare the data.", doubt)


def _keep(offence: Offence, affected: Affected) -> Keep | None:
    (low, high, ignore), column = offence.blamed_span, affected.place.column
    summary = affected.reader.survey_of(affected.place.source).columns.get(column)
    if not affected.place.in_dataset or summary is None or summary.depth > 1:
        return None
    if offence.refusal.kind == "position":
        is_padded = offence.field == "input_ids" and len(summary.lengths) == 1
        too_long = f"{{pc}}.indices_nonzero({{pc}}.greater({{pc}}.list_value_length(x), {offence.capacity}))"
        return None if is_padded else Keep(column, f"len({{0}}) <= {offence.capacity}", too_long)
    ends = [end[0] for end in (summary.lowest, summary.highest) if end]
    if all(offence.span[0] <= end < offence.span[1] or not low <= end < high for end in ends):
        low, high, _ = offence.span  # No row is wrong on the other side, so the plain range drops the same ones.
    skipped = ignore if ignore in (summary.distinct or [ignore]) or summary.depth else None
    if not summary.depth:
        return Keep(column, accepting("{0}", low, high, skipped))
    sides = [test for test, end in ((f"(y < {low})", low), (f"(y >= {high})", high)) if abs(end) != UNBOUNDED]
    refused = " | ".join(sides) if skipped is None else f"({' | '.join(sides)}) & (y != {skipped})"
    places = f"{{pc}}.list_parent_indices(x).filter((lambda y: {refused})({{pc}}.list_flatten(x).to_numpy())).unique()"
    return Keep(column, f"all({accepting('value', low, high, skipped)} for value in {{0}})", places)


def accepting(value: str, low: int, high: int, ignore: int | None = None) -> str:
    """Code that tests a value against a span."""
    inside = f"{value} < {high}" if low == -UNBOUNDED else f"{value} >= {low}"
    inside = inside if UNBOUNDED in (-low, high) else f"{low} <= {value} < {high}"
    return inside if ignore is None or low <= ignore < high else f"{inside} or {value} == {ignore}"


def in_batches(offence: Offence, new: Callable[[str], str], changes: Sequence[Aspect] = (Aspect.VALUES,)) -> Action:
    """Change the offence's field in every batch. `new` writes the new tensor in terms of the old."""
    if offence.field is None or offence.trial.split is None:
        return FirstPossible()
    key = offence.trial.key_of(offence.field)
    splits = [affected.reader.split for affected in offence.affected] or [offence.trial.split]
    return WrapCollator({key: new(naming.batch_entry(key))}, splits, changes=changes)


def train_in_float32(evidence: Evidence) -> Remedy | None:
    """An adapter casts its own input, and under a scaler autocast does. Nothing else can feed on half floats."""
    names = trainable(evidence.model)
    is_bridged = facts.uses_scaler(evidence) or all(map(models.ADAPTER_PARAMETER.search, names))
    frozen_too = not is_bridged and not models.is_quantized(evidence.model)
    which = "the weights" if frozen_too else "the trainable weights"
    title, cost = f"Keep {which} in float32", "twice the memory for those weights"
    lasting = f"Load the model with `{dtype_keyword()}=torch.float32`, and leave the rest to `fp16=True`."
    doubt = "" if is_bridged or frozen_too else "the quantized layers may hand half floats to the others"
    return remedy(evidence.subject, title, TrainInFloat32(frozen_too), cost=cost, lasting=lasting, doubt=doubt)


def add_pad_token(subject: Subject) -> Remedy | None:
    lasting = "Keep these lines, right after loading the tokenizer and the model."
    return remedy(subject, "Add a pad token", AddPadToken(), cost="adds a token", lasting=lasting)
