"""The dataset holds text, and nothing turns it into token ids.

## Why it happens

`map` returns a new dataset and leaves the old one as it was, so the raw one is easily passed by mistake. Giving the
Trainer a tokenizer only pads; it does not tokenize. `remove_unused_columns=False` does not help.

## Example

    dataset.map(tokenize, batched=True)  # the result is thrown away
    Trainer(..., train_dataset=dataset)

## Fix

Pass the dataset that `map` returned.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from hfdoctor_nb import internals
from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.fixes import data, modelling, tokenizing
from hfdoctor_nb.fixes.remedy import Remedy, edit
from hfdoctor_nb.rules import facts
from hfdoctor_nb.rules.claim import Claim, data_remedy, rows_location
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.subject import models, trainers
from hfdoctor_nb.subject.splits import is_arrow
from hfdoctor_nb.wording import code_listing

RAISES = rf"{facts.EMPTY_BATCH}|input_ids|inputs_embeds|keyword|{facts.UNCOLLATABLE}"
RANK = 14


def check(evidence: Evidence) -> Iterator[Claim]:
    if evidence.model is None or "input_ids" not in models.forward_parameters(evidence.model):
        return
    raw = [reader for reader in evidence.training_readers if _is_raw(evidence, reader)]
    if not raw:
        return
    reader = raw[0]
    columns = f"The {reader.split.name} data has {code_listing(reader.first_row)}, but no `input_ids`."
    why = (
        "Why: it was never tokenized, or the result of `.map(...)` was not the dataset that was passed. A "
        "collator only pads."
    )
    by_hand = edit(
        "Tokenize it", "dataset = dataset.map(lambda rows: tokenizer(rows['text'], truncation=True), batched=True)"
    )
    remedy = _use_tokenized_twins(evidence, raw) or _tokenize(evidence, raw) or by_hand
    location = rows_location(reader, tokenizing.text_columns(reader.first_row)[0])
    yield Claim("the data is not tokenized", [columns, why], [remedy], location=location, about_columns=True)


def _is_raw(evidence: Evidence, reader: Reader) -> bool:
    row, first = reader.first_row, reader.first
    if not tokenizing.text_columns(row) or any("input_ids" in name for name in [*row, *first.fields]):
        return False
    if "inputs_embeds" in first.fields or "pixel_values" in first.fields:
        return False
    if evidence.trainer is None:  # The loop may tokenize each batch itself.
        return first.error is not None and reader.has_library_collator
    # An online Trainer, such as GRPO's, takes prompts as text and tokenizes them in each step.
    steps = (getattr(type(evidence.trainer), name, None) for name in (internals.PREPARE_INPUTS.name, "training_step"))
    if first.error is None and any(step and not step.__module__.startswith("transformers.") for step in steps):
        return False
    return reader.has_library_collator and not trainers.overrides(
        evidence.trainer, "compute_loss", "get_train_dataloader"
    )


def _use_tokenized_twins(evidence: Evidence, raw: list[Reader]) -> Remedy | None:
    """The user has usually made the tokenized dataset already."""
    subject = evidence.subject
    held = [
        part
        for each in subject.names.variables.values()
        for part in (each.values() if models.is_a(each, "DatasetDict") else [each])
    ]
    code = []
    for reader in raw:
        twins = [
            each for each in held if is_arrow(each) and "input_ids" in each.column_names and _same_rows(each, reader)
        ]
        if len(twins) != 1 or reader.split.trainer_path is None:
            return None
        code.append(f"{modelling.trainer_name(subject)}.{reader.split.trainer_path} = {subject.names.of(twins[0])}")
    return data_remedy(
        "Use the tokenized dataset that you made", "\n".join(code), lasting="Pass that dataset to the Trainer."
    )


def _same_rows(dataset: Any, reader: Reader) -> bool:
    shared = [name for name in tokenizing.text_columns(reader.first_row) if name in dataset.column_names]
    return len(dataset) == reader.split.size and all(dataset[0][name] == reader.first_row[name] for name in shared)


def _tokenize(evidence: Evidence, raw: list[Reader]) -> Remedy | None:
    code = (
        tokenizing.again(evidence, raw)
        if evidence.tokenizer is not None and all(data.can_map(each.split) for each in raw)
        else None
    )
    return data_remedy(
        "Tokenize it", code, "truncates rows that are too long", "Keep the result of `map`, and pass that."
    )
