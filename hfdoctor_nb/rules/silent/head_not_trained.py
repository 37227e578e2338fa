"""A new head is frozen, or is in no optimizer, and so stays random.

## Why it happens

The optimizer was given only the encoder's parameters, a freezing loop caught the head, or LoRA was applied without
`task_type`, which is what keeps a classifier's head trainable.

## Example

    optimizer = AdamW(model.encoder.parameters())

## Fix

Make the head trainable and give the optimizer `model.parameters()`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from torch import nn

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.fixes import modelling
from hfdoctor_nb.fixes.remedy import Remedy, lines
from hfdoctor_nb.report import Location
from hfdoctor_nb.rules import facts
from hfdoctor_nb.rules.claim import Claim
from hfdoctor_nb.subject import checkpoints, models
from hfdoctor_nb.subject.reach import is_users
from hfdoctor_nb.subject.weights import trainable


def check(evidence: Evidence) -> Iterator[Claim]:
    if not facts.is_training(evidence) or facts.is_sharded(evidence):
        return
    subject, model, held = evidence.subject, evidence.model, facts.optimized(evidence)
    learning = [each for each in trainable(model).values() if held is None or id(each) in held]
    heads = models.heads(model)
    name = next((trial.outcome.loss_head for trial in evidence.training_trials if trial.outcome.loss_head), None)
    name = name or (models.module_name(model, heads[0]) if len(heads) == 1 else None)
    head = models.module_named(model, name)
    if not learning or head is None or "lora_" in (name or "") or models.vocabulary_head(model) is not None:
        return
    weights = list(head.parameters())
    if not weights or any(weight is each for weight in weights for each in learning):
        return
    if _is_pretrained(model, head):
        return
    location = Location(module=name)
    if any(weight.requires_grad for weight in weights):
        why = f"`{name}` gets a gradient, but the optimizer does not hold its parameters, so the head never moves."
        code = (
            f"{modelling.optimizer_name(subject)}.param_groups[0]['params'] += "
            f"{modelling.part_name(subject, head)}.parameters()"
        )
        remedy = Remedy("Add the head to the optimizer", code, lasting="Give the optimizer `model.parameters()`.")
        yield Claim("the head is not in the optimizer", [why], [remedy], "warning", location=location)
    else:
        why = f"`{name}` has `requires_grad=False`. It is a new head with random weights, and frozen it will keep them."
        lasting = (
            "Give `LoraConfig` a `task_type`, or `modules_to_save`, so that the head is trained and saved."
            if models.is_peft(model)
            else "Leave the head out of your freezing loop."
        )
        code = lines(f"{modelling.part_name(subject, head)}.requires_grad_(True)", modelling.renew_optimizer(subject))
        yield Claim(
            "the head is frozen",
            [why],
            [Remedy("Unfreeze the head", code, lasting=lasting)],
            "warning",
            location=location,
        )


def _is_pretrained(model: nn.Module, head: nn.Module) -> bool:
    """A backbone's last layer, a language model's head and one that a checkpoint brought need not learn."""
    parts: list[Any] = [each for each in model.modules() if models.is_a(each, "PreTrainedModel")]
    return any(
        (each.base_model is each and not is_users(type(each)))
        or models.vocabulary_head(each) is head
        or checkpoints.came_with_head(each)
        for each in parts
        if models.module_name(each, head) is not None
    )
