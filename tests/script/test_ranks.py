"""Two real processes, on gloo and loopback, with the bad row on rank 1."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from tests.scoring.forked import run_isolated
from tests.scoring.notebook import Notebook
from tests.script.launching import ON_LOOPBACK, PROGRAMS, Ending, findings_in, forked, free_port, fresh

LOOP, TRAINER = PROGRAMS / "own_loop.py", PROGRAMS / "with_trainer.py"
# The last row that each rank's DistributedSampler draws, in its fourth batch.
LAST_ROW = (7, 30)
HEADING = re.compile(r"(?m)^label-out-of-range: ")


def two_ranks(folder: Path, *arguments: object, watched: bool = True) -> list[Ending]:
    """What a launcher does, but by forking, and without ending one rank when the other fails."""
    return run_isolated(_fork_two_ranks, folder, list(map(str, arguments)), watched)


def _fork_two_ranks(folder: Path, arguments: list[str], watched: bool) -> list[Ending]:
    import multiprocessing

    os.chdir(folder)
    os.environ.update(ON_LOOPBACK, WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()))
    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=_be_rank, args=(rank, arguments, watched)) for rank in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    streams = [[Path(f"{name}{rank}").read_text() for name in ("stdout", "stderr")] for rank in range(2)]
    return [Ending(process.exitcode, *texts) for process, texts in zip(ranks, streams, strict=True)]


def _be_rank(rank: int, arguments: list[str], watched: bool) -> None:
    import runpy

    from torch import distributed

    from hfdoctor_nb.cli import main

    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        os.dup2(os.open(f"{name}{rank}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    try:
        if watched:
            sys.exit(main(["run", *arguments]))
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")
    finally:
        print("collective calls:", distributed.group.WORLD._get_sequence_number_for_group(), flush=True)


def assert_blames(finding: dict, rank: int, row: int) -> None:
    place = finding["location"]
    assert (finding["code"], place["rank"], place["dataset_rows"]) == ("label-out-of-range", rank, [row])
    assert (place["batch_row"], place["value"], place["limit"]) == (3, 3, 3)


def test_torchrun_with_a_trainer(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = ["-m", "hfdoctor", "run", "--json", "report.json", "--html", "report.html", TRAINER]
    ending = fresh(tmp_path, *torchrun, f"--master-port={free_port()}", *command)
    row = int(re.search(r"the bad row is (\d+)", ending.stdout)[1])
    assert ending.status == 1 and len(HEADING.findall(ending.stderr)) == 1
    assert f"rank 1, step 4, batch row 3 (train row {row})" in ending.stderr
    assert sorted(path.name for path in tmp_path.glob("report*")) == ["report.html", "report.json"]
    assert_blames(findings_in(tmp_path / "report.json")[0], 1, row)


@pytest.mark.any_stack
def test_accelerate_launch_with_a_hand_written_loop(tmp_path):
    # `--multi_gpu` is the mode that starts several processes itself; the script keeps them on the CPU.
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    address = ["--main_process_ip=127.0.0.1", f"--main_process_port={free_port()}"]
    command = ["-m", "hfdoctor", "run", "--json", "report.json", LOOP, "ddp", LAST_ROW[1]]
    ending = fresh(tmp_path, *launch, *address, *command)
    assert ending.status == 1 and len(HEADING.findall(ending.stderr)) == 1
    assert_blames(findings_in(tmp_path / "report.json")[0], 1, LAST_ROW[1])


@pytest.mark.any_stack
@pytest.mark.parametrize("wrapper", ["ddp", "fsdp2"])
def test_the_other_rank_stays_quiet_and_no_collective_is_added(tmp_path, wrapper):
    plain = two_ranks(tmp_path, LOOP, wrapper, LAST_ROW[1], watched=False)
    first, second = two_ranks(tmp_path, "--json", "report.json", LOOP, wrapper, LAST_ROW[1])
    assert (first.status, second.status) == (1, 1)
    assert "collective calls" in second.stdout and second.stdout == plain[1].stdout
    assert "Traceback" in first.stderr and "label-out-of-range" not in first.stderr
    assert [path.name for path in tmp_path.glob("report*")] == ["report.json"]
    report = json.loads((tmp_path / "report.json").read_text())
    (finding,) = report["findings"]
    assert_blames(finding, 1, LAST_ROW[1])
    assert finding["location"]["module"] == "head" and "out_features=3" in finding["explanation"]
    assert report["replay"]["reproduced"]


@pytest.mark.any_stack
def test_flattened_weights_are_not_replayed_and_the_report_says_so(tmp_path):
    _, second = two_ranks(tmp_path, "--json", "report.json", LOOP, "fsdp1", LAST_ROW[1])
    report = json.loads((tmp_path / "report.json").read_text())
    assert "FSDP keeps its weights flattened" in " ".join(second.stderr.split())
    assert report["replay"] is None and len(report["findings"]) == 1


@pytest.mark.any_stack
def test_ranks_that_both_fail_write_a_file_each(tmp_path):
    two_ranks(tmp_path, "--json", "report.json", LOOP, "ddp", *LAST_ROW)
    places = {path.name: findings_in(path)[0]["location"] for path in tmp_path.glob("report*")}
    first = places.pop("report.json")["rank"]
    assert {name: place["rank"] for name, place in places.items()} == {f"report.rank{1 - first}.json": 1 - first}


@pytest.mark.any_stack
def test_a_healthy_run_prints_nothing_and_writes_one_file(tmp_path):
    plain = two_ranks(tmp_path, LOOP, "ddp", watched=False)
    assert two_ranks(tmp_path, "--json", "report.json", LOOP, "ddp") == plain
    assert [ending.status for ending in plain] == [0, 0]
    assert {path.name: findings_in(path) for path in tmp_path.glob("report*")} == {"report.json": []}


def _launch_from_a_notebook() -> tuple[str, list[dict]]:
    os.environ.update(ON_LOOPBACK)
    notebook = Notebook(__name__="notebook", port=str(free_port()), row=LAST_ROW[1])
    notebook.must_run(LOOP.read_text())
    notebook.must_run("from accelerate import notebook_launcher")
    printed = notebook.printed_by("notebook_launcher(train, ('ddp', row), num_processes=2, use_port=port)")
    return printed, notebook.problems()


def test_notebook_launcher_shows_the_workers_report_in_the_notebook():
    printed, (finding,) = run_isolated(_launch_from_a_notebook)
    assert len(HEADING.findall(printed)) == 1 and printed.index("ChildFailedError") < HEADING.search(printed).start()
    assert_blames(finding, 1, LAST_ROW[1])


@pytest.mark.any_stack
def test_notebook_launcher_in_a_script_reports_through_the_parent(tmp_path):
    launch = f"notebook_launcher(train, ('ddp', {LAST_ROW[1]}), num_processes=2, use_port='{free_port()}')"
    source = LOOP.read_text().replace("train(*sys.argv[1:])", f"from accelerate import notebook_launcher; {launch}")
    (tmp_path / "train.py").write_text(source)
    ending = forked(tmp_path, "run", "--json", "report.json", "train.py")
    assert ending.status == 1 and len(HEADING.findall(ending.stderr)) == 1
    assert_blames(findings_in(tmp_path / "report.json")[0], 1, LAST_ROW[1])
