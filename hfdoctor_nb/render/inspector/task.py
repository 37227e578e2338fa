"""Runs a button's action, with its progress and then its outcome or error shown beside it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ipywidgets import Widget

from hfdoctor_nb.render.actions import Progress
from hfdoctor_nb.render.inspector.controls import error_html
from hfdoctor_nb.render.templating import render


def run_task(work: Callable[[Progress], str], opening: str, buttons: Sequence[Widget], status: Widget) -> bool:
    """`work` returns the HTML of its outcome. The result says whether it finished."""

    def progress(message: str) -> None:
        status.value = str(render("inspector", "progress", message))

    for button in buttons:
        button.disabled = True
    try:
        progress(opening)
        status.value = str(work(progress))
    except (Exception, KeyboardInterrupt) as error:
        status.value = error_html(error)
        return False
    finally:
        for button in buttons:
            button.disabled = False
    return True
