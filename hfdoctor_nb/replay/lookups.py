"""Which argument of each indexing op is the index, and what range its kernel asserts."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch


class Lookup(NamedTuple):
    op: str
    index: torch.Tensor
    low: int
    high: int
    table: torch.Tensor | None
    ignore: int | None = None


_ALONG_A_DIMENSION = {
    "gather": "gather",
    "index_select": "index_select",
    **dict.fromkeys(["scatter", "scatter_add", "scatter_reduce"], "scatter"),
    **dict.fromkeys(["index_add", "index_copy", "index_reduce", "index_fill"], "index"),
}
_BY_SUBSCRIPT = ("index", "_unsafe_index", "index_put", "_index_put_impl", "_unsafe_index_put")
_BY_ROW = ("embedding", "_embedding_bag", "_embedding_bag_forward_only")
_LOSSES = ("nll_loss_forward", "nll_loss2d_forward")
INDEXING_OPS = frozenset([*_ALONG_A_DIMENSION, *_BY_SUBSCRIPT, *_BY_ROW, *_LOSSES, "take", "multi_margin_loss"])


def lookups_of(name: str, args: tuple) -> list[Lookup]:
    """`name` is an ATen op's, less any final underscore."""
    table = args[0]
    if name in _BY_ROW:
        return [Lookup("embedding", args[1], 0, table.shape[0], table)]
    if name in _LOSSES:
        return [Lookup("cross_entropy", args[1], 0, table.shape[1 if table.dim() > 1 else 0], table, args[4])]
    if name == "multi_margin_loss":
        return [Lookup(name, args[1], 0, table.shape[-1], table)]
    if name == "take":
        return [Lookup("index", args[1], -table.numel(), table.numel(), table)]
    if name in _ALONG_A_DIMENSION:
        size = table.shape[args[1]] if table.dim() else 1
        return [Lookup(_ALONG_A_DIMENSION[name], args[2], -size if name == "index_fill" else 0, size, table)]
    return subscript_lookups(table, args[1])


def subscript_lookups(table: torch.Tensor, indices: Any) -> list[Lookup]:
    """`indices` has an entry for each dimension: a tensor, or None for one that is taken whole."""
    found, dimension = [], 0
    for index in indices:
        if index is not None and index.dtype in (torch.bool, torch.uint8):
            dimension += index.dim()
            continue
        if index is not None and dimension < table.dim():
            found.append(Lookup("index", index, -table.shape[dimension], table.shape[dimension], table))
        dimension += 1
    return found
