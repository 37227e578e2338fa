"""One batch, and what came of replaying it."""

from __future__ import annotations

import bisect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from hfdoctor_nb.replay.outcome import Outcome
from hfdoctor_nb.replay.program import Program, StepProgram
from hfdoctor_nb.scan.reader import Sample
from hfdoctor_nb.subject import models, packing
from hfdoctor_nb.subject.protocols import Model
from hfdoctor_nb.subject.splits import Split
from hfdoctor_nb.subject.subject import Subject
from hfdoctor_nb.subject.tensors import Fields, is_integer, replace
from hfdoctor_nb.watch.loaders import is_cut_from
from hfdoctor_nb.watch.steps import Generation, Step


@dataclass(frozen=True, eq=False)
class Trial:
    model: Model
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
    def generation(self) -> Generation | None:
        return self.step.generation if self.step is not None else None

    @property
    def given_fields(self) -> Fields:
        """Without the positions that a replay adds for a cache or for generated tokens."""
        step = self.step
        return step.fields if step is not None and (step.generation is not None or step.cached) else self.fields

    @property
    def real_program(self) -> Program:
        """What a replay with real kernels runs. No trainer goes to that process."""
        step = self.step
        by_trainer = isinstance(self.program, StepProgram)
        return step.real_program if step is not None and (step.generation or by_trainer) else self.program.plain()

    def integers(self, name: str, dimensions: int = 2) -> torch.Tensor | None:
        """Only what the user gave: a replay's filler is no data."""
        values = self.given_fields.get(name)
        return values if is_integer(values) and values.dim() == dimensions else None

    @property
    def attended(self) -> torch.Tensor | None:
        return self.attended_in("")

    def attended_in(self, prefix: str) -> torch.Tensor | None:
        """The attention mask of the text with this prefix, as booleans, if it lines up with the ids."""
        ids, mask = self.integers(f"{prefix}input_ids"), self.integers(f"{prefix}attention_mask")
        return mask != 0 if ids is not None and mask is not None and mask.shape == ids.shape else None

    def key_of(self, name: str) -> str:
        return self.keys.get(name, name)

    @property
    def batch_rows(self) -> tuple[int, ...] | None:
        """The dataset's row behind each row of the batch."""
        return self.split.rows_of_batch(self.rows) if self.split is not None and self.rows else self.rows

    def dataset_row(self, batch_row: int | None, position: int | None = None) -> int | None:
        rows, starts = self.batch_rows, packing.text_starts(self.given_fields)
        if rows and batch_row is not None and starts is not None and len(starts) == 1 < len(rows):
            owners = packing.owners(starts[0], rows, self.split)
            return None if position is None else owners[bisect.bisect_right(starts[0], position) - 1]
        return rows[batch_row] if rows and batch_row is not None and batch_row < len(rows) else None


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


def program_for(subject: Subject, batch: Any, split: str) -> Program:
    """The trainer's own step, or else the usual call."""
    batch = replace(batch, torch.Tensor, torch.Tensor.detach)
    if subject.adapter.runs_step:
        return StepProgram.of_step(subject.adapter, batch, split)
    return Program.of_batch(subject.model, batch, split == "train")


@dataclass(frozen=True)
class LoopPattern:
    """One recorded pass of a hand-written loop, as a pattern for other batches."""

    program: Program
    keys: dict[str, str]
    batch_size: int
    generates: bool

    @classmethod
    def of(cls, trial: Trial) -> LoopPattern:
        return cls(trial.program, trial.keys, len(trial.rows or ()), trial.generation is not None)


def loop_program_for(subject: Subject, sample: Sample, recorded: LoopPattern | None) -> Program | None:
    """How a hand-written loop would call the model on another batch. None where that cannot be told."""
    if recorded is None:
        if not isinstance(sample.batch, Mapping) or not subject.adapter.is_understood:
            return None
        named = models.forward_parameters(subject.model) or list(sample.batch)
        return program_for(
            subject, {key: sample.batch[key] for key in sample.batch if key in named}, sample.split.stage
        )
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
