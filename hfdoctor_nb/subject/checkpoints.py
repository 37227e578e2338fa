"""What the checkpoint that a model was loaded from says, read from this disk alone."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from torch import nn

from hfdoctor_nb import internals
from hfdoctor_nb.subject import models


def checkpoint_of(model: nn.Module) -> str | None:
    return str(models.setting(model, internals.CHECKPOINT_NAME) or "") or None


def _local_file(checkpoint: str, name: str) -> Path | None:
    if Path(checkpoint).is_dir():
        return path if (path := Path(checkpoint, name)).is_file() else None
    from huggingface_hub import try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(checkpoint, name)
    except ValueError:  # It is no name on the Hub either.
        return None
    return Path(cached) if isinstance(cached, str) else None


def saved_config(checkpoint: str | None) -> dict:
    path = _local_file(checkpoint, "config.json") if checkpoint else None
    return {} if path is None else json.loads(path.read_text(encoding="utf-8"))


def saved_setting(model: nn.Module, name: str) -> Any:
    return saved_config(checkpoint_of(model)).get(name)


def saved_vocabulary_size(model: nn.Module) -> int | None:
    return saved_setting(model, "vocab_size")


def saved_vocabulary(model: nn.Module) -> dict[int, str]:
    """The tokens of the checkpoint's own tokenizer, by id. Empty unless its files are on this disk."""
    checkpoint = checkpoint_of(model)
    if checkpoint and (path := _local_file(checkpoint, "tokenizer.json")):
        from tokenizers import Tokenizer

        return {number: token for token, number in Tokenizer.from_file(str(path)).get_vocab().items()}
    path = _local_file(checkpoint, "vocab.txt") if checkpoint else None
    return dict(enumerate(path.read_text(encoding="utf-8").split("\n"))) if path else {}


def came_with_head(model: nn.Module) -> bool:
    """Whether the checkpoint was saved from this very task, with as many classes."""
    saved = saved_config(checkpoint_of(model))
    classes = len(saved.get("id2label") or range(2))
    same_task = type(models.task_model(model)).__name__ in (saved.get("architectures") or ())
    return same_task and classes == models.setting(model, "num_labels")


def has_local_tokenizer(checkpoint: str) -> bool:
    return any(_local_file(checkpoint, name) for name in ("tokenizer.json", "vocab.txt", "vocab.json"))


def has_local_weights(checkpoint: str) -> bool:
    names = ("model.safetensors", "pytorch_model.bin")
    return any(_local_file(checkpoint, name + ending) for name in names for ending in ("", ".index.json"))
