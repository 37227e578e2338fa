"""Batches on their way to and from a device, and a device that must not be read at all."""

import pytest
import torch

from tests import tiny

MOVING_COLLATOR = """
pad = tiny.DataCollatorWithPadding(tiny.tokenizer())
def collate(rows):
    return {name: values.to(DEVICE, non_blocking=True) for name, values in pad(rows).items()}
model, data = tiny.classifier().to(DEVICE), tiny.dataset(bad={13: 2}).remove_columns("text")
"""
RUNS = {
    "trainer": (
        "trainer = tiny.trainer(model, data, collator=collate, dataloader_pin_memory=False)",
        "trainer.train()",
    ),
    "loop": (
        "loader = torch.utils.data.DataLoader(data, batch_size=4, shuffle=True, collate_fn=collate)",
        "for batch in loader:\n    model(**batch).loss.backward()",
    ),
}


@pytest.mark.parametrize("run", RUNS)
def test_a_collator_that_moves_its_batch_keeps_the_datasets_rows(device, run):
    set_up, train = RUNS[run]
    shell = tiny.notebook(MOVING_COLLATOR, set_up, device=device)

    def assert_blames_row_13(trigger):
        location, report = shell.problems()[0]["location"], shell.report()
        assert (report.trigger, location["dataset_row"], location["dataset_rows"]) == (trigger, 13, [13]), report
        assert "all 24 train rows" in report.checked and not report.skipped, report

    shell.must_run("%hfdoctor")
    assert_blames_row_13("examination")
    shell.must_fail(train, "BatchError")
    assert_blames_row_13("guard")
    shell.must_run("%hfdoctor guard off")
    shell.must_fail(train)
    assert tiny.is_dead(device)
    assert_blames_row_13("error")


def test_a_download_waits_for_every_copy_with_one_sync_for_each_device(device):
    from hfdoctor_nb.subject.devices import download

    places = [device] * 3
    if device == "simgpu":
        torch.simgpu.plug_in(2)
        places = ["simgpu:0", "simgpu:1", "simgpu:1", "simgpu:0", "simgpu:0"]
    originals = [torch.arange(5) + number for number in range(len(places))]
    copies = download([values.to(place) for values, place in zip(originals, places, strict=True)])
    assert all(map(torch.equal, copies, originals)), copies
    assert device != "simgpu" or [context.syncs for context in torch.simgpu.contexts] == [1, 1]


def test_a_dead_gpu_that_will_not_say_whether_it_captures_a_graph_breaks_no_hook(monkeypatch):
    """Real CUDA does so, and the simulated device is never asked."""
    from hfdoctor_nb.subject.devices import can_read_now

    def refuse():
        raise RuntimeError("CUDA error: device-side assert triggered")

    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", refuse)
    assert can_read_now(torch.device("cuda"))


# The batch is made on the device, so its copies are downloads, and so is that of the model's own `remap`.
MADE_ON_THE_DEVICE = """
class Remapping(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.words = torch.nn.Embedding(9, 4)
        self.register_buffer("remap", torch.tensor([0, 1, 2, 11]))
    def forward(self, ids, scale):
        return self.words(self.remap[ids]) * scale
model = Remapping().to(DEVICE)
"""
CALL = "model(torch.tensor([[0, 1, {last}]]).to(DEVICE), torch.full((4,), 0.5).to(DEVICE)).sum().item()"


def test_the_recorded_values_are_those_that_the_device_held(device):
    shell = tiny.notebook("%hfdoctor guard off", MADE_ON_THE_DEVICE, CALL.format(last=2), device=device)
    shell.must_fail(CALL.format(last=3))
    location, report = shell.problems()[0]["location"], shell.report()
    assert tiny.is_dead(device) and report.replay.on == "weightless", report
    assert (location["module"], location["value"], location["position"]) == ("words", 11, 2), report
    assert [(field.name, field.low, field.high) for field in report.batches[0].fields] == [
        ("ids", 0, 3),
        ("scale", 0.5, 0.5),
    ]


LAZY_RUNS = {
    "trainer": "trainer = tiny.trainer(tiny.classifier(), tiny.dataset())\ntrainer.train()",
    "suspect": "model = tiny.classifier().to(DEVICE)\n"
    "model.bert.embeddings.word_embeddings.register_forward_pre_hook(lambda module, args: args[0].clamp(max=16))\n"
    "model(torch.tensor([[2, 500]]).to(DEVICE))",
    "loop": tiny.loop_set_up() + tiny.LOOP,
    "sampling": "tiny.gpt2().to(DEVICE).generate(torch.full((1, 4), 5).to(DEVICE), max_new_tokens=3, do_sample=True)",
    "own loss": "logits = model(torch.tensor([[2, 5]]).to(DEVICE)).logits\n"
    "F.binary_cross_entropy(logits.sigmoid(), torch.ones(1, 2).to(DEVICE)).backward()",
    "moving collator": MOVING_COLLATOR.replace("bad={13: 2}", "") + "\n".join(RUNS["loop"]),
}


@pytest.mark.parametrize("device", ["simgpu"])  # Only it counts what is read.
def test_nothing_is_read_from_a_lazy_device(device):
    from hfdoctor_nb.subject import devices

    devices._LAZY += (device,)  # It stands in for XLA.
    shell, context = tiny.notebook(device=device, extension=False), torch.simgpu.context

    def reads(cell):
        syncs, size = context.syncs, context.bytes_to_host
        shell.must_run("torch.manual_seed(0)\n" + cell)
        return context.syncs - syncs, context.bytes_to_host - size

    without = {name: reads(cell) for name, cell in LAZY_RUNS.items()}
    shell.must_run("%load_ext hfdoctor")
    watched = {name: reads(cell) for name, cell in LAZY_RUNS.items()}
    assert watched == without, (watched, without)
    shell.must_run(tiny.BAD_TRAINER)
    assert reads("%hfdoctor") == (0, 0) and shell.problems()[0]["location"]["dataset_rows"] == [13]
