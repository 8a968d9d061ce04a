"""CMGL, its rivals and the one loop that trains them."""

import lazy_loader

_EXPORTS = {
    "conformal": ["compute_cutoff_table", "get_cutoffs"],
    "harmonise": ["MIN_PATIENTS", "is_er_column"],
    "methods": ["METHODS", "list_methods"],
    "nn.losses": ["compute_class_weights"],
    "nn.lbfgs": ["minimise_loss"],
    "panel": [
        "CANDIDATE_COUNT",
        "MAX_VARIANCE_RATIO",
        "NEW_OMIC_GAIN_RATIO",
        "PanelSelector",
        "RIDGE_PENALTY",
        "TEACHER_EXPONENT",
        "TEACHER_FEATURES",
        "TEACHER_PENALTY",
        "rank_features",
        "restrict_to_panel",
    ],
    "paper.stage1": ["compute_stage1_loss"],
    "portable.shift": ["simulate_platform_shift"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_EXPORTS)
