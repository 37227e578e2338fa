"""A seeded slice of `python -m benchmarks.sweep`."""

import pytest

from benchmarks.sweep import scoring, summary
from tests.scoring.forked import run_isolated

SEED = 1
TYPES = [
    "bart",
    "big_bird",
    "gpt2",
    "gptj",
    "llava",
    "longformer",
    "mamba",
    "mixtral",
    "roberta",
    "switch_transformers",
    "vit",
    "whisper",
]


@pytest.mark.parametrize("model_type", TYPES)
def test_every_planted_fault_is_located_and_nothing_else_is_blamed(model_type):
    result = scoring.score(scoring.specimen_of(model_type, SEED), SEED)
    assert list(summary.misses(result)) == []
    assert summary.unfinished_replays(result) == []
    assert result["faults"]["bad label"]["by"] == "weightless"


def _guard_verdicts(model_type):
    result = scoring.score(scoring.specimen_of(model_type, SEED), SEED, "simgpu")
    return {name: batch["guard"] for name, batch in result["accepted"].items()}


def test_the_guard_lets_a_rotary_model_take_rows_longer_than_its_config_says():
    assert run_isolated(_guard_verdicts, "llama", device="simgpu") == {"healthy": "passed", "row too long": "passed"}
