"""`MultiOmicsCox` and `MultiOmicsRegressor`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from pydantic import PositiveInt
from sklearn.utils.validation import check_is_fitted

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.options import validate_value
from cmgl_utils.exceptions import ParameterError
from cmgl_utils.models.checked_forward import run_network
from cmgl_utils.models.class_statistics import ClassStatistics
from cmgl_utils.models.coexpression import Coexpression, fit_coexpression
from cmgl_utils.models.estimator import TrainingData
from cmgl_utils.models.inspection import Inspection
from cmgl_utils.models.network import Network
from cmgl_utils.models.outcomes.base import ScoreModel
from cmgl_utils.models.outcomes.cox import CoxModel
from cmgl_utils.models.outcomes.network import ScoreNetwork
from cmgl_utils.models.outcomes.recipe import OutcomeRecipe
from cmgl_utils.models.outcomes.regression import RegressionModel
from cmgl_utils.models.outcomes.transfer import TransferScores
from cmgl_utils.models.serialization import model_file


class MultiOmicsModel(ScoreModel):
    """Stacked linear experts of all omics, adjusted for the covariates."""

    reads_omics = True
    network_: Network
    coexpression_: dict[str, Coexpression] | None
    subtypes_: ClassStatistics | None = None  # `harmonise` and the tissue check read it

    @property
    def coefficients_(self) -> pd.Series:
        """The change in the score per standard deviation of each feature, by omic and feature."""
        views = self.network_.get_submodule("stage1.views").children()
        pairs = zip(self.features_.items(), views, strict=True)
        weights = {
            omic: pd.Series(view.get_buffer("weights")[:, 0].numpy(), features)
            for (omic, features), view in pairs
        }
        return pd.concat(weights, names=["omic", "feature"]).rename("coefficient")

    def flag_patients(self, cohort: Cohort, *, check: bool = True) -> pd.DataFrame:
        """Run the per-patient checks of CMGL+.

        Args:
            cohort: the patients.
            check: raise `DataError` if `cohort` is incompatible with the training data.

        Returns:
            A row per patient, with `unfamiliar`, `omics_disagree`, and the `distrusted omics`,
            which are left out of the score.
        """
        result = self._inspect_cohort(cohort, check)
        names = np.array(result.omics)
        return pd.DataFrame(
            {
                "unfamiliar": result.unfamiliar,
                "omics_disagree": result.omics_disagree,
                "distrusted omics": [", ".join(names[row]) for row in result.distrusted.to_numpy()],
            }
        )

    def confidence(self, cohort: Cohort, *, check: bool = True) -> pd.DataFrame:
        """Compute each omic's share of the absolute contributions of a patient's omics.

        Args:
            cohort: the patients.
            check: raise `DataError` if `cohort` is incompatible with the training data.

        Returns:
            Patients × omics. A row sums to 1, or to 0 if the patient has no usable omic.
        """
        return self._inspect_cohort(cohort, check).confidence

    def explain(self, cohort: Cohort, top: int = 10, *, check: bool = True) -> pd.DataFrame:
        """List the features and covariates that move each patient's score the most.

        Args:
            cohort: the patients.
            top: the maximum number of rows per patient.
            check: raise `DataError` if `cohort` is incompatible with the training data.

        Returns:
            A row per `patient` and `rank`, with the `omic` (`"clinical"` for a covariate), the
            `feature`, its signed `attribution` to the score, and an omic feature's z-score `z`.
            A patient's attributions over all features sum to their score.
        """
        top = validate_value("top", top, PositiveInt)
        result = self._inspect_cohort(cohort, check)
        usable = result.output.stage1.usable.numpy()
        z = np.hstack([x * usable[:, [omic]] for omic, x in enumerate(result.data.x)])
        by_covariate = self._make_terms(cohort, check).split_scores(self.covariate_weights_)
        coefficients = self.coefficients_
        values = np.hstack([z * coefficients.to_numpy(), np.nan_to_num(by_covariate)], dtype="f4")
        names = np.array(
            [*coefficients.index, *(("clinical", name) for name in self.covariates_.names)], object
        )
        columns = torch.from_numpy(values).abs().topk(min(top, len(names))).indices.numpy()
        (row, rank), column = np.indices(columns.shape).reshape(2, -1), columns.ravel()
        table = pd.DataFrame(
            {"patient": cohort.patients[row], "rank": rank + 1}
            | {"omic": names[column, 0], "feature": names[column, 1]}
            | {"attribution": values[row, column]}
            | {"z": np.where(column < z.shape[1], z[row, column.clip(max=z.shape[1] - 1)], np.nan)}
        )
        return table[table["attribution"] != 0].reset_index(drop=True)

    def save(self, path: str | Path) -> None:
        """Write the fitted model to one file, atomically. It has no row per patient.

        Args:
            path: the file to create or replace.
        """
        check_is_fitted(self, "network_")
        state = {
            "class": type(self).__name__,
            "parameters": vars(self.outcome),
            "covariate weights": self.covariate_weights_.tolist(),
            "calibration": self._export_calibration(),
        }
        contents = model_file.ModelContents(
            *(self.network_, self.inputs_, self.output_names_, None, self.about_),
            *(self.random_state, None, self.coexpression_, self.covariates_, state),
        )
        model_file.write_model(contents, Path(path))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model file. No code in the file is executed.

        Args:
            path: a file that `save` wrote.

        Returns:
            The fitted model.

        Raises:
            ModelFileError: if the file is absent, damaged, or holds another class of model.
        """
        contents = model_file.read_model(Path(path), cls.__name__)
        state = contents.outcome_state
        options = {"covariates": contents.covariates.names or None}
        model = cls(**state["parameters"] | options | {"random_state": contents.random_state})
        model.network_, model.inputs_ = contents.network, contents.inputs
        model.output_names_, model.about_ = contents.classes, contents.about
        model.coexpression_, model.covariates_ = contents.coexpression, contents.covariates
        model.covariate_weights_ = np.array(state["covariate weights"])
        model._import_calibration(state["calibration"])
        return model

    def _get_transferred_weights(self, cohort: Cohort) -> list[np.ndarray] | None:
        return None

    def _fit_omics(
        self,
        training: TrainingData,
        folds: list[np.ndarray],
        covariates: np.ndarray,
        variances: np.ndarray,
        unit: float,
    ) -> np.ndarray:
        network = ScoreNetwork(OutcomeRecipe(), training.dims)
        transferred = self._get_transferred_weights(training.cohort)
        scores = network.fit_contributions(training, folds, covariates, variances, transferred)
        for view in network.stage1.get_omic_views():
            view.weights = view.weights * unit
        self.network_ = network.eval()
        arguments = (self.inputs_, training.data, np.zeros(len(scores), int))
        self.coexpression_ = fit_coexpression(*arguments, ClassStatistics.fit(*arguments))
        return np.where(training.data.present, scores, np.nan)

    def _inspect_cohort(self, cohort: Cohort, check: bool) -> Inspection:
        return run_network(self, cohort, self._transform_cohort(cohort, check), check)

    def _predict_omics(self, cohort: Cohort, check: bool) -> pd.DataFrame:
        result = self._inspect_cohort(cohort, check)
        stage1 = result.output.stage1
        values = stage1.evidence[..., 0].where(stage1.usable, torch.nan).numpy()
        return pd.DataFrame(values, cohort.patients, result.omics)


class MultiOmicsCox(MultiOmicsModel, CoxModel):
    """A Cox model of clinical covariates and any number of omics.

    The omics' weights are stacked on out-of-fold predictions, and go to 0 if the omics add nothing
    to the covariates. A patient may lack any omic or covariate.

    Args:
        endpoint: the name in the clinical columns `<endpoint>_time` and `<endpoint>_event`.
        covariates: clinical columns, numeric or categorical. A missing value or an unseen category
            counts as the training average.
        random_state: the seed of the inner folds; `None` draws a new one for each fit.
        transfer: the result of `learn_transfer_scores`, used as a further expert of each omic.

    After `fit`, `coefficients_` holds each feature's log hazard ratio, `features_` the feature
    names of each omic, and `about_` training metadata, which is saved with the model.

    >>> from cmgl_utils import MultiOmicsCox, load_cohort
    >>> cohort = load_cohort("tcga-acc")
    >>> model = MultiOmicsCox("os", ["age", "stage"]).fit(cohort.subset(cohort.patients[10:]))
    >>> model.predict_survival(cohort.subset(cohort.patients[:10]), times=[365, 1826]).shape
    (10, 2)
    """

    def __init__(
        self,
        endpoint: str = "os",
        covariates: str | Sequence[str] | None = None,
        random_state: int | None = 0,
        transfer: TransferScores | None = None,
    ) -> None:
        self.endpoint = endpoint
        self.covariates = covariates
        self.random_state = random_state
        self.transfer = transfer

    def _get_transferred_weights(self, cohort: Cohort) -> list[np.ndarray] | None:
        if self.transfer is None:
            return None
        if not isinstance(self.transfer, TransferScores):
            raise ParameterError(
                f"transfer must be the result of learn_transfer_scores, got {self.transfer!r}."
            )
        return self.transfer.align_weights(cohort, self.features_)


class MultiOmicsRegressor(MultiOmicsModel, RegressionModel):
    """A linear model of a continuous value, from clinical covariates and any number of omics.

    It is fitted as `MultiOmicsCox` is, and has the same attributes.

    Args:
        target: the numeric clinical column to predict.
        covariates: clinical columns, numeric or categorical. A missing value or an unseen category
            counts as the training average.
        random_state: the seed of the inner folds; `None` draws a new one for each fit.

    >>> from cmgl_utils import MultiOmicsRegressor, load_cohort
    >>> cohort = load_cohort("tcga-acc")
    >>> model = MultiOmicsRegressor("age").fit(cohort.subset(cohort.patients[10:]))
    >>> list(model.predict_interval(cohort.subset(cohort.patients[:10]), coverage=0.9))
    ['lower', 'upper']
    """

    def __init__(
        self,
        target: str,
        covariates: str | Sequence[str] | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.target = target
        self.covariates = covariates
        self.random_state = random_state
