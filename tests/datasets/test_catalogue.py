import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pooch
import pytest

from cmgl_utils import load_cohort
from cmgl_utils.data.splits import make_folds
from cmgl_utils.datasets import catalogue
from cmgl_utils.datasets.download import RemoteFile, get_data_directory
from cmgl_utils.datasets.gene_sets import load_gene_sets

CONTENT = b"0123456789" * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(monkeypatch):
    """Run a loopback server of queued responses, each (status, body, Content-Length)."""
    responses = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = responses.pop(0) if len(responses) > 1 else responses[0]
            self.send_response(status)
            self.send_header("Content-Length", str(length or len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    monkeypatch.setattr(pooch.core.time, "sleep", lambda _: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}/file", responses
        http.shutdown()


def test_failed_download_is_retried(server):
    url, responses = server
    responses += [(503, b"", None), (200, CONTENT[:99], len(CONTENT)), (200, CONTENT, None)]
    assert RemoteFile("set/a.csv", url, SHA256).fetch_file().read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("response", "sha256"),
    [
        ((200, CONTENT[:99], len(CONTENT)), None),
        ((200, CONTENT[::-1], None), SHA256),
        ((404, b"", None), None),
    ],
    ids=["truncated", "corrupt", "missing"],
)
def test_failed_download_leaves_no_file_and_reports_url_and_path(server, response, sha256):
    url, responses = server
    responses.append(response)
    with pytest.raises(ValueError, match=r"Could not download a\.csv") as error:
        RemoteFile("set/a.csv", url, sha256).fetch_file()
    assert url in str(error.value)
    assert str(get_data_directory() / "set" / "a.csv") in str(error.value)
    assert not [path for path in get_data_directory().rglob("*") if path.is_file()]


def test_interrupted_download_is_not_present_and_resumes(server, monkeypatch):
    url, responses = server
    entry = catalogue.COHORTS["mlomics-gbm"]
    entry = replace(entry, files=tuple(replace(remote, url=url) for remote in entry.files))
    monkeypatch.setitem(catalogue.COHORTS, "mlomics-gbm", entry)
    omic = (200, b",TCGA.02.0001.01,TCGA.02.0003.01\nEGFR,1,2\n,,\n", None)
    responses += [omic, omic, (404, b"", None)]
    with pytest.raises(ValueError, match="GBM_Methy_top"):
        load_cohort("mlomics-gbm")
    assert not entry.is_present
    responses[:] = [omic, omic, (200, b"Label\n3\n0\n", None)]
    cohort = load_cohort("mlomics-gbm")
    assert cohort.labels.to_dict() == {"TCGA-02-0001": "G-CIMP", "TCGA-02-0003": "Classical"}
    assert cohort.title == "mlomics-gbm (reduced)"
    responses[:] = [(404, b"", None)]
    assert len(load_cohort("mlomics-gbm").omics) == 4


def test_mlomics_labels_require_consistent_patient_order(tmp_path):
    (tmp_path / "X_mRNA_top.csv").write_text(",a,b\ng,1,2\n")
    (tmp_path / "X_label_num.csv").write_text("Label\n1\n0\n")
    assert load_cohort(tmp_path).labels.to_dict() == {"a": "1", "b": "0"}
    (tmp_path / "X_CNV_top.csv").write_text(",b,a\ng,1,2\n")
    with pytest.raises(ValueError, match=r"X_label_num.csv.*in one order"):
        load_cohort(tmp_path)


def test_mlomics_survival_is_parsed(tmp_path):
    (tmp_path / "KIRC_mRNA_top.csv").write_text(",TCGA.A3.3306.01,TCGA.A3.3307.01\ng,1,2\n")
    (tmp_path / "survival_KIRC.csv").write_text(
        "sample_name,event_observed,survival_times\nTCGA-A3-3307-01,1,99\n"
    )
    assert load_cohort(tmp_path).clinical.loc["TCGA-A3-3307"].to_dict() == {
        "os_time": 99,
        "os_event": 1,
    }


def test_mogonet_directory_layout_is_read(tmp_path):
    for part, rows in (("tr", 3), ("te", 2)):
        np.savetxt(tmp_path / f"1_{part}.csv", np.eye(rows, 2), delimiter=",")
        np.savetxt(tmp_path / f"labels_{part}.csv", np.arange(rows) % 2)
    (tmp_path / "1_featname.csv").write_text("A|1\nB|2\n")
    cohort = load_cohort(tmp_path)
    assert cohort.omics["omic1"]["B|2"].tolist() == [0, 1, 0, 0, 1]
    assert cohort.labels.tolist() == list("01001")
    assert cohort.clinical["split"].tolist() == ["train"] * 3 + ["test"] * 2


def test_builtin_data_has_expected_shapes_and_labels():
    brca, acc = load_cohort("tcga-brca"), load_cohort("tcga-acc")
    assert [t.shape for t in brca.omics.values()] == [(769, 6000), (769, 2000), (769, 503)]
    assert brca.labels.value_counts().tolist() == [419, 140, 130, 46, 34]
    assert brca.omics["mrna"]["ESR1"].groupby(brca.labels).mean().idxmin() == "Basal-like"
    assert [t.shape for t in acc.omics.values()] == [(79, 198), (90, 198), (80, 471), (46, 33)]
    assert acc.labels.value_counts(dropna=False).tolist() == [43, 35, 14]
    assert "KYNU" in load_gene_sets("go-bp")["tryptophan catabolic process (GO:0006569)"]


def test_unknown_name_error_lists_catalogue():
    with pytest.raises(ValueError, match=r"not a folder.*tcga-brca"):
        load_cohort("tcga-brac")


@pytest.mark.parametrize(
    ("name", "patient_count", "label_count"),
    [
        ("mlomics-ov", 284, 284),
        ("rosmap", 351, 351),
        pytest.param("porpoise-brca", 956, 667, marks=pytest.mark.slow),
        ("porpoise-kirc", 345, 0),
    ],
)
def test_downloaded_cohort_has_expected_size(downloaded, name, patient_count, label_count):
    cohort = downloaded(name)
    assert len(cohort) == patient_count
    assert (0 if cohort.labels is None else cohort.labels.count()) == label_count


def test_mlomics_brca_has_expected_class_names_and_folds(downloaded):
    cohort = downloaded("mlomics-brca")
    assert cohort.labels.equals(load_cohort("tcga-brca").labels[cohort.patients])
    assert [len(split.test) for split in make_folds(cohort)] == [135, 134, 134, 134, 134]
