"""`load_cohort`: the entry point for catalogue cohorts, directories and single files."""

import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.datasets.catalogue import BUILTIN, COHORTS
from cmgl_utils.datasets.mlomics import MlomicsEntry
from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.io.cleaning.roles import ColumnRoles
from cmgl_utils.io.cleaning.tables import assign_roles
from cmgl_utils.io.content import list_archive_members, translate_read_errors
from cmgl_utils.io.directory import read_tables
from cmgl_utils.io.files import get_table_name
from cmgl_utils.io.publishers import layouts
from cmgl_utils.io.publishers.atlas import read_atlas
from cmgl_utils.io.publishers.mlomics import load_mlomics, mark_known_faults
from cmgl_utils.io.publishers.outcomes import read_gdsc, read_porpoise_folds
from cmgl_utils.io.publishers.studies import read_consensusov, read_gliovis


def load_cohort(
    source: str | Path,
    label: str | None = None,
    features: Mapping[str, pd.Index] | None = None,
    *,
    batch_column: str | None = None,
    group_column: str | None = None,
    exclude_columns: Iterable[str] = (),
    time_unit: str | None = None,
) -> Cohort:
    """Read a catalogue cohort (downloading it on first use), a directory or a single file.

    Args:
        source: a catalogue name or a path. Write `./rosmap` for a directory named like an entry.
        label: the column, of any table, that holds the classes.
        features: a model's `features_`, which determine the orientation of the tables and
            are never reclassified as clinical columns.
        batch_column: the only batch column. By default, batch columns are recognised by name.
        group_column: the column whose equal values mark samples that must share a fold.
        exclude_columns: columns to move from the omics to `cohort.clinical`.
        time_unit: `"days"`, `"months"` or `"years"`, for follow-up columns whose names
            state no unit. By default, it is inferred from the values.

    Returns:
        The cohort. Its `notes` list what was dropped, merged or reinterpreted.

    Raises:
        CmglError: the source cannot be read, or a column name matches no column.

    >>> from cmgl_utils import load_cohort
    >>> cohort = load_cohort("tcga-acc")
    >>> list(cohort.omics), cohort.classes
    (['mrna', 'cnv', 'mirna', 'protein'], ['C1A', 'C1B'])
    """
    roles = ColumnRoles(batch_column, group_column, exclude_columns, time_unit)
    return _read_source(source, label, features or {}, roles)


def _read_source(
    source: str | Path, label: str | None, features: Mapping[str, pd.Index], roles: ColumnRoles
) -> Cohort:
    path = Path(source).expanduser()
    if isinstance(source, str) and source.lower() in COHORTS:
        cohort = _READERS[COHORTS[source.lower()].layout](source.lower())
    elif path.is_file() and path.suffix.lower() == ".zip":
        return _read_archive(path, label, features, roles)
    elif path.is_file() and get_table_name(path):
        return read_tables(path, label, features, roles)
    elif not path.is_dir():
        raise FileFormatError(
            f"{source} is not a folder, a table or a catalogue name ({', '.join(COHORTS)})."
            + (" Extract it, or save it as CSV." if path.is_file() else "")
        )
    elif layouts.is_mogonet(path):
        cohort = layouts.read_mogonet(path, path.resolve().name)
    elif layouts.is_mlomics(path):
        cohort = mark_known_faults(layouts.read_mlomics(path, path.resolve().name))
    else:
        return read_tables(path, label, features, roles)
    label = None if label == "label" else label
    if label or roles != ColumnRoles():
        return assign_roles(cohort, label, roles)
    return cohort.subset(cohort.patients)


def _read_archive(
    path: Path, label: str | None, features: Mapping[str, pd.Index], roles: ColumnRoles
) -> Cohort:
    """Read a zip archive as the directory, or the single table, that it contains."""
    with translate_read_errors(path), zipfile.ZipFile(path) as archive:
        names = list_archive_members(path.name, archive)
    if len(names) < 2 and not any(
        Path(name).parent.name and get_table_name(Path(name)) for name in names
    ):
        return read_tables(path, label, features, roles)
    with TemporaryDirectory() as temporary_directory:
        with translate_read_errors(path), zipfile.ZipFile(path) as archive:
            files = [Path(archive.extract(name, temporary_directory)) for name in names]
        directory = min(files, key=lambda file: len(file.parts)).parent
        cohort = _read_source(directory, label, features, roles)
    return cohort.replace(name=path.stem, files=[path])


def _fetch_first_file(name: str) -> Path:
    """Download the entry `name` unless it is present, and return the path of its first file."""
    entry = COHORTS[name]
    if not entry.is_present:
        entry.fetch_files()
    return entry.files[0].path


def _load_mogonet_cohort(name: str) -> Cohort:
    return layouts.read_mogonet(_fetch_first_file(name).parent, name, COHORTS[name].classes)


def _load_porpoise_cohort(name: str) -> Cohort:
    entry = COHORTS[name]
    labels = _read_builtin_table("tcga-brca")["label"] if entry.classes else None
    return layouts.read_porpoise(_fetch_first_file(name), entry.files[1].path, name, labels)


def _load_mlomics_cohort(name: str) -> Cohort:
    return load_mlomics(name, cast(MlomicsEntry, COHORTS[name]))


def _read_builtin_table(name: str) -> pd.DataFrame:
    return pd.read_csv(BUILTIN / f"{name}.csv", index_col=0)


def _load_builtin_cohort(name: str) -> Cohort:
    with np.load(BUILTIN / f"{name}.npz") as archive:
        omics = {
            omic: pd.DataFrame(
                archive[f"{omic}.values"].astype(np.float32),
                archive[f"{omic}.patients"],
                archive[f"{omic}.features"],
            )
            for omic in dict.fromkeys(key.split(".")[0] for key in archive)
        }
    table = _read_builtin_table(name)
    cohort = Cohort(omics, table.pop("label"), table, name)
    cohort.files = [BUILTIN / f"{name}.npz", BUILTIN / f"{name}.csv"]
    return cohort


# The reader of each `CatalogueEntry.layout`. It takes the catalogue name.
_READERS: dict[str, Callable[[str], Cohort]] = {
    "atlas": read_atlas,
    "builtin": _load_builtin_cohort,
    "consensusov": read_consensusov,
    "gdsc": read_gdsc,
    "gliovis": read_gliovis,
    "mlomics": _load_mlomics_cohort,
    "mogonet": _load_mogonet_cohort,
    "porpoise": _load_porpoise_cohort,
    "porpoise-folds": read_porpoise_folds,
}
