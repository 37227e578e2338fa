"""Every fix, the replay buttons and the report for a forum."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Literal

from ipywidgets import Widget

from hfdoctor_nb.render import wording
from hfdoctor_nb.render.actions import Actions, Progress
from hfdoctor_nb.render.inspector.controls import Controls
from hfdoctor_nb.render.inspector.fix_cards import FixCards
from hfdoctor_nb.render.inspector.task import run_task
from hfdoctor_nb.render.markdown import to_markdown
from hfdoctor_nb.render.templating import render
from hfdoctor_nb.report import Report

Place = Literal["cpu", "device"]

_PLACES: dict[Place, str] = {"cpu": "the CPU", "device": "the device"}


def fixes_view(controls: Controls, report: Report, actions: Actions, cards: FixCards) -> Widget:
    parts = []
    for finding, fixes in wording.numbered_findings(report):
        if fixes:
            parts.append(controls.html(render("inspector", "finding_heading", finding)))
            parts += [cards.card(number, fix) for number, fix in fixes]
    if not parts:
        absent = "There is nothing to fix." if wording.is_healthy(report) else "hfdoctor has no fix to offer."
        parts.append(controls.html(render("inspector", "quiet", absent)))
    if actions.replay is not None:
        parts += _replay_controls(controls, actions.replay, cards)
    return controls.column([*parts, *_post_controls(controls, report)], "hfd-prose")


def _replay_controls(controls: Controls, replay: Callable[[Place, Progress], Report], cards: FixCards) -> list[Widget]:
    def start(on: Place) -> None:
        def work(progress: Progress) -> str:
            return render("inspector", "outcome", cards.follow(replay(on, progress)), after_fix=False)

        run_task(work, f"Replaying on {_PLACES[on]}…", buttons, status)

    buttons = [controls.button(f"Replay on {name}", functools.partial(start, on)) for on, name in _PLACES.items()]
    status = controls.html()
    heading = controls.html(render("inspector", "heading", "Run the batch again, in a fresh process"))
    return [heading, controls.bar(*buttons), status]


def _post_controls(controls: Controls, report: Report) -> list[Widget]:
    def write() -> None:
        post.value = str(render("inspector", "post", to_markdown(report)))

    post = controls.html()
    heading = controls.html(render("inspector", "heading", "Ask for help"))
    return [heading, controls.bar(controls.button("Write a forum post", write)), post]
