"""Infer the type of measurement from an omic's name."""

import re

EXPRESSION = "expression"
# The first match applies: `protein_expression` is protein, and `mirna` is not expression.
_NAME_PATTERNS = {
    "copy number": r"copy.?n|cnv|gistic|acgh|(?<![a-z])s?cna?s?(?![a-z])",
    "methylation": r"meth|dnam|cpg|(?<!\d)(27|450|850)k",
    "mutation": r"mut|snv|variant|(?<![a-z])maf(?![a-z])",
    "protein": r"protei|proteo|rppa|phospho|olink|(?<![a-z])prot(?![a-z])",
    "miRNA": r"mi(cro)?.?rna|(?<![a-z])mirs?(?![a-z])",
    EXPRESSION: r"(?<!exte)(?<!inte)(?<!jou)rna|expr|transcript|[rf]pkm|tpm|rsem|gex",
}


def infer_omic_type(name: str) -> str | None:
    """Return the type of measurement that an omic's name states.

    Args:
        name: the name of an omic.

    Returns:
        A type such as `"expression"` or `"copy number"`; `None` if the name states none.

    >>> [infer_omic_type(name) for name in ("data_mrna_seq", "data_cna", "miRNA", "external")]
    ['expression', 'copy number', 'miRNA', None]
    """
    text = name.casefold()
    return next((key for key, pattern in _NAME_PATTERNS.items() if re.search(pattern, text)), None)
