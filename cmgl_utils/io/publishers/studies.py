"""Read the glioma studies of GlioVis and the ovarian studies of consensusOV from R data files."""

import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.endpoints import DAYS_PER_YEAR
from cmgl_utils.data.genes import identify_genes
from cmgl_utils.datasets.catalogue import BUILTIN, COHORTS
from cmgl_utils.datasets.studies import OVARIAN_STUDIES
from cmgl_utils.io.content import translate_read_errors
from cmgl_utils.io.publishers.conversion_cache import Tables, load_or_convert

_OVARIAN_OBJECT = b"esets.rescaled.classified.filteredgenes"
_OVARIAN_CLASSES = {
    "DIF": "Differentiated",
    "IMR": "Immunoreactive",
    "MES": "Mesenchymal",
    "PRO": "Proliferative",
}


def read_gliovis(name: str) -> Cohort:
    """Return the glioma study `name`, downloading and converting it on first use."""
    files = COHORTS[name].fetch_files()
    tables = load_or_convert(name, files, lambda: _convert_gliovis(files[0]))
    return _build_cohort(name, tables["mrna"], tables["clinical"], files)


def read_consensusov(name: str) -> Cohort:
    """Return the ovarian study `name`. All studies share one file, which is converted once."""
    files, study = COHORTS[name].fetch_files(), OVARIAN_STUDIES[name]
    code_paths = [Path(__file__), BUILTIN / "genes.tsv.xz", BUILTIN.parents[1] / "data/genes.py"]
    tables = load_or_convert(
        "consensusov", files, lambda: _convert_consensusov(files[0]), code_paths
    )
    return _build_cohort(name, tables[f"{study}.mrna"], tables[f"{study}.clinical"], files)


def _build_cohort(
    name: str, mrna: pd.DataFrame, clinical: pd.DataFrame, files: list[Path]
) -> Cohort:
    labels = clinical.pop("label")
    clinical = clinical.dropna(axis="columns", how="all")
    cohort = Cohort({"mrna": mrna}, labels, clinical, name, time_unit="days")
    cohort.files = files
    return cohort


def _convert_gliovis(path: Path) -> Tables:
    import rdata

    with translate_read_errors(path):
        study = rdata.read_rds(path)
    # The clinical columns of `expr` are misordered in the Ducray study, so `pData` supplies them.
    expression, samples = (_index_by_sample(study[key]) for key in ("expr", "pData"))
    mrna = expression.iloc[:, expression.columns.get_loc("status") + 1 :]
    samples = samples.reindex(
        columns=samples.columns.union(["Age", "Gender", "Sample_ID", "Matching.sample"])
    )
    grade = samples["Grade"].map({"II": 2, "III": 3, "IV": 4})
    clinical = {
        "label": samples["Subtype.svm"],
        "os_time": pd.to_numeric(samples["survival"]) * DAYS_PER_YEAR / 12,
        "os_event": pd.to_numeric(samples["status"]),
        "age": pd.to_numeric(samples["Age"]),
        "sex": samples["Gender"].map({"F": "female", "M": "male"}),
        "grade": grade.mask(samples["Histology"] == "GBM", 4),  # glioblastoma is grade IV
        "histology": samples["Histology"],
        "tumour_type": samples["Recurrence"],
        "group": _group_matched_samples(samples["Sample_ID"], samples["Matching.sample"]),
    }
    return {"mrna": _rename_genes(mrna), "clinical": pd.DataFrame(clinical)}


def _index_by_sample(table: pd.DataFrame) -> pd.DataFrame:
    table = table.rename(columns=str).set_index("Sample")
    table.index = table.index.astype(str)
    return _convert_extension_types(table)


def _convert_extension_types(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its factors, strings and nullable numbers as objects, missing as NaN."""
    names = table.select_dtypes(exclude="float64").columns
    return table.assign(**{name: table[name].to_numpy(object, na_value=np.nan) for name in names})


def _group_matched_samples(sample_ids: pd.Series, matches: pd.Series) -> pd.Series:
    """Return one ID for a primary tumour and its recurrence. `matches` reads `ID (platform)`."""
    groups = [
        min(sample_id, match.split()[0]) if isinstance(match, str) else sample_id
        for sample_id, match in zip(sample_ids, matches, strict=True)
    ]
    return pd.Series(groups if matches.notna().any() else np.nan, sample_ids.index)


def _convert_consensusov(path: Path) -> Tables:
    import rdata

    with translate_read_errors(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor")  # Bioconductor's S4 classes
        node: Any = rdata.parser.parse_file(path).object
        # Only one object of the file's pairlist is converted: the others take as long again.
        while node.tag.value.value != _OVARIAN_OBJECT:
            node = node.value[1]
        studies = rdata.conversion.convert(node.value[0])
    return {
        f"{study}.{name}": table
        for study, expression_set in studies.items()
        for name, table in _convert_expression_set(expression_set).items()
    }


def _convert_expression_set(expression_set: Any) -> Tables:
    mrna = expression_set.assayData["exprs"].to_pandas().T
    mrna = _rename_genes(mrna.rename(columns=lambda name: name.removeprefix("geneid.")))
    samples = _convert_extension_types(expression_set.phenoData.data.rename(columns=str))
    clinical = {
        "label": samples["Verhaak.subtypes"].map(_OVARIAN_CLASSES),
        "os_time": pd.to_numeric(samples["days_to_death"]),
        "os_event": samples["vital_status"].map({"deceased": 1, "living": 0}),
        "age": pd.to_numeric(samples["age_at_initial_pathologic_diagnosis"]),
        "grade": pd.to_numeric(samples["grade"]),
        "stage": pd.to_numeric(samples["tumorstage"]),
        "debulking": samples["debulking"],
    }
    tables = {"mrna": mrna, "clinical": pd.DataFrame(clinical)}
    # Sample names start with the study's, as in `GSE9891_GSM249726`.
    return {
        name: table.rename(index=lambda sample: str(sample).partition("_")[2]).rename_axis(None)
        for name, table in tables.items()
    }


def _rename_genes(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` as float32, under current gene symbols wherever those are unique."""
    names = [str(name) for name in table.columns]
    genes = identify_genes(names)
    symbols = [gene.symbol if gene else name for name, gene in zip(names, genes, strict=True)]
    counts = Counter(symbols)
    columns = [s if counts[s] == 1 else name for name, s in zip(names, symbols, strict=True)]
    return pd.DataFrame(table.to_numpy(np.float32), table.index, columns)
