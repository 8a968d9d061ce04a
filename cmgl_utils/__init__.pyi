from .data.cohort import Cohort
from .evaluation.cross_validation import cross_fit, cross_validate
from .graphs.discovery import discover
from .io.concat import concat_cohorts
from .io.load import load_cohort
from .models.cmgl import CMGL
from .models.harmonise import harmonise
from .models.outcomes.loading import load_model
from .models.outcomes.multi_omics import MultiOmicsCox, MultiOmicsRegressor
from .models.outcomes.transfer import learn_transfer_scores

__all__ = [
    "CMGL",
    "Cohort",
    "MultiOmicsCox",
    "MultiOmicsRegressor",
    "concat_cohorts",
    "cross_fit",
    "cross_validate",
    "discover",
    "harmonise",
    "learn_transfer_scores",
    "load_cohort",
    "load_model",
]
