"""The geometry of a run's curves."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hfdoctor_nb.exhibits import RunEvent, RunView
from hfdoctor_nb.render import printable, wording
from hfdoctor_nb.render.axes import Tick, round_step, round_values, short

MAX_BUCKETS = 120
MAX_READINGS = 60
MAX_EVENTS = 12
MAX_EVALUATION_CURVES = 4
MAX_EVALUATIONS_MARKED = 40
TICK_ROOM = 12  # percent of the width


class Value(NamedTuple):
    tick: int
    step: int
    value: float | None  # None where it was not finite
    attempt: int  # how many restarts came before it


class Reading(NamedTuple):
    """What pointing at a stretch of the chart tells."""

    x: float
    width: float
    text: str


class EvaluationCurve(NamedTuple):
    name: str
    latest: str
    path: str
    dots: str


@dataclass(frozen=True)
class LineChart:
    title: str
    latest: str
    path: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    events: list[tuple[float, RunEvent]]
    readings: list[Reading]
    evaluations: list[EvaluationCurve]


def line_charts(run: RunView) -> list[LineChart]:
    """After a restart, the steps get a chart of their own, which shows them falling back."""
    measures = {"Loss": "loss", "Step": "step", "Gradient norm": "grad_norm", "Learning rate": "learning_rate"}
    if not _restarts(run):
        del measures["Step"]
    charts = (_line_chart(run, title, measure) for title, measure in measures.items())
    return [chart for chart in charts if chart is not None]


def shown_events(run: RunView) -> list[RunEvent]:
    """The first events and the last, which is the failure if there was one."""
    events = sorted(run.events, key=lambda event: event.tick)
    return [_with_step(event, run) for event in (*events[: MAX_EVENTS - 1], *events[MAX_EVENTS - 1 :][-1:])]


def _with_step(event: RunEvent, run: RunView) -> RunEvent:
    """For a saved report whose events have none. Steps count from the last restart before the event."""
    start = max((tick for tick in _restarts(run) if tick < event.tick), default=0)
    return event if event.step is not None else replace(event, step=event.tick - start)


def _restarts(run: RunView) -> list[int]:
    return [event.tick for event in run.events if event.kind == "restart"]


def _values(run: RunView, measure: str) -> tuple[list[Value], dict[str, list[Value]]]:
    """Those that were read in training, and for the loss those of each evaluation set, by its name."""
    restarts = _restarts(run)

    def at(tick: int, step: int, value: float | None) -> Value:
        finite = value if value is not None and math.isfinite(value) else None
        return Value(tick, step, finite, sum(restart < tick for restart in restarts))

    nan_since = min((event.tick for event in run.events if event.kind == "nan"), default=math.inf)
    trained = [
        at(point.tick, point.step, value)
        for point in run.points
        if (value := getattr(point, measure)) is not None
        or measure in point.not_finite
        or (measure == "loss" and point.tick >= nan_since)
    ]
    evaluated: dict[str, list[Value]] = {}
    for scores in run.evaluations if measure == "loss" else ():
        for metric, value in scores.metrics.items():
            data, _, last_word = metric.rpartition("_")
            if last_word == "loss" and not (data and "loss" in scores.metrics):  # Beside a whole loss, it is a part.
                name = f"evaluation on {printable.line(data, 30)}" if data else "evaluation"
                evaluated.setdefault(name, []).append(at(scores.tick, scores.step, value))
    return trained, dict(list(evaluated.items())[:MAX_EVALUATION_CURVES])


def _line_chart(run: RunView, title: str, measure: str) -> LineChart | None:
    trained, evaluated = _values(run, measure)
    if not trained and not evaluated:
        return None
    events = shown_events(run)
    ticks = [
        *(point.tick for point in run.points),
        *(event.tick for event in events),
        *(scores.tick for scores in run.evaluations),
    ]
    first, last = min(ticks), max(ticks)
    known = [0.0, *(value.value for value in itertools.chain(trained, *evaluated.values()) if value.value is not None)]
    low, high = min(known), max(known) or 1.0

    def x(tick: float) -> float:
        return round(100 * (tick - first) / (last - first), 2) if last > first else 50

    def y(value: float) -> float:
        return round(100 - 95 * (value - low) / (high - low), 1)

    def place(value: Value) -> str:
        return f"{x(value.tick)} {y(value.value or 0)}"

    def curve(name: str, values: list[Value]) -> EvaluationCurve:
        dotted = (value for value in values if value.value is not None and len(values) <= MAX_EVALUATIONS_MARKED)
        dots = "".join(f"M{place(value)}h0" for value in dotted)
        return EvaluationCurve(name, _latest(values, None), _path(values, place), dots)

    return LineChart(
        title,
        _latest(trained, run.points[-1].tick if run.points else None),
        _path(trained, place),
        _x_ticks(run, x),
        [(y(value), short(value)) for value in round_values(low, high, whole=measure == "step")],
        [(x(event.tick), event) for event in events],
        list(_readings(trained, evaluated, x, names_values=measure != "step")),
        list(itertools.starmap(curve, evaluated.items())),
    )


def _latest(values: list[Value], last_tick: int | None) -> str:
    if not values:
        return ""
    return _number(values[-1].value) + ("" if values[-1].tick == last_tick else f" at step {values[-1].step:,}")


def _number(value: float | None) -> str:
    return "NaN or infinite" if value is None else wording.number(value)


def _path(values: list[Value], place: Callable[[Value], str]) -> str:
    """The line breaks at a restart, and where a value is not finite."""
    path, size = "", math.ceil(len(values) / MAX_BUCKETS)
    for _, attempt in itertools.groupby(values, lambda value: value.attempt):
        pen_is_down = False
        for value in _thinned(list(attempt), size):
            if value.value is not None:
                # "h0" draws a dot, or a value between two gaps would not be seen.
                path += f"L{place(value)}" if pen_is_down else f"M{place(value)}h0"
            pen_is_down = value.value is not None
    return path


def _thinned(values: list[Value], size: int) -> Iterator[Value]:
    """Each bucket's lowest and highest value, so that a spike survives, and its first gap."""
    for first in range(0, len(values), size):
        bucket = values[first : first + size]
        known = sorted((value for value in bucket if value.value is not None), key=lambda value: value.value or 0)
        gaps = [value for value in bucket if value.value is None]
        yield from sorted({*known[:1], *known[-1:], *gaps[:1]}, key=lambda value: value.tick)


def _readings(
    trained: list[Value], evaluated: dict[str, list[Value]], x: Callable[[float], float], names_values: bool
) -> Iterator[Reading]:
    """Each covers the values that lie nearest, which all belong to one attempt."""
    named = {"": trained, **{f"{name} ": values for name, values in evaluated.items()}}
    values = sorted(((value, name) for name in named for value in named[name]), key=lambda pair: pair[0].tick)
    is_crowded = len({value.tick for value, _ in values}) > MAX_READINGS

    def stretch(pair: tuple[Value, str]) -> tuple[int, float]:
        return pair[0].attempt, x(pair[0].tick) * MAX_READINGS // 100.01 if is_crowded else pair[0].tick

    groups = [list(group) for _, group in itertools.groupby(values, stretch)]
    middles = (x((earlier[-1][0].tick + later[0][0].tick) / 2) for earlier, later in itertools.pairwise(groups))
    for group, (left, right) in zip(groups, itertools.pairwise([0, *middles, 100]), strict=True):
        start, end = group[0][0], group[-1][0]
        steps = f"step {start.step:,}" if start.step == end.step else f"steps {start.step:,}–{end.step:,}"
        steps += f" of attempt {start.attempt + 1}" if values[-1][0].attempt else ""
        parts = [
            name + _range([value.value for value, its_name in group if its_name == name])
            for name in sorted({name for _, name in group})
        ]
        yield Reading(left, round(right - left, 2), f"{steps}: {', '.join(parts)}" if names_values else steps)


def _range(values: Sequence[float | None]) -> str:
    known = [value for value in values if value is not None]
    ends = dict.fromkeys(map(wording.number, (min(known), max(known)))) if known else ()
    return ", or ".join(filter(None, [" to ".join(ends), _number(None) if None in values else ""]))


def _x_ticks(run: RunView, x: Callable[[float], float]) -> list[Tick]:
    """Where there is room: the last step, each attempt's first and last, and then round steps."""
    steps = {scores.tick: scores.step for scores in run.evaluations} | {point.tick: point.step for point in run.points}
    ticks = sorted(steps)
    stride = round_step((ticks[-1] - ticks[0]) / 5, whole=True)
    falls = [
        (earlier, later)
        for earlier, later in itertools.pairwise(ticks)
        if steps[later] - steps[earlier] < later - earlier
    ]
    wanted = [((earlier + later) / 2, f"{steps[earlier]:,} → {steps[later]:,}") for earlier, later in falls]
    round_ones = [tick for tick in ticks if steps[tick] % stride == 0]
    others = [ticks[-1], ticks[0], *round_ones] if falls else round_ones if len(round_ones) > 1 else [ticks[-1], *ticks]
    named: list[Tick] = []
    for tick, text in (*wanted, *((tick, f"{steps[tick]:,}") for tick in others)):
        if all(abs(x(tick) - other) >= TICK_ROOM + max(len(text), len(its), 3) - 3 for other, its in named):
            named.append((x(tick), text))
    return sorted(named)
