import sys
import time
import warnings
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from cmgl_utils import CMGL
from cmgl_utils.baselines.early_fusion import EarlyFusionClassifier
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.data.splits import make_folds
from cmgl_utils.evaluation import cache, code_digest
from cmgl_utils.evaluation.worker import FitRequest, fit_estimators
from cmgl_utils.models.methods import METHODS, make_method
from cmgl_utils.models.shared_results import get_or_compute, start_timer

COHORT = simulate_cohort(60, signal=0.5)
SPLIT = make_folds(COHORT, 3, 1)[0]
MODELS = {name: make_method(name, 3) for name in METHODS}
MODELS |= {"portable": CMGL("portable"), "panel": CMGL(panel=5)}


def compute_key(model):
    return cache.compute_fit_key("", SPLIT, model, fit_estimators)


@pytest.mark.parametrize(
    ("file", "text", "changed_recipes"),
    [
        ("evaluation/worker.py", "x = 1", {"plus", "paper"}),
        ("data/splits.py", "x = 1", {"plus", "paper"}),
        ("models/plus/experts.py", "x = 1", {"plus"}),
        ("models/paper/stage1.py", "x = 1", {"paper"}),
        ("data/splits.py", "# A comment.", set()),
        ("plots/charts.py", "x = 1", set()),
        ("reporting/report.py", "x = 1", set()),
        ("io/delimited.py", "x = 1", set()),
    ],
)
def test_key_changes_only_with_code_of_the_fit(file, text, changed_recipes, monkeypatch):
    before = {recipe: compute_key(CMGL(recipe)) for recipe in ("plus", "paper")}
    edited, read_bytes = code_digest.PACKAGE / file, Path.read_bytes
    assert edited.is_file()
    monkeypatch.setattr(Path, "read_bytes", lambda p: read_bytes(p) + text.encode() * (p == edited))
    assert {name for name in before if compute_key(CMGL(name)) != before[name]} == changed_recipes


def test_key_ignores_docstrings(monkeypatch):
    before, read_bytes = compute_key(CMGL()), Path.read_bytes
    edit = (b'\n    """Return ', b'\n    """Compute\n    and return ')
    assert edit[0] in read_bytes(code_digest.PACKAGE / "data/splits.py")
    monkeypatch.setattr(Path, "read_bytes", lambda path: read_bytes(path).replace(*edit))
    assert compute_key(CMGL()) == before


@pytest.mark.parametrize("name", MODELS)
def test_key_covers_all_executed_code(name, monkeypatch):
    cohort = COHORT.with_omics(COHORT.omics | {"mirna": COHORT.omics["mirna"][5:]})
    hashed, executed, read_bytes = set(), set(), Path.read_bytes
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", lambda path: hashed.add(path) or read_bytes(path))
        compute_key(MODELS[name])
    job = (SPLIT, [FitRequest(0, None, MODELS[name])])
    sys.setprofile(lambda frame, *_: executed.add(frame.f_code.co_filename))
    try:
        with warnings.catch_warnings(action="ignore"):
            fit_estimators(lambda *_: None, False, cohort, job)
    finally:
        sys.setprofile(None)
    in_package = {path for path in map(Path, executed) if path.is_relative_to(code_digest.PACKAGE)}
    assert len(in_package) > 5
    assert in_package - hashed == set()


@pytest.mark.parametrize("library", ["numpy", "xgboost-cpu"])
def test_key_changes_with_any_library(library, monkeypatch):
    before, installed = cache.hash_environment(), list(cache.distributions())
    upgraded = SimpleNamespace(name=library, version="99")
    monkeypatch.setattr(cache, "distributions", lambda: [*installed, upgraded])
    assert cache.hash_environment.__wrapped__() != before


def test_code_without_file_has_no_key(monkeypatch):
    monkeypatch.setitem(sys.modules, "cell", cell := ModuleType("cell"))
    exec("def select_columns(x, k): return x[:, :k]", vars(cell))
    functions = (np.abs, partial(cell.select_columns, k=3), lambda x: x)
    pipelines = (make_pipeline(FunctionTransformer(f), RidgeClassifier()) for f in functions)
    assert [compute_key(EarlyFusionClassifier(p)) is None for p in pipelines] == [False, True, True]


def test_timer_charges_each_reused_result_once(monkeypatch):
    clock, shared = [], {}
    monkeypatch.setattr(time, "thread_time", lambda: sum(clock))

    def run_fit(**costs):
        get_seconds = start_timer(shared)
        for key, cost in [*costs.items()] * 2:
            get_or_compute(shared, key, partial(clock.append, cost))
        return get_seconds()

    assert [run_fit(stage1=5, graph=2), run_fit(stage1=5, other=1), run_fit()] == [7, 6, 0]
