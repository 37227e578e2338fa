"""The comparison notices each kind of meddling, and lets no broken program pass."""

import contextlib
import os
import random
from unittest import mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.harmless.comparison import PlainRunFailed, differences, summary
from tests.harmless.discovery import find_programs
from tests.scoring.forked import ChildFailed

pytestmark = pytest.mark.any_stack
RELU, SOFTMAX = F.relu, F.softmax
SOURCE = """
import os
import torch
import torch.nn.functional as F
from common import only_on

def program_healthy(device):
    print(object(), os.getcwd())
    F.softmax(torch.ones(2))  # It warns of the implicit dimension, and names this line.
    return {"activations": [F.relu(torch.rand(3))]}

def program_broken(device):
    raise ValueError("broken by itself")

@only_on("cpu", "it needs NumPy")
def program_marked(device):
    return torch.ones(1, device=device).numpy()

def helper(device):
    pass
"""


@pytest.fixture
def programs(tmp_path):
    (tmp_path / "sample.py").write_text(SOURCE)
    return {str(program): program for program in find_programs(tmp_path)}


def change_a_value():
    return mock.patch.object(F, "relu", lambda tensor: RELU(tensor).nextafter(torch.tensor(2.0)))


def raise_an_error():
    return mock.patch.object(F, "relu", side_effect=KeyboardInterrupt)


def move_a_warning():
    return mock.patch.object(F, "softmax", lambda tensor: SOFTMAX(tensor))


def print_a_line():
    return contextlib.nullcontext(os.write(2, b"watching\n"))


@contextlib.contextmanager
def draw_from_torch():
    yield
    torch.rand(1)


def draw_from_numpy():
    return contextlib.nullcontext(np.random.rand())


def draw_from_python():
    return contextlib.nullcontext(random.random())


@contextlib.contextmanager
def leave_a_default_device():
    yield
    torch.set_default_device("meta")


def crash():
    os._exit(1)


@pytest.mark.parametrize(
    ("meddle", "aspects", "quoted"),
    [
        (contextlib.nullcontext, [], ""),
        (change_a_value, ["value"], "+result['activations'][0] = Tensor[3]"),
        (raise_an_error, ["error", "value", "printed"], "+KeyboardInterrupt"),
        (move_a_warning, ["printed"], "test_comparison.py"),
        (print_a_line, ["printed"], "+watching"),
        (draw_from_torch, ["random state"], "+torch"),
        (draw_from_numpy, ["random state"], "+numpy"),
        (draw_from_python, ["random state"], "+python"),
        (leave_a_default_device, ["mode stack", "default device"], "+meta"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_aspects_that_differ_are_named(programs, meddle, aspects, quoted):
    diffs = differences(programs["sample.healthy"], "cpu", meddle)
    assert list(diffs) == aspects
    assert quoted in summary(diffs)


def test_a_crash_fails(programs):
    with pytest.raises(ChildFailed, match="crashed"):
        differences(programs["sample.healthy"], "cpu", crash)


def test_a_program_that_fails_by_itself_fails(programs):
    with pytest.raises(PlainRunFailed, match="broken by itself"):
        differences(programs["sample.broken"], "cpu", contextlib.nullcontext)


def test_a_marked_program_is_skipped_only_on_the_other_device(programs):
    with pytest.raises(pytest.skip.Exception, match="only on cpu: it needs NumPy"):
        differences(programs["sample.marked"], "simgpu", print_a_line)
    try:
        assert list(differences(programs["sample.marked"], "cpu", print_a_line)) == ["printed"]
    except pytest.skip.Exception:
        pytest.fail("it was skipped on its own device")


def test_programs_are_found_by_their_names(programs):
    assert list(programs) == ["sample.healthy", "sample.broken", "sample.marked"]
    names = [str(program) for program in find_programs()]
    assert len(set(names)) == len(names) > 50
