"""Small models, and short ways to replay and to diagnose them."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import nn

import hfdoctor
from hfdoctor_nb.replay.outcome import Outcome
from hfdoctor_nb.replay.program import Program
from hfdoctor_nb.replay.weightless import replay

VOCABULARY = 50


class Sketch(nn.Module):
    """A table of 10 rows and a head of 4 classes, used however `body` says."""

    def __init__(self, body: Callable[..., Any]) -> None:
        super().__init__()
        self.table, self.head, self.body = nn.Embedding(10, 8), nn.Linear(8, 4), body

    def forward(self, **fields: torch.Tensor) -> Any:
        return self.body(self, **fields)


def replayed(model: nn.Module, **batch: torch.Tensor) -> Outcome:
    return replay(model, Program.of_batch(model, batch, training=True))


def tiny_llama(**settings: Any) -> Any:
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=VOCABULARY, **sizes, **settings))


def text_batch(field: str | None = None, value: int = 0) -> dict[str, torch.Tensor]:
    """Healthy, or with `value` at row 1, position 5 of `field`."""
    ids = torch.arange(3, 27).reshape(2, 12)
    batch = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids.clone()}
    if field is not None:
        batch[field][1, 5] = value
    return batch


def diagnosis(model: nn.Module, batch: dict[str, torch.Tensor]) -> dict[str, Any]:
    return hfdoctor.diagnose(model, batch=batch).to_dict()


def first_place(report: dict[str, Any]) -> tuple:
    finding = report["findings"][0]
    return finding["code"], *(finding["location"][key] for key in ("field", "batch_row", "position", "value"))
