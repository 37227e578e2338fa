"""The widget in a real kernel, driven by the messages that a browser would send."""

import json

import pytest

from tests.render.front_end import WIDGET_MIME_TYPE, connected

VIEWS = ["Diagnosis", "Batch", "Configs", "Data", "Run", "Fixes"]


@pytest.fixture(scope="module")
def kernel():
    with connected() as front_end:
        front_end.run(
            "from hfdoctor_nb.render.display import close_inspectors, show\n"
            "from tests.render.reports import *\n"
            "from tests.render.scripted import actions, applied"
        )
        yield front_end


@pytest.fixture
def inspector(kernel):
    kernel.run("show(failed(), actions())")
    return kernel


def test_the_report_goes_out_as_text_and_html_before_the_widget(inspector):
    static, live = (output["data"] for output in inspector.outputs)
    assert "token-out-of-range: a token was added" in static["text/plain"]
    assert "<mark>" in static["text/html"]
    assert WIDGET_MIME_TYPE in live


def test_it_opens_on_the_cause_with_the_first_fix_at_hand(inspector):
    assert inspector.buttons == [*VIEWS, "Apply fix 1"]
    assert inspector.page.select_one("mark code").text == "[PAD]"


def test_the_batch_opens_on_the_offender_and_steps_between_offenders_and_rows(inspector):
    inspector.click("Batch")
    assert "Batch row 1 (train row 8)" in inspector.text
    assert "The soundtrack is lovely" in inspector.page.select_one(".hfd-text").text
    assert inspector.page.mark["title"].startswith("position 18 · id 50257 · label -100 · mask 0 · at fault")
    inspector.click("Next offender")
    assert "2 of 2 Batch row 3" in inspector.text
    inspector.click("Previous row")
    assert "Batch row 2" in inspector.text
    assert inspector.page.mark is None
    inspector.choose("", "Row 0 (train row 7)")
    inspector.click("Previous row")
    assert "Batch row 3" in inspector.text


def test_other_fields_batches_and_the_table_of_values(inspector):
    inspector.click("Batch")
    inspector.choose("Field", "attention_mask")
    assert "".join(under.text for under in inspector.page.select("sub")) == "1" * 18 + "0" * 5
    inspector.choose("As", "a table")
    assert inspector.page.select_one("tr.hfd-offending td").text == "18"
    inspector.choose("Batch", "Step 2")
    assert "train row 100" in inspector.text
    assert "Next offender ›" not in inspector.buttons


def test_any_dataset_row_can_be_opened_and_a_bad_number_is_explained(inspector):
    inspector.click("Batch")
    inspector.type("row", "forty")
    assert "Type the number of a dataset row" in inspector.text
    inspector.type("row", "9,999")
    assert "train has only 2,500 rows." in inspector.text
    inspector.type("row", "40")
    inspector.choose("Dataset", "eval")
    inspector.click("Go")
    assert inspector.page.select_one(".hfd-text").text == "This is eval row 40."
    assert not inspector.page.select("[role=alert]")


def test_the_configs_can_be_filtered(inspector):
    inspector.click("Configs")
    inspector.type("a name or a value, such as pad", "LEARNING")
    assert [each.text.strip() for each in inspector.page.select("details[open] .hfd-entries")] == [
        "learning_rate = 5e-05"
    ]
    inspector.type("a name or a value, such as pad", "no such thing")
    assert "No name or value contains that." in inspector.text


def test_a_row_at_fault_leads_from_the_data_to_its_tokens(inspector):
    inspector.click("Data")
    assert "longest allowed: 1024" in inspector.text
    inspector.click("Next rows ›")
    assert "11–20 of 28" in inspector.text
    assert "This is train row 30." in inspector.text
    inspector.choose("Row", "train row 30")
    inspector.click("See its tokens")
    assert inspector.page.select_one(".hfd-text").text == "This is train row 30."


def test_the_run_marks_its_restart_and_failure(inspector):
    inspector.click("Run")
    assert "Step 60, epoch 1.5" in inspector.text
    assert [mark["class"] for mark in inspector.page.svg.select("g:not(.reading)")] == [
        ["restart"],
        ["nan"],
        ["failure"],
    ]


def test_a_fix_shows_progress_and_is_applied_once_however_often_it_is_clicked(inspector):
    inspector.run("applied.clear()")
    inspector.click("Apply fix 1")
    assert any("Examining the model again" in update.get("value", "") for update in inspector.updates)
    assert "Applied: Give the model a row for each token. Still to put right: warning 2 eval rows" in inspector.text
    inspector.click("Fixes")
    inspector.click("Fix 1 applied")
    assert [label for label in inspector.buttons if "Apply" in label] == ["Apply fix 2", "Apply fix 4"]
    inspector.run("assert len(applied) == 1, applied")


def test_each_button_applies_its_own_fix(inspector):
    inspector.run("applied.clear()")
    inspector.click("Fixes")
    for button in ("Replay on the CPU", "Apply fix 1", "Apply fix 4"):
        inspector.click(button)
    assert "A second look found no problems" in inspector.text
    inspector.run("assert applied == ['Give the model a row for each token', 'Truncate the rows'], applied")


def test_a_fix_that_fails_says_why_and_can_be_tried_again(inspector):
    inspector.click("Fixes")
    inspector.click("Apply fix 2")
    assert inspector.page.select_one("[role=alert]").text == "The GPU is dead: restart the kernel <first>."
    assert "Apply fix 2" in inspector.buttons


def test_a_replay_reports_its_outcome_and_can_be_interrupted(inspector):
    inspector.click("Fixes")
    inspector.click("Replay on the device")
    assert "Stopped." in inspector.text
    inspector.click("Replay on the CPU")
    assert "Reproduced on the CPU, with the live weights, in 4.2 s." in inspector.text


def test_the_post_has_the_latest_replay_that_finished(inspector):
    inspector.click("Fixes")
    inspector.click("Write a forum post")
    assert "the live weights" not in inspector.page.select_one(".hfd-post pre").text
    inspector.click("Replay on the CPU")
    assert "with the live weights, in 4.2 s" in inspector.page.select_one(".hfd-post pre").text
    inspector.click("Replay on the device")
    inspector.click("Write a forum post")
    assert "with the live weights, in 4.2 s" in inspector.page.select_one(".hfd-post pre").text


def test_without_actions_only_the_forum_post_is_offered(kernel):
    kernel.run("show(failed())")
    kernel.click("Fixes")
    assert kernel.buttons == [*VIEWS, "Write a forum post"]
    kernel.click("Write a forum post")
    assert kernel.page.select_one(".hfd-post pre").text.startswith("## hfdoctor report")


def test_a_view_with_nothing_in_it_has_no_tab_and_a_bare_notice_has_no_widget(kernel):
    kernel.run("show(after_a_run())")
    assert kernel.buttons == ["Diagnosis", "Run", "Fixes"]
    kernel.run("show(Report(notices=('Restart the kernel.',)))")
    assert [set(output["data"]) for output in kernel.outputs] == [{"text/plain", "text/html"}]


def test_with_no_batch_recorded_a_dataset_row_can_still_be_opened(kernel):
    kernel.run("show(replace(failed(), batches=()), actions())")
    kernel.click("Batch")
    assert kernel.buttons == [*VIEWS, "Go"]
    kernel.type("row", "5")
    assert "This is train row 5." in kernel.text


def test_the_users_text_stays_text_in_every_view(kernel):
    kernel.run("show(awkward(), actions())")
    for view in VIEWS:
        kernel.click(view)
        assert not kernel.page.select("script, style, img, [role=alert]"), view
        assert "<script>alert(1)</script>" in kernel.text, view
        assert kernel.text.isprintable(), view


def test_a_large_batch_is_paged_and_adds_under_300_kb_to_the_notebook(kernel):
    kernel.run("close_inspectors(); show(large(64, 8192), actions())")
    outputs = kernel.outputs
    for view in (*VIEWS, "Batch"):
        kernel.click(view)
    assert "Positions 4016–4175 of 8192" in kernel.text
    kernel.click("Later positions")
    assert "Positions 4176–4335 of 8192" in kernel.text
    assert len(json.dumps([outputs, kernel.models], indent=1)) < 300_000


def test_old_inspectors_are_closed_and_let_go_of_their_reports(kernel):
    kernel.run("import gc, weakref\nreport = failed()\nshow(report, actions())\nold = weakref.ref(report)\ndel report")
    for view in VIEWS:
        kernel.click(view)
    first = kernel.root
    kernel.run("for _ in range(4): show(healthy())\ngc.collect()\nassert old() is None")
    assert first not in kernel.models
    kernel.run("close_inspectors()")
    assert kernel.models == {}


def test_the_report_is_still_shown_when_the_widget_cannot_be_built():
    with connected() as kernel:
        kernel.run(
            "import os, sys; sys.modules['ipywidgets'] = None; os.environ.pop('HFDOCTOR_DEBUG', None)\n"
            "from hfdoctor_nb.render.display import show; from tests.render.reports import failed\n"
            "show(failed())"
        )
        static, *apology = kernel.outputs
    assert "a token was added" in static["data"]["text/html"]
    assert "".join(part["text"] for part in apology).startswith("hfdoctor could not draw the inspector: ModuleNotFound")
