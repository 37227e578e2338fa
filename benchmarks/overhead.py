"""What watching and guarding add to a step: `python -m benchmarks.overhead [--device cuda]`.

Each loop is typed in a cell of a real shell, among 300 variables, and trains on batches of 32 x 512. Two processes run
it, with and without the extension. They take turns of a few steps on one core, so that a change in the machine's speed
hits both. The figure is the median difference in step time, which leaves out the few probed steps.
With tests/simgpu on PYTHONPATH and
`--device simgpu`, that device's downloads, which are simulated in Python, count as hfdoctor's time.
"""

import argparse
import copy
import functools
import gc
import itertools
import multiprocessing
import os
import statistics
import tempfile
import time
import timeit
import tracemalloc

import psutil
import torch
from IPython.core.interactiveshell import InteractiveShell
from torch import nn
from torch.utils.data import DataLoader
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

import hfdoctor
from hfdoctor_nb.watch import journal
from hfdoctor_nb.watch.copies import copies_of

ROWS, LENGTH, VOCABULARY, VARIABLES = 32, 512, 100, 300
TURN = 10  # steps
WARM_UP = 4  # turns, until the recorder is full and takes no new memory
IDS = torch.randint(VOCABULARY, (ROWS, LENGTH))
IDS[:, 0] = torch.arange(ROWS) % 2  # It is the label, so that the run learns, as a healthy one does.
BATCH = {
    "input_ids": IDS,
    "attention_mask": torch.ones(ROWS, LENGTH, dtype=torch.long),
    "labels": IDS[:, 0].clone(),
}
LOOP = """
for batch in loader:
    batch = {{name: values.to(device) for name, values in batch.items()}}
    {loss}.backward()
    optimizer.step()
    optimizer.zero_grad()
    tick()
"""
OUTSIDE = (
    'torch.nn.functional.cross_entropy(model(batch["input_ids"], batch["attention_mask"])["logits"], batch["labels"])'
)
CELLS = {
    "Trainer": "result = trainer.train()",
    "hand-written, the loss in the model": LOOP.format(loss='model(**batch)["loss"]'),
    "hand-written, the loss outside it": LOOP.format(loss=OUTSIDE),
}


class Small(nn.Module):
    """Its step is so short that the difference stands clear of the noise."""

    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(VOCABULARY, 2), nn.Linear(2, 2)

    def forward(self, input_ids, attention_mask, labels=None):
        logits = self.head(self.words(input_ids[:, 0]))
        return {"logits": logits} if labels is None else {"loss": nn.functional.cross_entropy(logits, labels)}


def bert():
    """The whole module tree of bert-base. Each layer works on one position, so that a step is quick on any device."""
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 2}
    model = BertForSequenceClassification(BertConfig(vocab_size=VOCABULARY, **sizes))

    def first_position(module, args, kwargs):
        return (args[0][:, :1],), {"attention_mask": kwargs["attention_mask"][:, :1]}

    model.bert.register_forward_pre_hook(first_position, with_kwargs=True)
    return model


MODELS = {"small": Small, "bert": bert}


def collate(rows):
    return {name: values.clone() for name, values in BATCH.items()}


def bare_milliseconds():
    """The least that any recorder with a guard must do: copy the batch, and find the range of its ids and labels."""

    def copy_and_check():
        copies = {name: values.numpy().copy() for name, values in BATCH.items()}
        return [(copies[name].min(), copies[name].max()) for name in ("input_ids", "labels")]

    return statistics.median(timeit.repeat(copy_and_check, number=20, repeat=5)) / 20 * 1000


def variables_for(model, device, steps, folder, tick):
    class Ticking(Trainer):
        def floating_point_ops(self, inputs):
            tick()
            return 0

    quiet = {"report_to": [], "disable_tqdm": True, "save_strategy": "no", "logging_strategy": "no"}
    plain = {"optim": "sgd", "learning_rate": 0.1, "max_grad_norm": 0, "remove_unused_columns": False}
    args = TrainingArguments(
        folder, per_device_train_batch_size=ROWS, num_train_epochs=1, use_cpu=device == "cpu", **quiet, **plain
    )
    data = range(ROWS * steps)
    trainer = Ticking(model.to(device), args, collate, data)
    trainer.callback_handler.callbacks.pop()  # It prints.
    clutter = itertools.cycle([1, "text", [1, 2, 3], {"rate": 0.1}, torch.zeros(4), collate])
    return {
        **{f"variable_{number}": next(clutter) for number in range(VARIABLES)},
        "torch": torch,
        "device": device,
        "model": model,
        "trainer": trainer,
        "loader": DataLoader(data, ROWS, collate_fn=collate),
        "optimizer": torch.optim.SGD(model.parameters(), lr=0.1),
        "tick": tick,
    }


def train_in_turns(line, options, watched):
    """Runs each cell. After every turn it sends the median step time, and waits to be told to go on."""
    torch.set_num_threads(1)
    shell, ticks = InteractiveShell.instance(), []

    def tick():
        ticks.append(time.perf_counter())
        if len(ticks) == TURN:
            line.send(1000 * statistics.median(later - earlier for earlier, later in itertools.pairwise(ticks)))
            ticks.clear()
            line.recv()

    if watched:
        shell.run_line_magic("load_ext", "hfdoctor")
    if options.guard_on_cpu:
        journal._runs_on_device = lambda known, tensors: True
    line.recv()
    for cell in CELLS.values():
        with tempfile.TemporaryDirectory() as folder:
            steps = TURN * (WARM_UP + options.turns)
            shell.user_ns.update(variables_for(MODELS[options.model](), options.device, steps, folder, tick))
            shell.run_cell(cell).raise_error()


def wait_for_first_look(trainers):
    """It would share their core. `benchmarks.runs` measures it."""
    for _ in range(100):
        time.sleep(0.3)
        looks = [child for trainer in trainers for child in psutil.Process(trainer.pid).children()]
        if not any(look.children() or look.status() == psutil.STATUS_RUNNING for look in looks):
            return


def report_times(options):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    context, lines = multiprocessing.get_context("spawn"), []
    for watched in (False, True):
        ours, theirs = context.Pipe()
        context.Process(target=train_in_turns, args=(theirs, options, watched), daemon=True).start()
        theirs.close()
        lines.append(ours)

    def turn_of(line):
        line.send(None)
        return line.recv()

    for name in CELLS:
        for line in lines * WARM_UP:
            turn_of(line)
        wait_for_first_look(context.active_children())
        turns = [(*map(turn_of, lines), bare_milliseconds()) for _ in range(options.turns)]
        plain, _, bare = map(statistics.median, zip(*turns, strict=True))
        added = statistics.median(watched - plain for plain, watched, _ in turns)
        low, ratio, high = statistics.quantiles((watched - plain) / bare for plain, watched, bare in turns)
        print(
            f"{name:36} adds {added:.3f} ms to {plain:.2f} ms: "
            f"{ratio:.1f} times the bare {bare:.3f} ms (quartiles {low:.1f} to {high:.1f})"
        )
    for child in context.active_children():
        child.terminate()
        child.join()


def report_memory(steps, device):
    """From a tenth of the way to the end: the whole process, and the Python objects made in hfdoctor."""
    model, marks = Small().to(device), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    tracemalloc.start()
    with hfdoctor.watch():
        for step, batch in enumerate(DataLoader(range(ROWS * steps), ROWS, collate_fn=collate), 1):
            logits = model(batch["input_ids"].to(device), None)["logits"]
            nn.functional.cross_entropy(logits, batch["labels"].to(device)).backward()
            optimizer.step()
            optimizer.zero_grad()
            if step in (steps // 10, steps):
                gc.collect()
                ours = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*hfdoctor_nb*")])
                marks.append((psutil.Process().memory_info().rss, sum(trace.size for trace in ours.traces)))
    process, objects = ((after - before) / 1e6 for before, after in zip(*marks, strict=True))
    print(f"over {steps:,} steps the process grew by {process:.2f} MB, hfdoctor's objects by {objects:.2f} MB")


def report_copying(device):
    """`deepcopy` of a model with many buffers, right after a validation pass."""

    def seconds():
        model = nn.Sequential(*(nn.BatchNorm1d(2) for _ in range(300))).to(device).eval()
        with torch.no_grad():
            model(torch.ones(4, 2).to(device))
            return timeit.timeit(lambda: copy.deepcopy(model), number=1)

    plain, watched = [], []
    for _ in range(7):
        plain.append(seconds())
        with hfdoctor.watch():
            watched.append(seconds())
    plain, watched = statistics.median(plain), statistics.median(watched)
    print(f"deepcopy of 300 BatchNorms after validation takes {watched:.3f} s, {watched / plain:.2f} times the plain")


def report_images():
    """The recorder's part alone, which is all that a batch of images adds to the figures above."""
    for rows in (8, 32, 64):
        images = torch.rand(rows, 3, 224, 224)
        calls = (functools.partial(copies_of, {"pixel_values": images}), images.sum)
        ours, bare = (100 * min(timeit.repeat(call, number=10, repeat=5)) for call in calls)
        print(f"recording {rows} images of 224 pixels takes {ours:.2f} ms, {ours / bare:.1f} times a sum of them")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--model", choices=MODELS, default="small")
    parser.add_argument("--guard-on-cpu", action="store_true", help="screen each batch as if it were on a GPU")
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--memory-steps", type=int, default=10_000)
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.turns:
        report_times(options)
        report_copying(options.device)
        report_images()
    if options.memory_steps:
        report_memory(options.memory_steps, options.device)


if __name__ == "__main__":
    main()
