"""Read files whose columns are quantities of a single sample, and reject result tables."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.io.cleaning.cells import is_number
from cmgl_utils.io.column_names import is_feature_column, is_patient_column
from cmgl_utils.io.delimited import DelimitedFile
from cmgl_utils.io.feature_annotations import is_statistic
from cmgl_utils.io.sheets import Sheet, clean_sheet, find_text_columns, parse_sheet

# Normalised column names, in order of preference. Counts are first: preprocessing normalises them.
_QUANTITIES = (
    "unstranded", "numreads", "num_reads", "est_counts", "expected_count", "read_count",
    "raw_count", "raw_counts", "counts", "count", "normalized_count", "tpm_unstranded", "tpm",
    "fpkm", "rpkm", "cpm", "reads_per_million_mirna_mapped", "copy_number", "beta_value",
    "avg_beta", "protein_expression", "lfq_intensity", "razor_intensity", "total_intensity",
    "intensity",
)  # fmt: skip
_AUXILIARY = re.compile(
    r"stranded_(first|second)|(fpkm(_uq)?_unstranded|fpkm_conf_(lo|hi))|(min|max)_copy_number"
    r"|isopct\w*|(pme_)?(tpm|fpkm)(_ci_\w+_bound|_coefficient_\w+)?|posterior_\w+_count"
    r"|(total|unique|razor)_(intensity|spectral_count)"
    r"|scaled_estimate|cross_mapped|cov|reference|lab_id|catalog_number|\w+_probability"
)
_FOLD_CHANGE = re.compile(r"(avg_)?log_?2?_?(fc|fold_?change)\w*|basemean|aveexpr")
_TOOL_SUFFIX = re.compile(
    r"[._-]?(readspergene|(genes|isoforms)\.results|quant\.|abundance\.|rna_seq\.|htseq|mirbase21"
    r"|mirnaseq|(mirnas?|isoforms)\.quantification|(augmented_)?star_gene_counts|rsem\.).*",
    re.IGNORECASE,
)
_MERGE_ADVICE = "Join the files into one table with a column per sample, such as mrna.csv."


def add_count_header(content: bytes) -> bytes:
    """Return `content` with a header, if it is the headerless output of STAR or HTSeq."""
    if match := re.match(rb'\s*"?N_unmapped"?([\t,; ])\d+\1\d+\1\d+\s', content):
        names = [b"gene_id", b"unstranded", b"stranded_first", b"stranded_second"]
    elif b"no_feature" in content[-300:] and (
        match := re.match(rb"\s*[\w.-]+([\t,; ])\d+[\r\n]", content)
    ):
        if is_feature_column(match[0].split(match[1])[0].decode()):
            return content
        names = [b"gene_id", b"count"]
    else:
        return content
    return match[1].join(names) + b"\n" + content


def has_sample_file_header(header: list[str]) -> bool:
    """Return whether `header` has a bare quantity or a fold change, and no column of sample IDs."""
    keys = list(map(normalise_column_name, header)) if len(header) < 50 else []
    has_quantity = any(key in _QUANTITIES or _FOLD_CHANGE.fullmatch(key) for key in keys)
    return has_quantity and not any(map(is_patient_column, keys))


def read_sample_file(path: Path, file: DelimitedFile) -> Sheet | None:
    """Parse a table whose header passes `has_sample_file_header`.

    Args:
        path: the file. Its name, or else that of its directory, is the sample ID.
        file: its table.

    Returns:
        The preferred quantity as one sample; `None` if some columns may be samples.

    Raises:
        FileFormatError: the table has only differential-expression statistics.
    """
    keys = list(map(normalise_column_name, file.header))
    columns = zip(keys, zip(*file.head, strict=True), find_text_columns(file), strict=True)
    numeric_keys = [
        key
        for key, cells, is_text in columns
        if key and any(map(is_number, cells)) and (key in _QUANTITIES or not is_text)
    ]
    if not all(
        k in _QUANTITIES or _AUXILIARY.fullmatch(k) or is_statistic(k) for k in numeric_keys
    ):
        return None
    if any(map(_FOLD_CHANGE.fullmatch, numeric_keys)):
        raise FileFormatError(
            f"{file.source} is a differential-expression result: its columns {numeric_keys} are "
            "statistics, not samples. Replace it with the matrix of per-sample values."
        )
    quantity = next((key for key in _QUANTITIES if key in numeric_keys), None)
    if quantity is None:
        return None
    index = keys.index(quantity)
    sheet = parse_sheet(file, np.arange(len(keys)) != index)
    names = [n for n in sheet.annotations if n and "length" not in n.lower()]
    names = [n for n in names if normalise_column_name(n) not in numeric_keys]
    annotations = sheet.annotations[names]
    if annotations.columns.empty:
        raise FileFormatError(
            f"{file.source} has no column of feature names. Add one as the first."
        )
    if "isoform_coords" in sheet.annotations:
        coordinates = sheet.annotations[["isoform_coords"]].to_numpy()
        annotations = annotations.iloc[:, :1] + "|" + coordinates
    stem = _TOOL_SUFFIX.sub("", path.name)
    if stem == path.name:  # a name such as mrna.tsv describes the omic, not the sample
        stem = stem.partition(".")[0] if re.search(r"\d", stem.partition(".")[0]) else ""
    sample_id = stem or path.resolve().parent.name
    sheet.notes.append(f"{file.source}: read column {file.header[index]!r} as sample {sample_id!r}")
    header = pd.Index([sample_id], dtype=object)
    return clean_sheet(
        replace(
            sheet,
            header=header,
            annotations=annotations,
            patients_in_rows=False,
            sample_format=tuple(keys),
        )
    )


def check_sample_sheets(sheets: Iterable[Sheet]) -> None:
    """Raise `FileFormatError` if two of `sheets` are single-sample files of the same format."""
    sources: dict[tuple[str, ...], str] = {}
    for sheet in sheets:
        if (
            sheet.sample_format
            and sources.setdefault(sheet.sample_format, sheet.source) != sheet.source
        ):
            raise FileFormatError(
                f"{sources[sheet.sample_format]} and {sheet.source} are per-sample quantification "
                f"files, but each file of a cohort is one omic. {_MERGE_ADVICE}"
            )


def check_sample_directories(directory: Path) -> None:
    """Raise `FileFormatError` if the subdirectories of `directory` contain per-sample files."""
    if path := next((p for p in directory.glob("*/*") if _TOOL_SUFFIX.search(p.name)), None):
        raise FileFormatError(
            f"{directory.name} has per-sample quantification files in subdirectories, such as "
            f"{path.relative_to(directory)}. {_MERGE_ADVICE}"
        )
