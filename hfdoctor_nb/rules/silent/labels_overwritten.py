"""The collator throws the dataset's labels away.

## Why it happens

`DataCollatorForLanguageModeling` makes labels from `input_ids` and overwrites any that the rows have. A prompt that
you masked with -100 is trained on after all.

## Example

    row["labels"] = [-100] * len(prompt) + answer
    DataCollatorForLanguageModeling(tokenizer, mlm=False)

## Fix

`DataCollatorForSeq2Seq` pads your labels with -100 and leaves them alone, for causal models too.
"""

from __future__ import annotations

from collections.abc import Iterator

import torch

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.fixes import data, modelling
from hfdoctor_nb.fixes.remedy import lines
from hfdoctor_nb.rules import facts
from hfdoctor_nb.rules.claim import Claim, data_remedy, warning_at
from hfdoctor_nb.subject.splits import columns_of
from hfdoctor_nb.subject.tensors import IGNORE_INDEX, first_index


def check(evidence: Evidence) -> Iterator[Claim]:
    subject = evidence.subject
    for trial in evidence.dry_runs:
        reader = evidence.reader_of(trial.split)
        labels = trial.integers("labels")
        if (
            reader is None
            or labels is None
            or getattr(reader.split.collator, "mlm", None) is not False
            or not trial.rows
        ):
            continue
        stored = [columns_of(example).get("labels") for example in reader.examples(trial.rows)]
        if any(each is None or torch.as_tensor(each).shape != labels.shape[1:] for each in stored):
            continue
        yours = torch.stack([torch.as_tensor(each).cpu() for each in stored])
        if (index := first_index((yours != labels) & (labels != IGNORE_INDEX))) is None:
            continue
        found = (
            f"The rows have `labels` of their own, but {facts.collator_title(reader)} overwrites them with a copy of "
            "`input_ids`. What you masked or chose as the target is lost."
        )
        call = f"DataCollatorForSeq2Seq({modelling.tokenizer_name(subject)})"
        code = lines(
            "from transformers import DataCollatorForSeq2Seq", f"{data.collator_name(subject, reader.split)} = {call}"
        )
        remedy = data_remedy("Use the collator that keeps your labels", code, lasting=f"Pass `{call}` as the collator.")
        yield warning_at(
            trial, evidence.tokenizer, "labels", index, "the collator overwrites your labels", [found], [remedy]
        )
        return
