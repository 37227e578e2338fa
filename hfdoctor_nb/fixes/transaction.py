"""Applying a fix so that a failure halfway leaves things as they were."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from hfdoctor_nb import internals
from hfdoctor_nb.subject import models, trainers
from hfdoctor_nb.subject.subject import Subject

_REGISTRIES = (internals.CHILDREN, internals.PARAMETERS, internals.BUFFERS, internals.FORWARD_HOOKS)


@contextmanager
def transaction(subject: Subject, namespace: dict[str, Any]) -> Iterator[None]:
    """No weight is copied: a fix rebinds attributes and `.data`, and those bindings are what is put back."""
    with ExitStack() as undo:
        for restore in _restorers(subject, namespace):
            undo.callback(restore)
        yield
        undo.pop_all()


def _restorers(subject: Subject, namespace: dict[str, Any]) -> Iterator[Callable[[], Any]]:
    holders = [subject.trainer, subject.pipeline, getattr(subject.trainer, "args", None)]
    holders += [part for split in subject.splits for part in (split.loader, split.collator)]
    holders += [getattr(split.loader, "base_dataloader", None) for split in subject.splits]
    mappings = [
        namespace,
        *(each for each in subject.names.variables.values() if models.is_a(each, "DatasetDict", "dict")),
    ]
    mappings += [each for each in [getattr(subject.trainer, "eval_dataset", None)] if isinstance(each, dict)]
    for module in subject.model.modules() if subject.model is not None else ():
        holders += [module, vars(module).get("config"), vars(module).get("generation_config")]
        mappings += [registry.of(module) for registry in _REGISTRIES]
        mappings += [vars(config) for config in vars(module).get("peft_config", {}).values()]
    if (optimizer := trainers.optimizer_inside(subject.optimizer)) is not None:
        mappings += [optimizer.state, *optimizer.param_groups]
        for group in optimizer.param_groups:
            yield functools.partial(group["params"].__setitem__, slice(None), list(group["params"]))
    mappings += [vars(each) for each in holders if isinstance(getattr(each, "__dict__", None), dict)]
    for mapping in {id(each): each for each in mappings}.values():
        yield functools.partial(_refill, mapping, dict(mapping))
    if subject.tokenizer is not None:
        yield functools.partial(_refill, vars(subject.tokenizer), vars(copy.deepcopy(subject.tokenizer)))
    for parameter in subject.model.parameters() if subject.model is not None else ():
        yield functools.partial(_restore, parameter, parameter.data, parameter.grad, parameter.requires_grad)


def _refill(mapping: dict, contents: dict) -> None:
    for key in [key for key in mapping if key not in contents]:
        del mapping[key]
    for key, value in contents.items():
        if key not in mapping or mapping[key] is not value:
            mapping[key] = value


def _restore(parameter: nn.Parameter, data: torch.Tensor, gradient: torch.Tensor | None, trainable: bool) -> None:
    parameter.grad, parameter.data = None, data
    parameter.requires_grad, parameter.grad = trainable, gradient
