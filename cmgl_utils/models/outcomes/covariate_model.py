"""The covariates' part of a score: linear and quadratic terms with adaptive ridge penalties."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cmgl_utils.data.covariates import CovariateEncoder
from cmgl_utils.data.likelihoods import Likelihood
from cmgl_utils.models.plus.solvers import fit_penalised_likelihood

# The prior variances of the coefficients before any data, in units of the dispersion.
LINEAR_VARIANCE, QUADRATIC_VARIANCE = 0.04, 0.005
PRIOR_DEGREES_OF_FREEDOM = 4  # a Student t prior, so that a strong covariate is hardly shrunk
MAX_QUADRATIC_Z = 2.5  # a quadratic term is constant beyond this z-score
TOLERANCE = 1e-3


@dataclass
class CovariateTerms:
    """A design matrix of covariates.

    Attributes:
        x: patients × terms; the encoded columns, and then the square of each numeric one.
        owners: the index of each term's covariate.
        is_quadratic: a mask of the squared terms.
    """

    x: np.ndarray
    owners: np.ndarray
    is_quadratic: np.ndarray

    @classmethod
    def from_encoded(cls, encoder: CovariateEncoder, encoded: np.ndarray) -> Self:
        """Return the terms of `encoded`, an output of `encoder.transform`."""
        widths = [len(covariate.column_names) for covariate in encoder.covariates]
        owners = np.repeat(np.arange(len(widths)), widths)
        is_numeric = np.array([encoder.covariates[i].categories is None for i in owners], bool)
        squares = np.square(encoded[:, is_numeric]).clip(max=MAX_QUADRATIC_Z**2) - 1
        x = np.hstack([encoded, squares * (encoded[:, is_numeric] != 0)]).astype(float)
        return cls(x, np.append(owners, owners[is_numeric]), np.arange(x.shape[1]) >= len(owners))

    def estimate_variances(self, likelihood: Likelihood) -> np.ndarray:
        """Return each term's prior variance, updated by a nearly unpenalised fit.

        The categories of one covariate have a common variance.
        """
        weights = fit_penalised_likelihood(likelihood, self.x, np.ones(self.x.shape[1]))
        squares = np.square(weights) / likelihood.estimate_dispersion(self.x @ weights)
        groups = 2 * self.owners + self.is_quadratic
        prior = np.where(self.is_quadratic, QUADRATIC_VARIANCE, LINEAR_VARIANCE)
        totals = PRIOR_DEGREES_OF_FREEDOM * prior + np.bincount(groups, squares)[groups]
        return totals / (PRIOR_DEGREES_OF_FREEDOM + np.bincount(groups)[groups])

    def split_scores(self, weights: np.ndarray) -> np.ndarray:
        """Return patients × covariates: each one's part of `x @ weights`; NaN if missing."""
        members = self.owners[:, None] == np.unique(self.owners)
        return np.where((self.x != 0) @ members, (self.x * weights) @ members, np.nan)
