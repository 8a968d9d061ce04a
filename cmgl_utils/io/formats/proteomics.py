"""Read the protein tables of MaxQuant, FragPipe, DIA-NN, Spectronaut and Proteome Discoverer."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from cmgl_utils.data.names import match_pattern, normalise_column_name
from cmgl_utils.io.column_names import is_patient_column
from cmgl_utils.io.delimited import DelimitedFile
from cmgl_utils.io.formats import quantities
from cmgl_utils.io.sheets import Sheet, clean_sheet, find_text_columns, parse_sheet

_CONTAMINANT_PREFIX = r"rev__|con__|contam_|crap-|(rev|decoy|cont)_(sp|tr)\|"
# In a search engine's table, shorter prefixes are unambiguous too.
CONTAMINANT_ID = rf"(?i:{_CONTAMINANT_PREFIX}|decoy_)|rev_|Cont_"
# Column names as `normalise_column_name` spells them.
_TOOL_COLUMNS = {
    "majority_protein_ids", "protein_ids", "protein_group", "pg_proteingroups",
    "pg_proteinaccessions", "pg_genes", "leading_razor_protein",
}  # fmt: skip
_ID_COLUMNS = (
    "majority_protein_ids", "protein_ids", "protein_group", "pg_proteingroups",
    "pg_proteinaccessions", "protein_id", "accession", "leading_razor_protein", "protein",
)  # fmt: skip
_SYMBOL_COLUMNS = ("gene_names", "genes", "pg_genes", "gene", "gene_symbol")
_PEPTIDE_COLUMNS = ("precursor_id", "eg_precursorid", "modified_sequence", "peptide_sequence")
_FLAG_COLUMNS = (
    "reverse",
    "decoy",
    "potential_contaminant",
    "contaminant",
    "only_identified_by_site",
)
_DIANN_ANNOTATION = re.compile(
    r"n_\w*sequences|proteotypic|precursor_\w+|protein_\w+|first_protein\w+"
)


def is_protein_table(header: list[str]) -> bool:
    """Return whether `header` is that of a search engine's table, with proteins as rows."""
    keys = set(map(normalise_column_name, header[:100]))
    if any(map(is_patient_column, keys)) or keys.isdisjoint((*_ID_COLUMNS, *_SYMBOL_COLUMNS)):
        return False
    flags = {*keys, *map(normalise_column_name, header[-100:])}.intersection(_FLAG_COLUMNS)
    # `reverse` alone may be a strand of a count table.
    if flags - {"reverse"} or (flags and quantities.group_quantities(header)):
        return True
    has_description = "accession" in keys or {"protein", "protein_id"} <= keys
    return bool(keys & _TOOL_COLUMNS or (has_description and quantities.group_quantities(header)))


def drop_contaminants(sheet: Sheet) -> Sheet:
    """Return `sheet`, whose rows are features, without rows that have a contaminant or decoy ID."""
    is_excluded = np.zeros(len(sheet.annotations), bool)
    for _, cells in sheet.annotations.items():
        is_excluded |= match_pattern(pa.array(cells, pa.string()), rf"({_CONTAMINANT_PREFIX}).*")
    if not is_excluded.any():
        return sheet
    sheet.notes.append(f"{sheet.source}: excluded {is_excluded.sum()} decoy or contaminant rows")
    return replace(
        sheet, values=sheet.values[~is_excluded], annotations=sheet.annotations[~is_excluded]
    )


def read_protein_table(file: DelimitedFile) -> Sheet:
    """Parse `file`, whose header passes `is_protein_table`.

    Returns:
        Proteins × samples, with NaN for a zero intensity, without decoys and contaminants.
    """
    keys = list(map(normalise_column_name, file.header))
    is_tool_output = "protein_group" in keys or not set(keys).isdisjoint(_FLAG_COLUMNS)
    groups = quantities.group_quantities(file.header)
    if groups:
        columns, _ = quantities.select_quantity(file.source, groups)
        file.notes.append(quantities.describe_selection(file.source, file.header, columns))
        is_text = ~np.isin(np.arange(len(keys)), list(columns.values()))
    else:
        is_text = find_text_columns(file) | [
            key in _FLAG_COLUMNS or bool(_DIANN_ANNOTATION.fullmatch(key)) for key in keys
        ]
    if any(key.startswith("pg_") for key in keys):  # Spectronaut's marker for a missing value
        file = replace(file, body=pa.py_buffer(file.body.to_pybytes().replace(b"Filtered", b"NaN")))
    sheet = parse_sheet(file, is_text)
    if groups:
        sheet.header = pd.Index(quantities.clean_sample_names(list(columns)), dtype=object)
        sheet.patients_in_rows = False

    annotations = sheet.annotations.rename(columns=normalise_column_name)
    is_excluded = np.zeros(len(annotations), bool)
    for key, cells in annotations.items():
        if key in _FLAG_COLUMNS:
            is_excluded |= cells.str.lower().isin(["+", "true", "1", "x", "yes"]).to_numpy()
        elif key in _ID_COLUMNS:
            is_excluded |= cells.str.match(CONTAMINANT_ID).to_numpy(bool)
    sheet.notes.append(
        f"{file.source}: excluded {is_excluded.sum()} decoy, contaminant or site-only rows"
    )
    names = {
        name: annotations[key]
        for name, candidates in {
            "protein_id": (*_PEPTIDE_COLUMNS, *_ID_COLUMNS),
            "gene": _SYMBOL_COLUMNS,
        }.items()
        if (key := next((key for key in candidates if key in annotations), None))
    }
    values = sheet.values[~is_excluded]
    is_spectral_count = bool(groups) and "count" in keys[min(columns.values())]
    if (groups or is_tool_output) and not is_spectral_count and not (values < 0).any():
        values[values == 0] = np.nan
    return clean_sheet(replace(sheet, values=values, annotations=pd.DataFrame(names)[~is_excluded]))
