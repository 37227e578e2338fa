"""Going through the parts of a run that come after its steps, on values that stand in for the model's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from hfdoctor_nb.errors import CannotCheck, attempt, one_line
from hfdoctor_nb.evidence import replays
from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.evidence.raised import RaisedError
from hfdoctor_nb.evidence.symptom import Symptom
from hfdoctor_nb.isolation.no_writes import without_writes
from hfdoctor_nb.isolation.parts import comes_from_isolation, users_code
from hfdoctor_nb.postmortem.site import Site
from hfdoctor_nb.replay.program import CallProgram
from hfdoctor_nb.scan.budget import OutOfTime
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.subject.adapters.base import LaterPart, RehearsalTools
from hfdoctor_nb.subject.reach import refuse_if_it_saves


class _StepRaised(Exception):
    def __init__(self, raised: RaisedError) -> None:
        self.raised = raised


def rehearse(evidence: Evidence, skipped: list[str]) -> list[RaisedError]:
    found: list[RaisedError] = []
    for part in evidence.adapter.later_parts([reader.split for reader in evidence.training_readers]):
        reader = evidence.reader_of(part.split)
        if reader is not None and reader.first.error is None:
            with attempt(part.name, skipped):
                found += filter(None, [_error_in(part, reader, evidence)])
    return found


def _error_in(part: LaterPart, reader: Reader, evidence: Evidence) -> RaisedError | None:
    """An error counts only if right and wrong stand-ins both meet it."""
    refuse_if_it_saves(*part.code)
    batch_of, weightless = functools.partial(_batch, reader), functools.partial(_weightless, evidence)
    try:
        rehearsal = part.prepare(RehearsalTools(batch_of, weightless, evidence.budget.left))
    except _StepRaised as stop:
        return stop.raised
    errors = [_raised_by(part.name, run) for run in rehearsal.runs]
    if not errors or (first := errors[0]) is None:
        return None
    if not all(error is not None and Symptom((one_line(first),)).is_raised_as(error) for error in errors):
        return None
    return RaisedError(Site(first), rehearsed=part.name, saw_every_row=rehearsal.is_whole)


def _batch(reader: Reader, rows: range) -> tuple[list[Any], Any]:
    if reader.budget.left <= 0:
        raise OutOfTime
    if (sample := reader.sample(rows, may_cut=True)).error is not None:
        raise CannotCheck(f"making a batch raised {sample.error}")
    return sample.examples[: len(set(sample.rows))], sample.batch


def _weightless(evidence: Evidence, call: Callable[..., Any], batch: Any) -> Any:
    program = CallProgram.of_call(call, batch)
    with without_writes():
        trial = replays.of_program(evidence, program)
    if (outcome := trial.outcome).exception is not None and not outcome.error_is_ours and not outcome.refusals:
        raise _StepRaised(RaisedError(Site(outcome.exception), trial=trial))
    if not outcome.completed:
        raise CannotCheck(outcome.error or "an index is out of range before it")
    return program.returned[-1]


def _raised_by(name: str, run: Callable[[], object]) -> BaseException | None:
    with users_code(name), without_writes():
        try:
            run()
        except Exception as error:
            if isinstance(error, CannotCheck | OSError | MemoryError) or comes_from_isolation(error):
                raise CannotCheck(comes_from_isolation(error) or one_line(error)) from None
            return error
    return None
