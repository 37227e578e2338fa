"""One of several processes: NCCL's errors and its watchdog, and weights that are sharded or must be saved alone."""

import re
from pathlib import Path

import pytest
import torch

from tests import tiny
from tests.explain import helpers
from tests.script.launching import forked

NCCL_ERRORS = [
    "RuntimeError: NCCL Error 1: unhandled cuda error (run with NCCL_DEBUG=INFO for details)\n",
    "torch.distributed.DistBackendError: NCCL error in: ProcessGroupNCCL.cpp:1275, unhandled cuda error\n",
    "ncclUnhandledCudaError: Call to CUDA function failed.\n",
]


@pytest.mark.any_stack
@pytest.mark.parametrize("error", NCCL_ERRORS)
def test_explain_knows_that_nccl_may_hide_an_assert(error):
    (alone,) = helpers.explained(error).findings
    assert alone.code == "gpu-library-error" and "NCCL" in alone.title
    (behind,) = helpers.explained(helpers.kernel_line("t >= 0 && t < n_classes") + error).findings
    assert behind.code == "label-out-of-range" and re.search(r"NCCL.* is a consequence", behind.explanation)


@pytest.mark.any_stack
def test_explain_leaves_nccls_other_errors_alone():
    assert "gpu-library-error" not in helpers.codes("RuntimeError: NCCL Error 2: unhandled system error\n")


@pytest.mark.any_stack
@pytest.mark.parametrize(("given", "seen"), [(None, "0"), ("1", "1")])
def test_run_switches_the_watchdogs_abort_off_unless_the_user_set_it(tmp_path, given, seen):
    switch = "TORCH_NCCL_RETHROW_CUDA_ERRORS"
    (tmp_path / "train.py").write_text(f"import os\nprint(os.environ[{switch!r}])")
    ending = forked(tmp_path, "run", "train.py", **({} if given is None else {switch: given}))
    assert (ending.status, ending.stdout.strip()) == (0, seen), ending


def become_the_second_rank():
    """Its peer is a stand-in of torch's own, whose collectives do nothing."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=1, world_size=2)


def advised_code(shell):
    return re.findall(r"`([^`]*rescued[^`]*)`", shell.report().notices[0])


def test_the_advice_to_save_the_weights_works_on_a_rank_that_is_not_the_main_one(device):
    shell = tiny.notebook(tiny.BAD_TRAINER, device=device)
    become_the_second_rank()
    shell.must_run("trainer.args.distributed_state.process_index = 1\ntrainer.save_model('by the trainer')")
    assert not list(Path().glob("by the trainer/*"))
    shell.must_fail("trainer.train()", "BatchError")
    (advice,) = advised_code(shell)
    shell.must_run(advice)
    rescued = tiny.classifier()
    rescued.load_state_dict(torch.load("rescued.pt", map_location="cpu"))
    assert tiny.same_weights(tiny.weights_of(rescued), tiny.weights_of(shell.user_ns["model"]))


# Between calls each weight is empty, and a module's hooks gather its own just while it runs.
ZERO_3 = """
class Fetching(dict):
    def __getitem__(self, name):
        weight = super().__getitem__(name)
        if weight is not None and not weight.numel():
            fetches.append(name)  # DeepSpeed asks the other ranks here, which would hang unless they all ask.
        return weight

def gather(module, args):
    for weight in filter(torch.is_tensor, dict.values(module._parameters)):
        weight.data = weight.ds_tensor

def release(module, args, output):
    for weight in filter(torch.is_tensor, dict.values(module._parameters)):
        weight.data = weight.ds_tensor.new_empty(0)

gather.__module__ = release.__module__ = "deepspeed.runtime.zero.parameter_offload"
for weight in model.parameters():
    weight.ds_shape, weight.ds_tensor = weight.shape, weight.data
for module in model.modules():
    module._parameters = Fetching(module._parameters)
    module.register_forward_pre_hook(gather)
    module.register_forward_hook(release)
    release(module, (), None)
"""
# Between calls the modules have no parameters: their weights are views of one flat one.
FSDP_1 = """
owned = [(module, *named) for module in model.modules() for named in module.named_parameters(recurse=False)]
model._flat_param = torch.nn.Parameter(torch.cat([weight.detach().flatten() for _, _, weight in owned]))
views = model._flat_param.split([weight.numel() for _, _, weight in owned])
for (module, name, weight), view in zip(owned, views):
    delattr(module, name)
    setattr(module, name, view.view(weight.shape))
for module in model.modules():
    module._is_fsdp_managed_module = True
"""
SHARDINGS = {"ZeRO-3": ZERO_3, "FSDP1": FSDP_1}
FORWARD_PASSES = """
for batch in tiny.loader(tiny.dataset(bad={bad})):
    model(**batch.to(DEVICE))
"""
# As under Liger, the loss never comes by as an op of torch's, and checks nothing.
FUSED_LOSS = """
import transformers.models.bert.modeling_bert as bert
class FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(context, logits, labels):
        logits.data_ptr()
        return (logits.sum(-1) * labels).mean()
bert.CrossEntropyLoss = lambda: FusedLoss.apply
"""


@pytest.mark.parametrize("loss", ["", FUSED_LOSS], ids=["torch's loss", "fused loss"])
@pytest.mark.parametrize("sharding", SHARDINGS)
def test_sharded_weights_stop_no_healthy_batch_and_let_no_bad_label_through(device, sharding, loss):
    shell = tiny.notebook("model, fetches = tiny.classifier().to(DEVICE), []", SHARDINGS[sharding], loss, device=device)
    become_the_second_rank()
    assert shell.printed_by(FORWARD_PASSES.format(bad=None)) == "" and shell.report() is None
    shell.must_fail(FORWARD_PASSES.format(bad={13: 2}), "BatchError")
    location = shell.problems()[0]["location"]
    assert (location["value"], location["limit"], location["dataset_row"]) == (2, 2, 13), shell.report()
    assert not tiny.is_dead(device) and not shell.user_ns["fetches"]
    assert "only a shard" in shell.report().notices[0] and not advised_code(shell)
