"""Risk scores learnt from other cohorts, which `MultiOmicsCox` can use as further experts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.covariates import CovariateEncoder, list_common_covariates
from cmgl_utils.data.inputs import align_features
from cmgl_utils.data.likelihoods import CoxLikelihood
from cmgl_utils.data.matching import get_features, match_omics
from cmgl_utils.data.preprocess import standardise_table
from cmgl_utils.data.score_outcomes import Survival
from cmgl_utils.datasets.catalogue import list_cached_datasets
from cmgl_utils.datasets.outcomes import SURVIVAL_BENCHMARK
from cmgl_utils.exceptions import DataError
from cmgl_utils.io.load import load_cohort
from cmgl_utils.models.plus.solvers import fit_penalised_likelihood

_SCORE_VARIANCE = 0.1  # the prior variance of each omic's transferred score


@dataclass(frozen=True, eq=False)
class TransferScores:
    """Pan-cancer Cox coefficients.

    Attributes:
        weights: for each omic, the log hazard ratio per standard deviation of each feature.
        sources: the names of the cohorts that they were learnt from.
        patients: the IDs of those cohorts' patients. A model file does not store them.
    """

    weights: dict[str, pd.Series] = field(repr=False)
    sources: tuple[str, ...]
    patients: tuple[str, ...] = field(repr=False)

    def align_weights(self, cohort: Cohort, features: Mapping[str, pd.Index]) -> list[np.ndarray]:
        """Return the weights of each omic's `features`, or raise if `cohort` was a source."""
        if len(shared := cohort.patients.intersection(list(self.patients))):
            raise DataError(
                f"{cohort.name}: transfer was learnt from {len(shared)} of its patients, such as "
                f"{shared[0]!r}. Call learn_transfer_scores with this cohort as the target."
            )
        empty = pd.Series(dtype=np.float32)
        return [
            self.weights.get(omic, empty).reindex(names, fill_value=0).to_numpy(np.float32)
            for omic, names in features.items()
        ]


def learn_transfer_scores(
    target: Cohort, sources: Iterable[Cohort] | None = None, endpoint: str = "os"
) -> TransferScores:
    """Fit a ridge Cox model of each omic to other cohorts, with each cohort as a stratum.

    Each source is standardised on its own, and adjusted for its age, sex, stage and grade.

    Args:
        target: the whole cohort that will be modelled. Only its patient IDs and feature names are
            read. A source that has one of its patient IDs is left out entirely.
        sources: the cohorts to learn from; by default, the downloaded survival benchmark.
        endpoint: the endpoint of the sources.

    Returns:
        The scores, for the `transfer` argument of `MultiOmicsCox`.

    Raises:
        DataError: if no remaining source has an omic of `target`.
    """
    if sources is None:
        sources = map(load_cohort, list_cached_datasets(*SURVIVAL_BENCHMARK))
    outcome, features = Survival(endpoint), get_features(target.omics)
    blocks: dict[str, list[tuple[np.ndarray, ...]]] = {}
    used: list[Cohort] = []
    for source in sources:
        pairs = match_omics(features, get_features(source.omics))
        if not pairs or source.patients.isin(target.patients).any():
            continue
        targets = outcome.get_targets(source)
        source, y = source.subset(targets.index), outcome.encode_targets(targets)[1]
        design = CovariateEncoder.fit(source, list_common_covariates(source)).transform(source)
        weights = fit_penalised_likelihood(CoxLikelihood(y), design, np.ones(design.shape[1]))
        y[:, -1] = len(used)
        used.append(source)
        for omic, name in pairs.items():
            table = standardise_table(source.omics[name])
            x = np.nan_to_num(align_features(table, features[omic])[0].to_numpy(np.float32))
            rows = source.patients.get_indexer(table.index)
            blocks.setdefault(omic, []).append((x, y[rows], design[rows] @ weights))
    if not any(x.any() for parts in blocks.values() for x, _, _ in parts):
        raise DataError(
            f"{target.name}: no other cohort with any of its features is available to transfer "
            f"from. Pass sources, or run `cmgl fetch {' '.join(SURVIVAL_BENCHMARK)}`."
        )
    coefficients = {}
    for omic, parts in blocks.items():
        x, y, offset = map(np.concatenate, zip(*parts, strict=True))
        variances = np.full(x.shape[1], _SCORE_VARIANCE / max(1, x.any(axis=0).sum()))
        weights = fit_penalised_likelihood(CoxLikelihood(y), x, variances, offset)
        coefficients[omic] = pd.Series(weights, features[omic])
    patients = tuple(patient for source in used for patient in source.patients)
    return TransferScores(coefficients, tuple(source.name for source in used), patients)
