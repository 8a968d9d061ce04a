"""Find the table files of a directory, and dispatch each to the reader of its format."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.io.cleaning.leaks import is_clinical_table
from cmgl_utils.io.column_names import is_feature_column
from cmgl_utils.io.content import COMPRESSED_SUFFIXES, EXCEL_SUFFIXES, TEXT_SUFFIXES, read_content
from cmgl_utils.io.delimited import DelimitedFile, open_delimited
from cmgl_utils.io.formats import cbioportal, gct, geo, long_tables, maf, proteomics, sample_files
from cmgl_utils.io.formats.anndata_files import read_anndata
from cmgl_utils.io.sheets import (
    Sheet,
    clean_sheet,
    convert_frame,
    find_frame_text_columns,
    find_text_columns,
    parse_sheet,
    parse_text,
    read_parquet,
    read_text,
)

_ANNDATA_SUFFIXES = (".h5ad", ".h5mu")
_BINARY_SUFFIXES = (*EXCEL_SUFFIXES, *_ANNDATA_SUFFIXES, ".parquet")
_NON_DATA_NAME = re.compile(
    r"(readme|licen[cs]e|manifest).*|notes?(\..*)?|[^.]*"
    r"|.*\.(md|rst|pdf|docx?|pptx?|rtf|html?|png|jpe?g|svg|tiff?|gif|py|r|rmd|qmd|rproj|sh|ipynb"
    r"|json|ya?ml|toml|ini|log|md5|sha256|bib|db|bak|gmt|cmgl)"
)
# Xena serves some tables with no extension.
_XENA_NAME = re.compile(r".*(clinicalmatrix|hiseqv2\w*|humanmethylation\d+|_by_genes|rppa\w*)")


def get_table_name(path: Path) -> str | None:
    """Return the lower-case name of `path` without extensions, or None if it is unsupported."""
    name = Path(path.name.casefold())
    is_compressed = name.suffix in COMPRESSED_SUFFIXES
    name = Path(name.stem) if is_compressed else name
    if name.suffix in TEXT_SUFFIXES or (name.suffix in _BINARY_SUFFIXES and not is_compressed):
        name = Path(name.stem)
    elif not (is_compressed and not name.suffix) and not _XENA_NAME.fullmatch(name.name):
        return None
    return {"label": "labels"}.get(name.name.strip(), name.name.strip())


def find_table_files(directory: Path, notes: list[str]) -> dict[str, Path]:
    """List the tables of a cohort directory.

    Args:
        directory: the directory.
        notes: receives the name of each skipped file.

    Returns:
        The paths, by table name.

    Raises:
        FileFormatError: a possible data file is unsupported, or two files have one table name.
    """
    paths = [path for path in directory.iterdir() if path.is_file() and path.name[0] not in ".~"]
    declared, skipped = cbioportal.classify_files(directory, paths)
    notes += [f"{path.name}: not read, since it {reason}" for path, reason in skipped.items()]
    files: dict[str, Path] = {}
    for path in sorted(
        {*paths, *declared} - set(skipped), key=lambda path: (_get_format_rank(path), path.name)
    ):
        file_name, name = path.name.casefold(), get_table_name(path)
        if path in declared:
            name = name or path.stem.casefold()
        is_table = path in declared or _XENA_NAME.fullmatch(file_name)
        is_non_data = _NON_DATA_NAME.fullmatch(file_name) and not is_table
        is_original = _get_format_rank(path) > 0 and (name or file_name.partition(".")[0]) in files
        if is_original or is_non_data:
            notes.append(f"{path.name}: ignored")
        elif name is None:
            raise FileFormatError(
                f"{path.name} is in a format that is not read. Extract it, save it as CSV, TSV, "
                "xlsx or Parquet, or move it out of the directory."
            )
        elif files.setdefault(name, path) != path:
            raise FileFormatError(
                f"{files[name].name} and {path.name} are both {name!r}. Keep one."
            )
    if files.keys() <= {"labels", "clinical"}:
        sample_files.check_sample_directories(directory)
    return dict(sorted(files.items(), key=lambda item: item[1].name.casefold()))


def read_file(
    name: str, path: Path, label: str | None, features: Mapping[str, pd.Index]
) -> Mapping[str, Sheet | pd.DataFrame]:
    """Read one file of a cohort.

    Args:
        name: the table name of the file.
        path: the file.
        label: the name of the label column.
        features: a model's feature names by omic.

    Returns:
        By table name, a `Sheet` for each omic, or a text table of clinical data.
    """
    if path.suffix.lower() in _ANNDATA_SUFFIXES:
        return read_anndata(path, name)
    meta = cbioportal.find_meta(path)
    if name in ("labels", "clinical") or meta.get("datatype") in cbioportal.CLINICAL_DATATYPES:
        return {name: read_text(path)}
    if path.suffix.lower() == ".parquet":
        frame = read_parquet(path)
        if not _has_tool_header(list(frame.columns)):
            is_text = find_frame_text_columns(frame, label)
            if _is_clinical_file(name, list(frame.columns), is_text.tolist()):
                return {name: read_text(path)}
            return {name: clean_sheet(convert_frame(path.name, frame, is_text), label)}
        content = frame.to_csv(index=False).encode()
    else:
        content = sample_files.add_count_header(read_content(path))
    if geo.is_geo(content):
        return {name: geo.read_geo(path.name, content)}
    if gct.is_gct(content):
        return {name: gct.read_gct(path.name, content)}
    if meta.get("datatype") == "limit_value" or b"entity_stable_id" in content[:1000].lower():
        content = cbioportal.strip_limit_signs(content)
    long_tables.reject_olink_wide_export(path.name, content)
    file = open_delimited(path.name, content, numeric=True)
    if maf.is_maf(file.header):
        return {name: maf.read_maf(path, file, content, features.get(name))}
    if sheet := _read_tool_table(path, file, label):
        return {name: sheet}
    is_text = find_text_columns(file, label)
    if not meta.get("datatype") and _is_clinical_file(name, file.header, is_text.tolist()):
        return {name: parse_text(open_delimited(path.name, content, numeric=False))}
    if properties := meta.get("generic_entity_meta_properties"):
        keys = set(map(normalise_column_name, properties.split(",")))
        is_text |= [normalise_column_name(column) in keys for column in file.header]
    sheet = parse_sheet(file, is_text, label)
    if properties:
        sheet = replace(sheet, annotations=sheet.annotations.iloc[:, :1], patients_in_rows=False)
    if meta.get("patient_level", "").casefold() == "true":
        sheet = cbioportal.expand_to_samples(sheet, path.parent)
    return {name: clean_sheet(sheet, label)}


def _has_tool_header(header: list[str]) -> bool:
    """Return whether `header` may be that of a layout other than one column per sample."""
    predicates = (
        maf.is_maf,
        long_tables.has_long_header,
        sample_files.has_sample_file_header,
        proteomics.is_protein_table,
    )
    return any(matches(header) for matches in predicates)


def _read_tool_table(path: Path, file: DelimitedFile, label: str | None) -> Sheet | None:
    """Return a long, single-sample or protein table as a sheet, and `None` for other layouts."""
    sheet = None
    if long_tables.has_long_header(file.header):
        sheet = long_tables.read_long_table(file, label)
    if not sheet and sample_files.has_sample_file_header(file.header):
        sheet = sample_files.read_sample_file(path, file)
    if not sheet and proteomics.is_protein_table(file.header):
        sheet = proteomics.read_protein_table(file)
    return sheet


def _get_format_rank(path: Path) -> int:
    """Return 0 for a plain table, and more for a format from which one may have been converted."""
    if get_table_name(path) is None:
        return 2
    suffix = path.suffix.lower()
    return int(suffix in (".zip", ".bz2", ".xz", ".xls", ".gct", ".tab", *_ANNDATA_SUFFIXES))


def _is_clinical_file(name: str, header: list[str], is_text: list[bool]) -> bool:
    return not is_feature_column(header[0]) and is_clinical_table(name, header[1:], is_text[1:])
