"""Deciding whether a fix may be called verified."""

from __future__ import annotations

import builtins

from hfdoctor_nb.errors import CannotCheck, debugging
from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.evidence.trial import Loop
from hfdoctor_nb.examine.verdict import Verdict, verdicts
from hfdoctor_nb.fixes import rerun
from hfdoctor_nb.fixes.cast import Cast
from hfdoctor_nb.fixes.rehearsal import rehearse
from hfdoctor_nb.fixes.remedy import Remedy, names_needed
from hfdoctor_nb.isolation.parts import comes_from_isolation, isolated
from hfdoctor_nb.replay.program import TrainerProgram
from hfdoctor_nb.replay.weightless import replay
from hfdoctor_nb.report import Fix
from hfdoctor_nb.subject import models

MOST_BYTES_REWRITTEN = 64 << 20


def to_fix(remedy: Remedy, verdict: Verdict, evidence: Evidence, cell: str, try_it: bool) -> Fix:
    """`cell` is the source of the cell that failed, if one did."""
    known = evidence.subject.names.variables.keys() | vars(builtins).keys()
    runnable = remedy.runnable and names_needed(remedy.code) <= known
    if runnable:
        remedy = rerun.past_model_init(remedy, evidence.subject, cell)
    undone = rerun.undoing(cell, remedy, evidence.subject) if runnable else ""
    lasting = f"{undone} {remedy.lasting}".strip()
    verified = try_it and runnable and remedy.provable and not undone and _works(remedy, verdict, evidence)
    return Fix(remedy.title, remedy.code, verified, remedy.cost, lasting, runnable)


def _works(remedy: Remedy, verdict: Verdict, evidence: Evidence) -> bool:
    subject = evidence.subject
    if subject.model is None:
        return False
    rewritten = (
        sum(split.dataset.data.nbytes for split in subject.splits if split.is_arrow) if ".map(" in remedy.code else 0
    )
    if rewritten > MOST_BYTES_REWRITTEN and evidence.scan_seconds != float("inf"):
        evidence.skip("a trial of the fix that rewrites the data (the data is large; --full tries it)")
        return False
    evidence.progress.say(f"trying a fix on a copy: {remedy.title}")
    loop = evidence.loop
    try:  # A child of its own, so that no trial sees what another has left.
        return isolated(lambda: _cures(remedy, verdict, evidence, loop), seconds=evidence.seconds_for_users_code)
    except Exception as error:
        if (reason := error if isinstance(error, CannotCheck) else comes_from_isolation(error)) is not None:
            evidence.skip(f"a trial of the fix “{remedy.title}” ({reason})")
        elif debugging():
            raise
    return False


def _cures(remedy: Remedy, verdict: Verdict, evidence: Evidence, loop: Loop | None) -> bool:
    subject = evidence.subject
    namespace = rehearse(subject, remedy, evidence.record.buffer_values)
    mended = Cast(subject).subject_in(namespace)
    if models.unwrap(mended.model) is models.unwrap(subject.model):
        return False  # The model has no name by which its copy could be put in its place.
    mended.batch = None if remedy.changes_batches else subject.batch
    after = Evidence(mended, scan_seconds=evidence.scan_seconds, known_loop=loop)
    after.rows_to_try = _failing_rows(verdict, evidence, after)
    if any(left.claim.severity == "error" or left.rule is verdict.rule for left in verdicts(after)):
        return False
    outcomes = [trial.outcome for trial in after.trials]
    trial = verdict.claim.trial or evidence.failure
    if trial is not None and not remedy.changes_batches and not isinstance(trial.program, TrainerProgram):
        outcomes.append(replay(mended.model, trial.program))
    all_read = len(after.readers) == len(mended.splits) and all(
        reader.survey_of(reader.batch_source).complete for reader in after.readers
    )
    return bool(outcomes) and all(outcome.completed for outcome in outcomes) and all_read and not after.skipped


def _failing_rows(verdict: Verdict, before: Evidence, after: Evidence) -> dict[str, tuple[int, ...]]:
    """The failing batch, to be made again. If rows were dropped it no longer exists, and the numbers have moved."""
    trial = verdict.claim.trial or before.failure
    if trial is None or trial.split is None or not trial.rows:
        return {}
    same_rows = any(split.name == trial.split.name and split.size == trial.split.size for split in after.subject.splits)
    return {trial.split.name: trial.rows} if same_rows and trial.split.size is not None else {}
