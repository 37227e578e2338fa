"""Some other field is used as an index, and holds a value that the table or tensor lacks.

## Why it happens

- **Segments.** `token_type_ids` holds a value that is not below `type_vocab_size`, as a pair of texts does in RoBERTa.
- **Boxes.** Bounding boxes are in pixels where the model expects 0 to 1000, or have their corners swapped.
- **Your own table.** An `nn.Embedding` has fewer rows than its feature has values, or -1 stands for "missing".
- **Left padding.** `position_ids` made as `attention_mask.cumsum(-1) - 1` are -1 on left padding.
- **A short tensor.** A label or token id is not below the size of what it indexes, such as the classes' weights.
- **Labels by position.** Labels are passed by position, and land on `token_type_ids` or another argument.
- **Off by one.** The values count from 1, and an index counts from 0.
- **A marker.** One value, such as -1, 255 or 999, stands for "missing".
- **Strays.** A few rows hold values far outside the range of all the others.
- **A transform.** The stored rows are in range, and a transform, the collator or the model makes the bad value.
- **Raw ids.** Ids from a database are used as row numbers, as in a graph's `edge_index`.
- **A place cut off.** A stored position, such as an entity's or an answer's, lies past the end of a truncated row.

The general ways are told apart by the field's values in the whole dataset.

## Example

    self.channel = nn.Embedding(frame["channel"].nunique(), 8)  # nunique() does not count missing values

## Fix

Size the table as the largest value plus one, or bring the values into range.
"""

import re
from dataclasses import replace

import numpy as np
from torch import nn

from hfdoctor_nb.evidence.census import STRAY_SHARE, Census
from hfdoctor_nb.evidence.error_kinds import REFUSED_VALUE
from hfdoctor_nb.fixes import naming
from hfdoctor_nb.fixes.actions.modules import ResizeRows
from hfdoctor_nb.replay.program import Input
from hfdoctor_nb.rules import facts
from hfdoctor_nb.rules.kit import Claim, Claims, Evidence, Offence, Proposal, Rule, Sketch, about, one_for_each, remedy
from hfdoctor_nb.rules.mending import drop_offending_rows, in_batches
from hfdoctor_nb.scan.chunks import Chunk
from hfdoctor_nb.scan.survey import Rows
from hfdoctor_nb.subject import limits, models
from hfdoctor_nb.subject.names import words_in
from hfdoctor_nb.subject.tensors import is_integer
from hfdoctor_nb.wording import count, listing

MOST_GROWTH = 4  # A table that must grow more than this many times is indexed by something else than its rows.


@Rule("index-out-of-range", explains=[REFUSED_VALUE], takes=lambda offence: True)
def check(evidence: Evidence) -> Claims:
    both_sides = (replace(offence, is_two_sided=True) for offence in evidence.offences)
    for offence in one_for_each(both_sides, lambda offence: offence.field):
        ids, is_table = (
            offence.trial.fields.get("input_ids"),
            isinstance(offence.module, nn.Embedding | nn.EmbeddingBag),
        )
        if (place := _place_of_misplaced_labels(evidence, offence)) is not None:
            yield _labels_in_wrong_place(evidence, offence, place)
        elif offence.field == "token_type_ids" and offence.value > 0:
            yield _token_types(evidence, offence)
        elif (classes := facts.classes_of_fitting_head(offence)) is not None:
            yield _too_few_for_the_classes(offence, classes)
        elif offence.field == "position_ids" and offence.value < 0:
            yield _negative_positions(offence)
        elif _is_layout_box(offence):
            yield _boxes(evidence, offence)
        elif (
            offence.field is not None
            and is_table
            and not offence.shift
            and (offence.value < 0 or _only_needs_rows(offence))
        ):
            yield _own_table(evidence, offence)
        elif offence.field is not None and ids is not None and offence.limit == ids.shape[-1] and offence.value > 0:
            yield _past_the_sequence(evidence, offence)
        else:
            yield _by_values(evidence, offence)


def _asked(offence: Offence) -> str:
    taker = offence.refuser if offence.refusal.op == "embedding" else f"`{offence.refusal.op}`"
    inside = f" in `{offence.refusal.module}`" if offence.refusal.module and offence.refusal.op != "embedding" else ""
    source = "which could not be traced to the batch" if offence.field is None else f"from `{offence.field}`"
    source = f"computed from {offence.refusal.source_value} in `{offence.field}`" if offence.shift else source
    return (
        f"{taker}{inside} takes {offence.refusal.low} to {offence.limit - 1}, and was given {offence.value}, {source}."
    )


def _place_of_misplaced_labels(evidence: Evidence, offence: Offence) -> int | None:
    """The argument's number, if it was given by position to a library's model that takes labels and got none."""
    program, model = offence.trial.program, offence.trial.model
    if models.is_custom(model) or "labels" not in models.forward_parameters(model):
        return None
    if any(map(limits.is_target, program.fields)) or offence.value < 0 or _runs_like_segments(offence):
        return None
    given = next((op.args for op in program.ops if op.function is None), ())
    return next(
        (place for place, argument in enumerate(given, 1) if place > 1 and argument == Input(offence.field or "")), None
    )


def _runs_like_segments(offence: Offence) -> bool:
    """Along a text, segment numbers and positions start at 0 and never fall."""
    values, attended = offence.values, offence.trial.attended
    if not is_integer(values) or values.dim() != 2:
        return False
    real = values != 0 if attended is None or attended.shape != values.shape else attended
    highest = values.cummax(1).values
    before_last_real = real.flip(1).cumsum(1).flip(1) > 0
    return bool((values[:, 0] == 0).all() and (values == highest)[before_last_real].all())


def _labels_in_wrong_place(evidence: Evidence, offence: Offence, place: int) -> Claim:
    names = models.forward_parameters(offence.trial.model)
    why = (
        f"Why: argument {place} was passed by position, and this model reads that as `{offence.field}`. The call has "
        "no `labels`, and these values do not look like what that argument takes, so they are probably the labels."
    )
    call = f"{naming.model(evidence.subject)}({', '.join(f'{name}=...' for name in [*names[: place - 1], 'labels'])})"
    by_hand = Sketch("Pass every argument by name", call)
    return about(offence, f"the labels seem to be passed as `{offence.field}`", [_asked(offence), why], [by_hand])


def _token_types(evidence: Evidence, offence: Offence) -> Claim:
    best: Proposal
    doubt = (
        "" if _runs_like_segments(offence) else "these values do not run like segments, so they may be something else"
    )
    why = f"Why: the model has `type_vocab_size={offence.limit}`, so it knows {count(offence.limit, 'segment type')}."
    if offence.limit == 1:
        why += (
            " The tokenizer marks the second text of a pair with 1, but this model tells texts apart by "
            "separators alone."
        )
        title, lasting = "Give every token segment 0", "Tokenize with `return_token_type_ids=False`."
        zeroed = in_batches(offence, lambda ids: f"{ids} * 0")
        by_hand = Sketch(title, f"{naming.tokenizer(evidence.subject)}(..., return_token_type_ids=False)")
        best = remedy(evidence.subject, title, zeroed, lasting=lasting, doubt=doubt) or by_hand
    else:
        best = _lengthen(evidence, offence, "Build the model with `type_vocab_size={rows}`.", doubt)
    return about(offence, "`token_type_ids` name a segment that the model lacks", [_asked(offence), why], [best])


def _too_few_for_the_classes(offence: Offence, classes: int) -> Claim:
    why = (
        f"Why: the model's head has {classes} classes, so the label is fine. The tensor that it indexes here, such as "
        f"the classes' weights, has room for only {offence.limit}."
    )
    by_hand = Sketch(f"Give that tensor {classes} entries, one for each class", f"weights = torch.ones({classes})")
    return about(offence, "a tensor is shorter than the number of classes", [_asked(offence), why], [by_hand])


def _negative_positions(offence: Offence) -> Claim:
    why = "Why: positions count from 0, and some that the model was given are negative."
    if offence.only_on_padding:
        why = (
            "Why: `position_ids` are negative on the padding, as `attention_mask.cumsum(-1) - 1` makes them on the "
            "left. Padding is looked up in the table too."
        )
    by_hand = Sketch("Give those tokens position 0", "position_ids = position_ids.clamp(min=0)")
    return about(offence, "`position_ids` hold a negative position", [_asked(offence), why], [by_hand])


def _is_layout_box(offence: Offence) -> bool:
    """Four numbers for each token are a box only if the field, or the table that refused one, is named for that."""
    if offence.field is None or offence.values.shape[2:] != (4,):
        return False
    is_axis = re.search(r"(^|[._])[xywh]_(position|pos|emb)", offence.refusal.module or "")
    return bool(is_axis or {"bbox", "bboxes", "box", "boxes"} & set(words_in(offence.field)))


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
        title, lasting = "Order the corners", "Order them in the same way where you make the boxes."
        ordered = in_batches(offence, lambda boxes: f"{boxes}.unflatten(-1, (2, 2)).sort(-2).values.flatten(-2)")
        by_hand = Sketch(title, "box = [min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)]")
        rows = _rows_with_swapped_corners(offence)
        is_stray = rows and offence.reader and STRAY_SHARE * rows.count <= offence.reader.survey.rows_read
        doubt = "" if is_stray else "so many may mean that the boxes hold a width and a height, and no second corner"
        best = remedy(evidence.subject, title, ordered, lasting=lasting, doubt=doubt) or by_hand
        return about(replace(offence, rows=rows), "a box has its corners swapped", [_asked(offence), why], [best])
    why = (
        f"Why: the model expects `{offence.field}` normalized to a page of 0 to 1000, and this value is off the page "
        "or in pixels."
    )
    scale = "box = [1000 * x0 // width, 1000 * y0 // height, 1000 * x1 // width, 1000 * y1 // height]"
    remedies: list[Proposal] = [Sketch("Scale each box by the size of its page", scale)]
    if (own := offence.own) is not None and STRAY_SHARE * own.rows.count <= own.place.source.rows_read:
        clipped = in_batches(offence, lambda boxes: f"{boxes}.clamp(0, {min(1000, offence.limit - 1)})")
        cost, lasting = "moves those edges", "Clip the boxes when you normalize them."
        remedies.insert(0, remedy(evidence.subject, "Clip the boxes to the page", clipped, cost=cost, lasting=lasting))
    return about(offence, "a box lies off the page", [_asked(offence), why], remedies)


def _lengthen(evidence: Evidence, offence: Offence, lasting: str, doubt: str = "") -> Proposal:
    summaries = (
        affected.reader.survey_of(affected.place.source).columns.get(affected.place.column)
        for affected in offence.affected
    )
    rows = 1 + max(
        [int(offence.values.max()), *(summary.highest[0] for summary in summaries if summary and summary.highest)]
    )
    title, cost = f"Give the table {rows} rows", f"adds {count(rows - offence.limit, 'untrained row')}"
    if rows > MOST_GROWTH * offence.limit:
        doubt = doubt or "values so far beyond the table may be raw ids, which need renumbering instead"
    is_table = isinstance(offence.module, nn.Embedding | nn.EmbeddingBag)
    action = ResizeRows([offence.module] if is_table else [], rows)
    live = remedy(evidence.subject, title, action, cost=cost, lasting=lasting.format(rows=rows), doubt=doubt)
    return live or Sketch(title, f"nn.Embedding({rows}, ...)")


def _own_table(evidence: Evidence, offence: Offence) -> Claim:
    drop = drop_offending_rows(evidence.subject, offence, "Drop the rows that hold it")
    if offence.value < 0:
        why = (
            f"Why: a table has no row {offence.value}. pandas gives -1 to a missing category, and -100 means "
            "something only to a loss."
        )
        own_row = Sketch(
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
    longer = Sketch(
        "Keep more of each row",
        f"{naming.tokenizer(evidence.subject)}(..., truncation=True, max_length={offence.value + 2})  # or more",
    )
    return about(
        offence, f"`{offence.field}` points past the end of the sequence", [_asked(offence), why], [drop, longer]
    )


def _only_needs_rows(offence: Offence) -> bool:
    census = Census.of(offence)
    return census is None or census.way == "too small"


def _by_values(evidence: Evidence, offence: Offence) -> Claim:
    if (census := Census.of(offence)) is None:
        return _computed(offence)
    name, bad, values = offence.field, census.bad, census.counts
    scope = "In the dataset" if census.is_of_dataset else "In this batch"
    spread = f"{scope}, `{name}` has {count(len(values), 'different value')}, from {min(values)} to {max(values)}."
    drop = drop_offending_rows(evidence.subject, offence, "Drop the rows that hold it", "they may only need mending")
    clamped = f"{name}.clamp({max(census.low, 0)}, {census.high - 1})"
    remedies: list[Proposal]
    if census.way == "off by one":
        title, why = "is off by one", "they count from 1, and an index counts from 0"
        remedies = [Sketch("Subtract 1 from each", f"{name} - 1")]
        if isinstance(offence.module, nn.Embedding | nn.EmbeddingBag) and not offence.shift:
            lasting = "Build it as `nn.Embedding({rows}, ...)`: the largest value plus one."
            remedies.insert(0, _lengthen(evidence, offence, lasting))
    elif census.way == "sentinel":
        title = f"holds the marker {bad[0]}"
        why = f"{bad[0]} stands apart from all the others, like a sentinel for a missing value or for padding"
        mask = f"known = {name} != {bad[0]}\n{name}.where(known, 0)  # and leave out the results that are not known"
        remedies = [Sketch("Mask it, or replace it with a row of its own", mask), drop]
    elif census.way == "raw ids":
        title = "holds ids, not row numbers"
        why = f"there are rows enough, so they seem to be raw ids. An index counts from 0 to {offence.limit - 1}"
        code = "row_of = {raw_id: row for row, raw_id in enumerate(ids_in_row_order)}  # then map each id through it"
        remedies = [Sketch("Renumber them", code)]
    elif census.way == "strays":
        title, why = "is out of range in a few rows", f"{listing(bad)} are strays, far from what the other rows hold"
        remedies = [drop, Sketch("Or clamp them", clamped)]
    elif census.way == "transform":
        title, spread = "is put out of range after it is read", ""
        why = f"no stored row holds {bad[0]}, so a transform or the collator makes it: by padding, shifting or chance"
        remedies = [Sketch("Keep it in range there", f"{clamped}  # or pad with a valid index")]
    else:
        title, size = "runs past the end of what it indexes", max(values) + 1 + offence.shift
        why = f"they are no strays, so the tensor is too small for them. It needs the largest value plus one, {size}"
        if offence.shift and max(values) < offence.limit and min(values) >= 0:
            why = f"they would all fit, but {offence.shift:+} is added to them before the lookup"
        remedies = [Sketch("Give it that many entries, or bring the values into range", f"size = {size}")]
    return about(offence, f"`{name}` {title}", [_asked(offence), f"{spread} Why: {why}.".strip()], remedies)


def _computed(offence: Offence) -> Claim:
    source = f"from `{offence.field}` " if offence.field else ""
    why = f"Why: this index is computed {source}inside the step, and nothing keeps the result in range."
    if offence.value == offence.limit:
        why += " It is one past the end: a length or a count is one more than the last place."
    bounded = Sketch(
        "Bound it where it is computed, or enlarge what it indexes",
        f"index.clamp({max(offence.refusal.low, 0)}, {offence.limit - 1})",
    )
    return about(offence, "a computed index is out of range", [_asked(offence), why], [bounded])
