"""Experiments, their metrics and statistics, and the audit of a cohort."""

import lazy_loader

_EXPORTS = {
    "agreement": ["check_coverage", "format_calls", "map_labels_to_classes", "measure_agreement"],
    "confidence": ["MIN_CONFIDENCE_AUC", "compute_confidence_auc", "predict_per_omic"],
    "confounding": ["make_strata", "measure_confounding"],
    "cross_validation": ["make_fits"],
    "leads": ["MIN_USEFUL_GAIN", "evaluate_lead"],
    "meta_analysis": ["compare_across_tasks", "pool_estimates"],
    "metrics": [
        "METRICS",
        "compute_calibration_error",
        "compute_classification_metrics",
        "compute_reliability_curve",
        "count_confusion",
        "summarise_classes",
    ],
    "omic_value": ["measure_each_omic", "measure_omic_value", "pair_with_reference"],
    "published_scores": ["join_published_scores", "load_published_scores"],
    "runner": ["Fit", "run_fits"],
    "signal": ["run_signal_test"],
    "statistics": [
        "ALPHA",
        "average_cohorts",
        "compare_methods",
        "run_corrected_t_test",
        "summarise_scores",
    ],
    "study_agreement": ["score_study"],
    "tasks": ["drop_overlapping_tasks", "select_complete_patients"],
    "worker": ["prepare_test_cohort"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_EXPORTS)
