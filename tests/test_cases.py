"""Every case in every mode that applies to it. HFDOCTOR_TEST_MODES=cpu,dead narrows the modes."""

import functools
import os
from pathlib import Path

import pytest

from tests.scoring.case import find_cases
from tests.scoring.modes import DEVICE_DIED, NO_VERIFIED_FIX, Outcome, parse_modes, plan_runs, play_run

CASES = {case.name: case for case in find_cases([Path(__file__).parent / "cases"])}
WANTED_MODES = parse_modes(os.environ.get("HFDOCTOR_TEST_MODES", ""))
# A key with which a case can excuse one miss, and no other.
WAIVERS = {"no_live_fix": NO_VERIFIED_FIX, "unguardable": DEVICE_DIED}
# What accelerate 1.14 says, which knows devices by name. 1.16 asks the device what it supports.
FP16_REFUSED = "fp16 mixed precision requires a device in"

PLAYS = [
    # With `--dist loadgroup`, the modes that share a run go to the worker that has its outcome.
    pytest.param(name, run, mode, id=f"{name}-{mode}", marks=pytest.mark.xdist_group(name))
    for name, case in CASES.items()
    for run in plan_runs(case, WANTED_MODES)
    for mode in run
]


@functools.cache
def outcome_of(name: str, run: tuple[str, ...]) -> Outcome:
    return play_run(CASES[name], run)


@pytest.mark.parametrize(("name", "run", "mode"), PLAYS)
def test_case(name: str, run: tuple[str, ...], mode: str) -> None:
    outcome = outcome_of(name, run)
    print(outcome.output)
    excused = [miss for key, miss in WAIVERS.items() if CASES[name].facts.get(key)]
    miss = outcome.misses.get(mode)
    if miss and FP16_REFUSED in miss:
        pytest.skip("this accelerate refuses fp16 on simgpu")
    assert miss is None or miss in excused, miss
