"""The geometry of a histogram."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

from hfdoctor_nb.exhibits import Histogram
from hfdoctor_nb.render.axes import Tick, round_values, short

MAX_BARS = 60
MAX_X_TICKS = 8
# A limit further off than this many times the longest row is drawn at the edge, or it would squash the bars.
FAR_LIMIT = 3
# So that one bad row among a million can be seen.
MIN_BAR_HEIGHT = 3.0


@dataclass(frozen=True)
class Bar:
    x: float
    width: float
    height: float
    offending: bool
    tip: str


@dataclass(frozen=True)
class BarChart:
    bars: list[Bar]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    limit: Tick | None
    beyond_limit: str


def bar_chart(histogram: Histogram) -> BarChart:
    limit, of_lengths = histogram.limit, histogram.measure == "length"
    bins = _merged_bins(histogram)
    spans, x_ticks, limit_x = _to_scale(bins, limit) if of_lengths else _in_slots(bins, limit)
    tallest = max(1, *(count for _, _, count in bins))
    bars = [
        Bar(
            round(x, 2),
            round(max(width * 0.88, 0.5), 2),
            round(max(100 * count / tallest, MIN_BAR_HEIGHT), 1),
            _is_out_of_range(low, high, histogram),
            f"{histogram.measure} {_span(low, high)}: {count:,}",
        )
        for (low, high, count), (x, width) in zip(bins, spans, strict=True)
        if count
    ]
    y_ticks = [(100 - 100 * value / tallest, short(value)) for value in round_values(0, tallest, whole=True)]
    caption = "" if limit is None else f"{'longest' if of_lengths else 'largest'} allowed: {limit - 1}"
    return BarChart(bars, x_ticks, y_ticks, None if limit is None else (limit_x, caption), _beyond_limit(histogram))


def _is_out_of_range(low: int, high: int, histogram: Histogram) -> bool:
    return histogram.limit is not None and (high >= histogram.limit or low < histogram.lowest)


def _beyond_limit(histogram: Histogram) -> str:
    limit = histogram.limit
    bins = zip(histogram.lows, histogram.highs, histogram.counts, strict=True)
    bad = [(low, high, count) for low, high, count in bins if count and _is_out_of_range(low, high, histogram)]
    if limit is None or not bad:
        return ""
    inexact = any(low < limit and high >= histogram.lowest for low, high, _ in bad)  # in some saved reports
    total = sum(count for _, _, count in bad)
    return f"{'up to ' if inexact else ''}{total:,} {'too long' if histogram.measure == 'length' else 'out of range'}"


def _merged_bins(histogram: Histogram) -> list[tuple[int, int, int]]:
    """At most about MAX_BARS bins. Bins on different sides of zero or of the limit are never merged."""
    bins = list(zip(histogram.lows, histogram.highs, histogram.counts, strict=True))
    step = math.ceil(len(bins) / MAX_BARS)
    merged = []
    for _, group in itertools.groupby(bins, lambda span: _is_out_of_range(span[0], span[1], histogram)):
        alike = list(group)
        for first in range(0, len(alike), step):
            part = alike[first : first + step]
            merged.append((part[0][0], part[-1][1], sum(count for _, _, count in part)))
    return merged


def _to_scale(
    bins: list[tuple[int, int, int]], limit: int | None
) -> tuple[list[tuple[float, float]], list[Tick], float]:
    longest = bins[-1][1] + 1
    is_far = limit is not None and limit > FAR_LIMIT * longest
    end = longest * 1.3 if is_far else max(longest, limit or 0) * 1.04
    spans = [(100 * low / end, 100 * (high + 1 - low) / end) for low, high, _ in bins]
    ticks = [(100 * value / end, short(value)) for value in round_values(0, longest if is_far else end, 5, True)]
    return spans, ticks + ([(93, "…")] if is_far else []), 100 if is_far else 100 * (limit or 0) / end


def _in_slots(
    bins: list[tuple[int, int, int]], limit: int | None
) -> tuple[list[tuple[float, float]], list[Tick], float]:
    """Labels are names rather than amounts: each bin gets an equal slot, however far apart their values lie."""
    slot = 100 / len(bins)
    named = range(0, len(bins), math.ceil(len(bins) / MAX_X_TICKS))
    ticks = [(slot * (index + 0.5), str(bins[index][0])) for index in named]
    allowed = sum(1 for _, high, _ in bins if limit is None or high < limit)
    return [(slot * (index + 0.06), slot) for index in range(len(bins))], ticks, slot * allowed


def _span(low: int, high: int) -> str:
    return str(low) if low == high else f"{low} to {high}"
