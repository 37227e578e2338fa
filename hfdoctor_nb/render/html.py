"""The report as static HTML. It needs no script, kernel or network, and still reads where styles are stripped."""

from __future__ import annotations

from hfdoctor_nb.render.templating import render
from hfdoctor_nb.report import Report


def to_html(report: Report) -> str:
    """A fragment for a notebook's output."""
    return str(render("report", "fragment", report))


def to_page(report: Report) -> str:
    """A whole document."""
    return str(render("report", "page", report))
