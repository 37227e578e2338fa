"""Pointing at a place in a batch, and quoting the tokens around it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from hfdoctor_nb.evidence.trial import Trial
from hfdoctor_nb.findings import Location, RowsAtFault, Token
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.scan.survey import Rows
from hfdoctor_nb.subject.protocols import Tokenizer
from hfdoctor_nb.subject.tokenizers import readable_tokens

TOKENS_AROUND = 4


def place_in(
    trial: Trial, field: str | None, batch_row: int | None, position: int | None, rows: Rows | None = None, **more: Any
) -> Location:
    return Location(
        field=field,
        batch_row=batch_row,
        position=position,
        split=trial.split.name if trial.split else None,
        dataset_row=trial.dataset_row(batch_row, position),
        dataset_rows=rows.listed if rows else None,
        rows_at_fault=rows.count if rows else None,
        step=trial.step.number if trial.step and (trial.step.is_for_training or not trial.step.trainer) else None,
        **more,
    )


def by_split(found: Iterable[tuple[Reader, Rows]], column: str | None = None) -> tuple[RowsAtFault, ...]:
    def in_split(name: str, rows: Rows) -> RowsAtFault:
        faults = [rows.offenders[row] for row in rows.listed] if rows.offenders else []
        positions, values, counts = zip(*faults, strict=True) if faults else ((), (), ())
        return RowsAtFault(name, rows.listed, rows.count, positions, values, counts, column)

    return tuple(in_split(reader.split.name, rows) for reader, rows in found)


def excerpt_of(
    trial: Trial, tokenizer: Tokenizer | None, field: str, row: int | None, position: int | None
) -> tuple[Token, ...]:
    """The tokens around a position, or the start of the row."""
    ids = trial.integers(field)
    if trial.step is not None and trial.step.cached:
        return ()  # The tokens that the cache stands for are not recorded.
    if ids is None or tokenizer is None or row is None or row >= len(ids):
        return ()
    centre = TOKENS_AROUND if position is None else position
    start, end = max(0, centre - TOKENS_AROUND), min(ids.shape[1], centre + TOKENS_AROUND + 1)
    if position is None and (attended := trial.attended_in(field.removesuffix("input_ids"))) is not None:
        end = min(end, int(attended[row].sum())) if attended[row, 0] else end
    shown = ids[row, start:end].tolist()
    texts = readable_tokens(tokenizer, shown)
    return tuple(
        Token(place, texts.get(token_id, f"#{token_id}"), place == position)
        for place, token_id in enumerate(shown, start)
    )
