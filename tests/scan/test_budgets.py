"""How much an examination reads and holds. Time is a made-up clock, and memory is counted in rows."""

import math
import weakref
from types import SimpleNamespace

import pytest
import torch
from torch.utils.data import Dataset, IterableDataset

import hfdoctor
from hfdoctor_nb.isolation import parts
from hfdoctor_nb.scan import budget, fetching, sources
from hfdoctor_nb.subject.adapters import evaluation
from tests import tiny
from tests.views import scenes

pytestmark = pytest.mark.isolated
ROW_SECONDS = 0.5


def slow_clock():
    """Only reading a row moves it. Without a fork, the test sees every read."""
    clock = SimpleNamespace(now=0.0)
    parts.can_fork = lambda: False
    for module in (budget, fetching, sources, evaluation):
        module.time = SimpleNamespace(monotonic=lambda: clock.now)
    return clock


class Slow(Dataset):
    def __init__(self, clock, bad=None, seconds=ROW_SECONDS):
        self.clock, self.rows, self.seconds = clock, list(tiny.dataset(400, bad)), seconds

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, row):
        self.clock.now += self.seconds
        return self.rows[row]


class SlowStream(IterableDataset):
    def __init__(self, *arguments):
        self.rows = Slow(*arguments)

    def __iter__(self):
        return (self.rows[row] for row in range(len(self.rows)))


@pytest.mark.parametrize("kind", [Slow, SlowStream])
@pytest.mark.parametrize("batch_size", [4, 32])
@pytest.mark.parametrize("bad", [None, {5: -1}])
def test_one_budget_covers_both_splits_the_rehearsal_and_the_trial_of_a_fix(kind, batch_size, bad):
    clock = slow_clock()
    sizes = {"per_device_train_batch_size": batch_size, "per_device_eval_batch_size": batch_size, "max_steps": 5}
    trainer = tiny.trainer(tiny.classifier(), kind(clock, bad), eval_dataset=kind(clock), **sizes)
    trainer.compute_metrics = lambda predictions: {"rows": len(predictions.label_ids)}
    report = hfdoctor.diagnose(trainer)
    assert 5 < clock.now <= 10 + 2 * ROW_SECONDS
    assert [finding.location.dataset_rows for finding in report.problems] == ([(5,)] if bad else [])
    assert all(phrase.startswith("only ") for phrase in report.checked[:2]) and "--full" in str(report.skipped)
    assert not report.unsettled and not any(fix.verified for fix in report.fixes)


def test_a_split_that_cannot_be_finished_leaves_a_smaller_one_its_time():
    clock = slow_clock()
    held_out = torch.utils.data.Subset(Slow(clock, {299: -1}, 0.01), range(300))
    report = hfdoctor.diagnose(tiny.trainer(tiny.classifier(), Slow(clock, None, 0.05), eval_dataset=held_out))
    assert report.findings[0].location.dataset_rows == (299,)


def test_full_lifts_the_budget():
    trainer = tiny.trainer(tiny.classifier(), Slow(slow_clock(), {399: -1}))
    assert not hfdoctor.diagnose(trainer).problems
    assert hfdoctor.diagnose(trainer, full=True).findings[0].fixes[0].verified


def test_a_row_far_into_a_stream_is_replayed_without_reading_up_to_it_again():
    fetching.SLOW_SECONDS = math.inf
    clock = slow_clock()
    report = hfdoctor.diagnose(tiny.trainer(tiny.classifier(), SlowStream(clock, {300: -1}, 0.02), max_steps=5))
    assert report.findings[0].location.dataset_rows == (300,) and clock.now <= 10.1


@pytest.mark.parametrize("where", ["loss", "collator"])
def test_code_that_counts_on_a_whole_batch_raises_no_alarm_where_the_batch_was_cut_short(where):
    class Fixed(tiny.Trainer):
        def compute_loss(self, model, inputs, **options):
            return (model(**inputs).logits.view(32, 2) ** 2).mean()

    def of_one_size(rows):
        assert len(rows) in (1, 32)
        return tiny.DataCollatorWithPadding(tiny.tokenizer())(rows)

    own = {"kind": Fixed} if where == "loss" else {"collator": of_one_size}
    trainer = tiny.trainer(tiny.classifier(), Slow(slow_clock()), per_device_train_batch_size=32, **own)
    report = hfdoctor.diagnose(trainer)
    assert not report.problems and not report.unsettled


class Large(Dataset):
    """Images of 6 MB. It counts how many are alive at once."""

    def __init__(self):
        self.alive, self.most = weakref.WeakSet(), 0

    def __len__(self):
        return 64

    def __getitem__(self, row):
        self.alive.add(image := torch.full((3, 704, 704), row / 64))
        self.most = max(self.most, len(self.alive))
        return {"pixel_values": image, "labels": 2 if row == 50 else row % 2}


def test_large_rows_are_never_held_many_at_a_time():
    parts.can_fork, fetching.SLOW_SECONDS = lambda: False, math.inf
    trainer = scenes.on_images(scenes.images(1, side=704), batch_size=32)
    trainer.train_dataset = data = Large()
    report = hfdoctor.diagnose(trainer, full=True)
    assert report.findings[0].location.dataset_rows == (50,), report
    assert data.most <= 24, data.most
