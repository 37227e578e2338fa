"""Range checks against the live tables, for a batch whose replay stopped before it met an index."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from torch import nn

from hfdoctor_nb.replay.outcome import Outcome, Refusal, Use
from hfdoctor_nb.replay.program import Program
from hfdoctor_nb.subject import limits, models
from hfdoctor_nb.subject.tensors import Fields, first_index, is_integer, outside


def refused_values(model: nn.Module, fields: Fields, uses: Iterable[Use] = ()) -> list[Refusal]:
    """A field that some op was seen to accept is passed over."""
    refusals = []
    passed = {use.field for use in uses}
    for name, values in fields.items():
        span = limits.usual_range(model, name) if is_integer(values) and name not in passed else None
        is_label = name in limits.LABEL_FIELDS
        if span is None or (is_label and span.high == 1):
            continue
        refused = outside(values, span.low, span.high, span.ignore)
        for placeholder in models.placeholder_ids(model).values():
            refused &= values != placeholder
        firsts = (first_index(refused & side) for side in (values < 0, values >= 0))
        for index in sorted(first for first in firsts if first is not None):
            value, module = int(values[index]), models.module_name(model, span.module)
            op = "cross_entropy" if is_label else "embedding"
            facts = (value, span.low, span.high, span.ignore, module, name, index, value)
            refusals.append(Refusal(op, "value", *facts, replayed=False))
    return refusals


def placed_in(fields: Fields, refusal: Refusal) -> Refusal:
    """A value that the guard saw an op refuse, at its place in the batch if just one field holds it."""
    names = [name for name in fields if is_integer(fields[name]) and not limits.is_mask(name)]
    labels = [name for name in names if name in limits.LABEL_FIELDS and refusal.op == "cross_entropy"]
    places = {name: first_index(fields[name] == refusal.value) for name in labels or names}
    holding = [(name, index) for name, index in places.items() if index is not None]
    if refusal.kind != "constant" or len(holding) != 1:
        return refusal
    return replace(refusal, kind="value", field=holding[0][0], index=holding[0][1], source_value=refusal.value)


def refused_length(
    model: nn.Module, program: Program, outcome: Outcome, replay: Callable[[Program], Outcome]
) -> Refusal | None:
    """Some models refuse a long row with a shape error of their own. If the cut batch runs, the length was it."""
    paired = models.is_encoder_decoder(model)
    for decoder in (False, True) if paired else (False,):
        names = [*limits.length_fields(model, decoder), *(() if decoder else filter(limits.holds_text, program.fields))]
        lengths = {_shape(program, name)[-1] for name in names if len(_shape(program, name)) > 1}
        for capacity, rows, table in _length_limits(model, decoder):
            if not 0 < capacity < max(lengths, default=0):
                continue
            # The floats of an encoder-decoder are sound or pictures, whose sizes only happen to equal the length.
            along = {name: values for name, values in program.fields.items() if not paired or is_integer(values)}
            cured = replay(program.with_fields({**program.fields, **_cut(along, lengths, capacity)})).error is None
            if cured or (table is not None and outcome.error_is_ours):
                place: dict[str, Any] = {"index": (capacity,), "capacity": capacity, "in_decoder": decoder}
                return Refusal("embedding", "position", rows, limit=rows, module=table, replayed=cured, **place)
    return None


def _length_limits(model: nn.Module, decoder: bool) -> list[tuple[int, int, str | None]]:
    """Tokens that fit, rows and name of each position table, the largest first. A buffer may end before them all."""
    tables, capacities = models.tables(model), limits.capacities(model, decoder)
    found: list[tuple[int, int, str | None]] = [
        (capacity, models.rows_of(tables[name]), name) for capacity, name in reversed(capacities.items())
    ]
    if (name := models.position_setting(model)) is not None:
        configured = models.setting(model, name)
        if (capacity := configured - models.virtual_tokens(model)) < min(capacities, default=configured + 1):
            found.append((capacity, configured, None))
    return found


def _shape(program: Program, name: str) -> tuple[int, ...]:
    return tuple(program.fields[name].shape) if name in program.fields else ()


def _cut(fields: Fields, lengths: set[int], capacity: int) -> Fields:
    def cut(values: Any) -> Any:
        long = [dim for dim, size in enumerate(values.shape) if dim and size in lengths and size > capacity]
        return values.narrow(long[-1], 0, capacity).contiguous() if long and hasattr(values, "narrow") else values

    return {name: cut(values) for name, values in fields.items()}
