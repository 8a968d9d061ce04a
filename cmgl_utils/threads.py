"""Limit the thread pools of the numerical libraries."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

from threadpoolctl import ThreadpoolController

MIN_PARALLEL_VALUES = 20_000_000  # array size from which several threads are faster than one


@cache
def get_thread_pools() -> ThreadpoolController:
    """Return the process's cached controller of native thread pools."""
    return ThreadpoolController()


def limit_threads(value_count: int) -> AbstractContextManager:
    """Return a context that limits BLAS to one thread if `value_count` is small.

    On small tables, the thread pools of NumPy, SciPy and PyTorch only contend for the cores.
    """
    if value_count < MIN_PARALLEL_VALUES:
        return get_thread_pools().limit(limits=1, user_api="blas")
    return nullcontext()
