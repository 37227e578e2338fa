"""The labels are strings.

## Why it happens

A loss needs class numbers. The error's own advice, to turn on padding and truncation, does not apply.

## Example

    Dataset.from_dict({"text": texts, "label": ["positive", "negative"]})

## Fix

`dataset.class_encode_column("label")`, or map the names through a `label2id` dict.
"""

from __future__ import annotations

from collections.abc import Iterator

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.fixes import data, modelling
from hfdoctor_nb.fixes.remedy import Remedy, edit, lines
from hfdoctor_nb.rules import facts
from hfdoctor_nb.rules.claim import Claim, data_remedy, rows_location
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.splits import Split
from hfdoctor_nb.wording import quote

RAISES = rf"{facts.UNCOLLATABLE}|'str'|'(list|tuple)' object has no attribute"
RANK = 16


def check(evidence: Evidence) -> Iterator[Claim]:
    for reader in evidence.training_readers:
        column = facts.label_column(reader)
        if column is None or (summary := reader.survey.columns[column]).kind != "text":
            continue
        broken = any(sample.error for sample in evidence.samples_of(reader))
        if not (broken or (evidence.error_says(RAISES) and not any("label" in name for name in reader.first.fields))):
            continue
        example = (
            f"`{column}` holds text, such as {quote(reader.first_row.get(column))}, and a tensor can hold only numbers."
        )
        if (
            evidence.model is not None
            and models.is_encoder_decoder(evidence.model)
            and models.vocabulary_head(evidence.model)
        ):
            remedy = edit(
                "Tokenize the targets", f"row['labels'] = tokenizer(text_target=row[{column!r}])['input_ids']"
            )
        else:
            remedy = _numbered(evidence, column, bool(summary.depth))
        yield Claim(
            "the labels are strings", [example], [remedy], basis="reproduced", location=rows_location(reader, column)
        )
        return


def _numbered(evidence: Evidence, column: str, per_token: bool) -> Remedy:
    subject, table = evidence.subject, evidence.subject.names.fresh("label2id")
    readers = [
        each
        for each in evidence.readers
        if column in each.survey.columns and each.survey.columns[column].kind == "text"
    ]
    title = "Number the classes"
    by_hand = edit(title, f"dataset = dataset.class_encode_column({column!r})")
    if any(each.split.size is None for each in readers):
        return by_hand
    cell, rows = f"row[{column!r}]", ", ".join(data.dataset_name(subject, each.split) for each in readers)
    names = (
        f"name for rows in [{rows}] for row in rows for name in {cell}"
        if per_token
        else f"{cell} for rows in [{rows}] for row in rows"
    )
    number = f"[{table}[name] for name in {cell}]" if per_token else f"{table}[{cell}]"

    def numbered(split: Split) -> str | None:
        if not data.can_map(split):
            return data.mapped(subject, split, f"{column!r}: {number}")
        # A new column, since `map` would cast the numbers back to the old one's type.
        other = "labels" if column != "labels" else "label"
        mapped = (
            f"{data.dataset_name(subject, split)}.map(lambda row: {{{other!r}: {number}}}, remove_columns={column!r})"
        )
        return f"{mapped}.rename_column({other!r}, {column!r})"

    code = data.each_dataset(subject, ((each.split, numbered(each.split)) for each in readers))
    code = code and lines(f"{table} = {{name: number for number, name in enumerate(sorted({{{names}}}))}}", code)
    lasting = (
        f"Call `class_encode_column({column!r})` before you split the data, so that all splits share one numbering."
    )
    cost = "classes are numbered in alphabetical order"
    heads = models.heads(evidence.model) if evidence.model is not None else []
    classes = 0 if per_token else len(set().union(*(_names_in(each.split, column) for each in readers)))
    if code and len(heads) == 1 and 1 < models.rows_of(heads[0]) < classes:
        title, cost = f"{title}, and give the head {classes} of them", f"{cost}; starts the head afresh"
        code = lines(code, modelling.widen_head(subject, heads[0], classes))
        lasting += f" Load the model with `num_labels={classes}`."
    return data_remedy(title, code, cost, lasting) or by_hand


def _names_in(split: Split, column: str) -> set[str]:
    """Empty for a dataset whose rows may be slow to read."""
    if split.is_arrow and not split.has_transform:
        return set(split.dataset.with_format("arrow")[column][:].unique().to_pylist())
    return {row[column] for row in split.dataset} if isinstance(split.dataset, list) else set()
