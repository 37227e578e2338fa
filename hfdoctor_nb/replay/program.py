"""What a replay runs: a model call with the ops around it, or a Trainer's loss on a batch."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import nn

from hfdoctor_nb.replay.ghost import Ghost, Layout, NotReplayable
from hfdoctor_nb.subject import models, trainers
from hfdoctor_nb.subject.tensors import Fields, Path, Spec, leaves, name_of, replace


class Input(NamedTuple):
    """Stands for one of the program's fields."""

    name: str


class Result(NamedTuple):
    """Stands for a tensor that an earlier op returned."""

    op: int
    path: Path


class Op(NamedTuple):
    function: Callable[..., Any] | None  # None is the model
    args: tuple
    kwargs: dict
    line: str | None = None


@dataclass
class Program:
    fields: Fields
    ops: list[Op] = field(default_factory=list)
    loss: Result | None = None  # what the user called `backward` on
    training: bool = False  # whether gradients are on
    method: str = "__call__"

    @classmethod
    def of_batch(cls, model: nn.Module, batch: Any, training: bool) -> Program:
        """The usual call: a mapping goes in by keyword, anything else by position."""
        program = cls({}, training=training)
        if isinstance(batch, Mapping):
            program.ops.append(Op(None, (), {key: program._admit(key, value) for key, value in batch.items()}))
        else:
            values = list(batch) if isinstance(batch, list | tuple) else [batch]
            names = models.forward_parameters(model) + [f"argument {number}" for number in range(len(values))]
            program.ops.append(Op(None, tuple(map(program._admit, names, values)), {}))
        return program

    def _admit(self, name: str, value: Any) -> Any:
        if isinstance(value, Spec):
            self.fields[name] = value
            return Input(name)
        names = {id(tensor): name_of(path) for path, tensor in leaves(value, (name,))}
        self.fields.update({names[id(tensor)]: tensor for _, tensor in leaves(value)})
        return replace(value, torch.Tensor, lambda tensor: Input(names[id(tensor)]))

    def plain(self) -> Program:
        """Without any Trainer."""
        return Program(self.fields, self.ops, self.loss, self.training, self.method)

    def with_fields(self, fields: Fields) -> Program:
        return dataclasses.replace(self, fields=fields)

    @property
    def model_inputs(self) -> list[str]:
        """The fields that the model itself receives."""
        calls = [(op.args, op.kwargs) for op in self.ops if op.function is None]
        return [each.name for each in placeholders_in(calls) if isinstance(each, Input)]

    def run(self, model: nn.Module, stage: Stage) -> Any:
        """Returns the loss, or None if there is none."""
        results: dict[Result, Any] = {}
        loss = None

        def resolve(value: Any) -> Any:
            if isinstance(value, Spec):
                return stage.blank(value)
            return stage.fields[value.name] if isinstance(value, Input) else results[value]

        for number, op in enumerate(self.ops):
            if any(isinstance(each, Result) and each not in results for each in placeholders_in((op.args, op.kwargs))):
                continue
            args, kwargs = replace((op.args, op.kwargs), (Input, Result, Spec), resolve)
            stage.at_line(op.line)
            if op.function is None:
                loss = _loss_in(output := getattr(model, self.method)(*args, **kwargs))
            else:
                try:
                    output = op.function(*args, **kwargs)
                except NotReplayable:
                    continue
            results.update({Result(number, path): tensor for path, tensor in leaves(output)})
        return loss if self.loss is None else results.get(self.loss)


@dataclass
class TrainerProgram(Program):
    """The Trainer's own `compute_loss`, for a batch that has not run yet."""

    trainer: Any = None

    def run(self, model: nn.Module, stage: Stage) -> Any:
        double = trainers.puppet(self.trainer, model)
        for name, value in vars(double).items():
            if isinstance(value, nn.Module) and value is not model:
                vars(double)[name] = stage.copy_of(value)
        inputs = replace(self.ops[0].kwargs, Input, lambda each: stage.fields[each.name])
        if not self.training and not any(name in inputs for name in double.label_names):
            return _loss_in(model(**inputs))
        # SFTTrainer's fused loss checks no label. The plain one shows what a label should have been.
        plain = models.is_a(double, "SFTTrainer") and not trainers.overrides(double, "compute_loss")
        owner: Any = (
            next(base for base in type(double).__mro__ if base.__name__ == "Trainer") if plain else type(double)
        )
        if trainers.wraps_in_data_parallel(self.trainer):
            model = double.model_wrapped = _in_data_parallel(model)
        return owner.compute_loss(double, model, inputs)


def _in_data_parallel(model: nn.Module) -> nn.Module:
    """The wrapper as it is built where there is no device. It hides the model's attributes, and calls it whole."""
    wrapper = nn.DataParallel.__new__(nn.DataParallel)
    nn.Module.__init__(wrapper)
    wrapper.module, wrapper.device_ids = model, []
    return wrapper.train(model.training)


@dataclass
class Stage:
    """What a program needs from whichever replay runs it."""

    fields: Fields
    blank: Callable[[Spec], torch.Tensor]
    at_line: Callable[[str | None], None] = lambda line: None
    copy_of: Callable[[Any], Any] = lambda value: value


def ghost_for(spec: Spec) -> torch.Tensor:
    return Ghost(Layout(spec.shape, spec.dtype)).requires_grad_(spec.requires_grad)


def placeholders_in(value: Any) -> Iterable[Input | Result]:
    found: list[Input | Result] = []
    replace(value, (Input, Result), found.append)
    return found


def _loss_in(output: Any) -> torch.Tensor | None:
    if isinstance(output, Mapping):
        return output.get("loss")
    first = output[0] if isinstance(output, tuple) and output else output
    return first if isinstance(first, torch.Tensor) and first.dim() == 0 else None
