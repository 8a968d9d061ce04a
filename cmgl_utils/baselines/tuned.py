"""Hyperparameter search for a neural baseline, on its validation split."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import pandas as pd
from sklearn.base import clone

from cmgl_utils.baselines.neural import BaselineNetwork, NeuralBaseline
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.models.classifier import Classifier
from cmgl_utils.models.shared_results import SharedResults


class CoordinateSearch(Classifier):
    """Tunes one hyperparameter at a time, with the others fixed at their best values so far.

    Args:
        model: the baseline, with its initial hyperparameters.
        values: the candidate values of each hyperparameter, in search order.
        random_state: the seed of every fit.
    """

    def __init__(
        self,
        model: NeuralBaseline,
        values: Mapping[str, Sequence[Any]],
        random_state: int | None = 0,
    ) -> None:
        self.model = model
        self.values = values
        self.random_state = random_state

    @property
    def choices_(self) -> dict[str, float]:
        """The selected value of each hyperparameter."""
        return {name: self.best_.get_params()[name] for name in self.values}

    def fit(self, cohort: Cohort, *, shared: SharedResults | None = None) -> Self:
        """Run the search on `cohort`, with `shared` as the cache, and return `self`."""
        shared = {} if shared is None else shared
        best = clone(self.model).set_params(random_state=self.random_state)
        best.fit(cohort, shared=shared)
        for name, values in self.values.items():
            candidates = [value for value in values if value != best.get_params()[name]]
            trials = [clone(best).set_params(**{name: value}) for value in candidates]
            fits = [best, *(trial.fit(cohort, shared=shared) for trial in trials)]
            best = max(fits, key=lambda fit: fit.history_["validation"].max())
        self.best_, self.output_names_, self.inputs_ = best, best.classes_, best.inputs_
        return self

    @property
    def network_(self) -> BaselineNetwork:
        """The network of the best candidate."""
        return self.best_.network_

    def predict_proba(self, cohort: Cohort, *, check: bool = True) -> pd.DataFrame:
        """Return the best fit's class probabilities for `cohort`, passing `check` to it."""
        return self.best_.predict_proba(cohort, check=check)
