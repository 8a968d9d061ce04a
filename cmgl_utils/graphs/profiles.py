"""Unsupervised reduction of each omic to its leading principal components."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import svds
from scipy.special import ndtri
from scipy.stats import rankdata

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.preprocess import Preprocessing, Scaler
from cmgl_utils.exceptions import DataError
from cmgl_utils.graphs.batch_removal import (
    encode_batches,
    has_batch_effect,
    remove_batch_effects,
    select_shared_features,
)

MAX_FEATURES = 5000  # the most variable of each omic
MAX_COMPONENTS = 20
_PATIENTS_PER_COMPONENT = 5
_MAX_SCALE_RATIO = 3  # to the median standard deviation, so that no feature dominates by its units
_MAX_Z_SCORE = 5.0
_MAX_DENSE_RANK = 1000  # above it, the components come from an iterative solver
_RIDGE_PENALTY = 0.3  # of the regression that imputes an omic, as a fraction of each variance


@dataclass
class Profiles:
    """Patients × the concatenated components of all omics. A value is 0 where not `is_observed`."""

    values: np.ndarray
    is_observed: np.ndarray

    @classmethod
    def from_cohort(
        cls,
        cohort: Cohort,
        batch_columns: Mapping[str, list[str]] | None = None,
        *,
        ranks: bool = True,
    ) -> Self:
        """Compute the profiles. An omic that is constant, or has under 5 patients, is left out.

        Args:
            cohort: the patients.
            batch_columns: for each omic, the columns of `cohort.batches` to remove from it.
            ranks: use each feature's normal scores; if False, its z-scores.

        Returns:
            A row per patient of `cohort`.
        """
        values, masks = [], []
        for omic, components in _reduce_omics(cohort, batch_columns or {}, ranks):
            is_present = cohort.presence[omic].to_numpy()
            values.append(np.zeros((len(cohort), components.shape[1])))
            values[-1][is_present] = components
            masks.append(np.tile(is_present[:, None], components.shape[1]))
        if not values:
            raise DataError(f"{cohort.name}: no omic varies among five patients or more.")
        return cls(np.hstack(values), np.hstack(masks))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray) -> Profiles:
        return Profiles(self.values[rows], self.is_observed[rows])

    def list_patterns(self) -> list[np.ndarray]:
        """Return the row indices of the patients of each missingness pattern."""
        packed = np.ascontiguousarray(np.packbits(self.is_observed, axis=1))
        codes = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
        return [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]

    def impute_omics(self) -> np.ndarray:
        """Return the values, with each absent omic predicted from the patient's other omics."""
        values, moments = self.values.copy(), self.values.T @ self.values
        moments += np.diag(_RIDGE_PENALTY * moments.diagonal() + 1e-9)
        for rows in self.list_patterns():
            if not (mask := self.is_observed[rows[0]]).all():
                slopes = np.linalg.solve(moments[mask][:, mask], moments[mask][:, ~mask])
                values[np.ix_(rows, ~mask)] = values[rows][:, mask] @ slopes
        return values

    def sample_null(self, rng: np.random.Generator) -> Profiles:
        """Mix the patients of each missingness pattern by a random rotation.

        Args:
            rng: the source of the rotations.

        Returns:
            A Gaussian sample with exactly these means, covariances and absent omics.
        """
        values = self.values.copy()
        for rows in self.list_patterns():
            if len(rows) > 1:
                mean = values[rows].mean(axis=0)
                _, singular_values, axes = np.linalg.svd(values[rows] - mean, full_matrices=False)
                rank = min(len(rows) - 1, len(singular_values))
                draws = rng.standard_normal((len(rows), rank))
                basis, triangular = np.linalg.qr(draws - draws.mean(axis=0))
                basis *= np.sign(triangular.diagonal())
                values[rows] = mean + (basis * singular_values[:rank]) @ axes[:rank]
        return Profiles(values * self.is_observed, self.is_observed)


def find_batch_effects(cohort: Cohort) -> dict[str, list[str]]:
    """Return, for each omic of `cohort` that has batch effects, the columns that cause them."""
    effects: dict[str, list[str]] = {}
    for omic, components in _reduce_omics(cohort, {}, True) if cohort.batches.size else ():
        table = cohort.omics[omic]
        for name, column in cohort.batches.loc[table.index].items():
            for codes in encode_batches(column.to_frame()):
                if has_batch_effect(table.to_numpy(), components, codes):
                    effects.setdefault(omic, []).append(str(name))
    return effects


def _reduce_omics(
    cohort: Cohort, batch_columns: Mapping[str, list[str]], ranks: bool
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and the principal components of each usable omic."""
    for omic, table in cohort.omics.items():
        if len(table) >= _PATIENTS_PER_COMPONENT:
            batches = encode_batches(cohort.batches.loc[table.index, batch_columns.get(omic, [])])
            scores = _compute_scores(table.to_numpy(), omic in cohort.counts, batches, ranks)
            if scores.any():
                yield omic, _compute_components(scores)


def _compute_scores(
    values: np.ndarray, is_counts: bool, batches: list[np.ndarray], ranks: bool
) -> np.ndarray:
    """Return the most variable features' centred scores, weighted by the feature's scale."""
    if batches:
        values = Scaler(Preprocessing(log=is_counts)).fit(values).normalise_values(values)
        values = remove_batch_effects(select_shared_features(values, batches), batches)
    steps = Preprocessing(
        log=is_counts and not batches, top_variance=MAX_FEATURES, clip=_MAX_Z_SCORE
    )
    scaler = Scaler(steps).fit(values)
    values, scale = (
        scaler.normalise_values(values)[:, scaler.feature_indices],
        scaler.scale[scaler.feature_indices],
    )
    if not scale.any():
        return np.zeros_like(values)
    is_observed = np.isfinite(values)
    counts = is_observed.sum(axis=0).clip(1)
    if ranks:
        scores = ndtri(rankdata(values, axis=0, nan_policy="omit") / (counts + 1), dtype=np.float32)
    else:
        scores = values - np.nansum(values, axis=0) / counts
        scores /= np.sqrt(np.nansum(scores**2, axis=0) / counts).clip(1e-30)
        scores = scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE).astype(np.float32)
    # Ranking and clipping are non-linear, so they restore part of a batch's effect.
    scores = remove_batch_effects(scores, batches)
    scores -= np.nansum(scores, axis=0) / counts
    scores[~is_observed] = 0
    return scores * scale.clip(max=_MAX_SCALE_RATIO * np.median(scale[scale > 0]))


def _compute_components(scores: np.ndarray) -> np.ndarray:
    """Return the leading principal components, scaled by the square roots of the singular values.

    The square root prevents the first component, which is often tumour purity, from dominating.
    """
    count = min(MAX_COMPONENTS, len(scores) // _PATIENTS_PER_COMPONENT, scores.shape[1])
    if min(scores.shape) > _MAX_DENSE_RANK:
        # ARPACK runs to convergence, so its start vector does not affect the result.
        vectors, singular_values, _ = svds(scores, count, v0=np.hanning(min(scores.shape)))
    else:
        is_wide = len(scores) <= scores.shape[1]
        matrix = (scores if is_wide else scores.T).astype(float)
        eigenvalues, vectors = linalg.eigh(matrix @ matrix.T, driver="evd")
        singular_values, vectors = np.sqrt(eigenvalues[-count:].clip(1e-60)), vectors[:, -count:]
        vectors = vectors if is_wide else scores @ vectors / singular_values
    selected = np.flatnonzero(singular_values > 1e-4 * singular_values.max())[::-1]
    weights = singular_values[selected] / singular_values[selected].mean()
    return vectors[:, selected] * np.sqrt(len(scores) * weights)
