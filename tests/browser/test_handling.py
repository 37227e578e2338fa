"""What only a browser can tell about the views of real examinations, and about handling them."""

import pytest

from tests import tiny
from tests.browser.lab import click, expect, open_view

pytestmark = [pytest.mark.browser, pytest.mark.any_stack, pytest.mark.long]

SET_UP = "%load_ext hfdoctor\nimport math, transformers\nfrom tests import tiny\nfrom tests.views import scenes"
CELLS = {
    "labels": "trainer = scenes.classifying([0, 1, 2] * 9 + [-1] * 4, [0, 1, 2, -1, 0, 1])\n%hfdoctor trainer",
    "long row": "trainer = scenes.on_tokens([[2, 5, 3]] * 5 + [[2, *[5, 6, 7] * 80, 3]])\n%hfdoctor trainer",
    "far id": (
        "trainer = scenes.on_tokens([[2, 5, 3]] * 5 + [[5] * 300 + [99] + [6] * 99], model=tiny.classifier("
        "max_position_embeddings=512))\n%hfdoctor trainer"
    ),
    "images": (
        "pixels = scenes.images()\npixels[12, 0, 101, 7], pixels[13] = math.nan, 255\n"
        "trainer = scenes.on_images(pixels)\n%hfdoctor trainer"
    ),
    "packed": (
        "trainer = scenes.packed()\ntrainer.processing_class.chat_template = '{{ messages }} ' * 40 + 'the end'\n"
        "%hfdoctor trainer"
    ),
    "multi-label": "trainer = scenes.multi_label()\n%hfdoctor trainer",
    "run": "trainer = scenes.restarting()\ntrainer.train()",
}
SHADES = """images => Promise.all(images.map(async image => {
  await image.decode();
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  pen.drawImage(image, 0, 0);
  return [image.alt, pen.getImageData(0, 0, 1, 1).data[0]];
}))"""


@pytest.fixture(scope="module")
def notebook(lab):
    with lab.notebook([SET_UP, *CELLS.values()]) as opened:
        opened.run(0)
        yield opened


def opened_on(notebook, scene, view):
    notebook.run(index := 1 + list(CELLS).index(scene))
    open_view(inspector := notebook.inspector(index), view)
    return inspector


def style_of(element, name):
    return element.evaluate("(element, name) => getComputedStyle(element)[name]", name)


def test_a_bad_row_opens_on_its_offender_in_red_and_the_focus_follows(notebook):
    inspector = opened_on(notebook, "far id", "Data")
    expect(inspector.locator(".hfd-rows")).to_contain_text("holds 99 at position 300")
    for _ in range(2):
        open_view(inspector, "Data")
        inspector.get_by_role("button", name="See its tokens").press("Enter")
        offender = inspector.locator(".hfd-hover mark")
        expect(offender).to_have_attribute("title", "position 300 · id 99 · mask 1 · at fault")
        assert style_of(offender, "backgroundColor") == "rgb(209, 36, 47)"
        expect(inspector.get_by_role("button", name="Batch", exact=True)).to_be_focused()


def test_switching_to_the_table_keeps_the_place(notebook):
    inspector = opened_on(notebook, "far id", "Batch")
    form, first_position = inspector.get_by_label("As", exact=True), inspector.locator(".hfd-values td").first
    form.select_option("a table")
    expect(inspector.locator("tr.hfd-offending td").first).to_have_text("300")
    inspector.get_by_title("Later positions").click()
    expect(first_position).to_have_text("312")
    form.select_option("tokens")
    expect(inspector.locator(".hfd-status")).to_contain_text("Positions 312–399")
    form.select_option("a table")
    expect(first_position).to_have_text("312")


def test_a_long_row_counts_all_that_overflows(notebook):
    inspector = opened_on(notebook, "long row", "Data")
    expect(inspector.locator(".hfd-rows")).to_contain_text("226 tokens too long")
    click(inspector, "See its tokens")
    expect(inspector.locator(".hfd-legend")).to_contain_text("226 at fault")


def test_the_row_box_follows_the_split_and_answers_the_same_number_again(notebook):
    inspector = opened_on(notebook, "labels", "Batch")
    box, heading = inspector.get_by_placeholder("row"), inspector.locator(".hfd-row strong")
    box.fill("3")
    box.press("Enter")
    expect(heading).to_have_text("train row 3")
    inspector.get_by_label("Dataset").select_option("eval")
    box.press("Enter")
    expect(heading).to_have_text("eval row 3")
    expect(inspector.locator(".hfd-row mark")).to_contain_text("labels = -1")
    inspector.get_by_label("Batch", exact=True).select_option(index=0)
    expect(heading).to_contain_text("Batch row")
    box.press("Enter")
    expect(heading).to_have_text("eval row 3")


def test_dropdowns_and_the_row_box_show_that_they_have_the_focus(notebook):
    inspector = opened_on(notebook, "labels", "Batch")
    for control in (inspector.get_by_label("Dataset"), inspector.get_by_placeholder("row")):
        assert style_of(control, "outlineStyle") == "none"
        control.focus()
        assert (style_of(control, "outlineStyle"), style_of(control, "outlineWidth")) == ("solid", "2px")


def test_the_table_has_both_splits_and_its_text_stays_in_a_narrow_window(notebook):
    inspector, wide = opened_on(notebook, "labels", "Data"), notebook.page.viewport_size
    expect(inspector.locator(".hfd-rows td:first-child")).to_have_text(
        [*(f"train row {row}" for row in range(27, 31)), "eval row 3"]
    )
    notebook.page.set_viewport_size({"width": 480, "height": 1400})
    try:
        notebook.page.wait_for_function("frame => frame.clientWidth < 480", arg=inspector.element_handle())
        text, frame = inspector.locator(".hfd-wide").first.bounding_box(), inspector.bounding_box()
        assert text["width"] > 200 and text["x"] + text["width"] <= frame["x"] + frame["width"]
    finally:
        notebook.page.set_viewport_size(wide)


def test_after_a_fix_the_old_table_blames_no_row_of_the_new_data(notebook):
    inspector = opened_on(notebook, "labels", "Diagnosis")
    click(inspector, "Apply fix 1")
    expect(inspector).to_contain_text("A second look")
    open_view(inspector, "Data")
    expect(inspector).to_contain_text("The eval data has changed since this report")
    expect(inspector.locator(".hfd-wide").last).to_have_text(tiny.texts()[3])
    click(inspector, "See its tokens")
    expect(inspector.get_by_role("alert")).to_contain_text("row numbers are out of date")


def test_each_image_is_its_own_rows_and_the_nan_is_marked(notebook):
    inspector = opened_on(notebook, "images", "Batch")
    expect(inspector.locator("figure.hfd-offending")).to_contain_text("row 12, at fault")
    expect(inspector).to_contain_text("-1 to 255 1 NaN or infinite in row 12")
    shades = dict(inspector.locator("img").evaluate_all(SHADES))
    assert shades == {f"Row {row}": 255 if row == 13 else 17 * row for row in range(8, 16)}


def test_packed_rows_each_begin_a_line(notebook):
    inspector = opened_on(notebook, "packed", "Batch")
    expect(inspector.locator(".hfd-begins")).to_have_text([f"train row {row}" for row in range(4)])
    assert len({token.bounding_box()["x"] for token in inspector.locator(".hfd-begins + *").all()}) == 1
    expect(inspector.locator(".hfd-tokens .padding")).to_have_count(0)


def test_multi_label_targets_are_not_under_the_tokens(notebook):
    inspector = opened_on(notebook, "multi-label", "Batch")
    expect(inspector.locator(".hfd-row")).to_contain_text("class 0 (joy) and 2 (anger)")
    expect(inspector.locator(".hfd-tokens sub")).to_have_count(0)


def test_a_long_value_opens(notebook):
    inspector = opened_on(notebook, "packed", "Configs")
    inspector.get_by_label("Filter").fill("chat_template")
    expect(inspector.locator(".hfd-entries")).to_have_count(1)
    expect(whole := inspector.locator(".hfd-entries pre")).to_be_hidden()
    inspector.locator(".hfd-entries summary").click()
    expect(whole).to_be_visible()
    expect(whole).to_contain_text("the end")


def test_a_curve_tells_its_values_and_the_axis_shows_the_restart(notebook):
    inspector = opened_on(notebook, "run", "Run")
    chart = inspector.locator("figure").first
    expect(chart).to_contain_text("5 → 1")
    expect(chart.locator(".reading text:visible")).to_have_count(0)
    chart.locator(".reading rect").nth(3).hover()
    expect(chart.locator(".reading text:visible")).to_contain_text(["step 4 of attempt 1: 0."])
    expect(chart.locator(".reading text:visible")).to_contain_text(["evaluation 0."])
    assert chart.locator("path.evaluation").first.bounding_box()["width"] > 100


def test_the_static_copy_keeps_its_proportions_and_its_meaning_in_an_untrusted_notebook(lab):
    cell = "from tests.render.reports import failed\nfailed()"
    with lab.notebook([cell]) as notebook:
        output = notebook.run(0)
        output.get_by_text("Batch", exact=True).click()
        assert output.locator(".hfd-map").bounding_box()["height"] == 4 * 14
        saved = notebook.page.evaluate("jupyterapp.shell.currentWidget.model.cells.get(0).toJSON().outputs")
    with lab.notebook([cell], outputs=saved) as notebook:
        output = notebook.cell(0)
        output.get_by_text("Batch", exact=True).click()
        assert output.locator("style").count() == 0
        lines = [style_of(output.locator(f".{role}").first, "textDecorationLine") for role in ("trained", "ignored")]
        assert lines == ["underline", "line-through"]
