"""Fit estimators to splits of cohorts, in parallel and resumably, and tabulate the results."""

import sys
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from sklearn.base import clone
from tqdm import tqdm

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.outcomes import Targets
from cmgl_utils.data.splits import Split
from cmgl_utils.evaluation.cache import Cache, Record, compute_fit_key
from cmgl_utils.evaluation.parallel import run_jobs
from cmgl_utils.evaluation.worker import FitRequest, fit_estimators
from cmgl_utils.models.estimator import Estimator
from cmgl_utils.models.nn.devices import limit_worker_count


@dataclass
class Fit:
    """One method on one split of one cohort. Running it fills `record`, and may fit `model`."""

    cohort: Cohort
    split: Split
    method: str
    model: Estimator
    record: Record = field(default_factory=dict)

    @property
    def tags(self) -> dict[str, Any]:
        """The columns that identify the fit. `cohort` is the title to show."""
        names = {"cohort": self.cohort.title, "cohort_name": self.cohort.name}
        split = {"seed": self.split.seed, "fold": self.split.fold, "fraction": self.split.fraction}
        study = {} if self.split.study is None else {"study": self.split.study}
        return names | {"method": self.method} | split | study

    @property
    def test(self) -> Cohort:
        """The test patients."""
        return self.cohort.subset(self.split.test)

    @property
    def targets(self) -> Targets:
        """The outcomes of the test patients."""
        return self.model.outcome.get_targets(self.cohort).loc[self.split.test]

    @property
    def predictions(self) -> pd.DataFrame:
        """Test patients × outputs, such as class probabilities."""
        outcome = self.model.outcome
        names = outcome.encode_targets(outcome.get_targets(self.cohort))[0]
        return pd.DataFrame(self.record["predictions"], self.split.test, names.tolist())


@dataclass
class Results:
    """The result of `cross_fit`.

    Attributes:
        fits: the completed fits. Each has its `cohort`, `split`, `method` name and `model`, which
            is fitted only with `keep_models`.
    """

    fits: list[Fit]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per fit, with its tags, metrics, CPU seconds and tuned settings."""
        return pd.DataFrame(
            fit.tags
            | fit.model.outcome.compute_metrics(fit.targets, fit.predictions)
            | {name: value.item() for name, value in fit.record.items() if value.ndim == 0}
            for fit in self.fits
        )

    @cached_property
    def calls(self) -> pd.DataFrame:
        """A row per fit and test patient, with the label, the call and their probabilities."""
        tables = [f.model.outcome.tabulate_predictions(f.targets, f.predictions) for f in self.fits]
        pairs = zip(self.fits, tables, strict=True)
        return pd.concat(pd.DataFrame(fit.tags | dict(table)) for fit, table in pairs).reset_index()


def run_fits(
    fits: list[Fit],
    n_jobs: int = -1,
    scheduler: str | None = None,
    cache: str | Path | None = None,
    keep_models: bool = False,
) -> Results:
    """Run the fits that are not cached. Each model is seeded by its split.

    Args:
        fits: the fits, which are updated in place.
        n_jobs: the number of local workers; -1 for one per core, as far as a GPU's memory allows.
        scheduler: the address of a Dask scheduler to use instead.
        cache: the directory of finished fits.
        keep_models: keep each fitted model. The cache holds no models, so it is not used.

    Returns:
        The finished fits.
    """
    store = Cache(Path(cache).resolve() if cache and not keep_models else None)
    cohorts = {id(fit.cohort): fit.cohort for fit in fits} if store.directory else {}
    fingerprints = {key: cohort.compute_fingerprint() for key, cohort in cohorts.items()}

    # Estimators of one type on one split are one job, so that they can share results.
    batches: dict[tuple[int, type], list[FitRequest]] = defaultdict(list)
    for index, fit in enumerate(fits):
        fit.model = clone(fit.model).set_params(random_state=fit.split.seed)
        fingerprint = fingerprints.get(id(fit.cohort))
        key = fingerprint and compute_fit_key(fingerprint, fit.split, fit.model, fit_estimators)
        fit.record = store.read_record(key) or {}
        if not fit.record:
            batches[id(fit.split), type(fit.model)].append(FitRequest(index, key, fit.model))
    jobs = [
        (fits[batch[0].fit_index].cohort, (fits[batch[0].fit_index].split, batch))
        for batch in batches.values()
    ]

    if not scheduler:  # only the workers of a cluster need to have the device
        devices = {name for fit in fits for name in _list_devices(fit.model)}
        worker_limit = limit_worker_count(joblib.cpu_count(), devices)
        n_jobs = worker_limit if n_jobs == -1 else n_jobs
    worker = partial(fit_estimators, store.write_record, keep_models)
    finished = run_jobs(worker, jobs, n_jobs, scheduler)
    disable = False if "ipykernel" in sys.modules else None  # a bar in notebooks and terminals only
    for batch in tqdm(finished, total=len(jobs), leave=False, disable=disable, delay=2):
        for (index, key, model), record in batch:
            store.write_record(key, record)  # the worker may have written to another disk
            fits[index].model, fits[index].record = model, record
    return Results(fits)


def _list_devices(model: Estimator) -> list[str]:
    """Return the `device` of `model`, and of each of the package's estimators nested in it."""
    nested = (value for value in model.get_params().values() if isinstance(value, Estimator))
    return [estimator.device for estimator in (model, *nested) if hasattr(estimator, "device")]
