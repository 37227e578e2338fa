"""Actions that give the classes new numbers, in every split, and keep their names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hfdoctor_nb.fixes import naming
from hfdoctor_nb.fixes.actions.collators import WrapCollator
from hfdoctor_nb.fixes.actions.datasets import ReplaceDatasets, can_map, is_large, mapped, splits_of
from hfdoctor_nb.fixes.actions.modules import name_classes
from hfdoctor_nb.fixes.effects import Aspect
from hfdoctor_nb.fixes.naming import Name
from hfdoctor_nb.fixes.script import FirstPossible, Impossible, Script
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.siblings import is_surely_sibling
from hfdoctor_nb.subject.splits import Split
from hfdoctor_nb.subject.tensors import IGNORE_INDEX

MOST_CLASSES = 2048


@dataclass(frozen=True)
class Renumber:
    """The labels `old`, in order, become 0, 1, 2 and so on. Any other value, such as -100, stays as it is."""

    old: Sequence[int]
    key: str  # of the batch
    readers: Sequence[Reader]
    siblings: Sequence[Reader]

    def write(self, script: Script) -> None:
        siblings = [reader for reader in self.siblings if self._shares_numbering(script, reader)]
        first, last, entry = self.old[0], self.old[-1], naming.batch_entry(self.key)
        if last - first + 1 == len(self.old):
            step = f"{'-' if first > 0 else '+'} {abs(first)}"
            scalar = f"{{0}} {step} if {first} <= {{0}} <= {last} else {{0}}"
            tensor = f"({entry} {step}).where(({entry} >= {first}) & ({entry} <= {last}), {entry})"
        else:
            table = script.fresh("label2id")
            script.add(f"{table} = {{label: number for number, label in enumerate({list(self.old)})}}")
            scalar, tensor = f"{table}.get({{0}}, {{0}})", f"{entry}.clone().apply_(lambda x: {table}.get(x, x))"
        readers = {reader.split: reader for reader in (*self.readers, *siblings)}

        def new_dataset(script: Script, split: Split, name: str) -> str:
            return self._renumbered(script, readers[split], name, scalar)

        columns = [place.column for reader in self.readers if (place := reader.place_of(self.key))]
        in_datasets = ReplaceDatasets(splits_of(self.readers), new_dataset, [*columns, self.key], splits_of(siblings))
        FirstPossible(in_datasets, WrapCollator({self.key: tensor}, list(readers))).write(script)
        self._keep_names_in_config(script)

    def _shares_numbering(self, script: Script, sibling: Reader) -> bool:
        summary = sibling.summary_of(self.key)
        labels = set(summary.distinct or ()) - {IGNORE_INDEX} if summary else set()
        if labels <= {-1}:  # It has none, or they are hidden.
            return False
        is_old, is_new = labels <= {*self.old, -1}, labels <= set(range(-1, len(self.old)))
        if is_surely_sibling(sibling.split):
            if not (is_old or is_new):
                script.admit(f"`{sibling.split.name}` has other labels, and is left as it is")
            return is_old
        if is_old and is_new:
            script.admit(f"`{sibling.split.name}` may be in the old numbering or in the new, and is left as it is")
        return is_old and not is_new

    def _renumbered(self, script: Script, reader: Reader, name: str, scalar: str) -> str:
        place = reader.place_of(self.key)
        if place is None or not place.in_dataset or (depth := reader.survey.columns[place.column].depth) > 1:
            raise Impossible
        column, cell = place.column, f"row[{place.column!r}]"
        if not isinstance(reader.first_row.get(column), int | list):
            raise Impossible
        value = f"[{scalar.format('label')} for label in {cell}]" if depth else scalar.format(cell)
        new = mapped(script, reader.split, name, {column: value})
        names = reader.split.class_names(column)
        if not names or self.old[0] < 0 or self.old[-1] >= len(names):
            return new
        source = f"{name}.features[{column!r}]{'.feature' if depth else ''}.names"
        feature = f"{script.imported('datasets', 'ClassLabel')}(names=[{source}[i] for i in {list(self.old)}])"
        feature = f"{script.imported('datasets', 'Sequence')}({feature})" if depth else feature
        return f"{new}.cast_column({column!r}, {feature})"

    def _keep_names_in_config(self, script: Script) -> None:
        """Names under 0, 1, 2 and so on are in the head's numbering already."""
        names = models.class_names(models.config_of(script.subject.model))
        if names and sorted(names) == list(self.old):
            model = naming.pretrained(script.subject)
            name_classes(script, f"dict(enumerate({model}.config.id2label[i] for i in {list(self.old)}))")
            script.declare(Aspect.CLASS_NAME)


class Numbering(NamedTuple):
    """One that the user has written down. `form` makes a dict by name from the `source`."""

    numbers: dict[str, int]
    source: Name
    form: str
    is_list: bool

    @classmethod
    def of(cls, source: Name, held: object) -> Numbering | None:
        """From a `label2id`, an `id2label` or a list of names."""
        if not isinstance(held, dict | list | tuple) or not 1 < len(held) <= MOST_CLASSES:
            return None
        pairs = list(held.items() if isinstance(held, dict) else enumerate(held))
        form = "{{name: i for i, name in " + ("{}.items()" if isinstance(held, dict) else "enumerate({})") + "}}"
        if isinstance(pairs[0][0], str):
            pairs, form = [(number, name) for name, number in pairs], "dict({})"
        if not all(isinstance(number, int) and isinstance(name, str) for number, name in pairs):
            return None
        numbers = {name: number for number, name in pairs}
        is_whole = sorted(numbers.values()) == list(range(len(pairs)))
        return cls(numbers, source, form, not isinstance(held, dict)) if is_whole else None


@dataclass(frozen=True)
class NumberNames:
    """Class numbers for a column of names: by the user's own numbering if there is one, else in alphabetical order."""

    column: str
    per_token: bool
    readers: Sequence[Reader]
    siblings: Sequence[Reader]
    numbering: Numbering | None

    def write(self, script: Script) -> None:
        subject, table, cell = script.subject, script.fresh("label2id"), f"row[{self.column!r}]"
        splits = splits_of([*self.readers, *self.siblings])
        if any(split.size is None for split in splits):
            raise Impossible
        if self.numbering is not None:
            source = script.need(self.numbering.source)
            script.add(f"{table} = {self.numbering.form.format(source)}")
        else:
            datasets = ", ".join(dict.fromkeys(script.need(naming.dataset(subject, split)) for split in splits))
            are_large = any(map(is_large, splits)) and all(map(can_map, splits))
            only = f".select_columns({self.column!r})" if are_large else ""
            rows = f"for rows in [{datasets}] for row in rows{only}"
            names = f"name {rows} for name in {cell}" if self.per_token else f"{cell} {rows}"
            script.add(f"{table} = {{name: number for number, name in enumerate(sorted({{{names}}}))}}")
        number = f"[{table}[name] for name in {cell}]" if self.per_token else f"{table}[{cell}]"

        def new_dataset(script: Script, split: Split, name: str) -> str:
            if not can_map(split):
                return mapped(script, split, name, {self.column: number})
            # A new column, since `map` would cast the numbers back to the old one's type.
            other = "labels" if self.column != "labels" else "label"
            numbered = mapped(script, split, name, {other: number}, f", remove_columns={self.column!r}")
            return f"{numbered}.rename_column({other!r}, {self.column!r})"

        ReplaceDatasets(splits_of(self.readers), new_dataset, [self.column], splits_of(self.siblings)).write(script)


@dataclass(frozen=True)
class NameClasses:
    """Write the numbering that `NumberNames` made into the config, so that predictions have their names."""

    def write(self, script: Script) -> None:
        name_classes(script, f"{{i: name for name, i in {script.fresh('label2id')}.items()}}")
