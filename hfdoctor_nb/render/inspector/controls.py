"""Makes the inspector's widgets, and keeps them so that they can all be closed.

Only the core widgets that work in every front end are used: Tab, Accordion and Output break in Colab.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ipywidgets
from ipywidgets import Widget

from hfdoctor_nb import internals
from hfdoctor_nb.errors import message_of
from hfdoctor_nb.render import printable
from hfdoctor_nb.render.templating import render


class Controls:
    def __init__(self) -> None:
        # Left alone, each widget would open, and save in the notebook, a layout and a style of its own.
        self._layout = ipywidgets.Layout()
        self._styles: dict[type, Widget] = {}
        self._widgets: list[Widget] = []
        self._is_updating = False
        self.alert = self.html()

    def html(self, content: str = "", *classes: str) -> Widget:
        return self._make(ipywidgets.HTML, classes, value=str(content))

    def column(self, children: Sequence[Widget], *classes: str) -> Widget:
        return self._make(ipywidgets.VBox, classes, children=tuple(children))

    def bar(self, *children: Widget, kind: str = "hfd-bar") -> Widget:
        """A row that wraps in a narrow window."""
        return self._make(ipywidgets.HBox, (kind,), children=children)

    def group(self, *children: Widget) -> Widget:
        """Controls that stay together in a bar."""
        return self.bar(*children, kind="hfd-group")

    def button(self, label: str, on_click: Callable[[], None], *classes: str, tip: str = "") -> Widget:
        button = self._make(ipywidgets.Button, classes, description=label, tooltip=tip or label)
        # A second click can be on its way before the first has disabled the button.
        button.on_click(lambda _: None if button.disabled else self._respond(on_click))
        return button

    def dropdown(self, label: str, options: Sequence[str], on_choice: Callable[[int], None] | None = None) -> Widget:
        """A dropdown whose value is the index of its choice."""
        dropdown = self._make(ipywidgets.Dropdown, (), description=label, options=_numbered(options))
        if on_choice is not None:
            dropdown.observe(lambda change: self._respond(lambda: on_choice(change["new"])), "value")
        return dropdown

    def choose(self, dropdown: Widget, index: int, options: Sequence[str] | None = None) -> None:
        """Sets a dropdown without its callback taking that for the user's choice."""
        with self._updating():
            if options is not None and tuple(dropdown.options) != _numbered(options):
                dropdown.options = _numbered(options)
            if dropdown.options:
                dropdown.value = index

    def text(self, label: str, placeholder: str, on_change: Callable[[], None], *classes: str, live: bool) -> Widget:
        """A box that reports each keystroke if `live`, and otherwise its value on Enter."""
        text = self._make(ipywidgets.Text, classes, description=label, placeholder=placeholder, continuous_update=live)
        text.observe(lambda _: self._respond(on_change), "value")
        if not live:  # Enter on the same value changes nothing, and comes only as this message.
            text.on_msg(
                lambda _, content, buffers: self._respond(on_change) if content.get("event") == "submit" else None
            )
        return text

    def close(self) -> None:
        for widget in (*reversed(self._widgets), *self._styles.values(), self._layout):
            widget.close()
        self._widgets.clear()

    def _make(self, kind: Any, classes: Sequence[str], **traits: Any) -> Widget:
        if (style := kind.class_traits().get("style")) is not None:
            if style.klass not in self._styles:
                self._styles[style.klass] = style.klass()
            traits["style"] = self._styles[style.klass]
        self._widgets.append(kind(layout=self._layout, **{internals.WIDGET_CLASSES: tuple(classes), **traits}))
        return self._widgets[-1]

    def _respond(self, callback: Callable[[], None]) -> None:
        """Runs a callback. Front ends bury its exception in a log, so it is shown in the widget instead."""
        if self._is_updating:
            return
        self.alert.value = ""
        try:
            callback()
        except Exception as error:
            self.alert.value = error_html(error)

    @contextmanager
    def _updating(self) -> Iterator[None]:
        self._is_updating = True
        try:
            yield
        finally:
            self._is_updating = False


def error_html(error: BaseException) -> str:
    message = "Stopped." if isinstance(error, KeyboardInterrupt) else message_of(error) or type(error).__name__
    return str(render("inspector", "error", message))


def set_class(widget: Widget, name: str, present: bool) -> None:
    if present:
        widget.add_class(name)
    else:
        widget.remove_class(name)


def set_visible(widget: Widget, visible: bool) -> None:
    set_class(widget, "hfd-hidden", not visible)


def _numbered(options: Sequence[str]) -> tuple[tuple[str, int], ...]:
    """Labels with their indices. Front ends tell options apart by label, so a repeated one gets a number."""
    labels: dict[str, int] = {}
    for index, option in enumerate(options):
        label = printable.line(option, 70)
        labels[f"{label} ({index + 1})" if label in labels else label] = index
    return tuple(labels.items())
