"""Round numbers for a chart's axes. Charts are laid out in percent, so that they stretch and their text does not."""

from __future__ import annotations

import math

Tick = tuple[float, str]


def round_values(low: float, high: float, at_most: int = 4, whole: bool = False) -> list[float]:
    step = round_step((high - low) / at_most, whole)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def round_step(at_least: float, whole: bool) -> float:
    """1, 2 or 5 times a power of ten."""
    at_least = max(at_least, 1 if whole else 1e-300)
    power = 10 ** math.floor(math.log10(at_least))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= at_least)


def short(value: float) -> str:
    if 1e4 <= abs(value) < 1e9:
        return f"{value / 1e6:g}M" if abs(value) >= 1e6 else f"{value / 1e3:g}k"
    return f"{value:g}"
