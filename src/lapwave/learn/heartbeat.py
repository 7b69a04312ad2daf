"""Tell a lost process from a slow one: a thread in each answers the others, whatever the rest is doing."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist

LOST = (
    "Another process has stopped or cannot be reached; its own output may say why. Start them all again "
    "with --resume to go on from the last checkpoint. PyTorch says: {}"
)
# Seconds: between beats; without an answer; and for the main thread to meet the loss itself, and raise.
_INTERVAL = 1.0
_SILENCE = 40.0
_GRACE = 5.0


@contextmanager
def heartbeat() -> Iterator[None]:
    """End this process if another of the default group falls silent. The block ends when it has ended in all.

    A thread that waits in gloo or NCCL cannot be interrupted, so nothing less than the end of the process will do.
    """
    dist.all_reduce(torch.zeros(1))  # The others may be far behind, and a new group waits only as long as a beat.
    group = dist.new_group(backend="gloo", timeout=timedelta(seconds=_SILENCE))
    left = threading.Event()
    is_failing = False

    def beat() -> None:
        have_all_left = torch.zeros(1)
        try:
            while not have_all_left:
                have_all_left.fill_(left.wait(_INTERVAL))
                if is_failing:
                    return
                dist.all_reduce(have_all_left, dist.ReduceOp.MIN, group)
        except RuntimeError as error:
            if not left.wait(_GRACE):
                logging.getLogger(__name__).critical("Error: %s", LOST.format(str(error).splitlines()[0]))
                os._exit(1)

    thread = threading.Thread(target=beat, name="lapwave heartbeat", daemon=True)
    thread.start()
    try:
        yield
    except BaseException:
        is_failing = True
        raise
    finally:
        left.set()
        thread.join()
        dist.destroy_process_group(group)
        group = None  # Its connections close with the last reference, which a traceback would keep.
