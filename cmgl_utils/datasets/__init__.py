"""The catalogue of named data sets, their downloads, and the built-in data."""

import lazy_loader

_EXPORTS = {
    "catalogue": [
        "CATALOGUE",
        "COHORTS",
        "DEVELOPMENT",
        "HELD_OUT",
        "MLOMICS",
        "PAM50_NAMES",
        "UNSELECTED",
    ],
    "studies": ["GLIOMA", "OVARIAN"],
    "suite": ["SUITE"],
    "outcomes": ["GDSC_DRUGS", "PORPOISE_FOLDS", "SURVIVAL_BENCHMARK"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_EXPORTS)
