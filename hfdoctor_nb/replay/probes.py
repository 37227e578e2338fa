"""Questions that are answered by how a shadow model's parts are called, and not by any one op."""

from __future__ import annotations

import functools
from contextlib import suppress
from typing import Any

import torch
from torch import nn

from hfdoctor_nb import internals
from hfdoctor_nb.replay.lineage import Sources
from hfdoctor_nb.replay.outcome import Outcome
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.tensors import leaves


def attach_probes(shadow: nn.Module, outcome: Outcome, sources: Sources) -> None:
    for module in shadow.modules():
        if (checkpoint := vars(module).get(internals.CHECKPOINT_FUNCTION)) is not None:
            vars(module)[internals.CHECKPOINT_FUNCTION] = functools.partial(_checkpointed, outcome, module, checkpoint)
    if (pretrained := models.pretrained_in(shadow)) is None:
        return
    pretrained.register_forward_pre_hook(functools.partial(_note_fields, outcome, sources), with_kwargs=True)
    backbone = getattr(pretrained, "base_model", None)
    if backbone is not None and "attention_mask" in (names := models.forward_parameters(backbone)):
        backbone.register_forward_pre_hook(functools.partial(_note_mask, outcome, names), with_kwargs=True)


def _checkpointed(outcome: Outcome, layer: nn.Module, checkpoint: Any, *args: Any, **kwargs: Any) -> Any:
    result = checkpoint(*args, **kwargs)
    if torch.is_grad_enabled() and not any(tensor.requires_grad for _, tensor in leaves(result)):
        inside = getattr(getattr(args[0], "func", args[0]), "__self__", layer)
        outcome.cut_by_checkpoint |= any(parameter.requires_grad for parameter in inside.parameters())
    return result


def _note_fields(outcome: Outcome, sources: Sources, module: nn.Module, args: tuple, kwargs: dict) -> None:
    same = (name for name, value in sources.copies.items() if kwargs.get(name) is value)
    with suppress(internals.MissingName):
        outcome.handed_on |= {name for name in same if not internals.VERSION.of(kwargs[name])}


def _note_mask(outcome: Outcome, names: list[str], module: nn.Module, args: tuple, kwargs: dict) -> None:
    given = {**dict(zip(names, args, strict=False)), **kwargs}
    unmasked = all(given.get(name) is None for name in ("attention_mask", "position_ids", "lengths"))
    outcome.called_without_mask |= unmasked and given.get("input_ids") is not None
