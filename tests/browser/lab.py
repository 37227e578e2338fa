"""Starts a private JupyterLab and drives it in headless Chromium, for the tests and for scripts/screenshots.py."""

from __future__ import annotations

import importlib.util
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import nbformat
import psutil

REPOSITORY = Path(__file__).parents[2]
PATIENCE_SECONDS = 120
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    # Keeps cells that are out of sight in the page.
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}


def missing_tools() -> list[str]:
    missing = [name for name in ("playwright", "jupyterlab") if importlib.util.find_spec(name) is None]
    return missing if shutil.which("chromium") else [*missing, "chromium on PATH"]


def expect(locator):
    """Playwright's `expect`, imported late so that the tests can be collected, and skipped, without Playwright."""
    from playwright import sync_api

    return sync_api.expect(locator)


def click(inspector, label: str) -> None:
    inspector.get_by_role("button", name=label, exact=True).click()


def open_view(inspector, name: str) -> None:
    click(inspector, name)
    expect(inspector.locator(".hfd-current")).to_have_text(name)


class Notebook:
    """An open notebook. `page` is its Playwright page."""

    def __init__(self, page) -> None:
        self.page = page
        self.wait_for_kernel()

    def wait_for_kernel(self) -> None:
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.connectionStatus === 'connected'")
        self.page.evaluate(f"{kernel}.requestKernelInfo().then(() => null)")

    def command(self, name: str, **arguments) -> None:
        self.page.evaluate("async ([n, a]) => { await jupyterapp.commands.execute(n, a) }", [name, arguments])

    def cell(self, index: int):
        return self.page.locator(".jp-Notebook .jp-CodeCell").nth(index)

    def select(self, index: int) -> None:
        self.page.evaluate("index => { jupyterapp.shell.currentWidget.content.activeCellIndex = index }", index)

    def run(self, index: int):
        """Runs a cell to its end and returns it."""
        self.select(index)
        self.command("notebook:run-cell")
        return self.cell(index)

    def inspector(self, index: int):
        """The live widget under a cell, once it is drawn."""
        inspector = self.cell(index).locator(".hfd-live")
        inspector.locator(".hfd-current").wait_for()
        return inspector

    def restart_kernel(self) -> None:
        self.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        self.wait_for_kernel()

    def save_and_reload(self) -> None:
        self.page.evaluate("() => jupyterapp.shell.currentWidget.context.save()")
        self.page.reload()
        self.wait_for_kernel()

    def set_theme(self, theme: str) -> None:
        """`theme` is "Light" or "Dark"."""
        self.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        self.page.locator(f"body[data-jp-theme-name='JupyterLab {theme}']").wait_for(state="attached")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")


class Lab:
    def __init__(self, browser, folder: Path, url: str, token: str) -> None:
        self._browser, self._folder, self.url, self._token = browser, folder, url, token

    @contextmanager
    def notebook(
        self, cells: Sequence[str], width: int = 1200, height: int = 1400, scale: int = 1, outputs: Sequence[dict] = ()
    ) -> Iterator[Notebook]:
        """`outputs` are put under the first cell. Nothing signs them, so the notebook is untrusted."""
        name = secrets.token_hex(4)
        document = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        document.cells[0].outputs = nbformat.from_dict(list(outputs))
        document.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(document, self._folder / f"{name}.ipynb")
        context = self._browser.new_context(viewport={"width": width, "height": height}, device_scale_factor=scale)
        try:
            page = context.new_page()
            page.set_default_timeout(PATIENCE_SECONDS * 1000)
            page.goto(f"{self.url}lab/workspaces/{name}/tree/{name}.ipynb?token={self._token}")
            notebook = Notebook(page)
            page.evaluate("() => jupyterapp.shell.collapseLeft()")
            yield notebook
            page.evaluate("() => jupyterapp.serviceManager.sessions.shutdownAll()")
        finally:
            context.close()


@contextmanager
def running_lab(folder: Path) -> Iterator[Lab]:
    """A JupyterLab on this interpreter, whose notebooks, settings and state all lie in `folder`."""
    from playwright import sync_api

    sync_api.expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    token = secrets.token_hex(16)
    with _server(folder, token) as url, sync_api.sync_playwright() as playwright:
        yield Lab(_browser(playwright), folder, url, token)


def _browser(playwright):
    if firefox := os.environ.get("HFDOCTOR_FIREFOX"):  # That channel drives an ordinary build.
        return playwright.firefox.launch(channel="moz-firefox", executable_path=firefox)
    return playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def _server(folder: Path, token: str) -> Iterator[str]:
    for plugin, settings in SETTINGS.items():
        path = folder / "jupyter_config_dir/lab/user-settings" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    (page_config := folder / "jupyter_config_dir/labconfig/page_config.json").parent.mkdir()
    page_config.write_text(json.dumps({"exposeAppInBrowser": True}))  # JupyterLab 3 loses the flag.
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(folder / name.lower()) for name in homes}
    environment |= {"JUPYTER_TOKEN": token, "PYTHONPATH": str(REPOSITORY)}
    python = os.environ.get("HFDOCTOR_LAB_PYTHON", sys.executable)
    command = [python, "-m", "jupyterlab", "--no-browser", "--allow-root", "--expose-app-in-browser"]
    command += ["--ip=127.0.0.1", "--port=0", "--LabApp.extension_manager=readonly"]
    log = folder / "server.log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output) as server,
    ):
        try:
            yield _address(server, folder / "jupyter_runtime_dir", log)
        finally:
            _stop(server)


def _stop(server: subprocess.Popen) -> None:
    """JupyterLab can hang in its own shutdown, so it and its kernels are killed if they linger."""
    family = (
        [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
        if server.poll() is None
        else []
    )
    server.terminate()
    for process in psutil.wait_procs(family, timeout=10)[1]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _address(server: subprocess.Popen, runtime: Path, log: Path) -> str:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if "is running at" in log.read_text():
            return json.loads((runtime / f"jpserver-{server.pid}.json").read_text())["url"]
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
