"""Format results as text, so that a chapter's sentences are generated from its run."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sized
from itertools import islice

import pandas as pd

from cmgl_utils.evaluation.statistics import ALPHA

ENDPOINT_NAMES = {
    "OS": "overall survival",
    "DSS": "disease-specific survival",
    "DFS": "disease-free survival",
    "DFI": "disease-free interval",
    "EFS": "event-free survival",
    "PFS": "progression-free survival",
    "PFI": "progression-free interval",
    "RFS": "relapse-free survival",
}
HAZARD_CAPTION = (
    "A hazard ratio (HR) is the event rate relative to that of the reference group, from a Cox "
    "proportional hazards model, with its 95% interval. The reference has an HR of 1, and is the "
    "largest group or the lowest risk group. The covariate-adjusted HR comes from a "
    "model that also includes the listed covariates. No p-value here is adjusted for multiple "
    "testing. PH p tests the proportional hazards assumption: if it is small, the ratio changes "
    "over time. OS is overall survival, DSS disease-specific survival, and PFI the "
    "progression-free interval."
)


def format_number(value: float) -> str:
    """Format `value` with three decimals, or two significant digits if it is under 0.0005."""
    if math.isnan(value):
        return "not estimable"
    if math.isinf(value):
        return "not reached"
    if value == 0 or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.1e}" if 0 < value < 5e-4 else format_rounded(value, ".3f")


def format_rounded(value: float, format_spec: str = ".2f") -> str:
    """Format `value` with `format_spec`, but never round a fraction under 1 up to 1.

    >>> *(format_rounded(x, ".0%") for x in (0.995, 0.99999)), *map(format_rounded, (0.996, 1.0))
    ('99.5%', '>99.9%', '0.996', '1.00')
    """
    text = format(value, format_spec)
    if (
        not 1e-9 < 1 - value <= 0.05
        or text != format(1.0, format_spec)
        or format_spec[-1] not in "f%"
    ):
        return text
    precise_spec = format_spec[: format_spec.rfind(".")] + (
        ".1%" if format_spec.endswith("%") else ".3f"
    )
    return format(value, precise_spec) if value < 0.9995 else ">" + format(0.999, precise_spec)


def format_percent(fraction: float) -> str:
    """Format the fraction `fraction` as a percentage, never rounded to 0% or 100%."""
    return "<1%" if 0 < fraction < 0.005 else format_rounded(fraction, ".0%")


def format_plural(count: int, noun: str) -> str:
    """Format `count` and `noun` as `1 patient` or `1,200 patients`."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def format_quoted(name: object) -> str:
    """Quote the class `name`, so that a name such as 0 is not read as a count."""
    return f"“{name}”"


def format_reason(reason: str) -> str:
    """Mark each omic's name in the `reason` of a call or a tissue check, as it may be any word.

    >>> format_reason("train does not look like the training data")
    'the omic “train” does not look like the training data'
    """
    for pattern in (
        r"(^|; )([^;]+?)( does not look like the training| disagrees with the other omics)",
        r"(co-expression of )(.+?)( has an agreement)",
    ):
        reason = re.sub(pattern, r"\1the omic “\2”\3", reason)
    inverted = r"(^|: )the ([^:;]+?) values are inverted"
    return re.sub(inverted, r"\1the values of the omic “\2” are inverted", reason)


def format_counts(calls: pd.Series) -> str:
    """List the number of patients with each value of `calls`, in descending order.

    >>> format_counts(pd.Series([1, 0, 1]))
    '“1” for 2 patients and “0” for 1 patient'
    """
    counts = calls.value_counts().items()
    return format_listing(
        f"{format_quoted(name)} for {format_plural(count, 'patient')}" for name, count in counts
    )


def format_listing(names: Iterable[object], default: str = "none") -> str:
    """Join `names` as `a, b and c`, or return `default` if there are none."""
    texts = [str(name) for name in names]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]])) or default


def format_examples(names: Collection[object], max_count: int = 3) -> str:
    """Join the first `max_count` of `names` as `a, b, c and 5 more`."""
    remainder = [f"{len(names) - max_count:,} more"] if len(names) > max_count else []
    return format_listing([*islice(names, max_count), *remainder])


def list_feature_counts(features: Mapping[str, Sized]) -> str:
    """Format each omic's `features` as `mrna (500 features) and cnv (39 features)`."""
    return format_listing(
        f"{omic} ({format_plural(len(names), 'feature')})" for omic, names in features.items()
    )


def format_with_omics(labels: pd.Series, show_omic: bool) -> list[str]:
    """Format `labels`, indexed by omic and feature, as `ESR1 (mrna)` if `show_omic`."""
    return [f"{label} ({omic})" if show_omic else label for (omic, _), label in labels.items()]


def format_by_name(values: pd.Series, format_spec: str = ".3f") -> str:
    """Format `values` as `0.84 for a and 0.79 for b`, with `format_spec`."""
    return format_listing(
        f"{format_rounded(value, format_spec)} for {name}" for name, value in values.items()
    )


def format_interval(row: pd.Series, sign: int = 1) -> str:
    """Format a `row` of `compare_methods` as a difference and its interval, times `sign`."""
    low, high = sorted([sign * row["low"], sign * row["high"]])
    interval = f"95% interval {low:+z.3f} to {high:+z.3f}" if low != high else "in every fold"
    return f"{sign * row['difference']:+z.3f} ({interval})"


def format_endpoint(endpoint: str) -> str:
    """Spell out the survival `endpoint`, as in `Overall survival (OS)`, if its name is standard."""
    code = endpoint.upper()
    return f"{ENDPOINT_NAMES[code].capitalize()} ({code})" if code in ENDPOINT_NAMES else code


def format_survival_finding(tests: pd.DataFrame, groups: str, stratified_by: str = "") -> str:
    """Describe the log-rank test of each endpoint, and the adjustment of its p-value.

    Args:
        tests: the result of `compare_endpoints`.
        groups: a noun phrase for the compared groups.
        stratified_by: the name of the stratification variable, if any.

    Returns:
        A sentence per endpoint, followed by the test's limitations.
    """
    sentences, test_count = [], tests["p"].count()
    adjustment = f", Holm-adjusted for {test_count} endpoints" if test_count > 1 else ""
    for endpoint, patients, events, _, p in tests.itertuples():
        finding = "differs" if p < ALPHA else "does not differ significantly"
        details = f"{events} events in {patients} patients"
        if math.isnan(p):
            finding = "cannot be compared"
        else:
            details += f"; log-rank p = {format_number(p)}{adjustment}"
        sentences.append(f"{format_endpoint(endpoint)} {finding} between {groups} ({details}).")
    if len(tests) and stratified_by:
        sentences.append(f"Patients are compared within each {stratified_by}.")
    if test_count:
        sentences.append("The log-rank test does not adjust for covariates such as age or stage.")
    return " ".join(sentences) or "Survival was not analysed: there is no os_time and os_event."


def format_hazard_table(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the survival `summary` with each hazard ratio and its interval in one column."""
    table = summary.copy()
    for prefix in ("", "covariate-adjusted ") if len(table) else ():
        low, high = table.pop(f"{prefix}low"), table.pop(f"{prefix}high")
        interval = (low.map(" ({:.2f}–".format) + high.map("{:.2f})".format)).where(low.notna(), "")
        ratio = table[f"{prefix}HR"]
        table[f"{prefix}HR"] = (ratio.map("{:.2f}".format) + interval).where(ratio.notna())
    return table
