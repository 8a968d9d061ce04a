"""Intermediate results that several fits to one training cohort share."""

import time
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from threading import Semaphore
from typing import Any

type SharedResults = dict[Hashable, SharedResult]
# The cores of a threaded run. Each running job holds one.
CORES: ContextVar[Semaphore | None] = ContextVar("cores", default=None)


@dataclass
class SharedResult:
    """A value, the CPU seconds spent computing it, and the number of cache hits."""

    value: Any
    seconds: float
    reuse_count: int = 0
    is_precomputed: bool = False  # in another thread, whose time is not the caller's


def get_or_compute[T](shared: SharedResults, key: Hashable, compute: Callable[[], T]) -> T:
    """Return the value that `shared` holds under `key`, first storing `compute()` if absent."""
    if key in shared:
        shared[key].reuse_count += 1
    else:
        start = time.thread_time()
        shared[key] = SharedResult(compute(), time.thread_time() - start)
    return shared[key].value


def precompute_results(shared: SharedResults, tasks: Mapping[Hashable, Callable[[], Any]]) -> None:
    """Compute the `tasks` whose keys are not in `shared` on the idle `CORES`, and store them.

    Outside a threaded run this does nothing, and `get_or_compute` computes each on first use.
    """
    cores, keys = CORES.get(), [key for key in tasks if key not in shared]
    if cores is None or len(keys) < 2:
        return

    def compute_result(key: Hashable) -> None:
        with cores:
            get_or_compute(shared, key, tasks[key])
        shared[key].is_precomputed = True

    cores.release()  # the caller's core, which is idle while it waits
    try:
        with ThreadPoolExecutor(len(keys)) as executor:
            list(executor.map(compute_result, keys))
    finally:
        cores.acquire()


def start_timer(shared: SharedResults) -> Callable[[], float]:
    """Return a function that gives the elapsed CPU seconds, plus those of the reused results.

    A fit's time thus equals its time in isolation, whichever fit populated `shared`.
    """
    start, counts = time.thread_time(), {key: result.reuse_count for key, result in shared.items()}

    def get_seconds() -> float:
        reused = (
            result
            for key, result in shared.items()
            if (key in counts or result.is_precomputed) and result.reuse_count > counts.get(key, 0)
        )
        return time.thread_time() - start + sum(result.seconds for result in reused)

    return get_seconds
