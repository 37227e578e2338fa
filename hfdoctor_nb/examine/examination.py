"""One examination, from the evidence to the finished report."""

from __future__ import annotations

import dataclasses
import pickle
import platform
import sys
import weakref
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from hfdoctor_nb.errors import attempt
from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.evidence.scene import Record
from hfdoctor_nb.evidence.trial import Trial
from hfdoctor_nb.examine import batches, data, notices, proof, settings
from hfdoctor_nb.examine.verdict import Verdict, may_have_a_cause, rules, verdicts
from hfdoctor_nb.exhibits import BatchView
from hfdoctor_nb.fixes.cast import Cast
from hfdoctor_nb.isolation.parts import isolated
from hfdoctor_nb.isolation.relay import RelayedProgress
from hfdoctor_nb.ranks import rank_of_process
from hfdoctor_nb.replay.process import RealReplay
from hfdoctor_nb.replay.program import Program
from hfdoctor_nb.report import Finding, Replay, Report, Trigger
from hfdoctor_nb.secrets import scrub
from hfdoctor_nb.subject import models
from hfdoctor_nb.wording import count

FINDINGS_PROVED = 3
MOST_BATCHES_SHOWN = 4
_PACKAGES = ("torch", "transformers", "accelerate", "datasets", "peft", "trl")


@dataclass
class Examination:
    """A report, and what is needed to act on it later. It keeps no model alive."""

    report: Report
    cast: Cast | None = None
    model: Any = None  # a weak reference
    program: Program | None = None  # the batch to replay with real kernels
    loader_keys: dict[str, str] = dataclasses.field(default_factory=dict)


class _Result(NamedTuple):
    """What comes back from the child."""

    report: Report
    model: Any = None
    program: Program | None = None
    loader_keys: dict[str, str] | None = None


def examine(evidence: Evidence, trigger: Trigger, cell: str = "", with_history: bool = True) -> Examination | None:
    """None after an error that no rule explains, and after a run in which none finds a problem.

    The evidence is gathered in a forked child, so `evidence` itself stays as it is. Without history, the recorded
    steps and run serve only to show how a hand-written loop calls its model.
    """
    if not may_have_a_cause(evidence):
        return None
    subject, progress = evidence.subject, RelayedProgress(evidence.progress)

    def work() -> _Result | None:
        fresh = dataclasses.replace(evidence, skipped=list(evidence.skipped), progress=progress)
        if not with_history:
            record = Record(buffer_values=fresh.record.buffer_values)
            fresh = dataclasses.replace(fresh, record=record, known_loop=fresh.loop)
        return _examine(fresh, trigger, cell)

    model = subject.model
    lent = [] if model is None else [model, models.unwrap(model), *(step.model() for step in evidence.record.steps)]
    result = isolated(
        work,
        seconds=evidence.seconds_for_users_code,
        lent=[evidence.progress, progress, evidence.record.buffer_values, *lent],
        waiting=lambda part: evidence.progress.say(f"waiting for {part}"),
        only_in_child=trigger == "run",  # Nobody asked, and the run may yet turn out to be healthy.
    )
    if result is None:
        return None
    examination = Examination(result.report)
    if evidence.incident is None or not evidence.incident.first_diagnosis:
        examination.cast = Cast(subject)
    if result.program is not None:
        examination.model, examination.program = weakref.ref(result.model), result.program
        examination.loader_keys = result.loader_keys or {}
    return examination


def _examine(evidence: Evidence, trigger: Trigger, cell: str) -> _Result | None:
    found = verdicts(evidence)
    if trigger != "examination" and not any(each.claim.severity != "info" for each in found):
        return None
    findings = tuple(_finding(each, evidence, cell, number < FINDINGS_PROVED) for number, each in enumerate(found))
    incident = evidence.incident
    parts: dict[str, Any] = {"trigger": trigger, "error": incident.summary if incident and trigger == "error" else None}
    if incident is not None and incident.first_diagnosis:
        return _Result(scrub(Report(findings, **parts)))
    exhibits = {
        "replay": lambda: _replay(evidence, found),
        "batches": lambda: _batches(evidence, found),
        "configs": lambda: settings.configs_of(evidence.subject),
        "splits": lambda: tuple(data.split_view(evidence, reader) for reader in evidence.training_readers),
        "columns": lambda: _columns(evidence, found),
        "checked": lambda: _checked(evidence, found),
        "notices": lambda: notices.notices(evidence),
    }
    for name, make in exhibits.items():
        with attempt(f"the report's {name}", evidence.skipped):
            parts[name] = make()
    if (run := evidence.record.run) is not None:
        parts["run"] = run.view(findings[0].title if incident and findings else None)
    versions = {name: str(sys.modules[name].__version__) for name in _PACKAGES if name in sys.modules}
    report = Report(
        findings, skipped=tuple(evidence.skipped), versions={"python": platform.python_version(), **versions}, **parts
    )
    result = _Result(scrub(report))
    if (trial := next(iter(_shown_trials(evidence, found)), None)) is not None:
        with suppress(Exception):  # A batch may hold objects that cannot leave this process.
            pickle.dumps(trial.real_program)
            return _Result(result.report, trial.model, trial.real_program, trial.keys)
    return result


def _finding(verdict: Verdict, evidence: Evidence, cell: str, try_fixes: bool) -> Finding:
    claim, fixes = verdict.claim, []
    for remedy in filter(None, claim.remedies):
        with attempt(f"a fix for {verdict.rule.code}", evidence.skipped):
            fixes.append(proof.to_fix(remedy, verdict, evidence, cell, try_fixes))
    rank = rank_of_process() if claim.trial is not None and claim.trial.step is not None else None
    location = claim.location and dataclasses.replace(claim.location, rank=rank)
    explanation = "\n".join(filter(None, claim.paragraphs))
    return Finding(
        verdict.rule.code, claim.severity, claim.title, explanation, location, tuple(fixes), claim.basis, claim.excerpt
    )


def _replay(evidence: Evidence, found: list[Verdict]) -> Replay | None:
    if evidence.real_replay is not None:
        return describe_replay(evidence.real_replay)
    claim = found[0].claim if found else None
    if claim is None or claim.trial is None or claim.basis != "reproduced":
        return None
    return Replay("weightless", True, claim.trial.outcome.seconds)


def describe_replay(real: RealReplay) -> Replay:
    outcome = real.outcome
    module = outcome.failed_in or next((fault.module for fault in outcome.faults), None)
    sentences = [
        f"It ran on the CPU instead. {real.fell_back}" if real.fell_back else "",
        f"It raised{f', in {module},' if module else ''} {outcome.error.rstrip('.')}." if outcome.error else "",
        f"The first output that is not finite is that of {outcome.first_non_finite}."
        if outcome.first_non_finite
        else "",
        "A clean replay does not rule out a fault that depends on trained weights or on chance." * outcome.completed,
    ]
    return Replay(real.on, not outcome.completed, outcome.seconds, real.weights, " ".join(filter(None, sentences)))


def _shown_trials(evidence: Evidence, found: list[Verdict]) -> list[Trial]:
    blamed = [each.claim.trial for each in found if each.claim.trial is not None]
    return list(dict.fromkeys([*filter(None, [evidence.failure]), *blamed, *evidence.trials]))


def _batches(evidence: Evidence, found: list[Verdict]) -> tuple[BatchView, ...]:
    subject, views = evidence.subject, []
    trials = _shown_trials(evidence, found)
    for trial in trials[: MOST_BATCHES_SHOWN - 1]:
        reader = evidence.reader_of(trial.split)
        offenders = (offender for each in found if each.claim.trial is trial for offender in each.claim.offenders)
        if trial.step is None:
            title = f"Dry run, {trial.split.name} data" if trial.split else "The given batch"
        else:
            title = f"Step {trial.step.number}" + " (failed)" * trial.is_failure
        views.append(batches.batch_view(subject, title, trial.given_fields, reader, trial.rows, offenders))
    for step in reversed(evidence.record.steps):
        if len(views) < MOST_BATCHES_SHOWN and all(trial.step is not step for trial in trials):
            split, rows = evidence.source_of(step)
            reader = evidence.reader_of(split)
            views.append(batches.batch_view(subject, f"Step {step.number}", step.fields, reader, rows))
    return tuple(view for view in views if view.fields)


def _columns(evidence: Evidence, found: list[Verdict]) -> tuple:
    wanted = any(each.claim.about_columns for each in found) and evidence.readers
    return data.column_fates(evidence.readers[0]) if wanted else ()


def _checked(evidence: Evidence, found: list[Verdict]) -> tuple[str, ...]:
    checked = []
    stopped = [
        each.outcome
        for each in evidence.trials
        if each.outcome.error and not any(fault.replayed for fault in each.outcome.faults)
    ]
    # An error of the model's own is most often the one that a finding already explains.
    explained = any(verdict.claim.severity == "error" for verdict in found)
    if unexplained := [outcome for outcome in stopped if outcome.error_is_ours or outcome.faults or not explained]:
        evidence.skip(f"the whole replay, so ranges were checked directly ({unexplained[0].error})")
    for reader in evidence.training_readers:
        survey, name, size = reader.survey_of(reader.batch_source), reader.split.name, reader.split.size
        checked.append(f"{'all' if survey.complete else 'only'} {count(survey.rows_read, f'{name} row')}")
        if not survey.complete:
            rest = "the rest of the stream" if size is None else f"the other {size - survey.rows_read:,} rows"
            evidence.skip(f"{rest} of the {name} data (the time budget ran out; --full reads everything)")
    if replayed := sum(trial.outcome.error is None or bool(trial.outcome.faults) for trial in evidence.trials):
        checked.append(f"{count(replayed, 'batch')} replayed without weights")
    if evidence.model is not None:
        checked.append(f"the set-up, by {count(len(rules()), 'rule')}")
        if not evidence.subject.splits:
            evidence.skip("the dataset (none was found; name it with --dataset)")
    return tuple(checked)
