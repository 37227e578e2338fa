"""Shows a report in whatever front end is there."""

from __future__ import annotations

from IPython import get_ipython
from IPython.display import display

from hfdoctor_nb.render.actions import Actions
from hfdoctor_nb.render.text import to_text
from hfdoctor_nb.report import Report


def show(report: Report, actions: Actions | None = None) -> None:
    if getattr(get_ipython(), "kernel", None) is None:
        print(to_text(report))
        return
    from hfdoctor_nb.render.html import to_html

    display({"text/plain": to_text(report), "text/html": to_html(report)}, raw=True)
