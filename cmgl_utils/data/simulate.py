"""Simulated cohorts, for tests and scaling only. They model no biology."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.exceptions import ParameterError

# For each continuum, a sampler of the patients × factors matrix.
_CONTINUA: dict[str, Callable[[np.random.Generator, tuple[int, int]], np.ndarray]] = {
    "lopsided continuum": lambda rng, shape: rng.standard_exponential(shape),
    "log-normal continuum": lambda rng, shape: rng.lognormal(0, 0.8, shape),
    "uniform continuum": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
    "purity continuum": lambda rng, shape: np.column_stack(
        [12 * rng.beta(5, 1.5, shape[0]), rng.standard_normal(shape)[:, 1:]]
    ),
}
NOISE_KINDS = ("independent", "correlated", "skewed", "unevenly measured", *_CONTINUA)


def simulate_cohort(
    n_patients: int = 120,
    n_features: Mapping[str, int] | None = None,
    n_classes: int = 3,
    signal: float = 1.5,
    seed: int = 0,
) -> Cohort:
    """Simulate correlated noise in which the first tenth of each omic depends on the class.

    Args:
        n_patients: the number of patients.
        n_features: the number of features of each omic; by default, 100 mrna and 50 mirna.
        n_classes: the number of classes, which are of equal size.
        signal: the standard deviation of the class means.
        seed: the seed of the values.

    Returns:
        A labelled cohort.
    """
    rng = np.random.default_rng(seed)
    patients = pd.Index([f"P{number:05}" for number in range(n_patients)])
    codes = rng.permutation(np.arange(n_patients) % n_classes)
    omics = {}
    for omic, width in (n_features or {"mrna": 100, "mirna": 50}).items():
        values = rng.standard_normal((n_patients, width), np.float32)
        factors = rng.standard_normal((n_patients, 5), np.float32)
        values += factors @ (0.4 * rng.standard_normal((5, width), np.float32))
        n_informative = max(1, width // 10)
        values[:, :n_informative] += signal * rng.standard_normal((n_classes, n_informative))[codes]
        omics[omic] = pd.DataFrame(values, patients, [f"{omic}_{i}" for i in range(width)])
    return Cohort(omics, pd.Series(codes, patients).map("class {}".format), name="simulated")


def simulate_noise(kind: str, n_patients: int = 120, seed: int = 0) -> Cohort:
    """Simulate three omics that share four latent factors, and have no groups.

    Args:
        kind: one of `NOISE_KINDS`. `"independent"` has no factors, and `"skewed"` has log-normal
            features. In a continuum the factors are not Gaussian: they are exponential
            (`"lopsided continuum"`), log-normal or uniform, or one dominant factor has a skewed
            beta distribution (`"purity continuum"`).
        n_patients: the number of patients.
        seed: the seed of the values.

    Returns:
        A cohort with no labels.
    """
    if kind not in NOISE_KINDS:
        raise ParameterError(
            f"Unknown kind of noise {kind!r}: choose from {', '.join(NOISE_KINDS)}."
        )
    rng = np.random.default_rng(seed)
    patients = pd.Index([f"P{number:05}" for number in range(n_patients)])
    shape = (n_patients, 4)
    factors = _CONTINUA[kind](rng, shape) if kind in _CONTINUA else rng.standard_normal(shape)
    factors = factors * [1.2, 0.6, 0.4, 0.4] * (kind != "independent")
    omics = {}
    for omic, width, fraction in (("mrna", 200, 0.5), ("mirna", 80, 0.9), ("protein", 30, 0.6)):
        values = rng.standard_normal((n_patients, width))
        values += factors @ rng.standard_normal((4, width))
        values = np.exp(0.7 * values) if kind == "skewed" else values
        table = pd.DataFrame(values, patients, [f"{omic}_{i}" for i in range(width)])
        is_measured = rng.random(n_patients) < (fraction if kind == "unevenly measured" else 1)
        omics[omic] = table[is_measured]
    return Cohort(omics, name=f"simulated noise ({kind})")
