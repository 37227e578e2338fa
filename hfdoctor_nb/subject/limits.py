"""What values and lengths a model takes. A first guess comes from its live modules; a replay corrects it."""

from __future__ import annotations

from dataclasses import dataclass

from torch import nn

from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.names import words_in
from hfdoctor_nb.subject.tensors import IGNORE_INDEX

TOKEN_FIELDS = ("input_ids", "decoder_input_ids")
LABEL_FIELDS = ("labels", "label", "label_ids")
MOST_SPARE_ROWS = 4096  # Token tables are padded to a round size, and some keep room for further tokens.


@dataclass(frozen=True)
class Range:
    """`low <= value < high`, or the ignored value. `module` is the table or head that sets it."""

    low: int
    high: int
    ignore: int | None = None
    module: nn.Module | None = None


def is_mask(field: str) -> bool:
    return field.endswith(("_mask", "_masks")) or field in ("mask", "masks")


def holds_text(field: str) -> bool:
    """`input_ids`, or those of one text among several, such as `anchor_input_ids`. Not the decoder's."""
    return field.endswith("input_ids") and not field.endswith("decoder_input_ids")


def is_target(field: str) -> bool:
    return not {"label", "labels", "target", "targets"}.isdisjoint(words_in(field))


def length_fields(model: nn.Module, decoder: bool) -> tuple[str, ...]:
    """The fields whose length decides the positions of the encoder or of the decoder."""
    return ("labels", "decoder_input_ids") if decoder and models.is_encoder_decoder(model) else ("input_ids",)


def usual_range(model: nn.Module, field: str) -> Range | None:
    """The range of a field that transformers' conventions tie to one table or head."""
    if field in TOKEN_FIELDS and (table := models.token_table(model)) is not None:
        return Range(0, models.rows_of(table), module=table)
    if field in LABEL_FIELDS and (heads := models.heads(model)):
        narrowest = min(heads, key=models.rows_of)
        return Range(0, models.rows_of(narrowest), IGNORE_INDEX, narrowest)
    if field == "token_type_ids":
        typed = [table for name, table in models.tables(model).items() if "token_type" in name]
        return Range(0, models.rows_of(typed[0]), module=typed[0]) if typed else None
    return None


def usual_capacity(model: nn.Module, table: nn.Module) -> int:
    """How many tokens a position table holds. Some start counting after the padding row, or after an offset."""
    reserved = getattr(table, "offset", 0) if table.padding_idx is None else table.padding_idx + 1
    return models.rows_of(table) - (reserved if isinstance(reserved, int) else 0) - models.virtual_tokens(model)


def capacities(model: nn.Module, decoder: bool) -> dict[int, str]:
    """How many tokens the encoder's or the decoder's position tables hold, the smallest first, with their names."""
    paired, tables = models.is_encoder_decoder(model), models.position_tables(model).items()
    own = (
        (usual_capacity(model, table), name) for name, table in tables if not paired or decoder == ("decoder" in name)
    )
    return dict(sorted(own))
