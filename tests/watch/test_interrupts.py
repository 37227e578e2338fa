"""A Ctrl-C that lands in hfdoctor's own code reaches the user's, and leaves hfdoctor in working order."""

import inspect
import itertools
import logging
import os
import signal
import sys
import threading

import psutil
import pytest
import torch

from tests import tiny

pytestmark = [pytest.mark.isolated, pytest.mark.any_stack]


def interrupting_at(number):
    """A profiler that interrupts the start of that call of hfdoctor's, which is where Python looks for signals."""
    calls = itertools.count()

    def profiler(frame, event, detail):
        is_ours = event == "call" and frame.f_globals["__name__"].startswith("hfdoctor_nb.")
        # A generator also resumes when it is thrown away, and no signal is handled then.
        if is_ours and not frame.f_code.co_flags & inspect.CO_GENERATOR and next(calls) == number:
            profiler.fired = True
            raise KeyboardInterrupt

    profiler.fired = False
    return profiler


def test_an_interrupt_anywhere_in_a_step_is_raised_and_the_next_step_is_recorded():
    from accelerate import Accelerator

    from hfdoctor_nb.session import session

    tiny.notebook()
    model = torch.nn.Sequential(torch.nn.Embedding(9, 2))
    loader = Accelerator(cpu=True).prepare(torch.utils.data.DataLoader([torch.tensor(1)] * 2, batch_size=2))
    steps = session.watcher.hooks.recorder.journal.steps

    def step():
        for ids in loader:
            torch.nn.NLLLoss()(model(ids), ids).backward()

    step()
    for number in itertools.count():
        sys.setprofile(profiler := interrupting_at(number))
        try:
            step()
        except KeyboardInterrupt:
            interrupted = True
        else:
            interrupted = False
        finally:
            sys.setprofile(None)
        assert interrupted == profiler.fired, number
        if not interrupted:
            break
        model(torch.tensor([number % 9]))
        assert steps[-1].fields["input"].tolist() == [number % 9], number
    assert number > 50 and not session.watcher.not_checked


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_an_interrupt_during_a_fork_is_raised_and_leaves_no_lock_and_no_child():
    from hfdoctor_nb.isolation.parts import isolated

    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        isolated(lambda: None)
    logger = threading.Thread(target=logging.getLogger, args=["another"], daemon=True)
    logger.start()
    logger.join(20)
    assert not logger.is_alive() and not psutil.Process().children()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
