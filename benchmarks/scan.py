"""A Trainer's whole examination, fix included, beside a bare `pyarrow.compute.min_max`: `python -m benchmarks.scan`.

`--tokens 2050000000` takes 10 GB in the temporary folder. Then come large rows, and slow ones.
"""

import argparse
import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import transformers
from datasets import Dataset
from transformers import Trainer, TrainingArguments

import hfdoctor
from benchmarks.usage import cpu_seconds, extra_megabytes

LENGTH, ROWS_PER_BATCH, VOCABULARY = 512, 1000, 30522
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def memory_mapped(path, tokens, fault=None):
    """The fault is in one row near the end. A bad label gets a fix that is tried, which reads the data again."""
    draws = np.random.default_rng(tokens)
    offsets = np.arange(0, ROWS_PER_BATCH * LENGTH + 1, LENGTH, dtype=np.int32)
    mask = pa.ListArray.from_arrays(offsets, np.ones(offsets[-1], np.int8))
    schema = pa.schema({"input_ids": pa.list_(pa.int32()), "attention_mask": mask.type, "label": pa.int64()})
    with pa.ipc.new_stream(str(path), schema) as writer:
        for left in reversed(range(max(1, tokens // offsets[-1]))):
            ids, labels = draws.integers(1000, VOCABULARY, offsets[-1], np.int32), np.arange(ROWS_PER_BATCH) % 2
            ids[9000] = VOCABULARY if fault == "id" and not left else ids[9000]
            labels[17] = -1 if fault == "label" and not left else labels[17]
            writer.write_batch(pa.record_batch([pa.ListArray.from_arrays(offsets, ids), mask, labels], schema))
    return Dataset.from_file(str(path))


def least_cpu_seconds(action):
    times = []
    for _ in range(5):
        started = cpu_seconds()
        action()
        times.append(cpu_seconds() - started)
    return min(times)


def examine(trainer, full=False):
    with contextlib.redirect_stderr(io.StringIO()):  # the progress bar
        return hfdoctor.diagnose(trainer, full=full)


def classifier():
    return transformers.BertForSequenceClassification(transformers.BertConfig(**SIZES))


def report_speed(tokens, fault, folder):
    dataset = memory_mapped(Path(folder, f"{fault}.arrow"), tokens, fault)
    held_out = memory_mapped(Path(folder, "eval.arrow"), 2 * LENGTH * ROWS_PER_BATCH + 1)
    bare = least_cpu_seconds(lambda: pc.min_max(pc.list_flatten(dataset.data.column("input_ids"))))
    print(f"{tokens:,} tokens with one bad {fault}: min_max takes {bare:.3f} CPU s")
    forms = {
        "in order": (dataset, None),
        "shuffled": (dataset.shuffle(0, keep_in_memory=True), None),
        "with an eval split": (dataset, held_out),
    }
    for name, splits in forms.items():
        trainer = Trainer(classifier(), TrainingArguments(folder, report_to=[]), None, *splits)
        seconds = least_cpu_seconds(lambda trainer=trainer: examine(trainer))
        memory, report = extra_megabytes(lambda trainer=trainer: examine(trainer)), hfdoctor.last_report()
        assert report.splits[0].complete and report.findings[0].location.rows_at_fault == 1
        assert report.fixes[0].verified == (fault == "label"), report
        print(f"  {name}: {seconds:.2f} CPU s, {bare / seconds:.3f} of that speed, {memory:.0f} MB", flush=True)


class Made(torch.utils.data.Dataset):
    """Its rows are made as they are read. Row 5 has no label."""

    def __init__(self, size, make):
        self.size, self.make = size, make

    def __len__(self):
        return self.size

    def __getitem__(self, row):
        return {**self.make(), "labels": -1 if row == 5 else row % 2}


def trainer_on(model, size, make, batch_size, folder):
    sizes = {"per_device_train_batch_size": batch_size, "per_device_eval_batch_size": batch_size}
    arguments = TrainingArguments(folder, report_to=[], **sizes)
    return Trainer(model, arguments, None, Made(size, make), Made(size, make), compute_metrics=lambda scores: {})


def report_large_rows(folder):
    pictures = transformers.ViTConfig(image_size=704, patch_size=64, **SIZES)
    sounds = transformers.Wav2Vec2Config(conv_dim=[16] * 7, num_conv_pos_embedding_groups=2, **SIZES)
    kinds = {
        "images of 704 pixels": (transformers.ViTForImageClassification(pictures), "pixel_values", (3, 704, 704)),
        "30 s of sound": (transformers.Wav2Vec2ForSequenceClassification(sounds), "input_values", (480_000,)),
    }
    for name, (model, field, shape) in kinds.items():
        for batch_size in (2, 8, 32):
            trainer = trainer_on(model, 300, lambda f=field, s=shape: {f: torch.rand(s)}, batch_size, folder)
            memory, batch = extra_megabytes(lambda t=trainer: examine(t)), 4e-6 * batch_size * np.prod(shape)
            assert hfdoctor.last_report().findings[0].location.dataset_rows == (5,)
            print(f"{name}, batches of {batch_size}: {memory:.0f} MB, of {256 + 2 * batch:.0f} allowed", flush=True)


def report_slow_rows(folder):
    def make():
        time.sleep(0.5)
        return {"input_ids": torch.randint(VOCABULARY, (32,))}

    trainer, started = trainer_on(classifier(), 1000, make, 8, folder), time.monotonic()
    assert examine(trainer).findings[0].location.dataset_rows == (5,)
    print(f"rows that take 0.5 s: the examination takes {time.monotonic() - started:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="*", default=[1_000_000, 205_000_000])
    for tokens in parser.parse_args().tokens:
        for fault in ("id", "label"):
            with tempfile.TemporaryDirectory() as folder:
                report_speed(tokens, fault, folder)
    with tempfile.TemporaryDirectory() as folder:
        report_large_rows(folder)
        report_slow_rows(folder)


if __name__ == "__main__":
    main()
