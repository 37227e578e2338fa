"""Works out which fields of a batch line up position by position."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hfdoctor_nb.exhibits import BatchView, FieldView

ROWS_COMPARED = 8


@dataclass(frozen=True)
class Lanes:
    """The fields that are drawn together when `chosen` is looked at. `top` is what the reader reads."""

    chosen: FieldView
    top: FieldView
    labels: FieldView | None
    mask: FieldView | None

    @property
    def fields(self) -> list[FieldView]:
        present = (self.top, self.chosen, self.labels, self.mask)
        return list({field.name: field for field in present if field is not None}.values())

    @property
    def length(self) -> int:
        return grid(self.top).shape[1]


def grid(field: FieldView) -> np.ndarray:
    """The values as (rows, positions), or as (rows, positions, parts) where each position holds a vector."""
    values = field.array()
    if values.ndim > 2 and field.kind in ("integers", "floats"):
        return values.reshape(*values.shape[:2], -1)
    return values.reshape(len(values) if values.ndim else 1, -1)


def has_values(field: FieldView) -> bool:
    return field.data is not None and math.prod(field.stored_shape) > 0


def is_sequence(field: FieldView) -> bool:
    return has_values(field) and field.kind != "image" and (field.kind == "tokens" or grid(field).shape[1] > 1)


def drawable_fields(batch: BatchView) -> list[FieldView]:
    """The fields with more to show than one value for each row, tokens and images first."""
    fields = [field for field in batch.fields if is_sequence(field) or (field.kind == "image" and has_values(field))]
    return sorted(fields, key=lambda field: field.kind not in ("tokens", "image"))


def row_count(batch: BatchView) -> int:
    sizes = [field.shape[0] for field in drawable_fields(batch) or batch.fields if field.shape]
    return max(1, len(batch.dataset_rows or ()), *sizes[:1])


def holds_tokens(batch: BatchView, field: FieldView) -> bool:
    return field.kind == "tokens" or (field.kind == "labels" and batch.labels_are_tokens)


def lanes_of(batch: BatchView, chosen: FieldView) -> Lanes:
    alike = [field for field in batch.fields if is_sequence(field) and grid(field).shape[:2] == grid(chosen).shape[:2]]
    owners = [field for field in alike if field.kind == "tokens" and _belongs_with(batch, chosen, field)]
    top = chosen if chosen.kind == "tokens" or not owners else owners[0]
    companions = [field for field in (chosen, *alike) if field is top or _belongs_with(batch, field, top)]
    labels = next((field for field in companions if field.kind == "labels" and not field.per_class), None)
    mask = next((field for field in companions if field.name.endswith("attention_mask")), None)
    return Lanes(chosen, top, labels, mask)


def _belongs_with(batch: BatchView, field: FieldView, tokens: FieldView) -> bool:
    """Whether `field`, of the same shape, describes the positions of `tokens` rather than another sequence's."""
    if tokens.kind != "tokens" or field.kind == "tokens" or field.per_class:
        return False
    prefixes = [_prefix(other) for other in batch.fields if other.kind == "tokens"]
    own_prefix = max((prefix for prefix in prefixes if field.name.startswith(prefix)), key=len, default=None)
    if field.kind != "labels" or own_prefix:
        return own_prefix == _prefix(tokens)
    if "decoder_" in prefixes:
        return _prefix(tokens) == "decoder_"
    return not batch.labels_are_tokens or _predicts(batch, grid(field)[:ROWS_COMPARED], grid(tokens)[:ROWS_COMPARED])


def _prefix(tokens: FieldView) -> str:
    """E.g. "decoder_" or "chosen_", which the names of the field's mask and labels share."""
    return tokens.name.removesuffix("input_ids") if tokens.name.endswith("input_ids") else ""


def _predicts(batch: BatchView, labels: np.ndarray, ids: np.ndarray) -> bool:
    """Tells a language model's labels from a translation's, which may have the inputs' length by chance."""
    kept = (labels != batch.ignore_index) & (ids != batch.pad_id)
    masked = np.isin(ids, batch.special_ids)
    explained = (labels == ids) | (labels == np.roll(ids, -1, axis=1)) | masked
    return bool(2 * (explained & kept).sum() >= kept.sum())


def padding_of(batch: BatchView, lanes: Lanes) -> np.ndarray:
    """The mask has the last word. Without one, a pad token that also ends texts is padding only at a row's ends."""
    values = grid(lanes.top)
    if lanes.mask is not None:
        return grid(lanes.mask) == 0
    if batch.pad_id is None or not holds_tokens(batch, lanes.top):
        return np.zeros(values.shape[:2], bool)
    padding = values == batch.pad_id
    if batch.pad_ends_text or batch.packed:
        leading, trailing = (np.minimum.accumulate(padding[:, ::way], axis=1)[:, ::way] for way in (1, -1))
        if batch.pad_ends_text:
            trailing[:, 1:] = trailing[:, :-1].copy()  # The first of them ends the text.
        padding = trailing if batch.packed else trailing | leading
        if batch.packed and lanes.labels is not None:
            padding &= grid(lanes.labels) == batch.ignore_index
    if lanes.top.name == "decoder_input_ids":
        padding[:, 0] = False  # T5 starts its decoder with the pad token.
    return padding


def drawn_on(batch: BatchView, name: str) -> str | None:
    """The field that shows a fault in field `name`: itself, or for one that the model derives, its source."""
    names = [field.name for field in drawable_fields(batch)]
    if name in names:
        return name
    if not any(field.name == name for field in batch.fields) and name.startswith("decoder"):
        names = [source for source in ("decoder_input_ids", "labels") if source in names] or names
    return names[0] if names else None
