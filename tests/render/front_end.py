"""A front end without a screen: it keeps the widgets of a real kernel up to date, and clicks and types in them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bs4 import BeautifulSoup
from jupyter_client.manager import start_new_kernel

WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"
PATIENCE_SECONDS = 180


class FrontEnd:
    def __init__(self, client) -> None:
        self._client = client
        self.models: dict[str, dict] = {}
        self.outputs: list[dict] = []  # of the last cell or click
        self.updates: list[dict] = []
        self.root = ""

    def run(self, code: str) -> None:
        self._follow(self._client.execute(code))

    def click(self, label: str) -> None:
        button = self._find("ButtonModel", label)
        self._send(button, {"method": "custom", "content": {"event": "click"}})

    def choose(self, label: str, option: str) -> None:
        dropdown = self._find("DropdownModel", label)
        self._set(dropdown, index=self.models[dropdown]["_options_labels"].index(option))

    def type(self, placeholder: str, text: str) -> None:
        self._set(self._find("TextModel", placeholder), value=text)

    @property
    def buttons(self) -> list[str]:
        """The labels of those that can be clicked."""
        visible = (self.models[model] for model in self._visible(self.root))
        return [
            each["description"] for each in visible if each["_model_name"] == "ButtonModel" and not each["disabled"]
        ]

    @property
    def page(self) -> BeautifulSoup:
        visible = (self.models[model] for model in self._visible(self.root))
        return BeautifulSoup(
            "".join(each["value"] for each in visible if each["_model_name"] == "HTMLModel"), "html.parser"
        )

    @property
    def text(self) -> str:
        return " ".join(self.page.text.split())

    def _visible(self, model: str) -> Iterator[str]:
        if "hfd-hidden" not in self.models[model]["_dom_classes"]:
            yield model
            for child in self.models[model].get("children", ()):
                yield from self._visible(child.removeprefix("IPY_MODEL_"))

    def _find(self, kind: str, label: str) -> str:
        for model in self._visible(self.root):
            state = self.models[model]
            if state["_model_name"] == kind and label in map(state.get, ("description", "tooltip", "placeholder")):
                return model
        raise LookupError(f"There is no visible {kind} called {label!r}")

    def _set(self, model: str, **state) -> None:
        self.models[model] |= state
        self._send(model, {"method": "update", "state": state, "buffer_paths": []})

    def _send(self, model: str, data: dict) -> None:
        message = self._client.session.msg("comm_msg", {"comm_id": model, "data": data})
        self._client.shell_channel.send(message)
        self._follow(message["header"]["msg_id"])

    def _follow(self, request: str) -> None:
        """Takes in what the kernel says until it has dealt with the request."""
        self.outputs, self.updates = [], []
        while True:
            message = self._client.get_iopub_msg(timeout=PATIENCE_SECONDS)
            kind, content = message["msg_type"], message["content"]
            if kind == "comm_open":
                self.models[content["comm_id"]] = content["data"]["state"]
            elif kind == "comm_msg" and content["data"]["method"] == "update":
                self.models[content["comm_id"]] |= content["data"]["state"]
                self.updates.append(content["data"]["state"])
            elif kind == "comm_close":
                del self.models[content["comm_id"]]
            elif kind == "error":
                raise AssertionError("\n".join(content["traceback"]))
            elif kind in ("display_data", "execute_result", "stream"):
                self.outputs.append(content)
                self.root = content.get("data", {}).get(WIDGET_MIME_TYPE, {}).get("model_id", self.root)
            elif content.get("execution_state") == "idle" and message["parent_header"].get("msg_id") == request:
                return


@contextmanager
def connected() -> Iterator[FrontEnd]:
    manager, client = start_new_kernel(startup_timeout=PATIENCE_SECONDS, cwd=str(Path(__file__).parents[2]))
    try:
        yield FrontEnd(client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
