"""Load the studies of a discovery run, and show how to train a model on its groups."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.data.splits import encode_groups
from cmgl_utils.datasets.catalogue import COHORTS
from cmgl_utils.io.concat import concat_cohorts
from cmgl_utils.io.load import load_cohort
from cmgl_utils.io.publishers.layouts import is_mlomics, is_mogonet
from cmgl_utils.reporting.chapter import Chapter
from cmgl_utils.reporting.commands import format_command

_MIN_FOLD_COUNT, _DEFAULT_FOLD_COUNT = 3, 5


def load_studies(run: Chapter, sources: str | Sequence[str], is_target: bool = False) -> Cohort:
    """Load one cohort, or pool several with `concat_cohorts`.

    Args:
        run: the chapter, whose column roles apply to every study.
        sources: paths or catalogue names.
        is_target: ignore the roles whose columns a study lacks: they describe the first cohort.
    """
    studies = []
    for source in np.atleast_1d(sources).tolist():
        roles = run.parameters.column_roles
        if is_target and roles:
            study = load_cohort(source)
            columns = pd.Index([*study.raw_clinical, *(c for t in study.omics.values() for c in t)])
            roles = _select_roles(roles, columns)
        studies.append(load_cohort(source, **roles))
    return concat_cohorts(studies) if len(studies) > 1 else studies[0]


def _select_roles(roles: dict[str, Any], columns: pd.Index) -> dict[str, Any]:
    """Return `roles` without the column names that are not in `columns`."""
    keys = set(map(normalise_column_name, columns))
    excluded = [c for c in roles.get("exclude_columns", ()) if normalise_column_name(c) in keys]
    return {
        role: excluded if role == "exclude_columns" else value
        for role, value in roles.items()
        if role in ("exclude_columns", "time_unit") or normalise_column_name(value) in keys
    }


def show_training_command(run: Chapter, cohort: Cohort, groups: pd.Series) -> None:
    """Save `groups` as `labels.csv`, and show how to train a classifier on them.

    The command has a placeholder in place of any path. It is Python code if the cohort's source is
    not a set of tables to which a `labels.csv` can be added.

    Args:
        run: the chapter that shows the text; its `cohort` parameter names the source.
        cohort: the patients.
        groups: their discovered groups.
    """
    min_size = pd.Series(encode_groups(cohort), cohort.patients).groupby(groups).nunique().min()
    name, *others = np.atleast_1d(run.parameters.cohort or "").tolist()
    roles = run.parameters.column_roles
    path, in_catalogue = Path(name).expanduser(), name.lower() in COHORTS
    is_python = (
        bool(others)
        or in_catalogue
        or path.suffix.lower() == ".zip"
        or is_mogonet(path)
        or is_mlomics(path)
    )
    if is_python:
        arguments = [repr(name if in_catalogue else "YOUR_COHORT")]
        arguments += [f"{key}={value!r}" for key, value in roles.items()]
        imports, source = "discover, load_cohort", f"load_cohort({', '.join(arguments)})"
        if others:
            imports, call = f"concat_cohorts, {imports}", ", ".join(["study", *arguments[1:]])
            source = f"concat_cohorts([load_cohort({call}) for study in YOUR_STUDIES])"
        command = (
            f"from cmgl_utils import CMGL, {imports}; "
            f"cohort = {source}; cohort.labels = discover(cohort, "
            f"{groups.nunique()}, measure={run.parameters.measure!r}, random_state={run.seed}); "
            "model = CMGL().fit(cohort)"
        )
    else:
        n_folds = min_size if min_size < _DEFAULT_FOLD_COUNT else None
        command = format_command(
            10, use_relative_path=False, cohort="NEW_FOLDER", n_folds=n_folds, **roles
        )
    run.show_section("training", groups, min_size >= _MIN_FOLD_COUNT, command, is_python)
