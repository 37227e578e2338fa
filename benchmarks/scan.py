"""The dataset scan beside a bare `pyarrow.compute.min_max`, and its memory: `python -m benchmarks.scan`.

The large dataset takes 8 GB in the temporary folder.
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
from datasets import Dataset
from transformers import AutoTokenizer, BertConfig, BertModel

import hfdoctor
from benchmarks.usage import extra_megabytes

LENGTH, ROWS_PER_BATCH, VOCABULARY = 512, 1000, 30522


def memory_mapped(path, tokens):
    """With one bad id in its last row, so that the scan must also find the rows at fault."""
    ids = np.random.default_rng(0).integers(1000, VOCABULARY, ROWS_PER_BATCH * LENGTH, dtype=np.int32)
    offsets = np.arange(0, len(ids) + 1, LENGTH, dtype=np.int32)
    schema, batches = pa.schema({"input_ids": pa.list_(pa.int32())}), tokens // len(ids)
    with pa.ipc.new_stream(str(path), schema) as writer:
        for number in range(batches):
            ids[-1] = VOCABULARY if number == batches - 1 else ids[-1]
            writer.write_batch(pa.record_batch([pa.ListArray.from_arrays(offsets, ids)], schema))
    return Dataset.from_file(str(path))


def best_seconds(action):
    times = []
    for _ in range(3):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=200_000_000)
    tokens = parser.parse_args().tokens
    tokenizer = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    with torch.device("meta"):
        model = BertModel(BertConfig(num_hidden_layers=1))

    def examine(dataset):
        with contextlib.redirect_stderr(io.StringIO()):  # the progress bar
            report = hfdoctor.diagnose(model, tokenizer=tokenizer, dataset=dataset, full=True)
        assert report.splits[0].complete and report.findings[0].location.rows_at_fault == 1

    with tempfile.TemporaryDirectory() as folder:
        dataset = memory_mapped(Path(folder, "small.arrow"), tokens)
        bare = best_seconds(lambda: pc.min_max(pc.list_flatten(dataset.data.column("input_ids"))))
        print(f"{tokens:,} tokens: min_max reads {tokens / bare / 1e6:,.0f} million a second")
        for name, form in (("in order", dataset), ("shuffled", dataset.shuffle(0, keep_in_memory=True))):
            seconds = best_seconds(lambda form=form: examine(form))
            print(f"  the whole examination, {name}: {seconds:.2f} s, {bare / seconds:.2f} of that speed", flush=True)
        large = memory_mapped(Path(folder, "large.arrow"), 10 * tokens)
        for name, form in (("in order", large), ("shuffled", large.shuffle(0, keep_in_memory=True))):
            print(f"{10 * tokens:,} tokens, {name}: {extra_megabytes(lambda form=form: examine(form)):.0f} MB more")


if __name__ == "__main__":
    main()
