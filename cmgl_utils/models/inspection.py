"""The outputs of one forward pass, as tables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from torch import Tensor

from cmgl_utils.data.inputs import OmicArrays
from cmgl_utils.data.validation import TissueCheck
from cmgl_utils.models.conformal import get_cutoffs
from cmgl_utils.models.network import Network, NetworkOutput


@dataclass
class Inspection:
    """The result of `CMGL.inspect`. Reading its attributes does not run the model again."""

    patients: pd.Index
    classes: list
    data: OmicArrays  # the standardised input
    output: NetworkOutput
    network: Network
    tissue_check: TissueCheck | None = None  # cohort-level; `None` if none applies
    lacks_tissue_check: bool = False  # a portable model from a file older than version 3
    refusal: str | None = None  # if set, the reason why no patient is classified
    is_external: bool = False  # the sets allow for a change of study

    @property
    def omics(self) -> list[str]:
        """The names of the model's omics."""
        return self.network.omics

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        """The class probabilities, as patients × subtypes. Rows sum to 1."""
        logits = self.network.inverse_temperature * self.output.logits
        table = self._to_table(logits.double().softmax(1), self.classes)
        return table / table.to_numpy().sum(axis=1, keepdims=True)

    @cached_property
    def called(self) -> pd.Series:
        """True for each patient who is classified, which requires a usable omic."""
        return (self._usable & self.data.present).any(axis=1) & (self.refusal is None)

    @property
    def subtypes(self) -> pd.Series:
        """The most probable subtype of each patient; missing if no omic is usable."""
        predicted = self.probabilities.idxmax(axis=1).rename("subtype")
        return predicted if self.called.all() else predicted.astype(object).where(self.called)

    @property
    def confidence(self) -> pd.DataFrame:
        """The Stage 1 confidence, as patients × omics; 0 for an absent or distrusted omic."""
        table = self._to_table(self.output.stage1.confidence.double(), self.omics) * self._usable
        return table.div(table.sum(axis=1), axis=0).where(self.called, 0.0, axis=0)

    @property
    def embedding(self) -> pd.DataFrame:
        """The embedding, as patients × 64 dimensions."""
        return self._to_table(self.output.embedding)

    @property
    def evidence(self) -> pd.DataFrame:
        """The Stage 1 evidence, as (patient, omic) × subtypes."""
        rows = pd.MultiIndex.from_product([self.patients, self.omics], names=["patient", "omic"])
        values = self.output.stage1.evidence.flatten(0, 1).cpu().numpy()
        return pd.DataFrame(values, rows, self.classes)

    @property
    def distrusted(self) -> pd.DataFrame:
        """Patients × omics, true where a measured omic is `spoiled` or `outvoted`, so unused."""
        return ~self._usable & self.data.present

    @property
    def outvoted(self) -> pd.DataFrame:
        """Patients × omics, true where an omic conflicts with the others, which agree.

        A swapped sample gives this pattern.
        """
        if self.output.outvoted is None:
            return pd.DataFrame(False, self.patients, self.omics)
        return self._to_table(self.output.outvoted, self.omics)

    @property
    def spoiled(self) -> pd.DataFrame:
        """Patients × omics, true where a profile is atypical of its omic, as corrupted ones are."""
        return self.distrusted & ~self.outvoted

    @property
    def novel(self) -> pd.Series:
        """True for a patient who is out of distribution, or whose cohort fails the tissue check."""
        return self._to_flags(self.output.novel) | self._has_tissue_status("mismatch")

    @property
    def unfamiliar(self) -> pd.Series:
        """True for each patient who is `novel` or has a `spoiled` omic."""
        return self.novel | self.spoiled.any(axis=1)

    @property
    def omics_disagree(self) -> pd.Series:
        """True for each patient whose omics are inconsistent with one tumour."""
        return self._to_flags(self.output.disagree)

    @property
    def checks_not_made(self) -> list[str]:
        """The checks that this recipe, model file version or cohort does not support."""
        check = self.tissue_check
        is_skipped = check is not None and check.status == "unverified" and check.agreement is None
        support = {
            "unfamiliar": self.output.novel is not None,
            "omics_disagree": self.output.disagree is not None,
            "coverage of each subtype": self.network.sets_by_class,
            "tissue": not is_skipped and not self.lacks_tissue_check,
        }
        return [name for name, is_supported in support.items() if not is_supported]

    def cutoffs(self, coverage: float = 0.9) -> pd.Series:
        """Look up the conformal cutoffs.

        Args:
            coverage: the target coverage, between 0 and 1.

        Returns:
            The minimum probability at which each subtype enters a prediction set; 0 for a subtype
            with too few training patients to calibrate.
        """
        table = self.network.external_cutoffs if self.is_external else self.network.cutoffs
        return pd.Series(get_cutoffs(table.cpu().numpy(), coverage), self.classes)

    def sets(self, coverage: float = 0.9) -> pd.DataFrame:
        """Compute the conformal prediction sets.

        Args:
            coverage: the target coverage, between 0 and 1.

        Returns:
            Patients × subtypes, true where the subtype is in the set. The set of a patient who is
            not classified contains every subtype.
        """
        table = self.probabilities
        is_member = table.ge(self.cutoffs(coverage)) | table.eq(table.max(axis=1), axis=0)
        return is_member.where(self.called, True, axis=0).astype(bool)

    def calls(self, coverage: float = 0.9) -> pd.DataFrame:
        """Tabulate the predictions and their flags.

        Args:
            coverage: the target coverage of the prediction sets, between 0 and 1.

        Returns:
            A row per patient, with the columns of `CMGL.calls`.
        """
        probabilities = self.probabilities.where(self.called, axis=0)
        sets, doubts = self.sets(coverage), self._list_doubts(coverage)
        summary = {
            "subtype": self.subtypes,
            "probability": probabilities.max(axis=1),
            "in_doubt": doubts.any(axis=1),
            "reason": _join_true_columns(doubts, "; "),
            "unfamiliar": self.unfamiliar,
            "omics_disagree": self.omics_disagree,
            "prediction set": _join_true_columns(
                pd.concat([sets, self.novel.rename("none of these")], axis=1), " | "
            ),
            "distrusted omics": _join_true_columns(self.distrusted, ", "),
        }
        if self.checks_not_made:
            summary["checks not made"] = ", ".join(self.checks_not_made)
        details = [
            probabilities.add_prefix("probability of "),
            self.confidence.add_prefix("confidence in "),
        ]
        return pd.concat([pd.DataFrame(summary), *details], axis=1)

    def find_specific_doubts(self, coverage: float = 0.9) -> pd.Series:
        """Return `in_doubt` at `coverage`, ignoring subtypes that are too rare to be ruled out."""
        doubts = self._list_doubts(coverage)
        return (doubts if self.refusal else doubts.iloc[:, :-1]).any(axis=1)

    def _list_doubts(self, coverage: float) -> pd.DataFrame:
        """Return patients × the reasons for `in_doubt`, the most severe first and rarity last."""
        if self.refusal is not None:
            return pd.DataFrame({f"not called: {self.refusal}": True}, self.patients)
        called, table, measured = self.called, self.probabilities, self.data.present.any(axis=1)
        is_below_top = table.lt(table.max(axis=1), axis=0).where(called, False, axis=0)
        alternatives = self.sets(coverage) & is_below_top
        is_rare = self.cutoffs(coverage) == 0
        doubts = {
            "not called: has none of the model's omics on its scale": ~called & ~measured,
            "not called: no omic can be trusted": ~called & measured,
        }
        if (check := self.tissue_check) and check.status != "match":
            status_text = "failed" if check.status == "mismatch" else "could not be made"
            status_text = "was inconclusive" if check.is_inconclusive else status_text
            doubts[f"the cohort's tissue check {status_text}: {check.reason}"] = called
        doubts["unlike the training patients"] = self._to_flags(self.output.novel)
        for omic in self.omics:
            doubts[f"{omic} does not look like the training data"] = self.spoiled[omic]
            doubts[f"{omic} disagrees with the other omics, and had no say"] = self.outvoted[omic]
        unresolved = self.omics_disagree & ~self.outvoted.any(axis=1)
        doubts["the omics disagree, as if from two tumours"] = unresolved
        doubts["the probability is under one half"] = called & (table.max(axis=1) <= 0.5)
        doubts["another subtype cannot be ruled out"] = alternatives.loc[:, ~is_rare].any(axis=1)
        rare = ", ".join(map(str, is_rare.index[is_rare][:3])) + ", …" * int(is_rare.sum() > 3)
        reason = f"a subtype with too few training patients cannot be ruled out ({rare})"
        return pd.DataFrame(doubts | {reason: alternatives.loc[:, is_rare].any(axis=1)})

    @property
    def _usable(self) -> pd.DataFrame:
        return self._to_table(self.output.stage1.usable, self.omics)

    def _has_tissue_status(self, status: str) -> bool:
        return self.tissue_check is not None and self.tissue_check.status == status

    def _to_flags(self, values: Tensor | None) -> pd.Series:
        return pd.Series(False if values is None else values.cpu().numpy(), self.patients)

    def _to_table(self, values: Tensor, columns: list | None = None) -> pd.DataFrame:
        return pd.DataFrame(values.cpu().numpy(), self.patients, columns)


def _join_true_columns(flags: pd.DataFrame, separator: str) -> list[str]:
    names = np.array([str(name) for name in flags.columns], object)
    return [separator.join(names[row]) for row in flags.to_numpy()]
