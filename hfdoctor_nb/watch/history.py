"""What happened in a run: its curves, its learning rate, and whether it started over."""

from __future__ import annotations

import bisect
import math
import time
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hfdoctor_nb.exhibits import Evaluation, RunEvent, RunPoint, RunView
from hfdoctor_nb.subject.optimizers import Setting
from hfdoctor_nb.subject.tensors import Fields, is_integer
from hfdoctor_nb.watch.curves import Curve, Point
from hfdoctor_nb.watch.fed_batches import FedBatches
from hfdoctor_nb.watch.loaders import Origin
from hfdoctor_nb.watch.objective import Objective
from hfdoctor_nb.watch.vitals import Vitals

MOST_RESTARTS = 200
MOST_CURVES = 64
MOST_TIED_ROWS = 3
FADED = 1e-3  # of the highest learning rate
_TIMINGS = ("second", "time")


@dataclass(frozen=True)
class Restart:
    """An attempt that ran out of memory."""

    steps: int
    epoch: float
    batch_size: int
    next_batch_size: int
    shape: tuple[int, ...]  # of the batch that did not fit
    longest_rows: tuple[int, ...]


def longest_in(fields: Fields, rows: tuple[int, ...] | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape of a batch's largest tensor, and the dataset rows that made it so long."""
    shape = max((tuple(values.shape) for values in fields.values()), key=math.prod, default=())
    mask: Any = fields.get("attention_mask")
    if not rows or not is_integer(mask) or mask.dim() != 2 or len(mask) != len(rows):
        return shape, ()
    lengths = mask.sum(-1).tolist()
    longest = [row for row, length in zip(rows, lengths, strict=True) if length == max(lengths)]
    return shape, tuple(longest) if len(longest) <= MOST_TIED_ROWS else ()


class BadStep(NamedTuple):
    """The step since which the loss has not been finite."""

    step: int
    loss: float
    origin: Origin | None
    is_exact: bool  # False where only a Trainer's log showed it
    tick: int


class Earlier(NamedTuple):
    """Of the run before."""

    is_same_model: bool
    inputs: list[np.ndarray]  # that this run's model was last trained on
    vitals: Vitals
    trained_on: dict[int, Origin]


class Rate:
    """The learning rate of the group that has the highest."""

    def __init__(self) -> None:
        self.latest: float | None = None
        self.peak = 0.0
        self.rose_at = 0  # the last step at which it passed its earlier peak
        self.zero_since: int | None = None
        self.faded_since: int | None = None

    def note(self, rate: float | None, step: int) -> None:
        self.latest = rate
        if rate is None:
            return
        self.rose_at = step if rate > self.peak > 0 else self.rose_at
        self.peak = max(self.peak, rate)
        self.zero_since = (self.zero_since or step) if rate == 0 < self.peak else None
        self.faded_since = (self.faded_since or step) if rate < FADED * self.peak else None


class Run:
    """One `train()`, with its restarts, or the optimizer steps of one cell or script."""

    def __init__(self, owner: Any, model: Any, by_trainer: bool, cell: int) -> None:
        self.owner, self.model, self.by_trainer, self.cell = weakref.ref(owner), weakref.ref(model), by_trainer, cell
        self.optimizer: Any = lambda: None  # a weak reference to the first that stepped
        self.setting = Setting()  # It outlives the optimizer.
        self.has_several_optimizers = self.has_closure = False
        self.began = time.time()
        self.loss, self.rate = Curve(), Rate()
        self.vitals, self.objective, self.fed = Vitals(), Objective(), FedBatches()
        self.last_logged_in = cell  # An evaluation may follow in a later one.
        self.logs: dict[str, Curve] = {}  # whatever else a Trainer has logged
        self.scores: dict[str, float] = {}  # of the latest evaluation, which may be of other data, after the run
        self.restarts: list[Restart] = []
        self.is_over = self.is_complete = self.weights_are_nan = self.is_scaled = False
        self.batch_size = self.step = self.backwards = self.steps_without_gradients = self.steps_skipped = 0
        self.earlier: Earlier | None = None
        self.first_step = 0  # those that were taken before a resume
        self.resumed_from: Any = None  # what `train` was given for that
        self.epoch: float | None = None
        self.bad_step: BadStep | None = None
        self.bad_losses = 0  # in a row, up to the latest
        self.reads_each_loss = False
        self._lost_steps = 0

    @property
    def steps_taken(self) -> int:
        return self.step - self.first_step

    @property
    def ended_short_of_its_rows(self) -> bool:
        """Whether it ended as planned, and may not have met every row."""
        return self.is_complete and (self.epoch or 0) < 1

    @property
    def has_lost_parts(self) -> bool:
        """As when they were the local variables of a function that has returned."""
        return self.optimizer() is None or (not self.by_trainer and None in self.fed.trained_loaders)

    def restart(self, batch_size: int, shape: tuple[int, ...], longest_rows: tuple[int, ...]) -> None:
        if len(self.restarts) < MOST_RESTARTS:
            self.restarts.append(Restart(self.step, self.epoch or 0, self.batch_size, batch_size, shape, longest_rows))
        self._lost_steps += self.step
        self.step, self.epoch, self.rate = 0, 0.0, Rate()

    def point_at(self, step: int, epoch: float | None, rate: float | None) -> Point:
        return Point(step + self._lost_steps, math.nan, step, epoch, rate)

    def add_loss(self, at: Point, loss: float, origin: Origin | None, is_exact: bool = True) -> None:
        self.loss.add(Point(at.tick, loss, at.step, at.epoch, at.rate))
        if math.isfinite(loss):
            self.bad_step, self.bad_losses = None, 0
        else:
            self.bad_step = self.bad_step or BadStep(at.step, loss, origin, is_exact, at.tick)
            self.bad_losses += 1

    def add_logs(self, logs: Mapping[str, Any], step: int) -> None:
        numbers = {name: float(value) for name, value in logs.items() if isinstance(value, int | float)}
        self.note_scores(logs)
        at = self.point_at(step, numbers.pop("epoch", None), numbers.get("learning_rate"))
        if (loss := numbers.pop("loss", None)) is not None and not self.reads_each_loss:
            is_hidden = loss == 0 and math.isnan(numbers.get("grad_norm", 0))  # A Trainer logs a NaN loss as 0.
            self.add_loss(at, math.nan if is_hidden else loss, None, is_exact=False)
        for name, value in numbers.items():
            if not name.endswith(_TIMINGS) and (name in self.logs or len(self.logs) < MOST_CURVES):
                self.logs.setdefault(name, Curve()).add(at._replace(value=value))

    def note_scores(self, logs: Mapping[str, Any]) -> None:
        named = ((name, value) for name, value in logs.items() if name.startswith("eval_"))
        self.scores = {name: float(value) for name, value in named if isinstance(value, int | float)} or self.scores

    def logged(self, name: str) -> list[float]:
        """The finite values, without those from before a resume."""
        points = self.logs[name].points if name in self.logs else ()
        return [point.value for point in points if point.step > self.first_step and math.isfinite(point.value)]

    @property
    def went_nan(self) -> bool:
        return self.bad_step is not None or self.weights_are_nan

    def view(self, failure: str | None) -> RunView:
        return RunView(self._points(), tuple(self._events(failure)), self._evaluations())

    def _points(self) -> tuple[RunPoint, ...]:
        losses = {point.tick: point for point in self.loss.points}
        norms = {point.tick: point for point in self.logs.get("grad_norm", Curve()).points}
        if losses and self.loss.is_thinned:  # A point without a loss would be drawn as a gap, as a NaN is.
            ticks = sorted(losses)
            by_size = sorted(norms.values(), key=lambda point: math.inf if math.isnan(point.value) else point.value)
            norms = {ticks[min(bisect.bisect_left(ticks, point.tick), len(ticks) - 1)]: point for point in by_size}
        return tuple(_point(losses.get(tick), norms.get(tick)) for tick in sorted(norms | losses))

    def _evaluations(self) -> tuple[Evaluation, ...]:
        found: dict[tuple[int, int], dict[str, float]] = {}
        for name, curve in self.logs.items():
            for point in curve.points if name.startswith("eval_") else ():
                found.setdefault((point.tick, point.step), {})[name.removeprefix("eval_")] = point.value
        return tuple(Evaluation(*when, metrics) for when, metrics in sorted(found.items()))

    def _events(self, failure: str | None) -> list[RunEvent]:
        events, tick = [], 0
        for restart in self.restarts:
            tick += restart.steps
            sizes = f"batch size {restart.batch_size} to {restart.next_batch_size}"
            events.append(RunEvent(tick, "restart", f"out of memory: {sizes}", restart.steps))
        if (bad := self.bad_step) is not None:
            text = (
                f"the loss {'became' if bad.is_exact else 'had become'} {'NaN' if math.isnan(bad.loss) else 'infinite'}"
            )
            events.append(RunEvent(bad.tick, "nan", text, bad.step))
        if failure is not None:
            events.append(RunEvent(self._lost_steps + self.step + 1, "failure", failure, self.step + 1))
        return events


def _point(loss: Point | None, norm: Point | None) -> RunPoint:
    read = {name: point for name, point in (("loss", loss), ("grad_norm", norm)) if point is not None}
    at, odd = next(iter(read.values())), tuple(name for name, point in read.items() if not math.isfinite(point.value))
    return RunPoint(at.tick, at.step, at.epoch, _finite(loss), _finite(norm), at.rate, odd)


def _finite(point: Point | None) -> float | None:
    return point.value if point is not None and math.isfinite(point.value) else None
