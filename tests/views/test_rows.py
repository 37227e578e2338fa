"""The rows at fault and the histograms, held against a plain count of the data."""

from collections import Counter

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hfdoctor
from hfdoctor_nb.examine import followups
from hfdoctor_nb.render.batch.marks import stops
from hfdoctor_nb.render.histograms import bar_chart
from hfdoctor_nb.render.table import lines_of
from hfdoctor_nb.session import session
from tests import tiny
from tests.views import scenes

pytestmark = [pytest.mark.isolated, pytest.mark.any_stack]
LABELS = st.lists(st.sampled_from([0, 1, 2, 0, 1, 2, -1, 3, -100]), min_size=3, max_size=30).map([0, 1, 2].__add__)
TOKENS = st.lists(st.sampled_from([5, 6, 7, 8, 9, 10, tiny.VOCABULARY, 99]), min_size=1, max_size=8)


def for_all(*strategies, and_for=None):
    """As `given`, for a test that is sent to a process of its own."""

    def decorate(check):
        def test():
            played = given(*strategies)(example(*and_for)(check) if and_for else check)
            settings(max_examples=8, derandomize=True, deadline=None, database=None)(played)()

        test.__name__ = test.__qualname__ = check.__name__
        return test

    return decorate


def looked_up(row, trainer, split="train"):
    return followups.dataset_row(session.latest, split, row, {"trainer": trainer})


@for_all(LABELS, LABELS, and_for=([0, 1, 2] * 20 + [-1] * 20 + [3] * 18, [0, 1, 2, 3, -1]))
def test_every_bad_label_of_every_split_is_listed_once_under_its_own_cause(train, held_out):
    report, splits = hfdoctor.diagnose(scenes.classifying(train, held_out)), {"train": train, "eval": held_out}
    bad = [
        (name, row, label) for name, labels in splits.items() for row, label in enumerate(labels) if label in (-1, 3)
    ]
    frame = report.to_dataframe().query("code == 'label-out-of-range'")
    assert sorted(map(tuple, frame[["split", "row", "value"]].values.tolist())) == sorted(bad)
    lines = [line for line in lines_of(report) if line.at_fault.code == "label-out-of-range"]
    assert all(("-1" in line.title) == (line.at_fault.value == -1) for line in lines)
    for view in report.splits:
        histogram, counts = view.histograms[1], Counter(label for label in splits[view.name] if label != -100)
        assert dict(zip(histogram.lows, histogram.counts, strict=True)) == counts
        outside = counts[-1] + counts[3]
        assert bar_chart(histogram).beyond_limit == (f"{outside} out of range" if outside else "")


@for_all(st.lists(TOKENS, min_size=2, max_size=10))
def test_each_bad_id_is_in_the_table_and_marked_in_its_row_and_its_batch(rows):
    report = hfdoctor.diagnose(trainer := scenes.on_tokens(rows))
    places = [[place for place, token in enumerate(row) if token >= tiny.VOCABULARY] for row in rows]
    lines = [line for line in lines_of(report) if line.at_fault.code == "token-out-of-range"]
    assert [(line.at_fault.row, line.at_fault.position, line.at_fault.value, line.offenders) for line in lines] == [
        (row, bad[0], rows[row][bad[0]], len(bad)) for row, bad in enumerate(places) if bad
    ]
    for batch in report.batches:
        assert [scenes.marked(batch, place) for place in range(len(batch.dataset_rows))] == [
            places[row] for row in batch.dataset_rows
        ]
    last = looked_up(len(rows) - 1, trainer)
    assert scenes.marked(last) == places[-1] and [stop.position for stop in stops(last)][:1] == places[-1][:1]


@for_all(st.lists(st.integers(3, 40), min_size=2, max_size=10))
def test_a_long_row_is_at_fault_in_every_position_that_overflows(lengths):
    report = hfdoctor.diagnose(trainer := scenes.on_tokens([[2, *[5] * (length - 2), 3] for length in lengths]))
    surplus = {row: length - scenes.CAPACITY for row, length in enumerate(lengths) if length > scenes.CAPACITY}
    assert {line.at_fault.row: line.offenders for line in lines_of(report) if line.is_too_long} == surplus
    assert bar_chart(report.splits[0].histograms[0]).beyond_limit == (f"{len(surplus)} too long" if surplus else "")
    for batch in (*report.batches, looked_up(0, trainer)):
        for place, row in enumerate(batch.dataset_rows):
            assert scenes.marked(batch, place) == list(range(scenes.CAPACITY, lengths[row]))


def test_dropping_the_unlabelled_rows_keeps_those_of_a_class_that_the_head_lacks():
    shell = tiny.notebook("from tests.views import scenes\ntrainer = scenes.classifying([0, 1, 2] * 9 + [-1, 3] * 5)")
    shell.must_run("%hfdoctor trainer")
    unlabelled = next(finding for finding in shell.report().findings if "-1" in finding.title)
    assert unlabelled.fixes[0].cost == "drops 5 of 37 train rows"
    shell.must_run(unlabelled.fixes[0].code)
    assert Counter(shell.user_ns["trainer"].train_dataset["label"]) == {0: 9, 1: 9, 2: 9, 3: 5}


def test_strays_on_both_sides_get_one_fix_that_works():
    fix = hfdoctor.diagnose(scenes.classifying([0, 1, 2] * 9 + [-1, 9])).fixes[0]
    assert fix.verified and fix.cost == "drops 2 of 29 train rows"


def test_a_row_is_marked_whole_where_no_position_is_to_blame():
    hfdoctor.diagnose(trainer := scenes.classifying([0, 1, 2] * 4, [0, 1, -1, 2, 0, 1]))
    blamed = [
        [value.offending for value in scenes.picture(looked_up(row, trainer, "eval")).row_values] for row in (1, 2)
    ]
    assert blamed == [[False], [True]]


def test_a_healthy_multiple_choice_set_has_nothing_out_of_range():
    (histogram,) = hfdoctor.diagnose(scenes.multiple_choice()).splits[0].histograms
    assert (histogram.measure, histogram.limit, bar_chart(histogram).beyond_limit) == ("label", 4, "")


@pytest.mark.parametrize("bad", [-1, 77, 10**6])
def test_a_few_bad_rows_among_many_classes_are_counted_exactly(bad):
    report = hfdoctor.diagnose(scenes.classifying([*range(77)] * 4 + [bad] * 3, classes=77))
    chart = bar_chart(report.splits[0].histograms[1])
    assert chart.beyond_limit == "3 out of range" and len(chart.bars) > 30
    assert [bar.tip for bar in chart.bars if bar.offending] == [f"label {bad}: 3"]


def test_rows_that_the_collator_cuts_are_not_called_too_long():
    def cutting(rows):
        return tiny.tokenizer().pad(
            [{**row, "input_ids": row["input_ids"][:8], "attention_mask": [1] * 8} for row in rows], return_tensors="pt"
        )

    trainer = scenes.on_tokens([[5] * 8] * 6 + [[5] * 30], collator=cutting)
    assert bar_chart(hfdoctor.diagnose(trainer).splits[0].histograms[0]).beyond_limit == ""


@pytest.mark.parametrize("change", ["%hfdoctor fix", "del data[0]", "data.reverse()"])
def test_a_report_knows_when_its_row_numbers_are_out_of_date(change):
    shell = tiny.notebook(
        "data = list(tiny.dataset(bad={13: -1}))\n"
        "trainer = tiny.trainer(tiny.classifier(), data, eval_dataset=tiny.dataset())",
        "%hfdoctor trainer",
    )
    old, names = session.latest, shell.user_ns
    assert not followups.data_has_changed(old, "train", names)
    shell.must_run(change)
    assert [followups.data_has_changed(old, split, names) for split in ("train", "eval")] == [True, False]
    view = followups.dataset_row(old, "train", 13, names)
    assert "as it is now" in view.title and not stops(view)
