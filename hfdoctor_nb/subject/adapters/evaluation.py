"""A Trainer's evaluation, with stand-ins that are shaped and padded as the model's predictions will be."""

from __future__ import annotations

import functools
import math
import os
import time
from collections.abc import Callable
from typing import Any

import torch

from hfdoctor_nb.errors import CannotCheck
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.adapters.base import Rehearsal, RehearsalTools
from hfdoctor_nb.subject.reach import is_users
from hfdoctor_nb.subject.splits import Split
from hfdoctor_nb.subject.tensors import IGNORE_INDEX, is_float, is_integer, leaves, replace

MOST_VALUES = 1 << 24
MOST_ROWS = 2048
TIME_SHARE = 0.2
MOST_FLOATS_KEPT = 1 << 10  # of a row's input


def evaluation(trainer: Any, step: Callable[..., Any], split: Split, tools: RehearsalTools) -> Rehearsal:
    """One run with the right answers and one with wrong ones. `step` is the trainer's `prediction_step`."""
    if split.size is None:
        raise CannotCheck("the eval data is a stream")
    generates = getattr(trainer.args, "predict_with_generate", False)
    first = tools.batch_of(range(min(split.batch_size, split.size)))[1]
    _, scores, labels = (None, (), first.get("labels")) if generates else tools.weightless(step, first)
    if trainer.compute_metrics is None or scores is None or labels is None:
        return Rehearsal()
    if trainer.args.batch_eval_metrics:
        raise CannotCheck("it is called for each batch")
    if any(not isinstance(part, torch.Tensor) for part in _parts(scores)):
        raise CannotCheck("the model returns more than tensors")
    inputs = [_main_input(trainer)] if "inputs" in trainer.args.include_for_metrics else []

    def values_in_row(batch: Any) -> int:
        given = sum(batch[name][0].numel() for name in inputs if name in batch)
        return given + _values_in_row(trainer, scores, first, batch)

    batches, rows = _batches(split, tools, values_in_row, [*trainer.label_names, *inputs])
    predict = functools.partial(_scored, trainer, scores, first)
    if generates:
        predict = functools.partial(_generated, trainer)
    runs = [functools.partial(_evaluate, trainer, batches, predict, is_right) for is_right in (True, False)]
    return Rehearsal(runs, rows == split.size)


def _main_input(trainer: Any) -> str:
    return getattr(trainer.model, "main_input_name", "input_ids")


def _parts(value: Any) -> list[Any]:
    return [part for item in value for part in _parts(item)] if isinstance(value, tuple | list) else [value]


def _batches(
    split: Split, tools: RehearsalTools, values_in_row: Callable[[Any], int], needed: list[str]
) -> tuple[list[Any], int]:
    """As many as are cheap, and their number of rows. All are padded to the longest in the end."""
    size, batches, rows, widest, started = split.size or 0, [], 0, 1, time.monotonic()
    stride = split.batch_size * math.ceil(size / MOST_ROWS)  # Sorted data has some classes only at its end.
    for start in range(0, size, stride):
        numbers = range(start, min(start + split.batch_size, size))
        examples, batch = tools.batch_of(numbers)
        widest = max(widest, values_in_row(batch))
        if (room := MOST_VALUES // widest - rows) > 0:
            examples, batch = (examples, batch) if room >= len(examples) else tools.batch_of(numbers[:room])
            batches.append({name: value if name in needed else _hollow(value) for name, value in batch.items()})
            rows += len(examples)
        if room <= len(numbers) or time.monotonic() - started > TIME_SHARE * tools.seconds:
            break
    if not batches:
        raise CannotCheck("one row of predictions is too large to stand in for")
    return batches, rows


def _hollow(value: Any) -> Any:
    """Of pictures and sounds only the shape is needed."""
    is_large = is_float(value) and math.prod(value.shape[1:]) > MOST_FLOATS_KEPT
    return value.new_zeros(()).expand(value.shape) if is_large else value


def _values_in_row(trainer: Any, scores: Any, first: Any, batch: Any) -> int:
    return sum(math.prod(_shape_for(trainer, like, first, batch)[1:]) for _, like in leaves(scores))


def _shape_for(trainer: Any, like: torch.Tensor, first: Any, batch: Any) -> list[int]:
    """`like` came from the batch `first`. Its length follows the labels', or else the inputs'."""
    sequences = [name for name in (*trainer.label_names, "input_ids") if name in first and first[name].dim() > 1]
    shape, has_length = list(like.shape), like.dim() > 2 or (like.dim() == 2 and len(trainer.label_names) > 1)
    if has_length and (name := next((name for name in sequences if first[name].shape[1] == shape[1]), None)):
        shape[1] = batch[name].shape[1]
    return shape


def _evaluate(trainer: Any, batches: list[Any], predict: Callable[[Any, Any, bool], Any], is_right: bool) -> None:
    from transformers import EvalPrediction, TrainerState
    from transformers.trainer_pt_utils import EvalLoopContainer
    from transformers.trainer_utils import denumpify_detensorize

    args, names = trainer.args, trainer.label_names or ["labels"]
    included = {"inputs": "inputs" in args.include_for_metrics, "losses": "loss" in args.include_for_metrics}
    wanted = ["predictions", "label_ids", *filter(included.get, included)]
    gathered = {name: EvalLoopContainer(args.eval_do_concat_batches, padding_index=IGNORE_INDEX) for name in wanted}
    for batch in batches:
        labels = tuple(batch[name] for name in names) if names[1:] else batch[names[0]]
        predictions = predict(batch, labels, is_right)
        if trainer.preprocess_logits_for_metrics is not None:
            predictions = trainer.preprocess_logits_for_metrics(predictions, labels)
        inputs = batch.get(_main_input(trainer))
        made = {
            "predictions": predictions,
            "label_ids": labels,
            "inputs": inputs,
            "losses": torch.ones(len(batch[names[0]])),
        }
        for name, container in gathered.items():
            container.add(made[name])
    metrics = trainer.compute_metrics(EvalPrediction(**{name: part.get_arrays() for name, part in gathered.items()}))
    metrics["eval_loss"] = 0.0  # as the Trainer does, which refuses anything but a dict
    saves_them = args.eval_strategy != "no" and args.save_strategy != "no"
    if saves_them and not is_users(type(trainer).log):
        TrainerState(log_history=[denumpify_detensorize(metrics)]).save_to_json(os.devnull)


def _scored(trainer: Any, scores: Any, first: Any, batch: Any, labels: Any, is_right: bool) -> Any:
    rows = len(leaves(labels)[0][1])

    def stand_in(like: torch.Tensor) -> torch.Tensor:
        shape = [rows, *_shape_for(trainer, like, first, batch)[1:]] if like.dim() else []
        if not like.is_floating_point():
            return torch.zeros(shape, dtype=like.dtype)
        values = torch.randn(shape)
        return _pointing_at(labels, values) if is_right and isinstance(labels, torch.Tensor) else values

    return replace(scores, torch.Tensor, stand_in)


def _pointing_at(labels: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    if is_integer(labels) and labels.shape == scores.shape[:-1] and scores.shape[-1] > 1:
        return scores.scatter(-1, labels.long().clamp(0, scores.shape[-1] - 1).unsqueeze(-1), 10.0)
    if labels.numel() == math.prod(scores.shape):
        values = labels.float().reshape(scores.shape)
        return 20 * values - 10 if bool(((values == 0) | (values == 1)).all()) else values
    return scores


def _generated(trainer: Any, batch: Any, labels: torch.Tensor, is_right: bool) -> torch.Tensor:
    """The right answers end where the labels do, so batches differ in length. The wrong ones never end."""
    config, tokenizer = models.task_model(trainer.model).generation_config, trainer.processing_class
    pad = getattr(tokenizer, "pad_token_id", None) or config.pad_token_id or 0
    longest = trainer.args.generation_max_length or config.max_length or 20
    tokens = labels.masked_fill(labels == IGNORE_INDEX, pad)[:, :longest]
    return tokens if is_right else tokens[:, :1].expand(-1, longest).clone()
