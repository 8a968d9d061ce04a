"""Run jobs on local cores or on a Dask cluster, with identical results."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from threading import Semaphore
from typing import Any

import joblib
import torch

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.exceptions import CmglWarning, ParameterError
from cmgl_utils.models.shared_results import CORES
from cmgl_utils.threads import get_thread_pools

_MAX_THREADED_JOBS = 15  # up to here, threads finish before worker processes have imported PyTorch


def run_jobs[T](
    worker: Callable[[Cohort, Any], T],
    jobs: Sequence[tuple[Cohort, Any]],
    n_jobs: int = -1,
    scheduler: str | None = None,
) -> Iterator[T]:
    """Run a function on each job, in parallel.

    Args:
        worker: the function, which is called as `worker(cohort, job)`.
        jobs: the (cohort, job) pairs.
        n_jobs: the number of local workers; -1 for one per core.
        scheduler: the address of a Dask scheduler to use instead.

    Yields:
        The results, in order of completion.
    """
    categories = (category for action, _, category, *_ in warnings.filters if action == "ignore")
    ignored: list[Any] = [c for c in categories if c.__module__ == CmglWarning.__module__]
    worker = partial(_run_on_one_thread, worker, ignored)
    if scheduler and jobs:
        yield from _run_on_cluster(worker, jobs, scheduler)
        return
    backend = "threading" if len(jobs) <= _MAX_THREADED_JOBS else "loky"
    if backend == "threading":  # a job can then divide its work among the idle cores
        worker = partial(_run_with_core, worker, Semaphore(joblib.effective_n_jobs(n_jobs)))
    parallel = joblib.Parallel(n_jobs, backend, return_as="generator_unordered", batch_size=1)
    with _limit_threads():
        yield from parallel(joblib.delayed(worker)(*job) for job in jobs)


def _run_on_cluster[T](
    worker: Callable[[Cohort, Any], T], jobs: Sequence[tuple[Cohort, Any]], scheduler: str
) -> Iterator[T]:
    from distributed import Client, as_completed  # slow to import

    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ParameterError(f"No Dask scheduler responds at {scheduler!r}: {error}") from error
    with client:
        # A cohort is submitted as a task, not scattered, so Dask recomputes it if a worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            cohorts = {id(cohort): cohort for cohort, _ in jobs}
            remote = {key: client.submit(_get_cohort, c, pure=False) for key, c in cohorts.items()}
        futures = [client.submit(worker, remote[id(c)], j, pure=False) for c, j in jobs]
        for future in as_completed(futures, loop=client.loop):
            yield future.result()


def _get_cohort(cohort: Cohort) -> Cohort:
    return cohort


def _run_with_core[T](
    worker: Callable[[Cohort, Any], T], cores: Semaphore, cohort: Cohort, job: Any
) -> T:
    with cores, CORES.set(cores):
        return worker(cohort, job)


def _run_on_one_thread[T](
    worker: Callable[[Cohort, Any], T], ignored: list[type[Warning]], cohort: Cohort, job: Any
) -> T:
    """Run `worker` without `ignored` warnings, on one thread: parallel sums round differently."""
    for category in ignored:  # a worker process does not inherit the caller's filters
        warnings.simplefilter("ignore", category)
    torch.set_num_threads(1)
    get_thread_pools().limit(limits=1)
    return worker(cohort, job)


@contextmanager
def _limit_threads() -> Iterator[None]:
    thread_count = torch.get_num_threads()
    try:
        with get_thread_pools().limit(limits=1):
            yield
    finally:
        torch.set_num_threads(thread_count)
