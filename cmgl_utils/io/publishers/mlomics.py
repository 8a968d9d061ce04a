"""Load an MLOmics cohort, with its revision recorded and its known faults marked."""

import hashlib
from pathlib import Path

import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.datasets.catalogue import CATALOGUE, list_cached_datasets
from cmgl_utils.datasets.mlomics import (
    MISMATCH_CAVEAT,
    MISMATCHED_METHYLATION,
    MISNAMED_CANCERS,
    MISNAMED_CAVEAT,
    REVISION,
    MlomicsEntry,
)
from cmgl_utils.io.publishers.layouts import read_mlomics


def load_mlomics(name: str, entry: MlomicsEntry) -> Cohort:
    """Read the cohort `name` from the directory of `entry`, downloading it if it is absent."""
    if not entry.is_present:
        entry.fetch_files()
    has_cdr = "kirc" in name and list_cached_datasets("tcga-cdr")
    cdr_path = CATALOGUE["tcga-cdr"].files[0].path if has_cdr else None
    cohort = mark_known_faults(read_mlomics(entry.directory, name, entry.classes, cdr_path))
    feature_counts = {omic: table.shape[1] for omic, table in cohort.omics.items()}
    cohort.size_vs_paper = entry.compare_with_paper(len(cohort), feature_counts)
    if entry.has_pinned_revision:
        cohort.notes.append(f"read from revision {REVISION[:8]} of MLOmics")
    else:
        cohort.notes.append(
            f"read from a copy of MLOmics of unknown revision; `cmgl fetch {name}` downloads "
            f"revision {REVISION[:8]}, which is then used instead"
        )
        if not cohort.reduced:
            cohort.size_vs_paper = "unknown revision"
    return cohort


def mark_known_faults(cohort: Cohort) -> Cohort:
    """Return the MLOmics `cohort` with its unreliable feature and omic names replaced.

    The cancer is the prefix of the file names. No value changes, so classification scores are
    those of the published files.
    """
    cancer = Path(cohort.files[0]).name.partition("_")[0]
    if cancer not in MISNAMED_CANCERS:
        return cohort
    omics, notes = {}, [*cohort.notes, MISNAMED_CAVEAT]
    for omic, table in cohort.omics.items():
        is_mismatched = (cancer, omic) == ("LGG", "methylation")
        notes += [MISMATCH_CAVEAT] * is_mismatched
        names = _anonymise_features(table.columns, f"{cancer}_{omic}")
        omics[MISMATCHED_METHYLATION if is_mismatched else omic] = table.set_axis(names, axis=1)
    return cohort.replace(omics=omics, notes=notes)


def _anonymise_features(names: pd.Index, prefix: str) -> pd.Index:
    """Replace `names` by `prefix` and a digest, which is the same in every revision and scale."""
    if names.str.fullmatch(r"mi?RNA_\d+").all():  # a reduced copy, which has no gene names
        return names
    return names.map(lambda name: f"{prefix}_x{hashlib.sha256(name.encode()).hexdigest()[:12]}")
