from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from distributed import LocalCluster
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

from cmgl_utils import CMGL, Cohort, cross_fit
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.evaluation import parallel
from cmgl_utils.evaluation.cross_validation import make_fits
from cmgl_utils.evaluation.runner import run_fits
from cmgl_utils.models.estimator import Estimator
from cmgl_utils.models.methods import make_method
from cmgl_utils.models.paper.stage1 import ConfidenceNetwork
from cmgl_utils.models.recipe import PAPER, PLUS

COHORT = simulate_cohort(60, signal=0.5)
CAPPED_PAPER = replace(PAPER.capped(3), ks=(3, 7))


@pytest.fixture
def fits(monkeypatch):
    """The estimators fitted so far. Setting `limit` interrupts the run after that many fits."""

    class Log(list):
        limit = None

    log, original = Log(), Estimator.fit

    def fit(self, cohort, **options):
        if len(log) == log.limit:
            raise KeyboardInterrupt
        log.append(self)
        return original(self, cohort, **options)

    monkeypatch.setattr(Estimator, "fit", fit)
    return log


def has_equal_predictions(first, second):
    return all(a.predictions.equals(b.predictions) for a, b in zip(first, second, strict=True))


def make_capped_methods(*names):
    return {name: make_method(name, 3) for name in names}


def test_test_patients_do_not_affect_training():
    """Change a fold's test labels, and the values of all its test patients but the first."""
    methods = make_capped_methods("cmgl-plus", "cmgl-paper", "mogonet", "svm")
    first_fold = make_fits(COHORT, methods, 3, 1)[::3]
    test = first_fold[0].split.test
    labels, mrna = COHORT.labels.copy(), COHORT.omics["mrna"].copy()
    labels[test], mrna.loc[test[1:]] = "class 0", 9.0
    changed = Cohort(COHORT.omics | {"mrna": mrna}, labels)
    before, after = (
        run_fits([replace(f, cohort=c) for f in first_fold], 1) for c in (COHORT, changed)
    )
    for a, b in zip(before.fits, after.fits, strict=True):
        np.testing.assert_allclose(a.predictions[:1], b.predictions[:1], atol=1e-6)


def test_run_resumes_after_interruption_and_damaged_record(tmp_path, fits):
    def run_cached(directory=tmp_path):
        return cross_fit(COHORT, "svm", 4, 1, n_jobs=1, cache=directory).fits

    fits.limit = 3
    with pytest.raises(KeyboardInterrupt):
        run_cached()
    next(tmp_path.iterdir()).write_bytes(b"PK\x03\x04 truncated")
    fits.limit = None
    resumed = run_cached()
    assert len(fits) == 5
    assert has_equal_predictions(resumed, run_cached())
    assert len(fits) == 5
    assert has_equal_predictions(resumed, run_cached(directory=None))


def test_cache_hit_requires_same_data_and_settings(tmp_path, fits):
    def run_cached(cohort=COHORT, model=None, seed=1):
        requested = make_fits(cohort, {"m": model or CMGL(CAPPED_PAPER)}, 2, seed)
        run_fits(requested[:1], 1, cache=tmp_path)
        return len(fits)

    perturbed = COHORT.with_omics(COHORT.omics | {"mrna": COHORT.omics["mrna"] + 1e-3})
    other = CMGL(replace(CAPPED_PAPER, dropout=0.1))
    assert [run_cached(), run_cached(), run_cached(perturbed)] == [1, 1, 2]
    assert [run_cached(model=other), run_cached(seed=2)] == [3, 4]
    nested = [make_pipeline(RidgeClassifier(alpha)) for alpha in (1, 1, 2)]
    assert [run_cached(model=model) for model in nested] == [5, 5, 6]


def test_variants_share_stage1_without_changing_results(monkeypatch):
    calls, original = [], ConfidenceNetwork.fit
    monkeypatch.setattr(ConfidenceNetwork, "fit", lambda *a: calls.append(1) or original(*a))
    methods = {
        "default": CMGL(CAPPED_PAPER),
        "union": CMGL(replace(CAPPED_PAPER, graph="union", ks=(3,))),
    }
    shared = cross_fit(COHORT, methods, 2, 1, n_jobs=1)
    assert len(calls) == 2
    assert shared.scores["k"].tolist()[2:] == [3, 3]
    isolated = cross_fit(COHORT, {"union": methods["union"]}, 2, 1, n_jobs=1)
    assert has_equal_predictions(shared.fits[2:], isolated.fits)


@pytest.mark.slow
def test_threads_and_processes_match_serial_predictions(monkeypatch):
    methods = make_capped_methods("cmgl-plus", "html", "logistic") | {
        "paper": CMGL(replace(CAPPED_PAPER, ks=(3,)))
    }
    serial, threaded = (cross_fit(COHORT, methods, 2, 1, n_jobs=n).fits for n in (1, 2))
    assert has_equal_predictions(serial, threaded)
    monkeypatch.setattr(parallel, "_MAX_THREADED_JOBS", 0)
    # Only CMGL+ runs in processes: a network's imports would take most of the test's time in each.
    assert has_equal_predictions(serial[:2], run_fits(make_fits(COHORT, methods, 2, 1)[:2], 2).fits)


@pytest.mark.slow
def test_dask_cluster_matches_serial_predictions_after_worker_loss(tmp_path, monkeypatch):
    """The workers run in this process, which saves each of them from importing PyTorch."""
    grid = (COHORT, {"m": CMGL(PLUS.capped(5))}, 3, [1, 2])
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=False, protocol="tcp", **options) as cluster:
        fit_counter, original = count(), Estimator.fit

        def fit_or_stop_worker(self, cohort, **arguments):
            if next(fit_counter) == 2:  # close the worker that holds the cohort, without a handoff
                worker = next(w for w in cluster.workers.values() if has_cohort(w))
                cluster.sync(worker.close, executor_wait=False)
            return original(self, cohort, **arguments)

        def has_cohort(worker):
            return any(isinstance(value, Cohort) for value in list(worker.data.values()))

        with monkeypatch.context() as patch:
            patch.setattr(Estimator, "fit", fit_or_stop_worker)
            remote = cross_fit(*grid, scheduler=cluster.scheduler_address, cache=tmp_path)
        assert len(cluster.scheduler.workers) == 1
    assert has_equal_predictions(remote.fits, cross_fit(*grid, n_jobs=1).fits)
    assert remote.scores["fold"].tolist() == [0, 1, 2] * 2
