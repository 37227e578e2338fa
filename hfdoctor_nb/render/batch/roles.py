"""What each position of a batch is for."""

from __future__ import annotations

import numpy as np

from hfdoctor_nb.exhibits import BatchView
from hfdoctor_nb.render.batch.lanes import Lanes, grid, holds_tokens, padding_of
from hfdoctor_nb.render.batch.marks import offending


def roles(batch: BatchView, lanes: Lanes, rows: slice) -> dict[str, np.ndarray]:
    """For each role that a position can have, a (rows, positions) array that says where it has it."""
    values = grid(lanes.top)[rows]
    nowhere = np.zeros(values.shape[:2], bool)

    def among(*ids: int | None) -> np.ndarray:
        known = [candidate for candidate in ids if candidate is not None]
        return np.isin(values, known) if holds_tokens(batch, lanes.top) else nowhere

    padding = padding_of(batch, lanes)[rows]
    unknown = among(batch.unknown_id) & ~padding
    if batch.unknown_id is not None and _ends_text(batch.vocabulary.get(batch.unknown_id, "")):
        unknown = nowhere
    ignored = nowhere if lanes.labels is None else grid(lanes.labels)[rows] == batch.ignore_index
    if lanes.labels is not None and batch.skips_first_label:
        ignored[:, 0] = True
    return {
        "offending": offending(batch, lanes)[rows],
        "padding": padding,
        "unknown": unknown,
        "special": among(batch.pad_id, batch.unknown_id, *batch.special_ids) & ~padding & ~unknown,
        "trained": nowhere if lanes.labels is None else ~ignored,
        "ignored": ignored,
    }


def _ends_text(token: str) -> bool:
    # GPT-2's family names its end-of-text token as the unknown one, though a byte-level tokenizer knows all text.
    return token == "<|endoftext|>"
