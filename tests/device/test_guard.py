import pickle

import pytest
import torch

from tests import tiny


def test_a_stopped_trainer_keeps_its_weights_and_goes_on_after_the_fix(device):
    import hfdoctor

    shell = tiny.notebook(tiny.BAD_TRAINER)
    error = shell.must_fail("trainer.train()", "BatchError")
    assert isinstance(error, hfdoctor.BatchError) and isinstance(error, RuntimeError) and not tiny.is_dead(device)
    assert error.report is shell.report() and "train row 13" in str(error)
    assert pickle.loads(pickle.dumps(error)).report == error.report
    assert "intact" in error.report.notices[0] and "trainer.save_model(" in error.report.notices[0]
    shell.must_run("trainer.save_model('rescued')")
    shell.must_run("%hfdoctor fix")
    shell.must_run("trainer.train()")
    assert len(shell.user_ns["data"]) == 23


WITHOUT_LOADER = """
ids = torch.randint(5, 17, (12, 6)).to(DEVICE)
targets = torch.tensor([0, 1] * 4 + [1, 4, 0, 1]).to(DEVICE)
for start in range(0, 12, 4):
    F.cross_entropy(model(ids[start : start + 4]).logits, targets[start : start + 4]).backward()
"""


@pytest.mark.parametrize(("loop", "value"), [(tiny.LOOP, 5), (WITHOUT_LOADER, 4)], ids=["loader", "no loader"])
def test_a_loss_outside_the_model_is_guarded(device, loop, value):
    shell = tiny.notebook(tiny.loop_set_up({9: 5}), device=device)
    shell.must_fail(loop, "BatchError")
    location = shell.problems()[0]["location"]
    assert not tiny.is_dead(device) and location["value"] == value and location["batch_row"] < 4


def test_generation_is_stopped_at_the_end_of_the_table_and_not_before(device):
    shell = tiny.notebook(
        "model, prompt = tiny.gpt2().to(DEVICE).eval(), torch.full((1, 10), 5).to(DEVICE)", device=device
    )
    shell.must_run("first = int(model.generate(prompt, max_new_tokens=7)[0, 10])")
    shell.must_run("model.generate(prompt, max_new_tokens=50, eos_token_id=first)")
    shell.must_fail("model.generate(prompt, max_new_tokens=8)", "BatchError")
    assert not tiny.is_dead(device) and shell.problems()[0]["location"]["position"] == 16


def test_a_pipeline_is_guarded(device):
    pipe = "from transformers import pipeline\n"
    pipe += "pipe = pipeline('text-generation', model=tiny.gpt2(), tokenizer=tiny.tokenizer(), device=DEVICE)"
    shell = tiny.notebook(pipe, "pipe('the fox', max_new_tokens=2)", device=device)
    shell.must_fail("pipe(['the fox', 'the owl ' * 20], max_new_tokens=2)", "BatchError")
    assert not tiny.is_dead(device) and shell.problems()[0]["location"]["dataset_rows"] == [1]


WRAPPERS = {
    "peft": (
        "from peft import LoraConfig, get_peft_model\nmodel = get_peft_model(model, LoraConfig(task_type='SEQ_CLS'))"
    ),
    "checkpointing": "model.gradient_checkpointing_enable()\nmodel.train()",
    "data parallel": (
        "model = torch.nn.DataParallel(model)\nif DEVICE != 'cuda': model.device_ids = []  # no scatter there"
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrapped_models_are_guarded(device, wrapper):
    shell = tiny.notebook(tiny.loop_set_up({9: 5}), WRAPPERS[wrapper], device=device)
    shell.must_fail("for batch in loader:\n    model(**batch.to(DEVICE)).loss.mean().backward()", "BatchError")
    assert not tiny.is_dead(device) and shell.problems()[0]["location"]["dataset_row"] == 9


REMAPS = """
class Remapping(tiny.BertForSequenceClassification):
    def forward(self, input_ids, labels):
        logits = super().forward(input_ids.masked_fill(input_ids == -200, 0).clamp(max=16)).logits
        return F.cross_entropy(logits, labels, ignore_index=255)
model = Remapping(tiny.bert_config()).to(DEVICE)
for step in range(12):
    model(torch.tensor([[2, -200, 500 + step]]).to(DEVICE), torch.tensor([255 * (step % 2)]).to(DEVICE))
"""
HOOK_CLAMPS = """
model = tiny.classifier().to(DEVICE)
model.bert.embeddings.word_embeddings.register_forward_pre_hook(lambda module, args: args[0].clamp(max=16))
model(torch.tensor([[2, 500]]).to(DEVICE))
"""
GROWS = """
model = tiny.gpt2().to(DEVICE)
model(torch.tensor([[2, 16]]).to(DEVICE))
model.resize_token_embeddings(40, mean_resizing=False)
model(torch.tensor([[2, 39]]).to(DEVICE))
"""
MENDS_LABELS = """
class Mending(tiny.Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        inputs["labels"] = inputs["labels"].clamp(min=0)
        return model(**inputs).loss
tiny.trainer(tiny.classifier(), tiny.dataset(bad={3: -1}), Mending).train()
"""
IN_PLACE = """
for batch in tiny.loader(tiny.dataset(bad={3: -1})):
    batch = batch.to(DEVICE)
    logits = model(batch["input_ids"].clamp(max=16)).logits
    batch["labels"][batch["labels"] < 0] = -100
    F.cross_entropy(logits, batch["labels"]).backward()
"""
NEVER_REACHED = """
class InOrder(tiny.Trainer):
    def _get_train_sampler(self, *args): return torch.utils.data.SequentialSampler(self.train_dataset)
tiny.trainer(tiny.classifier(), tiny.dataset(bad={8: 9}), InOrder, max_steps=2).train()
"""


def test_a_run_that_would_complete_is_never_stopped(device):
    shell = tiny.notebook(REMAPS, HOOK_CLAMPS, IN_PLACE, GROWS, MENDS_LABELS, NEVER_REACHED, device=device)
    assert not tiny.is_dead(device) and shell.report() is None


def test_a_table_that_shrinks_in_mid_run_is_noticed(device):
    shell = tiny.notebook(GROWS, "model.resize_token_embeddings(20)", device=device)
    shell.must_fail("model(torch.tensor([[2, 39]]).to(DEVICE))", "BatchError")
    assert shell.problems()[0]["location"]["limit"] == 20


TRAIN = {
    "trainer": """
from transformers import DataCollatorForLanguageModeling, set_seed
set_seed(1)
model, collator = tiny.masked_lm(), DataCollatorForLanguageModeling(tiny.tokenizer(), mlm_probability=0.6)
trainer = tiny.trainer(model, tiny.dataset().remove_columns("label"), collator=collator, num_train_epochs=2)
{examine}
trainer.train()
""",
    "loop": "torch.manual_seed(1)\n"
    + tiny.loop_set_up().replace("{", "{{").replace("}", "}}")
    + "\n{examine}\n"
    + tiny.LOOP,
}


@pytest.mark.parametrize("kind", TRAIN)
def test_the_weights_are_the_same_to_the_bit_with_the_extension_on_and_off(device, kind):
    torch.use_deterministic_algorithms(True, warn_only=True)
    shell = tiny.notebook(TRAIN[kind].format(examine=""), device=device, extension=False)
    without = tiny.weights_of(shell.user_ns["model"])
    shell.must_run("%load_ext hfdoctor")
    shell.must_run(TRAIN[kind].format(examine="%hfdoctor"))
    assert shell.report().checked and tiny.same_weights(without, tiny.weights_of(shell.user_ns["model"]))


OWN_LOSS = """
class Weighted(tiny.Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        labels = inputs.pop("labels")
        return F.cross_entropy(model(**inputs).logits, labels)
"""
STEPS_OF_A_LOOP = """
model = tiny.classifier().to(DEVICE)
for batch in tiny.loader(tiny.dataset(4 * steps)):
    batch = batch.to(DEVICE)
    {}.backward()
"""
STREAM = "tiny.dataset().remove_columns('text').to_iterable_dataset()"
ADDED_SYNCS_A_STEP = {
    "tiny.trainer(tiny.classifier(), tiny.dataset(), max_steps=steps, gradient_accumulation_steps=2).train()": 0,
    f"tiny.trainer(tiny.classifier(), {STREAM}, max_steps=steps).train()": 0,
    OWN_LOSS + "tiny.trainer(tiny.classifier(), tiny.dataset(), Weighted, max_steps=steps).train()": 0,
    "tiny.gpt2().to(DEVICE).generate(torch.full((1, 4), 5).to(DEVICE), max_new_tokens=steps)": 0,
    STEPS_OF_A_LOOP.format("model(**batch).loss"): 1,
    STEPS_OF_A_LOOP.format("F.cross_entropy(model(batch.input_ids).logits, batch.labels)"): 2,
}


@pytest.mark.parametrize("device", ["simgpu"])  # Only it counts them.
def test_a_step_waits_for_the_device_only_in_a_hand_written_loop(device):
    shell = tiny.notebook(device=device, extension=False)

    def syncs(cell, steps):
        before = torch.simgpu.context.syncs
        shell.must_run(f"torch.manual_seed(0)\nsteps = {steps}\n{cell}")
        return torch.simgpu.context.syncs - before

    without = {cell: syncs(cell, 3) - syncs(cell, 2) for cell in ADDED_SYNCS_A_STEP}
    shell.must_run("%load_ext hfdoctor")
    added = [syncs(cell, 3) - syncs(cell, 2) - without[cell] for cell in ADDED_SYNCS_A_STEP]
    assert added == list(ADDED_SYNCS_A_STEP.values()), added
