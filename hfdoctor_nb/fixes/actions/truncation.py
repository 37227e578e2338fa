"""Shortening rows so that each keeps what it needs: its closing tokens, its answer, or both of its texts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hfdoctor_nb.fixes import naming
from hfdoctor_nb.fixes.actions.collators import WrapCollator
from hfdoctor_nb.fixes.actions.datasets import (
    ReplaceDatasets,
    can_map,
    can_spell_out,
    is_large,
    mapped_in_part,
    note_pass_over,
    splits_of,
)
from hfdoctor_nb.fixes.script import FirstPossible, Impossible, Script
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.scan.survey import Rows
from hfdoctor_nb.subject.splits import Split
from hfdoctor_nb.subject.tensors import IGNORE_INDEX


@dataclass(frozen=True)
class Truncate:
    """The fields `keys` line up, and are cut alike. `mask` is the one that tells text from padding, if any does."""

    keys: Sequence[str]  # the one that is too long comes first
    mask: str | None
    length: int
    closing: int  # how many tokens at the end of a row are kept
    rows: Mapping[Reader, Rows]  # of the splits whose stored rows are too long
    in_prompt: bool = False  # Take the surplus from the middle of what the labels mask.
    separator: int | None = None  # Take it from the longer of the two texts that this id separates.

    @property
    def readers(self) -> list[Reader]:
        return list(self.rows)

    def write(self, script: Script) -> None:
        at_the_end = not self.in_prompt and self.separator is None
        FirstPossible(_InDatasets(self), *([self._in_batches()] if at_the_end else [])).write(script)
        script.effects.cut_to = self.length

    def _in_batches(self) -> WrapCollator:
        entries = {key: naming.batch_entry(key) for key in self.keys}
        if not self.closing:
            cut = {key: f"{entry}[:, :{self.length}].contiguous()" for key, entry in entries.items()}
            return WrapCollator(cut, changes=())
        main = entries[self.keys[0]]
        real = f"({naming.batch_entry(self.mask)} != 0)" if self.mask else f"({main} != -100)"
        preamble = [
            f"surplus = ({real}.sum(1, keepdim=True) - {self.length}).clamp(min=0)",
            f"places = {main}.new_ones({main}.shape[1])[:{self.length}].cumsum(0) - 1",
            f"places = places + surplus * (places >= {self.length - self.closing})  # A row keeps its closing tokens.",
        ]
        return WrapCollator({key: f"{entry}.gather(1, places)" for key, entry in entries.items()}, None, preamble, ())


@dataclass(frozen=True)
class _InDatasets:
    cut: Truncate

    def write(self, script: Script) -> None:
        cut, function = self.cut, script.fresh("truncated")
        if not cut.readers or not all(can_map(reader.split) for reader in cut.readers):
            raise Impossible
        row = cut.readers[0].first_row
        columns = [key for key in cut.keys if isinstance(row.get(key), list)]
        if cut.keys[0] not in columns or (cut.in_prompt and "labels" not in columns):
            raise Impossible
        end = f"sum(row[{cut.mask!r}])" if cut.mask in columns else f"len(row[{columns[0]!r}])"
        if cut.mask is None and IGNORE_INDEX in row[columns[0]][-1:]:
            end = f"sum(label != -100 for label in row[{columns[0]!r}])"
        kept = f"(row[name][:start] + row[name][start + surplus:])[:{cut.length}]"
        script.add(
            f"def {function}(row):",
            f"    surplus = max({end} - {cut.length}, 0)",
            *(f"    {line}" for line in self._start(f"row[{columns[0]!r}]")),
            f"    return {{name: {kept} for name in {columns!r}}}",
        )

        def new_dataset(script: Script, split: Split, name: str) -> str:
            reader = next(reader for reader in cut.rows if reader.split is split)
            # A row may also be too long by its padding alone, and is then cut with the others.
            lengths = reader.survey.columns[cut.keys[0]].lengths.items()
            is_known = cut.rows[reader].count == sum(rows for length, rows in lengths if length > cut.length)
            if is_large(split) and is_known and can_spell_out(reader, cut.rows[reader]):
                return mapped_in_part(script, name, function, cut.rows[reader])
            note_pass_over(script, split)
            return f"{name}.map({function})"

        ReplaceDatasets(splits_of(cut.readers), new_dataset).write(script)

    def _start(self, ids: str) -> list[str]:
        """Code for where the surplus begins."""
        cut = self.cut
        last = cut.length - cut.closing
        if cut.in_prompt:
            return [
                "prompt = next((i for i, label in enumerate(row['labels']) if label != -100), 0)",
                "start = (prompt - surplus) // 2  # The answer stays whole, and so do both ends of the prompt.",
            ]
        if cut.separator is not None:
            return [
                f"first = {ids}.index({cut.separator})",
                f"start = first - surplus if 2 * first > {cut.length} + surplus else {last}  # in the longer text",
            ]
        return [f"start = {last}" + ("  # A row keeps its closing tokens." if cut.closing else "")]
