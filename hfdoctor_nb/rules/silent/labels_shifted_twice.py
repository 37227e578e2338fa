"""The labels are shifted by hand, and again inside the model.

## Why it happens

A transformers causal model shifts the labels itself. Given labels that are already shifted, it learns to predict the
token after next. The loss falls, and generation is garbled.

## Example

    model(input_ids=block[:, :-1], labels=block[:, 1:])

## Fix

Pass `labels=input_ids`.
"""

from __future__ import annotations

from collections.abc import Iterator

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.fixes import data
from hfdoctor_nb.fixes.remedy import edit
from hfdoctor_nb.rules import facts
from hfdoctor_nb.rules.claim import Claim, data_remedy, warning_at
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.tensors import IGNORE_INDEX, first_index

FEWEST_LABELS = 4


def check(evidence: Evidence) -> Iterator[Claim]:
    if evidence.model is None or not models.is_causal_lm(evidence.model):
        return
    for trial, ids, labels in facts.token_labelled(evidence):
        counted = (labels[:, :-1] != IGNORE_INDEX) & (ids[:, 1:] != ids[:, :-1])
        ahead = counted & (labels[:, :-1] == ids[:, 1:])
        if counted.sum() < FEWEST_LABELS or ahead.sum() < 0.8 * counted.sum() or not trial.outcome.shifts_labels:
            continue
        found = (
            "Each label is already the next token, and the model shifts the labels by one more. It is learning to "
            "predict the token after next."
        )
        title, code = "Leave the shift to the model", None
        if evidence.trainer is not None:
            statements = ("batch['labels'] = batch['labels'].roll(1, 1)", "batch['labels'][:, 0] = -100")
            code = data.after_collating(evidence.subject, evidence.subject.splits, *statements)
        remedy = data_remedy(title, code, lasting="Make the labels a plain copy of `input_ids`.") or edit(
            title, "model(input_ids=ids, labels=ids)"
        )
        yield warning_at(
            trial,
            evidence.tokenizer,
            "labels",
            first_index(ahead) or (0, 0),
            "the labels are shifted twice",
            [found],
            [remedy],
        )
        return
