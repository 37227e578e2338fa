import os
import sys
import time

import pytest

from tests.scoring.forked import ChildFailed, run_isolated
from tests.scoring.notebook import Notebook

pytestmark = pytest.mark.any_stack


def kill_the_device() -> bool:
    import torch

    torch.nn.functional.embedding(torch.tensor([2], device="simgpu"), torch.ones(2, 2, device="simgpu"))
    return torch.simgpu.context.dead


def is_pristine() -> bool:
    leftovers = os.listdir() + os.listdir(os.environ["XDG_CACHE_HOME"])
    return not leftovers and not {"simgpu", "hfdoctor", "hfdoctor_nb"} & set(sys.modules)


def print_and_raise() -> None:
    os.write(2, b"last words")
    raise KeyError("lost")


def run_two_cells() -> tuple[str, str]:
    notebook = Notebook(extension=False, width=3)
    return notebook.printed_by("print(width * 2)"), str(notebook.must_fail("1 / 0", "ZeroDivisionError"))


def test_a_child_inherits_nothing_from_the_one_before() -> None:
    assert run_isolated(kill_the_device, device="simgpu")
    run_isolated(os.mkdir, "checkpoint")
    assert run_isolated(is_pristine)


def test_a_failure_carries_the_traceback_and_the_output() -> None:
    with pytest.raises(ChildFailed, match=r"(?s)in print_and_raise.*KeyError: 'lost'.*last words"):
        run_isolated(print_and_raise)


def test_a_child_that_hangs_is_ended() -> None:
    with pytest.raises(ChildFailed, match="ran past 1 s"):
        run_isolated(time.sleep, 60, timeout=1)


def test_a_notebook_needs_no_case() -> None:
    assert run_isolated(run_two_cells) == ("6\n", "division by zero")
