"""Actions that put a new dataset in the place of a split's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hfdoctor_nb.fixes import naming
from hfdoctor_nb.fixes.actions import loaders
from hfdoctor_nb.fixes.effects import Aspect
from hfdoctor_nb.fixes.script import Impossible, Script
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.scan.survey import Rows
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.splits import Split

MOST_ROWS_SPELLED_OUT = 200
# Up to these sizes, a plain `map` or `filter`, which decodes every row in Python, takes about half a second.
MOST_PLAIN_ROWS, MOST_PLAIN_BYTES = 10_000, 8 << 20
_AS_IT_IS_NOW = "# These row numbers hold for the dataset as it is now, and not after another shuffle or split."

NewDataset = Callable[[Script, Split, str], str]  # From the old dataset's name, an expression for the new one.


def can_map(split: Split) -> bool:
    """Whether the dataset has `map` and `filter`, and they see the columns that the collator does."""
    return (split.is_arrow and not split.has_transform) or (
        models.is_a(split.dataset, "DatasetInfoMixin") and not split.is_arrow
    )


def is_large(split: Split) -> bool:
    is_stored = split.is_arrow and not split.has_transform
    return is_stored and (len(split.dataset) > MOST_PLAIN_ROWS or _bytes_in(split) > MOST_PLAIN_BYTES)


def _bytes_in(split: Split, column: str | None = None) -> int:
    """From its first rows, since Arrow's own count goes through every batch."""
    head = split.dataset.data.table.slice(0, 1000)
    return (head if column is None else head.column(column)).nbytes * len(split.dataset) // max(len(head), 1)


def can_spell_out(reader: Reader, rows: Rows) -> bool:
    """Whether these are surely all the rows of their kind, and few."""
    return rows.count <= MOST_ROWS_SPELLED_OUT and not reader.stored.was_cut_short


def _is_list_of_dicts(split: Split) -> bool:
    return isinstance(split.dataset, list) and isinstance(split.dataset[0], Mapping)


def mapped(script: Script, split: Split, name: str, cells: Mapping[str, str], options: str = "") -> str:
    """`cells` gives each column's new value, in terms of `row`. `options` are further arguments of `map`."""
    display = ", ".join(f"{column!r}: {value}" for column, value in cells.items())
    if not can_map(split):
        if not _is_list_of_dicts(split):
            raise Impossible
        return f"[{{**row, {display}}} for row in {name}]"
    note_pass_over(script, split)
    if not is_large(split):
        return f"{name}.map(lambda row: {{{display}}}{options})"
    display = ", ".join(f"{column!r}: {_for_a_batch(split, value)}" for column, value in cells.items())
    return f"{name}.map(lambda rows: {{{display}}}, batched=True{options})"


def _for_a_batch(split: Split, value: str) -> str:
    """In terms of `rows`. The columns that it does not name stay in Arrow."""
    read = [column for column in split.dataset.column_names if f"row[{column!r}]" in value]
    names = ["x"] if len(read) == 1 else [f"x{number}" for number in range(len(read))]
    for column, variable in zip(read, names, strict=True):
        value = value.replace(f"row[{column!r}]", variable)
    lists = ", ".join(f"rows[{column!r}]" for column in read)
    return f"[{value} for {', '.join(names)} in {lists if len(read) == 1 else f'zip({lists})'}]"


def mapped_in_part(script: Script, name: str, function: str, rows: Rows) -> str:
    """Only these rows go through the function. The others stay where they lie."""
    numpy, chosen, order = script.imported("numpy"), script.fresh("chosen"), script.fresh("order")
    script.add(
        _AS_IT_IS_NOW,
        f"{chosen}, {order} = {list(rows.listed)}, {numpy}.arange(len({name}))",
        f"{order}[{chosen}] = len({name}) + {numpy}.arange(len({chosen}))",
    )
    changed = f"{name}.select({chosen}).map({function}, features={name}.features)"
    joined = f"{script.imported('datasets', 'concatenate_datasets')}([{name}, {changed}])"
    return f"{joined}.select({order}).with_format(**{name}.format)"


def note_pass_over(script: Script, split: Split, column: str | None = None) -> None:
    script.effects.bytes_passed_over += _bytes_in(split, column) if split.is_arrow else 0


@dataclass(frozen=True)
class ReplaceDatasets:
    """In the user's variables, in their Trainer and in their loaders. Two splits of one dataset change it once.

    `siblings` are changed where that is possible. `changed` are the columns whose values the new dataset alters.
    """

    splits: Sequence[Split]
    new_dataset: NewDataset
    changed: Sequence[str] = ()
    siblings: Sequence[Split] = ()
    kept: str | None = None  # the name under which `new_dataset` lists the rows that stay, if it drops some
    drops_rows: bool = False

    def write(self, script: Script) -> None:
        if not self.splits or any(split.is_out_of_reach for split in self.splits):
            raise Impossible
        for dataset in {id(split.dataset): split.dataset for split in self.splits}.values():
            self._replace(script, dataset)
        for sibling in {id(split.dataset): split for split in self.siblings}.values():
            if any(sibling.dataset is split.dataset for split in self.splits):
                continue
            if not script.attempt(ReplaceDatasets([sibling], self.new_dataset)):
                script.admit(f"`{sibling.name}` needs the same change, and cannot be given it")
        if self.changed:
            script.declare(Aspect.VALUES, *self.changed)

    def _replace(self, script: Script, dataset: Any) -> None:
        subject = script.subject
        known = dict.fromkeys([*subject.splits, *self.splits, *(() if self.drops_rows else subject.siblings)])
        users = [split for split in known if split.dataset is dataset]
        old = script.need(naming.dataset(subject, users[0]))
        expression = self.new_dataset(script, next(split for split in self.splits if split.dataset is dataset), old)
        variables = [script.mend(script.rebind(naming.spelled(name))) for name in subject.names.all_of(dataset)]
        held = [naming.trainer(subject).then(f".{split.trainer_path}") for split in users if split.trainer_path]
        looped = [split for split in users if split.loader is not None]
        if not variables:  # Then only the Trainer or the loader holds the cure.
            script.effects.carriers.update(name.variable for name in held)
            script.effects.carriers.update(naming.loader(subject, split).variable for split in looped)
        targets: list[str] = [*variables, *map(script.need, held)] or [script.fresh("mended_rows")]
        script.add(f"{' = '.join(targets)} = {expression}")
        for split in looped:
            loaders.rebuild(script, split, targets[0], self.drops_rows, self.kept)
        script.declare(Aspect.DATASET, *(split.name for split in users))
        script.effects.siblings += [split for split in users if split not in subject.splits]


class Keep(NamedTuple):
    """Which rows stay: a condition on one column, in which `{0}` stands for the row's value.

    A column of lists also has `dropped_in_arrow`: for a pyarrow array `x` of rows, the places of those that go.
    It may use `{pc}` for `pyarrow.compute`.
    """

    column: str
    condition: str
    dropped_in_arrow: str = ""


class Drop(NamedTuple):
    reader: Reader
    rows: Rows
    keep: Keep | None  # None where the rows are known only by their numbers


@dataclass(frozen=True)
class FilterRows:
    drops: Sequence[Drop]

    def write(self, script: Script) -> None:
        if not self.drops or any(drop.rows.count == drop.reader.split.size for drop in self.drops):
            raise Impossible
        for drop in {id(drop.reader.split.dataset): drop for drop in self.drops}.values():
            dataset = drop.reader.split.dataset
            users = [split for split in script.subject.splits if split.dataset is dataset] or [drop.reader.split]
            kept = script.fresh("kept") if any(loaders.needs_kept_rows(split.loader) for split in users) else None
            ReplaceDatasets(users, _without(drop, kept), kept=kept, drops_rows=True).write(script)
            script.effects.dropped.update({split.name: drop.rows for split in users})


def _without(drop: Drop, kept: str | None) -> NewDataset:
    def new_dataset(script: Script, split: Split, name: str) -> str:
        keep = drop.keep if can_map(split) or _is_list_of_dicts(split) else None
        if keep is not None and is_large(split):
            return _without_in_bulk(script, drop, keep, name, kept)
        in_row = keep and keep.condition.format(f"row[{keep.column!r}]")
        if keep is not None and kept is None and can_map(split):  # Naming the column saves decoding the others.
            return f"{name}.filter(lambda x: {keep.condition.format('x')}, input_columns={keep.column!r})"
        if keep is not None and kept is None:
            return f"[row for row in {name} if {in_row}]"
        if keep is not None:
            numbers = f"[i for i, row in enumerate({name}) if {in_row}]"
        elif drop.rows.count <= MOST_ROWS_SPELLED_OUT and split.size is not None:
            numbers = f"[i for i in range(len({name})) if i not in {{{', '.join(map(str, drop.rows.listed))}}}]"
        else:
            raise Impossible
        if kept is not None:
            script.add(f"{kept} = {numbers}")
        if split.is_arrow:
            return f"{name}.select({kept or numbers})"
        if isinstance(split.dataset, list):
            return f"[{name}[i] for i in {kept or numbers}]"
        return f"{script.imported('torch.utils.data', 'Subset')}({name}, {kept or numbers})"

    return new_dataset


def _without_in_bulk(script: Script, drop: Drop, keep: Keep, name: str, kept: str | None) -> str:
    """Known rows are held against the condition too, so that the code drops nothing more if it runs again."""
    numpy, dropped, column = script.imported("numpy"), script.fresh("dropped"), repr(keep.column)
    if can_spell_out(drop.reader, drop.rows):
        test = keep.condition.format(f"{name}[i][{column}]")
        script.add(
            _AS_IT_IS_NOW, f"{dropped} = [i for i in {list(drop.rows.listed)} if i < len({name}) and not ({test})]"
        )
    else:
        note_pass_over(script, drop.reader.split, keep.column)
        places = f"[i for i, y in enumerate(x.to_pylist()) if not ({keep.condition.format('y')})]"
        if keep.dropped_in_arrow:
            places = keep.dropped_in_arrow.format(pc=script.imported("pyarrow", "compute")) + ".to_pylist()"
        parts = f"{name}.select_columns({column}).with_format('arrow').iter(1000)"
        script.add(
            f"{dropped} = [",
            f"    1000 * number + i for number, (x,) in enumerate(part.columns for part in {parts})",
            f"    for i in {places}",
            "]",
        )
    numbers = f"{numpy}.delete({numpy}.arange(len({name})), {dropped})"
    if kept is not None:
        script.add(f"{kept} = {numbers}.tolist()")
    return f"{name}.select({kept or numbers})"


@dataclass(frozen=True)
class MapColumns:
    """`cells` gives each column's new value, in terms of `row`. A split that lacks a column goes without it."""

    readers: Sequence[Reader]
    cells: Mapping[str, str]
    siblings: Sequence[Reader] = ()

    def write(self, script: Script) -> None:
        columns = {reader.split: reader.first_row for reader in (*self.readers, *self.siblings)}

        def new_dataset(script: Script, split: Split, name: str) -> str:
            cells = {column: value for column, value in self.cells.items() if column in columns[split]}
            return mapped(script, split, name, cells)

        splits, siblings = splits_of(self.readers), splits_of(self.siblings)
        ReplaceDatasets(splits, new_dataset, list(self.cells), siblings).write(script)


@dataclass(frozen=True)
class RenameColumn:
    readers: Sequence[Reader]
    old: str
    new: str
    siblings: Sequence[Reader] = ()

    def write(self, script: Script) -> None:
        def new_dataset(script: Script, split: Split, name: str) -> str:
            if can_map(split):
                return f"{name}.rename_column({self.old!r}, {self.new!r})"
            return mapped(script, split, name, {self.new: f"row[{self.old!r}]"})

        splits, siblings = splits_of(self.readers), splits_of(self.siblings)
        ReplaceDatasets(splits, new_dataset, [self.old], siblings).write(script)


@dataclass(frozen=True)
class RemoveColumn:
    readers: Sequence[Reader]
    column: str

    def write(self, script: Script) -> None:
        def new_dataset(script: Script, split: Split, name: str) -> str:
            if not can_map(split):
                raise Impossible
            return f"{name}.remove_columns({self.column!r})"

        ReplaceDatasets(splits_of(self.readers), new_dataset, [self.column]).write(script)
        script.declare(Aspect.IGNORED, self.column)
        script.declare(Aspect.CLOSING, self.column)


@dataclass(frozen=True)
class UseDataset:
    """Give the Trainer another dataset that the user has made."""

    split: Split
    dataset: Any

    def write(self, script: Script) -> None:
        subject = script.subject
        if self.split.trainer_path is None:
            raise Impossible
        other = script.need(naming.of(subject, self.dataset, "dataset"))
        script.add(f"{script.mend(naming.trainer(subject))}.{self.split.trainer_path} = {other}")
        script.declare(Aspect.DATASET, self.split.name)
        script.declare(Aspect.VALUES)


def splits_of(readers: Sequence[Reader]) -> list[Split]:
    return [reader.split for reader in readers]
