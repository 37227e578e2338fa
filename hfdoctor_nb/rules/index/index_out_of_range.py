"""Some other field is used as an index, and holds a value that the table or tensor lacks.

## Why it happens

- `token_type_ids` of 1 meet a model with one segment type, such as RoBERTa.
- Bounding boxes are in pixels where the model expects 0 to 1000, or have their corners swapped.
- Your own `nn.Embedding` has fewer rows than its feature has values, or the feature uses -1 for "missing".
- `position_ids` made as `attention_mask.cumsum(-1) - 1` are -1 on left padding.
- A loss indexes the classes' weights by label, and there are fewer weights than classes.
- A stored token position points past a truncated sequence.

Where none of these fits, the finding still gives the op, the module and the value, and says that the cause is unknown.

## Example

    self.channel = nn.Embedding(frame["channel"].nunique(), 8)  # nunique() does not count missing values

## Fix

Size the table as the largest value plus one, or bring the values into range.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from torch import nn

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.evidence.offence import Offence
from hfdoctor_nb.fixes import modelling
from hfdoctor_nb.fixes.remedy import Remedy, edit
from hfdoctor_nb.rules.claim import Claim, about, data_remedy
from hfdoctor_nb.rules.mending import drop_offending_rows, rewrite_batches
from hfdoctor_nb.scan.chunks import Chunk
from hfdoctor_nb.scan.survey import Rows
from hfdoctor_nb.wording import count


def check(evidence: Evidence) -> Iterator[Claim]:
    for offence in evidence.offences("other"):
        ids, is_table = (
            offence.trial.fields.get("input_ids"),
            isinstance(offence.module, nn.Embedding | nn.EmbeddingBag),
        )
        if offence.field == "token_type_ids" and offence.value > 0:
            yield _token_types(evidence, offence)
        elif (classes := offence.classes_of_fitting_head) is not None:
            yield _too_few_for_the_classes(offence, classes)
        elif offence.field == "position_ids" and offence.value < 0:
            yield _negative_positions(offence)
        elif offence.field is not None and offence.values.shape[2:] == (4,):
            yield _boxes(evidence, offence)
        elif offence.field is not None and is_table and not offence.shift:
            yield _own_table(evidence, offence)
        elif offence.field is not None and ids is not None and offence.limit == ids.shape[-1] and offence.value > 0:
            yield _past_the_sequence(evidence, offence)
        else:
            yield _unknown(evidence, offence)


def _asked(offence: Offence) -> str:
    taker = offence.refuser if offence.fault.op == "embedding" else f"`{offence.fault.op}`"
    inside = f" in `{offence.fault.module}`" if offence.fault.module and offence.fault.op != "embedding" else ""
    source = "a value that the model computed" if offence.field is None else f"from `{offence.field}`"
    source = f"computed from {offence.fault.source_value} in `{offence.field}`" if offence.shift else source
    return f"{taker}{inside} takes {offence.fault.low} to {offence.limit - 1}, and was given {offence.value}, {source}."


def _token_types(evidence: Evidence, offence: Offence) -> Claim:
    why = f"Why: the model has `type_vocab_size={offence.limit}`, so it knows {count(offence.limit, 'segment type')}."
    if offence.limit == 1:
        why += (
            " The tokenizer marks the second text of a pair with 1, but this model tells texts apart by "
            "separators alone."
        )
        code = rewrite_batches(evidence.subject, offence, lambda each: f"{each} * 0")
        title, lasting = "Give every token segment 0", "Tokenize with `return_token_type_ids=False`."
        remedy = data_remedy(title, code, lasting=lasting) or edit(title, "tokenizer(..., return_token_type_ids=False)")
    else:
        remedy = _lengthen(evidence, offence, "Build the model with `type_vocab_size={rows}`.")
    return about(offence, "`token_type_ids` name a segment that the model lacks", [_asked(offence), why], [remedy])


def _too_few_for_the_classes(offence: Offence, classes: int) -> Claim:
    why = (
        f"Why: the model's head has {classes} classes, so the label is fine. The tensor that it indexes here, such as "
        f"the classes' weights, has room for only {offence.limit}."
    )
    remedy = edit(f"Give that tensor {classes} entries, one for each class", f"weights = torch.ones({classes})")
    return about(offence, "a tensor is shorter than the number of classes", [_asked(offence), why], [remedy])


def _negative_positions(offence: Offence) -> Claim:
    why = "Why: positions count from 0, and some that the model was given are negative."
    if offence.only_on_padding:
        why = (
            "Why: `position_ids` are negative on the padding, as `attention_mask.cumsum(-1) - 1` makes them on the "
            "left. Padding is looked up in the table too."
        )
    remedy = edit("Give those tokens position 0", "position_ids = position_ids.clamp(min=0)")
    return about(offence, "`position_ids` hold a negative position", [_asked(offence), why], [remedy])


def _rows_with_swapped_corners(offence: Offence) -> Rows | None:
    reader = offence.reader
    if reader is None or (place := reader.place_of(offence.trial.key_of(offence.field or ""))) is None:
        return None

    def marker(chunk: Chunk) -> np.ndarray | None:
        column = chunk.columns[place.column]
        if column.values.size % 4:
            return None
        boxes = column.values.reshape(-1, 4)
        return column.rows_holding((boxes[:, 2:] < boxes[:, :2]).any(axis=1).repeat(4))

    return reader.rows_where(place, marker)


def _boxes(evidence: Evidence, offence: Offence) -> Claim:
    if offence.value < 0 and offence.shift:
        why = (
            "Why: the box has a negative width or height. Its corners must be in the order x0, y0, x1, y1, with x0 "
            "<= x1 and y0 <= y1."
        )
        remedy = edit("Order the corners", "box = [min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)]")
        claim = about(offence, "a box has its corners swapped", [_asked(offence), why], [remedy])
        if rows := _rows_with_swapped_corners(offence):
            claim.location = replace(offence.location, dataset_rows=rows.listed, rows_at_fault=rows.count)
        return claim
    why = (
        f"Why: the model expects `{offence.field}` normalized to a page of 0 to 1000, and this value is off the page "
        "or in pixels."
    )
    scale = "box = [1000 * x0 // width, 1000 * y0 // height, 1000 * x1 // width, 1000 * y1 // height]"
    remedies: list[Remedy | None] = [edit("Scale each box by the size of its page", scale)]
    own = offence.own
    if own is not None and 10 * own.rows.count <= own.place.source.rows_read:  # a few strays, and no wrong scale
        code = rewrite_batches(
            evidence.subject, offence, lambda each: f"{each}.clamp(0, {min(1000, offence.limit - 1)})"
        )
        remedies.insert(
            0,
            data_remedy(
                "Clip the boxes to the page", code, "moves those edges", "Clip the boxes when you normalize them."
            ),
        )
    return about(offence, "a box lies off the page", [_asked(offence), why], remedies)


def _lengthen(evidence: Evidence, offence: Offence, lasting: str) -> Remedy:
    summaries = (each.reader.survey_of(each.place.source).columns.get(each.place.column) for each in offence.affected)
    rows = 1 + max([int(offence.values.max()), *(each.highest[0] for each in summaries if each and each.highest)])
    if not isinstance(offence.module, nn.Embedding | nn.EmbeddingBag):
        return edit(f"Give the table {rows} rows", f"nn.Embedding({rows}, ...)")
    code = modelling.lengthen_table(evidence.subject, offence.module, rows)
    cost = f"adds {count(rows - offence.limit, 'untrained row')}"
    return Remedy(f"Give the table {rows} rows", code, cost, lasting.format(rows=rows))


def _own_table(evidence: Evidence, offence: Offence) -> Claim:
    drop = drop_offending_rows(evidence.subject, offence, "Drop the rows that hold it")
    if offence.value < 0:
        why = (
            f"Why: a table has no row {offence.value}. pandas gives -1 to a missing category, and -100 means "
            "something only to a loss."
        )
        own_row = edit(
            "Give missing values a row of their own", f"codes = codes + 1  # and nn.Embedding({offence.limit + 1}, ...)"
        )
        return about(offence, f"`{offence.field}` holds a negative index", [_asked(offence), why], [drop, own_row])
    why = (
        f"Why: this `nn.Embedding` has `num_embeddings={offence.limit}`. It needs the largest value of "
        f"`{offence.field}` plus one."
    )
    longer = _lengthen(evidence, offence, "Build it as `nn.Embedding({rows}, ...)`: the largest value plus one.")
    return about(offence, f"the table for `{offence.field}` is too small", [_asked(offence), why], [longer])


def _past_the_sequence(evidence: Evidence, offence: Offence) -> Claim:
    why = (
        f"Why: `{offence.field}` is a place in the sequence, and the sequence is only {offence.limit} tokens long. "
        "The place was probably worked out before truncation, which then cut its token off."
    )
    drop = drop_offending_rows(evidence.subject, offence, "Drop the rows whose token was cut off")
    longer = edit(
        "Keep more of each row", f"tokenizer(..., truncation=True, max_length={offence.value + 2})  # or more"
    )
    return about(
        offence, f"`{offence.field}` points past the end of the sequence", [_asked(offence), why], [drop, longer]
    )


def _unknown(evidence: Evidence, offence: Offence) -> Claim:
    drop = drop_offending_rows(evidence.subject, offence, "If these rows are corrupt, drop them")
    look = edit("See the op fail with real kernels", "%hfdoctor replay --on cpu")
    unknown = "The cause is unknown: no rule recognises this use of an index."
    return about(offence, "an index is out of range", [_asked(offence), unknown], [drop, look])
