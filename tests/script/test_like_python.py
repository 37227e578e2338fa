"""Each script is run by `python` and by `hfdoctor run`, and must not be able to tell which."""

import signal
import subprocess
import sys

import pytest

from tests.script.launching import COMMAND, SECONDS, environment, fresh

pytestmark = pytest.mark.any_stack

RUNNERS = {"command": [COMMAND, "run"], "module": [sys.executable, "-m", "hfdoctor", "run"]}

SURROUNDINGS = """
import __main__, atexit, pickle, signal, sys
import neighbour
class Own: pass
print(sys.argv, sys.path, __name__, __file__, __spec__, __package__, __doc__, type(__loader__), sorted(globals()))
print(vars(__main__) is globals(), type(pickle.loads(pickle.dumps(Own()))), neighbour.__file__)
print([signal.getsignal(each) for each in signal.valid_signals()], sys.excepthook is sys.__excepthook__)
print(sys.stdin.read(), sys.stdout is sys.__stdout__, sys.stderr is sys.__stderr__, "torch" in sys.modules)
atexit.register(lambda: print("at exit", sys.argv, sys.modules["__main__"] is __main__))
"""
SPAWNS = """
import multiprocessing
def square(number): return number ** 2
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(square, [3]))
"""
ENDINGS = {
    "status": ("raise SystemExit(7)", 7),
    "message": ("raise SystemExit('no data')", 1),
    "error": ("def f():\n    try: {}[1]\n    except KeyError: 1 / 0\nf()", 1),
    "own assert": ("assert 1 == 2, 'mine'", 1),
    "syntax error": ("print('a')\ndef f(:", 1),
    "own hook": ("import sys\nsys.excepthook = lambda kind, *rest: print(kind)\n1 / 0", 1),
    "late thread": ("import threading\nthreading.Timer(0.05, print, ['late']).start()\n1 / 0", 1),
    "closed streams": ("import sys\nsys.stdout.close()\nsys.stderr.close()", 0),
    "abrupt exit": ("import os\nos._exit(5)", 5),
    "latin-1": ("# coding: latin-1\nprint(ascii('é'))", 0),
    "spawned worker": (SPAWNS, 0),
}
WAITS = "import signal, sys\n{}\nprint('ready', flush=True); sys.stdin.read()"


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("script", ["job/train.py", "./link.py"])
def test_the_script_has_the_same_surroundings(tmp_path, runner, script):
    (tmp_path / "job").mkdir()
    (tmp_path / "job/neighbour.py").touch()
    (tmp_path / "job/train.py").write_text(SURROUNDINGS)
    (tmp_path / "link.py").symlink_to("job/train.py")
    arguments = [script, "--json", "two words", "--", "", "--help"]
    plain = fresh(tmp_path, sys.executable, *arguments, stdin="typed")
    assert plain.status == 0 and "typed" in plain.stdout
    assert fresh(tmp_path, *RUNNERS[runner], *arguments, stdin="typed") == plain


@pytest.mark.parametrize("name", ENDINGS)
def test_the_script_ends_the_same_way(tmp_path, name):
    source, status = ENDINGS[name]
    (tmp_path / "train.py").write_text(source, encoding="latin-1")
    plain = fresh(tmp_path, sys.executable, "train.py")
    assert plain.status == status
    assert fresh(tmp_path, COMMAND, "run", "train.py") == plain


@pytest.mark.parametrize(
    ("sent", "handler", "status"),
    [
        (signal.SIGINT, "signal.signal(signal.SIGINT, signal.default_int_handler)", -signal.SIGINT),
        (signal.SIGTERM, "", -signal.SIGTERM),
        (signal.SIGTERM, "signal.signal(signal.SIGTERM, lambda *_: sys.exit(9))", 9),
    ],
)
def test_a_signal_has_the_same_effect(tmp_path, sent, handler, status):
    (tmp_path / "train.py").write_text(WAITS.format(handler))

    def signalled(*runner):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen([*runner, "train.py"], cwd=tmp_path, env=environment(tmp_path), **pipes) as process:
            process.stdout.readline()
            process.send_signal(sent)
            stderr = process.communicate(timeout=SECONDS)[1]
        return process.returncode, stderr.count(b"Traceback"), stderr.splitlines()[-1:]

    plain = signalled(sys.executable)
    assert plain[0] == status and signalled(COMMAND, "run") == plain


def test_a_missing_script_gets_one_line_and_pythons_status(tmp_path):
    ending = fresh(tmp_path, COMMAND, "run", "absent.py")
    assert ending.status == fresh(tmp_path, sys.executable, "absent.py").status
    assert ending.stderr == "hfdoctor: absent.py cannot be run: No such file or directory.\n"
