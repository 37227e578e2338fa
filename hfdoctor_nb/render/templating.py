"""Fills the HTML templates. Every value is escaped, and made printable, on its way in."""

from __future__ import annotations

import functools
import re
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup, escape

from hfdoctor_nb.render import printable, wording
from hfdoctor_nb.wording import listing

_MATHS_DELIMITER = re.compile(r"[$\\]")


def render(template: str, macro: str, *arguments: Any, **options: Any) -> Markup:
    """Calls a macro of `templates/<template>.html`."""
    return Markup(getattr(_environment().get_template(f"{template}.html").module, macro)(*arguments, **options))


@functools.cache
def stylesheet(name: str) -> Markup:
    css = (resources.files(__package__) / "templates" / f"{name}.css").read_text(encoding="utf-8")
    # Each report carries its own copy into the notebook, so comments and indentation are left behind.
    return Markup(" ".join(re.sub(r"/\*.*?\*/", "", css, flags=re.DOTALL).split()))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_made_printable,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # Folding constants takes longer than it ever saves here.
    )
    environment.globals.update(wording=wording, printable=printable, stylesheet=stylesheet, listing=listing)
    environment.filters.update(prose=_prose, line=printable.line, number=wording.number)
    return environment


def _made_printable(value: Any) -> Any:
    return printable.block(value, len(value) + 1) if type(value) is str else value


def _prose(text: str) -> Markup:
    """A sentence with its `backticks` as code."""
    return Markup().join(
        Markup("<code>{}</code>").format(stretch) if is_code else _without_maths(stretch)
        for stretch, is_code in wording.split_code(printable.block(text, 4_000))
    )


def _without_maths(text: str) -> Markup:
    # MathJax does not look across tags. This holds even where a site strips the classes that tell it to keep out.
    return Markup(_MATHS_DELIMITER.sub(r"<span>\g<0></span>", str(escape(text))))
