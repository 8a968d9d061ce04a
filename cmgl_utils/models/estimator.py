"""The base class of every model, for any outcome."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.inputs import InputPipeline, OmicArrays
from cmgl_utils.data.missingness import balance_missingness
from cmgl_utils.data.options import validate_value
from cmgl_utils.data.outcomes import Outcome
from cmgl_utils.data.preprocess import Preprocessing
from cmgl_utils.data.splits import encode_groups, make_validation_mask, require_class_sizes
from cmgl_utils.exceptions import ParameterError
from cmgl_utils.models.shared_results import SharedResults, get_or_compute

_Seed = Annotated[int, Field(ge=0, lt=2**32)]


@dataclass(frozen=True)
class InputRequirements:
    """How a method's training data is prepared.

    Attributes:
        preprocessing: the steps applied to each omic.
        validates: the method holds out a validation set, which preprocessing is not fitted on.
        balances_missingness: equalise each omic's missing rate across strata. A nonlinear method
            could otherwise detect mean-imputed profiles, and learn the missingness pattern.
        omics: the only omics that the method reads.
        unlabelled: the method also learns from patients whose outcome is unknown.
    """

    preprocessing: Preprocessing = Preprocessing(clip=5.0)
    validates: bool = False
    balances_missingness: bool = True
    omics: tuple[str, ...] | None = None
    unlabelled: bool = False


@dataclass
class TrainingData:
    """Preprocessed training data."""

    outcome: Outcome
    dims: dict[str, int]  # the feature count of each omic
    data: OmicArrays
    y: np.ndarray
    n_classes: int  # the number of outputs
    strata: np.ndarray
    groups: np.ndarray
    validation: np.ndarray  # the mask of the patients held out for early stopping
    seed: int
    cohort: Cohort  # the patients of `data`, for their clinical columns
    unlabelled: OmicArrays | None = None
    shared: SharedResults = field(default_factory=dict)
    shared_key: Hashable = None  # identifies these arrays in `shared`

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return `compute()`, or its cached value under `key` from another fit to these arrays."""
        return get_or_compute(self.shared, (self.shared_key, key), compute)


class Estimator(BaseEstimator):
    """A model of cohorts. A subclass defines `outcome`, `_fit_data` and `predict_outputs`."""

    outcome: Outcome
    requirements: ClassVar[InputRequirements] = InputRequirements()
    output_names_: np.ndarray
    inputs_: InputPipeline

    def __init__(self, random_state: int | None = 0) -> None:
        self.random_state = random_state

    @property
    def features_(self) -> dict[str, pd.Index]:
        """The feature names of each omic that the model reads."""
        return self.inputs_.features

    @property
    def choices_(self) -> dict[str, float]:
        """The hyperparameters that the fit selected, which are recorded with its scores."""
        return {}

    @property
    def is_portable(self) -> bool:
        """Whether the model reads another platform's profiles without `harmonise`."""
        return False

    def get_implementation(self) -> type:
        """Return the class that implements training, whose code is part of the cache key."""
        return type(self)

    def fit(self, cohort: Cohort, *, shared: SharedResults | None = None) -> Self:
        """Train the model.

        Args:
            cohort: the training patients. Some methods also use those with an unknown outcome.
            shared: a dictionary that caches intermediate results across fits to `cohort`.

        Returns:
            The fitted model.
        """
        if not isinstance(cohort, Cohort):
            raise ParameterError(
                f"fit takes a Cohort, not a {type(cohort).__name__}: see load_cohort."
            )
        validate_value("random_state", self.random_state, _Seed | None)
        results = {} if shared is None or self.random_state is None else shared
        key = (id(cohort), self.outcome, self._get_requirements(), self.random_state)
        # The entry references `cohort`, so that its ID cannot be reused.
        _, self.output_names_, self.inputs_, training = get_or_compute(
            results, key, lambda: (cohort, *self._prepare_data(cohort))
        )
        self._fit_data(replace(training, shared=results, shared_key=key))
        return self

    def predict_outputs(self, cohort: Cohort, *, check: bool = True) -> pd.DataFrame:
        """Return patients × outputs for `cohort`. With `check`, incompatible data raises."""
        raise NotImplementedError

    def _require_cohort(self, cohort: Cohort) -> None:
        check_is_fitted(self, "output_names_")
        if not isinstance(cohort, Cohort) or not len(cohort):
            raise ParameterError("cohort must be a Cohort of at least 1 patient: see load_cohort.")

    def _transform_cohort(self, cohort: Cohort, check: bool) -> OmicArrays:
        self._require_cohort(cohort)
        return self.inputs_.transform(cohort, check)

    def _prepare_data(self, cohort: Cohort) -> tuple[np.ndarray, InputPipeline, TrainingData]:
        requirements, outcome = self._get_requirements(), self.outcome
        if requirements.omics:
            cohort = cohort.only(requirements.omics).drop_unmeasured()
        require_class_sizes(cohort, 2, "training", outcome)
        targets = outcome.get_targets(cohort)
        labelled = cohort.subset(targets.index)
        output_names, y = outcome.encode_targets(targets)
        strata = np.unique(outcome.get_strata(targets).to_numpy(), return_inverse=True)[1]
        seed = np.random.randint(2**31) if self.random_state is None else int(self.random_state)
        groups = encode_groups(labelled)
        validation = make_validation_mask(strata, groups, seed)
        rows = ~validation if requirements.validates else np.ones(len(y), bool)
        unlabelled = cohort.patients.difference(labelled.patients, sort=False)
        uses_unlabelled = requirements.unlabelled and len(unlabelled) > 0
        if uses_unlabelled and not requirements.preprocessing.top_features:
            omics = [omic for omic, table in labelled.omics.items() if len(table) > 1]
            inputs = InputPipeline.fit(cohort.only(omics), requirements.preprocessing)
        else:
            fit_cohort = labelled.subset(labelled.patients[rows])
            inputs = InputPipeline.fit(fit_cohort, requirements.preprocessing, y[rows], outcome)
        data = inputs.transform(labelled)
        if requirements.balances_missingness:
            data = data.select_rows(balance_missingness(data.present, strata, rows, seed))
        dims = {omic: len(scaler.feature_indices) for omic, scaler in inputs.scalers.items()}
        training = TrainingData(
            outcome, dims, data, y, len(output_names), strata, groups, validation, seed, labelled
        )
        if uses_unlabelled:
            training.unlabelled = inputs.transform(cohort.subset(unlabelled))
        return output_names, inputs, training

    def _get_requirements(self) -> InputRequirements:
        return self.requirements

    def _fit_data(self, training: TrainingData) -> None:
        raise NotImplementedError
