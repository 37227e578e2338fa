"""The settings side by side, and the full configs behind a filter."""

from __future__ import annotations

from ipywidgets import Widget

from hfdoctor_nb.exhibits import Configs
from hfdoctor_nb.render.inspector.controls import Controls
from hfdoctor_nb.render.templating import render


def configs_view(controls: Controls, configs: Configs) -> Widget:
    def draw() -> None:
        query = box.value.strip().casefold()
        found = matching(configs, query)
        if found.sections:
            listing.value = str(render("configs", "sections", found, query, whole=True))
        else:
            listing.value = str(render("inspector", "quiet", "No name or value contains that."))

    parts = [controls.html(render("configs", "settings", configs))]
    if configs.sections:
        box = controls.text("Filter", "a name or a value, such as pad", draw, live=True)
        listing = controls.html()
        parts += [controls.bar(box), listing]
        draw()
    return controls.column(parts)


def _names(title: str) -> str:
    """A section is found as it is headed, and as Python spells it."""
    return f"{title} {title.replace(' ', '_')}".casefold()


def matching(configs: Configs, query: str) -> Configs:
    sections = {
        title: {
            name: value
            for name, value in entries.items()
            if query in f"{name} = {value}".casefold() or query in _names(title)
        }
        for title, entries in configs.sections.items()
    }
    return Configs(sections={title: entries for title, entries in sections.items() if entries})
