"""Code that hangs, dies or needs the device in the child is "Not checked", and the rest is examined all the same."""

import sqlite3
import sys

import pytest

from tests import tiny
from tests.isolation import visited

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

VISIT = """
import os, resource, signal, threading
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
kernel, on_device = os.getpid(), torch.ones(2).to(DEVICE)
def visit(part):
    if part == {part!r} and os.getpid() != kernel:
        {act}
"""
# What the code does, and what the report says of it.
ENDINGS = {
    "hangs": ("threading.Event().wait()", "without an answer"),
    "exits": ("os._exit(3)", "exited with status 3"),
    "crashes": ("os.kill(os.getpid(), signal.SIGSEGV)", "Segmentation fault"),
    "calls sys.exit": ("raise SystemExit(3)", "sys.exit"),
}
# CUDA puts seeding off until it starts, and has to start for the generator's state.
NEEDS_DEVICE = (
    "(own := torch.get_device_module(DEVICE)).manual_seed(0) or own.get_rng_state().sum() + on_device.sum().item()",
    "needs the device",
)
# A fault that shows without the model or any data.
STALE_OPTIMIZER = "trainer.optimizer = torch.optim.AdamW(Model(tiny.bert_config()).to(DEVICE).parameters())"


def lower_the_time_limit():
    from hfdoctor_nb.isolation import parts

    parts.SECONDS_ALLOWED = 3


def assert_not_checked(shell, reason):
    assert any(reason in line for line in shell.report().skipped), shell.report()


def examine_around(part, act, reason, device="cpu"):
    shell = visited.notebook(VISIT.format(part=part, act=act), visited.trainer(), STALE_OPTIMIZER, device=device)
    printed = shell.printed_by("%hfdoctor")
    assert "Not checked" in printed and visited.codes(shell) == ["stale-optimizer"], printed
    assert_not_checked(shell, reason)
    checked = shell.report().checked
    assert ("all 24 train rows" in checked) == (part == "forward"), checked
    assert not any("replayed" in phrase for phrase in checked), checked


@pytest.mark.any_stack
@pytest.mark.isolated
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("part", visited.PARTS)
def test_code_that_does_not_return_is_left_out(part, ending):
    if ending == "hangs":
        lower_the_time_limit()
    examine_around(part, *ENDINGS[ending])


@pytest.mark.parametrize("part", visited.PARTS)
def test_code_that_needs_the_device_is_left_out(device, part):
    examine_around(part, *NEEDS_DEVICE, device)


@pytest.mark.any_stack
@pytest.mark.isolated
@pytest.mark.parametrize("part", visited.PARTS)
def test_an_error_is_explained_without_the_code_that_dies(part):
    act, reason = ENDINGS["exits"]
    shell = visited.notebook(VISIT.format(part=part, act=act), visited.trainer(bad={13: 2}))
    shell.must_fail("trainer.train()", "IndexError")
    assert visited.codes(shell) == ["label-out-of-range"], shell.report()
    assert shell.problems()[0]["location"]["dataset_row"] == 13, shell.report()
    assert not any(fix.verified for fix in shell.report().fixes)
    assert_not_checked(shell, reason)


# Only a fix filters the data.
FILTERED_BY_A_FIX = """
class Data(tiny.Dataset):
    def filter(self, *args, **kwargs):
        visit("fix")
        return super().filter(*args, **kwargs)
model, data = tiny.classifier(), Data(tiny.dataset(bad={13: -1}).data)
trainer = tiny.trainer(model, data)
"""


def try_a_fix(act, reason, device="cpu"):
    shell = tiny.notebook(VISIT.format(part="fix", act=act), FILTERED_BY_A_FIX, "%hfdoctor", device=device)
    assert visited.codes(shell) == ["label-out-of-range"], shell.report()
    assert shell.problems()[0]["location"]["dataset_rows"] == [13]
    assert [fix.verified for fix in shell.report().fixes] == [False], shell.report()
    assert reason in shell.report().fixes[0].doubt, shell.report()


@pytest.mark.any_stack
@pytest.mark.isolated
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_fix_whose_trial_does_not_return_is_offered_unverified(ending):
    if ending == "hangs":
        lower_the_time_limit()
    try_a_fix(*ENDINGS[ending])


def test_a_fix_whose_trial_needs_the_device_is_offered_unverified(device):
    try_a_fix(*NEEDS_DEVICE, device)


@pytest.mark.any_stack
@pytest.mark.isolated
def test_only_a_lost_connection_is_blamed_on_the_fork():
    from hfdoctor_nb.isolation.parts import comes_from_isolation, isolated

    own = [EOFError("Ran out of input"), ValueError("residual connection has the wrong width")]
    lost = [EOFError(), BrokenPipeError(), sqlite3.OperationalError("disk I/O error")]
    blamed = isolated(lambda: [comes_from_isolation(error) is not None for error in own + lost])
    assert blamed == [False] * len(own) + [True] * len(lost)
