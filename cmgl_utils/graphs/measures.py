"""The six measures of the similarity study."""

from dataclasses import dataclass
from typing import Literal, Self, get_args

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from cmgl_utils.exceptions import ParameterError

Family = Literal["cosine", "rbf", "hybrid"]  # a family's name selects its similarity
Form = Literal[
    "cosine-similarity",
    "cosine-distance",
    "rbf-similarity",
    "rbf-distance",
    "hybrid-similarity",
    "hybrid-distance",
]
MeasureName = Literal[Form, Family]
FAMILIES, MEASURES = get_args(Family), get_args(Form)


@dataclass(frozen=True)
class Measure:
    """A similarity s, or its distance 1 − s.

    Attributes:
        name: one of `MEASURES` or `FAMILIES`. cosine is the cosine; rbf is exp(−γ‖x − x′‖²);
            hybrid is w·max(cosine, 0) + (1 − w)·rbf.
        gamma: γ.
        weight: w, which is the paper's β for the similarity and its α for the distance.
    """

    name: str = "cosine-similarity"
    gamma: float = 1.0
    weight: float = 0.5

    def __post_init__(self) -> None:
        if self.name not in MEASURES + FAMILIES:
            raise ParameterError(
                f"Unknown measure {self.name!r}: choose from {', '.join(MEASURES)}."
            )

    @classmethod
    def fit(cls, name: str, x: np.ndarray, gamma_scale: float = 1.0, weight: float = 0.5) -> Self:
        """Return the measure `name` with `weight`, and γ = `gamma_scale` × `estimate_gamma(x)`."""
        gamma = 1.0 if name.startswith("cosine") else gamma_scale * estimate_gamma(x)
        return cls(name, gamma, weight)

    def compute_similarity(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the similarities of the rows of `a` and `b`, in float64 to keep their ranks."""
        a, b = np.asarray(a, float), np.asarray(b, float)
        products = a @ b.T
        a_squared, b_squared = np.einsum("ij,ij->i", a, a)[:, None], np.einsum("ij,ij->i", b, b)
        cosine = products / np.sqrt(a_squared).clip(1e-12)
        cosine /= np.sqrt(b_squared).clip(1e-12)
        if self.name.startswith("cosine"):
            return cosine
        rbf = np.exp(-self.gamma * (a_squared + b_squared - 2 * products).clip(0))
        if self.name.startswith("rbf"):
            return rbf
        return self.weight * cosine.clip(0, 1) + (1 - self.weight) * rbf

    def convert_similarity(self, similarity: np.ndarray) -> np.ndarray:
        """Return the measure's value, which is also the edge weight, for each `similarity`."""
        return 1 - similarity if self.name.endswith("distance") else similarity


def estimate_gamma(x: np.ndarray) -> float:
    """Return 1 / (2 × the median non-zero squared distance) of at most 1,000 rows of `x`."""
    sample = np.asarray(x[:: 1 + len(x) // 1001], float)
    squared_distances = euclidean_distances(sample, squared=True)
    squared_distances = squared_distances[squared_distances > 1e-12]
    return float(0.5 / np.median(squared_distances)) if squared_distances.size else 1.0
