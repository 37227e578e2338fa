"""The guard holds after an interrupt, in compiled code, and in each way of writing a loss or a decoding loop."""

import pytest
import torch

from tests import tiny


def assert_stopped(shell, cell, device, **expected):
    shell.must_fail(cell, "BatchError")
    location = shell.problems()[0]["location"]
    assert not tiny.is_dead(device) and {key: location[key] for key in expected} == expected, shell.report()


INTERRUPTED = """
from transformers import TrainerCallback
def interrupt(*args, **kwargs):
    raise KeyboardInterrupt
class Interrupting(TrainerCallback):
    on_pre_optimizer_step = interrupt
ids, other = torch.full((1, 4), 5).to(DEVICE), tiny.gpt2().to(DEVICE)
try:
    {}
except KeyboardInterrupt:
    pass
else:
    raise AssertionError("nothing was interrupted")
"""
PLACES = {
    "model": "other.transformer.h[0].register_forward_pre_hook(interrupt); other(ids)",
    "loss": "other(ids); interrupt()",
    # A hook that raises on simgpu itself would abort the process.
    "backward": "other(ids); loss = torch.ones(1).requires_grad_() * 2; loss.register_hook(interrupt); loss.backward()",
    "collator": "next(iter(torch.utils.data.DataLoader([1], collate_fn=interrupt)))",
    "generate": "other.generate(ids, max_new_tokens=3, logits_processor=[interrupt])",
    "trainer": "run = tiny.trainer(tiny.classifier(), tiny.dataset()); run.add_callback(Interrupting); run.train()",
}


@pytest.mark.parametrize("place", PLACES)
def test_the_guard_is_still_on_after_a_caught_interrupt(device, place):
    shell = tiny.notebook(tiny.loop_set_up({9: 5}), device=device)
    assert_stopped(shell, INTERRUPTED.format(PLACES[place]) + tiny.LOOP, device, value=5, dataset_row=9)
    assert not torch.overrides._get_current_function_mode_stack()


COMPILED = {
    "module": "model = torch.compile(model, backend='eager')",
    "forward": "model.forward = torch.compile(model.forward, backend='eager')",
}


@pytest.mark.parametrize("how", COMPILED)
def test_a_compiled_model_is_guarded(device, how):
    shell = tiny.notebook(tiny.loop_set_up({9: 5}), COMPILED[how], device=device)
    loop = "for batch in loader:\n    model(**batch.to(DEVICE)).loss.backward()"
    assert_stopped(shell, loop, device, value=5, dataset_row=9)


LOSSES = {
    "smoothed": "F.cross_entropy(logits, labels, label_smoothing=0.1)",
    "module": "torch.nn.NLLLoss()(logits.log_softmax(-1), labels)",
    "one_hot": "(F.one_hot(labels, 2) * logits).sum()",
    "masked": "F.cross_entropy(logits[labels >= 0], labels[labels >= 0])",
    "subscript": "-logits.log_softmax(-1)[range(4), labels].mean()",
    "gather": "-logits.log_softmax(-1).gather(1, labels[:, None]).mean()",
    "class weights": "(torch.ones(2).to(DEVICE)[labels] * logits.sum(-1)).mean()",
}
OWN_LOSS = """
for batch in loader:
    batch = batch.to(DEVICE)
    logits, labels = model(batch["input_ids"]).logits, batch["labels"]
    ({}).backward()
"""


def test_each_way_of_writing_a_loss_is_guarded(device):
    shell = tiny.notebook(device=device)
    for loss in LOSSES.values():
        assert shell.printed_by(tiny.loop_set_up() + OWN_LOSS.format(loss)) == "", loss
        assert_stopped(shell, tiny.loop_set_up({9: 2}) + OWN_LOSS.format(loss), device, value=2, dataset_row=9)


DECODING = """
ids, cache = torch.full((1, 10), 5).to(DEVICE), None
for _ in range({passes}):
    output = model(ids, past_key_values=cache, use_cache=True)
    ids, cache = output.logits[:, -1:].argmax(-1), output.past_key_values
    {between}
"""


def test_a_decoding_loop_is_stopped_by_the_length_of_its_cache(device):
    shell = tiny.notebook("model = tiny.gpt2().to(DEVICE).eval()", device=device)
    shell.must_run(DECODING.format(passes=7, between=""))
    shell.must_run(DECODING.format(passes=30, between="cache.crop(-1)"))
    assert shell.report() is None
    assert_stopped(shell, DECODING.format(passes=8, between=""), device, value=16, limit=16)
