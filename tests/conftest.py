import gc
import os
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

from cmgl_utils import CMGL, load_cohort
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.models.recipe import PAPER

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")
# Test processes run side by side, one to a core.
torch.set_num_threads(1)
threadpool_limits(1)
DOWNLOADS = os.environ.get("CMGL_DATA", "")


def pytest_collection_modifyitems(items):
    """Run the book's and chapters' tests first, or the other cores wait for them at the end."""
    items.sort(key=lambda item: item.path.parent.name != "reporting")
    gc.freeze()  # or each collection traverses every imported module


@pytest.fixture(autouse=True)
def data_home(tmp_path_factory, monkeypatch):
    """An empty download directory, so that no test depends on what the machine has."""
    directory = tmp_path_factory.mktemp("downloads")
    monkeypatch.setenv("CMGL_DATA", str(directory))
    monkeypatch.setenv("CMGL_CACHE", str(tmp_path_factory.getbasetemp() / "converted"))
    return directory


@pytest.fixture
def downloaded(monkeypatch):
    """Load a catalogue cohort that is already on the machine, or skip the test."""
    from cmgl_utils.datasets.catalogue import list_cached_datasets

    def load_or_skip(name):
        if DOWNLOADS:
            monkeypatch.setenv("CMGL_DATA", str(Path(DOWNLOADS).resolve()))
        if not list_cached_datasets(name):
            pytest.skip(f"{name} is not in $CMGL_DATA: run `cmgl fetch {name}`")
        return load_cohort(name)

    return load_or_skip


@pytest.fixture(scope="session")
def parts():
    """A simulated training cohort, and new patients like it."""
    cohort = simulate_cohort(330)
    return cohort.subset(cohort.patients[:270]), cohort.subset(cohort.patients[270:])


@pytest.fixture(scope="session")
def plus(parts):
    return CMGL("plus", random_state=0).fit(parts[0])


@pytest.fixture(scope="session")
def paper(parts):
    return CMGL(replace(PAPER.capped(30), ks=(7, 15)), random_state=0).fit(parts[0])


@pytest.fixture(params=["plus", "paper"])
def model(request):
    return request.getfixturevalue(request.param)


def pytest_sessionfinish():
    gc.unfreeze()  # or Triton reports its frozen objects as leaks
