"""Measures `hfdoctor explain` on large logs: its peak memory, and its CPU time against bare reads of the same file.

python benchmarks/log_reading.py [--megabytes 1000]
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

KERNEL_LINE = (
    "/pytorch/aten/src/ATen/native/cuda/Indexing.cu:1553: indexSelectLargeIndex: block: [{0},0,0], thread: [27,0,0] "
    "Assertion `srcIndex < srcSelectDimSize` failed.\n"
)
ENDING = KERNEL_LINE.format(0) + "RuntimeError: CUDA error: device-side assert triggered\n"
PROGRESS = "\r 42%|████▏     | {0}/90000 [10:03<13:50,  4.10it/s]\x1b[A{{'loss': 1.{0}, 'grad_norm': 0.8}}\n"
LOGS = {
    "progress bars": (PROGRESS, "utf-8"),
    "progress bars, UTF-16": (PROGRESS, "utf-16-le"),
    "kernel assert lines": (KERNEL_LINE, "utf-8"),
    "an unrelated error on every line": ("[rank0]: OSError: cannot read shard {0}, retrying\n", "utf-8"),
    "one line with no newline": ("{0}", "utf-8"),
}
BARE_READ = "import sys\nfile = open(sys.argv[1], 'rb')\nwhile file.read(2**20): pass"
BARE_TEXT_READ = "import sys\nfile = open(sys.argv[1], encoding=sys.argv[2])\nwhile file.read(2**20): pass"


def write_log(path: Path, line: str, encoding: str, size: int) -> None:
    block = "".join(map(line.format, range(5000))).encode(encoding)
    with path.open("wb") as file:
        while file.tell() < size:
            file.write(block)
        file.write(ENDING.encode(encoding))


def measure(*arguments: str | Path) -> tuple[float, float, bytes]:
    """A Python process's CPU seconds, its peak resident MiB and its output."""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    size = parser.parse_args().megabytes * 10**6
    print("| Log | Peak memory | CPU time | Against reading the bytes | Against reading it as text |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.log")
        for name, (line, encoding) in LOGS.items():
            write_log(path, line, encoding, size)
            as_bytes = measure("-c", BARE_READ, path)[0]
            as_text = measure("-c", BARE_TEXT_READ, path, encoding)[0]
            seconds, peak, output = measure("-m", "hfdoctor", "explain", "--json", path)
            if json.loads(output)["findings"][0]["code"] != "lookup-out-of-range":
                raise SystemExit(f"{name}: the assert at the end of the log was missed")
            ratios = f"{seconds / as_bytes:.0f}× | {seconds / as_text:.1f}×"
            print(f"| {name} | {peak:.0f} MiB | {seconds:.1f} s | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
