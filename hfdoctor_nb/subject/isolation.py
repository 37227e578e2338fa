"""Running the user's datasets, collators and modules so that nothing is different afterwards."""

from __future__ import annotations

import functools
import io
import logging
import random
import threading
import types
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import numpy as np
import torch

from hfdoctor_nb.subject.reach import SMALL_CONTAINER, is_users, reachable


class _Looking(threading.local):
    active = False


looking = _Looking()  # While it is active, the recorder knows that what runs is not the user's training.


@contextmanager
def unwatched() -> Iterator[None]:
    before, looking.active = looking.active, True
    try:
        yield
    finally:
        looking.active = before


@contextmanager
def undisturbed(*objects: Any) -> Iterator[None]:
    with preserved(*objects), silenced():
        yield


@contextmanager
def preserved(*objects: Any) -> Iterator[None]:
    """Put back every random generator, and whatever small state the objects can reach."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        for item in reachable(*objects):
            if restore := _snapshot(item):
                stack.callback(restore)
        yield


@contextmanager
def silenced() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(unwatched())
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.enter_context(redirect_stdout(io.StringIO()))
        stack.enter_context(redirect_stderr(io.StringIO()))
        yield


def _snapshot(item: Any) -> Callable[[], Any] | None:
    if type(item) is random.Random:
        return functools.partial(item.setstate, item.getstate())
    if isinstance(item, np.random.RandomState):
        return functools.partial(item.set_state, item.get_state())
    if isinstance(item, np.random.Generator):
        return functools.partial(setattr, item.bit_generator, "state", item.bit_generator.state)
    if isinstance(item, torch.Generator):
        return functools.partial(item.set_state, item.get_state()) if item.device.type == "cpu" else None
    if type(item) is list:
        return functools.partial(item.__delitem__, slice(len(item), None))
    if isinstance(item, dict):
        return functools.partial(refill, item, dict(item)) if len(item) <= SMALL_CONTAINER else None
    if isinstance(item, types.FunctionType):
        return _snapshot_of_counters(item) if is_users(item) else None
    if (callable(item) or is_users(type(item))) and isinstance(getattr(item, "__dict__", None), dict):
        return functools.partial(refill, vars(item), dict(vars(item)))
    return None


def _snapshot_of_counters(function: types.FunctionType) -> Callable[[], None]:
    space = function.__globals__
    numbers = {name: space[name] for name in function.__code__.co_names if type(space.get(name)) in (int, float)}
    return functools.partial(space.update, numbers)


def refill(mapping: dict, contents: dict) -> None:
    for key in [key for key in mapping if key not in contents]:
        del mapping[key]
    for key, value in contents.items():
        if key not in mapping or mapping[key] is not value:
            mapping[key] = value
