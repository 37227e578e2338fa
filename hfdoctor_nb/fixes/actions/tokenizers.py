"""Actions that change the tokenizer, or tokenize a dataset's text."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hfdoctor_nb.fixes import naming
from hfdoctor_nb.fixes.actions.datasets import ReplaceDatasets, can_map, note_pass_over, splits_of
from hfdoctor_nb.fixes.actions.modules import ResizeTokens
from hfdoctor_nb.fixes.actions.settings import SetConfig
from hfdoctor_nb.fixes.effects import Aspect
from hfdoctor_nb.fixes.script import Impossible, Script
from hfdoctor_nb.isolation.parts import users_code
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.subject import checkpoints, limits, models
from hfdoctor_nb.subject.protocols import Tokenizer
from hfdoctor_nb.subject.splits import Split, text_columns
from hfdoctor_nb.subject.tokenizers import length_limit

USUAL_TEXT_COLUMNS = ("text", "sentence", "content", "review", "document")
_ENCODED = ("input_ids", "token_type_ids", "attention_mask")
_BOOKKEEPING = ("id", "idx", "uid", "guid", "url")


def columns_behind(row: dict[str, Any], ids: Sequence[int], tokenizer: Tokenizer) -> tuple[str, ...] | None:
    """The text column, or the pair, from which the tokenizer makes these ids."""
    texts, stored = text_columns(row), [int(token) for token in ids]
    while stored and stored[-1] == tokenizer.pad_token_id:
        stored.pop()
    with users_code("the tokenizer"):
        for columns in [*((name,) for name in texts), *itertools.permutations(texts[:4], 2)] if stored else ():
            made = tokenizer(*(row[name] for name in columns))["input_ids"]
            if made[: len(stored) - 1] == stored[:-1]:  # Truncation may have moved the last one.
                return columns
    return None


@dataclass(frozen=True)
class Tokenize:
    """Impossible where the text is gone, or labels that line up with the old tokens would be left behind."""

    readers: Sequence[Reader]
    siblings: Sequence[Reader] = ()

    def write(self, script: Script) -> None:
        subject = script.subject
        tokenizer, tables = script.need(naming.tokenizer(subject)), models.position_tables(subject.model).values()
        lengths = [*(limits.usual_capacity(subject.model, table) for table in tables), length_limit(subject.tokenizer)]
        longest = min(filter(None, lengths), default=None)
        rows = {reader.split: reader.first_row for reader in (*self.readers, *self.siblings)}
        options = "truncation=True" + (f", max_length={longest}" if longest else "")
        stored = self.readers[0].survey.columns.get("input_ids") if self.readers else None
        if stored is not None and len(stored.lengths) == 1:
            options = f"truncation=True, padding='max_length', max_length={next(iter(stored.lengths))}"

        def new_dataset(script: Script, split: Split, name: str) -> str:
            row, labels = rows[split], rows[split].get("labels")
            if not can_map(split) or getattr(labels, "shape", None) or isinstance(labels, list):
                raise Impossible
            note_pass_over(script, split)
            texts = ", ".join(f"rows[{column!r}]" for column in self._columns(script, row))
            stale = [column for column in _ENCODED if column in row]
            source = f"{name}.remove_columns({stale})" if stale else name
            return f"{source}.map(lambda rows: {tokenizer}({texts}, {options}), batched=True)"

        ReplaceDatasets(splits_of(self.readers), new_dataset, _ENCODED, splits_of(self.siblings)).write(script)
        script.declare(Aspect.CLOSING)
        script.declare(Aspect.SEGMENTS)
        script.declare(Aspect.IGNORED)

    def _columns(self, script: Script, row: dict[str, Any]) -> tuple[str, ...]:
        tokenizer = script.subject.tokenizer
        if tokenizer is not None and (columns := columns_behind(row, row.get("input_ids", ()), tokenizer)) is not None:
            return columns
        texts = [name for name in text_columns(row) if name.lower().rpartition("_")[2] not in _BOOKKEEPING]
        usual = [name for name in texts if name in USUAL_TEXT_COLUMNS]
        if len(usual or texts) != 1:
            raise Impossible
        if len(texts) > 1:
            script.admit(f"the rows have several texts, and it is a guess that `{usual[0]}` alone is the input")
        return tuple(usual or texts)


@dataclass(frozen=True)
class LoadTokenizer:
    """Another checkpoint's, handed to whatever holds the old one."""

    checkpoint: str

    def write(self, script: Script) -> None:
        subject = script.subject
        holders = [naming.tokenizer(subject)]
        for split in subject.splits:
            if getattr(split.collator, "tokenizer", None) is subject.tokenizer:
                holders.append(naming.collator(subject, split).then(".tokenizer"))
        if (held := naming.held_by_trainer(subject, subject.tokenizer)) is not None:
            holders.append(held)
        is_local = checkpoints.has_local_tokenizer(self.checkpoint)
        options = f"{self.checkpoint!r}, local_files_only=True" if is_local else repr(self.checkpoint)
        targets = " = ".join(map(script.rebind, dict.fromkeys(holders)))
        script.add(f"{targets} = {script.imported('transformers', 'AutoTokenizer')}.from_pretrained({options})")
        script.mend(holders[0])
        script.declare(Aspect.SETTING, "tokenizer")
        if not is_local:
            script.admit("that tokenizer is not on this disk, and a trial downloads nothing")
        side = getattr(subject.tokenizer, "padding_side", "right")
        if models.is_causal_lm(subject.model) or side == "left":
            script.add(f"{holders[0]}.padding_side = {side!r}")


@dataclass(frozen=True)
class AddPadToken:
    def write(self, script: Script) -> None:
        subject = script.subject
        tokenizer, table = script.mend(naming.tokenizer(subject)), models.token_table(subject.model)
        script.add(f"{tokenizer}.add_special_tokens({{'pad_token': '<|pad|>'}})")
        if table is None or models.rows_of(table) <= len(subject.tokenizer or ()):
            ResizeTokens(added=1).write(script)
        SetConfig("pad_token_id", tokenizer.then(".pad_token_id")).write(script)
        script.declare(Aspect.SETTING, "tokenizer.pad_token", "tokenizer.vocabulary")
        script.declare(Aspect.COLLATOR)
        script.declare(Aspect.IGNORED, "labels")
