"""What a language model is trained to write: in each row, whether there is an answer and how it ends."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.evidence.trial import Trial
from hfdoctor_nb.exhibits import Passage
from hfdoctor_nb.isolation.parts import users_code
from hfdoctor_nb.scan.chunks import Chunk, Column, from_values
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.protocols import Model
from hfdoctor_nb.subject.tensors import IGNORE_INDEX
from hfdoctor_nb.subject.tokenizers import end_ids

NO_TOKEN = -1
_ANSWER = re.compile(
    r"(?i)### ?(response|answer|assistant|output)|\b(answer|assistant|response) ?:|\[/INST]|[>|] ?assistant\b|>model\n"
)
MOST_TOKENS_SHOWN = 8192


class _Rows(NamedTuple):
    rows: np.ndarray
    lengths: np.ndarray  # without padding
    trained: np.ndarray  # how many tokens
    has_end: np.ndarray  # whether an end token is among those
    closer: np.ndarray  # the last such token
    last: np.ndarray  # the last token that is trained on
    is_open: np.ndarray  # whether the row's last token is trained on, with no end token just before it


@dataclass(frozen=True)
class Lesson:
    """Each array has an entry for each row that was read."""

    trial: Trial
    reader: Reader | None
    rows: np.ndarray
    complete: bool
    trained: np.ndarray
    has_end: np.ndarray
    closers: Counter[int]  # how many rows end with each
    ending: int | None  # the token that nearly all answers end in
    limit: int | None  # the length at which rows are cut, if something shows that they are
    cut_before: np.ndarray
    cut_inside: np.ndarray
    masks_prompts: bool
    example_row: int | None
    example: tuple[Passage, ...]

    @property
    def text(self) -> str:
        return "".join(passage.text for passage in self.example)

    @property
    def has_answers(self) -> bool:
        """Whether the rows are prompts with their answers, as against plain text."""
        return self.masks_prompts or _ANSWER.search(self.text) is not None


def stop_ids(model: Model) -> set[int]:
    """Those at which `generate` stops unless it is told otherwise."""
    config = vars(models.pretrained_in(model) or model).get("generation_config")
    stops = getattr(config, "eos_token_id", None)
    return set(stops) if isinstance(stops, list | tuple) else set() if stops is None else {int(stops)}


def lesson_of(evidence: Evidence) -> Lesson | None:
    """None for any other kind of model, and where the labels cannot be seen. Ask through `evidence.once`."""
    if not evidence.subject.has_model or (tokenizer := evidence.tokenizer) is None:
        return None
    is_paired = models.is_encoder_decoder(evidence.model) and models.vocabulary_head(evidence.model) is not None
    trial = next((trial for trial in evidence.training_trials if _has_token_labels(trial, is_paired)), None)
    if trial is None or not (is_paired or models.is_causal_lm(evidence.model) or _generates(evidence.model)):
        return None
    reader = evidence.reader_of(trial.split)
    ends = np.array(sorted(end_ids(tokenizer) | stop_ids(evidence.model)), np.int64)
    pad = tokenizer.pad_token_id if is_paired and tokenizer.pad_token_id not in ends else None
    parts = [_summed_up(rows, labels, mask, ends, pad) for rows, labels, mask in _labels(evidence, trial, is_paired)]
    if not parts:
        return None
    found = _Rows(*map(np.concatenate, zip(*parts, strict=True)))
    usual, times = Counter(found.last.tolist()).most_common(1)[0]
    ending = usual if times >= 0.9 * len(found.rows) and usual != NO_TOKEN else None
    found = found._replace(is_open=found.is_open & (found.last != ending))  # Such a row was cut at its start.
    limit = _limit(found, evidence.adapter.length_filter)
    is_cut = found.lengths == limit if limit else np.zeros(len(found.rows), bool)
    return Lesson(
        trial,
        reader,
        found.rows,
        reader is not None and len(found.rows) == reader.split.size,
        found.trained,
        found.has_end,
        Counter(found.closer[found.has_end].tolist()),
        ending,
        limit,
        is_cut & (found.trained == 0),
        is_cut & found.is_open,
        is_paired or (bool((found.trained < found.lengths - 1).mean() > 0.5) and _begins_masked(trial)),
        trial.dataset_row(0, 0),
        _example(evidence, trial, is_paired),
    )


def _begins_masked(trial: Trial) -> bool:
    """As against rows that lose labels elsewhere, such as their padding."""
    labels = trial.fields["labels"][0] if trial.attended is None else trial.fields["labels"][0][trial.attended[0]]
    return bool((labels[:2] == IGNORE_INDEX).all())


def _generates(model: Model) -> bool:
    """As a model of images and text does."""
    return models.is_a(models.task_model(model), "GenerationMixin") and bool(models.placeholder_ids(model))


def _has_token_labels(trial: Trial, is_paired: bool) -> bool:
    ids, labels = trial.integers("input_ids"), trial.integers("labels")
    return labels is not None and labels.numel() > 0 and (is_paired or (ids is not None and ids.shape == labels.shape))


def _labels(evidence: Evidence, trial: Trial, is_paired: bool) -> Iterator[tuple[np.ndarray, Column, Column | None]]:
    """Row numbers, labels and the attention mask: from the stored columns if those show what the model gets."""
    reader, key, mask_key = evidence.reader_of(trial.split), trial.key_of("labels"), trial.key_of("attention_mask")
    if reader is None or key not in reader.first.fields:
        mask = None if trial.attended is None or is_paired else from_values(list(trial.attended))
        labels = from_values(list(trial.fields["labels"]))
        yield np.array(trial.batch_rows or range(len(labels.lengths)))[: len(labels.lengths)], labels, mask
        return
    collator, masked_id = reader.split.collator, None
    if reader.has_library_collator and getattr(collator, "mlm", None) is False and hasattr(collator, "tokenizer"):
        key, masked_id = trial.key_of("input_ids"), collator.tokenizer.pad_token_id
    place = reader.place_of(key)
    is_stored = place is not None and place.in_dataset
    column = place.column if place is not None and is_stored else trial.key_of("labels")
    chunks: Iterator[Chunk] = reader.skim(reader.stored if is_stored else reader.collated, [column, mask_key])
    for chunk in (chunk for chunk in chunks if column in chunk.columns):
        labels = chunk.columns[column]
        if masked_id is not None and is_stored:
            values = np.where(labels.values == masked_id, IGNORE_INDEX, labels.values)
            labels = Column(labels.kind, labels.depth, values, labels.offsets, labels.lengths, labels.missing)
        yield chunk.rows, labels, None if is_paired else chunk.columns.get(mask_key)


def _summed_up(rows: np.ndarray, labels: Column, mask: Column | None, ends: np.ndarray, pad: int | None) -> _Rows:
    values = labels.values
    is_trained = (values != IGNORE_INDEX) if pad is None else (values != IGNORE_INDEX) & (values != pad)
    if mask is not None and np.array_equal(mask.offsets, labels.offsets):
        lengths, last = labels.count_per_row(mask.values != 0), labels.last_per_row(mask.values != 0)
    elif pad is not None:
        lengths, last = labels.count_per_row(is_trained), labels.last_per_row(is_trained)
    else:
        lengths, last = np.diff(labels.offsets), labels.offsets[1:] - 1
    last_end = labels.last_per_row(is_trained & np.isin(values, ends))
    has_end, padded = last_end >= 0, np.append(values, NO_TOKEN)
    is_open = np.append(is_trained, False)[last] & (lengths > 0) & ~(has_end & (last_end >= last - 1))
    counts, last_token = labels.count_per_row(is_trained), padded[labels.last_per_row(is_trained)]
    return _Rows(rows[: len(lengths)], lengths, counts, has_end, padded[last_end], last_token, is_open)


def _limit(found: _Rows, setting: int | None) -> int | None:
    longest = int(found.lengths.max())
    is_full = found.lengths == longest
    if setting == longest or (is_full & (found.trained == 0)).any():
        return longest
    if not (is_full & found.is_open).any():
        return None
    others_end = (~is_full).any() and (found.has_end & ~found.is_open)[~is_full].mean() > 0.9
    is_round = longest % 8 == 0 or longest % 10 == 0
    piles_up = is_round and is_full.mean() > 0.5 and not is_full.all() and len(set(found.lengths.tolist())) > 4
    return longest if others_end or piles_up else None


def _example(evidence: Evidence, trial: Trial, is_paired: bool) -> tuple[Passage, ...]:
    tokenizer: Any = evidence.tokenizer
    labels, ids = trial.fields["labels"][0], trial.integers("input_ids")
    row = [] if ids is None else ids[0].tolist()
    kept = [True] * len(row) if trial.attended is None else trial.attended[0].tolist()
    if is_paired:
        tokens = [(token, False) for token, keep in zip(row, kept, strict=True) if keep]
        tokens += [(token, True) for token in labels[labels != IGNORE_INDEX].tolist()]
    else:
        is_trained = torch.cat(
            [torch.tensor([False]), labels[1:] != IGNORE_INDEX]
        ).tolist()  # Nothing predicts the first.
        tokens = [
            (token, trained) for token, trained, keep in zip(row, is_trained, kept, strict=True) if keep or trained
        ]
    known = [(token, trained) for token, trained in tokens[:MOST_TOKENS_SHOWN] if 0 <= token < len(tokenizer)]
    passages, so_far, text = [], [], ""
    with users_code("the tokenizer"):
        for trained, group in itertools.groupby(known, lambda pair: pair[1]):
            own = [token for token, _ in group]
            so_far += own
            whole = tokenizer.decode(so_far)  # A part alone would lose the space before it.
            passages.append(Passage(whole[len(text) :] if whole.startswith(text) else tokenizer.decode(own), trained))
            text = whole
    return tuple(passages)
