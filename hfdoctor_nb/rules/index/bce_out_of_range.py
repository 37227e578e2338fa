"""`BCELoss` gets a value outside 0 to 1.

## Why it happens

`nn.BCELoss` takes probabilities. A linear layer's raw logits are not, and neither are targets such as -1, 2 or -100.
A NaN is refused too; where it comes from the data, `nan-in-data` reports it.

## Example

    loss = nn.BCELoss()(model(**batch).logits, labels)

## Fix

`nn.BCEWithLogitsLoss` applies the sigmoid itself, and is safe under mixed precision. Targets must lie in 0 to 1.
"""

from __future__ import annotations

from collections.abc import Iterator

from torch import nn

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.evidence.offence import Offence
from hfdoctor_nb.evidence.places import place_in
from hfdoctor_nb.evidence.trial import Trial
from hfdoctor_nb.fixes import modelling
from hfdoctor_nb.fixes.remedy import Remedy, edit, lines
from hfdoctor_nb.replay.outcome import FloatCheck
from hfdoctor_nb.rules.claim import Claim, about

_LINEAR = ("addmm", "mm", "bmm", "mv", "add", "linear")


def check(evidence: Evidence) -> Iterator[Claim]:
    for offence in evidence.offences("probability"):
        if offence.fault.op.startswith("bce") and offence.fault.value == offence.fault.value:
            yield _bad_value(offence)
            return
    for trial in evidence.trials:
        found = next(
            (each for each in trial.outcome.float_checks if each.op == "bce" and each.made_by in _LINEAR), None
        )
        # A sum may well be a probability. A layer's output is one only by luck.
        if found is not None and (found.made_by != "add" or trial.is_failure) and not found.nan_field:
            yield _logits(evidence, trial, found)
            return


def _bad_value(offence: Offence) -> Claim:
    part = "target" if offence.fault.op == "bce_target" else "input"
    source = f" from `{offence.field}`" if offence.field else ""
    asked = f"`binary_cross_entropy` takes values from 0 to 1, and its {part} holds {offence.fault.value:g}{source}."
    if part == "input":
        remedy = edit("Pass logits to the loss that takes them", "nn.BCEWithLogitsLoss()")
        return about(offence, "`BCELoss` gets a value that is no probability", [asked], [remedy])
    why = "Why: `BCELoss` has no `ignore_index`, and takes no class numbers."
    remedy = edit("Make the targets 0 or 1", "labels = (labels == positive_class).float()")
    return about(offence, "a target of `BCELoss` is not between 0 and 1", [asked, why], [remedy])


def _logits(evidence: Evidence, trial: Trial, found: FloatCheck) -> Claim:
    subject = evidence.subject
    source = f"`{found.module}`" if found.module else "a linear layer"
    paragraphs = [
        f"`binary_cross_entropy` takes probabilities from 0 to 1, and gets the raw output of {source}, "
        "with no sigmoid.",
        f"The line: `{found.line}`" if found.line else "",
    ]
    holders = [(name, each) for name, each in subject.names.variables.items() if isinstance(each, nn.BCELoss)]
    holders += [
        (modelling.part_name(subject, each), each) for each in subject.model.modules() if isinstance(each, nn.BCELoss)
    ]
    title = "Use the loss that takes logits"
    remedy = edit(title, "F.binary_cross_entropy_with_logits(logits, labels)  # or nn.BCEWithLogitsLoss()")
    if len(holders) == 1:
        name, loss = holders[0]
        options = [f"weight={name}.weight"] * (loss.weight is not None) + [f"reduction={loss.reduction!r}"] * (
            loss.reduction != "mean"
        )
        code = lines("import torch", f"{name} = torch.nn.BCEWithLogitsLoss({', '.join(options)})")
        remedy = Remedy(title, code, lasting="Write `nn.BCEWithLogitsLoss()` in place of `nn.BCELoss()`.")
    location = place_in(trial, None, None, None, module=found.module)
    return Claim("`BCELoss` gets logits, not probabilities", paragraphs, [remedy], location=location, trial=trial)
