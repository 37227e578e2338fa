"""This process's place in a run of several."""

from __future__ import annotations

import os
import re
import sys

from hfdoctor_nb.errors import message_of

_FROM_A_LAUNCHER = ("ChildFailedError", "ProcessRaisedException", "ProcessExitedException", "SignalException")
_PEER_IS_GONE = re.compile(
    r"Connection (closed|reset) by (remote )?peer|gloo/transport|remote process exited|NCCL communicator was aborted"
    r"|Watchdog caught collective|failed to pass monitoredBarrier"
)


def rank_of_process() -> int | None:
    """None for a lone process. It asks no other process anything."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank() if distributed.get_world_size() > 1 else None
    rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    return int(rank) if rank.isdigit() and size.isdigit() and int(size) > 1 else None


def is_echo(error: BaseException | None) -> bool:
    """Whether an error says only that another process has failed. That one gives the diagnosis."""
    kind = type(error)
    if kind.__name__ in _FROM_A_LAUNCHER and kind.__module__.startswith("torch."):
        return True
    return isinstance(error, RuntimeError) and _PEER_IS_GONE.search(message_of(error)) is not None
