"""Readers for the layouts in which MLOmics, MOGONET, PORPOISE and TCGA-CDR are published."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.io.orientation import orient_sheet
from cmgl_utils.io.sheets import read_sheet, read_text

MLOMICS_OMICS = {"mRNA": "mrna", "miRNA": "mirna", "Methy": "methylation", "CNV": "cnv"}
_MLOMICS_FILE = re.compile(r".+_(mRNA|miRNA|Methy|CNV)(_top|_aligned)?\.csv")
_MOGONET_OMICS = {1: "mrna", 2: "methylation", 3: "mirna"}


def find_mlomics_files(directory: Path) -> dict[str, Path]:
    """Return the paths of the MLOmics tables in `directory`, by omic."""
    paths = {
        m[1]: path for path in directory.glob("*.csv") if (m := _MLOMICS_FILE.fullmatch(path.name))
    }
    return {omic: paths[suffix] for suffix, omic in MLOMICS_OMICS.items() if suffix in paths}


def is_mlomics(directory: Path) -> bool:
    """Return whether `directory` has MLOmics omic tables and a label or survival file."""
    outcomes = [*directory.glob("*_label_num.csv"), *directory.glob("survival_*.csv")]
    return bool(outcomes and find_mlomics_files(directory))


def is_mogonet(directory: Path) -> bool:
    """Return whether `directory` has MOGONET's first training matrix."""
    return (directory / "1_tr.csv").is_file()


def read_mlomics(
    directory: Path, name: str, classes: Sequence[str] = (), cdr_path: Path | None = None
) -> Cohort:
    """Read features × patients tables, and a label file without IDs that is in column order.

    Args:
        directory: a directory that passes `is_mlomics`.
        name: the cohort name.
        classes: the class name of each label code; by default, the code itself.
        cdr_path: the TCGA-CDR workbook, which replaces the directory's survival file.

    Returns:
        The cohort.
    """
    files = find_mlomics_files(directory)
    sheets = {omic: read_sheet(path) for omic, path in files.items()}
    omics = {omic: orient_sheet(sheet, patients_in_rows=False) for omic, sheet in sheets.items()}
    labels = clinical = None
    if path := next(directory.glob("*_label_num.csv"), None):
        files["labels"] = path
        codes = read_text(path).iloc[:, -1]
        ids = next(iter(omics.values())).index
        if len(codes) != len(ids) or not all(t.index.equals(ids) for t in omics.values()):
            raise FileFormatError(
                f"{path.name} has {len(codes)} labels and no IDs, so every omic must have "
                f"{len(codes)} patients in one order. Correct the labels or the omic tables."
            )
        labels = _decode_classes(path, codes, classes).set_axis(ids)
    if cdr_path:
        files["clinical"], clinical = cdr_path, read_cdr(cdr_path)
    elif path := next(directory.glob("survival_*.csv"), None):
        schema = {"event_observed": "os_event", "survival_times": "os_time"}
        files["clinical"] = path
        clinical = read_text(path).set_index("sample_name").rename(columns=schema)
    notes = [note for sheet in sheets.values() for note in sheet.notes]
    sources = {key: path.name for key, path in files.items()}
    cohort = Cohort(omics, labels, clinical, name, sources=sources, notes=notes)
    cohort.files = list(files.values())
    return cohort


def read_mogonet(directory: Path, name: str, classes: Sequence[str] = ()) -> Cohort:
    """Read MOGONET's numbered, headerless matrices.

    Args:
        directory: a directory that passes `is_mogonet`.
        name: the cohort name.
        classes: the class name of each label code; by default, the code itself.

    Returns:
        The cohort, with the published train/test split in `clinical["split"]`.
    """
    splits = {"tr": "train", "te": "test"}
    views = sorted(
        int(m[1]) for p in directory.iterdir() if (m := re.match(r"(\d+)_tr\.csv$", p.name))
    )
    stems = (*views, "labels")
    required = [directory / f"{stem}_{suffix}.csv" for stem in stems for suffix in splits]
    if missing := [path.name for path in required if not path.is_file()]:
        raise FileFormatError(f"{directory} is in MOGONET's layout but lacks {', '.join(missing)}.")
    codes = {
        suffix: read_sheet(directory / f"labels_{suffix}.csv", False).values[:, 0]
        for suffix in splits
    }
    split_names = pd.Series(np.repeat(list(splits.values()), [len(c) for c in codes.values()]))
    ids = pd.Index([f"{split}-{row + 1:04}" for row, split in enumerate(split_names)])
    omics = {}
    for view in views:
        blocks = [read_sheet(directory / f"{view}_{suffix}.csv", False).values for suffix in splits]
        features = pd.RangeIndex(1, blocks[0].shape[1] + 1).astype(str)
        if (path := directory / f"{view}_featname.csv").is_file():
            features = pd.Index(path.read_text(encoding="utf-8-sig").strip().splitlines())
        for suffix, block in zip(splits, blocks, strict=True):
            if block.shape != (len(codes[suffix]), len(features)):
                raise FileFormatError(
                    f"{view}_{suffix}.csv is {block.shape[0]} × {block.shape[1]}, but there are "
                    f"{len(codes[suffix])} labels and {len(features)} features."
                )
        omic = _MOGONET_OMICS[view] if views == [1, 2, 3] else f"omic{view}"
        omics[omic] = pd.DataFrame(np.vstack(blocks), ids, features)
    labels = pd.Series(np.concatenate(list(codes.values())), ids)
    labels = _decode_classes(directory / "labels_tr.csv", labels, classes)
    cohort = Cohort(omics, labels, split_names.set_axis(ids).to_frame("split"), name)
    cohort.files = required
    return cohort


def read_porpoise(path: Path, cdr_path: Path, name: str, labels: pd.Series | None) -> Cohort:
    """Read a PORPOISE table, which has one row per slide and one column suffix per omic.

    Args:
        path: the table.
        cdr_path: the TCGA-CDR workbook, for the survival endpoints.
        name: the cohort name.
        labels: the classes by patient ID, if any.

    Returns:
        The cohort.
    """
    sheet = read_sheet(path)
    table = pd.DataFrame(sheet.values, pd.Index(sheet.annotations["case_id"]), sheet.header)
    omics = {
        omic: table.filter(regex=f"{suffix}$").rename(columns=lambda c: c.rpartition("_")[0])
        for omic, suffix in (("mrna", "_rnaseq"), ("cnv", "_cnv"))
    }
    clinical = read_cdr(cdr_path)
    cohort = Cohort(omics, labels, clinical[clinical.index.isin(table.index)], name)
    cohort.files = [path, cdr_path]
    return cohort


def read_cdr(path: Path, extra_columns: Sequence[str] = ()) -> pd.DataFrame:
    """Read the TCGA Clinical Data Resource (Liu et al. 2018).

    Args:
        path: the workbook.
        extra_columns: further columns to return.

    Returns:
        The endpoints, age, stage and `extra_columns` as strings, by patient barcode.
    """
    table = read_text(path, sheet_index=0).set_index("bcr_patient_barcode")
    schema = {"age_at_initial_pathologic_diagnosis": "age", "ajcc_pathologic_tumor_stage": "stage"}
    endpoints = [name + suffix for name in ("OS", "DSS", "PFI") for suffix in ("", ".time")]
    return table[[*endpoints, *schema, *extra_columns]].rename(columns=schema)


def _decode_classes(path: Path, codes: pd.Series, classes: Sequence[str]) -> pd.Series:
    numbers = pd.to_numeric(codes, errors="coerce")
    is_invalid = ~numbers.isin(range(len(classes) or 1000))
    if is_invalid.any():
        raise FileFormatError(
            f"{path.name}: {codes[is_invalid].iloc[0]!r} is not one of the class codes."
        )
    return numbers.astype(int).map(classes.__getitem__ if classes else str)
