"""Code that changes a split's rows, or the batches made from them. Names from the data are quoted with repr."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from hfdoctor_nb import internals
from hfdoctor_nb.fixes.modelling import trainer_name
from hfdoctor_nb.fixes.remedy import lines
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.scan.survey import Rows
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.names import SMALL_MAPPING
from hfdoctor_nb.subject.splits import Split
from hfdoctor_nb.subject.subject import Subject
from hfdoctor_nb.wording import count

MOST_ROWS_SPELLED_OUT = 40


def loader_name(subject: Subject, split: Split) -> str:
    return subject.names.of(split.loader) or "loader"


def dataset_name(subject: Subject, split: Split) -> str:
    if found := subject.names.of(split.dataset):
        return found
    if split.trainer_path is not None:
        return f"{trainer_name(subject)}.{split.trainer_path}"
    return f"{split.name}_dataset" if split.loader is None else f"{loader_name(subject, split)}.dataset"


def can_map(split: Split) -> bool:
    """Whether the dataset has `map` and `filter`, and they see the columns that the collator does."""
    return (split.is_arrow and not split.has_transform) or (
        models.is_a(split.dataset, "DatasetInfoMixin") and not split.is_arrow
    )


def _is_list_of_dicts(split: Split) -> bool:
    return isinstance(split.dataset, list) and hasattr(split.dataset[0], "keys")


def _entries(subject: Subject, thing: object) -> list[str]:
    """Where the user's small dicts hold it, such as `loaders['train']`. The failed cell may read it from there."""
    dicts = ((name, each) for name, each in subject.names.variables.items() if isinstance(each, dict))
    return [
        f"{name}[{str(key)!r}]"
        for name, holder in dicts
        if len(holder) <= SMALL_MAPPING
        for key, value in holder.items()
        if value is thing and isinstance(key, str)
    ]


def with_dataset(subject: Subject, split: Split, expression: str) -> str:
    """Put a new dataset in the place of a split's: in the user's variable, and in their Trainer or loader."""
    name, named = dataset_name(subject, split), subject.names.of(split.dataset) is not None
    variables = [each for each, value in subject.names.variables.items() if value is split.dataset]
    targets = " = ".join(dict.fromkeys([name, *variables, *_entries(subject, split.dataset)]))
    if split.loader is None:
        held = f"{trainer_name(subject)}.{split.trainer_path} = {name}" if named and split.trainer_path else ""
        return lines(f"{targets} = {expression}", held)
    loader, old = loader_name(subject, split), split.loader
    holders = " = ".join(dict.fromkeys([loader, *_entries(subject, old)]))
    options = f"batch_size={split.batch_size}"
    options += ", shuffle=True" * ("Random" in type(old.sampler).__name__) + ", drop_last=True" * bool(old.drop_last)
    options += f", num_workers={old.num_workers}" * bool(old.num_workers) + f", collate_fn={loader}.collate_fn"
    return lines(
        "from torch.utils.data import DataLoader",
        f"{targets} = {expression}" if named else "",
        f"{holders} = DataLoader({name if named else expression}, {options})",
    )


def is_replaceable(split: Split) -> bool:
    """False for a loader that a new DataLoader would not stand in for: a prepared one, or one with its own sampler."""
    loader = split.loader
    if loader is None:
        return True
    plain = type(loader.sampler).__name__ in ("RandomSampler", "SequentialSampler", internals.STREAM_SAMPLER)
    return type(loader).__name__ == "DataLoader" and plain and loader.batch_size is not None


def each_dataset(subject: Subject, changes: Iterable[tuple[Split, str | None]]) -> str | None:
    """One change for each split, made once where two splits are one dataset. None if any is impossible."""
    parts, done = [], set()
    for split, expression in changes:
        if expression is None or not is_replaceable(split):
            return None
        again = id(split.dataset) in done and subject.names.of(split.dataset) is not None
        code = with_dataset(subject, split, expression)
        parts.append(code.split("\n")[-1] if again else code)
        done.add(id(split.dataset))
    return lines(*parts) or None


def mapped(subject: Subject, split: Split, columns: str) -> str | None:
    """`columns` is the inside of a dict display, in terms of `row`."""
    name = dataset_name(subject, split)
    if can_map(split):
        return f"{name}.map(lambda row: {{{columns}}})"
    return f"[{{**row, {columns}}} for row in {name}]" if _is_list_of_dicts(split) else None


class Keep(NamedTuple):
    """Which rows stay: a condition on one column, in which `{0}` stands for the row's value."""

    column: str
    condition: str


def filtered(subject: Subject, split: Split, rows: Rows, keep: Keep | None) -> str | None:
    """Without the rows: by a condition, or else by their numbers."""
    name = dataset_name(subject, split)
    if keep is not None and can_map(split):  # Naming the column saves decoding the others.
        return f"{name}.filter(lambda x: {keep.condition.format('x')}, input_columns={keep.column!r})"
    if keep is not None and _is_list_of_dicts(split):
        return f"[row for row in {name} if {keep.condition.format(f'row[{keep.column!r}]')}]"
    if rows.count > MOST_ROWS_SPELLED_OUT or split.size is None:
        return None
    kept = f"[i for i in range(len({name})) if i not in {{{', '.join(map(str, rows.listed))}}}]"
    if split.is_arrow:
        return f"{name}.select({kept})"
    return (
        f"[{name}[i] for i in {kept}]"
        if isinstance(split.dataset, list)
        else f"torch.utils.data.Subset({name}, {kept})"
    )


def drop_rows(subject: Subject, parts: Iterable[tuple[Reader, Rows, Keep | None]]) -> tuple[str, str] | None:
    """The code and its cost."""
    parts = list(parts)
    if any(rows.count == reader.split.size for reader, rows, _ in parts):
        return None
    code = each_dataset(
        subject, ((each.split, filtered(subject, each.split, rows, keep)) for each, rows, keep in parts)
    )
    if code is None:
        return None
    cost = " and ".join(share(reader, rows) for reader, rows, _ in parts)
    return lines("import torch" if "torch.utils.data.Subset" in code else "", code), f"drops {cost}"


def share(reader: Reader, rows: Rows) -> str:
    """`2 of 25,000 train rows`, honest about a scan that did not finish."""
    source = reader.stored if reader.stored.rows_read else reader.collated
    if source.complete:
        return f"{rows.count:,} of {count(source.rows_read, f'{reader.split.name} row')}"
    return f"{rows.count:,} of the {count(source.rows_read, f'{reader.split.name} row')} that were read"


def collator_name(subject: Subject, split: Split) -> str:
    if subject.trainer is not None:
        return f"{trainer_name(subject)}.data_collator"
    inner = ".base_dataloader" if models.is_a(split.loader, "DataLoaderAdapter") else ""
    return f"{loader_name(subject, split)}{inner}.collate_fn"


def batch_entry(key: str) -> str:
    return f"batch[{key}]" if key.isdigit() else "batch" if key == "batch" else f"batch[{key!r}]"


def after_collating(subject: Subject, splits: Iterable[Split], *statements: str) -> str | None:
    """Wrap the collator in one that also runs `statements` on `batch`."""
    splits = list(splits)
    holders = list(dict.fromkeys(collator_name(subject, each) for each in splits if subject.trainer or each.loader))
    if not holders:
        return None
    parts = []
    for number, holder in enumerate(holders):
        function = subject.names.fresh("mended_collate" + "_" * number)
        positional = any(statement.startswith("batch[") and statement[6].isdigit() for statement in statements)
        parts += [
            f"def {function}(rows, collate={holder}):",
            f"    batch = {'list(collate(rows))' if positional else 'collate(rows)'}",
            *(f"    {statement}" for statement in statements),
            "    return batch",
            f"{holder} = {function}",
        ]
    lasting_workers = (each for each in splits if getattr(each.loader, "persistent_workers", False))
    parts += [
        f"{collator_name(subject, each).removesuffix('collate_fn')}{internals.LOADERS_ITERATOR} = None"
        "  # its workers hold the old one"
        for each in lasting_workers
    ]
    return lines(*parts)
