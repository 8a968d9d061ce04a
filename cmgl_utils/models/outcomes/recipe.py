"""The hyperparameters that the file of a survival or regression model records."""

from dataclasses import dataclass, field

from cmgl_utils.data.preprocess import Preprocessing
from cmgl_utils.models.recipe import BaseRecipe, Pooled


@dataclass(frozen=True)
class OutcomeRecipe(BaseRecipe):
    """The preprocessing and the checks, which are those of CMGL+."""

    preprocessing: Preprocessing = Preprocessing(clip=5.0)
    stage1: Pooled = field(default_factory=Pooled)
