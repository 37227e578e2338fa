"""One batch, and what came of replaying it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from hfdoctor_nb.replay.outcome import Outcome
from hfdoctor_nb.replay.program import Program, TrainerProgram
from hfdoctor_nb.scan.reader import Sample
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.splits import Split
from hfdoctor_nb.subject.subject import Subject
from hfdoctor_nb.subject.tensors import Fields, is_integer, replace
from hfdoctor_nb.watch.loaders import is_cut_from
from hfdoctor_nb.watch.steps import Step


@dataclass(eq=False)
class Trial:
    model: nn.Module
    program: Program
    outcome: Outcome
    split: Split | None = None
    rows: tuple[int, ...] | None = None
    step: Step | None = None  # None in a dry run
    keys: dict[str, str] = field(default_factory=dict)  # the loader's key for a field, where the two differ
    is_failure: bool = False  # whether this is the batch that the error or the guard was about

    @property
    def fields(self) -> Fields:
        return self.program.fields

    @property
    def given_fields(self) -> Fields:
        """Without the positions that a replay adds for a cache or for generated tokens."""
        step = self.step
        return step.fields if step is not None and (step.generation is not None or step.cached) else self.fields

    @property
    def real_program(self) -> Program:
        """What a replay with real kernels runs. No Trainer goes to that process."""
        step = self.step
        by_trainer = isinstance(self.program, TrainerProgram)
        return step.real_program if step is not None and (step.generation or by_trainer) else self.program.plain()

    def integers(self, name: str, dimensions: int = 2) -> torch.Tensor | None:
        values = self.fields.get(name)
        return values if is_integer(values) and values.dim() == dimensions else None

    @property
    def attended(self) -> torch.Tensor | None:
        """The attention mask as booleans, if it lines up with `input_ids`."""
        ids, mask = self.integers("input_ids"), self.integers("attention_mask")
        return mask != 0 if ids is not None and mask is not None and mask.shape == ids.shape else None

    def key_of(self, name: str) -> str:
        return self.keys.get(name, name)

    def dataset_row(self, batch_row: int | None) -> int | None:
        return self.rows[batch_row] if self.rows and batch_row is not None and batch_row < len(self.rows) else None


def loader_keys(fields: Fields, fetched: Fields) -> dict[str, str]:
    """Which of the loader's tensors each field is. A loop over tuples names them only by unpacking."""
    keys = {}
    for name, values in fields.items():
        if isinstance(values, torch.Tensor) and values.dim():
            same = sorted(
                (key for key, whole in fetched.items() if is_cut_from(values, whole)), key=lambda k: k != name
            )
            if same:
                keys[name] = min(same, key=lambda key: fetched[key].numel() != values.numel())
        elif name in fetched:
            keys[name] = name
    return keys


def program_for(subject: Subject, batch: Any, training: bool) -> Program:
    """The call that a Trainer would make, or else the usual one."""
    batch = replace(batch, torch.Tensor, torch.Tensor.detach)
    if subject.trainer is not None and isinstance(batch, Mapping):
        program = TrainerProgram.of_batch(subject.model, batch, training)
        assert isinstance(program, TrainerProgram)
        program.trainer = subject.trainer
        return program
    return Program.of_batch(subject.model, batch, training)


@dataclass(frozen=True)
class Loop:
    """One recorded pass of a hand-written loop, as a pattern for other batches."""

    program: Program
    keys: dict[str, str]
    batch_size: int
    generates: bool

    @classmethod
    def of(cls, trial: Trial) -> Loop:
        generates = trial.step is not None and trial.step.generation is not None
        return cls(trial.program, trial.keys, len(trial.rows or ()), generates)


def loop_program_for(subject: Subject, sample: Sample, recorded: Loop | None, training: bool) -> Program | None:
    """How a hand-written loop would call the model on another batch. None where that cannot be told."""
    if recorded is None:
        if not isinstance(sample.batch, Mapping):
            return None
        named = models.forward_parameters(subject.model) or list(sample.batch)
        return program_for(subject, {key: value for key, value in sample.batch.items() if key in named}, training)
    if recorded.generates:
        return None
    fields, size = dict(recorded.program.fields), recorded.batch_size
    for name, values in fields.items():
        if name in recorded.keys and recorded.keys[name] in sample.fields:
            fields[name] = sample.fields[recorded.keys[name]]
        elif values.shape[:1] == (size,) or name in recorded.program.model_inputs:
            return None  # The loop computes this one from the batch, out of sight.
    program = recorded.program.with_fields(fields)
    if len(sample.rows) != size:  # The ops after the model may have the batch size written into them.
        program = Program(fields, [op for op in program.ops if op.function is None], None, program.training)
    return program
