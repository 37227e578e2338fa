"""Run a program twice, plainly and inside a context manager, and say how the two runs differ."""

import contextlib
import difflib
import hashlib
import importlib
import random
import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.harmless.discovery import Program
from tests.scoring.forked import run_with_output

SECONDS_PER_RUN = 120
SHOWN_LINES = 30
ADDRESSES_AND_LOG_STAMPS = re.compile(r"0x[0-9a-f]+|[WEI]\d{4} [\d:.]+ \d+")

Outcome = dict[str, list[str]]  # Each aspect of a run, as lines of text.
Surroundings = Callable[[], contextlib.AbstractContextManager]


class PlainRunFailed(AssertionError):
    """The program fails by itself, so there is nothing to compare with."""


def watching() -> contextlib.AbstractContextManager:
    # Only the watched run imports hfdoctor, so that what the import does is compared too.
    return importlib.import_module("hfdoctor").watch()


def differences(program: Program, device: str, surroundings: Surroundings = watching) -> dict[str, list[str]]:
    """The aspects in which a run inside `surroundings()` differs from a plain run, each with the lines of a diff.

    Skips the test if the program is marked as not for this device. Raises if the plain run fails or either crashes.
    """
    plain = run(program, device, contextlib.nullcontext)
    if plain["error"]:
        printed = "\n".join(plain["printed"][-SHOWN_LINES:])
        raise PlainRunFailed(f"{program} fails on {device} without hfdoctor. Mend it, or mark it `only_on`.\n{printed}")
    watched = run(program, device, surroundings)
    return {
        aspect: list(difflib.unified_diff(plain[aspect], watched[aspect], "plain", "watched", n=0, lineterm=""))
        for aspect in plain
        if plain[aspect] != watched[aspect]
    }


def summary(diffs: dict[str, list[str]]) -> str:
    lines = [f"The runs differ in: {', '.join(diffs)}"]
    for aspect, diff in diffs.items():
        lines += ["", f"{aspect}:", *diff[:SHOWN_LINES]]
        if len(diff) > SHOWN_LINES:
            lines.append(f"and {len(diff) - SHOWN_LINES} more lines")
    return "\n".join(lines)


def run(program: Program, device: str, surroundings: Surroundings) -> Outcome:
    """All that can be seen of one run, in a process of its own."""
    reply, output = run_with_output(observe, program, device, surroundings, device=device, timeout=SECONDS_PER_RUN)
    if isinstance(reply, str):
        pytest.skip(reply)
    outcome, folder = reply
    printed = ADDRESSES_AND_LOG_STAMPS.sub("", output.replace(folder, "<folder>"))
    return {**outcome, "printed": printed.splitlines()}


def observe(program: Program, device: str, surroundings: Surroundings) -> tuple[Outcome, str] | str:
    """Run the program here. Returns the outcome and the name of this run's folder, or the reason not to run."""
    function = program.load()
    only_device, reason = getattr(function, "only_on", (device, ""))
    if only_device != device:
        return f"{program} runs only on {only_device}: {reason}"
    if need := getattr(function, "unmet_need", None):
        return f"{program} needs {need}"
    folder = Path.cwd().parent.name
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)
    value, errors = None, []
    with surroundings():
        try:
            value = function(device)
        except BaseException as error:  # Caught inside the block, which would spend time on a diagnosis.
            errors.append(f"{type(error).__name__}: {error}")
            traceback.print_exc()
    state = global_state()
    return {"error": errors, "value": list(describe(value)), **state}, folder


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:10]


def describe_tensor(tensor: torch.Tensor) -> str:
    text = f"{type(tensor).__name__}{list(tensor.shape)} {tensor.dtype} {tensor.device} grad={tensor.requires_grad}"
    if tensor.is_meta or type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return text
    values = tensor.detach().cpu().to_dense().flatten().clone(memory_format=torch.contiguous_format)
    return f"{text} {digest(values.view(torch.uint8).numpy().tobytes())}"


def describe(value: object, path: str = "result") -> Iterator[str]:
    """One line for each leaf of a value."""
    if isinstance(value, torch.nn.Module):
        yield f"{path}.training = {value.training}"
        for name, parameter in value.named_parameters():
            yield from describe(parameter, f"{path}.{name}")
            yield from describe(parameter.grad, f"{path}.{name}.grad")
        for name, buffer in value.named_buffers():
            yield from describe(buffer, f"{path}.{name}")
    elif isinstance(value, torch.Tensor):
        yield f"{path} = {describe_tensor(value)}"
    elif isinstance(value, np.ndarray):
        yield f"{path} = array{list(value.shape)} {value.dtype} {digest(value.tobytes())}"
    elif isinstance(value, Mapping | list | tuple):
        yield f"{path} = {type(value).__name__} of {len(value)}"
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from describe(item, f"{path}[{key!r}]")
    else:
        yield f"{path} = {value!r}"


def global_state() -> Outcome:
    _, numpy_keys, *numpy_position = np.random.get_state()
    modes = torch.overrides._get_current_function_mode_stack()
    modes += torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    return {
        "random state": [
            f"torch {digest(torch.get_rng_state().numpy().tobytes())}",
            f"numpy {digest(numpy_keys.tobytes())} {numpy_position}",
            f"python {digest(repr(random.getstate()).encode())}",
        ],
        "mode stack": [type(mode).__name__ for mode in modes],
        "default device": [str(torch.empty(0).device)],
    }
