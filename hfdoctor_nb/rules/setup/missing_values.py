"""Some rows have None in place of a text or a label.

## Why it happens

pandas reads an empty cell, and also the words "NA", "null" and "None", as missing. Neither a tokenizer nor a tensor
takes None.

## Example

    Dataset.from_pandas(pd.read_csv(path)).map(lambda rows: tokenizer(rows["text"]), batched=True)

## Fix

Drop those rows, or fill them in.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.fixes import data
from hfdoctor_nb.fixes.remedy import Remedy, edit
from hfdoctor_nb.report import Location
from hfdoctor_nb.rules import facts
from hfdoctor_nb.rules.claim import Claim, data_remedy, rows_location
from hfdoctor_nb.scan.reader import Reader, Sample
from hfdoctor_nb.scan.survey import Rows
from hfdoctor_nb.subject.splits import Split, is_arrow
from hfdoctor_nb.wording import count

_NOT_TEXT = r"TextEncodeInput|TextInputSequence|text input must be|Input .* is not valid|either `text`|PreTokenized"
RAISES = rf"{_NOT_TEXT}|{facts.UNCOLLATABLE}"
RANK = 15
_WHY = "Why: an empty cell of a CSV file is read as a missing value, and so are the words NA and null."


def check(evidence: Evidence) -> Iterator[Claim]:
    for reader in evidence.training_readers:
        failing = {row for sample in evidence.samples_of(reader) if _failed_on_a_gap(sample) for row in sample.rows}
        for column, summary in reader.survey.columns.items():
            if failing & set(summary.missing.listed) and summary.missing.count < reader.survey.rows_read:
                others = [
                    each
                    for each in evidence.readers
                    if column in each.survey.columns and each.survey.columns[column].missing
                ]
                parts = [(each, each.survey.columns[column].missing, _keep(column, summary.depth)) for each in others]
                dropped = data.drop_rows(evidence.subject, parts)
                yield _claim(
                    reader,
                    column,
                    summary.missing,
                    dropped and data_remedy("Drop those rows", *dropped, "Call `dropna()` on the frame."),
                )
                return
    if evidence.incident is not None and evidence.error_says(f"{_NOT_TEXT}|NoneType"):
        yield from _while_tokenizing(evidence, evidence.incident.nearby)


def _failed_on_a_gap(sample: Sample) -> bool:
    """A row that the dataset cannot give also counts as missing in the scan, whatever the reason."""
    return sample.failed_in == "collator" or bool(
        re.search(rf"{RAISES}|\b(nan|NaN|None)\b|'float'", sample.error or "")
    )


def _keep(column: str, depth: int) -> data.Keep:
    return data.Keep(column, "{0} is not None and None not in {0}" if depth else "{0} is not None and {0} == {0}")


def _claim(reader: Reader, column: str, rows: Rows, remedy: Any) -> Claim:
    found = f"`{column}` is None in {data.share(reader, rows)}."
    by_hand = edit("Drop those rows", f"frame = frame.dropna(subset=[{column!r}])")
    return Claim(
        f"`{column}` has missing values",
        [found, _WHY],
        [remedy or by_hand],
        location=rows_location(reader, column, rows),
    )


def _while_tokenizing(evidence: Evidence, nearby: list[Any]) -> Iterator[Claim]:
    """There is no model yet: the error came from `Dataset.map`, or from a tokenizer that was given a list."""
    if (dataset := next(filter(is_arrow, nearby), None)) is not None:
        reader = Reader(Split("dataset", dataset, list), evidence.scan_seconds, evidence.progress.scanned, None)
        gaps = {
            name: each.missing for name, each in reader.survey.columns.items() if each.kind == "text" and each.missing
        }
        read = (
            {each for frame in evidence.incident.frames for each in frame.f_code.co_consts if isinstance(each, str)}
            if evidence.incident
            else set()
        )
        for column in sorted(gaps, key=lambda name: name not in read)[:1]:
            name = evidence.subject.names.of(dataset)
            code = f"{name} = {name}.filter(lambda row: row[{column!r}] is not None)"
            cost = f"drops {data.share(reader, gaps[column])}"
            yield _claim(
                reader,
                column,
                gaps[column],
                name and Remedy("Drop those rows", code, cost, "Call `dropna()` on the frame."),
            )
        return
    lists = (each for each in nearby if isinstance(each, list) and any(isinstance(item, str) for item in each[:100]))
    for texts in lists:
        rows = Rows()
        rows.add(np.flatnonzero([item is None or (isinstance(item, float) and item != item) for item in texts]))
        if rows:
            found = f"{rows.count:,} of the {count(len(texts), 'text')} given to the tokenizer are None or NaN."
            remedy = edit("Drop those rows first", "frame = frame.dropna(subset=['text'])")
            location = Location("text", dataset_rows=rows.listed, rows_at_fault=rows.count)
            yield Claim("some texts are missing", [found, _WHY], [remedy], location=location)
            return
