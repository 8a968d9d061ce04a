"""Turn a cohort into the standardised arrays that a model reads, matching features by name."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from cmgl_utils.data import validation
from cmgl_utils.data.batch_correction import BatchCorrection, correct_batches
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.matching import get_features, match_features, match_omics
from cmgl_utils.data.outcomes import CLASSIFICATION, Outcome
from cmgl_utils.data.preprocess import Preprocessing, Scaler
from cmgl_utils.exceptions import DataError


@dataclass
class OmicArrays:
    """One patients × features array per omic; an absent omic is the training mean."""

    x: list[np.ndarray]
    present: np.ndarray  # patients × omics

    def __getitem__(self, rows: np.ndarray) -> OmicArrays:
        return OmicArrays([x[rows] for x in self.x], self.present[rows])

    def select_rows(self, sources: np.ndarray) -> OmicArrays:
        """Return the profiles at `sources`, a patients × omics array of row indices."""
        identity = np.arange(len(sources))
        pairs = zip(self.x, sources.T, strict=True)
        x = [omic if np.array_equal(rows, identity) else omic[rows] for omic, rows in pairs]
        return OmicArrays(x, np.take_along_axis(self.present, sources, 0))


@dataclass
class InputPipeline:
    """The omics and features that a model was trained on, and their fitted preprocessing."""

    features: dict[str, pd.Index]
    scalers: dict[str, Scaler]
    corrections: dict[str, list[BatchCorrection]] = field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        cohort: Cohort,
        steps: Preprocessing,
        y: np.ndarray | None = None,
        outcome: Outcome = CLASSIFICATION,
    ) -> Self:
        """Fit a scaler to each omic that at least two patients have, and omit the others.

        The omics are first corrected for the cohort's studies and batches.

        Args:
            cohort: the training patients.
            steps: the preprocessing of every omic.
            y: the encoded targets, which `top_features` needs.
            outcome: scores the features against `y`, and gives the strata that correction keeps.

        Returns:
            The fitted pipeline.
        """
        presence = cohort.presence
        tables, corrections = correct_batches(cohort, outcome)
        tables = {omic: table for omic, table in tables.items() if len(table) > 1}
        if not tables:
            raise DataError(f"{cohort.name}: no omic was measured in two patients or more.")
        scalers = {}
        for omic, table in tables.items():
            options = replace(steps, log=omic in cohort.counts) if steps.log == "auto" else steps
            scorer = None if y is None else partial(outcome.score_features, y=y[presence[omic]])
            scalers[omic] = Scaler(options).fit(table.to_numpy(), scorer)
        return cls({omic: table.columns for omic, table in tables.items()}, scalers, corrections)

    def transform(self, cohort: Cohort, check: bool = False) -> OmicArrays:
        """Return the arrays of `cohort`. With `check`, validate its features and scale first."""
        tables = self.align_tables(cohort, check)
        present = np.zeros((len(cohort), len(self.scalers)), bool)
        arrays = []
        for column, (omic, scaler) in enumerate(self.scalers.items()):
            x = np.tile(scaler.get_mean_profile(), (len(cohort), 1))
            if omic in tables:
                table = tables[omic]
                if not isinstance(cohort, validation.HarmonisedCohort):
                    table = self.correct_table(omic, table, cohort.clinical)
                if check:
                    table = validation.drop_off_scale(cohort.name, omic, table, scaler)
                rows = cohort.patients.get_indexer(table.index)
                x[rows], present[rows, column] = scaler.transform(table.to_numpy()), True
            arrays.append(x)
        return OmicArrays(arrays, present)

    def correct_table(self, omic: str, table: pd.DataFrame, clinical: pd.DataFrame) -> pd.DataFrame:
        """Apply the stored corrections of `omic` to `table`, which has the model's features."""
        for correction in self.corrections.get(omic, ()):
            table = correction.apply(table, clinical)
        return table

    def drop_corrections(self, cohort: Cohort) -> Self:
        """Return a pipeline with no correction, whose scale check accepts the training `cohort`."""
        scalers = dict(self.scalers)
        for omic in self.corrections.keys() & scalers.keys():
            scaler = scalers[omic]
            values = scaler.normalise_values(cohort.omics[omic].to_numpy())
            scalers[omic] = replace(scaler, profile_limits=scaler.compute_profile_limits(values))
        return replace(self, scalers=scalers, corrections={})

    def align_tables(self, cohort: Cohort, check: bool = False) -> dict[str, pd.DataFrame]:
        """Return the cohort's tables under the model's omic and feature names.

        Args:
            cohort: the new patients. Its omics are paired with the model's by `match_omics`.
            check: raise `DataError` if no omic is paired, or one lacks too many features.

        Returns:
            Patients × the model's features for each paired omic, with absent features missing.
        """
        tables = {}
        for omic, name in match_omics(self.features, get_features(cohort.omics)).items():
            if not len(cohort.omics[name]):
                continue
            table, matched = align_features(cohort.omics[name], self.features[omic])
            if check:
                validation.require_overlap(cohort.name, omic, table, matched, self.scalers[omic])
            if (rows := ~np.isnan(table.to_numpy()).all(axis=1)).any():
                tables[omic] = table if rows.all() else table[rows]
        if check:
            validation.require_any_omic(cohort.name, [*cohort.omics], [*self.features], [*tables])
        return tables


def align_features(table: pd.DataFrame, features: pd.Index) -> tuple[pd.DataFrame, np.ndarray]:
    """Return `table` with `features` as its columns, and a mask of those that it has."""
    if table.columns.equals(features):
        return table, np.ones(len(features), bool)
    indices = match_features(features, table.columns)
    values = np.where(indices >= 0, table.to_numpy()[:, indices], np.nan)
    return pd.DataFrame(values, table.index, features), indices >= 0
