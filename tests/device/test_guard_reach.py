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


def test_a_static_cache_has_its_length_read_from_the_device(device):
    model = "from transformers import StaticCache\nmodel = tiny.gpt2().to(DEVICE).eval()"
    loop = DECODING.replace("None", "StaticCache(config=model.config, max_cache_len=32)")
    shell = tiny.notebook(model, "torch.set_grad_enabled(False)", loop.format(passes=7, between=""), device=device)
    assert_stopped(shell, loop.format(passes=8, between=""), device, value=16, limit=16)


OWN_MODEL = """
class Own(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = torch.nn.Embedding(50, 4), torch.nn.Linear(4, 6)
    def forward(self, ids, labels):
        logits = self.head(self.words(ids).mean(1))
        return F.cross_entropy(logits, labels) if self.training else logits
def on_device(values):
    return torch.tensor(values).to(DEVICE)
own, gpt2, ids = Own().to(DEVICE), tiny.gpt2().to(DEVICE), on_device([[9] * 4])
"""
# A call that passes by luck, and a like one that would not.
LUCKY_PASSES = {
    "the first label is never read": (
        "gpt2(ids, labels=on_device([[-1, 2, 3, 4]]))",
        "gpt2(ids, labels=on_device([[-1, -1, 3, 4]]))",
    ),
    "evaluation has no loss": (
        "for _ in range(20): own.eval()(ids, on_device([6]))",
        "own.train()(ids, on_device([6]))",
    ),
    "the length equals the classes": (
        "own(on_device([[9] * 6]), on_device([5]))",
        "own(on_device([[9] * 9]), on_device([6]))",
    ),
}


@pytest.mark.parametrize("luck", LUCKY_PASSES)
def test_a_lucky_pass_excuses_no_later_batch(device, luck):
    passing, failing = LUCKY_PASSES[luck]
    assert_stopped(tiny.notebook(OWN_MODEL, passing, device=device), failing, device)


def test_a_loss_for_each_row_is_guarded_to_the_last(device):
    set_up = "model, labels = tiny.classifier().to(DEVICE), torch.tensor([0] * 38 + [2, 0]).to(DEVICE)"
    loss = """
logits = model(torch.full((40, 4), 5).to(DEVICE)).logits
sum(F.cross_entropy(logits[row : row + 1], labels[row : row + 1]) for row in range(40)).backward()
"""
    assert_stopped(tiny.notebook(set_up, device=device), loss, device, value=2, limit=2)


DISTILLING = """
teacher = tiny.classifier(vocab_size=12).to(DEVICE)
class Distilling(tiny.Trainer):
    def _get_train_sampler(self, *args): return torch.utils.data.SequentialSampler(self.train_dataset)
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        output = model(**inputs)
        return output.loss + F.mse_loss(output.logits, teacher(**inputs).logits.detach())
rows = [{"input_ids": [2, 14 if row == 13 else 5], "labels": 1} for row in range(16)]
trainer = tiny.trainer(tiny.classifier(), rows, Distilling)
"""


def test_a_teacher_is_screened_by_its_own_tables(device):
    assert_stopped(tiny.notebook(DISTILLING, device=device), "trainer.train()", device, value=14, dataset_row=13)


WRAPS_A_FUSED_MODEL = """
from tests.device.test_ranks import FUSED_LOSS
exec(FUSED_LOSS)
class Wrapper(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = tiny.classifier()
    def forward(self, input_ids, labels):
        return self.inner(input_ids=input_ids, labels={labels})
model, ids = Wrapper().to(DEVICE), torch.full((2, 4), 5).to(DEVICE)
"""


def test_a_wrapper_of_a_fused_model_is_stopped_only_for_labels_that_it_hands_on(device):
    call = "model(ids, torch.tensor([0, 7]).to(DEVICE))"
    shell = tiny.notebook(device=device)
    for mended in ("labels.clamp(max=1)", "labels.clamp_(max=1)"):
        shell.must_run(WRAPS_A_FUSED_MODEL.format(labels=mended) + call)
    assert_stopped(shell, WRAPS_A_FUSED_MODEL.format(labels="labels") + call, device, value=7, limit=2)
