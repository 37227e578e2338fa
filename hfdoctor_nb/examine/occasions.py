"""The occasions for an examination: an error, a stopped batch, a finished run, or a request."""

from __future__ import annotations

import sys
import traceback
from typing import Any

from hfdoctor_nb.evidence import scene
from hfdoctor_nb.evidence.evidence import SCAN_SECONDS, Evidence
from hfdoctor_nb.evidence.incident import Incident
from hfdoctor_nb.examine.examination import Examination, examine
from hfdoctor_nb.progress import Progress
from hfdoctor_nb.replay.outcome import Outcome
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.isolation import unwatched
from hfdoctor_nb.subject.names import Names
from hfdoctor_nb.subject.subject import Subject
from hfdoctor_nb.subject.tensors import default_device, device_error
from hfdoctor_nb.watch.history import Run
from hfdoctor_nb.watch.hooks import Hooks

UNASKED_SCAN_SECONDS = 3.0

Namespace = dict[str, Any]


def _evidence(
    subject: Subject, hooks: Hooks | None, incident: Incident | None = None, cell: str = "", **options: Any
) -> Evidence:
    record = scene.Record.of(hooks, subject)
    if (
        incident is not None
        and record.failed_fetch is not None
        and not any(True for _ in incident.locals_of("_next_data"))
    ):
        record.failed_fetch = None  # The user caught that one.
    scene.add_loaders(subject, record, cell)
    subject.device_is_dead = incident is not None and incident.device_is_dead
    seen = record.run.optimizer() if record.run is not None and record.run.optimizer else None
    subject.look_around([*(incident.nearby if incident else ()), seen])
    return Evidence(subject, record, incident, **options)


def after_error(
    error: BaseException,
    hooks: Hooks | None,
    namespace: Namespace | None,
    cell: str,
    first_diagnosis: str | None,
    progress: Progress,
) -> tuple[Examination | None, bool]:
    """The examination, if the error concerns training, and whether the device is dead."""
    if (incident := Incident.of(error)) is None:
        return None, False
    with unwatched():
        subject = scene.subject_of_incident(
            incident, hooks, Names(incident.users_variables if namespace is None else namespace)
        )
        if incident.kind in ("assert", "masking"):
            device = None if subject.model is None else models.device_of(subject.model)
            incident.device_is_dead = any(device_error(each) is not None for each in (device, default_device()))
            incident.first_diagnosis = first_diagnosis if incident.device_is_dead else None
            if incident.device_is_dead and subject.model is None:
                incident.kind = "assert"
                subject = scene.subject_of_incident(incident, hooks, subject.names)
        evidence = _evidence(subject, hooks, incident, cell, scan_seconds=UNASKED_SCAN_SECONDS, progress=progress)
        return examine(evidence, "error", cell), incident.device_is_dead


def at_guard(
    outcome: Outcome | None,
    refused_op: str | None,
    hooks: Hooks | None,
    namespace: Namespace | None,
    cell: str,
    progress: Progress,
) -> Examination | None:
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())][::-1]
    ours = next(
        place for place, frame in enumerate(frames) if frame.f_globals.get("__name__") == "hfdoctor_nb.watch.guard"
    )
    incident = Incident("guard", "", "", frames[:ours], refused_op=refused_op)
    with unwatched():
        subject = scene.subject_of_incident(
            incident, hooks, Names(incident.users_variables if namespace is None else namespace)
        )
        options = {"scan_seconds": UNASKED_SCAN_SECONDS, "progress": progress, "guard_outcome": outcome}
        return examine(_evidence(subject, hooks, incident, cell, **options), "guard", cell)


def after_run(run: Run, hooks: Hooks, namespace: Namespace, progress: Progress) -> Examination | None:
    with unwatched():
        subject = Subject.of(run.owner(), Names(namespace))
        return examine(_evidence(subject, hooks, scan_seconds=UNASKED_SCAN_SECONDS, progress=progress), "run")


def on_request(
    subject: Subject, hooks: Hooks | None, full: bool, progress: Progress, with_history: bool = True
) -> Examination:
    with unwatched():
        evidence = _evidence(subject, hooks, scan_seconds=float("inf") if full else SCAN_SECONDS, progress=progress)
        if not with_history:  # After a fix, the batches and the run of before say nothing.
            evidence = Evidence(
                subject,
                scene.Record(buffer_values=evidence.record.buffer_values),
                None,
                evidence.scan_seconds,
                progress,
                known_loop=evidence.loop,
            )
        examination = examine(evidence, "examination")
    assert examination is not None
    return examination
