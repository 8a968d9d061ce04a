"""Validation of chapter parameters."""

import pytest

from cmgl_utils.reporting.parameters import validate_parameters


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("cohorts", "[rosmap, 007]", ["rosmap", "007"]),
        ("cohorts", "a,b c", ["a", "b c"]),
        ("cohorts", "None", None),
        ("cohort", 2024, "2024"),
        ("harmonise", "false", False),
        ("coverage", "9e-1", 0.9),
        ("seed", "7", 7),
    ],
)
def test_validate_parameters_parses_papermill_values(name, value, expected):
    assert getattr(validate_parameters("chapter", {name: value}), name) == expected
