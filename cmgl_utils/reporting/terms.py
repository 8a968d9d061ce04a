"""The definitions that end a report. A term is listed if the report's text matches its pattern."""

import re

from cmgl_utils.reporting.formatting import ENDPOINT_NAMES

# Term: (pattern, definition).
_TERMS = {
    "Adjusted Rand index (ARI)": (
        r"\bARI\b",
        "The agreement of two partitions of the patients: 1 if they are the same, and 0 by chance.",
    ),
    "AUC": (
        r"(?i:\b(macro_)?AUC\b)",
        "The area under the receiver operating characteristic curve: the probability that a member "
        "of a class gets a higher score for it than a non-member.",
    ),
    "Balanced accuracy": (r"[Bb]alanced accuracy", "The mean of the classes' recalls."),
    "Brier score": (
        r"Brier",
        "The mean squared error of predicted probabilities; 0 is best.",
    ),
    "Calibration slope": (
        r"[Cc]alibration slope",
        "The slope of observed on predicted risk: 1 is ideal, and under 1 is overconfident.",
    ),
    "C-index": (
        r"C-index",
        "Harrell's concordance index: the fraction of comparable pairs in which the patient with "
        "the higher predicted risk has the event first. Chance is 0.5.",
    ),
    "Censored": (r"[Cc]ensored", "Follow-up ended before the patient had the event."),
    "CMGL+": (
        r"CMGL\+|cmgl-plus",
        "This software's default classifier, a variant of confidence-guided multi-omics graph "
        "learning. It fits a model to each omic, and combines them by stacking.",
    ),
    "Cohen's d": (r"Cohen's d\b", "A difference of two means, in standard deviations."),
    "Cohen's κ": (r"κ", "Agreement corrected for chance: 0 is chance, and 1 is full agreement."),
    "Coverage": (
        r"[Cc]overage",
        "The fraction of patients whose true value lies in their prediction set or interval.",
    ),
    "Cross-validation": (
        r"[Cc]ross-validat|\bfolds?\b",
        "The patients are split into parts, called folds, and each is predicted by a model that "
        "was trained on the others. Those predictions are held out, or out of fold.",
    ),
    "F-statistic (F)": (
        r"by F\b|F.statistic",
        "The statistic of a one-way analysis of variance (ANOVA): the variance of a feature "
        "between the classes, divided by its variance within them.",
    ),
    "False discovery rate (FDR)": (
        r"\bFDR\b|false discovery",
        "The expected fraction of false findings among those reported, controlled by the "
        "Benjamini–Hochberg procedure.",
    ),
    "Hazard ratio (HR)": (
        r"\bHR\b|[Hh]azard ratio",
        "The event rate of a group relative to a reference, from a Cox proportional hazards model.",
    ),
    "Holm-adjusted p": (
        r"Holm",
        "A p-value adjusted so that it controls the probability of any false finding among "
        "several tests.",
    ),
    "Kaplan–Meier curve": (
        r"Kaplan",
        "The estimated fraction of patients with no event so far, allowing for censoring.",
    ),
    "Likelihood-ratio test": (
        r"[Ll]ikelihood-ratio",
        "A test of whether a model fits better than a simpler one that it contains.",
    ),
    "Log-rank test": (r"[Ll]og-rank", "A test of whether groups have the same survival curve."),
    "Macro-F1": (
        r"(?i:macro.F1)",
        "The mean over the classes of F1, the harmonic mean of precision and recall. It is 1 at "
        "best, and every class counts equally.",
    ),
    "Omic": (r"\b[Oo]mics?\b", "One type of molecular measurement, such as mRNA expression."),
    "PH p": (
        r"PH p",
        "The p-value of a test of the proportional hazards (PH) assumption, from Schoenfeld "
        "residuals. If it is small, the hazard ratio changes over time.",
    ),
    "Precision": (
        r"[Pp]recision",
        "Of the patients assigned to a class, the fraction who have it.",
    ),
    "Prediction interval": (
        r"[Pp]rediction intervals?",
        "A range that holds a new patient's value at the stated coverage, by conformal prediction.",
    ),
    "Prediction set": (
        r"[Pp]rediction sets?",
        "The classes that conformal prediction cannot rule out for a patient.",
    ),
    "Recall": (r"[Rr]ecall", "Of the patients who have a class, the fraction assigned to it."),
    "Silhouette width": (
        r"[Ss]ilhouette",
        "How much closer a patient is to their own group than to the next: near 1 for separate "
        "groups, and 0 on a boundary.",
    ),
    "Time-dependent AUC": (
        r"(?i:time-dependent AUC)",
        "The AUC for telling patients with an event by a given time from those with none by then.",
    ),
    "z-score": (r"z-score", "A value's distance from the feature's mean, in standard deviations."),
    **{code: (rf"\b{code}\b", f"{name.capitalize()}.") for code, name in ENDPOINT_NAMES.items()},
}


def define_terms(html: str) -> dict[str, str]:
    """Return the definition of each term that the text of `html` uses, in alphabetical order."""
    # Table cells hold the user's data, and may run to megabytes.
    text = re.sub(r"<tbody>.*?</tbody>|<[^>]*>", " ", html, flags=re.DOTALL).replace("&#39;", "'")
    terms = sorted(_TERMS, key=str.casefold)
    return {term: _TERMS[term][1] for term in terms if re.search(_TERMS[term][0], text)}
