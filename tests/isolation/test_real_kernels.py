"""A replay never reaches a kernel that was written for real memory."""

import importlib.util
from contextlib import suppress
from pathlib import Path

import pytest
import torch

from tests import tiny
from tests.isolation import visited

WAYS_TO_A_POINTER = {
    "data_ptr": lambda tensor: tensor.data_ptr(),
    "a view's": lambda tensor: tensor.view(-1)[1:].contiguous().data_ptr(),
    "the base class's": lambda tensor: torch.Tensor.data_ptr(tensor),
    "untyped storage": lambda tensor: tensor.untyped_storage().data_ptr(),
    "typed storage": lambda tensor: tensor.storage().data_ptr(),
    "numpy": lambda tensor: tensor.numpy().ctypes.data,
    "dlpack": lambda tensor: tensor.detach().__dlpack__(),
}


@pytest.mark.filterwarnings("ignore:TypedStorage")
@pytest.mark.parametrize("way", WAYS_TO_A_POINTER)
def test_a_ghost_has_no_pointer(way):
    from hfdoctor_nb.errors import CannotCheck
    from hfdoctor_nb.replay.ghost import Ghost, Layout

    assert WAYS_TO_A_POINTER[way](torch.ones(2, 3))
    with pytest.raises((CannotCheck, RuntimeError, BufferError)):
        WAYS_TO_A_POINTER[way](Ghost(Layout((2, 3), torch.float32)))


ASKS_FOR_A_POINTER = """
from tests.isolation.test_real_kernels import WAYS_TO_A_POINTER
def launch(module, args):
    WAYS_TO_A_POINTER[way](args[0])
    open("launched", "w").close()
trainer = tiny.trainer(tiny.classifier(), tiny.dataset())
trainer.model.classifier.register_forward_pre_hook(launch)
"""


@pytest.mark.isolated
def test_a_model_that_asks_for_a_pointer_is_not_checked():
    shell = tiny.notebook(ASKS_FOR_A_POINTER)
    for way in sorted(WAYS_TO_A_POINTER.keys() - {"numpy"}):  # A replay gives numpy made-up values in real memory.
        shell.must_run(f"way = {way!r}\n%hfdoctor")
        assert not Path("launched").exists() and not shell.problems(), (way, shell.report())
        assert any("a kernel of its own" in line for line in shell.report().skipped), (way, shell.report())


def stand_in_for_the_driver():
    """There is no GPU to compile for. Like Triton's launcher, this takes each tensor's pointer and then launches."""
    from triton.runtime.autotuner import Autotuner
    from triton.runtime.jit import JITFunction

    def run(kernel, *args, **kwargs):
        for argument in (*args, *kwargs.values()):
            with suppress(AttributeError):
                argument.data_ptr()
        Path("launched").touch()

    JITFunction.run = Autotuner.run = run


LIGER = """
from liger_kernel.transformers import apply_liger_kernel_to_llama
from transformers import DataCollatorForSeq2Seq, LlamaConfig, LlamaForCausalLM
off = dict.fromkeys(["rope", "rms_norm", "swiglu", "cross_entropy", "fused_linear_cross_entropy"], False)
apply_liger_kernel_to_llama(**{{**off, {kernel!r}: True}})
sizes = dict(hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2)
model = LlamaForCausalLM(LlamaConfig(vocab_size=tiny.VOCABULARY, **sizes))
def trainer_with(label):
    data = tiny.dataset().remove_columns(["label", "text"])
    labels = [[*ids[:-1], label if row == 13 else 3] for row, ids in enumerate(data["input_ids"])]
    data = data.add_column("labels", labels)
    return tiny.trainer(model, data, collator=DataCollatorForSeq2Seq(tiny.tokenizer()))
"""


@pytest.mark.isolated
@pytest.mark.skipif(not all(map(importlib.util.find_spec, ["triton", "liger_kernel"])), reason="needs Triton and Liger")
@pytest.mark.parametrize("kernel", ["rope", "rms_norm", "swiglu", "cross_entropy", "fused_linear_cross_entropy"])
def test_a_liger_model_launches_nothing_and_gets_no_false_finding(kernel):
    stand_in_for_the_driver()
    shell = tiny.notebook(LIGER.format(kernel=kernel))
    shell.must_run("trainer = trainer_with(label=3)\n%hfdoctor")
    assert not shell.problems() and any("replay" in line for line in shell.report().skipped), shell.report()
    shell.must_run("trainer = trainer_with(label=99)\n%hfdoctor")
    assert len(visited.codes(shell)) == 1, shell.report()
    location = shell.problems()[0]["location"]
    assert (location["field"], location["value"], location["dataset_rows"]) == ("labels", 99, [13]), shell.report()
    assert not Path("launched").exists()
