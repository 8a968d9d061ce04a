"""Assemble the cohorts of `catalogue.ATLAS` from their publishers' files."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.patients import sort_patient_ids
from cmgl_utils.datasets.catalogue import ATLAS, COHORTS
from cmgl_utils.datasets.entries import Assembly
from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.io.cleaning.patients import join_patients
from cmgl_utils.io.publishers.conversion_cache import Tables, load_or_convert
from cmgl_utils.io.publishers.layouts import read_cdr

_OMICS = ("mrna", "mirna", "protein", "cnv")
_MIN_PROTEIN_COVERAGE = 0.9  # fraction of patients in whom a protein must be observed
_GRADES = {"G1": 1, "G2": 2, "G3": 3, "G4": 4, "Low Grade": 1, "High Grade": 3}


def read_atlas(name: str) -> Cohort:
    """Return the `ATLAS` cohort `name`, downloading and converting it on first use."""
    if COHORTS[name].needs_atlas_extra:
        raise FileFormatError(
            f"{name} is published as R data files, which require pyreadr (AGPL). "
            'Install it by running `pip install ".[atlas]"` in the project directory.'
        )
    files = COHORTS[name].fetch_files()
    tables = load_or_convert(name, files, lambda: _assemble_tables(ATLAS[name]))
    labels, clinical = tables.pop("labels")["label"], tables.pop("clinical")
    cohort = Cohort(tables, labels if ATLAS[name].classes else None, clinical, name)
    cohort = cohort.subset(labels.index)
    cohort.files = files
    return cohort


def _assemble_tables(assembly: Assembly) -> Tables:
    """Return the tables of the labelled patients, sorted by ID, without low-coverage features.

    An assembly without `classes` has the patients with a positive overall survival time instead.
    """
    tables: Tables = {}
    for source in assembly.sources:
        reader = next(reader for prefix, reader in _READERS.items() if source.startswith(prefix))
        tables |= reader(*(remote.path for remote in assembly.list_files(source)))
    tables = join_patients(tables, [omic for omic in _OMICS if omic in tables], "labels", notes=[])
    omics = {omic: tables[omic].dropna(how="all") for omic in _OMICS if omic in tables}
    labels, clinical = tables["labels"]["label"], tables["clinical"]
    if assembly.classes:
        labels = labels.map(assembly.classes).dropna()
        clinical = clinical.drop(columns=["sex", "grade"], errors="ignore")
    else:
        labels = labels[pd.to_numeric(clinical["OS.time"], errors="coerce") > 0]
    if assembly.cancers:  # gastrointestinal cancers share subtype names
        clinical = clinical[clinical["cancer"].isin(assembly.cancers)].drop(columns="cancer")
        clinical = clinical.join(tables["batch"])
    labelled_ids = labels.index.intersection(clinical.index)
    omic_counts = sum(labelled_ids.isin(table.index) for table in omics.values())
    min_omic_count = len(omics) if assembly.requires_all_omics else 1
    patients = pd.Index(sort_patient_ids(labelled_ids[omic_counts >= min_omic_count]))
    for omic, table in omics.items():
        table = table.loc[patients[patients.isin(table.index)]]
        if omic == "mirna":
            table = np.log2(1 + table.loc[:, (table >= 1).mean() >= assembly.min_mirna_fraction])
        elif omic == "protein":
            table = table.loc[:, table.notna().mean() >= _MIN_PROTEIN_COVERAGE]
        omics[omic] = table
    return omics | {"labels": labels[patients].to_frame(), "clinical": clinical.loc[patients]}


def _read_rda(path: Path) -> pd.DataFrame:
    import pyreadr

    return next(iter(pyreadr.read_r(path).values()))


def _read_rtcga(*paths: Path) -> Tables:
    """Read the reads-per-million row, one of three per sample. Values are stored as strings."""
    values, machines = [], []
    for table in map(_read_rda, paths):
        table = table[table["miRNA_ID"].str.startswith("reads_per_million")]
        values.append(table.filter(like="hsa-").astype(object).astype(np.float32))
        machines.append(table["machine"].astype(object))
    return {"mirna": pd.concat(values), "batch": pd.concat(machines).to_frame("batch")}


def _read_trgated(*paths: Path) -> Tables:
    tables = [pd.read_csv(path, index_col="patient").loc[:, "PFI.time":] for path in paths]
    table = pd.concat(tables).drop(columns="PFI.time")
    return {"protein": table[~table.index.duplicated()]}  # a melanoma can have two samples


def _read_porpoise(path: Path) -> Tables:
    table = pd.read_csv(path, index_col="case_id", low_memory=False).filter(regex="_rnaseq$")
    return {"mrna": table.rename(columns=lambda name: name.removesuffix("_rnaseq"))}


def _read_arm_calls(path: Path) -> Tables:
    table = _read_rda(path).set_index("Sample").filter(regex=r"^\d+[pq]$")
    return {"cnv": table.fillna(np.nan)}  # R's NA is a NaN that makes NumPy warn


def read_cdr_covariates(path: Path) -> pd.DataFrame:
    """Return TCGA-CDR's endpoints, `cancer`, `age`, `sex`, `stage` and `grade` (1 to 4)."""
    names = {"type": "cancer", "gender": "sex", "histological_grade": "grade"}
    # The workbook takes seconds to read, and every TCGA cohort needs it.
    tables = load_or_convert(
        "tcga-cdr", [path], lambda: {"clinical": read_cdr(path, [*names, "clinical_stage"])}
    )
    clinical = tables["clinical"].rename(columns=names)
    # Gynaecological cancers, among others, have a clinical stage only.
    has_stage = clinical["stage"].str.startswith("Stage", na=False)
    clinical["stage"] = clinical["stage"].where(has_stage, clinical.pop("clinical_stage"))
    return clinical.assign(sex=clinical["sex"].str.lower(), grade=clinical["grade"].map(_GRADES))


def _read_cdr(path: Path) -> Tables:
    """Read TCGA-CDR, with the cancer type as the label. A later source may override the label."""
    clinical = read_cdr_covariates(path)
    return {"clinical": clinical, "labels": clinical["cancer"].to_frame("label")}


def _read_subtypes(path: Path) -> Tables:
    return {"labels": _read_rda(path).set_index("sampleID")["Subtype_Selected"].to_frame("label")}


def _read_cms(path: Path) -> Tables:
    table = pd.read_table(path, index_col="sample")
    return {"labels": table[table["dataset"] == "tcga"].iloc[:, -1].to_frame("label")}


def _read_scanb(expression_path: Path, samples_path: Path) -> Tables:
    table = _read_rda(samples_path).set_index("title")
    clinical = {
        "os_time": table["overall_survival_days"],
        "os_event": table["overall_survival_event"],
        "age": table["age_at_diagnosis"],
        "er_status": table["er_status"].astype(str).map({"1": "positive", "0": "negative"}),
    }
    labels = table["pam50_subtype"].astype(object).to_frame("label")
    return {
        "mrna": _read_rda(expression_path).T,
        "labels": labels,
        "clinical": pd.DataFrame(clinical),
    }


def _read_oslo2(expression_path: Path, genes_path: Path, samples_path: Path) -> Tables:
    symbols = pd.read_table(genes_path, index_col="probe")["SYMBOL"].to_dict()
    table = pd.read_table(samples_path, index_col="PatientID")
    return {
        "mrna": pd.read_table(expression_path).rename(index=symbols).T,
        "labels": table["Prosigna.Subtype"].to_frame("label"),
        "clinical": table["ER"].map({"ER+": "positive", "ER-": "negative"}).to_frame("er_status"),
    }


_READERS: dict[str, Callable[..., Tables]] = {
    "rtcga/": _read_rtcga,
    "trgated/": _read_trgated,
    "porpoise/": _read_porpoise,
    "xena/tcga_chr": _read_arm_calls,
    "xena/tcga_subtypes": _read_subtypes,
    "tcga-cdr/": _read_cdr,
    "cms/": _read_cms,
    "scanb/": _read_scanb,
    "oslo2/": _read_oslo2,
}
