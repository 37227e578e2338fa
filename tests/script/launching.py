"""Ways to start a script: in a fresh interpreter, or under the fork server where that is not the point."""

import json
import os
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.scoring.forked import ROOT, run_isolated

PROGRAMS = Path(__file__).parent / "programs"
COMMAND = str(Path(sys.executable).with_name("hfdoctor"))
SECONDS = 300  # Far below gloo's half hour, so a rank that waited for its peer would fail the test.
ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Ending:
    status: int
    stdout: str
    stderr: str


def environment(folder: Path, **more: str) -> dict[str, str]:
    hub = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "huggingface")
    own = {"XDG_CACHE_HOME": str(folder / "cache"), "TMPDIR": str(folder), "USE_HUB_KERNELS": "NO"}
    own["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return {"HF_HOME": str(hub), **os.environ, **own, **ON_LOOPBACK, **more}


def fresh(folder: Path, *command: Any, stdin: str = "", **variables: str) -> Ending:
    options: dict[str, Any] = {"capture_output": True, "text": True, "timeout": SECONDS}
    done = subprocess.run(map(str, command), input=stdin, cwd=folder, env=environment(folder, **variables), **options)
    return Ending(done.returncode, done.stdout, done.stderr)


def forked(folder: Path, *arguments: Any, device: str = "cpu", **variables: str) -> Ending:
    """`hfdoctor ARGUMENTS`, with the libraries already imported."""
    return run_isolated(_command, folder, list(map(str, arguments)), variables, device=device)


def _command(folder: Path, arguments: list[str], variables: dict[str, str]) -> Ending:
    from hfdoctor_nb.cli import main
    from tests.scoring.shortcuts import quick_set_up

    os.chdir(folder)
    os.environ.update(environment(folder, **variables))
    with quick_set_up(), open("stdout", "w+") as sys.stdout, open("stderr", "w+") as sys.stderr:
        status = main(arguments)
    return Ending(status, Path("stdout").read_text(), Path("stderr").read_text())


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def findings_in(path: Path) -> list[dict]:
    return json.loads(path.read_text())["findings"]
