"""Gathering the evidence: the failing batch first, then the data, and dry runs on some of it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator

from hfdoctor_nb import internals
from hfdoctor_nb.errors import UsageError, attempt
from hfdoctor_nb.evidence import replays
from hfdoctor_nb.evidence.evidence import Evidence, Situation
from hfdoctor_nb.evidence.gathering import errors_in
from hfdoctor_nb.evidence.offence import Offence
from hfdoctor_nb.evidence.trial import Trial, loop_program_for, program_for
from hfdoctor_nb.isolation.child import in_parent
from hfdoctor_nb.isolation.parts import is_read_only
from hfdoctor_nb.replay.process import replay_in_process
from hfdoctor_nb.replay.program import Program
from hfdoctor_nb.scan.on_host import reading
from hfdoctor_nb.scan.reader import Reader, Sample
from hfdoctor_nb.scan.sources import PASS_SHARE
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.reach import refuse_if_it_saves
from hfdoctor_nb.subject.tensors import fields_of

DRY_RUN_SHARE = 3  # times the budget for reading
MOST_EXTREME_BATCHES = 6
UNASKED_REPLAY_SECONDS = 90


def settle(situation: Situation) -> Evidence:
    """This runs the user's code, so it belongs inside `isolated`."""
    evidence = Evidence(**{field.name: getattr(situation, field.name) for field in dataclasses.fields(Situation)})
    if evidence.incident is not None and evidence.incident.first_diagnosis:
        return evidence
    skipped = list(evidence.skipped)
    with attempt("the trainer's own loaders", skipped):
        evidence = dataclasses.replace(evidence, subject=evidence.subject.through_loaders())
    skipped += [
        f"the {split.name} batches ({split.why_unknown})" for split in evidence.subject.splits if split.why_unknown
    ]
    with attempt("the last steps", skipped):
        recent, recorded = replays.of_recent_steps(evidence)
        evidence = dataclasses.replace(evidence, recent=recent, recorded=recorded)
    evidence = dataclasses.replace(evidence, readers=tuple(_readers(evidence, skipped)))
    evidence = dataclasses.replace(evidence, samples=tuple(_samples(evidence, skipped)))
    dry_runs = tuple(_dry_runs(evidence, skipped)) if evidence.subject.has_model else ()
    evidence = dataclasses.replace(evidence, dry_runs=dry_runs)
    with attempt("the place of the error", skipped):
        evidence = dataclasses.replace(evidence, raised=errors_in(evidence, skipped))
    evidence = dataclasses.replace(evidence, skipped=tuple(dict.fromkeys(skipped)))
    return with_real_replay(evidence) if _only_real_kernels_can_tell(evidence) else _with_offences(evidence)


def _only_real_kernels_can_tell(evidence: Evidence) -> bool:
    """Whether an op refused an index, and the replay without weights met none that could have."""
    trial, incident = evidence.failure, evidence.incident
    if trial is None or incident is None or trial.outcome.refusals or trial.outcome.probabilities or trial.generation:
        return False
    in_model = any(True for _ in incident.locals_of(internals.MODULE_CALL_FRAME))
    return incident.device_is_dead or (incident.kind == "index" and in_model)


def with_real_replay(evidence: Evidence) -> Evidence:
    """Of the failing batch: on the CPU, and if that does not fail alike, on the device."""
    trial, real, skipped = evidence.failure, None, list(evidence.skipped)
    if trial is None or trial.step is None:
        return evidence
    options = (evidence.activity.buffer_values, evidence.progress.say, UNASKED_REPLAY_SECONDS)
    with attempt("a replay with real kernels", skipped):
        for place in ("cpu", "device") if evidence.incident and evidence.incident.device_is_dead else ("cpu",):
            try:
                real = in_parent(replay_in_process, trial.model, trial.real_program, place, *options)
            except UsageError as error:
                skipped.append(f"a replay with real kernels ({error})")
                break
            if evidence.symptom.is_shown_by(real.outcome):
                break
    if real is not None and not trial.outcome.probabilities and not trial.generation:
        trial.outcome.refusals = real.outcome.refusals
    evidence = dataclasses.replace(evidence, real_replay=real, tried_real_kernels=True, skipped=tuple(skipped))
    return _with_offences(evidence)


def _with_offences(evidence: Evidence) -> Evidence:
    refused = ((refusal, trial) for trial in evidence.trials for refusal in trial.outcome.refusals)
    offences = (Offence(refusal, trial, evidence.subject, evidence.readers) for refusal, trial in refused)
    return dataclasses.replace(evidence, offences=tuple(offences))


def _readers(evidence: Evidence, skipped: list[str]) -> Iterator[Reader]:
    for split in evidence.subject.splits:
        can_be_read = False
        with attempt(f"the {split.name} data", skipped), reading(split):
            if is_read_only():
                refuse_if_it_saves(split.dataset, split.collator)
            if split.is_one_shot:
                skipped.append(f"the {split.name} data (it can be read only once, and reading it would use it up)")
            else:
                can_be_read = split.size != 0
        if can_be_read:
            yield evidence.read(split)


def _samples(evidence: Evidence, skipped: list[str]) -> list[Sample]:
    """Every split's first batch, and the one that failed, are read before any scan can use the time up."""
    failed = evidence.activity.failed_fetch if evidence.incident else None
    failed_split, failed_rows = replays.source_of(evidence, failed) if failed else replays.source_of_bad_step(evidence)
    found: dict[Reader, list[Sample]] = {}
    for reader in evidence.training_readers:
        split = reader.split
        with attempt(f"the first batch of the {split.name} data", skipped):
            found[reader] = [reader.first]
            earlier = [row for row in evidence.precedent.rows.get(split.name, ()) if row < (split.size or 0)]
            for rows in filter(None, (failed_rows if split is failed_split else (), earlier)):
                found[reader].append(reader.sample(rows))
    for place, reader in enumerate(sorted(found, key=lambda reader: reader.split.size or math.inf)):
        with attempt(f"the scan of the {reader.split.name} data", skipped):
            # The smallest first, each with an equal part of the time. What one does not need goes to the next.
            reader.survey_of(reader.batch_source, PASS_SHARE / (len(found) - place))
            found[reader].extend(_of_unusual_rows(evidence, reader))
    return [sample for samples in found.values() for sample in samples]


def _of_unusual_rows(evidence: Evidence, reader: Reader) -> Iterator[Sample]:
    unusual = dict.fromkeys([*_rows_with_other_placeholders(evidence, reader), *reader.extreme_rows])
    rest, size = [row for row in unusual if row not in reader.first.rows], reader.split.batch_size
    for _ in range(MOST_EXTREME_BATCHES):
        if rest:  # A full batch, since padding and the shapes in a hand-written loss depend on it.
            yield (sample := reader.sample([*rest, *reader.first.rows][:size], may_cut=True))
            rest = [row for row in rest if row not in sample.rows]


def _rows_with_other_placeholders(evidence: Evidence, reader: Reader) -> list[int]:
    """For each kind of placeholder, such as an image's, a row that has another number of them than the first."""
    placeholders = models.placeholder_ids(evidence.model) if evidence.subject.has_model else {}
    if not placeholders or "input_ids" not in reader.first.fields or (place := reader.place_of("input_ids")) is None:
        return []
    first = reader.first.fields["input_ids"][0]
    found = (reader.rows_not_holding(place, token, int((first == token).sum())) for token in placeholders.values())
    return [row for rows in found for row in rows.listed[:1]]


def _dry_runs(evidence: Evidence, skipped: list[str]) -> list[Trial]:
    subject, trials = evidence.subject, list[Trial]()
    if subject.batch is not None:
        with attempt("the replay of the given batch", skipped):
            trials.append(replays.of_program(evidence, program_for(subject, subject.batch, "train")))
    if evidence.precedent.call is not None:
        with attempt("the replay of the batch that failed", skipped):
            trials.append(replays.of_program(evidence, evidence.precedent.call))
    for sample in evidence.samples:
        if sample.error is not None or not _holds_a_batch(evidence, sample) or _is_needless(evidence, sample):
            continue
        if sum(trial.outcome.seconds for trial in trials) > DRY_RUN_SHARE * evidence.budget.seconds:
            skipped.append("the remaining dry runs (this model replays slowly; --full makes them all)")
            break
        with attempt(f"a dry run on the {sample.split.name} data", skipped):
            trial = _dry_run(evidence, sample)
            if trial is None:
                skipped.append(
                    f"a dry run on the {sample.split.name} data (how its batches reach the model is unknown)"
                )
            else:
                trials.append(trial)
    return trials


def _dry_run(evidence: Evidence, sample: Sample) -> Trial | None:
    subject, loop = evidence.subject, evidence.loop
    if subject.adapter.runs_step:
        program: Program | None = program_for(subject, sample.batch, sample.split.stage)
    else:
        program = loop_program_for(subject, sample, loop)
    if program is None:
        return None
    trial, reader = replays.of_program(evidence, program), evidence.reader_of(sample.split)
    if sample.is_cut_short and trial.outcome.error and not trial.outcome.refusals and reader is not None:
        whole = reader.filled_up(sample, sample.split.batch_size)
        if whole.error is None:
            return _dry_run(evidence, whole)
    return dataclasses.replace(trial, split=sample.split, rows=sample.rows, keys=loop.keys if loop is not None else {})


def _holds_a_batch(evidence: Evidence, sample: Sample) -> bool:
    """A loss of the trainer's own may take nothing but texts."""
    return bool(fields_of(sample.batch)) or (evidence.adapter.has_own_loss and isinstance(sample.batch, dict))


def _is_needless(evidence: Evidence, sample: Sample) -> bool:
    """The first batch stands for an ordinary one. A failing batch and a batch of extreme rows show as much."""
    failure, reader = evidence.failure, evidence.reader_of(sample.split)
    if failure is None or failure.split is not sample.split or not failure.outcome.refusals or reader is None:
        return False
    return sample is reader.first and any(other.error is None for other in evidence.samples_of(reader)[1:])
