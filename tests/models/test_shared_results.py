"""Work that one fit divides among idle cores."""

import time
from functools import partial
from threading import Barrier, Semaphore

import pytest

from cmgl_utils.models.shared_results import CORES, get_or_compute, precompute_results, start_timer


def test_tasks_use_callers_core_and_idle_cores_and_count_as_callers_time():
    barrier, cores, shared = Barrier(2, timeout=30), Semaphore(2), {}

    def compute_value(value):
        barrier.wait()  # raises unless two tasks run at once
        end = time.thread_time() + 0.02
        while time.thread_time() < end:
            pass
        return value

    tasks, get_seconds = {k: partial(compute_value, k) for k in range(4)}, start_timer(shared)
    with cores, CORES.set(cores):
        precompute_results(shared, tasks)
    assert [get_or_compute(shared, k, task) for k, task in tasks.items()] == [0, 1, 2, 3]
    assert get_seconds() >= sum(result.seconds for result in shared.values()) >= 0.08


def test_failed_task_raises_in_caller_and_releases_its_core():
    cores = Semaphore(1)
    with pytest.raises(ZeroDivisionError), cores, CORES.set(cores):
        precompute_results({}, {"valid": lambda: 1, "invalid": lambda: 1 / 0})
    assert [cores.acquire(blocking=False) for _ in range(2)] == [True, False]
