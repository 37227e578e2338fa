"""Questions about the evidence that several rules ask."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from hfdoctor_nb.evidence.error_kinds import NO_GRADIENT
from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.evidence.offence import Offence
from hfdoctor_nb.evidence.trial import Trial
from hfdoctor_nb.replay.outcome import OwnOp, Use
from hfdoctor_nb.scan.chunks import Chunk
from hfdoctor_nb.scan.profile import Profile, profile_of
from hfdoctor_nb.scan.reader import Place, Reader, Sample
from hfdoctor_nb.subject import limits, models
from hfdoctor_nb.subject.names import held_out_as, words_in
from hfdoctor_nb.subject.optimizers import held_by
from hfdoctor_nb.subject.tensors import IGNORE_INDEX

_BASELINES = frozenset(
    {"base", "baseline", "before", "control", "fresh", "initial", "original", "random", "raw", "scratch", "untrained"}
)


def is_training(evidence: Evidence) -> bool:
    """Whether there is any sign that the model is meant to be trained."""
    subject = evidence.subject
    if evidence.adapter.owns_optimizer:
        return any(split.is_training for split in subject.splits) and subject.running is None
    if evidence.incident is None and evidence.activity.run is not None and evidence.activity.run.step:
        return True
    if evidence.recorded is not None:
        return evidence.recorded.program.training and (subject.optimizer is not None or evidence.incident is not None)
    return subject.optimizer is not None or evidence.failed_with(NO_GRADIENT)


def uses_scaler(evidence: Evidence) -> bool:
    nearby = evidence.incident.nearby if evidence.incident else ()
    return evidence.adapter.uses_scaler([*evidence.subject.names.variables.values(), *nearby])


def fp16_is_left_over(evidence: Evidence) -> bool:
    settings = evidence.adapter.settings
    leaked = os.environ.get("ACCELERATE_MIXED_PRECISION") == "fp16" and "LOCAL_RANK" not in os.environ
    return leaked and settings.get("fp16") is False and settings.get("mixed_precision") == "fp16"


def optimized(evidence: Evidence) -> set[int] | None:
    """The ids of the parameters that some optimizer holds. None where the trainer has yet to make one."""
    subject = evidence.subject
    if subject.optimizer is None:
        return None
    others = [] if evidence.adapter.owns_optimizer else subject.names.variables.values()
    return held_by(subject.optimizer).union(
        *(held_by(other) for other in others if isinstance(other, torch.optim.Optimizer))
    )


def is_cut_by_checkpoint(trial: Trial) -> bool:
    return any(checkpoint.trains and not checkpoint.has_graph for checkpoint in trial.outcome.checkpoints)


def classes_of_fitting_head(offence: Offence) -> int | None:
    """The head's classes, if it has one for this label and some shorter tensor was indexed in its place."""
    if offence.is_in_a_loss or offence.refusal.module is not None or offence.field not in limits.LABEL_FIELDS:
        return None
    usual = limits.usual_range(offence.trial.model, offence.field)
    return usual.high if usual is not None and 0 <= offence.value < usual.high else None


def failed_samples(evidence: Evidence, where: str = "collator") -> Iterator[tuple[Reader, Sample]]:
    for reader in evidence.training_readers:
        if sample := next((sample for sample in evidence.samples_of(reader) if sample.failed_in == where), None):
            yield reader, sample


def label_column(reader: Reader) -> str | None:
    return next((name for name in limits.LABEL_FIELDS if name in reader.survey.columns), None)


def profile(evidence: Evidence, reader: Reader) -> Profile | None:
    return evidence.once(_profile, reader)


def _profile(evidence: Evidence, reader: Reader) -> Profile | None:
    return profile_of(reader, compared=len(evidence.training_readers) > 1) if reader.first.error is None else None


def profiled_training_data(evidence: Evidence) -> tuple[Reader, Profile] | None:
    readers = [reader for reader in evidence.training_readers if reader.split.is_training]
    found = profile(evidence, readers[0]) if len(readers) == 1 and is_training(evidence) else None
    return None if found is None else (readers[0], found)


def profiled_held_out(evidence: Evidence) -> Iterator[tuple[Reader, Profile]]:
    """The splits that the run is scored on. A loop's loader counts once it is used, or named in the running cell."""
    run, named = evidence.activity.run, set(re.findall(r"\w+", evidence.cell))
    trained = run.fed.trained_loaders if run and not run.by_trainer else []
    for reader in evidence.training_readers:
        loader, name = reader.split.loader, reader.split.name
        is_used = run is None or loader is None or any(loader is used for used in evidence.activity.loaders)
        if not held_out_as(name) or "train" in words_in(name) or any(loader is other for other in trained):
            continue
        if (is_used or named & set(evidence.subject.names.all_of(loader))) and (found := profile(evidence, reader)):
            yield reader, found


def rows_in(evidence: Evidence, trial: Trial) -> int | None:
    """How many rows the batch has, if its fields agree on that and something else confirms it."""
    run = evidence.activity.run
    term = run.objective.sole_term if run is not None else None
    given = {values.shape[0] for values in trial.fields.values() if values.ndim > 1}
    rows = len(trial.rows) if trial.rows else term.shape[0] if term is not None and term.shape else None
    return rows if given == {rows} else None


def is_classifier(evidence: Evidence) -> bool:
    """Whether each row's label is known to be one class of several, which the loss compares with the output."""
    run, name = evidence.activity.run, type(models.task_model(evidence.model)).__name__
    has_classes = name.endswith("Classification") and (models.setting(evidence.model, "num_labels") or 0) > 1
    return (has_classes and not evidence.adapter.has_own_loss) or (run is not None and run.objective.classes > 1)


def is_named_a_baseline(evidence: Evidence) -> bool:
    """Whether the user's name for the model, or for its trainer, says that it is meant to be untrained."""
    names = (
        name for thing in (evidence.model, evidence.adapter.target) for name in evidence.subject.names.all_of(thing)
    )
    return any(not _BASELINES.isdisjoint(words_in(name)) for name in names)


def names_its_own_stop(evidence: Evidence) -> bool:
    """Whether `generate` has been, or in the running cell will be, told where to stop."""
    is_planned = re.search(r"generate\(.*(eos_token_id|stop_strings|stopping_criteria)", evidence.cell, re.DOTALL)
    return evidence.activity.usage.stops_given or is_planned is not None


def token_labelled(evidence: Evidence) -> Iterator[tuple[Trial, torch.Tensor, torch.Tensor]]:
    """The batches whose `labels` go, beside `input_ids` of the same shape, into the model's own cross-entropy."""
    for trial in () if evidence.adapter.has_own_loss else evidence.training_trials:
        ids, labels = trial.integers("input_ids"), trial.integers("labels")
        if ids is not None and labels is not None and ids.shape == labels.shape and counts_labels(trial):
            yield trial, ids, labels


def uses_of_labels(trial: Trial) -> list[Use]:
    return [use for use in trial.outcome.uses if use.field == "labels" and use.op == "cross_entropy"]


def counts_labels(trial: Trial) -> bool:
    """Whether every label but -100 counts towards the loss."""
    uses = uses_of_labels(trial)
    return bool(uses) and all(use.ignore == IGNORE_INDEX for use in uses) and "labels" in trial.program.model_inputs


def collator_makes_labels(evidence: Evidence, trial: Trial) -> bool:
    """False where the loop makes them, as with `labels=input_ids`. A change in the collator would then miss them."""
    reader, key = evidence.reader_of(trial.split), trial.key_of("labels")
    return reader is not None and key in reader.first.fields and key != trial.key_of("input_ids")


def collator_title(reader: Reader) -> str:
    collator = reader.split.collator
    return f"`{getattr(collator, '__name__', type(collator).__name__)}`"


def has_fractions(evidence: Evidence, key: str) -> bool:
    def has_some(reader: Reader, place: Place) -> bool:
        def marker(chunk: Chunk) -> np.ndarray:
            column = chunk.columns[place.column]
            return column.rows_holding(column.values % 1 != 0)

        return bool(reader.rows_where(place, marker))

    return any(has_some(reader, place) for reader in evidence.readers if (place := reader.place_of(key)))


def share_on_padding(trial: Trial, pick: OwnOp) -> float:
    """Of the rows whose states `[:, place]` reads. Without a mask, a run of one id at a row's edge is padding."""
    ids = next(
        (values for name in trial.fields if not limits.is_mask(name) and (values := trial.integers(name)) is not None),
        None,
    )
    if ids is None or len(pick.before) != 3 or pick.before[:2] != ids.shape or pick.place not in (0, -1):
        return 0
    if trial.attended is not None:
        return float((~trial.attended[:, pick.place]).float().mean())
    edge = ids[:, :3] if pick.place == 0 else ids[:, -3:]
    return float((edge == edge.mode(0).values[pick.place]).all(1).float().mean())


class TokenTargets(NamedTuple):
    """An input of the model, and a cross-entropy's targets laid out like it."""

    field: str
    ids: torch.Tensor
    targets: torch.Tensor
    counted: torch.Tensor


def token_targets(trial: Trial) -> Iterator[TokenTargets]:
    """For a loss of the user's own, in a step that was recorded."""
    losses = (op for op in (trial.step.loss_ops if trial.step else ()) if op.op in ("cross_entropy", "nll_loss"))
    for loss, name in itertools.product(losses, trial.program.model_inputs):
        if (given := trial.integers(name)) is None or limits.is_mask(name):
            continue
        for ids in (given, given.T, given[:, :-1], given[:-1]):  # `forward` may turn them, or leave the last out.
            if ids.numel() == loss.index.numel():
                targets = loss.index.reshape(ids.shape)
                yield TokenTargets(
                    name, ids, targets, targets != (IGNORE_INDEX if loss.ignore is None else loss.ignore)
                )


def are_same_tokens(ids: torch.Tensor, targets: torch.Tensor, counted: torch.Tensor) -> bool:
    """In enough places, and with enough variety, that it is no chance."""
    return counted.sum() >= 16 and len(targets[counted].unique()) > 3 and torch.equal(ids[counted], targets[counted])
