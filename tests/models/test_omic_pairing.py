"""Pairing a model's omics with differently named tables, and choosing the omic for ESR1."""

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import CMGL, Cohort, harmonise
from cmgl_utils.data.matching import match_omics

GENES, PROBES = (pd.Index([f"{prefix}{n}" for n in range(100)]) for prefix in ("gene", "probe"))


@pytest.mark.parametrize(
    ("model_omics", "cohort_omics", "expected"),
    [
        ({"train": GENES}, {"test": GENES}, {"train": "test"}),
        ({"a": GENES, "b": PROBES}, {"c": PROBES, "d": GENES}, {"a": "d", "b": "c"}),
        ({"mrna": GENES, "cnv": GENES}, {"rnaseq": GENES}, {"mrna": "rnaseq"}),
        ({"mrna": GENES}, {"copy_number": GENES, "test": GENES}, {"mrna": "test"}),
        ({"mrna": GENES}, {"protein_expression": GENES}, {}),
        ({"mrna": GENES, "cnv": GENES}, {"test": GENES}, {}),
        ({"train": GENES}, {"a": GENES, "b": GENES}, {}),
        ({"train": GENES}, {"test": PROBES}, {}),
        ({"mrna": GENES, "cnv": GENES}, {"mrna": GENES, "other": GENES}, {"mrna": "mrna"}),
        ({"a": GENES, "b": PROBES}, {"a": GENES, "c": PROBES[:60]}, {"a": "a"}),
    ],
)
def test_match_omics_pairs_only_unambiguous_tables(model_omics, cohort_omics, expected):
    assert match_omics(model_omics, cohort_omics) == expected


def test_renamed_table_gives_same_results(parts):
    training = Cohort({"train": parts[0].omics["mrna"]}, parts[0].labels)
    named, renamed = (Cohort({name: parts[1].omics["mrna"]}) for name in ("train", "test"))
    model = CMGL().fit(training.shared_with(renamed))
    assert model.calls(renamed).equals(model.calls(named))
    first, second = (harmonise(cohort, model, mix="training") for cohort in (named, renamed))
    assert model.calls(first).equals(model.calls(second))


@pytest.mark.parametrize(
    ("decoy_name", "expression_name", "decoy_scale"),
    [("copy_number", "mrna", 5), ("rppa", "b", 5), ("a", "b", 0.2), ("mrna", "b", 0.2)],
)
def test_er_anchor_reads_expression_omic(parts, decoy_name, expression_name, decoy_scale):
    mrna, labels = parts[0].omics["mrna"], parts[0].labels
    is_positive, noise = labels == "class 0", np.random.default_rng(0).normal(size=len(labels))
    expression = mrna.assign(ESR1=noise + 5 * is_positive)
    decoy = decoy_scale * mrna.assign(ESR1=noise - 3 * is_positive)
    reference = Cohort({decoy_name: decoy, expression_name: expression}, labels)
    clinical = pd.DataFrame({"er_status": "positive"}, mrna.index)
    cohort = Cohort(reference.omics, clinical=clinical)
    assert harmonise(cohort, reference, anchor="er_status").mix["class 0"] > 0.9
    if decoy_name != "mrna":
        with pytest.raises(ValueError, match="expression features"):
            harmonise(cohort, reference.only(decoy_name), anchor="er_status")
