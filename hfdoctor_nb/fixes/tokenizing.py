"""Code that changes the tokenizer, or tokenizes a dataset's text."""

from __future__ import annotations

import itertools
from typing import Any

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.fixes import data
from hfdoctor_nb.fixes.modelling import pretrained_name, resize_for_tokenizer, tokenizer_name, trainer_name
from hfdoctor_nb.fixes.remedy import Remedy, lines
from hfdoctor_nb.isolation.parts import users_code
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.subject import checkpoints, limits, models
from hfdoctor_nb.subject.subject import Subject
from hfdoctor_nb.subject.tokenizers import length_limit

USUAL_TEXT_COLUMNS = ("text", "sentence", "content", "review", "document")


def text_columns(row: dict[str, Any]) -> list[str]:
    return [name for name, value in row.items() if isinstance(value, str) and name not in limits.LABEL_FIELDS]


def _source_columns(reader: Reader, tokenizer: Any) -> tuple[str, ...] | None:
    """The column, or pair, that the ids were made from. If none gives them, the only text that there is."""
    row = reader.first_row
    texts, stored = text_columns(row), [int(each) for each in row.get("input_ids", ())]
    with users_code("the tokenizer"):
        for columns in [*((name,) for name in texts), *itertools.permutations(texts[:4], 2)]:
            ids = tokenizer(*(row[name] for name in columns))["input_ids"]
            if stored and ids[: len(stored) - 1] == stored[: len(ids)][: len(stored) - 1]:
                return columns
    usual = [name for name in texts if name in USUAL_TEXT_COLUMNS]
    return tuple(usual or texts) if len(usual or texts) == 1 else None


def again(evidence: Evidence, readers: list[Reader] | None = None) -> str | None:
    """None where the text is gone, or labels that line up with the old tokens would be left behind."""
    subject, tokenizer = evidence.subject, tokenizer_name(evidence.subject)
    capacities = [limits.usual_capacity(subject.model, each) for each in models.position_tables(subject.model).values()]
    longest = min([*capacities, length_limit(evidence.tokenizer) or float("inf")])
    options = "truncation=True" + (f", max_length={longest}" if longest != float("inf") else "")

    def expression(reader: Reader) -> str | None:
        columns, labels = _source_columns(reader, evidence.tokenizer), reader.first_row.get("labels")
        if (
            columns is None
            or not data.can_map(reader.split)
            or getattr(labels, "shape", None)
            or isinstance(labels, list)
        ):
            return None
        stale = [name for name in ("input_ids", "token_type_ids", "attention_mask") if name in reader.first_row]
        texts = ", ".join(f"rows[{name!r}]" for name in columns)
        source = data.dataset_name(subject, reader.split) + (f".remove_columns({stale})" if stale else "")
        return f"{source}.map(lambda rows: {tokenizer}({texts}, {options}), batched=True)"

    return data.each_dataset(subject, ((reader.split, expression(reader)) for reader in readers or evidence.readers))


def switch(evidence: Evidence, checkpoint: str) -> str | None:
    """Load another tokenizer, hand it to whatever holds the old one, and tokenize again."""
    subject, name = evidence.subject, tokenizer_name(evidence.subject)
    if (tokenized := again(evidence)) is None:
        return None
    holders = [
        f"{data.collator_name(subject, split)}.tokenizer"
        for split in subject.splits
        if _holds(split.collator, subject.tokenizer)
    ]
    if subject.trainer is not None and subject.trainer.processing_class is subject.tokenizer:
        holders.append(f"{trainer_name(subject)}.processing_class")
    offline = ", local_files_only=True" * checkpoints.has_local_tokenizer(checkpoint)
    return lines(
        "from transformers import AutoTokenizer",
        f"{name} = AutoTokenizer.from_pretrained({checkpoint!r}{offline})",
        *(f"{holder} = {name}" for holder in dict.fromkeys(holders) if holder != name),
        tokenized,
    )


def _holds(collator: Any, tokenizer: Any) -> bool:
    return getattr(collator, "tokenizer", None) is tokenizer


def add_pad_token(subject: Subject) -> Remedy:
    tokenizer, model, table = tokenizer_name(subject), pretrained_name(subject), models.token_table(subject.model)
    has_room = table is not None and models.rows_of(table) > len(subject.tokenizer)
    code = lines(
        f"{tokenizer}.add_special_tokens({{'pad_token': '<|pad|>'}})",
        "" if has_room else resize_for_tokenizer(subject),
        f"{model}.config.pad_token_id = {tokenizer}.pad_token_id",
    )
    cost, lasting = "adds a token", "Keep these lines, right after loading the tokenizer and the model."
    return Remedy("Add a pad token", code, cost, lasting, changes_batches=True, changes_tokenizer=True)
