"""Windows and macOS have no safe fork, and a Linux that is short of memory refuses one."""

import errno
import os
import random
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests import tiny
from tests.isolation import visited

COUNTS = """
import collections, random
import numpy as np
calls = collections.Counter()
def visit(part):
    calls[part] += 1
    torch.rand(1), np.random.rand(), random.random()
"""


def refuse_forks():
    raise OSError(errno.ENOMEM, "Cannot allocate memory")


def lose_the_fork(system):
    from hfdoctor_nb.isolation import child

    if system == "macOS":  # Only as hfdoctor sees it: torch and the standard library would believe it too.
        child.sys = SimpleNamespace(**{**vars(sys), "platform": "darwin"})
        os.fork = lambda: os._exit(1)
    elif system == "Windows":
        del os.fork
    else:
        os.fork = refuse_forks


# The model takes 500, which no screen of the batch could know.
SUSPECT = """
class Clamping(Model):
    def forward(self, input_ids, attention_mask=None, labels=None):
        return super().forward(input_ids.clamp(max=16), attention_mask, labels)
model, data = Clamping(tiny.bert_config()), Rows()
data.rows[9]["input_ids"][1] = 500
trainer = tiny.trainer(model, data, collator=collate)
"""
LOOP = """
model.to(DEVICE)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.utils.data.DataLoader(data, batch_size=4, collate_fn=collate):
    model(**batch.to(DEVICE)).loss.backward()
    optimizer.step()
"""
# The guard cannot see a compiled model's ops, so with a fork it would replay the suspect.
COMPILED = "model.classifier.forward = torch.compile(model.classifier.forward, backend='eager')\n"
HEALTHY_RUNS = {
    "suspect under a trainer": SUSPECT + "trainer.train()",
    "suspect in a compiled model": SUSPECT + COMPILED + LOOP,
    "looks wrong, and is not": visited.trainer(settings="learning_rate=0.0") + "\ntrainer.train()",
}


def test_a_healthy_run_executes_none_of_the_users_code_an_extra_time(device):
    shell = visited.notebook(COUNTS, device=device, extension=False)

    def calls_in(cell):
        shell.must_run("calls.clear()\n" + cell)
        return dict(shell.user_ns["calls"])

    without = {name: calls_in(cell) for name, cell in HEALTHY_RUNS.items()}
    shell.must_run("%load_ext hfdoctor")
    for system in ("short of memory", "macOS"):
        lose_the_fork(system)
        for name, cell in HEALTHY_RUNS.items():
            assert (calls := calls_in(cell)) == without[name] and calls["forward"] == 6, (system, name, calls)


def global_generators():
    return repr((torch.get_rng_state().tolist(), np.random.get_state()[1:3], random.getstate()))


@pytest.mark.any_stack
@pytest.mark.isolated
@pytest.mark.parametrize("system", ["macOS", "Windows", "short of memory"])
def test_an_examination_finds_the_fault_restores_the_generators_and_says_what_it_ran(system):
    shell = visited.notebook(COUNTS, visited.trainer(bad={13: 2}))
    lose_the_fork(system)
    before, weights = global_generators(), tiny.weights_of(shell.user_ns["model"])
    printed = shell.printed_by("%hfdoctor")
    assert set(shell.user_ns["calls"]) == set(visited.PARTS)
    assert global_generators() == before and tiny.same_weights(weights, tiny.weights_of(shell.user_ns["model"]))
    assert visited.codes(shell) == ["label-out-of-range"] and shell.problems()[0]["location"]["dataset_rows"] == [13]
    assert any(fix.verified for fix in shell.report().fixes), printed
    (notice,) = shell.report().notices
    assert "could not fork" in printed and "the model" in notice and "the train data" in notice, printed


def test_the_guard_stops_a_bad_label_in_a_compiled_model(device):
    shell = tiny.notebook(tiny.BAD_TRAINER, COMPILED, device=device)
    lose_the_fork("macOS")
    shell.must_fail("trainer.train()", "BatchError")
    assert not tiny.is_dead(device) and shell.problems()[0]["location"]["dataset_row"] == 13
