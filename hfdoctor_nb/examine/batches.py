"""Batches as a report shows them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from hfdoctor_nb.evidence.trial import Trial
from hfdoctor_nb.examine.pictures import thumbnails_of
from hfdoctor_nb.exhibits import BatchView, Bound, FieldKind, FieldView, Offender, PackedText
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.subject import limits, models, packing
from hfdoctor_nb.subject.protocols import Model
from hfdoctor_nb.subject.splits import columns_of
from hfdoctor_nb.subject.subject import Subject
from hfdoctor_nb.subject.tensors import IGNORE_INDEX, Fields, Spec, extent_of, is_integer
from hfdoctor_nb.subject.tokenizers import end_ids, readable_tokens
from hfdoctor_nb.watch.copies import worth_keeping

LONGEST_TEXT = 2000
MOST_CLASS_NAMES = 2000
MOST_PACKED_TEXTS = 1024


def batch_view(
    subject: Subject,
    title: str,
    fields: Fields,
    reader: Reader | None = None,
    rows: tuple[int, ...] | None = None,
    offenders: Iterable[Offender] = (),
    bounds: Iterable[Bound] = (),
) -> BatchView:
    tokenizer, model = subject.tokenizer, subject.adapter.model
    views = tuple(_field_view(name, values, model) for name, values in fields.items() if len(values.shape))
    size = views[0].shape[0] if views else 0
    own_rows = rows if rows is not None and len(rows) == size else None
    token_labels = model is not None and (models.vocabulary_head(model) is not None or "CTC" in type(model).__name__)
    spelled = [fields[view.name] for view in views if view.kind == "tokens" or (view.kind == "labels" and token_labels)]
    ids = {token_id for values in spelled if is_integer(values) for token_id in values.unique().tolist()}
    names = {} if token_labels or model is None else models.setting(model, "id2label") or {}
    pad_id, shown = getattr(tokenizer, "pad_token_id", None), {view.name for view in views}
    bounds = tuple(dict.fromkeys(bound for bound in bounds if bound.field in shown))
    return BatchView(
        title,
        views,
        reader.split.name if reader else None,
        own_rows,
        texts_of(reader, own_rows),
        tuple(offender for offender in offenders if offender.field in shown),
        readable_tokens(tokenizer, sorted(ids)) if tokenizer is not None else {},
        token_labels,
        {int(key): str(name) for key, name in list(names.items())[:MOST_CLASS_NAMES] if name != f"LABEL_{key}"},
        pad_id,
        getattr(tokenizer, "unk_token_id", None),
        tuple(getattr(tokenizer, "all_special_ids", ())),
        pad_ends_text=tokenizer is not None and pad_id in end_ids(tokenizer),
        bounds=bounds,
        packed=_packed(fields, reader, rows),
    )


def as_the_loss_reads(view: BatchView, trials: Sequence[Trial]) -> BatchView:
    """With the labels that these replays saw the loss pass over."""
    uses = [use for trial in trials for use in trial.outcome.uses if use.field in limits.LABEL_FIELDS]
    refusals = [
        refusal for trial in trials for refusal in trial.outcome.refusals if refusal.field in limits.LABEL_FIELDS
    ]
    ignored = [*(use.ignore for use in uses), *(refusal.ignore for refusal in refusals)]
    starts = {use.starts_at[-1] for use in uses if use.starts_at and len(use.starts_at) == 2}
    ignore_index = next((value for value in ignored if value is not None), IGNORE_INDEX)
    return replace(view, ignore_index=ignore_index, skips_first_label=starts == {1})


def _packed(fields: Fields, reader: Reader | None, rows: tuple[int, ...] | None) -> tuple[PackedText, ...]:
    if (starts := packing.text_starts(fields)) is None or sum(map(len, starts)) > MOST_PACKED_TEXTS:
        return ()
    if len(starts) > 1 or not rows or len(rows) == 1:  # Each row of the batch is one of the dataset.
        return tuple(PackedText(row, start) for row, own in enumerate(starts) for start in own)
    owners = packing.owners(starts[0], rows, reader.split if reader else None)
    texts = dict(zip(rows, texts_of(reader, rows), strict=False))
    pairs = zip(starts[0], owners, strict=True)
    return tuple(PackedText(0, start, owner, "" if owner is None else texts.get(owner, "")) for start, owner in pairs)


def texts_of(reader: Reader | None, rows: Sequence[int] | None) -> tuple[str, ...]:
    """The raw text of each row, or of none."""
    was_read = reader is not None and (reader.split.size is not None or max(rows or [0]) <= reader.stored.rows_read)
    if reader is not None and rows and (was_read or len(rows) == 1):
        with suppress(Exception):  # The rule that met this row has said so already.
            examples = reader.raw_examples(rows)
            texts = [" | ".join(_strings_in(columns_of(example).values()))[:LONGEST_TEXT] for example in examples]
            return tuple(texts) if any(texts) and len(texts) == len(rows) else ()
    return ()


def _strings_in(values: Iterable[Any]) -> Iterable[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, list) and value and all(isinstance(word, str) for word in value):
            yield " ".join(value)
        elif isinstance(value, list) and value and isinstance(value[0], dict):  # chat messages
            yield from (turn["content"] for turn in value if isinstance(turn.get("content"), str))


def _field_view(name: str, given: torch.Tensor | Spec, model: Model | None) -> FieldView:
    kind: FieldKind = "floats" if given.dtype.is_floating_point else "integers"
    low, high, non_finite, rows = extent_of(given)
    dtype, shape = str(given.dtype).removeprefix("torch."), tuple(given.shape)
    view = FieldView(name, kind, dtype, shape, low, high, non_finite, non_finite_rows=rows)
    if (pixels := thumbnails_of(given)) is not None:
        return _holding(replace(view, kind="image"), pixels)
    if isinstance(given, Spec) or not worth_keeping(given := given.detach()):
        return view
    if name.endswith("input_ids") and kind == "integers":
        kind = "tokens"
    elif kind == "integers" and (name in limits.LABEL_FIELDS or limits.is_mask(name)):
        kind = "mask" if limits.is_mask(name) else "labels"
    view = replace(view, kind=kind, per_class=model is not None and _is_per_class(view, model))
    return _holding(view, given.float() if kind == "floats" else given.long())


def _holding(view: FieldView, values: torch.Tensor) -> FieldView:
    array = values.numpy()
    return replace(view, stored_as=array.dtype.name, stored_shape=array.shape, data=array.tobytes())


def _is_per_class(view: FieldView, model: Model) -> bool:
    """A tagger's labels may have that width too, but they are whole numbers, and with many classes not only 0 and 1."""
    heads, task = models.heads(model), type(models.task_model(model)).__name__
    if not limits.is_target(view.name) or len(view.shape) != 2 or "TokenClassification" in task:
        return False
    is_as_wide = models.vocabulary_head(model) is None and view.shape[1] in map(models.rows_of, heads)
    is_multi_hot = view.shape[1] > 2 and {view.low, view.high} <= {0, 1}
    return is_as_wide and view.shape[1] > 1 and (view.kind == "floats" or is_multi_hot)
