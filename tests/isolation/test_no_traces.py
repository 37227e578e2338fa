"""What an examination leaves behind in the user's process and on their machine: nothing."""

import os
import select
import signal
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.isolation import visited
from tests.isolation.test_misbehaving_code import FILTERED_BY_A_FIX

pytestmark = [
    pytest.mark.any_stack,
    pytest.mark.isolated,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks"),
]

KEEPS_STATE = """
import collections, functools, os, random
import numpy as np
calls, generator, numpys = collections.Counter(), torch.Generator().manual_seed(0), np.random.default_rng(0)
with open("corpus", "wb") as corpus:
    corpus.write(bytes(100_000))
corpus, log = os.open("corpus", os.O_RDONLY), open("log", "w")
log.write("not yet flushed")

class Registry:
    last = None

@functools.lru_cache
def mask_for(part):
    return torch.ones(2)

def visit(part):
    calls[part] += 1
    Registry.last = mask_for(part)
    torch.rand(1, generator=generator), numpys.random(), torch.rand(1), np.random.rand(), random.random()
    assert os.read(corpus, 1)
    print(part, file=log, flush=True)
    open(f"visited {part}", "w").close()  # A fork does not undo this, so it shows that the part has run.

def state():
    return {
        "counter": dict(calls),
        "cache": mask_for.cache_info(),
        "class attribute": Registry.last,
        "own generators": (generator.get_state().tolist(), numpys.bit_generator.state),
        "global generators": (torch.get_rng_state().tolist(), np.random.get_state()[1:3], random.getstate()),
        "offset": os.lseek(corpus, 0, os.SEEK_CUR),
        "written": os.path.getsize("log"),
    }
"""


def test_an_examination_leaves_the_users_state_alone():
    shell = visited.notebook(KEEPS_STATE, visited.trainer(bad={13: 2}))
    before = shell.user_ns["state"]()
    shell.must_run("%hfdoctor")
    after = shell.user_ns["state"]()
    assert visited.codes(shell) == ["label-out-of-range"] and not shell.report().notices, shell.report()
    assert all(Path(f"visited {part}").exists() for part in visited.PARTS)
    changed = [name for name in before if repr(before[name]) != repr(after[name])]
    assert not changed, changed


INTERRUPTS = """
import os, signal, subprocess, tempfile, threading
kernel = os.getpid()
def visit(part):
    if part == {part!r} and os.getpid() != kernel:
        tempfile.mkdtemp()
        started = subprocess.Popen(["sleep", "600"])
        with open("processes", "w") as processes:
            print(os.getpid(), started.pid, file=processes)
        os.kill(kernel, signal.SIGINT)
        threading.Event().wait()
"""


def has_ended(process, seconds=20):
    """A signal takes a moment, and an orphan stays a zombie where nothing reaps it."""
    try:
        handle = os.pidfd_open(process)
    except ProcessLookupError:
        return True
    return bool(select.select([handle], [], [], seconds)[0])


@pytest.mark.parametrize(
    ("part", "set_up", "cell"),
    [
        ("forward", visited.trainer(), "%hfdoctor"),
        ("dataset", visited.trainer(bad={13: 2}), "trainer.train()"),
        ("fix", FILTERED_BY_A_FIX, "%hfdoctor"),
    ],
    ids=["on request", "after an error", "in a fix's trial"],
)
def test_an_interrupt_leaves_no_process_and_no_folder(part, set_up, cell):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    shell = visited.notebook(INTERRUPTS.format(part=part), set_up)
    temporary = Path(tempfile.gettempdir())
    before = set(temporary.iterdir())
    printed = shell.printed_by(cell)
    started = list(map(int, Path("processes").read_text().split()))
    survivors = [process for process in started if not has_ended(process)]
    for process in survivors:
        os.kill(process, signal.SIGKILL)
    assert not survivors and not psutil.Process().children(), (started, survivors)
    assert set(temporary.iterdir()) == before, set(temporary.iterdir()) - before
    assert "interrupt" in printed.lower() and shell.report() is None, printed
    shell.must_run("visit = lambda part: None\n%hfdoctor")
    assert "all 24 train rows" in shell.report().checked
