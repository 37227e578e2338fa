"""Questions about the evidence that several rules ask."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import torch

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.evidence.trial import Trial
from hfdoctor_nb.scan.reader import Reader, Sample
from hfdoctor_nb.subject import limits, models, trainers
from hfdoctor_nb.subject.subject import held_by
from hfdoctor_nb.subject.tensors import IGNORE_INDEX

NO_GRADIENT = r"No inf checks|does not require grad|empty parameter list|none of the inputs have requires_grad"
EMPTY_BATCH = r"batch received was empty|No columns in the dataset|out of bounds for size 0"
UNCOLLATABLE = (
    r"Unable to create tensor|expected sequence of length|equal size|too many dimensions|inhomogeneous"
    r"|Could not infer dtype|must be real number|NoneType|invalid data type|cannot be interpreted|must contain"
)


def is_training(evidence: Evidence) -> bool:
    """Whether there is any sign that the model is meant to be trained."""
    if evidence.model is None:
        return False
    if evidence.trainer is not None:
        return evidence.trainer.train_dataset is not None and evidence.subject.running is None
    if evidence.recorded is not None:
        return evidence.recorded.program.training and (
            evidence.subject.optimizer is not None or evidence.incident is not None
        )
    return evidence.subject.optimizer is not None or bool(evidence.error_says(NO_GRADIENT))


def uses_scaler(evidence: Evidence) -> bool:
    if evidence.trainer is not None:
        return trainers.uses_scaler(evidence.trainer)
    around = [*evidence.subject.names.variables.values(), *(evidence.incident.nearby if evidence.incident else ())]
    scalers = [each.scaler if models.is_a(each, "Accelerator") else each for each in around]
    return any(isinstance(each, torch.amp.GradScaler) and each.is_enabled() for each in scalers)


def fp16_is_left_over(evidence: Evidence) -> bool:
    trainer = evidence.trainer
    leaked = os.environ.get("ACCELERATE_MIXED_PRECISION") == "fp16" and "LOCAL_RANK" not in os.environ
    return leaked and trainer is not None and not trainer.args.fp16 and trainer.accelerator.mixed_precision == "fp16"


def optimized(evidence: Evidence) -> set[int] | None:
    """The ids of the parameters that some optimizer holds. None where the Trainer has yet to make one."""
    subject = evidence.subject
    if subject.optimizer is None:
        return None
    others = [] if subject.trainer is not None else subject.names.variables.values()
    return held_by(subject.optimizer).union(
        *(held_by(each) for each in others if isinstance(each, torch.optim.Optimizer))
    )


def is_sharded(evidence: Evidence) -> bool:
    """Under DeepSpeed and FSDP the optimizer holds copies or shards, and precision is theirs to manage."""
    return any(getattr(evidence.trainer, name, False) for name in ("is_deepspeed_enabled", "is_fsdp_enabled"))


def failed_samples(evidence: Evidence, where: str = "collator") -> Iterator[tuple[Reader, Sample]]:
    for reader in evidence.training_readers:
        if sample := next((each for each in evidence.samples_of(reader) if each.failed_in == where), None):
            yield reader, sample


def label_column(reader: Reader) -> str | None:
    return next((name for name in limits.LABEL_FIELDS if name in reader.survey.columns), None)


def token_labelled(evidence: Evidence) -> Iterator[tuple[Trial, Any, Any]]:
    """The batches whose `labels` go, beside `input_ids` of the same shape, into the model's own cross-entropy."""
    own_loss = evidence.trainer is None or not trainers.overrides(evidence.trainer, "compute_loss")
    for trial in evidence.training_trials if own_loss else ():
        ids, labels = trial.integers("input_ids"), trial.integers("labels")
        if ids is not None and labels is not None and ids.shape == labels.shape and counts_labels(trial):
            yield trial, ids, labels


def counts_labels(trial: Trial) -> bool:
    """Whether every label but -100 counts towards the loss."""
    uses = [use for use in trial.outcome.uses if use.field == "labels" and use.op == "cross_entropy"]
    return bool(uses) and all(use.ignore == IGNORE_INDEX for use in uses) and "labels" in trial.program.model_inputs


def collator_makes_labels(evidence: Evidence, trial: Trial) -> bool:
    """False where the loop makes them, as with `labels=input_ids`. A change in the collator would then miss them."""
    reader, key = evidence.reader_of(trial.split), trial.key_of("labels")
    return reader is not None and key in reader.first.fields and key != trial.key_of("input_ids")


def collator_title(reader: Reader) -> str:
    collator = reader.split.collator
    return f"`{getattr(collator, '__name__', type(collator).__name__)}`"
