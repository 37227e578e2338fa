"""The few questions that need a model's real weights."""

from __future__ import annotations

import torch
from torch import nn

from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.tensors import device_error


def trainable(model: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in models.unwrap(model).named_parameters() if parameter.requires_grad}


@torch.no_grad()
def first_nan_parameter(model: nn.Module) -> str | None:
    """None too where the weights cannot be read."""
    if device_error(models.device_of(model)) is not None:
        return None
    named = models.unwrap(model).named_parameters()
    readable = ((name, each) for name, each in named if type(each) is nn.Parameter and not each.is_meta)
    return next((name for name, each in readable if each.is_floating_point() and not each.isfinite().all()), None)


def is_in_a_live_graph(parameter: nn.Parameter) -> bool:
    """Whether some variable or traceback still holds a graph that ends in this parameter."""

    def notes() -> dict:  # Those of its gradient accumulator, which lives only as long as a graph holds it.
        return parameter.view_as(parameter).grad_fn.next_functions[0][0].metadata

    if not parameter.requires_grad or type(parameter) is not nn.Parameter:
        return False
    with torch.inference_mode(False), torch.enable_grad():
        notes()["hfdoctor"] = True
        return notes().pop("hfdoctor", False)
