"""How long `%load_ext hfdoctor` takes, beside importing IPython: `python -m benchmarks.loading`."""

import statistics
import subprocess
import sys

PROGRAM = """
import time
started = time.perf_counter()
from IPython.core.interactiveshell import InteractiveShell
ipython = time.perf_counter() - started
shell = InteractiveShell.instance()
{before}
started = time.perf_counter()
shell.run_line_magic("load_ext", "hfdoctor")
print(time.perf_counter() - started, ipython)
"""

if __name__ == "__main__":
    for name, before in (("before torch", ""), ("after torch and the Trainer", "from transformers import Trainer")):
        runs = [
            subprocess.check_output([sys.executable, "-c", PROGRAM.format(before=before)]).split() for _ in range(3)
        ]
        ours, ipython = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
        print(f"{name}: {1000 * ours:.0f} ms, {ours / ipython:.2f} of the time to import IPython")
