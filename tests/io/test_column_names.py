"""The words that mark a clinical column as a batch, or as biological."""

import pytest

from cmgl_utils.io.column_names import has_batch_word, has_biological_name


@pytest.mark.parametrize("name", ["RPPA plate", "Batch2", "extractionKit", "pathology lab"])
def test_batch_word_is_recognised(name):
    assert has_batch_word(name)


@pytest.mark.parametrize("name", ["tumour site", "hospital stay", "lab value", "platelets"])
def test_biological_or_qualified_name_is_no_batch(name):
    assert not has_batch_word(name)


@pytest.mark.parametrize("name", ["pam50_claudin", "Histology", "intClust", "hormoneTherapy"])
def test_biological_name_is_recognised(name):
    assert has_biological_name(name)


@pytest.mark.parametrize("name", ["freezer", "library prep", "fixation"])
def test_technical_name_is_not_biological(name):
    assert not has_biological_name(name)
