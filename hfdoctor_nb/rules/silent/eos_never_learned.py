"""The end-of-text token is also the pad token, and is masked out of the labels with the padding.

## Why it happens

`DataCollatorForLanguageModeling` ignores every label that equals the pad id. After `pad_token = eos_token`, that
includes the real end of each text, so the model never learns to stop.

## Example

    tokenizer.pad_token = tokenizer.eos_token
    DataCollatorForLanguageModeling(tokenizer, mlm=False)

## Fix

Mask the labels by `attention_mask`, or give the tokenizer a pad token of its own.
"""

from __future__ import annotations

from collections.abc import Iterator

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.fixes import data, tokenizing
from hfdoctor_nb.fixes.remedy import edit
from hfdoctor_nb.rules import facts
from hfdoctor_nb.rules.claim import Claim, data_remedy, warning_at
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.tensors import IGNORE_INDEX, first_index


def check(evidence: Evidence) -> Iterator[Claim]:
    tokenizer, subject = evidence.tokenizer, evidence.subject
    eos = getattr(tokenizer, "eos_token_id", None)
    if (
        eos is None
        or eos != tokenizer.pad_token_id
        or evidence.model is None
        or not models.is_causal_lm(evidence.model)
    ):
        return
    for trial, ids, labels in facts.token_labelled(evidence):
        if trial.attended is None or (labels == eos).any():
            return
        follows_trained_text = (labels != IGNORE_INDEX).roll(1, 1)
        follows_trained_text[:, 0] = False
        if (index := first_index((ids == eos) & trial.attended & follows_trained_text)) is None:
            continue
        found = (
            f"`pad_token` and `eos_token` are both id {eos}, and the labels are masked by that id. The real end of "
            "each text is ignored with the padding, so the model never learns to stop."
        )
        given, mask, target = (
            data.batch_entry(trial.key_of(name)) for name in ("input_ids", "attention_mask", "labels")
        )
        code = data.after_collating(subject, subject.splits, f"{target}[({given} == {eos}) & ({mask} == 1)] = {eos}")
        title, lasting = (
            "Keep the real end-of-text in the labels",
            "Mask the labels where `attention_mask` is 0, and not by id.",
        )
        live = data_remedy(title, code if facts.collator_makes_labels(evidence, trial) else None, lasting=lasting)
        unmask = live or edit(title, "labels = input_ids.masked_fill(attention_mask == 0, -100)")
        yield warning_at(
            trial,
            tokenizer,
            "labels",
            index,
            "the end-of-text token is never learned",
            [found],
            [unmask, tokenizing.add_pad_token(subject)],
        )
        return
