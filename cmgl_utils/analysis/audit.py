"""Summarise a cohort's contents, and check it for duplicates and sample swaps."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.duplicates import DuplicateSearch
from cmgl_utils.data.preprocess import standardise_table
from cmgl_utils.data.splits import encode_groups
from cmgl_utils.datasets.catalogue import COHORTS
from cmgl_utils.io.cleaning.replicates import label_components

UNLABELLED = "unlabelled"
type Components = dict[str, tuple[pd.DataFrame, np.ndarray]]


def tabulate_shapes(cohorts: Iterable[Cohort]) -> pd.DataFrame:
    """Tabulate the shape, missing values and constant features of each omic of `cohorts`.

    A cohort that is in Table 1 of the CMGL paper also gets the published shape.
    """
    rows = []
    for cohort in cohorts:
        paper_shape = (COHORTS[cohort.name].paper_shape if cohort.name in COHORTS else None) or {}
        for omic in dict.fromkeys([*cohort.omics, *list(paper_shape)[1:]]):
            row: dict[str, object] = {"cohort": cohort.title, "omic": omic}
            row |= {"patients": 0, "features": 0}
            if omic in cohort.omics:
                values = cohort.omics[omic].to_numpy()
                row |= {
                    "patients": len(values),
                    "features": values.shape[1],
                    "missing %": 100 * np.isnan(values).mean(),
                    "constant": str((~(np.fmax.reduce(values) > np.fmin.reduce(values))).sum()),
                    "read as": "counts" if omic in cohort.counts else "non-count values",
                }
            if paper_shape:
                row["paper's shape"] = f"{paper_shape['patients']} × {paper_shape[omic]}"
            rows.append(row)
    return pd.DataFrame(rows).set_index(["cohort", "omic"])


def get_label_text(cohort: Cohort) -> pd.Series:
    """Return each patient's label in `cohort` as text, or `UNLABELLED`."""
    if cohort.labels is None:
        return pd.Series(UNLABELLED, cohort.patients)
    return cohort.labels.astype(object).map(str).where(cohort.labels.notna(), UNLABELLED)


def count_classes(cohorts: Iterable[Cohort]) -> pd.DataFrame:
    """Return the number of patients of each subtype in each of `cohorts`."""
    counts = {c.title: get_label_text(c).value_counts().rename_axis("subtype") for c in cohorts}
    return pd.concat(counts, names=["cohort"]).rename("patients").reset_index()


def count_omic_patterns(cohort: Cohort) -> pd.DataFrame:
    """Return the number of patients in `cohort` with each combination of omics."""
    presence = cohort.presence
    names = pd.Series([" + ".join(presence.columns[row]) for row in presence.to_numpy()])
    return names.value_counts().rename_axis("omics").to_frame("patients")


def find_duplicates(cohort: Cohort) -> pd.DataFrame:
    """Return a row per omic of `cohort` and set of samples with (nearly) identical profiles.

    `replicates` says whether the set is one group, whose samples share a fold. If not, the
    samples' other omics show them to be different patients.
    """
    labels, groups = get_label_text(cohort), pd.Series(encode_groups(cohort), cohort.patients)
    rows = []
    for omic, table in cohort.omics.items():
        pairs = DuplicateSearch(table, omic in cohort.counts).pairs
        codes = label_components(table.index.get_indexer(pairs.ravel()).reshape(-1, 2), len(table))
        is_duplicate = np.bincount(codes)[codes] > 1
        for samples in table.index[is_duplicate].groupby(codes[is_duplicate]).values():
            flags = groups[samples].nunique() == 1, len(set(labels[samples]) - {UNLABELLED}) > 1
            rows.append((cohort.title, omic, len(samples), ", ".join(samples), *flags))
    types = {"copies": int, "patients": object, "replicates": bool, "labels conflict": bool}
    return pd.DataFrame(rows, columns=["cohort", "omic", *types]).astype(types)


def compute_components(cohort: Cohort) -> Components:
    """Return each omic's unit-length PCA scores and explained variance ratios for `cohort`.

    `tabulate_components` and `measure_omic_agreement` both accept the result.
    """
    components = {}
    for omic, table in cohort.omics.items():
        z = standardise_table(table).to_numpy()
        n_components = min(30, 2 + len(z) // 10, *z.shape)
        scores, singular_values, _ = randomized_svd(z, n_components, n_iter=4, random_state=0)
        variance_ratios = singular_values**2 / max(float(np.square(z).sum()), 1e-9)
        components[omic] = pd.DataFrame(scores, table.index), variance_ratios
    return components


def tabulate_components(cohort: Cohort, components: Components | None = None) -> pd.DataFrame:
    """Return the first two PCA scores of each omic of `cohort`, from `components` if passed."""
    labels, parts = get_label_text(cohort), []
    for omic, (table, variance_ratios) in (components or compute_components(cohort)).items():
        scores, ratios = table.to_numpy()[:, :2], variance_ratios[:2]
        x, y = np.pad(scores * np.sqrt(ratios), ((0, 0), (0, 2 - scores.shape[1]))).T
        panel = f"{omic} ({ratios.sum():.0%} of variance)"
        parts.append(pd.DataFrame({"panel": panel, "x": x, "y": y, "subtype": labels[table.index]}))
    return pd.concat(parts)


def measure_omic_agreement(cohort: Cohort, components: Components | None = None) -> pd.DataFrame:
    """Measure how well each patient's profile in one omic matches their profile in another.

    A match compares the two profiles' similarities to the other patients. Correctly paired profiles
    score near 1, and swapped ones 0.5 on average.

    Args:
        cohort: the cohort.
        components: the result of `compute_components`, if it is already computed.

    Returns:
        A row per patient and pair of omics. `agreement` is the fraction of other patients whose
        profile matches worse.
    """
    components = components or compute_components(cohort)
    scores = {omic: table for omic, (table, _) in components.items()}
    parts = []
    for first, second in combinations(scores, 2):
        patients = scores[first].index.intersection(scores[second].index, sort=False)
        if len(patients) < 10:
            continue
        a, b = scores[first].loc[patients].to_numpy(), scores[second].loc[patients].to_numpy()
        predicted = a @ (a.T @ b) - np.square(a).sum(axis=1, keepdims=True) * b  # leave one out
        b = b / np.linalg.norm(b, axis=1, keepdims=True).clip(1e-9)
        other_matches = predicted @ b[:: 1 + len(b) // 1000].T
        self_match = (predicted * b).sum(axis=1, keepdims=True)
        agreement = (other_matches < self_match - 1e-6).mean(axis=1)
        pair = f"{first} / {second}"
        parts.append(pd.DataFrame({"patient": patients, "pair": pair, "agreement": agreement}))
    empty = pd.DataFrame(columns=["patient", "pair", "agreement"]).astype({"agreement": float})
    return pd.concat([empty, *parts], ignore_index=True)


def tabulate_swaps(
    cohort: Cohort, disagree: pd.Series, outvoted: pd.DataFrame, mismatches: pd.DataFrame
) -> pd.DataFrame:
    """Return a row for each patient whom the model or the audit suspects of a sample swap.

    Args:
        cohort: the source of the labels.
        disagree: the model's `omics_disagree` for each held-out patient.
        outvoted: the model's `outvoted`, patients × omics.
        mismatches: the result of `find_possible_swaps`.
    """
    suspects = disagree.index[disagree].union(pd.Index(mismatches["patient"].unique()))
    columns = {
        "label": get_label_text(cohort),
        "flagged by the model": disagree.reindex(suspects, fill_value=False),
        "odd one out": outvoted[outvoted.any(axis=1)].idxmax(axis=1),
        "flagged by the audit": pd.Series(suspects.isin(mismatches["patient"]), suspects),
        "omics that differ": mismatches.groupby("patient")["pair"].agg(", ".join),
    }
    flags = ["flagged by the model", "flagged by the audit"]
    table = pd.DataFrame(columns, suspects.rename("patient"))
    return table.sort_values(flags, ascending=False, kind="stable")


def find_possible_swaps(agreement: pd.DataFrame) -> pd.DataFrame:
    """Return the low rows of `agreement`, among omic pairs whose lower quartile exceeds 0.9."""
    quartile = agreement.groupby("pair")["agreement"].transform("quantile", 0.25)
    return agreement[(quartile > 0.9) & (agreement["agreement"] < 0.75)].sort_values("agreement")
