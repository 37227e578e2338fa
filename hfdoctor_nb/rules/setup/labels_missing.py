"""The model gets no labels, so it returns no loss.

## Why it happens

The label column has another name than `label` or `labels`, and the Trainer drops it. Or a language model's data has
only `input_ids`, and the collator does not make labels from them.

## Example

    Dataset.from_dict({"text": texts, "sentiment": classes})

## Fix

`dataset.rename_column("sentiment", "labels")`, or `DataCollatorForLanguageModeling` for a language model.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from numbers import Number

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.fixes import data, modelling
from hfdoctor_nb.fixes.remedy import Remedy, edit, lines
from hfdoctor_nb.rules.claim import Claim, data_remedy, rows_location
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.subject import models, trainers
from hfdoctor_nb.wording import code_listing

RAISES = r"did not return a loss|no attribute 'backward'|decoder_input_ids|unexpected keyword|KeyError: 'l"
RANK = 30
_SOUNDS_LIKE_A_LABEL = re.compile(r"label|target|class|categor|sentiment|tag|score|rating|star|^y$", re.IGNORECASE)
_BOOKKEEPING = re.compile(r"(^|_)(id|idx|index|length|mask|ids)$|__index|Unnamed")


def check(evidence: Evidence) -> Iterator[Claim]:
    if evidence.model is None or "labels" not in (taken := models.forward_parameters(evidence.model)):
        return
    own_loss = evidence.trainer is not None and trainers.computes_loss_outside_model(evidence.trainer)
    if own_loss or (evidence.trainer is None and not evidence.error_says(RAISES)):
        return
    reader = next((each for each in evidence.training_readers if each.split.name == "train"), None)
    trial = next((each for each in evidence.training_trials), None)
    if reader is None or trial is None or "labels" in reader.first.fields or trial.outcome.loss_has_graph is not None:
        return
    if not any(name in taken for name in reader.first.fields) or not re.search(
        f"{RAISES}|^$", trial.outcome.error or ""
    ):
        return
    column = _likely_label(reader, taken)
    lacks = f"The batch has {code_listing(reader.first.fields)} and no `labels`, so the model computes no loss."
    if models.is_causal_lm(evidence.model) or "MaskedLM" in type(models.task_model(evidence.model)).__name__:
        why, title, remedy = (
            "Why: nothing makes labels from the `input_ids`.",
            "the language model gets no labels",
            _make_labels(evidence, reader),
        )
    elif column is not None:
        why = (
            f"Why: the labels seem to be in `{column}`, and only a column named `label` or `labels` reaches the model."
        )
        title, remedy = f"the labels are in a column named `{column}`", _rename(evidence, column)
    else:
        why, title = "Why: no column is named `label` or `labels`.", "the model gets no labels"
        paired = models.is_encoder_decoder(evidence.model)
        remedy = edit(
            "Add them",
            "tokenizer(sources, text_target=targets)"
            if paired
            else "dataset = dataset.rename_column('your_column', 'labels')",
        )
    yield Claim(
        title,
        [lacks, why],
        [remedy],
        basis="reproduced",
        location=rows_location(reader, column or "labels"),
        trial=trial,
        about_columns=True,
    )


def _likely_label(reader: Reader, taken: list[str]) -> str | None:
    spare = {name: value for name, value in reader.first_row.items() if name not in taken}
    named = [name for name in spare if _SOUNDS_LIKE_A_LABEL.search(name)]
    numeric = [
        name
        for name, value in spare.items()
        if (isinstance(value, Number | list) or hasattr(value, "shape")) and not _BOOKKEEPING.search(name)
    ]
    both = [name for name in named if name in numeric]
    return next(iter(both or named or (numeric if len(numeric) == 1 else [])), None)


def _rename(evidence: Evidence, column: str) -> Remedy:
    subject = evidence.subject

    def renamed(reader: Reader) -> str | None:
        name = data.dataset_name(subject, reader.split)
        if data.can_map(reader.split):
            return f"{name}.rename_column({column!r}, 'labels')"
        return data.mapped(subject, reader.split, f"'labels': row[{column!r}]")

    code = data.each_dataset(
        subject, ((each.split, renamed(each)) for each in evidence.readers if column in each.first_row)
    )
    title = "Rename it to `labels`"
    return data_remedy(title, code, lasting="Rename it where you prepare the data.") or edit(
        title, f"row['labels'] = row.pop({column!r})"
    )


def _make_labels(evidence: Evidence, reader: Reader) -> Remedy | None:
    subject, causal = evidence.subject, models.is_causal_lm(evidence.model)
    title, lasting = (
        "Make the labels in the collator",
        f"Use `DataCollatorForLanguageModeling(tokenizer, mlm={not causal})`.",
    )
    if causal and "attention_mask" in reader.first.fields:
        statement = "batch['labels'] = batch['input_ids'].masked_fill(batch['attention_mask'] == 0, -100)"
        return data_remedy(title, data.after_collating(subject, subject.splits, statement), lasting=lasting)
    collator = f"DataCollatorForLanguageModeling({modelling.tokenizer_name(subject)}, mlm={not causal})"
    code = lines(
        "from transformers import DataCollatorForLanguageModeling",
        f"{data.collator_name(subject, reader.split)} = {collator}",
    )
    return data_remedy(title, code, lasting=lasting)
