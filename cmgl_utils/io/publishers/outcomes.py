"""Readers of PORPOISE's published survival folds, and of the GDSC drug responses."""

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.datasets.catalogue import COHORTS
from cmgl_utils.datasets.outcomes import GDSC_DRUGS
from cmgl_utils.io.publishers.atlas import read_cdr_covariates

_PORPOISE_SUFFIXES = {"mrna": "_rnaseq", "cnv": "_cnv", "mutation": "_mut"}
_GDSC_TISSUE_COUNT = 13


def read_porpoise_folds(name: str) -> Cohort:
    """Return the PORPOISE table `name`, with its survival times and each patient's test `fold`."""
    path, cdr_path, *fold_paths = COHORTS[name].fetch_files()
    table = pd.read_csv(path, index_col="case_id", low_memory=False)
    table = table[~table.index.duplicated()]
    omics = {
        omic: part.rename(columns=lambda column: column.rpartition("_")[0])
        for omic, suffix in _PORPOISE_SUFFIXES.items()
        if (part := table.filter(regex=f"{suffix}$")).shape[1]
    }
    folds = {
        patient: fold
        for fold, fold_path in enumerate(fold_paths)
        for patient in pd.read_csv(fold_path)["val"].dropna()
    }
    outcomes = {"os_months": table["survival_months"], "os_event": 1 - table["censorship"]}
    clinical = pd.DataFrame(outcomes).assign(fold=pd.Series(folds))
    covariates = read_cdr_covariates(cdr_path)[["age", "sex", "stage", "grade"]]
    cohort = Cohort(omics, None, clinical.join(covariates), name)
    return cohort.replace(files=[path, cdr_path, *fold_paths])


def read_gdsc(name: str) -> Cohort:
    """Read BayesSUR's extract of GDSC: drug responses, tissue indicators, and then the omics."""
    import rdata  # slow to import

    (path,) = COHORTS[name].fetch_files()
    matrix = rdata.read_rda(path)["exampleGDSC"]["data"]
    ids = [f"line-{row + 1:03}" for row in range(len(matrix))]
    table = pd.DataFrame(np.asarray(matrix), ids, matrix.coords[matrix.dims[1]].values.tolist())
    first_feature = len(GDSC_DRUGS) + _GDSC_TISSUE_COUNT
    tissues = table.iloc[:, len(GDSC_DRUGS) : first_feature].idxmax(axis=1)
    features = table.iloc[:, first_feature:]
    omics = {"mrna": features.filter(regex=r"(?<!\.CNV)(?<!\.MUT)$")} | {
        omic: features.filter(like=suffix).rename(columns=lambda column: column[:-4])
        for omic, suffix in (("cnv", ".CNV"), ("mutation", ".MUT"))
    }
    cohort = Cohort(omics, None, table[[*GDSC_DRUGS]].assign(tissue=tissues), name)
    return cohort.replace(files=[path])
