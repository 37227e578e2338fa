"""Running a fix on throwaway copies: a weightless model, a puppet Trainer, and doubles of the rest."""

from __future__ import annotations

import collections
import copy
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader

from hfdoctor_nb import internals
from hfdoctor_nb.fixes.remedy import Remedy, names_read
from hfdoctor_nb.isolation.child import in_child
from hfdoctor_nb.isolation.parts import users_code
from hfdoctor_nb.replay.redirect import Redirect
from hfdoctor_nb.replay.referee import Referee
from hfdoctor_nb.replay.shadow import BufferValues, Shadow
from hfdoctor_nb.replay.tracer import Tracer
from hfdoctor_nb.subject import models, trainers
from hfdoctor_nb.subject.subject import Subject


def rehearse(subject: Subject, remedy: Remedy, buffer_values: BufferValues) -> dict[str, Any]:
    """The namespace as the fix would leave it. Whatever the fix raises is raised."""
    variables = subject.names.variables
    with users_code("a fix"), _no_traces_on_disk():
        doubles = _Doubles(subject, remedy, buffer_values)
        cast = [subject.trainer, subject.model, subject.pipeline, subject.tokenizer, subject.optimizer_as_held]
        cast += [part for split in subject.splits for part in (split.loader, split.dataset)]
        needed = names_read(remedy.code) | {(subject.names.of(each) or "").partition("[")[0] for each in cast}
        namespace = {name: doubles.of(variables[name]) for name in needed & variables.keys()}
        tracer = Tracer(Referee(doubles.shadow.model))
        with ExitStack() as stack:
            if "torch.nn" in remedy.code or not re.search(r"\.(map|filter)\(", remedy.code):  # It would slow those.
                stack.enter_context(Redirect(tracer))
                stack.enter_context(tracer)
            exec(remedy.code, namespace)
    return namespace


class _Doubles:
    def __init__(self, subject: Subject, remedy: Remedy, buffer_values: BufferValues) -> None:
        self.shadow = Shadow(subject.model, buffer_values)
        self._copies_tokenizers = remedy.changes_tokenizer and not in_child()
        self._made: dict[int, Any] = {}

    def of(self, thing: Any) -> Any:
        if id(thing) not in self._made:
            self._made[id(thing)] = self._make(thing)
        return self._made[id(thing)]

    def _make(self, thing: Any) -> Any:
        if isinstance(thing, nn.Module):
            if models.wrapped_in(thing) is None:
                return self.shadow.copy_of(thing)
            wrapper = object.__new__(type(thing))
            children = {name: self.of(child) for name, child in internals.CHILDREN.of(thing).items()}
            vars(wrapper).update({**vars(thing), internals.CHILDREN.name: children})
            return wrapper
        if trainers.is_trainer(thing):
            double = trainers.puppet(thing, self.of(thing.model))
            for name in ("args", "data_collator", "processing_class", "optimizer", "eval_dataset"):
                vars(double)[name] = self.of(vars(thing).get(name))
            return double
        if models.is_a(thing, "PreTrainedTokenizerBase"):
            return copy.deepcopy(thing) if self._copies_tokenizers else thing
        if isinstance(thing, torch.optim.Optimizer):
            return self._optimizer(thing)
        if models.is_a(thing, "PretrainedConfig", "PreTrainedConfig"):
            return self.shadow.copy_of(thing)
        if isinstance(thing, dict):
            return copy.copy(thing)
        if isinstance(thing, torch.amp.GradScaler):
            return trainers.double_of_scaler(thing)
        if isinstance(thing, DataLoader) or _is_holder(thing):
            double = object.__new__(type(thing))
            held = ("tokenizer", "model", "collate_fn", "base_dataloader")
            vars(double).update({name: self.of(each) if name in held else each for name, each in vars(thing).items()})
            return double
        return thing

    def _optimizer(self, optimizer: Any) -> Any:
        double = object.__new__(type(optimizer))
        vars(double).update(vars(optimizer))
        if (inner := trainers.optimizer_inside(optimizer)) is not optimizer:
            double.optimizer = self.of(inner)
            return double
        groups = optimizer.param_groups
        double.param_groups = [{**group, "params": list(map(self.shadow.copy_of, group["params"]))} for group in groups]
        double.state = collections.defaultdict(dict)
        return double


def _is_holder(thing: Any) -> bool:
    """Collators, processors, pipelines and arguments: objects that a fix may set an attribute of."""
    plain = hasattr(thing, "__dict__") and not hasattr(thing, "__code__") and not isinstance(thing, type)
    return (
        plain
        and not hasattr(thing, "__func__")
        and not hasattr(thing, "func")
        and (callable(thing) or models.is_a(thing, "TrainingArguments"))
    )


@contextmanager
def _no_traces_on_disk() -> Iterator[None]:
    """`map` and `filter` would draw progress bars, and leave cache files beside the user's dataset."""
    with ExitStack() as stack:
        if (datasets := sys.modules.get("datasets")) is not None:
            if datasets.is_caching_enabled():
                datasets.disable_caching()
                stack.callback(datasets.enable_caching)
            if datasets.is_progress_bar_enabled():  # datasets 2.14 has only these names, in the singular.
                datasets.disable_progress_bar()
                stack.callback(datasets.enable_progress_bar)
        yield
