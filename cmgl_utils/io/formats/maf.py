"""Read the Mutation Annotation Format (MAF) as a binary matrix."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.data.patients import is_barcode
from cmgl_utils.io.delimited import DelimitedFile
from cmgl_utils.io.formats import cbioportal
from cmgl_utils.io.sheets import Sheet, parse_text
from cmgl_utils.limits import check_size

_REQUIRED_COLUMNS = ("hugo_symbol", "tumor_sample_barcode")
_EXCLUDED_VALUES = {
    "variant_classification": "silent,intron,igr,rna,3'utr,5'utr,3'flank,5'flank",
    "mutation_status": "wildtype,none,loh",
    "validation_status": "redacted",
}


def is_maf(header: list[str]) -> bool:
    """Return whether `header` has the gene and sample columns of a MAF."""
    return set(_REQUIRED_COLUMNS) <= set(map(normalise_column_name, header[:1000]))


def read_maf(path: Path, file: DelimitedFile, content: bytes, genes: pd.Index | None) -> Sheet:
    """Parse a MAF, with the row filters of cBioPortal's importer. Germline rows are retained.

    Args:
        path: the file, beside which meta files and case lists are looked up.
        file: its table.
        content: its text, which may have a `#sequenced_samples` line.
        genes: a model's features, which are unmutated if the file omits them.

    Returns:
        Genes × samples, with 1 where the sample has a mutation that passes the filters.
    """
    keys = [*_REQUIRED_COLUMNS, *_EXCLUDED_VALUES]
    indices = [
        index for index, name in enumerate(file.header) if normalise_column_name(name) in keys
    ]
    table = parse_text(file, indices).rename(columns=normalise_column_name)
    table = table.reindex(columns=keys, fill_value="")
    gene, sample = (table[key] for key in _REQUIRED_COLUMNS)
    meta = cbioportal.find_meta(path)
    is_mutation = ~gene.isin(["", "Unknown"])
    for key, default in _EXCLUDED_VALUES.items():
        excluded = meta.get(f"{key}_filter", default).split(",")
        terms = {_normalise_term(term) for term in excluded} - {""}
        matches = [term for term in table[key].unique() if _normalise_term(term) in terms]
        is_mutation &= ~table[key].isin(matches)

    sequenced_ids = cbioportal.read_sequenced_samples(path.parent)
    if line := re.search(rb"#sequenced_samples:(.*)", content[:1_000_000]):
        sequenced_ids += line[1].decode().split()
    listed_ids = {name[:15] if is_barcode(name) else name for name in sample.unique()}
    sample_ids = pd.Index([*sample.unique(), *(n for n in sequenced_ids if n not in listed_ids)])
    sample_ids = sample_ids.unique()
    gene, sample = gene[is_mutation], sample[is_mutation]
    names = pd.Index(sorted({*gene, *([] if genes is None else genes)}))
    check_size(path.name, value_count=len(sample_ids) * len(names))
    values = np.zeros((len(names), len(sample_ids)), np.float32)
    values[names.get_indexer(gene), sample_ids.get_indexer(sample)] = 1
    note = (
        f"{path.name}: excluded {(~is_mutation).sum()} rows that are silent, non-coding, "
        "wild type, LOH or redacted"
    )
    annotations = names.to_frame(False, "gene")
    return Sheet(path.name, values, sample_ids, annotations, [*file.notes, note], False)


def _normalise_term(term: str) -> str:
    return re.sub(r"[\W_]", "", term.casefold())
