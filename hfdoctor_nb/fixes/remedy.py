"""A fix as a rule proposes it, before it has been tried."""

from __future__ import annotations

import ast
from dataclasses import dataclass


@dataclass(frozen=True)
class Remedy:
    title: str
    code: str
    cost: str = ""
    lasting: str = ""
    runnable: bool = True
    provable: bool = True  # False where a weightless copy could not show that it works
    changes_batches: bool = False  # so the recorded batch, which it would not produce, is not tried again
    changes_tokenizer: bool = False


def edit(title: str, code: str, cost: str = "") -> Remedy:
    """A change that only the user can make, in their own code."""
    return Remedy(title, code, cost, runnable=False)


def lines(*parts: str | None) -> str:
    """Code from pieces, of which the empty ones are left out. Imports go first, once."""
    every = [line for part in parts if part for line in part.split("\n")]
    imports = list(dict.fromkeys(line for line in every if line.startswith(("import ", "from "))))
    return "\n".join([*imports, *(line for line in every if line not in imports)])


def names_read(code: str) -> set[str]:
    """The variables that code needs to find, builtins included."""
    tree = ast.parse(code)
    read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    own = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    own |= {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    own |= {(node.asname or node.name).partition(".")[0] for node in ast.walk(tree) if isinstance(node, ast.alias)}
    return read - own


def names_needed(code: str) -> set[str]:
    """Those of `names_read` that the code does not first set itself, as it does a loop's variable."""
    nodes = list(ast.walk(ast.parse(code)))
    names = sorted(
        (node for node in nodes if isinstance(node, ast.Name)),
        key=lambda node: (node.lineno, isinstance(node.ctx, ast.Store)),
    )
    first_use = {node.id: node for node in reversed(names)}
    looped = (node.target for node in nodes if isinstance(node, ast.comprehension))
    own = {name.id for target in looped for name in ast.walk(target) if isinstance(name, ast.Name)}
    return names_read(code) - own - {name for name, node in first_use.items() if isinstance(node.ctx, ast.Store)}
