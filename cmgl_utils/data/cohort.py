"""The cohort: omics, labels and clinical data of the same patients."""

import copy
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from cmgl_utils.data.matching import find_shared_features
from cmgl_utils.data.patients import normalise_patient_id
from cmgl_utils.exceptions import DataError, ParameterError


@dataclass(eq=False, repr=False)
class CohortTables:
    """The fields of a `Cohort`. This constructor cleans nothing: it aligns rows to `patients`."""

    name: str
    patients: pd.Index
    omics: dict[str, pd.DataFrame]
    labels: pd.Series | None
    clinical: pd.DataFrame
    raw_clinical: pd.DataFrame  # before cleaning, so that column roles can be assigned again
    batch_columns: tuple[str, ...]
    counts: set[str]
    notes: list[str]
    files: Sequence[Path] = ()
    size_vs_paper: str | None = None  # its size relative to the CMGL paper's cohort, if any

    def __post_init__(self) -> None:
        patients = self.patients
        rows = {omic: patients[patients.isin(table.index)] for omic, table in self.omics.items()}
        self.omics = {
            omic: table if table.index.equals(rows[omic]) else table.loc[rows[omic]]
            for omic, table in self.omics.items()
        }
        self.clinical = self.clinical.reindex(patients)
        if self.labels is not None:
            labels = self.labels.reindex(patients)
            self.labels = labels if labels.hasnans else labels.astype(object).infer_objects()

    def get_fields(self) -> dict[str, Any]:
        """Return the arguments of this constructor, without copying them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


class Cohort(CohortTables):
    """Tables of patients × features, joined on patient ID.

    Attributes:
        patients: the IDs of the patients who have at least one omic.
        omics: for each omic, a float32 table of the patients who have it.
        labels: a class per patient, missing for the unlabelled; `None` without labels.
        clinical: a row per patient, in the schema of the input-formats page.
        batch_columns: the clinical columns that hold a batch, study, site or plate.
        counts: the omics that hold counts. Every subset inherits this, so all folds agree.
        notes: what was dropped, merged or renamed during cleaning, with counts.
        files: the files it was read from.

    Several clinical tables, given by name, are joined. Labels and clinical columns among the
    features are removed from the omics.
    `sources` gives the file name of each omic, `"labels"` and `"clinical"`, for messages.
    `features`, `batch_column`, `group_column`, `exclude_columns` and `time_unit` are
    those of `load_cohort`.

    >>> import pandas as pd
    >>> mrna = pd.DataFrame({"ESR1": [11.2, 5.0, 9.7]}, index=["P1", "P2", "P3"])
    >>> Cohort({"mrna": mrna}, labels=pd.Series({"P1": "luminal", "P2": "basal"}))
    Cohort(cohort: 3 patients, 2 classes; mrna 3×1)
    """

    def __init__(
        self,
        omics: Mapping[str, pd.DataFrame],
        labels: pd.Series | None = None,
        clinical: pd.DataFrame | Mapping[str, pd.DataFrame] | None = None,
        name: str = "cohort",
        *,
        sources: Mapping[str, str] | None = None,
        notes: Iterable[str] = (),
        features: Mapping[str, pd.Index] | None = None,
        batch_column: str | None = None,
        group_column: str | None = None,
        exclude_columns: Iterable[str] = (),
        time_unit: str | None = None,
    ) -> None:
        if not omics or {"labels", "clinical"} & set(omics):
            raise ParameterError("omics needs at least one omic, not named labels or clinical.")
        if labels is not None and not isinstance(labels, pd.Series):
            raise ParameterError("labels must be a pandas Series indexed by patient ID.")
        source = {key: key for key in (*omics, "labels", "clinical")} | dict(sources or {})
        for key, table in omics.items():
            if not isinstance(table, pd.DataFrame):
                raise ParameterError(
                    f"{source[key]} must be a pandas DataFrame of patients × features."
                )
        # Imported here because the readers depend on this module.
        from cmgl_utils.io.cleaning.tables import ColumnRoles, clean_tables

        roles = ColumnRoles(batch_column, group_column, exclude_columns, time_unit)
        protected = set().union(*(features or {}).values())
        tables = clean_tables(name, omics, labels, clinical, source, list(notes), roles, protected)
        super().__init__(**tables.get_fields())

    @classmethod
    def from_tables(cls, tables: CohortTables) -> Self:
        """Return a cohort with the fields of `tables`, which are not cleaned again."""
        cohort = cls.__new__(cls)
        CohortTables.__init__(cohort, **tables.get_fields())
        return cohort

    def __len__(self) -> int:
        return len(self.patients)

    def __repr__(self) -> str:
        omics = ", ".join(f"{omic} {t.shape[0]}×{t.shape[1]}" for omic, t in self.omics.items())
        return f"Cohort({self.title}: {len(self)} patients, {len(self.classes)} classes; {omics})"

    @property
    def title(self) -> str:
        """The name to show in tables and figures."""
        suffixes = {
            "smaller": " (reduced)",
            "larger": " (larger than the paper's)",
            "unknown revision": " (unknown revision)",
        }
        return self.name + suffixes.get(self.size_vs_paper or "", "")

    @property
    def reduced(self) -> bool:
        """Whether this is a smaller copy of a cohort of the CMGL paper."""
        return self.size_vs_paper == "smaller"

    @property
    def is_paper_cohort(self) -> bool:
        """Whether this is a complete cohort of the CMGL paper."""
        return self.size_vs_paper in ("like", "larger")

    @property
    def classes(self) -> list:
        """The distinct labels, sorted; empty if the cohort has no labels."""
        return [] if self.labels is None else sorted(self.labels.dropna().unique().tolist())

    @property
    def presence(self) -> pd.DataFrame:
        """Patients × omics, true where the patient has the omic."""
        columns = {omic: self.patients.isin(table.index) for omic, table in self.omics.items()}
        return pd.DataFrame(columns, index=self.patients)

    @property
    def batches(self) -> pd.DataFrame:
        """Patients × the `batch_columns` that have two or more levels among these patients."""
        table = self.clinical.filter(self.batch_columns)
        return table.loc[:, table.nunique() > 1]

    def subset(self, patients: Iterable[object]) -> Self:
        """Return the cohort restricted to the IDs in `patients`, in that order."""
        ids = pd.Index(
            [normalise_patient_id(name) for name in patients], dtype=object, name="patient"
        )
        if len(unknown := ids.difference(self.patients)):
            raise DataError(f"{self.name} has no patient {unknown[0]!r} ({len(unknown)} unknown).")
        return self.replace(patients=ids.unique())

    def replace(self, **changes: Any) -> Self:
        """Return a copy with the fields in `changes` replaced. Their values are not cleaned."""
        result = copy.copy(self)
        CohortTables.__init__(result, **self.get_fields() | changes)
        return result

    def drop_unmeasured(self) -> Self:
        """Return the cohort without the patients who have no omic."""
        return self.replace(patients=self.patients[self.presence.any(axis=1)])

    def with_omics(self, omics: Mapping[str, pd.DataFrame]) -> Cohort:
        """Return the cohort with the tables `omics`, cleaned. Patients with none are dropped."""
        features = {omic: table.columns for omic, table in self.omics.items()}
        cleaned = Cohort(omics, name=self.name, notes=self.notes, features=features)
        names = ("labels", "clinical", "raw_clinical", "batch_columns", "files", "size_vs_paper")
        patients = self.patients.intersection(cleaned.patients, sort=False)
        return cleaned.replace(patients=patients, **{name: getattr(self, name) for name in names})

    def only(self, omics: str | Iterable[str]) -> Self:
        """Return the same patients with only `omics`, even if some then have no omic."""
        omics = [omics] if isinstance(omics, str) else list(omics)
        if unknown := set(omics) - set(self.omics):
            raise ParameterError(f"{self.name} has no omic {min(unknown)!r}: {list(self.omics)}.")
        return self.replace(omics={omic: self.omics[omic] for omic in omics})

    def shared_with(self, other: Cohort) -> Self:
        """Return the cohort restricted to the features that `other` has, in omics that share 50."""
        shared = find_shared_features((self.name, other.name), self.omics, other.omics)
        omics = {omic: self.omics[omic][features] for omic, features in shared.items()}
        return self.replace(omics=omics).drop_unmeasured()

    def without_labels(self, patients: Iterable[object]) -> Self:
        """Return the same cohort, with `patients` unlabelled."""
        labels, masked = self.labels, self.subset(patients).patients
        if labels is not None and len(masked):
            labels = labels.astype(object).mask(labels.index.isin(masked))
        return self.replace(labels=labels)

    def labelled(self) -> tuple[Self, pd.Series]:
        """Return the labelled patients' cohort and their labels, of at least two classes."""
        labels = self.get_known_labels()
        return self.subset(labels.index) if len(labels) < len(self) else self, labels

    def get_known_labels(self) -> pd.Series:
        """Return the labels that are not missing, or raise `DataError` for under two classes."""
        if self.labels is None:
            raise DataError(f"{self.name} has no labels. Training needs a `labels` table.")
        if len(self.classes) < 2:
            raise DataError(f"{self.name} has only one class, {self.classes}; training needs two.")
        return self.labels.dropna().astype(object).infer_objects()

    def compute_fingerprint(self) -> str:
        """Return a digest of everything that a model can read, the clinical columns included."""
        clinical = self.clinical.to_dict("list")
        labels = None if self.labels is None else self.labels.tolist()
        metadata = (
            self.patients.tolist(),
            labels,
            clinical,
            self.batch_columns,
            sorted(self.counts),
        )
        digest = hashlib.sha256(repr(metadata).encode())
        for omic, table in self.omics.items():
            digest.update(repr((omic, table.index.tolist(), table.columns.tolist())).encode())
            digest.update(np.ascontiguousarray(table.to_numpy()).data)
        return digest.hexdigest()
