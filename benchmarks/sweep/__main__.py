"""Runs the sweep. Each type's result is kept on disk, so the same command resumes it.

python -m benchmarks.sweep [TYPE ...] [--seed 1] [--again misses|left-out|all]
"""

from __future__ import annotations

import argparse
import gc
import json
import os
import resource
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
CPU_SECONDS_PER_TYPE = 40
BYTES_PER_TYPE = 8 << 30

# Before torch is imported: thread pools do not survive a fork, and torch loads the simulated GPU as it starts.
os.environ.update(OMP_NUM_THREADS="1", HF_HUB_OFFLINE="1", USE_HUB_KERNELS="NO")
sys.path.append(str(ROOT / "tests" / "simgpu"))

import transformers  # noqa: E402

from benchmarks.sweep import catalog, scoring, summary  # noqa: E402


def run_type(model_type: str, seed: int, path: Path) -> None:
    """In a forked child, so that a runaway build or a crash costs one type and no more."""
    path.write_text(json.dumps({"left_out": "too large: it ran out of time or memory before a batch had run"}))
    if (child := os.fork()) == 0:
        try:
            _confine()
            path.write_text(json.dumps(_measure(model_type, seed, path)))
        finally:
            os._exit(0)
    usage = os.wait4(child, 0)[2]
    path.write_text(json.dumps({**json.loads(path.read_text()), "cpu_seconds": usage.ru_utime + usage.ru_stime}))


def _confine() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_PER_TYPE, CPU_SECONDS_PER_TYPE))
    resource.setrlimit(resource.RLIMIT_DATA, (BYTES_PER_TYPE, BYTES_PER_TYPE))
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def _measure(model_type: str, seed: int, path: Path) -> dict[str, Any]:
    try:
        specimen = scoring.specimen_of(model_type, seed)
    except Exception as reason:
        return {"left_out": str(reason)}
    path.write_text(json.dumps({"broke": "it crashed or ran out of time while it was scored"}))
    try:
        return scoring.score(specimen, seed, "simgpu")
    except Exception:
        return {"broke": traceback.format_exc()}


def _is_due(path: Path, again: str | None) -> bool:
    result = json.loads(path.read_text()) if path.exists() else {}
    if "cpu_seconds" not in result or again == "all":
        return True
    if again == "misses":
        return any(summary.misses(result)) or bool(summary.unfinished_replays(result))
    return again == "left-out" and "left_out" in result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("types", nargs="*", metavar="TYPE", help="model types; all of them by default")
    parser.add_argument("--seed", type=int, default=1, help="picks each type's task and the faults' places")
    parser.add_argument("--again", choices=["misses", "left-out", "all"], help="results to discard and measure anew")
    options = parser.parse_args()
    if unknown := set(options.types) - set(catalog.model_types()):
        parser.error(f"no such model type: {', '.join(sorted(unknown))}")
    folder = ROOT / "benchmarks" / "results" / f"sweep-{transformers.__version__}-seed{options.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    paths = {name: folder / f"{name}.json" for name in options.types or catalog.model_types()}
    due = [name for name, path in paths.items() if _is_due(path, options.again)]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache  # The user's own last report stays as it is.
        if due:  # Every child then starts with the lazy imports done.
            scoring.score(scoring.specimen_of("bert", 0), 0)
            gc.freeze()
        for number, name in enumerate(due, 1):
            print(f"{number}/{len(due)} {name}", file=sys.stderr, flush=True)
            run_type(name, options.seed, paths[name])
    print(*summary.lines({name: json.loads(path.read_text()) for name, path in paths.items()}), sep="\n")


if __name__ == "__main__":
    main()
