"""MLOmics' revisions and known faults, on simulated files from a loopback server."""

import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pooch
import pytest

from cmgl_utils import load_cohort
from cmgl_utils.analysis import find_enriched_sets
from cmgl_utils.cli import main
from cmgl_utils.datasets.catalogue import CATALOGUE, COHORTS
from cmgl_utils.exceptions import CmglError, UnknownGenesError

REVISION_PATH = "datasets/AIBIC/MLOmics/resolve/d7c2239504dcf817ee9f33a693f9617d614eef67"
GENES = [f"RPL{number}" for number in range(3, 33)] + [f"RPS{number}" for number in range(2, 32)]


def write_cohort(root, cancer, seed):
    """Write `cancer` under `root` in MLOmics' layout. Return its directory and its CNV values."""
    directory = root / f"Main_Dataset/Classification_datasets/GS-{cancer}/Top"
    directory.mkdir(parents=True)
    rng, patients = np.random.default_rng(seed), [f"TCGA.02.{n:04}.01" for n in range(12)]
    for omic in ("mRNA", "miRNA", "Methy", "CNV"):
        table = pd.DataFrame(rng.standard_normal((len(GENES), 12)), GENES, patients)
        table.to_csv(directory / f"{cancer}_{omic}_top.csv")
    (directory / f"{cancer}_label_num.csv").write_text("Label\n" + "0\n1\n" * 6)
    return directory, table.T.to_numpy(np.float32)


@pytest.fixture
def published_brca(tmp_path, monkeypatch):
    """Serve a BRCA cohort of the paper's shape at the pinned revision's path."""
    published = write_cohort(tmp_path / REVISION_PATH, "BRCA", seed=0)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setattr(pooch.core.time, "sleep", lambda _: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        entry, host = COHORTS["mlomics-brca"], f"http://127.0.0.1:{server.server_port}"
        files = tuple(replace(file, url=host + urlsplit(file.url).path) for file in entry.files)
        shape = dict.fromkeys(entry.paper_shape, len(GENES)) | {"patients": 12}
        for catalogue in (COHORTS, CATALOGUE):
            monkeypatch.setitem(
                catalogue, "mlomics-brca", replace(entry, files=files, paper_shape=shape)
            )
        yield published
        server.shutdown()


def test_fetch_adds_pinned_revision_beside_existing_download(published_brca, data_home):
    directory, existing_values = write_cohort(data_home / "mlomics", "BRCA", seed=1)
    contents = {path: path.read_bytes() for path in directory.iterdir()}
    cohort = load_cohort("mlomics-brca")
    assert (cohort.title, cohort.is_paper_cohort) == ("mlomics-brca (unknown revision)", False)
    np.testing.assert_allclose(cohort.omics["cnv"], existing_values, rtol=1e-5)

    assert main(["fetch", "mlomics-brca"]) == 0
    cohort = load_cohort("mlomics-brca")
    assert (cohort.title, cohort.is_paper_cohort) == ("mlomics-brca", True)
    assert "read from revision d7c22395 of MLOmics" in cohort.notes
    assert list(cohort.omics["mrna"]) == GENES
    np.testing.assert_allclose(cohort.omics["cnv"], published_brca[1], rtol=1e-5)
    assert {path: path.read_bytes() for path in directory.iterdir()} == contents


def test_interrupted_fetch_mixes_no_revisions(published_brca, data_home):
    directory, _ = write_cohort(data_home / "mlomics", "BRCA", seed=1)
    (directory / "BRCA_mRNA_top.csv").unlink()
    (published_brca[0] / "BRCA_CNV_top.csv").unlink()
    assert main(["fetch", "mlomics-brca"]) != 0
    cohort = load_cohort("mlomics-brca")
    assert (cohort.title, "mrna" in cohort.omics) == ("mlomics-brca (reduced)", False)
    assert {Path(file).parent for file in cohort.files} == {directory}


@pytest.mark.parametrize("cancer", ["GBM", "LGG", "OV"])
def test_unreliable_gene_names_reach_no_analysis(cancer, data_home):
    directory, values = write_cohort(data_home / "mlomics", cancer, seed=0)
    for source in (f"mlomics-{cancer.lower()}", directory):
        cohort = load_cohort(source)
        assert not any(table.columns.str.contains("RP").any() for table in cohort.omics.values())
        assert ("mismatched_methylation" in cohort.omics) == (cancer == "LGG")
        assert ("methylation" in cohort.omics) == (cancer != "LGG")
        np.testing.assert_allclose(cohort.omics["cnv"], values, rtol=1e-5)
    with pytest.raises(UnknownGenesError):
        find_enriched_sets(cohort.omics["mrna"], cohort.labels, ["go-cc"])


def test_anonymised_features_match_only_within_one_cancer(tmp_path):
    lgg, other_lgg, ov = (
        load_cohort(write_cohort(tmp_path / str(seed), cancer, seed)[0])
        for seed, cancer in enumerate(["LGG", "LGG", "OV"])
    )
    assert lgg.shared_with(other_lgg).omics["mrna"].shape[1] == len(GENES)
    with pytest.raises(CmglError):
        lgg.shared_with(ov)
