"""`concat_cohorts`: pool several studies into one cohort."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort, CohortTables
from cmgl_utils.data.matching import MIN_SHARED, get_features, match_features, match_omics
from cmgl_utils.data.names import deduplicate_names, normalise_column_name
from cmgl_utils.data.patients import is_barcode
from cmgl_utils.data.studies import STUDY, find_study_column, format_levels, get_studies, log_counts
from cmgl_utils.exceptions import DataError, ParameterError
from cmgl_utils.io.cleaning.class_names import map_labels_to_classes
from cmgl_utils.io.cleaning.replicates import group_replicates

_MAX_NAME_LENGTH = 60


def concat_cohorts(
    cohorts: Iterable[Cohort] | Mapping[str, Cohort], name: str | None = None
) -> Cohort:
    """Pool studies on their matched features, and record each patient's study.

    Omics and features are matched as for a model, and take the first study's names. An omic keeps
    the features that all of its studies have; the patients of other studies lack that omic. Values
    are not corrected here: a model does that inside its training set. If only some studies hold
    counts, those are log-transformed.

    An ID that occurs in several studies becomes `study:ID`. Such patients are different people,
    unless the ID is a TCGA barcode or their profiles are duplicates; then they share a `group`.

    Args:
        cohorts: the studies, named by their `name`, or a mapping from names to studies. A cohort
            that already has a study column keeps its values.
        name: the name of the result; by default, made from the studies' names.

    Returns:
        The pooled cohort, with the clinical column `study` as its first batch column.

    Raises:
        ParameterError: if `cohorts` is empty, or holds anything but cohorts.
        DataError: if a study shares too few features with the others.

    >>> from cmgl_utils import concat_cohorts, load_cohort
    >>> cohort = load_cohort("tcga-acc")
    >>> first, second = cohort.subset(cohort.patients[:50]), cohort.subset(cohort.patients[50:])
    >>> pooled = concat_cohorts({"first": first, "second": second.only("mrna")})
    >>> pooled.clinical["study"].value_counts().to_dict()
    {'first': 50, 'second': 29}
    """
    studies = _name_studies(cohorts)
    notes = [f"{key}: {note}" for key, cohort in studies.items() for note in cohort.notes]
    tables, counts = _match_tables(studies, notes)
    patients = _make_unique_ids(studies, notes)
    omics = {
        omic: pd.concat([table.rename(index=patients[key]) for key, table in parts.items()])
        for omic, parts in tables.items()
    }
    index = pd.Index(np.concatenate(list(patients.values())), dtype=object, name="patient")
    clinical, batch_columns = _concat_clinical(studies, patients)
    clinical = group_replicates(omics, counts, clinical.set_axis(index), batch_columns, notes)
    if len(default_name := " + ".join(studies)) > _MAX_NAME_LENGTH:
        default_name = f"{len(studies)} pooled studies"
    pooled = CohortTables(
        name=name or default_name,
        patients=index,
        omics={omic: table.rename_axis("patient") for omic, table in omics.items()},
        labels=_concat_labels(studies, patients, notes),
        clinical=clinical,
        raw_clinical=clinical,
        batch_columns=batch_columns,
        counts=counts,
        notes=notes,
        files=[file for cohort in studies.values() for file in cohort.files],
    )
    return Cohort.from_tables(pooled).drop_unmeasured()


def find_shared_patients(cohort: Cohort, reference: Cohort) -> pd.Index:
    """Return the patients of `cohort` whose TCGA barcode or profile is also in `reference`."""
    pair = (reference, cohort)
    is_shared = cohort.patients.isin([*filter(is_barcode, reference.patients)])
    try:
        # The row numbers of `cohort` survive the renaming of equal IDs as a clinical column.
        parts = [
            part.replace(
                labels=None,
                batch_columns=(STUDY,),
                clinical=pd.DataFrame(
                    {
                        STUDY: f"{side}:" + _get_study_names(part),
                        "row": np.arange(len(part)) if side else -1,
                    }
                ),
            )
            for side, part in enumerate(pair)
        ]
        clinical = concat_cohorts(parts).clinical
    except DataError:  # too few features in common to compare the profiles
        return cohort.patients[is_shared]
    if "group" in clinical:
        groups, rows = clinical["group"], clinical["row"]
        is_shared[rows[(rows >= 0) & groups.isin(groups[rows < 0].dropna())].astype(int)] = True
    return cohort.patients[is_shared]


def _get_study_names(cohort: Cohort) -> pd.Series:
    studies = get_studies(cohort)
    return pd.Series(cohort.name, cohort.patients) if studies is None else studies


def _name_studies(cohorts: Iterable[Cohort] | Mapping[str, Cohort]) -> dict[str, Cohort]:
    values = cohorts.values() if isinstance(cohorts, Mapping) else cohorts
    items = list(values) if isinstance(values, Iterable) else []
    if not items or not all(isinstance(item, Cohort) and len(item) for item in items):
        raise ParameterError(
            "cohorts must be a list or a mapping of non-empty Cohort objects: see load_cohort."
        )
    names = map(str, cohorts) if isinstance(cohorts, Mapping) else (item.name for item in items)
    return dict(zip(deduplicate_names(names), items, strict=True))


def _match_tables(
    studies: Mapping[str, Cohort], notes: list[str]
) -> tuple[dict[str, dict[str, pd.DataFrame]], set[str]]:
    """Return each omic's table in each study, with equal columns, and the omics of counts."""
    features: dict[str, pd.Index] = {}
    names: dict[str, dict[str, str]] = defaultdict(dict)  # each omic's name in each study
    for key, cohort in studies.items():
        actual = get_features({omic: table for omic, table in cohort.omics.items() if len(table)})
        pooled_names = {own: omic for omic, own in match_omics(features, actual).items()}
        for own, columns in actual.items():
            omic = pooled_names.get(own, own)
            features.setdefault(omic, columns)
            names[omic][key] = own
    tables, counts, errors = {}, set(), []
    for omic, own_names in names.items():
        parts = {key: studies[key].omics[own] for key, own in own_names.items()}
        indices = {key: match_features(features[omic], part.columns) for key, part in parts.items()}
        is_shared = np.min(list(indices.values()), axis=0) >= 0
        widths = {key: part.shape[1] for key, part in parts.items()}
        if is_shared.sum() < min(MIN_SHARED, min(widths.values()) / 2):
            errors.append(f"{omic} has {is_shared.sum()} features in common, of {widths}")
            notes.append(f"{errors[-1]}, and was dropped")
            continue
        if is_shared.sum() < max(widths.values()):
            notes.append(f"{omic}: kept the {is_shared.sum()} features in common, of {widths}")
        count_studies = [key for key, own in own_names.items() if own in studies[key].counts]
        if len(count_studies) == len(parts):
            counts.add(omic)
        elif count_studies:
            notes.append(f"{omic}: log-transformed the counts of {', '.join(count_studies)}")
            parts |= {key: log_counts(parts[key]) for key in count_studies}
        tables[omic] = {
            key: part.iloc[:, indices[key][is_shared]].set_axis(features[omic][is_shared], axis=1)
            for key, part in parts.items()
        }
    connected = {key for parts in tables.values() if len(parts) > 1 for key in parts}
    if len(studies) > 1 and (isolated := [key for key in studies if key not in connected]):
        errors = errors or [f"it has {list(studies[isolated[0]].omics)}, of {list(names)} in all"]
        raise DataError(
            f"Too little overlap: {isolated[0]} shares no omic with the other studies: "
            f"{'; '.join(errors)}. An omic needs {MIN_SHARED} features in common, or half of its "
            "narrowest table. Give the omics the same name, or leave a study out."
        )
    return tables, counts


def _make_unique_ids(studies: Mapping[str, Cohort], notes: list[str]) -> dict[str, pd.Series]:
    """Return, for each study, the pooled ID of each of its patients."""
    ids = pd.Index(np.concatenate([cohort.patients for cohort in studies.values()]))
    keys = np.repeat(list(studies), [len(cohort) for cohort in studies.values()]).astype(object)
    if (is_repeated := ids.duplicated(keep=False)).any():
        notes.append(
            f"{ids[is_repeated].nunique()} IDs, such as {ids[is_repeated][0]!r}, occur in several "
            "studies, and were prefixed with the study's name"
        )
    unique = deduplicate_names(np.where(is_repeated, keys + ":" + ids.to_numpy(), ids))
    return {key: pd.Series(unique[keys == key], cohort.patients) for key, cohort in studies.items()}


def _concat_labels(
    studies: Mapping[str, Cohort], patients: Mapping[str, pd.Series], notes: list[str]
) -> pd.Series | None:
    """Return all labels, with each class spelt as in the first study that has it."""
    parts = {
        key: cohort.labels.dropna().rename(index=patients[key])
        for key, cohort in studies.items()
        if cohort.labels is not None and cohort.classes
    }
    if any(isinstance(label, str) for key in parts for label in studies[key].classes):
        classes: list[str] = []
        for key, labels in parts.items():
            parts[key] = map_labels_to_classes(labels, classes)
            if classes and not parts[key].isin(classes).any():
                notes.append(f"{key}: none of its classes occurs in the preceding studies")
            classes = sorted({*classes, *parts[key]})
    return pd.concat(parts.values()).astype(object).rename("label") if parts else None


def _concat_clinical(
    studies: Mapping[str, Cohort], patients: Mapping[str, pd.Series]
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return the clinical rows of all studies in order, and the names of the batch columns."""
    spellings, batch_columns = {STUDY: STUDY}, [STUDY]
    columns: dict[str, list[pd.Series]] = defaultdict(list)
    for key, cohort in studies.items():
        table, study = cohort.clinical.copy(), pd.Series(key, cohort.patients)
        if (own_column := find_study_column(cohort.batch_columns)) in table:
            study = format_levels(table.pop(str(own_column)), key)
        columns[STUDY].append(study.set_axis(pd.Index(patients[key])))
        seen = {STUDY}
        for own, column in table.items():
            name = spellings.setdefault(normalise_column_name(own), str(own))
            name = f"{own} (original)" if name in seen else name
            seen.add(name)
            if own in cohort.batch_columns:
                batch_columns.append(name)
            if own in (*cohort.batch_columns, "group"):  # batch 1 of two studies is two batches
                prefix = key if own == "group" else study
                column = (prefix + ":" + format_levels(column)).where(column.notna())
            if column.notna().any():
                columns[name].append(column.set_axis(pd.Index(patients[key])))
    ids = pd.concat(patients.values())
    clinical = pd.DataFrame({name: pd.concat(parts) for name, parts in columns.items()}, ids)
    is_same_person = ids.index.duplicated(keep=False) & np.array([*map(is_barcode, ids.index)])
    if is_same_person.any():
        groups = clinical.get("group", pd.Series(np.nan, ids)).astype(object)
        clinical["group"] = np.where(is_same_person, ids.index, groups)
    return clinical, tuple(name for name in dict.fromkeys(batch_columns) if name in clinical)
