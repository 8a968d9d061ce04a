import numpy as np
import pandas as pd
import pytest
import rdata

from cmgl_utils import load_cohort
from cmgl_utils.datasets import GLIOMA, OVARIAN
from cmgl_utils.datasets.catalogue import COHORTS


def test_gliovis_clinical_data_is_joined_by_sample_and_recurrences_are_grouped():
    samples = [f"GSM{number}" for number in range(6)]
    genes = pd.DataFrame(np.random.default_rng(0).normal(8, 1, (6, 3)))
    genes.columns = ["EGFR", "NKX2.1", "A2BP1"]
    expression = pd.DataFrame({"Sample": samples, "survival": 1.0, "status": 0.0}).join(genes)
    clinical = pd.DataFrame(
        {
            "Sample": samples,
            "Histology": ["GBM"] * 5 + ["Astrocytoma"],
            "Grade": pd.array([None] * 5 + ["III"], "string"),
            "Recurrence": "Primary",
            "Subtype.svm": ["Classical", "Proneural"] * 3,
            "survival": [12.0, 1, 2, 3, 4, 5],
            "status": [1.0, 0, 1, 0, 1, 0],
            "Sample_ID": list("ABCDEF"),
            "Matching.sample": pd.array(["B (HG-U133A)", "A (HG-U133A)", *[None] * 4], "string"),
        }
    )
    entry = COHORTS["glioma-phillips"]
    entry.files[0].path.parent.mkdir()
    shuffled = clinical.iloc[::-1].reset_index(drop=True)
    rdata.write_rds(entry.files[0].path, {"expr": expression, "pData": shuffled})
    cohort = load_cohort("glioma-phillips")
    assert cohort.omics["mrna"].columns.tolist() == ["EGFR", "NKX2-1", "RBFOX1"]
    assert cohort.labels.tolist() == ["Classical", "Proneural"] * 3
    assert cohort.clinical["os_time"].iloc[0] == 365.25
    assert cohort.clinical["grade"].tolist() == [4] * 5 + [3]
    assert cohort.clinical["group"].tolist() == list("AACDEF")


@pytest.mark.slow
def test_glioma_studies_have_expected_sizes_and_share_genes(downloaded):
    studies = [downloaded(name) for name in GLIOMA]
    assert [study.labels.count() for study in studies] == [76, 59, 48, 52]
    assert studies[0].clinical["group"].nunique() == 77
    assert len(set.intersection(*(set(study.omics["mrna"]) for study in studies))) > 11_000


@pytest.mark.slow
def test_ovarian_studies_have_expected_sizes_and_share_genes(downloaded):
    studies = [downloaded(name) for name in OVARIAN]
    assert (len(studies), sum(map(len, studies))) == (15, 1774)
    assert sum(study.clinical.get("os_event", pd.Series()).sum() for study in studies) == 905
    assert "MMP14" in set.intersection(*(set(study.omics["mrna"]) for study in studies))
