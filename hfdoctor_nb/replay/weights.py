"""Giving real weights to a model that arrived in the replay's process without any."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import nn

from hfdoctor_nb import internals
from hfdoctor_nb.subject import models

_PEFT_INFIX = re.compile(r"\.(base_layer|original_module|modules_to_save\.\w+)(?=\.)")


def blank_tensor(shape: tuple[int, ...], dtype: torch.dtype, is_parameter: bool) -> torch.Tensor:
    if is_parameter:
        return nn.Parameter(torch.empty(shape, dtype=dtype), requires_grad=False)
    return torch.ones(shape, dtype=dtype)


def named_tensors(model: nn.Module) -> dict[str, torch.Tensor]:
    return {**dict(model.named_parameters()), **dict(model.named_buffers())}


@torch.no_grad()
def fill(model: nn.Module, folder: Path) -> str:
    """Use the live weights if they came along, else the checkpoint's, else fresh ones. Says which it was."""
    tensors = named_tensors(model)
    if shards := list(folder.glob("*.safetensors")):
        for shard in shards:
            with safe_open(shard, "pt") as file:
                for name in tensors.keys() & file.keys():
                    tensors[name].data = file.get_tensor(name)
        return "the live weights"
    filled: set[int] = set()
    checkpoints = [_fill_pretrained(part, filled) for part in _pretrained_parts(model)]
    for module in model.modules():
        own = [parameter for parameter in module.parameters(recurse=False) if id(parameter) not in filled]
        for parameter in own:
            parameter.normal_(std=0.02)
        if own and len(own) == len(list(module.parameters(recurse=False))) and hasattr(module, "reset_parameters"):
            module.reset_parameters()
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            parameter.zero_()
    if named := [checkpoint for checkpoint in checkpoints if checkpoint]:
        return f"the weights of the checkpoint {named[0]}, not the live ones"
    return "fresh random weights, not the live ones"


def _pretrained_parts(module: nn.Module) -> list[Any]:
    if models.is_a(module, "PreTrainedModel"):
        return [module]
    return [part for child in module.children() for part in _pretrained_parts(child)]


def _fill_pretrained(part: Any, filled: set[int]) -> str | None:
    checkpoint = getattr(part.config, internals.CHECKPOINT_NAME, None) or None
    vars(part.config).pop("quantization_config", None)
    try:
        options = {"config": part.config, "local_files_only": True, "ignore_mismatched_sizes": True}
        fresh = type(part).from_pretrained(checkpoint, torch_dtype=part.dtype, **options)
    except Exception:  # There is no checkpoint, or it is not on this disk.
        fresh, checkpoint = type(part)(part.config), None
    source = {**dict(fresh.named_parameters(remove_duplicate=False)), **dict(fresh.named_buffers())}
    for name, tensor in named_tensors(part).items():
        values = source.get(_PEFT_INFIX.sub("", name))
        if values is not None and values.shape == tensor.shape:
            tensor.data = values.detach().to(tensor.dtype)
            filled.add(id(tensor))
    return checkpoint
