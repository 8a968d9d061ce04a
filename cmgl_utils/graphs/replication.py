"""Test whether each discovered group replicates in an independent cohort."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.spatial.distance import cdist
from scipy.special import ndtri
from scipy.stats import rankdata

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.matching import find_shared_features, get_features, match_features, match_omics
from cmgl_utils.data.ordering import sort_groups
from cmgl_utils.data.preprocess import Preprocessing, Scaler
from cmgl_utils.data.splits import select_one_per_group
from cmgl_utils.exceptions import DataError
from cmgl_utils.graphs.batch_removal import encode_batches, remove_batch_effects
from cmgl_utils.graphs.confounding import find_confounders
from cmgl_utils.graphs.discovery import GroupSearch
from cmgl_utils.graphs.profiles import Profiles
from cmgl_utils.threads import limit_threads

NULL_SAMPLE_COUNT = 499
_ALPHA = 0.05
_MAX_FEATURES = 2000  # the most variable of each omic in the discovery cohort
_MIN_PATIENTS, _MIN_GROUP_SIZE = 20, 5


@dataclass
class Replication:
    """The result of `assess_replication`.

    Attributes:
        table: a row per group. `patients` were assigned to it, and `correlation` compares their
            centroid with the group's. `signature p` and `silhouette p` are the two tests, and
            `Holm-adjusted p` adjusts the larger for the number of groups. `replicates` also
            requires `is_separated`, and no `confounders`.
        groups: the assigned group of each tested patient of the second cohort.
        feature_count: the number of shared features that were used.
        overlap_count: the samples that were excluded because the discovery cohort has them too.
        is_separated: whether the discovery cohort passed a test against a continuum.
        confounders: the technical variables that explain the groups in either cohort.
    """

    table: pd.DataFrame
    groups: pd.Series
    feature_count: int
    overlap_count: int
    is_separated: bool
    confounders: list[str]


def assess_replication(
    cohort: Cohort,
    groups: pd.Series,
    target: Cohort,
    *,
    measure: str = "cosine-similarity",
    random_state: int | None = 0,
) -> Replication:
    """Assign the patients of a second cohort to the groups' centroids, and test each group.

    Both cohorts are standardised separately, after their batch effects are removed. Two tests must
    pass. The signature test asks whether the features of the group's centroid co-vary in `target`,
    against centroids with permuted features. Any cut through correlated features passes that, so
    the silhouette test asks whether the group is more compact than in Gaussian cohorts with the
    same covariance, which have no groups.

    Args:
        cohort: the discovery cohort.
        groups: the result of `discover(cohort)`, with at least 2 groups.
        target: the second cohort. Its labels are not used.
        measure: the similarity measure with which the groups were discovered.
        random_state: the seed of both null distributions.

    Raises:
        DataError: there is one group, or the cohorts share too few features, or `target` has
            under 20 patients who are not in `cohort`.

    >>> from cmgl_utils.data.simulate import simulate_cohort
    >>> from cmgl_utils import discover
    >>> cohort = simulate_cohort(160, signal=4)
    >>> first, second = cohort.subset(cohort.patients[:60]), cohort.subset(cohort.patients[60:])
    >>> assess_replication(first, discover(first, 3), second).table["replicates"].tolist()
    [True, True, True]
    """
    if len(missing := cohort.patients.difference(groups.dropna().index)):
        raise DataError(f"groups has no value for {missing[0]!r}, a patient of {cohort.name}.")
    names = sort_groups(groups := groups[cohort.patients])
    if len(names) < 2:
        raise DataError(f"{cohort.name}: replication needs at least 2 groups, got 1.")
    features = _pair_features(cohort, target)
    target = target.only(omic for omic, _ in features.values()).drop_unmeasured()
    is_overlap = target.patients.isin(_find_overlap(cohort, target, features))
    patients = select_one_per_group(target.patients[~is_overlap], target.clinical.get("group"))
    if len(patients) < _MIN_PATIENTS:
        raise DataError(
            f"{target.name}: replication needs {_MIN_PATIENTS} patients who are not in "
            f"{cohort.name}, got {len(patients)}."
        )
    target, rng = target.subset(patients), np.random.default_rng(random_state)

    search = GroupSearch(cohort, len(names), measure, True, random_state)
    centroids, scores, presence = [], [], []
    for omic, (target_omic, columns) in features.items():
        if len(target.omics[target_omic]) >= _MIN_GROUP_SIZE:
            z = _compute_scores(cohort, omic, columns.index, search.removed_batches.get(omic, []))
            means = z.groupby(groups).mean().reindex(names, fill_value=0)
            z = _compute_scores(target, target_omic, pd.Index(columns), list(target.batches))
            centroids.append(means.to_numpy(np.float32))
            scores.append(z.reindex(patients, fill_value=0).to_numpy(np.float32))
            presence.append(patients.isin(z.index))
    with limit_threads(sum(block.size for block in scores)):
        signature_p = _test_signatures(scores, centroids, rng)
        codes, table = _test_silhouettes(scores, centroids, presence, rng)

    assigned = pd.Series(np.array(names, object)[codes], patients, name="group")
    means = pd.DataFrame(np.hstack(scores)).groupby(codes).mean().reindex(range(len(names)))
    table.insert(1, "correlation", means.corrwith(pd.DataFrame(np.hstack(centroids)), axis=1))
    table.insert(2, "signature p", signature_p)
    from statsmodels.stats.multitest import multipletests  # slow to import

    p_values = np.maximum(signature_p, table["silhouette p"])
    table["Holm-adjusted p"] = multipletests(p_values, method="holm")[1]
    confounders = [
        *find_confounders(cohort, groups).index.union(find_confounders(target, assigned).index)
    ]
    is_separated = bool(search.test_separation()["passed"].any())
    is_valid = is_separated and not confounders
    table["replicates"] = (table["Holm-adjusted p"] < _ALPHA) & is_valid
    table.index = pd.Index(names, name="group")
    return Replication(
        table, assigned, means.shape[1], int(is_overlap.sum()), is_separated, confounders
    )


type _FeaturePairs = dict[str, tuple[str, pd.Series]]


def _pair_features(cohort: Cohort, target: Cohort) -> _FeaturePairs:
    """Map each shared omic to its name in `target`, and its features to their names there."""
    shared = find_shared_features((cohort.name, target.name), cohort.omics, target.omics)
    omic_names = match_omics(get_features(cohort.omics), get_features(target.omics))
    pairs = {}
    for omic, features in shared.items():
        table, columns = cohort.omics[omic], target.omics[omic_names[omic]].columns
        matches = pd.Series(columns[match_features(table.columns, columns)], table.columns)
        values = np.log2(1 + table[features].clip(0)) if omic in cohort.counts else table[features]
        pairs[omic] = omic_names[omic], matches[values.var().nlargest(_MAX_FEATURES).index]
    return pairs


def _find_overlap(cohort: Cohort, target: Cohort, features: _FeaturePairs) -> pd.Index:
    """Return the samples of `target` whose most similar sample in `cohort` is the same person.

    That is one with the same ID or identical values. An equal ID alone may be a coincidence.
    """
    overlap = target.patients[:0]
    for omic, (target_omic, columns) in features.items():
        first, second = cohort.omics[omic][columns.index], target.omics[target_omic][columns]
        hashes = [pd.util.hash_pandas_object(table, index=False) for table in (first, second)]
        overlap = overlap.union(second.index[hashes[1].isin(hashes[0])])
        if len(ids := second.index.intersection(first.index)):
            z = _compute_scores(cohort, omic, columns.index, [])
            queries = _compute_scores(target, target_omic, pd.Index(columns), []).loc[ids]
            similarity = queries.to_numpy() @ z.to_numpy().T / np.linalg.norm(z, axis=1).clip(1e-9)
            overlap = overlap.union(ids[z.index[similarity.argmax(axis=1)] == ids])
    return overlap


def _compute_scores(
    cohort: Cohort, omic: str, features: pd.Index, batch_columns: list[str]
) -> pd.DataFrame:
    """Return the batch-adjusted normal scores of `features`, with 0 for a missing value."""
    table = cohort.omics[omic]
    values = table.to_numpy()
    values = Scaler(Preprocessing(log=omic in cohort.counts)).fit(values).normalise_values(values)
    batches = encode_batches(cohort.batches.loc[table.index, batch_columns])
    values = remove_batch_effects(values[:, table.columns.get_indexer(features)], batches)
    counts = np.isfinite(values).sum(axis=0)
    scores = ndtri(rankdata(values, axis=0, nan_policy="omit") / (counts + 1))
    # Ranking is non-linear, so it restores part of a batch's effect.
    scores = pd.DataFrame(remove_batch_effects(scores, batches), table.index)
    return (scores - scores.mean()).fillna(0)


def _test_signatures(
    scores: list[np.ndarray], centroids: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Return the p-value of the variance along each centroid, by permuting it within each omic."""
    projections = np.zeros((len(scores[0]), len(centroids[0]), 1 + NULL_SAMPLE_COUNT), np.float32)
    for block, centres in zip(scores, centroids, strict=True):
        orders = np.tile(np.arange(block.shape[1]), (1 + NULL_SAMPLE_COUNT, 1))
        orders[1:] = rng.permuted(orders[1:], axis=1)
        for group, centre in enumerate(centres):
            projections[:, group] += block @ centre[orders].T
    variances = projections.var(axis=0)
    return (variances >= variances[:, :1]).mean(axis=1)


def _test_silhouettes(
    scores: list[np.ndarray],
    centroids: list[np.ndarray],
    presence: list[np.ndarray],
    rng: np.random.Generator,
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return each patient's group index, and each group's size, silhouette and its p-value.

    Patients are projected on the span of the centroids, which the second cohort did not select.
    """
    stacked = np.hstack(centroids).astype(float)
    basis = orth(stacked.T, 1e-4)
    points, directions = np.hstack(scores) @ basis, stacked @ basis
    directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-12)
    codes, observed = _compute_silhouettes(points, directions)

    # Patients with different omics have different covariances, so each pattern has its own null.
    patterns = np.unique(np.column_stack(presence), axis=0, return_inverse=True)[1].ravel()
    parts = [points[patterns == pattern] for pattern in np.unique(patterns)]
    profiles = [Profiles(part, np.ones(part.shape, bool)) for part in parts]
    samples = (
        np.vstack([part.sample_null(rng).values for part in profiles])
        for _ in range(NULL_SAMPLE_COUNT)
    )
    null = np.array([_compute_silhouettes(sample, directions)[1] for sample in samples])
    sizes = np.bincount(codes, minlength=len(directions))
    p_values = (1 + (null >= observed).sum(axis=0)) / (1 + NULL_SAMPLE_COUNT)
    table = {
        "patients": sizes,
        "silhouette": observed,
        "null silhouette": null.mean(axis=0),
        "silhouette p": np.where(sizes < _MIN_GROUP_SIZE, 1, p_values),
    }
    return codes, pd.DataFrame(table)


def _compute_silhouettes(
    points: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's group index, and each group's mean centroid-based silhouette width.

    Points take the most similar of `directions`. One K-means step then moves the boundaries, since
    the groups' proportions may differ from those of the discovery cohort.
    """
    identity = np.eye(len(directions))

    def measure_distances(codes: np.ndarray) -> np.ndarray:
        sizes = identity[codes].sum(axis=0)
        centres = identity[codes].T @ points / sizes.clip(1)[:, None]
        return np.where(sizes > 0, cdist(points, centres), 1e12)

    codes = measure_distances((points @ directions.T).argmax(axis=1)).argmin(axis=1)
    distances, membership = measure_distances(codes), identity[codes]
    own, nearest = distances[membership > 0], np.where(membership, np.inf, distances).min(axis=1)
    widths = (nearest - own) / np.maximum(own, nearest).clip(1e-12) * (len(set(codes)) > 1)
    return codes, membership.T @ widths / membership.sum(axis=0).clip(1)
