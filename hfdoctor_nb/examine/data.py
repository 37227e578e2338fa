"""The data as a report shows it: histograms, each column's fate, and how much was read."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import replace

import torch

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.evidence.lesson import lesson_of
from hfdoctor_nb.exhibits import ColumnFate, Histogram, Measure, SplitView, TrainedOn
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.subject import limits, models
from hfdoctor_nb.subject.tensors import IGNORE_INDEX

MOST_BINS = 40


def split_view(evidence: Evidence, reader: Reader) -> SplitView:
    survey, model = reader.survey_of(reader.batch_source), evidence.adapter.model
    keys = evidence.loop.keys if evidence.loop else {}
    histograms = []
    for field in ("input_ids", "labels") if model is not None else ():
        if (summary := reader.summary_of(keys.get(field, field)) or survey.columns.get(field)) is None:
            continue
        if summary.lengths and (field == "input_ids" or models.is_encoder_decoder(model)):
            # Of a row that holds several texts, such as a question's choices, the scan has only their number.
            is_one_text = (
                summary.depth == 1 or reader.first.fields.get(keys.get(field, field), torch.empty(0)).dim() == 2
            )
            histograms += [_of_lengths(evidence, reader, field, summary.lengths)] if is_one_text else []
        elif field == "labels" and summary.distinct and models.vocabulary_head(model) is None:
            histograms += filter(None, [_of_labels(evidence, reader, summary.distinct)])
    return SplitView(reader.split.name, survey.rows_read, reader.split.size, survey.complete, tuple(histograms))


def _of_lengths(evidence: Evidence, reader: Reader, field: str, counts: Counter[int]) -> Histogram:
    """The limit is drawn only if the rows beyond it are those at fault. A collator may cut, and padding not count."""
    decoder = field == "labels"
    too_long = (offence for offence in evidence.offences if offence.refusal.kind == "position")
    offence = next((offence for offence in too_long if offence.refusal.in_decoder == decoder), None)
    capacity = offence.capacity if offence else next(iter(limits.capacities(evidence.model, decoder)), None)
    at_fault = sum(found.rows.count for found in offence.affected if found.reader is reader) if offence else 0
    real = Counter[int]() if decoder else _without_padding(reader)
    histograms = [(lengths, lengths is real) for lengths in (real, counts) if lengths.total() == counts.total()]
    for lengths, is_real in histograms:
        if capacity is not None and at_fault == sum(rows for length, rows in lengths.items() if length > capacity):
            return replace(_histogram(field, "length", lengths, 0, capacity + 1), without_padding=is_real)
    return replace(_histogram(field, "length", histograms[0][0]), without_padding=histograms[0][1])


def _without_padding(reader: Reader) -> Counter[int]:
    """The rows' lengths by their masks. Empty if no row is padded."""
    lengths, mask = Counter[int](), reader.survey_of(reader.batch_source).columns.get("attention_mask")
    if mask is not None and mask.lowest is not None and mask.lowest[0] == 0:
        for chunk in reader.skim(reader.batch_source, ["attention_mask"]):
            if (column := chunk.columns.get("attention_mask")) is not None:
                lengths.update(column.count_per_row(column.values != 0).tolist())
    return lengths


def _of_labels(evidence: Evidence, reader: Reader, distinct: Counter[int]) -> Histogram | None:
    """Their range is the one that the loss was seen to take. The head's width may mean something else."""
    trials = [trial for trial in evidence.trials if trial.split is None or trial.split.task == reader.split.task]
    refused = (offence for offence in evidence.offences if offence.trial in trials and offence.refused is not None)
    spans = [
        *(offence.span for offence in refused if offence.field in limits.LABEL_FIELDS),
        *(
            (use.low, use.high, use.ignore)
            for trial in trials
            for use in trial.outcome.uses
            if use.field in limits.LABEL_FIELDS
        ),
    ]
    low, high, ignore = spans[0] if spans else (0, None, IGNORE_INDEX)
    counts = Counter({value: number for value, number in distinct.items() if value != ignore})
    beyond = any(not low <= value < high for value in counts) if high is not None else False
    if beyond and not any(found.reader is reader for offence in evidence.offences for found in offence.with_rows):
        counts.pop(IGNORE_INDEX, None)
        high = None  # The user's code keeps those values from the loss.
    return _histogram("labels", "label", counts, low, high) if counts else None


def _histogram(
    field: str, measure: Measure, counts: Counter[int], lowest: int = 0, limit: int | None = None
) -> Histogram:
    """No bin holds both values that are allowed and values that are not. Those far apart cost the others no detail."""

    def side(value: int) -> int:
        return 0 if limit is None else (value >= limit) - (value < lowest)

    bins = []
    for _, group in itertools.groupby(sorted(counts), side):
        values = list(group)
        low, high = (values[0], values[-1]) if measure == "label" else (min(counts), max(counts))
        width = 1 if measure == "label" and len(values) <= MOST_BINS else (high - low) // MOST_BINS + 1
        totals: Counter[int] = Counter()
        for value in values:
            totals[value - (value - values[0]) % width] += counts[value]
        bins += [(start, min(start + width - 1, values[-1]), total) for start, total in totals.items()]
    lows, highs, numbers = zip(*bins, strict=True)
    return Histogram(field, measure, lows, highs, numbers, limit, lowest)


def trained_on(evidence: Evidence) -> TrainedOn | None:
    if (lesson := evidence.once(lesson_of)) is None:
        return None
    counts = (int(rows.sum()) for rows in (lesson.has_end, lesson.cut_before, lesson.cut_inside))
    return TrainedOn(lesson.example_row, lesson.example, len(lesson.rows), lesson.complete, *counts)


def column_fates(reader: Reader) -> tuple[ColumnFate, ...]:
    split, batch = reader.split, reader.first.fields
    stored = list(split.dataset.column_names if split.is_arrow else reader.first_row)
    fates = []
    for name in stored:
        kept = split.kept_columns is None or name in split.kept_columns
        arrives = name in batch or (name in limits.LABEL_FIELDS and "labels" in batch)
        stuck = kept and reader.first.error is not None
        note = "`forward` does not name it" if not kept else "no batch could be made" if stuck else ""
        fates.append(ColumnFate(name, True, kept, kept and arrives, note))
    renamed = {"labels"} if any(name in limits.LABEL_FIELDS for name in stored) else set()
    return (*fates, *(ColumnFate(name, False, False, True) for name in batch if name not in {*stored, *renamed}))
