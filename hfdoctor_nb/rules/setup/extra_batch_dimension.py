"""Each row already has a batch dimension of its own.

## Why it happens

`return_tensors="pt"` on a single text gives shape (1, length). Stacking such rows gives (batch, 1, length), and the
model fails with a message about unpacking or sizes.

## Example

    dataset.map(lambda row: tokenizer(row["text"], return_tensors="pt"))

## Fix

Leave `return_tensors` out, or take `[0]` of each tensor.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.fixes import data
from hfdoctor_nb.fixes.remedy import edit
from hfdoctor_nb.rules import facts
from hfdoctor_nb.rules.claim import Claim, data_remedy, rows_location
from hfdoctor_nb.scan.reader import Reader

RAISES = rf"values to unpack|size|shape|dimension|\dD|{facts.UNCOLLATABLE}"
RANK = 18
_USUAL_DIMENSIONS = {"input_ids": 1, "pixel_values": 3, "input_features": 2, "input_values": 1}


def check(evidence: Evidence) -> Iterator[Claim]:
    subject = evidence.subject
    wrong = [(reader, columns) for reader in evidence.training_readers if (columns := _with_extra_dimension(reader))]
    fails = any(each.error for each in evidence.samples) or any(each.outcome.error for each in evidence.trials)
    if not wrong or not fails:
        return
    reader, columns = wrong[0]
    main = next(name for name in columns if name in _USUAL_DIMENSIONS)
    if main in reader.first.fields and reader.first.fields[main].dim() <= _USUAL_DIMENSIONS[main] + 1:
        return  # The collator removes it.
    paragraphs = [
        f"Each row's `{main}` has shape {np.shape(reader.first_row[main])}, so a batch has one dimension too many.",
        "Why: `return_tensors='pt'` on a single example adds a batch dimension of its own.",
    ]
    changes = (
        (each.split, data.mapped(subject, each.split, ", ".join(f"{name!r}: row[{name!r}][0]" for name in names)))
        for each, names in wrong
    )
    squeeze = data.after_collating(
        subject, subject.splits, *(f"batch[{name!r}] = batch[{name!r}].squeeze(1)" for name in columns)
    )
    title, lasting = "Remove the extra dimension", "Leave `return_tensors` out where you encode single rows."
    remedy = data_remedy(title, data.each_dataset(subject, changes) or squeeze, lasting=lasting) or edit(
        title, f"row[{main!r}].squeeze(0)"
    )
    yield Claim(
        "each row has a batch dimension of its own",
        paragraphs,
        [remedy],
        basis="reproduced",
        location=rows_location(reader, main),
    )


def _with_extra_dimension(reader: Reader) -> list[str]:
    numeric = [name for name, each in reader.survey.columns.items() if each.depth > 1 and name in reader.first_row]
    nested = [name for name in numeric if len(reader.first_row[name]) == 1]
    extra = any(reader.survey.columns[name].depth == _USUAL_DIMENSIONS.get(name, 0) + 1 for name in nested)
    return nested if extra else []
