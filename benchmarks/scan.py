"""A Trainer's whole examination, fix included, beside a bare `pyarrow.compute.min_max`: `python -m benchmarks.scan`.

The large dataset takes 10 GB in the temporary folder.
"""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

import hfdoctor
from benchmarks.usage import cpu_seconds, extra_megabytes

LENGTH, ROWS_PER_BATCH, VOCABULARY = 512, 1000, 30522


def memory_mapped(path, tokens):
    """With one bad id in its last row, so that the scan must also find the rows at fault."""
    ids = np.random.default_rng(0).integers(1000, VOCABULARY, ROWS_PER_BATCH * LENGTH, dtype=np.int32)
    offsets = np.arange(0, len(ids) + 1, LENGTH, dtype=np.int32)
    mask, labels = pa.ListArray.from_arrays(offsets, np.ones_like(ids, np.int8)), np.arange(ROWS_PER_BATCH) % 2
    schema = pa.schema({"input_ids": pa.list_(pa.int32()), "attention_mask": mask.type, "label": pa.int64()})
    batches = max(1, tokens // len(ids))
    with pa.ipc.new_stream(str(path), schema) as writer:
        for number in range(batches):
            ids[-1] = VOCABULARY if number == batches - 1 else ids[-1]
            writer.write_batch(pa.record_batch([pa.ListArray.from_arrays(offsets, ids), mask, labels], schema))
    return Dataset.from_file(str(path))


def least_cpu_seconds(action):
    times = []
    for _ in range(5):
        started = cpu_seconds()
        action()
        times.append(cpu_seconds() - started)
    return min(times)


def trainer_for(dataset, folder):
    model = BertForSequenceClassification(BertConfig(hidden_size=24, intermediate_size=24, num_hidden_layers=1))
    return Trainer(model, TrainingArguments(folder, report_to=[]), train_dataset=dataset)


def examine(trainer):
    with contextlib.redirect_stderr(io.StringIO()):  # the progress bar
        report = hfdoctor.diagnose(trainer)
    assert report.splits[0].complete and report.findings[0].location.rows_at_fault == 1
    # A dropped row is never called verified while its cause is unknown, so the fix is tried on a bad label too.
    return report


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=[1_000_000, 205_000_000, 2_050_000_000])
    for tokens in parser.parse_args().tokens:
        with tempfile.TemporaryDirectory() as folder:
            dataset = memory_mapped(Path(folder, "data.arrow"), tokens)
            ids = dataset.data.column("input_ids")
            bare = least_cpu_seconds(lambda ids=ids: pc.min_max(pc.list_flatten(ids)))
            print(f"{tokens:,} tokens: min_max takes {bare:.3f} CPU s")
            for name, form in (("in order", dataset), ("shuffled", dataset.shuffle(0, keep_in_memory=True))):
                trainer = trainer_for(form, folder)
                seconds = least_cpu_seconds(lambda trainer=trainer: examine(trainer))
                memory = extra_megabytes(lambda trainer=trainer: examine(trainer))
                print(f"  {name}: {seconds:.2f} CPU s, {bare / seconds:.3f} of that speed, {memory:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
