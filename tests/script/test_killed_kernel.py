"""A report outlives the kernel that made it."""

import os
import signal

import nbformat
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient

from tests.script.launching import PROGRAMS, SECONDS, environment


def test_the_last_report_opens_in_a_new_kernel(tmp_path):
    options = {"cwd": str(tmp_path), "env": environment(tmp_path, IPYTHONDIR=str(tmp_path))}
    manager, client = start_new_kernel(startup_timeout=SECONDS, **options)
    try:
        for cell in ("%load_ext hfdoctor", "%xmode Plain", f"%run {PROGRAMS / 'own_loop.py'} none 7"):
            client.execute_interactive(cell, timeout=SECONDS, output_hook=lambda message: None)
        os.kill(manager.provisioner.pid, signal.SIGKILL)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)

    cells = ["%load_ext hfdoctor", "%hfdoctor last", "import sys; assert 'torch' not in sys.modules"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=SECONDS, startup_timeout=SECONDS).execute(**options)
    shown = notebook.cells[1].outputs[0].data
    assert "This report was made" in shown["text/plain"] and "(train row 7)" in shown["text/plain"]
    assert "label-out-of-range" in shown["text/html"]
