"""Interpret the meta files and case lists of a cBioPortal study."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.io.content import COMPRESSED_SUFFIXES, read_content
from cmgl_utils.io.sheets import Sheet, read_text

type Meta = dict[str, str]

CLINICAL_DATATYPES = ("patient_attributes", "sample_attributes")
_OMIC_DATATYPES = (
    "continuous", "discrete", "discrete_long", "log2_value", "z_score", "maf", "limit_value",
    "gsva_score",
)  # fmt: skip
_META_NAME = re.compile(r"(\b|_)meta(\b|[_\d])", re.IGNORECASE)
_MAX_META_BYTES = 100_000
_NON_TUMOUR_NAME = re.compile(r"(\b|_)(p_?values?|normals?)(\b|_)")
# Applies only to files that no meta file declares.
_NON_MATRIX_NAME = re.compile(
    r"^meta_|(\b|_)(seg|sv|timeline|fusions?|structural_variants?|gene_panel|resource|mutsig"
    r"|gistic_genes|cancer_type|armlevel|categorical|binary|ancestry|removed)(\b|_)"
)
_Z_SCORES = re.compile(r"z_?scores?")


def read_metas(directory: Path) -> dict[Path, Meta]:
    """Return the fields of each meta file in `directory`, by the path of the meta file."""
    metas = {
        path: _read_fields(path)
        for path in sorted(directory.iterdir())
        if _META_NAME.search(path.name)
        and path.suffix.lower() in ("", ".txt", ".meta")
        and path.is_file()
        and path.stat().st_size < _MAX_META_BYTES
    }
    return {
        path: meta | {"datatype": normalise_column_name(meta.get("datatype", ""))}
        for path, meta in metas.items()
        if meta.keys() & {"data_filename", "cancer_study_identifier"}
    }


def find_meta(path: Path, metas: dict[Path, Meta] | None = None) -> Meta:
    """Find the meta file that declares a data file.

    Args:
        path: the data file, which may have been compressed since it was declared.
        metas: the result of `read_metas`; by default, that of the file's directory.

    Returns:
        The fields, with `datatype` in snake case; empty if the file is not declared.
    """
    names = {
        path.name.casefold(),
        path.stem.casefold() if path.suffix in COMPRESSED_SUFFIXES else None,
    }
    candidates = (read_metas(path.parent) if metas is None else metas).values()
    return next((m for m in candidates if _get_data_path(m).name.casefold() in names), {})


def classify_files(directory: Path, paths: list[Path]) -> tuple[set[Path], dict[Path, str]]:
    """Decide which files of a study to read.

    Args:
        directory: a cohort directory, which need not be a study.
        paths: its files.

    Returns:
        The data files that meta files declare, and the reason for each file that is not read.
    """
    metas = read_metas(directory)
    if not (
        metas or any(p.name.lower().startswith(("meta_study.", "data_clinical")) for p in paths)
    ):
        return set(), {}
    declared_paths = {directory / _get_data_path(meta) for meta in metas.values()}
    nested_paths = {
        p for p in declared_paths if p.is_file() and p.resolve().is_relative_to(directory.resolve())
    }
    data_metas = {path: find_meta(path, metas) for path in {*paths, *nested_paths} - metas.keys()}
    reasons = dict.fromkeys(metas, "is a meta file")
    profile_keys: set[tuple[str, str]] = set()
    for path in sorted(data_metas, key=lambda path: (_is_z_score(path, data_metas[path]), path)):
        name, meta = path.name.casefold(), data_metas[path]
        datatype = meta.get("datatype", "")
        keys = {("file", _get_profile_key(name.partition(".")[0]))}
        if "stable_id" in meta:
            keys.add(("id", _get_profile_key(meta["stable_id"])))
        source_key = ("id", _get_profile_key(meta.get("source_stable_id", "?")))
        if datatype in CLINICAL_DATATYPES:
            continue
        if datatype and datatype not in _OMIC_DATATYPES:
            reasons[path] = f"has datatype {datatype.upper()}, which is not a numeric matrix"
        elif (
            "resource_type" in meta
            or (not datatype and _NON_MATRIX_NAME.search(name))
            or (datatype != "maf" and _NON_TUMOUR_NAME.search(name))
        ):
            reasons[path] = "is not a matrix of tumour measurements"
        elif _is_z_score(path, meta) and profile_keys & {*keys, source_key}:
            reasons[path] = "repeats another matrix as z-scores"
        else:
            profile_keys |= keys
    return {path for path, meta in data_metas.items() if meta}, reasons


def read_sequenced_samples(directory: Path) -> list[str]:
    """Return the sample IDs of the `_sequenced` case list of the study in `directory`, if any."""
    paths = sorted(path for path in directory.glob("case_lists/[!.]*") if path.is_file())
    case_lists = {path.name: _read_fields(path) for path in paths}
    sequenced = (
        fields
        for fields in case_lists.values()
        if fields.get("stable_id", "").casefold().endswith("_sequenced")
    )
    fields = next(sequenced, case_lists.get("cases_sequenced.txt", {}))
    return fields.get("case_list_ids", "").split()


def strip_limit_signs(content: bytes) -> bytes:
    """Return `content` with each censored cell, such as `>8`, replaced by its limit."""
    return re.sub(rb'(?<=[\t,;"])[<>]=? *(?=[-+.\d])', b"", content)


def expand_to_samples(sheet: Sheet, directory: Path) -> Sheet:
    """Expand the `patient_level` assay `sheet` to one column per sample of study `directory`."""
    for meta in read_metas(directory).values():
        path = directory / _get_data_path(meta).name
        if meta["datatype"] == "sample_attributes" and path.is_file():
            samples = read_text(path).rename(columns=normalise_column_name)
            columns = pd.DataFrame({"patient_id": sheet.header}).reset_index()
            links = columns.merge(samples[["patient_id", "sample_id"]], how="left")
            header = pd.Index(links["sample_id"].fillna(links["patient_id"]), dtype=object)
            return replace(sheet, values=sheet.values[:, links["index"]], header=header)
    return sheet


def _get_data_path(meta: Meta) -> Path:
    return Path(meta.get("data_filename", ""))


def _is_z_score(path: Path, meta: Meta) -> bool:
    return bool(_Z_SCORES.search(f"{meta.get('datatype')} {path.name.casefold()}"))


def _get_profile_key(name: str) -> str:
    """Return the part of a file name or stable ID that a matrix shares with its z-scores."""
    return re.sub("mrna|expression|median|all_samples?|_", "", _Z_SCORES.split(name.casefold())[0])


def _read_fields(path: Path) -> Meta:
    lines = (line.partition(":") for line in read_content(path).decode().splitlines())
    return {key.strip().casefold(): value.strip() for key, colon, value in lines if colon}
