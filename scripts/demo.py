"""Plays the tour's cells that are tagged `demo` in an IPython shell: a failure, its diagnosis, the fix and a run."""

from __future__ import annotations

import json
import os
import sys
import textwrap
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

TOUR = Path(__file__).resolve().parents[1] / "example_notebooks" / "tour.ipynb"
# The libraries' advice and progress bars would bury the story. The user's own settings win.
QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_DATASETS_DISABLE_PROGRESS_BARS": "1", "TQDM_DISABLE": "1"}


def demo_cells() -> list[tuple[str, bool]]:
    """Each cell's source, and whether it is meant to fail."""
    cells = json.loads(TOUR.read_text(encoding="utf-8"))["cells"]
    tagged = (("".join(cell["source"]), cell["metadata"].get("tags", ())) for cell in cells)
    return [(source, "raises-exception" in tags) for source, tags in tagged if "demo" in tags]


def main() -> int:
    os.environ.update({**QUIET, **os.environ})
    config = Config({"HistoryManager": {"enabled": False}, "InteractiveShell": {"xmode": "Minimal"}})
    if not sys.stdout.isatty():
        config.InteractiveShell.colors = "nocolor"
    shell = InteractiveShell.instance(config=config)
    print("Fine-tuning distilgpt2 with a common mistake. The first run downloads the model (350 MB).")
    for source, is_meant_to_fail in demo_cells():
        prompt = f"In [{shell.execution_count}]: "
        print(f"\n{prompt}{textwrap.indent(source, ' ' * len(prompt)).lstrip()}\n", flush=True)
        if shell.run_cell(source, store_history=True).success == is_meant_to_fail:
            print("\nThe demo stops here: that cell did not go as it should have.", file=sys.stderr)
            return 1
    print("\nTo open the same as a notebook, with the inspector:\n\n    ./run notebook")
    return 0


if __name__ == "__main__":
    sys.exit(main())
