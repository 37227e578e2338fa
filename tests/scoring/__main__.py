"""Score the installed hfdoctor on failure cases. tests/cases/README.md describes the cases and the modes."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.scoring.case import find_cases
from tests.scoring.modes import (
    DEFAULT_MODES,
    FALSELY_VERIFIED,
    NO_VERIFIED_FIX,
    parse_modes,
    plan_runs,
    play_run,
)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.scoring", description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="case files, or folders of them")
    parser.add_argument("--modes", default=",".join(DEFAULT_MODES), help="default: %(default)s")
    parser.add_argument("--at-least", type=float, default=1.0, help="share that each mode must pass for exit 0")
    parser.add_argument("-j", "--jobs", type=int, default=1, help="notebooks to run at once")
    parser.add_argument("-v", "--verbose", action="store_true", help="show what the notebooks print")
    options = parser.parse_args()
    try:
        options.modes, options.cases = parse_modes(options.modes), find_cases(options.paths)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    return options


def main() -> int:
    options = read_options()
    runs = [(case, run) for case in options.cases for run in plan_runs(case, options.modes)]
    passed, played, lied = Counter(), Counter(), False
    with ThreadPoolExecutor(options.jobs) as pool:
        for (case, run), outcome in zip(runs, pool.map(lambda pair: play_run(*pair), runs), strict=True):
            if options.verbose:
                print(f"===== {case.name}: {', '.join(run)} =====\n{outcome.output}")
            for mode in run:
                miss = outcome.misses.get(mode)
                if miss == NO_VERIFIED_FIX and not case.trainer_name:
                    continue  # The score demands a proved fix only where there is a Trainer to prove it on.
                played[mode] += 1
                passed[mode] += miss is None
                if miss is not None:
                    print(f"{mode:12} {case.name}: {miss}", flush=True)
                    lied |= miss.startswith(FALSELY_VERIFIED)
    modes = [mode for mode in options.modes if played[mode]]
    print(", ".join(f"{mode} {passed[mode]}/{played[mode]}" for mode in modes) or "no case ran")
    enough = all(passed[mode] >= options.at_least * played[mode] for mode in modes)
    return 0 if modes and enough and not lied else 1


if __name__ == "__main__":
    sys.exit(main())
