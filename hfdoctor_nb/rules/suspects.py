"""Traits of a run that are no fault by themselves, and that are the likely cause once it has failed to learn."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import nn

from hfdoctor_nb import internals
from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.fixes.remedy import Sketch
from hfdoctor_nb.rules import facts
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.reshapes import swaps_dimensions
from hfdoctor_nb.watch import symptoms
from hfdoctor_nb.watch.history import Run
from hfdoctor_nb.watch.objective import LateScore

FEWEST_ROWS = 16
LARGE_INPUTS, LARGE_TARGETS = 50, 100
FAINT = 0.01
STRONG_DROPOUT = 0.8
LOPSIDED = 0.85


class Suspect(NamedTuple):
    title: str
    why: str
    cure: Sketch


def of_chance(evidence: Evidence, run: Run, score: LateScore) -> Iterator[Suspect]:
    """The likeliest first."""
    yield from in_data(evidence, run)
    yield from _in_forward(evidence)
    yield from _in_weights(evidence, run, score)
    yield from _in_settings(evidence, run)
    # A healthy run on such data begins with the commonest class too.
    is_late = run.is_complete or run.steps_taken >= symptoms.STEPS_TO_LEARN
    if score.commonest >= LOPSIDED and score.only_answer is not None and is_late:
        why = f"The classes are imbalanced: {score.commonest:.0%} of those rows have the majority class."
        cure = Sketch("Weight the rare classes, or draw them more often", "CrossEntropyLoss(weight=1 / class_counts)")
        yield Suspect("the model gives only the commonest class", why, cure)


def in_data(evidence: Evidence, run: Run) -> Iterator[Suspect]:
    """As the model was given it."""
    rows = evidence.activity.usage.inputs
    gets_them_as_stored = evidence.adapter.runs_step and not evidence.adapter.has_own_loss  # A loop may scale them.
    if not rows and gets_them_as_stored and (data := facts.profiled_training_data(evidence)) is not None:
        rows = data[1].sample  # The batches were too large to keep.
    if len(rows) >= FEWEST_ROWS and len({row.tobytes() for row in rows}) == 1:
        why = f"The input is identical in all {len(rows):,} rows that were sampled."
        yield Suspect(
            "every row has the same input", why, Sketch("Check how the rows are made", "print(data[0], data[1])")
        )
    elif len(rows) >= FEWEST_ROWS and rows[0].dtype.kind == "f":
        standardize = Sketch("Standardize the features", "x = (x - x_train.mean(0)) / x_train.std(0)")
        if (largest := float(np.median([np.abs(row).max(initial=0) for row in rows]))) > LARGE_INPUTS:
            why = f"A typical row has input values of up to {largest:,.0f}, where a network expects about 1."
            yield Suspect("the inputs are not normalized", why, standardize)
        elif len(set(map(len, rows))) == 1 and (spread := float(np.stack(rows).std(0).max())) < FAINT:
            why = (
                f"From row to row no input varies by more than about {spread:.2g}, where a network expects about 1. "
                "That happens to images that are rescaled by 255 twice."
            )
            yield Suspect("the inputs' scale is too small", why, standardize)
    targets = np.concatenate([[], *(sample.targets for sample in run.objective.samples if not run.objective.classes)])
    if len(targets) >= FEWEST_ROWS and (size := float(np.median(np.abs(targets)))) > LARGE_TARGETS:
        why = f"A typical target is {size:,.0f}, and a new network's outputs are near 0."
        yield Suspect(
            "the targets are not scaled", why, Sketch("Standardize them", "y = (y - y_train.mean()) / y_train.std()")
        )


def _in_forward(evidence: Evidence) -> Iterator[Suspect]:
    for trial in evidence.training_trials[:1]:
        for op in trial.outcome.own_ops:
            if op.kind == "reshape" and swaps_dimensions(op.before, op.after):
                why = f"`{op.line}` turns {op.before} into {op.after}. That scrambles the values."
                cure = Sketch("Move the dimensions", "x.transpose(1, 2)  # or permute")
                yield Suspect("a reshape stands where a transpose is needed", why, cure)
            elif op.kind == "pick" and (share := facts.share_on_padding(trial, op)) > 0.5:
                why = f"`{op.line}` reads position {op.place}, which is padding in {share:.0%} of a batch's rows."
                cure = Sketch("Take each row's last real token", "states[torch.arange(len(states)), lengths - 1]")
                yield Suspect("the output is taken from the padding", why, cure)


def _in_weights(evidence: Evidence, run: Run, score: LateScore) -> Iterator[Suspect]:
    if run.vitals.began_alike:
        why = "Each sampled layer began with one value, such as zero, in all its weights. Its units then stay alike."
        yield Suspect(
            "the weights are initialized to a constant", why, Sketch("Use random ones", "layer.reset_parameters()")
        )
    if score.only_answer == 0 and run.objective.term is not None and run.objective.term.makers[0] == "Relu":
        why = "The last activation is a ReLU. Where it gives 0 it is dead, and passes no gradient."
        yield Suspect("the output is stuck at 0", why, Sketch("Remove that activation", "return self.head(x)"))
    held = facts.optimized(evidence) or set()
    modules = (pair for pair in evidence.subject.names.variables.items() if isinstance(pair[1], nn.Module))
    for name, module in modules if held else ():
        learning = [weight for weight in models.weights_in(module) if weight.grad is not None]
        if learning and held.isdisjoint(map(id, learning)) and id(module) in evidence.activity.called:
            why = f"`{name}` gets gradients, but its parameters are not in the optimizer, so they are never updated."
            cure = Sketch("Give them to the optimizer too", f"Adam([..., *{name}.parameters()])")
            yield Suspect("a part of the network is not trained", why, cure)


def _in_settings(evidence: Evidence, run: Run) -> Iterator[Suspect]:
    dropouts = (part.p for part in models.modules_in(evidence.model) if models.is_a(part, internals.ANY_DROPOUT))
    if (dropout := max(dropouts, default=0)) >= STRONG_DROPOUT:
        why = f"A dropout layer has p={dropout:g}. That is the share that it drops, and not the share that it keeps."
        yield Suspect("the dropout is too high", why, Sketch("Lower it", "nn.Dropout(0.1)"))
    decay, is_decoupled = run.setting.decay, run.setting.decays_apart
    if decay * run.rate.peak >= 0.01 if is_decoupled else decay >= 0.1:
        why = f"`{run.setting.kind}` has `weight_decay={decay:g}`, which pulls the weights to 0 at every step."
        yield Suspect(
            "the weight decay is too high", why, Sketch("Lower it", f"weight_decay={0.01 if is_decoupled else 1e-4}")
        )
    if symptoms.rate_faded(run):
        why = f"The schedule took it below a thousandth of {run.rate.peak:g} by step {run.rate.faded_since:,}."
        yield Suspect("the learning rate decays too early", why, Sketch("Let it decay more slowly", "gamma=0.9"))
