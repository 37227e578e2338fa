"""The overlap check on a million rows, and what the look beside a run costs it: `python -m benchmarks.runs`."""

import contextlib
import io
import statistics
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import torch
from datasets import Dataset
from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

import hfdoctor
from benchmarks.usage import extra_megabytes
from hfdoctor_nb.session import session

ROWS, HELD_OUT, LEAKED, LENGTH, ROWS_PER_BATCH = 1_000_000, 100_000, 30_000, 128, 1000


def memory_mapped(path):
    draws, offsets = np.random.default_rng(0), np.arange(0, ROWS_PER_BATCH * LENGTH + 1, LENGTH, dtype=np.int32)
    schema = pa.schema({"input_ids": pa.list_(pa.int32()), "attention_mask": pa.list_(pa.int8()), "label": pa.int64()})
    with pa.ipc.new_stream(str(path), schema) as writer:
        for _ in range((ROWS + HELD_OUT) // ROWS_PER_BATCH):
            ids = draws.integers(1000, 30_000, offsets[-1], dtype=np.int32)
            lists = [pa.ListArray.from_arrays(offsets, values) for values in (ids, np.ones(len(ids), np.int8))]
            writer.write_batch(pa.record_batch([*lists, draws.integers(2, size=ROWS_PER_BATCH)], schema))
    return Dataset.from_file(str(path))


def trainer_for(folder, train, held_out, **settings):
    model = BertForSequenceClassification(BertConfig(hidden_size=128, num_attention_heads=2, num_hidden_layers=2))
    args = TrainingArguments(folder, report_to=[], disable_tqdm=True, save_strategy="no", **settings)
    tokenizer = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    return Trainer(model, args, train_dataset=train, eval_dataset=held_out, processing_class=tokenizer)


def best_seconds(action):
    return min(timeit.repeat(action, number=1, repeat=3))


def report_overlap(folder, data):
    trainer = trainer_for(folder, data.select(range(ROWS)), data.select(range(ROWS - LEAKED, ROWS - LEAKED + HELD_OUT)))

    def examine():
        with contextlib.redirect_stderr(io.StringIO()):  # the progress bar
            report = hfdoctor.diagnose(trainer)
        assert report.findings[0].location.rows_at_fault == LEAKED

    bare = best_seconds(lambda: pc.min_max(pc.list_flatten(data.data.column("input_ids"))))
    seconds, memory = best_seconds(examine), extra_megabytes(examine)
    print(
        f"a whole examination that finds the leak: {seconds:.1f} s, {seconds / bare:.0f} times min_max, {memory:.0f} MB"
    )


def report_start(folder, data):
    """The whole call with its verdict, for a run that is over before the look is and for one that outlasts it."""

    def timed(steps, watch):
        trainer = trainer_for(folder, data.select(range(20_000)), data.select(range(20_000, 22_000)), max_steps=steps)
        started, used = time.perf_counter(), sum(psutil.Process().cpu_times()[:4])
        with contextlib.redirect_stdout(io.StringIO()), watch():
            trainer.train()
        return time.perf_counter() - started, sum(psutil.Process().cpu_times()[:4]) - used

    for steps in (3, 30):
        turns = [(*timed(steps, contextlib.nullcontext), *timed(steps, hfdoctor.watch)) for _ in range(5)]
        plain, plain_cpu, watched, watched_cpu = map(statistics.median, zip(*turns, strict=True))
        print(f"{steps} steps: {watched:.2f} s against {plain:.2f} s, and {watched_cpu - plain_cpu:.2f} CPU s more")
    assert session.last_report is None


def main():
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        data = memory_mapped(Path(folder, "rows.arrow"))
        report_start(folder, data)
        report_overlap(folder, data)


if __name__ == "__main__":
    main()
