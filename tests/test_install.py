import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
USE = """
import hfdoctor
from hfdoctor_nb.rules import catalog
assert "installed" in hfdoctor.__file__, hfdoctor.__file__
assert "<" in hfdoctor.Report(checked=("all",)).to_html() and "position-overflow" in catalog.index()
"""


def pip(*arguments):
    return subprocess.run([sys.executable, "-m", "pip", "-qq", *arguments], check=True, stdout=subprocess.PIPE).stdout


@pytest.fixture
def source(tmp_path):
    """A repository of the working tree's package, so that building leaves nothing in the checkout."""
    folder = tmp_path / "source"
    for name in ("hfdoctor", "hfdoctor_nb"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Source"]):
        subprocess.run([*git, *command], check=True)
    return folder


@pytest.mark.any_stack
def test_a_wheel_built_from_a_git_url_works_outside_the_checkout(source, tmp_path):
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{source.as_uri()}")
    pip("install", "--no-deps", "--target", tmp_path / "installed", *tmp_path.glob("*.whl"))
    result = subprocess.run([sys.executable, "-c", USE], cwd=tmp_path / "installed", capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_installing_changes_no_installed_version(source):
    plan = json.loads(pip("install", "--dry-run", "--report", "-", source))
    assert [each["metadata"]["name"] for each in plan["install"]] == ["hfdoctor"]
