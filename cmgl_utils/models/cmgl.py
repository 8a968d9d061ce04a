"""The CMGL estimator."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
import torch
from pydantic import PositiveInt
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from cmgl_utils.data import validation
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.covariates import CovariateEncoder
from cmgl_utils.data.options import validate_value
from cmgl_utils.data.splits import INNER_FOLD_COUNT, encode_groups, make_inner_folds
from cmgl_utils.exceptions import ParameterError
from cmgl_utils.models import panel
from cmgl_utils.models.checked_forward import run_network
from cmgl_utils.models.class_statistics import ClassStatistics, summarise_cohort
from cmgl_utils.models.classifier import Classifier
from cmgl_utils.models.coexpression import Coexpression, fit_coexpression
from cmgl_utils.models.covariate_weights import fit_covariate_weights
from cmgl_utils.models.estimator import InputRequirements, TrainingData
from cmgl_utils.models.explain import explain_calls
from cmgl_utils.models.inspection import Inspection
from cmgl_utils.models.network import Network
from cmgl_utils.models.nn.devices import resolve_device
from cmgl_utils.models.nn.training import seed_initialisation
from cmgl_utils.models.recipe import (
    PLUS,
    RECIPES,
    BaseRecipe,
    PlusRecipe,
    Version1Recipe,
    as_recipe,
)
from cmgl_utils.models.registry import get_network_class
from cmgl_utils.models.serialization import model_file
from cmgl_utils.models.shared_results import SharedResults
from cmgl_utils.models.study_calibration import calibrate_on_patients, calibrate_on_studies


class CMGL(Classifier):
    """Confidence-guided multi-omics graph learning, as a scikit-learn classifier of cohorts.

    Every prediction method takes `check`, which `inspect` describes.

    Args:
        recipe: `"plus"`, `"paper"` (the authors' model), `"portable"` (for single patients from
            other platforms) or a recipe object.
        random_state: the seed; `None` draws a new one for each fit.
        device: `"cpu"`, `"cuda"`, or `"auto"` for a GPU if one is available.
        panel: select this many features in total, across omics; the model reads no others.
            `None` uses all features.
        covariates: clinical columns, numeric or categorical, that add a linear term to the logits.
            A missing value counts as the training average. The paper's recipe takes none.

    After `fit`, `classes_` holds the subtypes, `features_` the feature names of each omic, `ks_`
    the neighbour counts in use, `history_` the training curves, and `about_` a dictionary of
    training metadata, which is saved with the model.

    >>> from cmgl_utils import CMGL, load_cohort
    >>> cohort = load_cohort("tcga-acc")
    >>> model = CMGL().fit(cohort.subset(cohort.patients[10:]))
    >>> calls = model.calls(cohort.subset(cohort.patients[:10]))
    >>> list(calls.columns[:6]), len(calls)
    (['subtype', 'probability', 'in_doubt', 'reason', 'unfamiliar', 'omics_disagree'], 10)
    """

    network_: Network
    subtypes_: ClassStatistics | None
    coexpression_: dict[str, Coexpression] | None
    covariates_: CovariateEncoder
    about_: dict[str, Any]

    def __init__(
        self,
        recipe: str | BaseRecipe = "plus",
        random_state: int | None = 0,
        device: str = "auto",
        panel: int | None = None,
        covariates: str | Sequence[str] | None = None,
    ) -> None:
        self.recipe = recipe
        self.random_state = random_state
        self.device = device
        self.panel = panel
        self.covariates = covariates

    @property
    def ks_(self) -> tuple[int, ...]:
        """The neighbour counts in use; empty if the model has no graph."""
        return self.network_.ks

    @property
    def choices_(self) -> dict[str, float]:
        """The neighbour count `k`, if it was selected on a validation set."""
        return {"k": self.ks_[0]} if self.network_.requirements.validates else {}

    @property
    def is_portable(self) -> bool:
        """Whether the recipe reads another platform's profiles without `harmonise`."""
        return self.get_implementation().is_portable

    def get_implementation(self) -> type[Network]:
        """Return the network class of `recipe`."""
        return get_network_class(as_recipe(self.recipe))

    def fit(self, cohort: Cohort, *, shared: SharedResults | None = None) -> Self:
        """Train the model.

        The omics are corrected for the cohort's studies and batches. With three labelled studies
        or more, the default and portable recipes are calibrated on held-out studies.

        Args:
            cohort: the training patients. The default recipe also learns from unlabelled ones.
            shared: a dictionary that caches intermediate results across fits to `cohort`.

        Returns:
            The fitted model.

        Raises:
            ParameterError: if a constructor argument is invalid.
            DataError: if `cohort` has too few classes, or too few patients in one.
        """
        size = validate_value("panel", self.panel, PositiveInt | None)
        selector = self._fit_uncalibrated(cohort, shared)
        study_count, is_calibrated = 0, False
        if not self.network_.requirements.validates:  # a validation set is outside the correction
            study_count = calibrate_on_studies(self.network_, cohort, self._fit_clone)
            is_calibrated = study_count > 0 or calibrate_on_patients(self, cohort, self._fit_clone)
        if selector and size and not is_calibrated:
            recipe = as_recipe(self.recipe)
            fold_model = clone(self).set_params(recipe=replace(recipe, omics=None), panel=None)
            full_cohort = cohort.only(recipe.omics or cohort.omics)
            panel.calibrate_panel(self.network_, full_cohort, selector, size, fold_model)
        if size is not None or self.network_.recipe.preprocessing.quantile:
            # The tissue check reads features outside a panel, and values before quantile mapping.
            statistics = summarise_cohort(cohort.only(self.features_))
            required = self.features_ if size else None
            self.coexpression_ = fit_coexpression(*statistics, required=required)
        self.network_.calibration_logits = None  # a row per patient
        # The validation set selects the epoch and k; a panel is recalibrated out of fold.
        is_validation = self.network_.requirements.validates and size is None
        labelled_count = int(cohort.labels.count()) if cohort.labels is not None else 0
        self.about_ = {
            "cohort": cohort.title,
            "labelled patients": labelled_count,
            "unlabelled patients": len(cohort) - labelled_count,
            f"{'validation' if is_validation else 'held-out'} accuracy": self.network_.accuracy,
        }
        if study_count:
            self.about_["held-out studies"] = study_count
        return self

    @torch.no_grad()
    def inspect(self, cohort: Cohort, *, check: bool = True) -> Inspection:
        """Run the model once. Every other prediction method reads from this result.

        Args:
            cohort: the patients to classify.
            check: validate `cohort` against the training data. `False` skips the errors below,
                and returns the model's output regardless.

        Returns:
            An `Inspection`, which holds the model's outputs as tables.

        Raises:
            DataError: if `cohort` has too few of the model's features.
            DistributionShiftError: if it is on another scale, or mostly out of distribution.
            TissueMismatchError: if it is of another cancer, or has inverted values or
                mislabelled features.
        """
        data, network = self._transform_cohort(cohort, check), self.network_
        result = run_network(self, cohort, data, check)
        if self.covariates_.names:
            design = network.to_tensor(self.covariates_.transform(cohort, check))
            result.output.logits = result.output.logits + design @ network.covariate_weights
        if check:
            network.warn_absent_omics(data.present)
            if self.panel:
                validation.warn_absent_features(
                    cohort.name, self.features_, self.inputs_.align_tables(cohort)
                )
        return result

    def calls(self, cohort: Cohort, coverage: float = 0.9, *, check: bool = True) -> pd.DataFrame:
        """Classify each patient, with uncertainty and quality flags, in one forward pass.

        Args:
            cohort: the patients to classify.
            coverage: the target coverage of the prediction sets, between 0 and 1.
            check: validate `cohort`; see `inspect`.

        Returns:
            A row per patient. The columns are `subtype` (missing if no omic is usable), its
            `probability`, `in_doubt` and its `reason`, the flags `unfamiliar` and
            `omics_disagree`, the `prediction set`, any `distrusted omics`, the probability of each
            subtype and the confidence in each omic. If the model does not support some checks,
            `checks not made` lists them.
        """
        return self.inspect(cohort, check=check).calls(coverage)

    def predict(self, cohort: Cohort, *, check: bool = True) -> pd.Series:
        """Predict each patient's subtype.

        Args:
            cohort: the patients to classify.
            check: validate `cohort`; see `inspect`.

        Returns:
            The most probable subtype, indexed by patient; missing if no omic is usable.
        """
        return self.inspect(cohort, check=check).subtypes

    def predict_proba(self, cohort: Cohort, *, check: bool = True) -> pd.DataFrame:
        """Predict the probability of each subtype.

        Args:
            cohort: the patients to classify.
            check: validate `cohort`; see `inspect`.

        Returns:
            Patients × subtypes. Rows sum to 1.
        """
        return self.inspect(cohort, check=check).probabilities

    def predict_set(
        self, cohort: Cohort, coverage: float = 0.9, *, check: bool = True
    ) -> pd.DataFrame:
        """Compute conformal prediction sets.

        Args:
            cohort: the patients to classify.
            coverage: the approximate rate at which a set contains the true subtype.
            check: validate `cohort`; see `inspect`.

        Returns:
            Patients × subtypes, true for the members of a set. A set always contains the predicted
            subtype, and any subtype with too few training patients to calibrate at `coverage`.
        """
        return self.inspect(cohort, check=check).sets(coverage)

    def confidence(self, cohort: Cohort, *, check: bool = True) -> pd.DataFrame:
        """Compute the Stage 1 confidence in each omic of each patient.

        Args:
            cohort: the patients to classify.
            check: validate `cohort`; see `inspect`.

        Returns:
            Patients × omics. A row sums to 1, or to 0 if the patient has no usable omic.
        """
        return self.inspect(cohort, check=check).confidence

    def transform(self, cohort: Cohort, *, check: bool = True) -> pd.DataFrame:
        """Compute each patient's embedding.

        Args:
            cohort: the patients to embed.
            check: validate `cohort`; see `inspect`.

        Returns:
            Patients × 64 dimensions.
        """
        return self.inspect(cohort, check=check).embedding

    def explain(
        self,
        cohort: Cohort,
        by: Literal["patient", "subtype"] = "patient",
        top: int = 10,
        *,
        check: bool = True,
    ) -> pd.DataFrame:
        """Attribute the predictions to features, by integrated gradients.

        Args:
            cohort: the patients to classify.
            by: `"patient"`, or `"subtype"` for means over the patients predicted as each subtype.
            top: the maximum number of features per patient or subtype.
            check: validate `cohort`; see `inspect`.

        Returns:
            A row per patient or subtype and feature, in order of `rank`. `attribution` is the
            feature's contribution to the predicted subtype's logit minus the mean logit, and only
            positive ones are listed. `z` is the feature's standardised value.
        """
        by = validate_value("by", by, Literal["patient", "subtype"])
        top = validate_value("top", top, PositiveInt)
        return explain_calls(self.inputs_, self.inspect(cohort, check=check), by, top)

    def save(self, path: str | Path) -> None:
        """Write the fitted model to one file, atomically.

        A model of the paper's recipe contains its training patients' profiles.

        Args:
            path: the file to create or replace.
        """
        check_is_fitted(self, "network_")
        fitted = (self.network_, self.inputs_, self.classes_, self.subtypes_, self.about_)
        contents = model_file.ModelContents(
            *fitted, self.random_state, self.panel, self.coexpression_, self.covariates_
        )
        model_file.write_model(contents, Path(path))

    @classmethod
    def load(cls, path: str | Path, device: str = "auto") -> CMGL:
        """Read a model file. No code in the file is executed.

        Args:
            path: a file that `save` wrote.
            device: `"cpu"`, `"cuda"`, or `"auto"` for a GPU if one is available.

        Returns:
            The fitted model.

        Raises:
            ModelFileError: if the file is absent, damaged, or of a newer format version.
        """
        contents = model_file.read_model(Path(path))
        recipe, names = contents.network.recipe, {value: key for key, value in RECIPES.items()}
        recipe = PLUS if isinstance(recipe, Version1Recipe) else recipe  # so that `fit` works
        model = cls(names.get(recipe, recipe), contents.random_state, device, contents.panel)
        model.network_ = contents.network.to(resolve_device(device))
        model.inputs_, model.output_names_ = contents.inputs, contents.classes
        model.subtypes_, model.about_ = contents.statistics, contents.about
        model.coexpression_, model.covariates_ = contents.coexpression, contents.covariates
        model.covariates = contents.covariates.names or None
        return model

    def _fit_uncalibrated(
        self, cohort: Cohort, shared: SharedResults | None = None
    ) -> panel.PanelSelector | None:
        """Select any panel and train the network. Return the selector, if there is a panel."""
        if self.covariates and self.get_implementation().requirements.validates:
            raise ParameterError(
                f"covariates={self.covariates!r} is not allowed with the paper's recipe, which is "
                'the authors\' model. Use recipe="plus".'
            )
        selector, omics = None, as_recipe(self.recipe).omics
        if self.panel is not None and isinstance(cohort, Cohort):
            selector = panel.PanelSelector(cohort := cohort.only(omics or cohort.omics))
            cohort = panel.restrict_to_panel(cohort, selector.select_panel(self.panel))
        elif omics and isinstance(cohort, Cohort) and self.covariates:
            cohort = cohort.only(omics).drop_unmeasured()  # the rows of the network's logits
        super().fit(cohort, shared=None if selector else shared)
        self._fit_covariates(cohort)
        if self.network_.is_portable:  # it reads each new profile in its own units
            self.inputs_ = self.inputs_.drop_corrections(cohort)
        return selector

    def _fit_covariates(self, cohort: Cohort) -> None:
        """Fit `covariates` to the out-of-fold logits of `cohort`, and recalibrate the sets."""
        self.covariates_, network = CovariateEncoder(), self.network_
        if self.covariates and network.calibration_logits is not None:
            labelled, labels = cohort.labelled()
            self.covariates_ = CovariateEncoder.fit(labelled, self.covariates)
            design, y = self.covariates_.transform(labelled), self.outcome.encode_targets(labels)[1]
            seed = self.random_state or 0
            folds = make_inner_folds(y, encode_groups(labelled), INNER_FOLD_COUNT, seed)
            weights, logits = fit_covariate_weights(network.calibration_logits, design, y, folds)
            network.covariate_weights = weights.to(network.device)
            network.calibrate_sets(logits.to(network.device), y)

    def _fit_clone(self, cohort: Cohort) -> CMGL:
        model, recipe = clone(self), self.network_.recipe
        if (
            isinstance(recipe, PlusRecipe)
            and recipe.prior
            and not self.network_.get_buffer("blend")[1:].any()
        ):
            model.set_params(recipe=replace(recipe, correction=False))  # Stage 2 was not used
        model._fit_uncalibrated(cohort)
        return model

    def _get_requirements(self) -> InputRequirements:
        recipe, requirements = as_recipe(self.recipe), self.get_implementation().requirements
        omics = None if self.panel else recipe.omics
        return replace(requirements, preprocessing=recipe.preprocessing, omics=omics)

    def _fit_data(self, training: TrainingData) -> None:
        recipe, device = as_recipe(self.recipe), resolve_device(self.device)
        with seed_initialisation(training.seed):
            network = self.get_implementation()(recipe, training.dims, training.n_classes)
        self.history_ = network.to(device).fit(training)
        self.network_ = network.to(device).eval().requires_grad_(False)
        arguments = (self.inputs_, training.data, training.y)
        self.subtypes_ = statistics = training.get_or_compute(
            "class statistics", lambda: ClassStatistics.fit(*arguments)
        )
        self.coexpression_ = training.get_or_compute(
            "coexpression", lambda: fit_coexpression(*arguments, statistics)
        )
