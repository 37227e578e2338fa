"""How long the inspector takes to open on a 64 x 8192 batch in JupyterLab, and what it adds to the notebook.

Run from the repository's root: python -m benchmarks.inspector
"""

from __future__ import annotations

import json
import statistics
import tempfile
from pathlib import Path

from tests.browser.lab import Notebook, open_view, running_lab

REPEATS = 5
VIEWS = ("Configs", "Data", "Run", "Fixes", "Batch")
SET_UP = """\
from transformers import Trainer  # as in any kernel that has a report to show
from hfdoctor_nb.render.display import close_inspectors, show
from tests.render.reports import large
from tests.render.scripted import actions
report = large(64, 8192)"""
SHOW = "close_inspectors()\nshow(report, actions())"
PRINT_STATE_SIZE = "import ipywidgets, json\nprint(len(json.dumps(ipywidgets.Widget.get_manager_state(), indent=1)))"

# Timed in the page, from the action to the first frame that holds the element. With no action, the clock runs on.
MILLISECONDS_UNTIL = """async ([action, selector]) => {
  const before = document.querySelector(selector);
  if (action) window.started = performance.now();
  if (action === "run") jupyterapp.commands.execute("notebook:run-cell");
  else if (action) [...document.querySelectorAll(".hfd-live button")].find(button => button.title === action).click();
  do await new Promise(requestAnimationFrame);
  while ([null, action && before].includes(document.querySelector(selector)));
  return performance.now() - started;
}"""
STEPS = {
    "run the cell, until the diagnosis can be read": ("run", ".hfd h3"),
    "run the cell, until the widget is live": (None, ".hfd-live h3"),
    "open the Batch view": ("Batch", ".hfd-live .hfd-tokens"),
    "step to the next row": ("Next row", ".hfd-live .hfd-tokens"),
}


def time_steps(notebook: Notebook) -> list[float]:
    notebook.select(1)
    return [notebook.page.evaluate(MILLISECONDS_UNTIL, step) for step in STEPS.values()]


def kilobytes_saved(notebook: Notebook) -> tuple[float, float]:
    """The cell's outputs, and the widgets' state once every view has been opened."""
    for view in VIEWS:
        open_view(notebook.inspector(1), view)
    outputs = notebook.page.evaluate("jupyterapp.shell.currentWidget.model.cells.get(1).toJSON().outputs")
    state = int(notebook.run(2).locator(".jp-OutputArea-output").inner_text())
    return len(json.dumps(outputs, indent=1)) / 1000, state / 1000


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        running_lab(Path(folder)) as lab,
        lab.notebook([SET_UP, SHOW, PRINT_STATE_SIZE]) as notebook,
    ):
        notebook.run(0)
        first, *later = (time_steps(notebook) for _ in range(1 + REPEATS))
        outputs, state = kilobytes_saved(notebook)
    print(f"{'':48}{'first in the kernel':>20}{f'median of {REPEATS} more':>20}")
    for name, cold, *warm in zip(STEPS, first, *later, strict=True):
        print(f"{name:48}{cold:17.0f} ms{statistics.median(warm):17.0f} ms")
    print(f"outputs {outputs:.0f} KB + widget state {state:.0f} KB = {outputs + state:.0f} KB")


if __name__ == "__main__":
    main()
