import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from cmgl_utils import CMGL, load_cohort
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.exceptions import ModelFileError
from cmgl_utils.models.serialization import model_file, schema
from cmgl_utils.reporting.sections.provenance import get_recipe_name

VERSION_1 = Path(__file__).with_name("version_1")
VERSION_2 = Path(__file__).with_name("version_2")


def test_save_and_load_preserve_outputs(model, parts, tmp_path):
    model.save(tmp_path / "new directory" / "model.cmgl")
    loaded = CMGL.load(tmp_path / "new directory" / "model.cmgl")
    for method in ("predict", "predict_proba", "predict_set", "confidence", "transform", "explain"):
        assert getattr(loaded, method)(parts[1]).equals(getattr(model, method)(parts[1]))
    assert (loaded.get_params(), loaded.about_) == (model.get_params(), model.about_)


@pytest.mark.parametrize(
    ("file", "expected"), [("model.cmgl", "expected.csv"), ("paper.cmgl", "expected_paper.csv")]
)
@pytest.mark.filterwarnings("ignore:The paper recipe needs every omic")
def test_version_1_file_preserves_predictions(file, expected, tmp_path):
    """The fixtures are models of simulated patients. They must never be regenerated."""
    CMGL.load(VERSION_1 / file).save(tmp_path / "upgraded")
    expected = pd.read_csv(VERSION_1 / expected, index_col=0)
    for path in (VERSION_1 / file, tmp_path / "upgraded"):
        probabilities = CMGL.load(path).predict_proba(load_cohort(VERSION_1 / "patients"))
        np.testing.assert_allclose(probabilities, expected, atol=1e-4)


@pytest.mark.parametrize("file", ["model.cmgl", "paper.cmgl"])
@pytest.mark.filterwarnings("ignore:The paper recipe needs every omic")
def test_version_1_file_reports_unsupported_checks(file):
    model, cohort = CMGL.load(VERSION_1 / file), load_cohort(VERSION_1 / "patients")
    unsupported = "unfamiliar, omics_disagree, coverage of each subtype"
    assert set(model.calls(cohort)["checks not made"]) == {unsupported}
    assert len(model.explain(cohort, top=1)) == len(cohort)
    assert get_recipe_name(model) in ("CMGL+ (version 1)", "the CMGL paper's recipe")


@pytest.mark.parametrize("path", sorted(VERSION_2.glob("*.cmgl")), ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore:The paper recipe needs every omic")
def test_version_2_file_preserves_calls(path):
    """The fixtures are models of simulated patients. They must never be regenerated."""
    calls = CMGL.load(path).calls(load_cohort(VERSION_1 / "patients"), check=False)
    expected = pd.read_csv(path.with_suffix(".csv"), index_col=0, keep_default_na=False)
    pd.testing.assert_frame_equal(calls, expected, check_dtype=False, atol=1e-4)


@pytest.mark.parametrize(("recipe", "unlabelled"), [("plus", 0), ("plus", 150), ("portable", 0)])
def test_default_file_stores_no_patient_rows(recipe, unlabelled, tmp_path):
    shapes = []
    for count in (431, 863):
        cohort = simulate_cohort(count, {"a": 20, "b": 15})
        cohort = cohort.without_labels(cohort.patients[: count * unlabelled // 200])
        CMGL(recipe).fit(cohort).save(tmp_path / "model")
        assert b"P000" not in (tmp_path / "model").read_bytes()
        shapes.append({name: array.shape for name, array in load_file(tmp_path / "model").items()})
    assert shapes[0] == shapes[1]


def test_saved_axes_cannot_reconstruct_patient():
    cohort = simulate_cohort(30, {"a": 2000})
    model = CMGL().fit(cohort)
    x, axes = model.inspect(cohort).data.x[0], model.network_.stage1.views[0].axes.numpy()
    assert (np.square(x @ axes).sum(axis=1) / np.square(x).sum(axis=1)).max() < 0.9


def test_key_table_lists_exactly_the_stored_network_arrays(tmp_path):
    stored = set()
    for path in VERSION_2.glob("*.cmgl"):
        CMGL.load(path).save(tmp_path / "model")
        stored |= {re.sub(r"\.\d+", ".#", key) for key in load_file(tmp_path / "model")}
    assert [k for k in schema.NETWORK_KEYS if not any(f"network.{k}" in s for s in stored)] == []
    with pytest.raises(KeyError, match="not in NETWORK_KEYS"):
        schema.to_stored_key("stage1.renamed")


def test_load_rejects_invalid_files(plus, tmp_path):
    path = tmp_path / "model.cmgl"
    plus.save(path)
    content, arrays = path.read_bytes(), load_file(path)
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    for write, message in [
        (lambda: path.write_bytes(content[:-50]), "truncated"),
        (lambda: path.write_bytes(b""), "truncated"),
        (lambda: path.write_bytes(content[:-200] + b"x" * 200), "damaged"),
        (lambda: path.write_bytes(pickle.dumps({"a": 1})), "not a CMGL model"),
        (lambda: save_file({"a": np.zeros(1)}, path), "not a CMGL model"),
        (lambda: save_file(arrays, path, metadata | {"version": "99"}), "newer"),
        (path.unlink, "no model file"),
    ]:
        write()
        with pytest.raises(ModelFileError, match=message):
            CMGL.load(path)


def test_failed_save_preserves_existing_file(plus, tmp_path, monkeypatch):
    plus.save(tmp_path / "model")
    original = (tmp_path / "model").read_bytes()

    def write_partial_file(arrays, path, metadata):
        path.write_bytes(b"partial")
        raise OSError("disk full")

    monkeypatch.setattr(model_file, "save_file", write_partial_file)
    with pytest.raises(OSError, match="disk full"):
        plus.save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [original]


def test_paper_recipe_reports_validation_accuracy(paper, plus):
    for model in (paper, CMGL.load(VERSION_2 / "paper.cmgl")):
        assert [key for key in model.about_ if "accuracy" in key] == ["validation accuracy"]
    for model in (plus, CMGL.load(VERSION_2 / "panel.cmgl")):
        assert [key for key in model.about_ if "accuracy" in key] == ["held-out accuracy"]
