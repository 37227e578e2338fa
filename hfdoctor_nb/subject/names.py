"""What the user calls things, so that a fix runs as it stands."""

from __future__ import annotations

import keyword
from collections.abc import Mapping
from typing import Any

SMALL_MAPPING = 16
_SHELLS_OWN = frozenset({"In", "Out", "exit", "quit", "get_ipython"})


class Names:
    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self.variables = {
            name: value
            for name, value in list(namespace.items())
            if isinstance(name, str) and name.isidentifier() and not name.startswith("_") and name not in _SHELLS_OWN
        }

    def of(self, thing: Any, usual: str = "") -> str | None:
        """An assignable expression for the thing: a variable, or an entry of a small dict such as a DatasetDict."""
        if thing is None:
            return None
        if found := [name for name, value in self.variables.items() if value is thing]:
            return usual if usual in found else found[0]
        for name, holder in self.variables.items():
            if isinstance(holder, dict) and len(holder) <= SMALL_MAPPING:
                for key, value in holder.items():
                    if value is thing and isinstance(key, str):
                        return f"{name}[{str(key)!r}]"
        return None

    def fresh(self, wanted: str) -> str:
        """A name for a fix to define that overwrites none of the user's."""
        name, number = wanted, 1
        while name in self.variables:
            number += 1
            name = f"{wanted}_{number}"
        return name


def attribute_path(dotted: str) -> str:
    """`layers.0.mlp` as Python: `.layers[0].mlp`."""
    if all(part.isdigit() or (part.isidentifier() and not keyword.iskeyword(part)) for part in dotted.split(".")):
        return "".join(f"[{part}]" if part.isdigit() else f".{part}" for part in dotted.split("."))
    return f".get_submodule({dotted!r})"
