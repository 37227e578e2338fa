"""A value that a replay saw refused, placed in its batch and followed into the dataset."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from hfdoctor_nb.evidence.places import by_split, excerpt_of, place_in
from hfdoctor_nb.evidence.trial import Trial
from hfdoctor_nb.exhibits import Bound, Offender
from hfdoctor_nb.findings import Basis, Location, RowsAtFault, Token
from hfdoctor_nb.replay.outcome import Refusal
from hfdoctor_nb.scan.reader import Place, Reader
from hfdoctor_nb.scan.survey import Rows
from hfdoctor_nb.subject import limits, models
from hfdoctor_nb.subject.splits import columns_of
from hfdoctor_nb.subject.subject import Subject
from hfdoctor_nb.subject.tensors import IGNORE_INDEX, first_index, is_integer, outside

MOST_OFFENDERS_MARKED = 4096
UNBOUNDED = 1 << 62


@dataclass(frozen=True)
class Affected:
    """The rows of one split that have the fault."""

    reader: Reader
    place: Place
    rows: Rows


@dataclass(frozen=True, eq=False)
class Offence:
    refusal: Refusal
    trial: Trial
    subject: Subject
    readers: Sequence[Reader]
    rows: Rows | None = None  # those at fault in its own split, where a rule has found them in another way
    is_two_sided: bool = False  # whether values that are too low and too high count as one fault

    @property
    def is_in_a_loss(self) -> bool:
        return self.refusal.op in ("cross_entropy", "multi_margin_loss")

    @cached_property
    def has_size_of_vocabulary(self) -> bool:
        table = models.token_table(self.trial.model)
        return table is not None and self.refusal.limit == models.rows_of(table)

    @property
    def is_token_lookup(self) -> bool:
        """Whether a table was asked for a token's row."""
        field = self.refusal.field or ""
        is_table = self.refusal.op == "embedding" and self.refusal.kind in ("value", "constant")
        return is_table and (self.has_size_of_vocabulary or field.endswith("input_ids"))

    @property
    def is_from_the_batch(self) -> bool:
        return self.refusal.kind == "value"

    @property
    def value(self) -> int:
        return int(self.refusal.value or 0)

    @property
    def limit(self) -> int:
        return self.refusal.limit or 0

    @property
    def module(self) -> Any:
        """It may belong to another of the trainer's models."""
        name = self.refusal.module or ""
        for path, companion in self.subject.adapter.companions.items():
            if name.startswith(f"{path}."):
                return models.module_named(companion, name.removeprefix(f"{path}."))
        return models.module_named(self.trial.model, name)

    @property
    def refuser(self) -> str:
        """Who refused the value, for the start of a sentence."""
        return f"`{self.refusal.module}`" if self.refusal.module else f"`{self.refusal.op}`"

    @cached_property
    def field(self) -> str | None:
        """The field that holds the offender, or whose length is at fault."""
        if self.refusal.kind != "position":
            return self.refusal.field
        usual = limits.length_fields(self.trial.model, self.refusal.in_decoder)
        sequences = [name for name, values in self.trial.fields.items() if len(values.shape) > 1]
        texts = sorted(filter(limits.holds_text, sequences), key=lambda name: -self.trial.fields[name].shape[-1])
        return next((name for name in (*usual, self.refusal.field, *texts, *sequences) if name in sequences), None)

    @property
    def values(self) -> Any:
        return self.trial.fields.get(self.field or "")

    @property
    def attended(self) -> torch.Tensor | None:
        """The attention mask of the text that the field belongs to."""
        prefix = (self.field or "").removesuffix("input_ids") if self.is_in_text else ""
        return self.trial.attended_in(prefix)

    @property
    def is_in_text(self) -> bool:
        return limits.holds_text(self.field or "")

    @property
    def shift(self) -> int:
        """What the model added to the field's value before using it."""
        source = self.refusal.source_value
        return self.value - source if self.refusal.kind == "value" and isinstance(source, int) else 0

    @property
    def span(self) -> tuple[int, int, int | None]:
        """The field's own values that the op accepts, and the one that it ignores."""
        from_labels = self.refusal.op == "embedding" and self.field in limits.LABEL_FIELDS
        low, ignore = self.refusal.low, IGNORE_INDEX if from_labels else self.refusal.ignore
        return low - self.shift, self.limit - self.shift, ignore

    @property
    def blamed_span(self) -> tuple[int, int, int | None]:
        """As `span`, but open at the end that this value does not pass. What lies beyond that has another cause."""
        low, high, ignore = self.span
        if self.is_two_sided:
            return low, high, ignore
        return (low, UNBOUNDED, ignore) if self.refusal.is_too_low else (-UNBOUNDED, high, ignore)

    @property
    def prepended(self) -> int:
        """How many virtual tokens stand before the text among the positions that were looked up."""
        virtual = models.virtual_tokens(self.trial.model)
        return virtual if self.values is not None and self.refusal.width == self.values.shape[-1] + virtual else 0

    @property
    def capacity(self) -> int:
        return (self.refusal.capacity or 0) - self.prepended

    @cached_property
    def position(self) -> int | None:
        index, ids = self.refusal.index, self.trial.fields.get("input_ids")
        if self.refusal.kind == "position":
            return index[-1]
        if len(index) < 2 or self.refusal.op.startswith("bce"):
            return None
        return index[-1] if ids is not None and len(ids.shape) == len(index) else index[1]

    @cached_property
    def batch_row(self) -> int | None:
        if self.refusal.kind != "position" or self.refusal.field is not None:
            has_row = self.refusal.field or (self.refusal.index and self.refusal.kind != "slots")
            return self.refusal.index[0] if has_row else None
        values, column = self.values, (self.position or 0) - self.prepended
        if not isinstance(values, torch.Tensor) or values.dim() != 2 or column >= values.shape[1]:
            return 0
        real = self.attended if self.is_in_text else values != IGNORE_INDEX
        # All rows are padded to this length. The one to blame is the one that has so many tokens.
        return (first_index(real.sum(1) > self.capacity) or (0,))[0] if real is not None else 0

    @property
    def reader(self) -> Reader | None:
        return next((reader for reader in self.readers if reader.split is self.trial.split), None)

    @cached_property
    def affected(self) -> list[Affected]:
        """For every split that has the field, this trial's first."""
        if self.field is None or self.refusal.kind not in ("value", "position") or self.reader is None:
            return []
        if not self.refusal.is_shifted_evenly:  # No range of the field's own values tells the good from the bad.
            return []
        step = self.trial.step
        if step is not None and (step.cached or (step.generation is not None and step.generation.new_tokens)):
            return []
        task = self.reader.split.task
        alike = (reader for reader in self.readers if self.is_in_text or reader.split.task == task)
        ordered = sorted(alike, key=lambda reader: reader is not self.reader)
        places = ((reader, reader.place_of(self.trial.key_of(self.field))) for reader in ordered)
        return [self._search(reader, place) for reader, place in places if place is not None]

    def _search(self, reader: Reader, place: Place) -> Affected:
        if self.refusal.kind == "value":
            return Affected(reader, place, reader.rows_outside(place, *self.blamed_span))
        skips_padding = self.refusal.field is not None and not self.counts_padding
        rows = reader.rows_longer(place, self.capacity, counting_padding=not skips_padding)
        if not rows and reader is self.reader and place.source is not reader.collated:  # The collator pads so far.
            place = Place(reader.collated, self.trial.key_of(self.field or ""), in_dataset=False)
            rows = reader.rows_longer(place, self.capacity, counting_padding=not skips_padding)
        return Affected(reader, place, rows)

    @cached_property
    def counts_padding(self) -> bool:
        """Whether the position that overflowed is padding in the very row that is blamed."""
        attended, column = self.attended, (self.position or 0) - self.prepended
        if attended is None or not self.is_in_text or column >= attended.shape[1]:
            return False
        return int(attended[self.batch_row or 0].sum()) <= self.capacity

    @property
    def own(self) -> Affected | None:
        return next((affected for affected in self.affected if affected.reader is self.reader), None)

    @property
    def with_rows(self) -> list[Affected]:
        return [affected for affected in self.affected if affected.rows]

    @cached_property
    def is_in_no_row(self) -> bool:
        """Whether every row of the split was read, and no column of any holds this value."""
        own = self.own
        if own is None or own.rows or not own.place.source.complete or own.place.source is not own.reader.stored:
            return False
        reader, survey = own.reader, own.reader.survey
        sequences = (name for name, summary in survey.columns.items() if summary.kind == "integer" and summary.depth)
        high = (name for name in sequences if (highest := survey.columns[name].highest) and highest[0] >= self.value)
        holding = (reader.rows_not_holding(reader.stored_place(name), self.value, times=0) for name in high)
        return survey.complete and not any(holding)

    @cached_property
    def refused(self) -> torch.Tensor | None:
        """Which elements of the field the op would refuse."""
        has_span = self.refusal.kind == "value" and self.refusal.is_shifted_evenly
        return outside(self.values.long(), *self.blamed_span) if has_span and is_integer(self.values) else None

    @property
    def only_on_padding(self) -> bool:
        attended, refused = self.attended, self.refused
        lined_up = attended is not None and refused is not None and attended.shape == refused.shape
        return lined_up and bool(refused.any()) and not (refused & attended).any()  # type: ignore[union-attr, operator]

    @property
    def is_label_of_a_token(self) -> bool:
        """Whether it is a target that names a word of the vocabulary."""
        is_target = self.is_in_a_loss or self.field in limits.LABEL_FIELDS
        is_head = self.module is not None and self.module is models.vocabulary_head(self.trial.model)
        names_a_word = (self.has_size_of_vocabulary or is_head) and self.value >= 0 and self.position is not None
        return self.is_from_the_batch and is_target and names_a_word

    @cached_property
    def column(self) -> str | None:
        """The dataset's column that holds the value, where the field is not named after it."""
        own, row = self.own, self.trial.dataset_row(self.batch_row, self.position)
        if own is None or not own.rows or not self.is_from_the_batch or not self.is_in_text:
            return None
        examples = own.reader.examples([row if row in own.rows.listed else own.rows.listed[0]], as_loaded=False)
        return self.subject.adapter.column_of(self.field or "", columns_of(examples[0]), self.value)

    @property
    def basis(self) -> Basis:
        return "reproduced" if self.refusal.replayed else "observed"

    @cached_property
    def excerpt(self) -> tuple[Token, ...]:
        spelled = self.is_token_lookup or self.refusal.kind == "position" or self.is_label_of_a_token
        shown = self.field if spelled else next(filter(limits.holds_text, self.trial.fields), "input_ids")
        position = None if self.position is None else self.position - self.prepended
        return excerpt_of(self.trial, self.subject.tokenizer, shown or "decoder_input_ids", self.batch_row, position)

    @property
    def location(self) -> Location:
        refusal, own = self.refusal, self.own
        field = refusal.field
        if refusal.kind == "position":
            field = "decoder_position_ids" if refusal.in_decoder and self.field != "input_ids" else "position_ids"
        elif refusal.kind == "constant" and self.is_token_lookup:
            field = "decoder_input_ids" if models.is_encoder_decoder(self.trial.model) else "input_ids"
        finite = refusal.value if refusal.value is not None and abs(refusal.value) < float("inf") else None
        return place_in(
            self.trial,
            field,
            self.batch_row,
            self.position,
            self.rows or (own.rows if own else None),
            value=finite,
            limit=refusal.limit,
            module=refusal.module,
            by_split=self._by_split,
            token=next((token.text for token in self.excerpt if token.marked), None),
        )

    @property
    def _by_split(self) -> tuple[RowsAtFault, ...]:
        """Its own split is among them without a row if the collator surely brings the value in."""
        if self.rows or (own := self.own) is None:
            return ()
        splits = [own, *self.with_rows] if self.is_from_the_batch and self.is_in_no_row else self.with_rows
        is_made_from_it = not own.place.in_dataset and own.place.source is own.reader.stored and not self.is_in_text
        return by_split(((found.reader, found.rows) for found in splits), own.place.column if is_made_from_it else None)

    @property
    def bound(self) -> Bound | None:
        """None where only this one place is known to be at fault."""
        step, (low, high, ignore) = self.trial.step, self.blamed_span
        if self.field is None or self.rows or (step is not None and (step.cached or step.generation is not None)):
            return None
        if self.refusal.kind == "position":
            return Bound(self.field, longest=self.capacity, counts_padding=self.counts_padding)
        if self.refused is None:
            return None
        return Bound(self.field, None if low == -UNBOUNDED else low, None if high == UNBOUNDED else high, ignore)

    @property
    def offenders(self) -> tuple[Offender, ...]:
        if self.field is None or self.batch_row is None:
            return ()
        position = None if self.position is None else self.position - self.prepended
        if self.refusal.kind == "position" and len(self.values.shape) > 2 and self.is_in_text:
            return ()  # Its bound tells which of a row's texts are too long.
        is_flattened = self.field.endswith("input_ids") or self.field in limits.LABEL_FIELDS  # in the views
        if self.refusal.kind == "value" and len(self.refusal.index) > 2 and is_flattened:
            position = int(np.ravel_multi_index(self.refusal.index[1:], self.values.shape[1:]))
        found = [Offender(self.field, self.batch_row, position)]
        if self.refused is not None and 0 < self.refused.dim() <= 2:
            found += [Offender(self.field, *index) for index in self.refused.nonzero()[:MOST_OFFENDERS_MARKED].tolist()]
        return tuple(dict.fromkeys(found))
