"""Stacked per-omic experts and their checks: the base of CMGL+ and of the portable recipe."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from cmgl_utils.data.inputs import OmicArrays
from cmgl_utils.data.outcomes import CLASSIFICATION
from cmgl_utils.data.splits import INNER_FOLD_COUNT, make_inner_folds
from cmgl_utils.data.studies import count_studies
from cmgl_utils.models.estimator import InputRequirements, TrainingData
from cmgl_utils.models.network import EMBEDDING_SIZE, Network, NetworkOutput
from cmgl_utils.models.plus import typicality
from cmgl_utils.models.plus.components import (
    MAX_AXES,
    Components,
    PCABasis,
    compute_leave_one_out_z,
    fit_components,
    fit_pca_basis,
)
from cmgl_utils.models.plus.dense_expert import average_with_dense_expert
from cmgl_utils.models.plus.experts import OmicExperts, fit_experts
from cmgl_utils.models.plus.novelty import NoveltyDetector, compute_residual
from cmgl_utils.models.plus.pool import PooledEvidence, PooledOutput
from cmgl_utils.models.plus.stacking import fit_blend_weights
from cmgl_utils.models.plus.swaps import SampleSwapDetector
from cmgl_utils.models.recipe import PlusRecipe, PortableRecipe
from cmgl_utils.threads import limit_threads

# With fewer patients per class, stacking overfits the out-of-fold scores enough to degrade the
# calibration, so all of Stage 1 is refitted without each fold.
NESTED_FOLDS_THRESHOLD = 30
LEAVE_ONE_OUT_THRESHOLD = 100  # with fewer patients, new z-scores are larger than training ones
STAGE1_BOUNDS = (0.05, 2.0)  # of the weight of Stage 1 in the blend


class StackedNetwork(Network):
    """Every weight, limit and cutoff is fitted on the out-of-fold outputs of five inner folds."""

    requirements = InputRequirements(balances_missingness=False)
    sets_by_class = True
    max_axes = MAX_AXES  # the principal axes of each omic that the checks read
    recipe: PlusRecipe | PortableRecipe
    blend: Tensor  # the weight of Stage 1, and then of each part of any Stage 2

    def __init__(
        self, recipe: PlusRecipe | PortableRecipe, dims: dict[str, int], n_classes: int
    ) -> None:
        super().__init__(recipe, dims, n_classes)
        self.stage1 = PooledEvidence(len(dims), n_classes, recipe.stage1)
        self.swaps, self.novelty = SampleSwapDetector(len(dims)), NoveltyDetector()

    @property
    def is_linear(self) -> bool:
        return True

    def forward(self, x: list[Tensor], present: Tensor) -> NetworkOutput:
        return self._classify_profiles(x, present, is_harmonised=False)

    def _classify_profiles(
        self, x: list[Tensor], present: Tensor, is_harmonised: bool
    ) -> NetworkOutput:
        scores, components, trust = self.stage1.compute_scores_and_trust(x, present, is_harmonised)
        disagree, outvoted = self.swaps(components, trust > 0.5)
        pooled = self.stage1(scores, present, trust * ~outvoted)
        residuals = self._compute_residuals(components, [omic.square().sum(1) for omic in x])
        novel = self._detect_novelty(residuals, pooled.usable)
        logits = self._compute_logits(x, pooled)
        embedding = build_embedding(logits, self.stage1.scale_components(components), pooled.trust)
        return NetworkOutput(
            pooled, embedding, logits, novel=novel, disagree=disagree, outvoted=outvoted
        )

    def recompute_logits(
        self, x: list[Tensor], present: Tensor, output: NetworkOutput, rows: np.ndarray
    ) -> Tensor:
        assert isinstance(output.stage1, PooledOutput)
        trust = output.stage1.trust[rows]
        return self._compute_logits(
            x, self.stage1(self.stage1.compute_expert_scores(x), present, trust)
        )

    def _detect_novelty(self, residuals: Tensor, usable: Tensor) -> Tensor:
        return self.novelty(residuals, usable) > self.novelty.limit

    def _compute_logits(self, x: list[Tensor], pooled: PooledOutput) -> Tensor:
        return self.blend[0] * pooled.prior

    def fit(self, training: TrainingData) -> pd.DataFrame:
        """Fit on the CPU. Only a neural Stage 2 is trained on the model's device."""
        device, data = self.device, training.data
        self.cpu()
        with limit_threads(len(training.y) * sum(self.dims)):
            folds = make_inner_folds(
                training.strata, training.groups, INNER_FOLD_COUNT, training.seed
            )
            bases = training.get_or_compute(
                "bases", lambda: [fit_pca_basis(x[rows]) for x, rows in _list_omics(data)]
            )
            self.stage1, pooled = self._fit_stage1(training, bases, folds)
            self._fit_checks(training, bases, folds, pooled.confidence.mean(0))
            is_nested = len(training.y) < NESTED_FOLDS_THRESHOLD * training.n_classes
            for fold in folds if is_nested else ():
                other_folds = [other for other in folds if other is not fold]
                pooled.prior[fold] = self._fit_stage1(training, bases, other_folds)[1].prior[fold]
            parts, history = self._fit_stage2(training, bases, folds, pooled, device)
            self.blend = self.fit_blend(parts, training.y)[0]
            self.calibrate_sets(torch.einsum("p,pnc->nc", self.blend, parts), training.y)
        return history

    def fit_blend(self, parts: Tensor, y: np.ndarray) -> tuple[Tensor, float]:
        """Return the weights of the out-of-fold `parts` that best predict `y`, and their loss."""
        return fit_blend_weights(CLASSIFICATION, parts, y, torch.ones(1), [STAGE1_BOUNDS])

    def _fit_stage2(
        self,
        training: TrainingData,
        bases: list[PCABasis],
        folds: list[np.ndarray],
        pooled: PooledOutput,
        device: torch.device,
    ) -> tuple[Tensor, pd.DataFrame]:
        """Return the out-of-fold logits of each part of the blend, and the training curves."""
        return pooled.prior[None], pd.DataFrame(columns=["epoch", "loss", "validation", "stage"])

    def _fit_experts(
        self, training: TrainingData, omic: int, basis: PCABasis, folds: list[np.ndarray]
    ) -> OmicExperts:
        x, rows = training.data.x[omic], training.data.present[:, omic]
        x, folds = x if rows.all() else x[rows], [fold[rows] for fold in folds]
        y = training.y[rows]
        experts = fit_experts(x, basis, y, training.n_classes, folds, self.recipe.stage1)
        if count_studies(training.cohort) > 1:
            return average_with_dense_expert(experts, basis, y, folds)
        return experts

    def _simulate_new_profiles(self, training: TrainingData, omic: int) -> np.ndarray | None:
        """Return the `omic`'s profiles as at prediction time, or `None` if unchanged."""
        rows, settings = training.data.present[:, omic], self.recipe.preprocessing
        unlabelled_count = training.unlabelled.present[:, omic].sum() if training.unlabelled else 0
        count = rows.sum() + unlabelled_count
        if count >= LEAVE_ONE_OUT_THRESHOLD or not settings.standardise or settings.unit_range:
            return None
        return compute_leave_one_out_z(training.data.x[omic][rows], int(count), settings.clip)

    def _fit_stage1(
        self, training: TrainingData, bases: list[PCABasis], folds: list[np.ndarray]
    ) -> tuple[PooledEvidence, PooledOutput]:
        """Return a Stage 1 fitted only to the labels in `folds`, and its output for all rows."""
        pool = PooledEvidence(len(bases), training.n_classes, self.recipe.stage1)
        experts = [self._fit_experts(training, m, basis, folds) for m, basis in enumerate(bases)]
        scores = pool.fit(experts, training.data.present, training.y, np.any(folds, axis=0))
        present = torch.from_numpy(training.data.present)
        return pool, pool(scores, present, present.float())

    def _fit_checks(
        self,
        training: TrainingData,
        bases: list[PCABasis],
        folds: list[np.ndarray],
        omic_weights: Tensor,
    ) -> None:
        usable, components = torch.tensor(training.data.present), []
        for omic, (x, rows) in enumerate(_list_omics(training.data)):
            simulated = self._simulate_new_profiles(training, omic)
            arguments = (bases[omic], folds, rows, simulated, x[rows], self.max_axes)
            components.append(fit_components(*arguments))
            usable[:, omic] &= self._fit_trust(omic, components[-1], rows) > 0.5
        is_distrusted = (usable != torch.from_numpy(training.data.present)).any(1)
        is_flagged = self.swaps.fit(components, usable, folds) | is_distrusted
        out_of_fold = [torch.from_numpy(omic.out_of_fold) for omic in components]
        squared_norms = [torch.from_numpy(omic.squared_norms) for omic in components]
        residuals = self._compute_residuals(out_of_fold, squared_norms)
        self.novelty.fit(residuals, usable, omic_weights + 1e-3, is_flagged)

    def _fit_trust(self, omic: int, components: Components, is_observed: np.ndarray) -> Tensor:
        """Store the axes and trust curve of `omic`, and return each profile's out-of-fold trust."""
        out_of_fold = torch.from_numpy(components.out_of_fold)
        squared_norms = torch.from_numpy(components.squared_norms)
        logit = typicality.compute_explained_logit(out_of_fold, squared_norms, self.dims[omic])
        view = self.stage1.get_omic_views()[omic].set_buffers(
            axes=components.axes,
            rms_norm=np.sqrt(components.squared_norms[is_observed].mean()) or 1.0,
            trust_curve=typicality.fit_trust_curve(logit[is_observed].numpy()),
        )
        if not self.recipe.stage1.typicality:
            return torch.ones(len(is_observed))
        return typicality.compute_trust(logit, view.trust_curve)

    def _compute_residuals(self, components: list[Tensor], squared_norms: list[Tensor]) -> Tensor:
        omics = zip(components, squared_norms, self.dims, strict=True)
        return torch.stack([compute_residual(*omic) for omic in omics], 1)


def build_embedding(logits: Tensor, components: list[Tensor], trust: Tensor) -> Tensor:
    """Return the centred `logits`, followed by the leading `components` scaled by `trust`."""
    axes_per_omic = max(0, EMBEDDING_SIZE - logits.shape[1]) // len(components)
    features = [part[:, :axes_per_omic] * trust[:, [omic]] for omic, part in enumerate(components)]
    columns = torch.cat([logits - logits.mean(1, keepdim=True), *features], 1)
    return nn.functional.pad(columns, (0, EMBEDDING_SIZE - columns.shape[1]))


def _list_omics(data: OmicArrays) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(zip(data.x, data.present.T, strict=True))
