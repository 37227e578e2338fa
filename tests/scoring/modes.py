"""The ways to play a case, and what each asks of hfdoctor. tests/cases/README.md has the table."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tests.scoring.case import Case
from tests.scoring.forked import ChildFailed, run_with_output
from tests.scoring.judge import judge
from tests.scoring.notebook import Miss, Notebook
from tests.scoring.shortcuts import quick_set_up

FALSELY_VERIFIED = "FALSELY VERIFIED"
NO_VERIFIED_FIX = "no verified first fix"
DEVICE_DIED = "the device died"


class Play:
    """A case's notebook, run up to its last cell. Each public method is a mode, and raises Miss if it is missed."""

    def __init__(self, case: Case, setting: "Setting") -> None:
        self.case, self.facts, self.last_cell = case, case.facts, case.cells[-1]
        self.notebook = Notebook(extension=setting.extension, BROKEN=setting.broken, DEVICE=setting.device)
        self.first_finding: list[dict] | None = None
        if not setting.guarded:
            self.notebook.must_run("%hfdoctor guard off")
        with quick_set_up():
            for cell in case.cells[:-1]:
                self.notebook.must_run(cell)

    def before(self) -> None:
        self.notebook.must_run(f"%hfdoctor {self.case.trainer_name}")
        judge(self.notebook.problems()[:3], self.facts, located=False)

    def cpu(self) -> None:
        if self.facts["raises"]:
            judge(self._fail(self.facts["raises"]), self.facts)
        else:
            earlier = self.notebook.report()
            self.notebook.must_run(self.last_cell)
            self.notebook.must_run("%hfdoctor")
            judge(self._problems_since(earlier)[:3], self.facts, located=False)

    def fix(self) -> None:
        first = self._fail()
        fixes = first[0]["fixes"] if first else []
        if not (fixes and fixes[0].get("verified")):
            raise Miss(NO_VERIFIED_FIX)
        try:
            self.notebook.must_run(fixes[0]["code"])
            self.notebook.must_run(self.last_cell)
        except Miss as miss:
            raise Miss(f"{FALSELY_VERIFIED}: {miss}") from None
        judge(first, {**self.facts, "where": {}})

    def dead(self) -> None:
        first = self._fail()
        if not _device_is_dead():
            raise Miss("the guard was off, yet the device did not assert")
        judge(first, self.facts)

    def guard(self) -> None:
        judge(self._fail(), self.facts)
        if _device_is_dead():
            raise Miss(DEVICE_DIED)

    def healthy(self) -> None:
        examination = [f"%hfdoctor {self.case.trainer_name}"] if self.case.trainer_name else []
        for cell in [*examination, self.last_cell, "%hfdoctor"]:
            self.notebook.must_run(cell)
            if problems := self.notebook.problems():
                raise Miss(f"false alarm: {problems[0]['code']}: {problems[0]['title']}")

    def bare(self) -> None:
        if self.facts["raises"]:
            self.notebook.must_fail(self.last_cell, self.facts["raises"])
        else:
            self.notebook.must_run(self.last_cell)

    def bare_gpu(self) -> None:
        if self.facts["on_gpu"] != "assert":
            self.bare()
            return
        self.notebook.must_fail(self.last_cell)
        if not _device_is_dead():
            raise Miss("the device did not assert")

    def bare_twin(self) -> None:
        self.notebook.must_run(self.last_cell)

    def _fail(self, raises: str | None = None) -> list[dict]:
        """Run the last cell, once for all the modes that share this notebook, and return its first finding."""
        if self.first_finding is None:
            earlier, self.first_finding = self.notebook.report(), []
            self.notebook.must_fail(self.last_cell, raises)
            self.first_finding = self._problems_since(earlier)[:1]
        return self.first_finding

    def _problems_since(self, earlier_report: object) -> list[dict]:
        """An earlier mode's report must not answer for this one."""
        return [] if self.notebook.report() is earlier_report else self.notebook.problems()


def _device_is_dead() -> bool:
    return sys.modules["simgpu"].context.dead


@dataclass(frozen=True)
class Setting:
    """How a notebook starts. Modes with the same setting share one run."""

    broken: bool = True
    device: str = "cpu"
    guarded: bool = True
    extension: bool = True


@dataclass(frozen=True)
class Mode:
    play: Callable[[Play], None]
    setting: Setting
    suits: Callable[[Case], object] = lambda case: True


def _asserts(case: Case) -> bool:
    return case.facts["on_gpu"] == "assert"


# In the order in which they are played.
MODES = {
    "before": Mode(Play.before, Setting(), lambda case: case.trainer_name and not case.facts.get("only_at_run_time")),
    "cpu": Mode(Play.cpu, Setting()),
    "fix": Mode(Play.fix, Setting(), lambda case: case.facts["raises"]),
    "dead": Mode(Play.dead, Setting(device="simgpu", guarded=False), _asserts),
    "guard": Mode(Play.guard, Setting(device="simgpu"), _asserts),
    "healthy": Mode(Play.healthy, Setting(broken=False)),
    "healthy_gpu": Mode(Play.healthy, Setting(broken=False, device="simgpu")),
    "bare": Mode(Play.bare, Setting(extension=False)),
    "bare_gpu": Mode(Play.bare_gpu, Setting(extension=False, device="simgpu")),
    "bare_twin": Mode(Play.bare_twin, Setting(extension=False, broken=False)),
    "bare_twin_gpu": Mode(Play.bare_twin, Setting(extension=False, broken=False, device="simgpu")),
}
DEFAULT_MODES = [name for name, mode in MODES.items() if mode.setting.extension]


def parse_modes(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if unknown := [name for name in names if name not in MODES]:
        raise ValueError(f"no mode is called {unknown[0]!r}; choose from {', '.join(MODES)}")
    return names or DEFAULT_MODES


def plan_runs(case: Case, wanted: Iterable[str]) -> list[tuple[str, ...]]:
    """The wanted modes that apply to this case, grouped by the run that they share."""
    runs: dict[Setting, tuple[str, ...]] = {}
    for name, mode in MODES.items():
        has_device = mode.setting.device == "cpu" or not case.facts.get("cpu_only")
        if name in wanted and has_device and mode.suits(case):
            runs[mode.setting] = (*runs.get(mode.setting, ()), name)
    return list(runs.values())


@dataclass(frozen=True)
class Outcome:
    misses: dict[str, str]
    output: str


def play_run(case: Case, run: tuple[str, ...]) -> Outcome:
    """Play one of `plan_runs` in a process of its own."""
    try:
        return Outcome(*run_with_output(_misses, case, run, device=MODES[run[0]].setting.device))
    except ChildFailed as failure:
        return Outcome(dict.fromkeys(run, failure.cause.strip().splitlines()[-1]), failure.output + failure.cause)


def _misses(case: Case, run: tuple[str, ...]) -> dict[str, str]:
    try:
        play = Play(case, MODES[run[0]].setting)
    except Miss as miss:
        return dict.fromkeys(run, str(miss))
    misses = {}
    for name in run:
        try:
            MODES[name].play(play)
        except Miss as miss:
            misses[name] = str(miss)
    return misses
