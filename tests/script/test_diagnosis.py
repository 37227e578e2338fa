"""What `hfdoctor run` prints and writes."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.scoring.case import Case
from tests.scoring.judge import judge
from tests.script.launching import COMMAND, PROGRAMS, findings_in, forked, fresh

CASES = Path(__file__).parents[1] / "cases"
FOUNDING = {
    "mlm_head_smaller_than_labels": "label-out-of-range",
    "longformer_custom_tokenizer": "position-overflow",
    "no_inf_checks_trainer": "nothing-trainable",
    "dataparallel_hides_signature": "signature-hidden",
    "auto_batch_size_restarts": "run-restarted",
}
ASSERTS = list(FOUNDING)[:2]
LOOP = PROGRAMS / "own_loop.py"


def diagnosed(folder: Path, name: str, *options: str, device: str = "cpu") -> tuple[str, str]:
    """Run a case as a plain script and judge its report. Returns standard error before and after the heading."""
    (source,) = CASES.rglob(f"{name}.py")
    facts = Case.read(source).facts
    (folder / "train.py").write_text(f"BROKEN, DEVICE = True, {device!r}\n{source.read_text()}")
    ending = forked(folder, "run", "--json", "report.json", *options, "train.py", device=device)
    assert ending.status == (1 if facts["raises"] else 0), ending.stderr
    findings = findings_in(folder / "report.json")
    judge(findings[:1], facts)
    assert findings[0]["code"] == FOUNDING[name] and FOUNDING[name] not in ending.stdout
    before, after = re.split(rf"(?m)^{FOUNDING[name]}\b", ending.stderr)
    assert "Traceback" not in after and "%hfdoctor" not in ending.stderr
    return before, after


@pytest.mark.parametrize("name", FOUNDING)
def test_a_founding_case_as_a_script(tmp_path, name):
    before, after = diagnosed(tmp_path, name)
    assert ("Traceback" in before) == (name != "auto_batch_size_restarts") and "Fix 1" in after


@pytest.mark.parametrize("name", ASSERTS)
def test_the_guard_stops_the_batch(tmp_path, name):
    before, _ = diagnosed(tmp_path, name, device="simgpu")
    assert "hfdoctor.BatchError" in before and "device-side assert triggered" not in before


@pytest.mark.parametrize("name", ASSERTS)
def test_without_the_guard_the_dead_device_is_diagnosed(tmp_path, name):
    before, _ = diagnosed(tmp_path, name, "--guard", "off", device="simgpu")
    assert "device-side assert triggered" in before


@pytest.mark.any_stack
def test_the_traceback_is_pythons_and_the_diagnosis_follows_it(tmp_path):
    plain = fresh(tmp_path, sys.executable, LOOP, "none", 7)
    watched = fresh(tmp_path, COMMAND, "run", "--html", "out/report.html", LOOP, "none", 7, HFDOCTOR_DEBUG="0")
    assert (watched.status, watched.stdout) == (plain.status, plain.stdout) == (1, "")
    traceback, diagnosis = watched.stderr.split(plain.stderr.splitlines()[-1])
    # torch takes another path through `_call_impl` when a module has a hook.
    frames = re.compile(r'File "(.*(?<!modules/module.py))", line (\d+)')
    assert frames.findall(traceback) == frames.findall(plain.stderr) != [] and "(train row 7)" in diagnosis
    assert "label-out-of-range" in (tmp_path / "out/report.html").read_text()
    assert "(train row 7)" in fresh(tmp_path, COMMAND, "show").stdout


@pytest.mark.any_stack
def test_a_run_with_nothing_to_report_replaces_an_earlier_file(tmp_path):
    (tmp_path / "report.json").write_text("an earlier run's")
    (tmp_path / "train.py").write_text("import os\nos.chdir('..')\n{}['typo']")
    assert fresh(tmp_path, COMMAND, "run", "--json", "report.json", "train.py").status == 1
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["findings"], report["error"]) == ([], "KeyError: 'typo'")


def test_access_tokens_are_written_nowhere(tmp_path):
    in_arguments, in_environment = "a-made-up-hub-password", "another-made-up-password"
    (tmp_path / "train.py").write_text(
        (PROGRAMS / "with_trainer.py").read_text().replace('"trained"', '"trained-" + os.environ["WANDB_API_KEY"]')
    )
    outputs = ["--json", "report.json", "--html", "report.html"]
    ending = forked(tmp_path, "run", *outputs, "train.py", in_arguments, WANDB_API_KEY=in_environment)
    (kept,) = tmp_path.glob("cache/hfdoctor/*")
    files = [path.read_bytes().decode(errors="replace") for path in (kept, *tmp_path.glob("report.*"))]
    assert len(files) == 3 and "trained-<hidden>" in files[0]
    for text in (ending.stderr, *files):
        assert "label-out-of-range" in text and in_arguments not in text and in_environment not in text


@pytest.mark.any_stack
def test_redaction_covers_what_is_printed_and_written(tmp_path):
    source = (CASES / "index/pad_token_added_no_resize.py").read_text()
    (tmp_path / "train.py").write_text(f"BROKEN = True\n{source}")
    words = re.compile("harbour|orchard|library|station|bakery|meadow|morning|noon|storm|rain\\b(?<!train)")
    ending = forked(tmp_path, "run", "--redact", "--json", "report.json", "train.py")
    for text in (ending.stderr, (tmp_path / "report.json").read_text()):
        assert "token-out-of-range" in text and not words.search(text)
    assert words.search(fresh(tmp_path, COMMAND, "show", "--json").stdout)  # The private copy is whole.


@pytest.mark.any_stack
def test_each_place_that_cannot_be_written_costs_one_line(tmp_path):
    (tmp_path / "cache").touch()  # A file in the way stops root too, which a read-only folder would not.
    ending = forked(tmp_path, "run", "--json", "cache/report.json", LOOP, "none", 7)
    complaints = re.findall(r"hfdoctor: (cannot \w+)", ending.stderr)
    assert complaints == ["cannot keep", "cannot write"]
    assert ending.status == 1 and ending.stderr.count("Traceback") == 1 and "(train row 7)" in ending.stderr
