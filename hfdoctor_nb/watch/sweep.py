"""Finding the tensors that the code around a model call holds, since its loss may use them."""

from __future__ import annotations

import sys
from collections import UserDict
from typing import Any

import torch

from hfdoctor_nb.subject.reach import is_users_file

USER_FRAMES = 2
MOST_FRAMES = 24
MOST_ITEMS = 12
_CONTAINERS = (dict, list, tuple, UserDict)


def nearby_tensors() -> dict[int, tuple[str, torch.Tensor]]:
    """By id, with the name that the user's code has for each. A key wins over a variable, a variable over a place."""
    found: dict[int, tuple[int, str, torch.Tensor]] = {}
    frame: Any = sys._getframe(1)
    left = USER_FRAMES
    for _ in range(MOST_FRAMES):
        if frame is None or not left:
            break
        if is_users_file(frame.f_code.co_filename):
            variables = frame.f_locals
            _collect(variables, found)
            left = 0 if variables is frame.f_globals else left - 1
            # Before Python 3.13 this is a snapshot, which would keep the last step's activations alive.
            if type(variables) is dict and frame.f_code.co_flags & 1 and sys.getrefcount(variables) <= 3:
                variables.clear()
        frame = frame.f_back
    return {key: (name, tensor) for key, (_, name, tensor) in found.items()}


def _collect(variables: Any, found: dict[int, tuple[int, str, torch.Tensor]]) -> None:
    def offer(rank: int, name: str, tensor: torch.Tensor) -> None:
        if id(tensor) not in found or rank < found[id(tensor)][0]:
            found[id(tensor)] = rank, name, tensor

    for name, value in list(variables.items()):
        kind = type(value)
        if kind is torch.Tensor:
            offer(1, name, value)
        elif kind is not str and type.__subclasscheck__(UserDict, kind) | (kind in _CONTAINERS) and name[:1] != "_":
            items = value.data if kind not in _CONTAINERS[:3] else value
            if len(items) <= MOST_ITEMS:
                keyed = type(items) is dict
                for key, item in items.items() if keyed else enumerate(items):
                    if type(item) is torch.Tensor:
                        offer(0 if keyed else 2, str(key) if keyed else f"{name}[{key}]", item)
