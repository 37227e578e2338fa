"""Some rows have None in place of a text or a label.

## Why it happens

pandas reads an empty cell, and also the words "NA", "null" and "None", as missing. Neither a tokenizer nor a tensor
takes None.

## Example

    Dataset.from_pandas(pd.read_csv(path)).map(lambda rows: tokenizer(rows["text"]), batched=True)

## Fix

Drop those rows, or fill them in.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hfdoctor_nb.errors import one_line
from hfdoctor_nb.evidence.error_kinds import UNCOLLATABLE, ErrorKind
from hfdoctor_nb.evidence.places import by_split
from hfdoctor_nb.fixes import naming
from hfdoctor_nb.fixes.actions.datasets import Drop, Keep
from hfdoctor_nb.fixes.remedy import Remedy
from hfdoctor_nb.isolation.no_writes import without_writes
from hfdoctor_nb.isolation.parts import users_code
from hfdoctor_nb.rules.claim import Harm
from hfdoctor_nb.rules.kit import Claim, Claims, Evidence, Location, Reader, Rule, Sketch, Spot, rows_location
from hfdoctor_nb.rules.mending import drop_rows
from hfdoctor_nb.rules.odd_rows import rows_of
from hfdoctor_nb.scan.reader import Sample, share
from hfdoctor_nb.subject.reach import refuse_if_it_saves
from hfdoctor_nb.subject.splits import Split, is_arrow
from hfdoctor_nb.wording import count

NOT_TEXT = ErrorKind(
    "TextEncodeInput|TextInputSequence|text input must be|Input .* is not valid|either `text`|PreTokenized"
)
NONE_AS_VALUE = ErrorKind("NoneType")
_NAMES_A_GAP = ErrorKind(r"\b(nan|NaN|None|NoneType)\b|'float'")
_TITLE, _LASTING = "Drop those rows", "Drop them where you load the data, as `dropna()` does in pandas."
ROWS_MAPPED = 256
_WHY = "In a CSV file, an empty cell is read as a missing value, and so are the words NA and null."


@Rule(
    "missing-values",
    explains=[NOT_TEXT, NONE_AS_VALUE, UNCOLLATABLE],
    before=["string-labels", "ragged-rows"],
    needs_model=False,
)
def check(evidence: Evidence) -> Claims:
    for reader in evidence.training_readers:
        failing = {row for sample in evidence.samples_of(reader) if _failed_on_a_gap(sample) for row in sample.rows}
        for column, summary in reader.survey.columns.items():
            if failing & set(summary.missing.listed) and summary.missing.count < reader.survey.rows_read:
                others = [other for other in evidence.readers if column in other.survey.columns]
                others = [other for other in others if other.survey.columns[column].missing]
                drops = [
                    Drop(other, other.survey.columns[column].missing, _keep(column, summary.depth)) for other in others
                ]
                yield _claim(reader, column, drops, drop_rows(evidence.subject, _TITLE, drops, _LASTING))
                return
    if evidence.incident is not None and evidence.failed_with(NOT_TEXT, NONE_AS_VALUE):
        yield from _while_tokenizing(evidence, evidence.incident.nearby)


def _failed_on_a_gap(sample: Sample) -> bool:
    """A row that the dataset cannot give also counts as missing in the scan, whatever the reason."""
    kinds = (NOT_TEXT, UNCOLLATABLE, _NAMES_A_GAP)
    return sample.failed_in == "collator" or any(kind.describes(sample.error) for kind in kinds)


def _keep(column: str, depth: int) -> Keep:
    return Keep(column, "{0} is not None and None not in {0}" if depth else "{0} is not None and {0} == {0}")


def _claim(reader: Reader, column: str, drops: list[Drop], live: Remedy | None, harm: Harm | None = None) -> Claim:
    rows = reader.survey.columns[column].missing
    found = f"`{column}` is None in {share(reader, rows)}."
    by_hand = Sketch("Drop those rows", f"frame = frame.dropna(subset=[{column!r}])")
    at = Spot(replace(rows_location(reader, column, rows), by_split=by_split(drop[:2] for drop in drops)))
    return Claim(f"`{column}` has missing values", [found, _WHY], [live or by_hand], at=at, harm=harm)


def _while_tokenizing(evidence: Evidence, nearby: list[Any]) -> Claims:
    """There is no model yet: the error came from `Dataset.map`, or from a tokenizer that was given a list."""
    if (dataset := next(filter(is_arrow, nearby), None)) is not None:
        reader = evidence.read(Split("dataset", dataset, list))
        summaries = reader.survey.columns.items()
        gaps = {name: summary.missing for name, summary in summaries if summary.kind == "text" and summary.missing}
        frames = evidence.incident.frames if evidence.incident else ()
        read = {constant for frame in frames for constant in frame.f_code.co_consts if isinstance(constant, str)}
        for column in sorted(gaps, key=lambda name: name not in read)[:1]:
            name, drop = naming.of(evidence.subject, dataset, "dataset"), Drop(reader, gaps[column], _keep(column, 0))
            live = drop_rows(evidence.subject, _TITLE, [drop], _LASTING) if name.exists else None
            yield _claim(reader, column, [drop], live, _failure_of_map(evidence, name))
        return
    lists = (
        value for value in nearby if isinstance(value, list) and any(isinstance(item, str) for item in value[:100])
    )
    for texts in lists:
        rows = rows_of(np.flatnonzero([item is None or (isinstance(item, float) and item != item) for item in texts]))
        if rows:
            found = f"{rows.count:,} of the {count(len(texts), 'text')} given to the tokenizer are None or NaN."
            by_hand = Sketch("Drop those rows first", "frame = frame.dropna(subset=['text'])")
            location = Location("text", dataset_rows=rows.listed, rows_at_fault=rows.count)
            yield Claim("some texts are missing", [found, _WHY], [by_hand], at=Spot(location))
            return


def _failure_of_map(evidence: Evidence, name: str) -> Harm | None:
    """The call that failed, made again on the first rows and on those that still have a gap."""
    calls = (scope for scope in evidence.incident.locals_of("map") if "function" in scope) if evidence.incident else ()
    if (call := next(iter(calls), None)) is None:
        return None
    options = {option: call[option] for option in ("batched", "with_indices", "input_columns", "fn_kwargs")}

    def harm(after: Evidence) -> str:
        dataset = after.subject.names.everything()[name]
        columns = after.read(Split("dataset", dataset, list)).survey.columns
        gaps = [row for summary in columns.values() for row in summary.missing.listed[:ROWS_MAPPED]]
        refuse_if_it_saves(call["function"])
        with users_code("the function given to `map`"), without_writes():
            try:
                rows = dataset.select(sorted({*range(min(len(dataset), ROWS_MAPPED)), *gaps}), keep_in_memory=True)
                rows.map(
                    call["function"],
                    keep_in_memory=True,
                    new_fingerprint="trial",
                    load_from_cache_file=False,
                    **options,
                )
            except Exception as error:
                return f"`map` still raises {one_line(error)}"
        return ""

    return harm
