"""Cohorts, outcomes, splits, preprocessing, feature matching and validation."""

import lazy_loader

_EXPORTS = {
    "batch_correction": ["correct_batches"],
    "endpoints": ["list_endpoints"],
    "matching": [
        "get_features",
        "match_features",
        "match_omics",
        "normalise_feature_names",
        "resolve_gene_symbols",
    ],
    "missingness": ["compute_missingness_offsets"],
    "preprocess": ["Preprocessing", "Scaler", "compute_f_scores", "standardise_table"],
    "simulate": ["NOISE_KINDS", "simulate_noise"],
    "splits": [
        "Split",
        "add_unlabelled",
        "can_split_by_study",
        "encode_groups",
        "make_folds",
        "make_grouped_folds",
        "make_inner_folds",
        "make_random_splits",
        "make_validation_mask",
        "require_class_sizes",
        "split_first_fold",
        "subsample_labels",
    ],
    "studies": ["count_studies", "get_studies", "log_counts", "split_studies"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_EXPORTS)
