"""Healthy notebooks in the manner of the Hugging Face tutorials, on real checkpoints, must raise no alarm."""

import importlib.util
from pathlib import Path

import pytest

from tests.scoring.case import read_cells
from tests.scoring.forked import run_isolated
from tests.scoring.notebook import Notebook
from tests.scoring.shortcuts import quick_set_up

TUTORIALS = sorted((Path(__file__).parent / "tutorials").glob("*.py"))
ON_EVERY_STACK = {"lora", "summarization", "token_classification"}
NEEDS = {"lora": "peft", "chat_fine_tuning": "trl"}


def examine_train_examine(path: Path) -> dict[str, list[dict]]:
    _, *set_up, training = read_cells(path)
    notebook = Notebook()
    with quick_set_up():
        for cell in set_up:
            notebook.must_run(cell)
    problems = {}
    for moment, cell in {"before": "%hfdoctor trainer", "during": training, "after": "%hfdoctor"}.items():
        notebook.must_run(cell)
        assert notebook.report() is not None, "nothing was examined"
        problems[moment] = notebook.problems()
    assert notebook.user_ns["trainer"].state.global_step > 0
    return problems


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=[] if path.stem in ON_EVERY_STACK else [pytest.mark.any_stack])
        for path in TUTORIALS
    ],
)
def test_tutorial_raises_no_alarm(path: Path) -> None:
    if path.stem in NEEDS and not importlib.util.find_spec(NEEDS[path.stem]):
        pytest.skip(f"needs {NEEDS[path.stem]}")
    assert run_isolated(examine_train_examine, path, timeout=600) == {"before": [], "during": [], "after": []}
