"""What only a browser can tell about the views, on reports built by hand."""

import os

import pytest

from tests.browser.lab import click, expect, open_view

pytestmark = [pytest.mark.browser, pytest.mark.any_stack]

VIEWS = ["Diagnosis", "Batch", "Configs", "Data", "Run", "Fixes"]
IMPORTS = (
    "from hfdoctor_nb.render.display import close_inspectors, show\n"
    "from tests.render.reports import *\n"
    "from tests.render.scripted import actions\n"
)
CELLS = [
    IMPORTS + "show(failed(), actions())",
    IMPORTS + "show(awkward(), actions())\ndisplay(awkward())",
    "close_inspectors()",
]
FAILED, AWKWARD, CLOSE = range(3)

# The lowest WCAG contrast ratio of any visible text against the colours stacked behind it.
LOWEST_CONTRAST = """root => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const brightness = colours => {
    for (const colour of ["#fff", ...colours]) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1) }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data]
      .map(v => v / 255).map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = node => node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
  const hasText = node => [...node.childNodes].some(child => child.nodeType === 3 && child.data.trim());
  return [...root.querySelectorAll("*")].filter(node => hasText(node) && node.checkVisibility()).map(node => {
    const ink = getComputedStyle(node)[node instanceof SVGElement ? "fill" : "color"];
    const ratio = brightness([...behind(node), ink]) / brightness(behind(node));
    return [Math.max(ratio, 1 / ratio), node.outerHTML.slice(0, 100)];
  }).sort((a, b) => a[0] - b[0])[0];
}"""


@pytest.fixture(scope="module")
def notebook(lab):
    with lab.notebook(CELLS) as opened:
        yield opened


@pytest.fixture
def inspector(notebook):
    notebook.run(FAILED)
    return notebook.inspector(FAILED)


def test_pointing_at_a_token_gives_its_values(inspector):
    open_view(inspector, "Batch")
    token = inspector.locator(".hfd-tokens mark").first
    token.hover()
    shown = token.evaluate("token => getComputedStyle(token, '::after').content")
    shown = shown.replace("attr(title)", token.get_attribute("title"))  # Firefox gives the rule, and not its result.
    assert "position 18 · id 50257 · label -100 · mask 0" in shown


@pytest.mark.parametrize("key", ["Space", "Enter"])
def test_it_works_from_the_keyboard(notebook, inspector, key):
    keyboard = notebook.page.keyboard
    inspector.get_by_role("button", name="Diagnosis").focus()
    keyboard.press("Tab")
    keyboard.press(key)
    expect(inspector.locator(".hfd-current")).to_have_text("Batch")
    inspector.get_by_title("Next row").focus()
    for row in (2, 3):
        keyboard.press(key)
        expect(inspector).to_contain_text(f"Batch row {row}")
    inspector.get_by_placeholder("row").focus()
    keyboard.type("40\n")
    expect(inspector.locator(".hfd-text")).to_have_text("This is train row 40.")


def test_a_fix_can_be_copied(notebook, inspector):
    click(inspector, "Copy")
    expect(inspector.get_by_role("button", name="Copied")).to_be_visible()
    if os.environ.get("HFDOCTOR_FIREFOX"):
        pytest.skip("Firefox lets no test read the clipboard")
    notebook.page.context.grant_permissions(["clipboard-read"])
    assert notebook.page.evaluate("navigator.clipboard.readText()") == "model.resize_token_embeddings(len(tokenizer))"


@pytest.mark.parametrize("theme", ["Dark", "Light"])
def test_all_text_has_enough_contrast(notebook, inspector, theme):
    notebook.set_theme(theme)
    for view in VIEWS:
        open_view(inspector, view)
        ratio, element = inspector.evaluate(LOWEST_CONTRAST)
        assert ratio >= 4.5, element


def test_no_view_spills_out_of_a_narrow_window(notebook, inspector):
    wide = notebook.page.viewport_size
    notebook.page.set_viewport_size({"width": 480, "height": 1400})
    try:
        for view in VIEWS:
            open_view(inspector, view)
            assert inspector.evaluate("root => root.scrollWidth <= root.clientWidth && root.clientWidth < 480"), view
    finally:
        notebook.page.set_viewport_size(wide)


def test_the_users_text_is_neither_run_nor_typeset_nor_fetched(lab, notebook):
    events = []
    notebook.page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    notebook.page.on("request", lambda request: request.url.startswith(lab.url) or events.append(request.url))
    cell = notebook.run(AWKWARD)
    inspector = notebook.inspector(AWKWARD)
    for view in VIEWS:
        open_view(inspector, view)
        expect(inspector).to_contain_text("<script>alert(1)</script>")
        assert cell.locator("mjx-container, script, img").count() == 0, view
    expect(cell.locator("h3").last).to_contain_text("$x$")
    assert events == []


def test_the_static_report_shows_only_when_the_widget_is_gone(notebook, inspector):
    titles = notebook.cell(FAILED).locator("h3:visible")
    expect(titles).to_have_count(1)
    notebook.run(CLOSE)
    expect(inspector).to_have_count(0)
    expect(titles).to_have_count(1)


def test_the_diagnosis_outlives_a_restart_and_a_reload(notebook, inspector):
    cell = notebook.cell(FAILED)
    open_view(inspector, "Configs")
    notebook.restart_kernel()
    expect(inspector).to_be_hidden()
    expect(cell.locator(".hfd-excerpt mark:visible")).to_contain_text("[PAD]")
    notebook.save_and_reload()
    expect(cell.locator(".hfd-excerpt mark:visible")).to_contain_text("[PAD]")
    cell.get_by_text("Batch", exact=True).click()
    expect(cell.locator(".hfd-tokens mark").first).to_be_visible()
