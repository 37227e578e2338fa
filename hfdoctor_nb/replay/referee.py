"""Judging each indexing op of a replay, and writing down what it refused."""

from __future__ import annotations

import linecache
import sys
from typing import Any

import torch
from torch import nn

from hfdoctor_nb import internals
from hfdoctor_nb.replay.ghost import Ghost
from hfdoctor_nb.replay.lineage import Lineage, Sources, lineage_of, origins_of
from hfdoctor_nb.replay.lookups import Lookup
from hfdoctor_nb.replay.outcome import Operand, Outcome, Refusal, Use
from hfdoctor_nb.subject.reach import is_users_file
from hfdoctor_nb.subject.tensors import first_index, outside

MOST_REFUSALS = 8


class Referee:
    def __init__(self, model: nn.Module) -> None:
        self.outcome = Outcome()
        self.sources = Sources()
        self.line: str | None = None  # the user's line that a recorded op came from
        self._module_names: dict[int, str] = {}
        self.name_modules(model, "")

    def admits(self, lookup: Lookup) -> bool:
        """Whether the index is in range. If it is not, and no stand-in made it so, that is a fault."""
        index = lookup.index
        if isinstance(index, Ghost) or index.is_floating_point() or not index.numel():
            return True
        lineage = lineage_of(index) or Lineage()
        refused = outside(index.long(), lookup.low, lookup.high, lookup.ignore)
        place = first_index(refused)
        if lineage.guessed:
            return place is None
        if place is None:
            self._note_use(lookup, lineage)
            return True
        refusal = self._refusal(lookup, lineage, place)
        # Once a stand-in has reached Python, it may have set a number or a size without leaving a trace.
        if not (self.outcome.steered and refusal.kind == "constant" and refusal.op != "embedding"):
            self._note(refusal)
        other_side = first_index(refused & ((index < lookup.low) != refusal.is_too_low))
        if refusal.kind == "value" and other_side is not None:  # Values that are too low and too high differ in cause.
            self._note(self._refusal(lookup, lineage, other_side))
        return False

    def check_slots(self, target: torch.Tensor, mask: torch.Tensor, source: torch.Tensor) -> bool:
        """masked_scatter needs a value for every true element of its mask."""
        if isinstance(mask, Ghost):
            return True
        mask = mask.expand(torch.broadcast_shapes(mask.shape, target.shape))
        if (wanted := int(mask.sum())) <= source.numel():
            return True
        if not (lineage_of(mask) or Lineage()).guessed:
            width = target.shape[-1] if target.dim() > 2 else 1
            extra = first_index(mask & (mask.reshape(-1).cumsum(0).reshape(mask.shape) > source.numel())) or ()
            counts = {"value": wanted // width, "limit": source.numel() // width, "module": self._running_module()[0]}
            self._note(
                Refusal("masked_scatter", "slots", **counts, **self._source(mask, extra), line=self.users_line())
            )
        return False

    def check_probabilities(self, op: str, values: torch.Tensor) -> bool:
        if isinstance(values, Ghost):
            self.note_operand(op, values)
            return True
        valid = (values >= 0) & (values.isfinite() if op == "multinomial" else values <= 1)
        place = first_index(~valid)
        if place is not None and not (lineage_of(values) or Lineage()).guessed:
            source = self._source(values, place)
            self._note(Refusal(op, "probability", float(values[place]), **source, line=self.users_line()))
        return place is None

    def note_operand(self, op: str, values: torch.Tensor) -> None:
        history = values if isinstance(values, Ghost) else lineage_of(values)
        made_by, module, nan_field = (getattr(history, name, None) for name in ("made_by", "module", "nan_field"))
        self.outcome.operands.append(Operand(op, made_by, module, nan_field, self.users_line()))

    def name_modules(self, root: nn.Module, prefix: str) -> None:
        for name, module in root.named_modules(prefix=prefix):
            self._module_names.setdefault(id(module), name)

    def _note(self, refusal: Refusal) -> None:
        known = self.outcome.refusals
        if len(known) < MOST_REFUSALS and refusal.fault not in [earlier.fault for earlier in known]:
            known.append(refusal)

    def _refusal(self, lookup: Lookup, lineage: Lineage, place: tuple[int, ...]) -> Refusal:
        running, module = self._running_module()
        facts: dict[str, Any] = {
            "value": int(lookup.index[place]),
            "low": lookup.low,
            "limit": lookup.high,
            "ignore": lookup.ignore,
            "module": self._table_name(lookup, running),
            "in_decoder": "decoder" in (running or ""),
            "line": self.users_line(),
            **self._source(lookup.index, place),
        }
        given = facts.get("field") or ""
        if given and lineage.carries and not (given.endswith("position_ids") and facts["value"] >= lookup.high):
            evenly = facts["value"] == facts["source_value"] or self.sources.is_shifted_evenly(lookup.index, given)
            return Refusal(lookup.op, "value", is_shifted_evenly=evenly, **facts)
        if (lineage.counted or given.endswith("position_ids")) and place and facts["value"] >= lookup.high:
            positions = _without_repeats(lookup.index)
            place = place[: positions.dim()]
            row = positions[place[:-1]] if positions.dim() > 1 else positions[: place[0]]
            fitting = row[~outside(row, 0, lookup.high)].unique()
            if lineage.origins is not None and (padding_row := getattr(module, "padding_idx", None)) is not None:
                fitting = fitting[fitting > padding_row]
            facts["index"] = facts["index"] if given else place
            return Refusal(lookup.op, "position", capacity=len(fitting), width=positions.shape[-1], **facts)
        facts.update(field=None, index=place, source_value=None)
        return Refusal(lookup.op, "constant", **facts)

    def _note_use(self, lookup: Lookup, lineage: Lineage) -> None:
        origins = origins_of(lookup.index)
        if lineage.carries and origins is not None and (place := first_index(origins > 0)) is not None:
            source = self._source(lookup.index, place)
            shift = int(lookup.index[place]) - int(source["source_value"])
            module = self._table_name(lookup, self._running_module()[0])
            span = (lookup.low - shift, lookup.high - shift, lookup.ignore)
            counted = origins if lookup.ignore is None else origins[lookup.index != lookup.ignore]
            reached = self.sources.among(source["field"], counted)
            starts_at = None if any(place) else source["index"]
            use, uses = Use(source["field"], lookup.op, *span, module, starts_at, reached), self.outcome.uses
            if use in uses:
                uses[uses.index(use)].reached.logical_or_(reached)
            else:
                uses.append(use)
        elif lineage.counted and _counts_positions(lookup):
            decoder, spare = "decoder" in (self._running_module()[0] or ""), lookup.high - 1 - int(lookup.index.max())
            self.outcome.spare_positions[decoder] = min(spare, self.outcome.spare_positions.get(decoder, spare))

    def _source(self, values: torch.Tensor, place: tuple[int, ...]) -> dict[str, Any]:
        origins = origins_of(values)
        if origins is None or not (origin := int(origins[place])):
            return {"index": place}
        field, index = self.sources.place(origin)
        return {"field": field, "index": index, "source_value": self.sources.fields[field][index].item()}

    @staticmethod
    def _table_name(lookup: Lookup, running: str | None) -> str | None:
        from_weight = lookup.op not in ("embedding", "index")
        return (getattr(lookup.table, "module", None) if from_weight else None) or running or None

    def _running_module(self) -> tuple[str | None, nn.Module | None]:
        frame: Any = sys._getframe()
        while frame is not None:
            if (
                frame.f_code.co_name == internals.MODULE_CALL_FRAME
                and id(module := frame.f_locals["self"]) in self._module_names
            ):
                return self._module_names[id(module)], module
            frame = frame.f_back
        return None, None

    def users_line(self) -> str | None:
        """The user's line that runs this op, unless it only calls a library's module that does."""
        frame: Any = sys._getframe()
        while frame is not None and not frame.f_code.co_filename.endswith("program.py"):
            filename = frame.f_code.co_filename
            if is_users_file(filename):
                return linecache.getline(filename, frame.f_lineno).strip() or None
            if "transformers" in filename and "trainer" not in filename:
                return None
            frame = frame.f_back
        return self.line


def _without_repeats(index: torch.Tensor) -> torch.Tensor:
    """`gather` wants each position once for every feature. Without those, the sequence is the last dimension."""
    while index.dim() > 2 and bool((index == index[..., :1]).all()):
        index = index[..., 0]
    return index


def _counts_positions(lookup: Lookup) -> bool:
    """Whether a fixed table is read with a rising count. Relative positions are a square, and have no end."""
    index, table = lookup.index, lookup.table
    fixed = getattr(table, "is_weight", False) or getattr(table, "made_by", "") is None
    if not fixed or index.dim() > 2 or index.shape[-1:] == (1,) or not index.dim():
        return False
    rows = index.reshape(-1, index.shape[-1])
    return bool((rows.diff() == 1).any()) and not (len(rows) > 1 and bool(rows[1, 0] == rows[0, 0] + 1))
