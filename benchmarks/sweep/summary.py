"""The sweep's figures, from the results of each type."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

Results = dict[str, dict[str, Any]]


def misses(result: dict[str, Any]) -> Iterator[str]:
    if "broke" in result:
        yield result["broke"]
    for name, fault in result.get("faults", {}).items():
        if not (fault["located"] and fault["right_cause"]):
            yield f"{name}: planted {fault['truth']}, but hfdoctor said {fault['said']}"
    for name, batch in result.get("accepted", {}).items():
        yield from (f"{name}: false alarm, {alarm}" for alarm in batch["alarms"])
        if batch.get("guard") in ("stopped", "failed"):
            yield f"{name}: guard {batch['guard']}"


def unfinished_replays(result: dict[str, Any]) -> list[str]:
    return result.get("accepted", {}).get("healthy", {}).get("skipped", [])


def lines(results: Results) -> Iterator[str]:
    counted = {name: result for name, result in results.items() if "faults" in result}
    left_out = sorted((each["left_out"].partition(":"), name) for name, each in results.items() if "left_out" in each)
    yield from (f"left out  {name}: {''.join(reason)}" for reason, name in left_out)
    yield from (f"partial   {name}: {line}" for name, each in counted.items() for line in unfinished_replays(each))
    yield from (f"miss      {name}: {miss}" for name, each in results.items() for miss in misses(each))
    yield f"\n{len(counted)} of {len(results)} types count"
    yield f"  left out: {_tally(Counter(group for (group, _, _), _ in left_out))}"
    yield f"  tasks: {_tally(Counter(each['task'] for each in counted.values()))}"
    yield f"  families: {_tally(Counter(family for each in counted.values() for family in each['families']))}"
    yield f"  healthy batch replayed to the end: {sum(not unfinished_replays(each) for each in counted.values())}"
    faults = [(name, fault) for each in counted.values() for name, fault in each["faults"].items()]
    yield f"\n{'fault':22}{'planted':>8}{'located':>9}{'right cause':>13}"
    for kind in [*dict.fromkeys(name for name, _ in faults), "all"]:
        own = [fault for name, fault in faults if kind in (name, "all")]
        located, right = (sum(fault[key] for fault in own) for key in ("located", "right_cause"))
        yield f"{kind:22}{len(own):8}{located:9}{right:13}   {located / max(len(own), 1):.1%} located"
    yield f"found by: {_tally(Counter(fault['by'] for _, fault in faults))}"
    accepted = [batch for each in counted.values() for batch in each["accepted"].values()]
    yield f"\n{len(accepted)} batches that the real kernels accept"
    yield f"  false alarms: {sum(bool(batch['alarms']) for batch in accepted)}"
    yield f"  guard: {_tally(Counter(batch['guard'] for batch in accepted))}"
    yield f"\n{sum(each['cpu_seconds'] for each in results.values()):.0f} CPU seconds"


def _tally(counts: Counter[str]) -> str:
    return "; ".join(f"{number} {name}" for name, number in counts.most_common())
