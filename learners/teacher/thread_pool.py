"""Runs batches concurrently on a CPU. For small batches, that is much faster than splitting each among the cores."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import torch

_MAX_THREADS = 4


def get_thread_count(device: str) -> int:
    """Return the number of batches to process concurrently on `device`: 1 on an accelerator, up to 4 on a CPU."""
    return min(torch.get_num_threads(), _MAX_THREADS) if device == "cpu" else 1


def map_parallel[Batch, Result](
    device: str, function: Callable[[Batch], Result], batches: Sequence[Batch]
) -> list[Result]:
    """Call a function on each batch, in `get_thread_count(device)` threads.

    If a call raises an exception, it propagates after the other running calls have finished.

    Args:
        device: The device that `function` computes on.
        function: Processes one batch.
        batches: The batches.

    Returns:
        The result for each batch, in order.
    """
    thread_count = get_thread_count(device)
    if min(thread_count, len(batches)) < 2:
        return [function(batch) for batch in batches]
    pool = _get_thread_pool(thread_count, torch.get_num_threads(), os.getpid())
    futures = [pool.submit(function, batch) for batch in batches]
    try:
        return [future.result() for future in futures]
    finally:
        wait([future for future in futures if not future.cancel()])


@cache
def _get_thread_pool(pool_size: int, torch_thread_count: int, process_id: int) -> ThreadPoolExecutor:
    """Return a pool whose threads divide torch's intra-op threads equally.

    `process_id` is part of the cache key, because threads do not survive a fork.
    """
    pool = ThreadPoolExecutor(pool_size, thread_name_prefix="teacher")
    barrier = threading.Barrier(pool_size)

    def initialize_thread(_: int) -> None:
        torch.get_num_threads()  # a thread's first call resets its count to the default, so it must come first
        barrier.wait()
        torch.set_num_threads(torch_thread_count // pool_size)

    list(pool.map(initialize_thread, range(pool_size)))
    torch.set_num_threads(torch_thread_count)  # restores the default for other threads, which the calls above changed
    return pool
