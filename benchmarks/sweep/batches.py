"""A healthy batch for each task, found by trying the usual shapes on the real CPU kernels."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from benchmarks.sweep.tiny import CLASSES, FIRST_WORD, VOCABULARY

ROWS = 3
LENGTH = 24
PADDING = 3
Batch = dict[str, torch.Tensor]


@dataclass
class Specimen:
    model: Any
    task: str
    media: Batch = field(default_factory=dict)
    image_tokens: int = 0

    @property
    def text_config(self) -> Any:
        return getattr(self.model.config, "text_config", None) or self.model.config

    @property
    def has_classes(self) -> bool:
        return self.task.endswith("classification")

    def batch(self, length: int = LENGTH, full_row: int = 0) -> Batch:
        """One row has `length` tokens. The others are shorter than usual, and padded."""
        generator = torch.Generator().manual_seed(0)
        words = torch.randint(FIRST_WORD, VOCABULARY, (ROWS, length), generator=generator)
        lengths = torch.tensor([length if row == full_row else LENGTH - PADDING for row in range(ROWS)])
        attended = torch.arange(length) < lengths[:, None]
        if self.task == "image classification":
            return {**self.media, "labels": torch.arange(ROWS)}
        if self.task == "speech seq2seq":
            return {**self.media, "labels": words.masked_fill(~attended, -100)}
        ids = words.masked_fill(~attended, getattr(self.text_config, "pad_token_id", None) or 0)
        if isinstance(end := getattr(self.text_config, "eos_token_id", None), int) and end >= 0:
            ids[torch.arange(ROWS), lengths - 1] = end
        labels = (words % CLASSES if self.has_classes else ids).masked_fill(~attended, -100)
        if self.image_tokens:
            ids[:, 1 : 1 + self.image_tokens] = self.model.config.image_token_id
            labels[:, : 1 + self.image_tokens] = -100
        if self.task == "sequence classification":
            labels = torch.arange(ROWS)
        batch = {**self.media, "input_ids": ids, "attention_mask": attended.long(), "labels": labels}
        accepted = inspect.signature(self.model.forward).parameters
        if "token_type_ids" in accepted:
            batch["token_type_ids"] = torch.zeros_like(ids)
        if "bbox" in accepted:
            batch["bbox"] = torch.tensor([1, 1, 2, 2]).repeat(ROWS, length, 1)
        return batch

    def error_on(self, batch: Batch) -> Exception | None:
        """What the real kernels raise. This is the truth that hfdoctor is scored against."""
        try:
            with torch.no_grad():
                self.model(**{name: values.clone() for name, values in batch.items()})
        except Exception as error:
            return error.with_traceback(None)
        return None


def specimens(model: Any, task: str) -> Iterator[Specimen]:
    config = model.config
    if task == "speech seq2seq":
        bins = next((getattr(config, name) for name in _FEATURE_SETTINGS if hasattr(config, name)), 80)
        frames = 2 * getattr(config, "max_source_positions", 32)
        shapes = [(8000,)] if model.main_input_name == "input_values" else [(bins, frames), (32, bins)]
        name = "input_values" if model.main_input_name == "input_values" else "input_features"
        yield from (Specimen(model, task, {name: _noise(*shape)}) for shape in shapes)
    elif task in ("image classification", "vision-language"):
        vision = getattr(config, "vision_config", config)
        size = getattr(vision, "image_size", None) or 64
        for side in (64, size if isinstance(size, int) else size[0]):
            pixels = {"pixel_values": _noise(getattr(vision, "num_channels", 3), side, side)}
            patches = (side // vision.patch_size) ** 2 if task == "vision-language" else 0
            yield from (Specimen(model, task, pixels, tokens) for tokens in dict.fromkeys([patches, patches // 4]))
    else:
        yield Specimen(model, task)


_FEATURE_SETTINGS = ("num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim")


def _noise(*shape: int) -> torch.Tensor:
    return torch.randn(ROWS, *shape, generator=torch.Generator().manual_seed(0))
