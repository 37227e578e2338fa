"""Actions with fixed answers, for the inspector to call in a real kernel."""

from __future__ import annotations

from hfdoctor_nb.render.actions import Actions
from hfdoctor_nb.report import Replay, Report
from tests.render.reports import ADDED_TOKEN, LONG_ROWS, batch_of

applied: list[int] = []


def apply_fix(number, progress) -> Report:
    progress("Examining the model again")
    if number == 2:
        raise RuntimeError("The GPU is dead: restart the kernel <first>.")
    applied.append(number)
    return Report((LONG_ROWS,) if number == 4 else (), notices=(f"Applied fix {number}.",), checked=("one batch",))


def replay(on, progress) -> Report:
    progress("Loading the weights")
    if on == "device":
        raise KeyboardInterrupt
    return Report((ADDED_TOKEN,), Replay(on, True, 4.2, "the live weights", "It raised IndexError in `wte`."))


def dataset_row(split, row):
    if row >= 2500:
        raise IndexError(f"{split} has only 2,500 rows.")
    return batch_of([f"This is {split} row {row}."], title="From the dataset", first_row=row)


ACTIONS = Actions(apply_fix, replay, dataset_row)
