"""The guard's screen for ops outside the model, such as a hand-written loss."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F

from hfdoctor_nb.replay.lookups import Lookup, subscript_lookups

_GATHERS = (torch.gather, torch.Tensor.gather, torch.index_select, torch.Tensor.index_select)
_SCATTERS = (torch.scatter, torch.Tensor.scatter, torch.Tensor.scatter_, torch.Tensor.scatter_add_)
_ALONG_A_DIMENSION = frozenset(_GATHERS + _SCATTERS)
_SUBSCRIPTS = frozenset({torch.Tensor.__getitem__, torch.Tensor.__setitem__})
SAMPLERS = frozenset({torch.multinomial, torch.Tensor.multinomial})
CHECKS_FLOATS = SAMPLERS | {F.binary_cross_entropy}
_PASSES_VALUES_ON = ("View", "Squeeze", "Unsqueeze", "Select", "Slice", "ToCopy", "Clone", "Reshape", "UnsafeView")


def lookups_in(function: Any, args: tuple, kwargs: dict) -> Iterator[Lookup]:
    """The indices of a torch call, with their ranges. Their values are still on the device."""
    if function is F.cross_entropy or function is F.nll_loss:
        logits, target = _first(args, kwargs, "input", "target")
        classes = logits.shape[1 if logits.dim() > 1 else 0]
        yield Lookup("cross_entropy", target, 0, classes, None, kwargs.get("ignore_index", -100))
    elif function in _ALONG_A_DIMENSION:
        table, dim, index = _first(args, kwargs, "input", "dim", "index")
        yield Lookup("gather", index, 0, table.shape[dim] if table.dim() else 1, None)
    elif function is F.one_hot:
        index, classes = _first(args, {"num_classes": -1, **kwargs}, "input", "num_classes")
        yield Lookup("one_hot", index, 0, classes if classes >= 0 else 1 << 62, None)
    elif function is F.embedding:
        index, table = _first(args, kwargs, "input", "weight")
        yield Lookup("embedding", index, 0, table.shape[0], None)
    elif function in _SUBSCRIPTS:
        parts = args[1] if type(args[1]) is tuple else (args[1],)
        if not any(part is ... for part in parts):
            indices = [part if isinstance(part, torch.Tensor) else None for part in parts if part is not None]
            yield from subscript_lookups(args[0], indices)


def _first(args: tuple, kwargs: dict, *names: str) -> list[Any]:
    return [args[place] if place < len(args) else kwargs[name] for place, name in enumerate(names)]


def comes_from_a_linear_layer(values: torch.Tensor) -> bool:
    node = values.grad_fn
    while node is not None and type(node).__name__.startswith(_PASSES_VALUES_ON):
        node = node.next_functions[0][0]
    return type(node).__name__.startswith(("Addmm", "Mm", "Add", "Linear"))


def refused_probabilities(function: Any, args: tuple, kwargs: dict) -> str | None:
    """The op's name if its kernel would assert. This reads the device once."""
    if function in SAMPLERS:
        weights = _first(args, kwargs, "input")[0].detach()
        valid = (weights >= 0).all() & weights.isfinite().all() & (weights.sum(-1) > 0).all()
        return None if valid else "multinomial"
    pair = (each.detach() for each in _first(args, kwargs, "input", "target"))
    valid_input, valid_target = torch.stack([((each >= 0) & (each <= 1)).all() for each in pair]).tolist()
    return "bce" if not valid_input else None if valid_target else "bce_target"
