"""`with hfdoctor.watch():`."""

import runpy
import sys

import pytest

from tests.scoring.forked import run_with_output
from tests.script.launching import PROGRAMS, forked, fresh

pytestmark = pytest.mark.any_stack

LOOP = str(PROGRAMS / "own_loop.py")
WATCHES_ITSELF = f"""
import runpy, hfdoctor
with hfdoctor.watch():
    runpy.run_path({LOOP!r})["train"]("none", 7)
"""
HEADING = "\nlabel-out-of-range: "


def test_the_diagnosis_follows_the_traceback(tmp_path):
    (tmp_path / "train.py").write_text(WATCHES_ITSELF)
    ending = fresh(tmp_path, sys.executable, "train.py")
    before, after = ending.stderr.split(HEADING)
    assert (ending.status, ending.stdout) == (1, "")
    assert before.rstrip().endswith("IndexError: Target 3 is out of bounds.") and "(train row 7)" in after


def test_under_the_runner_there_is_one_diagnosis(tmp_path):
    (tmp_path / "train.py").write_text(WATCHES_ITSELF)
    assert forked(tmp_path, "run", "train.py").stderr.count("label-out-of-range") == 1


def _catch_the_error() -> list[int]:
    import torch

    import hfdoctor

    train, backward = runpy.run_path(LOOP)["train"], torch.Tensor.backward
    with hfdoctor.watch():
        train("none")
    assert hfdoctor.last_report() is None
    with pytest.raises(IndexError), hfdoctor.watch():
        train("none", 7)
    assert torch.Tensor.backward is backward
    return hfdoctor.last_report().to_dict()["findings"][0]["location"]["dataset_rows"]


def test_a_caught_error_gets_one_line_and_leaves_its_report():
    rows, printed = run_with_output(_catch_the_error)
    assert rows == [7] and printed.count("label-out-of-range") == 1


def _watch_in_a_worker() -> None:
    import multiprocessing

    worker = multiprocessing.get_context("fork").Process(target=exec, args=(WATCHES_ITSELF, {}))
    worker.start()
    worker.join()
    assert worker.exitcode == 1


def test_a_forked_worker_prints_its_report_before_it_ends():
    assert "(train row 7)" in run_with_output(_watch_in_a_worker)[1]
