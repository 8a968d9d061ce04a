"""Device selection, with mocked GPUs: an 8 GB one without bfloat16, and an 80 GB one with it."""

from types import SimpleNamespace

import joblib
import pytest
import torch

from cmgl_utils import cross_validate
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.evaluation import runner
from cmgl_utils.exceptions import ParameterError
from cmgl_utils.models.nn.devices import has_bfloat16, resolve_device

GPUS = [SimpleNamespace(total_memory=8e9, major=7), SimpleNamespace(total_memory=80e9, major=9)]


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(GPUS))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda gpu: GPUS[gpu.index or 0])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: (GPUS[gpu.index].major, 0))


def get_worker_count(monkeypatch, method, **options):
    """Return the `n_jobs` with which `cross_validate` would start its jobs on 16 cores."""

    def raise_worker_count(worker, jobs, n_jobs, scheduler):
        raise InterruptedError(n_jobs)

    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    monkeypatch.setattr(runner, "run_jobs", raise_worker_count)
    with pytest.raises(InterruptedError) as raised:
        cross_validate(simulate_cohort(30), method, **options)
    return raised.value.args[0]


@pytest.mark.usefixtures("two_gpus")
def test_bfloat16_and_index_are_checked_on_the_named_gpu():
    assert [has_bfloat16(resolve_device(f"cuda:{index}")) for index in (0, 1)] == [False, True]
    with pytest.raises(ParameterError, match="finds 2 CUDA GPU"):
        resolve_device("cuda:2")


@pytest.mark.usefixtures("two_gpus")
@pytest.mark.parametrize(
    ("method", "options", "expected"),
    [
        ("html", {}, 2),
        ("html", {"device": "cuda:1"}, 16),
        ("html", {"device": "cpu"}, 16),
        ("html", {"n_jobs": 5}, 5),
        ("logistic", {}, 16),
    ],
)
def test_default_worker_count_fits_gpu_memory(method, options, expected, monkeypatch):
    assert get_worker_count(monkeypatch, method, **options) == expected


def test_only_a_cluster_client_may_lack_the_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert get_worker_count(monkeypatch, "html", device="cuda", scheduler="mocked") == -1
    with pytest.raises(ParameterError, match="finds no CUDA GPU"):
        cross_validate(simulate_cohort(30), "html", device="cuda")
