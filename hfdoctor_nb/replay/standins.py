"""Made-up values for what only the weights could tell, such as the experts that a router picks."""

from __future__ import annotations

from typing import Any

import torch

from hfdoctor_nb.replay.ghost import Ghost, Layout
from hfdoctor_nb.replay.lineage import Lineage, mark
from hfdoctor_nb.subject.tensors import replace

# A float and an integer for each variant. The first is plausible, and the others lie beyond most thresholds.
VARIANTS = ((0.5, 0), (-0.5, 1), (1e4, 1))


class StandIns:
    """Replays with different `variant`s get different values, so a fault that all meet is not their doing."""

    def __init__(self, variant: int) -> None:
        self._float, self._integer = VARIANTS[variant]
        self.depended_on_variant = False

    def values_for(self, ghost: torch.Tensor, shape: tuple[int, ...] | None = None) -> torch.Tensor:
        self.depended_on_variant = True
        number = self._float if ghost.is_floating_point() else self._integer
        values = torch.full((), number, dtype=ghost.dtype).expand(ghost.shape if shape is None else shape)
        return mark(values, Lineage(guessed=True))

    def integers(self, op: Any, name: str, args: tuple, kwargs: dict, layout: Layout) -> torch.Tensor:
        """A plausible integer or boolean result for an op that read a ghost."""
        result = torch.zeros(layout.shape, dtype=layout.dtype)
        if name in ("topk", "sort", "argsort") and layout.shape:
            place = 2 if name == "topk" else 1
            dim = kwargs.get("dim", args[place] if len(args) > place else -1)
            result.movedim(dim, -1).copy_(torch.arange(layout.shape[dim]))
        elif torch.Tag.pointwise in op.tags or name in ("_to_copy", "all", "any"):
            small = replace(args, Ghost, lambda ghost: self.values_for(ghost, (1,) * ghost.dim()))
            result.copy_(op(*small, **kwargs))
        return mark(result, Lineage(guessed=True))
