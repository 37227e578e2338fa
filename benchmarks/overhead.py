"""What watching and guarding cost for each step: `python -m benchmarks.overhead [--device cuda]`.

It times hfdoctor's own code, at every point where torch or the Trainer enters it, for a 32 x 512 batch. Without a GPU,
put tests/simgpu on PYTHONPATH; the time of that device's own ops, which run in Python, is then left out.
"""

import argparse
import gc
import itertools
import statistics
import tempfile
import time
import tracemalloc

import psutil
import torch
from torch.utils.data import DataLoader
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

import hfdoctor
from hfdoctor_nb.watch import twins
from hfdoctor_nb.watch.patches import Patches

ROWS, LENGTH = 32, 512
GPU_STEP_MS = 30
WARM_UP = 40  # steps, until the recorder is full and takes no new memory


class Stopwatch:
    """Every entry into hfdoctor goes through `Patches.safely`."""

    def __init__(self):
        self.seconds, self._depth = 0.0, 0
        Patches.safely = self._timed(Patches.safely, 1)

    def leave_out(self, module, name):
        setattr(module, name, self._timed(getattr(module, name), -1))

    def _timed(self, function, sign):
        def timed(*args, **kwargs):
            counts = sign < 0 or not self._depth
            self._depth += 1
            started = time.thread_time()
            try:
                return function(*args, **kwargs)
            finally:
                self._depth -= 1
                self.seconds += sign * (time.thread_time() - started) * counts

        return timed


def model_of(layers):
    """BERT's whole module tree. Each layer works on one position, so that a step is quick on any device."""
    sizes = {"hidden_size": 2, "num_attention_heads": 1, "intermediate_size": 2}
    model = BertForSequenceClassification(BertConfig(num_hidden_layers=layers, vocab_size=100, **sizes))

    def first_position(module, args, kwargs):
        return (args[0][:, :1],), {"attention_mask": kwargs["attention_mask"][:, :1]}

    model.bert.register_forward_pre_hook(first_position, with_kwargs=True)
    return model


def batches(steps):
    """Ready-made, so that collating takes no time."""
    ids = torch.randint(100, (ROWS, LENGTH))
    batch = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": torch.randint(2, (ROWS,))}
    return range(ROWS * steps), lambda rows: {name: values.clone() for name, values in batch.items()}


def under_trainer(layers, steps, device, each_step):
    data, collate = batches(steps)

    class Counting(Trainer):
        def floating_point_ops(self, inputs):
            each_step()
            return 0

    quiet = {"report_to": [], "disable_tqdm": True, "save_strategy": "no", "logging_strategy": "no"}
    with tempfile.TemporaryDirectory() as folder:
        args = TrainingArguments(
            folder, per_device_train_batch_size=ROWS, num_train_epochs=1, remove_unused_columns=False, **quiet
        )
        trainer = Counting(model_of(layers), args, collate, data)
        trainer.callback_handler.callbacks.pop()  # It prints.
        trainer.train()


def in_own_loop(layers, steps, device, each_step, loss_outside=False):
    data, collate = batches(steps)
    model = model_of(layers).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
    for batch in DataLoader(data, ROWS, collate_fn=collate):
        batch = {name: values.to(device) for name, values in batch.items()}
        if loss_outside:
            logits = model(batch["input_ids"], batch["attention_mask"]).logits
            torch.nn.functional.cross_entropy(logits, batch["labels"]).backward()
        else:
            model(**batch).loss.backward()
        optimizer.step()
        each_step()


def with_own_loss(*args):
    in_own_loop(*args, loss_outside=True)


def milliseconds(stopwatch, run, layers, steps, device):
    marks = []
    with hfdoctor.watch():
        run(layers, steps, device, lambda: marks.append(stopwatch.seconds))
    return 1000 * statistics.median(later - earlier for earlier, later in itertools.pairwise(marks[WARM_UP:]))


def memory_growth(steps, device):
    """Megabytes from a tenth of the way to the end: of the whole process, and of Python objects made in hfdoctor."""
    taken, marks = [0], []

    def each_step():
        taken[0] += 1
        if taken[0] in (steps // 10, steps):
            gc.collect()
            ours = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*hfdoctor_nb*")])
            marks.append((psutil.Process().memory_info().rss, sum(trace.size for trace in ours.traces)))

    data, collate = batches(steps)
    model = torch.nn.EmbeddingBag(100, 2).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
    tracemalloc.start()
    with hfdoctor.watch():
        for batch in DataLoader(data, ROWS, collate_fn=collate):
            logits = model(batch["input_ids"].to(device))
            torch.nn.functional.cross_entropy(logits, batch["labels"].to(device)).backward()
            optimizer.step()
            each_step()
    return [(after - before) / 1e6 for before, after in zip(*marks, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "simgpu")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--memory-steps", type=int, default=10_000)
    options = parser.parse_args()
    stopwatch = Stopwatch()
    if options.device == "simgpu":
        stopwatch.leave_out(twins, "download")
    for run in (under_trainer, in_own_loop, with_own_loss) if options.steps else ():
        for layers in (1, 24):
            cost = milliseconds(stopwatch, run, layers, options.steps, options.device)
            print(
                f"{run.__name__:14} {layers:2} layers  {cost:.3f} ms a step, {cost / GPU_STEP_MS:.2%} of "
                f"{GPU_STEP_MS} ms"
            )
    if options.memory_steps:
        process, ours = memory_growth(options.memory_steps, options.device)
        print(
            f"over {options.memory_steps:,} steps the process grew by {process:.2f} MB, hfdoctor's objects by "
            f"{ours:.2f} MB"
        )


if __name__ == "__main__":
    main()
