"""One recorded call of a model."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch

from hfdoctor_nb.replay.program import Program
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.tensors import Fields
from hfdoctor_nb.watch.twins import Origin


@dataclass
class Generation:
    """A call of `generate`, and how far it has come."""

    settings: dict[str, Any] = field(default_factory=dict)  # its plain keyword arguments
    calls: int = 0

    @property
    def new_tokens(self) -> int:
        """How many generated tokens the model has been given back so far."""
        return max(self.calls - 1, 0)


@dataclass(eq=False)
class Step:
    model: Any  # a weak reference
    recorded: Program
    on_device: bool
    number: int  # counted from 1: a Trainer's global step, or else the calls of this model in this cell
    cell: int
    origin: Origin | None = None
    trainer: Any = None  # a weak reference
    generation: Generation | None = None
    may_be_in_flight: bool = True  # False once the device has answered after it

    @property
    def fields(self) -> Fields:
        return self.recorded.fields

    @property
    def program(self) -> Program:
        """What a weightless replay runs. For `generate`, that is one pass over a sequence of the length reached."""
        model = self.model()
        if self.generation is None or model is None:
            return self.recorded
        fields, added = dict(self.fields), self.generation.new_tokens
        prompt = next(iter(fields.values()), None)
        if prompt is None:
            return self.recorded
        if models.is_encoder_decoder(model):
            start = self.generation.settings.get("decoder_start_token_id")
            start = model.generation_config.decoder_start_token_id if start is None else start
            starts = torch.full((prompt.shape[0], 1), start if isinstance(start, int) else 0)
            fields["decoder_input_ids"] = _extended(fields.get("decoder_input_ids", starts), added, 0)
        else:
            for name, fill in (("input_ids", 0), ("attention_mask", 1), ("token_type_ids", 0)):
                if isinstance(fields.get(name), torch.Tensor):
                    fields[name] = _extended(fields[name], added, fill)
            mask = fields.get("attention_mask")
            if isinstance(mask, torch.Tensor) and not mask.all() and "position_ids" in models.forward_parameters(model):
                fields["position_ids"] = (mask.long().cumsum(-1) - 1).clamp(min=0)
        return Program.of_batch(model, fields, training=False)

    @property
    def real_program(self) -> Program:
        """What a replay with real kernels runs."""
        if self.generation is None:
            return self.recorded
        settings = {name: value for name, value in self.generation.settings.items() if name != "max_length"}
        program = Program.of_batch(self.model(), self.fields, training=False)
        program.ops[0].kwargs.update(settings, max_new_tokens=max(self.generation.calls, 1))
        program.method = "generate"
        return program


def _extended(values: torch.Tensor, added: int, fill: int) -> torch.Tensor:
    return torch.nn.functional.pad(values, (0, added), value=fill)
