"""Parse and normalise patient IDs."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

_BARCODE = re.compile(
    r"TCGA[-._]([0-9A-Z]{2})[-._]([0-9A-Z]{4})(?:[-._](\d\d)[-._0-9A-Z]*)?", re.IGNORECASE
)
_PUNCTUATION = re.compile(r"[._\s]")


def is_barcode(name: str) -> bool:
    """Return whether `name` is a TCGA barcode."""
    return bool(_BARCODE.fullmatch(name))


def normalise_patient_id(name: object) -> str:
    """Return the ID `name` as text. A TCGA barcode of any length becomes `TCGA-XX-XXXX`."""
    return parse_barcode(format_id(name))[0]


def make_patient_key(name: str) -> str:
    """Return a key for the ID `name` that ignores case, punctuation and Unicode normal form."""
    text = unicodedata.normalize("NFC", normalise_patient_id(name))
    return _PUNCTUATION.sub("-", text.casefold())


def get_tissue_sites(patients: pd.Index) -> pd.Series:
    """Return the TCGA tissue source site of each of `patients`; missing for other IDs."""
    return pd.Series([name[5:7] if is_barcode(name) else None for name in patients], patients)


def sort_patient_ids(patients: Iterable[str]) -> list[str]:
    """Return `patients` sorted: barcodes alphabetically, other IDs with `P2` before `P10`."""

    def make_key(name: str) -> tuple[str, str]:
        padded = name if is_barcode(name) else re.sub(r"\d+", lambda m: m[0].zfill(20), name)
        return padded.casefold(), name

    return sorted(patients, key=make_key)


def format_id(name: object) -> str:
    """Return `name` as stripped text: `7.0` gives `"7"`, and a missing value gives `""`."""
    if isinstance(name, float):
        return "" if np.isnan(name) else str(name).removesuffix(".0")
    return "" if name is None or name is pd.NA else str(name).strip()


def parse_barcode(name: str) -> tuple[str, int | None]:
    """Return the patient ID in `name`, and its TCGA sample type or None."""
    barcode = _BARCODE.fullmatch(name)
    if not barcode:
        return name, None
    return f"TCGA-{barcode[1]}-{barcode[2]}".upper(), int(barcode[3]) if barcode[3] else None
