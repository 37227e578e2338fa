"""Setting aside whatever the interrupted code had switched on in torch."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from hfdoctor_nb import internals
from hfdoctor_nb.internals import MissingName


@contextmanager
def bare_torch() -> Iterator[None]:
    """No modes, autocast or inference mode, and autograd at work. Inside a kernel, the dispatcher has it switched off.

    A step that this torch has no name for is left out: most often there is nothing to set aside.
    """
    with ExitStack() as stack:
        with suppress(MissingName):
            push = internals.PUSH_FUNCTION_MODE.get()
            for _ in internals.FUNCTION_MODES():
                stack.callback(push, internals.POP_FUNCTION_MODE())
        with suppress(MissingName):
            stack.enter_context(internals.WITHOUT_DISPATCH_MODES())
        with suppress(MissingName):
            stack.enter_context(internals.WITH_TORCH_FUNCTION())
        stack.enter_context(torch.inference_mode(False))
        with suppress(MissingName):
            stack.enter_context(internals.FORCE_KEYS(*_keys_of_a_new_thread()))
        yield


@functools.cache  # One examination asks at each replay.
def _keys_of_a_new_thread() -> tuple[Any, Any]:
    """The dispatch keys that are included and excluded by default, which torch tells in no other way."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: (internals.INCLUDED_KEYS(), internals.EXCLUDED_KEYS())).result()
