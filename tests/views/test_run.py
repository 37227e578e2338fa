"""The Run view, held against the values that a run was given."""

import math
import re
from dataclasses import replace

import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from hfdoctor_nb.exhibits import Evaluation
from hfdoctor_nb.render import wording
from hfdoctor_nb.render.html import run_html
from hfdoctor_nb.render.run_charts import line_charts, shown_events
from hfdoctor_nb.report import Report
from hfdoctor_nb.watch.history import Run

pytestmark = pytest.mark.any_stack
LOSSES = st.lists(st.sampled_from([0.25, 0.5, 1.0, 7.5, math.nan]), min_size=1, max_size=150)
quickly = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def view_of(*attempts, evaluating_every=None):
    run = Run(model := nn.Module(), model, True, 0)
    for number, losses in enumerate(attempts):
        if number:
            run.restart(8 - number, (), ())
        for run.step, loss in enumerate(losses, 1):
            run.add_logs({"loss": loss, "grad_norm": 2 * loss}, run.step)
            if evaluating_every and run.step % evaluating_every == 0:
                run.add_logs({"eval_loss": 10 + run.step}, run.step)
    return run.view(None)


@quickly
@given(LOSSES)
def test_latest_is_the_last_value_whatever_it_is(losses):
    loss, norm = line_charts(view_of(losses))
    last = losses[-1]
    expected = ["NaN or infinite"] * 2 if math.isnan(last) else [wording.number(last), wording.number(2 * last)]
    assert [loss.latest, norm.latest] == expected


@quickly
@given(st.lists(LOSSES, min_size=1, max_size=3))
def test_pointing_anywhere_gives_the_values_of_the_steps_that_it_names(attempts):
    chart, named = line_charts(view_of(*attempts))[0], 0
    for reading in chart.readings:
        first, last, attempt, told = re.fullmatch(
            r"steps? (\d+)–?(\d*)(?: of attempt (\d))?: (.*)", reading.text
        ).groups()
        values = attempts[int(attempt or 1) - 1][int(first) - 1 : int(last or first)]
        finite = sorted({value for value in values if not math.isnan(value)})
        assert list(map(float, re.findall(r"[\d.]+", told))) == sorted({*finite[:1], *finite[-1:]})
        assert ("NaN" in told) == any(map(math.isnan, values))
        named += len(values)
    assert named == sum(map(len, attempts)) and sum(reading.width for reading in chart.readings) == pytest.approx(100)


def test_the_axis_and_a_chart_show_the_steps_falling_back():
    charts = {chart.title: chart for chart in line_charts(view_of([1.0] * 7, [1.0] * 6, [1.0] * 13))}
    assert [text for _, text in charts["Loss"].x_ticks] == ["1", "7 → 1", "6 → 1", "5", "10", "13"]
    assert charts["Step"].path.count("M") == 3
    assert "Step" not in [chart.title for chart in line_charts(view_of([1.0] * 7))]


def test_each_event_names_its_step_also_in_a_report_that_was_saved_without():
    run = view_of([1.0] * 7, [1.0, 1.0, math.nan, math.nan])
    text = " ".join(BeautifulSoup(run_html(Report(run=run)), "html.parser").text.split())
    assert "After step 7, out of memory" in text and "Step 3: the loss had become NaN" in text
    saved = replace(run, events=tuple(replace(event, step=None) for event in run.events))
    assert shown_events(saved) == shown_events(run)


def test_the_evaluation_loss_is_drawn_and_sets_the_scale():
    chart = line_charts(view_of([1.0] * 10, evaluating_every=4))[0]
    (curve,) = chart.evaluations
    assert (curve.latest, curve.dots.count("M")) == ("18 at step 8", 2)
    assert curve.path.endswith(" 5.0") and chart.readings[3].text == "step 4: 1, evaluation 14"


def test_each_of_several_evaluation_sets_has_its_curve():
    scores = (Evaluation(4, 4, {"near_loss": 0.5, "near_accuracy": 0.9, "far_loss": 2.0}),)
    chart = line_charts(replace(view_of([1.0] * 4), evaluations=scores))[0]
    assert [curve[:2] for curve in chart.evaluations] == [
        ("evaluation on near", "0.5 at step 4"),
        ("evaluation on far", "2 at step 4"),
    ]
