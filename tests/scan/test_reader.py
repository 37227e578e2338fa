import itertools
import random

import numpy as np
import pytest
import torch
from datasets import Dataset, load_from_disk
from hypothesis import given, settings
from hypothesis import strategies as st

from hfdoctor_nb.scan import sources
from hfdoctor_nb.scan.budget import Budget
from hfdoctor_nb.scan.reader import Reader
from hfdoctor_nb.subject.splits import Split
from tests import tiny


def reader_of(dataset, seconds=60):
    return Reader(Split("train", dataset, list), Budget(seconds))


ROWS = st.lists(st.lists(st.sampled_from([-100, -1, 0, 3, 9, 10]), max_size=5), min_size=1, max_size=30)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(ROWS.filter(any), st.integers(0, 99), st.sampled_from(["plain", "shuffled", "selected", "list"]))
def test_a_scan_agrees_with_reading_every_row_in_python(rows, seed, form):
    dataset = Dataset.from_dict({"labels": rows})
    if form == "shuffled":
        dataset = dataset.shuffle(seed)
    elif form == "selected":  # with repeats and gaps
        dataset = dataset.select(random.Random(seed).choices(range(len(rows)), k=len(rows)))
    rows = [row["labels"] for row in dataset]
    reader = reader_of(list(dataset) if form == "list" else dataset)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "BYTES_PER_CHUNK", 64)
        patch.setattr(sources, "ROWS_PER_CHUNK", 7)
        found = reader.rows_outside(reader.stored_place("labels"), 0, 10, -100)
        summary = reader.survey.columns["labels"]
    assert found.listed == tuple(number for number, row in enumerate(rows) if {-1, 10} & set(row))
    assert summary.all_ignored.listed == tuple(number for number, row in enumerate(rows) if set(row) == {-100})
    assert summary.longest[0][0] == len(rows[summary.longest[0][1]]) == max(map(len, rows))
    if real := [value for row in rows for value in row if value != -100]:
        assert summary.highest[0] == max(real) and max(real) in rows[summary.highest[1]]


def test_a_memory_mapped_dataset_with_nulls_and_nans_is_read(tmp_path):
    Dataset.from_dict({"x": [1.0, None, float("nan"), 2.0], "y": [[1], [None, 2], None, [3]]}).save_to_disk(
        str(tmp_path)
    )
    columns = reader_of(load_from_disk(str(tmp_path)).filter(lambda row: row["x"] != 1.0)).survey.columns
    assert (columns["x"].missing.listed, columns["x"].non_finite.listed, columns["y"].missing.listed) == (
        (0,),
        (1,),
        (0, 1),
    )


def test_every_row_at_fault_is_counted_beyond_the_cap_on_the_list():
    reader = reader_of(Dataset.from_dict({"label": np.full(25_000, 5)}))
    found = reader.rows_outside(reader.stored_place("label"), 0, 2, None)
    assert (found.count, len(found.listed)) == (25_000, 10_000)


class Endless(torch.utils.data.IterableDataset):
    def __iter__(self):
        return ({"input_ids": [2, 5, 3], "attention_mask": [1, 1, 1], "label": 0} for _ in itertools.count())


@pytest.mark.isolated
def test_an_endless_dataset_is_cut_short_and_the_report_says_so():
    import hfdoctor
    from hfdoctor_nb.examine import triggers

    triggers.SCAN_SECONDS = 0.5
    report = hfdoctor.diagnose(tiny.trainer(tiny.classifier(), Endless(), max_steps=1))
    assert report.checked[0].startswith("only ") and not report.splits[0].complete and "--full" in report.skipped[0]


class Wrapping(torch.utils.data.IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        yield from self.rows


@pytest.mark.isolated
def test_a_one_shot_iterator_is_never_consumed():
    import hfdoctor

    rows = iter(tiny.dataset())
    reports = [
        hfdoctor.diagnose(tiny.classifier(), dataset=rows),
        hfdoctor.diagnose(tiny.trainer(tiny.classifier(), Wrapping(rows), max_steps=1)),
    ]
    assert len(list(rows)) == 24 and all("only once" in report.skipped[0] for report in reports)


class Augmenting(torch.utils.data.Dataset):
    def __init__(self):
        self.rows, self.generator, self.reads = list(tiny.dataset()), np.random.default_rng(0), 0

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, row):
        self.reads += 1
        self.generator.random(), random.random(), np.random.rand(), torch.rand(1)
        return self.rows[row]


@pytest.mark.isolated
def test_an_examination_leaves_the_random_state_the_data_and_the_model_as_they_were():
    import hfdoctor

    def popping(rows):
        labels = torch.tensor([row.pop("label") for row in rows])
        return {**tiny.tokenizer().pad(rows, return_tensors="pt"), "labels": labels}

    data, model = Augmenting(), tiny.classifier().eval()
    data.rows[3]["label"] = 2
    trainer = tiny.trainer(model, data, collator=popping)

    def state():
        generators = (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
            data.generator.bit_generator.state,
        )
        return repr(
            (generators, data.reads, data.rows, vars(model.config), model, model.training, vars(trainer).keys())
        )

    before, weights = state(), tiny.weights_of(model)
    assert hfdoctor.diagnose(trainer).findings[0].fixes[0].verified
    assert state() == before and tiny.same_weights(weights, tiny.weights_of(model))
    assert all(parameter.grad is None for parameter in model.parameters())
