"""Find the programs in a folder without importing them, and load one in the process that is to run it."""

import ast
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"
PREFIX = "program_"


@dataclass(frozen=True)
class Program:
    """A top-level function that takes the name of a device."""

    file: Path
    function: str

    def __str__(self) -> str:
        return f"{self.file.stem}.{self.function.removeprefix(PREFIX)}"

    def load(self) -> Callable[[str], object]:
        sys.path.insert(0, str(PROGRAMS))  # Where `common` is.
        spec = importlib.util.spec_from_file_location(PREFIX + self.file.stem, self.file)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)  # Pickle looks classes up there.
        spec.loader.exec_module(module)
        return getattr(module, self.function)


def find_programs(folder: Path = PROGRAMS) -> list[Program]:
    return [
        Program(file, node.name)
        for file in sorted(folder.rglob("*.py"))
        for node in ast.parse(file.read_text(encoding="utf-8")).body
        if isinstance(node, ast.FunctionDef) and node.name.startswith(PREFIX)
    ]
