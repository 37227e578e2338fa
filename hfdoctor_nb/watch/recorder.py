"""Keeping host copies of the last few model calls, before the device can die with them."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from hfdoctor_nb.replay.program import Input, Op, Result
from hfdoctor_nb.subject import models, trainers
from hfdoctor_nb.subject.tensors import Fields, leaves, name_of, on_device, size_in_bytes
from hfdoctor_nb.watch.guard import Guard, Stop
from hfdoctor_nb.watch.loaders import Loaders
from hfdoctor_nb.watch.steps import Generation, Step
from hfdoctor_nb.watch.sweep import nearby_tensors
from hfdoctor_nb.watch.tape import MOST_OPS, Tape
from hfdoctor_nb.watch.twins import Twins, worth_keeping
from hfdoctor_nb.watch.window import Window

MOST_STEPS = 6
MOST_STEP_BYTES = 14 << 20


@dataclass
class _Acquaintance:
    """What is worked out once for each module that is called from outside."""

    is_model: bool
    parameters: list[str]
    calls: int = 0
    cell: int = -1

    def count_call(self) -> int:
        self.calls += 1
        return self.calls


class Recorder:
    def __init__(self, stop: Stop, guarding: Callable[[], bool], safely: Callable[..., Any]) -> None:
        self.twins = Twins()
        self.loaders = Loaders(self.twins)
        self.steps: deque[Step] = deque()
        self._sizes: deque[int] = deque()  # of all steps but the newest, which may still grow
        self.cell = 0
        self._guard, self._guarding = Guard(stop, self.twins.buffer_values), guarding
        self._safely = safely
        self._window = Window(functools.partial(safely, self._before_op))
        self._met: weakref.WeakKeyDictionary[nn.Module, _Acquaintance] = weakref.WeakKeyDictionary()
        self._tape: Tape | None = None
        self._step: Step | None = None  # the one that the tape belongs to
        self._trainer: Any = None  # a weak reference, while a Trainer works on one batch
        self._loss_is_outside = False  # for that Trainer
        self._call: int | None = None  # the running model call's place on the tape
        self._generating: list[Step | None] = []

    def close(self) -> None:
        """The loss is computed, or will not be: stop looking at ops."""
        self._window.close()
        self._tape = self._step = self._trainer = self._call = None

    def end_cell(self) -> None:
        self.close()
        self.loaders.release()
        self._generating.clear()
        self.twins.passenger = None
        self.cell += 1

    def trainer_prepared(self, inputs: Any, trainer: Any, *args: Any) -> None:
        self.close()
        tensors = leaves(inputs)
        if not tensors:
            return
        model = models.unwrap(trainer.model)
        self._meet(model)
        tape, given = Tape(self.twins, model.training), [tensor for _, tensor in tensors]
        copies = [self.twins.values(tensor) for tensor in given]
        # Only a stream that one process hands out to the others arrives without host copies.
        if any(
            copy is None and (on_device(each) and worth_keeping(each)) for copy, each in zip(copies, given, strict=True)
        ):
            fresh = self.twins.fetch(given, []) or {}
            copies = [fresh.get(id(each), copy) for copy, each in zip(copies, given, strict=True)]
        for (path, tensor), copy in zip(tensors, copies, strict=True):
            tape.admit(name_of(path), tensor, copy)
        step = self._begin(model, tape, given, trainer.state.global_step + 1)
        # Preparing may copy every tensor (to "cpu:0" under gloo), and then only the given ones know their rows.
        step.origin = step.origin or next(filter(None, (self.twins.origin(each) for _, each in leaves(args))), None)
        self._trainer = step.trainer = weakref.ref(trainer)
        self._loss_is_outside = trainers.computes_loss_outside_model(trainer)
        if self._loss_is_outside:
            self._window.open()

    def entering(self, module: nn.Module, args: tuple, kwargs: dict) -> bool:
        was_open = self._window.is_open
        self._window.close()
        model = models.unwrap(module)
        met = self._meet(model)
        if self._generating:
            self._generation_pass(model)
        elif not met.is_model and (was_open or next(model.parameters(), None) is None):
            if was_open:  # A loss or a loose head: its ops go on the tape.
                self._window.open()
            return False
        elif self._trainer is not None and self._step is not None and self._step.model() is not model:
            self._call = None  # a teacher or a reference model
        else:
            self._record_call(model, met, args, kwargs)
        return True

    def left(self, module: nn.Module, output: Any) -> None:
        self._window.close()
        if self._generating:
            step = self._generating[-1]
            if output is not None and step is not None and self._is_guarded(step) and _samples(step):
                self._window.open()
        elif self._tape is not None and output is not None and (self._trainer is None or self._loss_is_outside):
            if self._call is not None:
                self._tape.returned(self._call, output)
            self._window.open()
        self._call = None

    def backward(self, loss: torch.Tensor) -> None:
        if self._tape is not None and isinstance(known := self._tape.placeholder(loss), Result):
            self._tape.program.loss = known
        self.close()

    def generation_begins(self, model: Any, *args: Any, **kwargs: Any) -> None:
        self._window.close()
        self._generating.append(None)
        if len(self._generating) > 1:
            return
        prompt = args[0] if args else kwargs.get("inputs")
        given = {getattr(model, "main_input_name", "input_ids"): prompt, **kwargs}
        tensors = {name: each for name, each in given.items() if isinstance(each, torch.Tensor) and name != "inputs"}
        tape, outer = Tape(self.twins, training=False), self._step if self._trainer else None
        fresh = self.twins.fetch(list(tensors.values()), [])
        if fresh is None:
            return
        for name, tensor in tensors.items():
            tape.admit(name, tensor, fresh.get(id(tensor)))
        step = self._begin(model, tape, list(tensors.values()), self._meet(model).count_call())
        settings = {name: each for name, each in kwargs.items() if type(each) in (int, float, bool, str)}
        config = kwargs.get("generation_config") or model.generation_config
        step.generation = Generation({"do_sample": bool(config.do_sample), **settings})
        step.trainer = outer.trainer if outer else None
        self._generating[-1], self._tape, self._step = step, None, None
        if self._is_guarded(step):
            self._guard.check_call(step, step.program.fields)

    def generation_ends(self, *args: Any, **kwargs: Any) -> None:
        self._window.close()
        del self._generating[-1:]

    def _generation_pass(self, model: nn.Module) -> None:
        step = self._generating[-1]
        if step is not None and step.generation is not None and step.model() is model:
            step.generation.calls += 1
            if self._is_guarded(step):
                self._guard.check_length(step)

    def _record_call(self, model: nn.Module, met: _Acquaintance, args: tuple, kwargs: dict) -> None:
        given = kwargs
        if args:
            names = [*met.parameters, *(f"argument {place}" for place in range(len(met.parameters), len(args)))]
            given = {**dict(zip(names, args, strict=False)), **kwargs}
        tensors = [(name_of(path), tensor) for path, tensor in leaves(given)]
        tape, step = self._tape, self._step
        fresh: dict[int, Any] | None = {}
        if self._trainer is None or tape is None or step is None:
            self.close()
            nearby = nearby_tensors()
            fresh = self.twins.fetch([tensor for _, tensor in tensors], [tensor for _, tensor in nearby.values()])
            if fresh is None or not tensors:
                return
            for earlier in self.steps if fresh else ():
                earlier.may_be_in_flight = False
            tape = Tape(self.twins, torch.is_grad_enabled())
            tape.names = {key: name for key, (name, _) in nearby.items()}
            step = self._begin(model, tape, [tensor for _, tensor in tensors], met.count_call())
        copies = fresh or {}
        known = [tape.placeholder(tensor) for _, tensor in tensors]  # One tensor under two names is two fields.
        placed = [
            placeholder or tape.admit(name, tensor, copies.get(id(tensor)))
            for placeholder, (name, tensor) in zip(known, tensors, strict=True)
        ]
        in_order = iter(placed)
        self._call = tape.add(Op(None, *tape.encode((args, kwargs), lambda tensor: next(in_order), strict=False)))
        if self._is_guarded(step):
            inputs: Fields = {}
            for placeholder, (name, _) in zip(placed, tensors, strict=True):
                if isinstance(placeholder, Input):
                    inputs[placeholder.name] = tape.program.fields[placeholder.name]
                elif (derived := tape.on_host(placeholder)) is not None:
                    inputs[name] = derived
            if self._guard.check_call(step, inputs):
                self._window.open()

    def _before_op(self, function: Any, args: tuple, kwargs: dict) -> Callable[[Any], None] | None:
        tape, step = self._tape, self._generating[-1] if self._generating else self._step
        if step is None:
            return None
        if tape is None or self._call is not None:  # sampling, or the inside of a model whose floats are in doubt
            self._guard.check_floats(function, args, kwargs)
            return None
        if len(tape.program.ops) >= MOST_OPS or (op := tape.describe(function, args, kwargs)) is None:
            return None
        number = tape.add(op)
        if self._is_guarded(step):
            self._guard.check_op(step, tape, function, args, kwargs)
        return functools.partial(self._safely, self._after_op, tape, op, number)

    @staticmethod
    def _after_op(tape: Tape, op: Op, number: int, result: Any) -> None:
        if isinstance(op.args[:1] and op.args[0], Input) and tape.take_as_batch(op, result):
            tape.program.ops[number] = Op(_nothing, (), {})
        else:
            tape.returned(number, result)

    def _is_guarded(self, step: Step) -> bool:
        return step.on_device and self._guarding()

    def _begin(self, model: nn.Module, tape: Tape, tensors: list[torch.Tensor], number: int) -> Step:
        placed = any(map(on_device, tensors)) or any(map(on_device, itertools.islice(model.parameters(), 1)))
        origin = next(filter(None, map(self.twins.origin, tensors)), None)
        tape.batch_size = next((tensor.shape[0] for tensor in tensors if tensor.dim()), None)
        step = Step(weakref.ref(model), tape.program, placed, number, self.cell, origin)
        self._tape, self._step = tape, step
        if self.steps:  # The new step has its own share of the memory, so it is not counted here.
            self._sizes.append(size_in_bytes(self.steps[-1].fields))
        while len(self.steps) >= MOST_STEPS or sum(self._sizes) > MOST_STEP_BYTES:
            self.steps.popleft()
            self._sizes.popleft()
        self.steps.append(step)
        return step

    def _meet(self, model: nn.Module) -> _Acquaintance:
        met = self._met.get(model)
        if met is None:
            is_model = models.pretrained_in(model) is not None or bool(models.tables(model))
            met = self._met[model] = _Acquaintance(is_model, models.forward_parameters(model))
        if met.cell != self.cell:
            met.cell, met.calls = self.cell, 0
            self.twins.keep_buffers(model)
        return met


def _samples(step: Step) -> bool:
    return step.generation is not None and step.generation.settings["do_sample"]


def _nothing() -> None:
    """Takes the place of an op that the tape no longer needs."""
