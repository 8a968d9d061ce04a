"""CMGL+: stacked linear experts, per-patient checks, and an optional Stage 2."""

import lazy_loader

_EXPORTS = {
    "components": [
        "compute_basis_axes",
        "compute_leave_one_out_z",
        "fit_components",
        "fit_pca_basis",
    ],
    "experts": [
        "BROAD_PENALTY",
        "COVARIANCE_SHRINKAGE",
        "MAX_WEIGHTED_FEATURES",
        "MIN_SCORE_SCALE",
        "SHARP_PENALTY",
        "SOFT_PENALTY",
        "fit_experts",
    ],
    "mlp": [
        "MLP_BATCH_SIZE",
        "MLP_COMPONENTS",
        "MLP_MIN_PATIENTS",
        "PATIENTS_PER_UNIT",
        "compute_projection",
        "count_hidden_units",
    ],
    "network": [
        "BLEND_BOUNDS",
        "BLEND_PRIOR_MEAN",
        "MIN_LOSS_REDUCTION",
        "MIN_UNLABELLED_RATIO",
        "SELF_TRAINING_PRIOR_MEAN",
    ],
    "self_training": [
        "INVERSE_TEMPERATURE",
        "MIN_OMIC_CORRELATION",
        "PROPAGATION_ALPHA",
        "PSEUDO_LABEL_FRACTION",
        "SELF_TRAINING_AXES",
        "SELF_TRAINING_ITERATIONS",
        "SELF_TRAINING_PENALTY",
        "fit_balanced_ridge",
        "propagate_labels",
        "select_pseudo_labels",
    ],
    "solvers": ["LOGISTIC_STEP_COUNT", "fit_logistic_regression", "fit_ridge_regression"],
    "stacked_network": ["INNER_FOLD_COUNT", "LEAVE_ONE_OUT_THRESHOLD", "NESTED_FOLDS_THRESHOLD"],
    "stacking": [
        "BIAS_PENALTY",
        "MIXING_PENALTY",
        "PARTIAL_PATTERN_WEIGHT",
        "REDUNDANCY_PENALTY",
        "STACKING_BOUNDS",
    ],
    "typicality": [
        "FEATURES_PER_AXIS",
        "MAX_TYPICALITY_AXES",
        "MIN_EXPLAINED_FRACTION",
        "MIN_TYPICALITY_SD",
        "TRUST_STEEPNESS",
    ],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_EXPORTS)
