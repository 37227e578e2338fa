"""Whether a fix survives running the failed cell again."""

from __future__ import annotations

import ast
import dataclasses
import re
from collections.abc import Iterator

from hfdoctor_nb.fixes import modelling
from hfdoctor_nb.fixes.remedy import Remedy, lines, names_needed
from hfdoctor_nb.subject.subject import Subject
from hfdoctor_nb.wording import code_listing

# What a fix does, what in a cell reverses it, and that in words.
_REVERSALS = (
    (r"requires_grad( = |_\()True", r"requires_grad(\s*=\s*|_\()False|for_kbit_training\(", "freezes the model again"),
    (r"\.float\(\)", r"model\w*\.(half\(\)|to\(torch\.float16)", "turns the model to float16 again"),
)
_IN_PLACE = ("to", "cuda", "cpu", "train", "eval")


def past_model_init(remedy: Remedy, subject: Subject, cell: str) -> Remedy:
    """With `model_init`, `train()` throws the mended model away. A search cannot do without it."""
    if not _is_lost_to_model_init(remedy, subject):
        return remedy
    lasting = f"Make this change inside `model_init`. {remedy.lasting}"
    if "hyperparameter_search" in cell or "model_init" in cell:
        return dataclasses.replace(remedy, lasting=lasting, provable=False)
    keep = f"{modelling.trainer_name(subject)}.model_init = None  # or train() would build the old model again"
    return dataclasses.replace(remedy, code=lines(remedy.code, keep), lasting=lasting)


def _is_lost_to_model_init(remedy: Remedy, subject: Subject) -> bool:
    if getattr(subject.trainer, "model_init", None) is None:
        return False
    return re.search(rf"(?<![\w.]){re.escape(modelling.model_name(subject))}\.", remedy.code) is not None


def undoing(cell: str, remedy: Remedy, subject: Subject) -> str:
    """A sentence on how the cell would undo the fix, or "" if it would not."""
    if rebuilt := _rebuilt_by(cell, remedy, subject):
        return f"The failed cell makes {code_listing(rebuilt)} anew, which would undo this."
    if stale := _old_loaders_in(cell, remedy, subject):
        return f"The failed cell reads {code_listing(stale)}, which still wraps the old loader."
    for change, reversal, words in _REVERSALS:
        if re.search(change, remedy.code) and re.search(rf"^[^#\n]*({reversal})", cell, re.MULTILINE):
            return f"The failed cell {words}, which would undo this."
    return ""


def _rebuilt_by(cell: str, remedy: Remedy, subject: Subject) -> list[str]:
    """The mended variables that running the cell again would replace."""
    try:
        bound = _made_anew(ast.parse(cell))
    except SyntaxError:
        return []
    fix, variables = ast.parse(remedy.code), subject.names.variables.keys()
    assigned = _assigned(fix) & variables
    mended = names_needed(remedy.code) & variables | assigned
    parts = (subject.trainer, subject.optimizer, *(split.loader for split in subject.splits))
    holders = {subject.names.of(each) for each in parts}
    # A new Trainer or loader is fine if it is made from a mended model or dataset, and nothing is mended in it alone.
    carried = bool(assigned - holders) or (not remedy.changes_batches and subject.names.of(subject.model) in mended)
    return sorted(bound & (mended - holders if carried and not _reads_held_dataset(fix) else mended))


def _old_loaders_in(cell: str, remedy: Remedy, subject: Subject) -> list[str]:
    """Progress bars and iterators from an earlier cell, which a new loader does not reach."""
    loaders = [split.loader for split in subject.splits if split.loader is not None]
    if not loaders or "DataLoader(" not in remedy.code:
        return []
    try:
        tree = ast.parse(cell)
    except SyntaxError:
        return []
    read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - _made_anew(tree)
    held = ((name, subject.names.variables.get(name)) for name in sorted(read))
    return [
        name
        for name, each in held
        if isinstance(each, Iterator) or any(getattr(each, "__dict__", {}).get("iterable") is old for old in loaders)
    ]


def _made_anew(cell: ast.Module) -> set[str]:
    """`model = model.to(device)` keeps the model."""
    kept = {
        target
        for node in ast.walk(cell)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)
        if isinstance(method := node.value.func, ast.Attribute) and method.attr in _IN_PLACE
        for target in node.targets
        if ast.unparse(target) == ast.unparse(method.value)
    }
    stored = (node for node in ast.walk(cell) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return {node.id for node in stored if node not in kept}


def _assigned(fix: ast.Module) -> set[str]:
    """The variables that a fix rebinds, or whose entry it does. Those inside its functions are its own."""
    targets = (target for node in fix.body if isinstance(node, ast.Assign) for target in node.targets)
    holders = (target.value if isinstance(target, ast.Subscript) else target for target in targets)
    return {each.id for each in holders if isinstance(each, ast.Name)}


def _reads_held_dataset(fix: ast.Module) -> bool:
    """Whether it mends a dataset that has no name outside its Trainer or loader."""
    read = (node for node in ast.walk(fix) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load))
    return any(node.attr in ("dataset", "train_dataset", "eval_dataset") for node in read)
