"""Stopping a batch that would kill the device. A screen on the host picks suspects, and only proof stops one."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from hfdoctor_nb.replay.program import Program
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.tensors import Fields, is_float, is_integer, is_within, on_device, outside
from hfdoctor_nb.watch import screens
from hfdoctor_nb.watch.bounds import Bounds
from hfdoctor_nb.watch.steps import Step
from hfdoctor_nb.watch.tape import Tape

if TYPE_CHECKING:
    from hfdoctor_nb.replay.outcome import Outcome
    from hfdoctor_nb.replay.shadow import BufferValues

# Raises BatchError. It gets the replay if there was one, and the op whose floats were refused if any.
Stop = Callable[["Outcome | None", "str | None"], None]


class Guard:
    def __init__(self, stop: Stop, buffer_values: BufferValues) -> None:
        self._stop, self._buffer_values = stop, buffer_values
        self._bounds: weakref.WeakKeyDictionary[nn.Module, Bounds] = weakref.WeakKeyDictionary()

    def bounds_of(self, model: nn.Module) -> Bounds:
        bounds = self._bounds.get(model)
        if bounds is None or not bounds.is_current(model):
            bounds = self._bounds[model] = Bounds(model)
        return bounds

    def check_call(self, step: Step, inputs: Fields) -> bool:
        """Returns whether the ops inside the model need their floats checked."""
        model = step.model()
        bounds = self.bounds_of(model)
        if bounds.suspects(model, inputs):
            self._judge(step, step.program, inputs, bounds)
        return bounds.needs_float_check(inputs)

    def check_length(self, step: Step) -> None:
        """Before each pass of `generate`. One that ends early at an end-of-text token is never stopped."""
        model, prompt = step.model(), step.fields.get("input_ids")
        assert step.generation is not None
        paired = models.is_encoder_decoder(model)
        given = step.fields.get("decoder_input_ids") if paired else prompt
        length = (1 if given is None else given.shape[-1]) + step.generation.new_tokens
        if length > (bounds := self.bounds_of(model)).capacity(paired):
            program = step.program
            self._judge(step, program, program.fields, bounds)

    def _judge(self, step: Step, program: Program, inputs: Fields, bounds: Bounds) -> None:
        from hfdoctor_nb.replay.weightless import replay  # Most runs never need it, and loading must be quick.

        outcome = replay(step.model(), program, self._buffer_values)
        if outcome.faults:
            self._stop(outcome, None)
        bounds.clear(inputs, outcome)

    def check_op(self, step: Step, tape: Tape, function: Any, args: tuple, kwargs: dict) -> None:
        """An op outside the model. The device's own copy of a suspect index settles it."""
        for lookup in screens.lookups_in(function, args, kwargs):
            index, span = lookup.index, (lookup.low, lookup.high, lookup.ignore)
            if not is_integer(index) or not on_device(index):
                continue
            values = tape.on_host(tape.placeholder(index))
            if values is None or is_within(array := values.numpy(), lookup.low, lookup.high):
                continue
            if outside(array, *span).any() and outside(index, *span).any():
                self._stop(None, None)
        if function in screens.CHECKS_FLOATS and self._doubts(step, tape, function, args):
            self.check_floats(function, args, kwargs)

    def check_floats(self, function: Any, args: tuple, kwargs: dict) -> None:
        if function in screens.CHECKS_FLOATS and (op := screens.refused_probabilities(function, args, kwargs)):
            self._stop(None, op)

    @staticmethod
    def _doubts(step: Step, tape: Tape, function: Any, args: tuple) -> bool:
        """Reading floats costs a synchronisation, so a loss is read only where the host sees a reason."""
        if function in screens.SAMPLERS or len(args) < 2 or not on_device(args[0]):
            return False
        target: torch.Tensor | None = tape.on_host(tape.placeholder(args[1]))
        if target is not None and not ((target >= 0) & (target <= 1)).all():
            return True
        has_nan = any(is_float(values) and not values.isfinite().all() for values in step.fields.values())
        return has_nan or screens.comes_from_a_linear_layer(args[0])
