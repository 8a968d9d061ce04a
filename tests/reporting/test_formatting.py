"""Formatting of results as text."""

import pandas as pd

from cmgl_utils.reporting.formatting import format_by_name, format_number, format_survival_finding


def test_format_survival_finding_reports_counts_per_endpoint():
    rows = {"os": (90, 30, 0.001, 0.002), "dss": (80, 9, 0.04, 0.06), "pfi": (70, 0, None, None)}
    columns = ["patients", "events", "p", "Holm-adjusted p"]
    tests = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    assert format_survival_finding(tests, "them") == (
        "Overall survival (OS) differs between them (30 events in 90 patients; log-rank p = 0.002, "
        "Holm-adjusted for 2 endpoints). Disease-specific survival (DSS) does not differ "
        "significantly between them (9 events in 80 patients; log-rank p = 0.060, Holm-adjusted "
        "for 2 endpoints). Progression-free interval (PFI) cannot be compared between them (0 "
        "events in 70 patients). The log-rank test does not adjust for covariates such as age or "
        "stage."
    )
    assert "adjusted" not in format_survival_finding(tests[:1], "them")
    assert "not analysed" in format_survival_finding(tests[:0], "them")


def test_fraction_under_one_is_not_rounded_to_one():
    assert format_by_name(pd.Series({"a": 0.995, "b": 1.0}), ".0%") == "99.5% for a and 100% for b"
    assert [format_number(value) for value in (0.9999, 1.0, 1.0001)] == [">0.999", "1.000", "1.000"]
