"""Label features by gene symbol in tables and figures."""

import pandas as pd

from cmgl_utils.data.genes import ENSEMBL, ENTREZ, identify_genes

_GENE_ID = r"(?i)ENSG\d{11}|(?:^|[|_])\d+(?:\.0)?(?:$|\|)"


def label_features(features: pd.Index) -> pd.Series:
    """Return a distinct label for each of `features`: its symbol if it is named by a gene ID.

    Pass all the features of an omic, which determine whether its numbers are Entrez IDs.

    >>> label_features(pd.Index(["ENSG00000091831.24", "TP53", "unknown"])).tolist()
    ['ESR1', 'TP53', 'unknown']
    """
    names = pd.Series(features.astype(str), features, object)
    if not names.str.contains(_GENE_ID).any():
        return names
    labels = names.copy()
    labels[:] = [
        gene.symbol if gene and gene.name_type in (ENSEMBL, ENTREZ) else name
        for name, gene in zip(names, identify_genes(names), strict=True)
    ]
    return labels.mask(
        labels.duplicated(keep=False) & (labels != names), labels + " (" + names + ")"
    )
