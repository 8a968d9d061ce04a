"""Run the chapters, and build the book from them."""

import lazy_loader

_EXPORTS = {
    "chapter": ["Chapter"],
    "commands": ["format_command", "suggest_harmonisation"],
    "sections.audit": ["AUDIT_TOPICS", "show_audit"],
    "sections.calls": ["order_by_doubt", "tabulate_calls", "tabulate_overlap"],
    "sections.discovery": ["load_studies", "show_training_command"],
    "sections.features": [
        "show_batch_pca",
        "show_differential_expression",
        "show_marker_heatmap",
        "show_patient_heatmap",
    ],
    "sections.outcomes": [
        "collect_held_out",
        "show_calibration",
        "show_outcome_patients",
        "show_outcome_validation",
        "show_risk_groups",
        "tabulate_outcome_predictions",
    ],
    "sections.provenance": ["get_recipe_name", "is_training_cohort"],
    "sections.suite": ["get_task_names", "make_tasks", "show_claim"],
    "sections.studies": ["show_study_agreement"],
    "sections.survival": ["show_survival"],
    "sections.tissue": ["inspect_or_reject", "propagate_mismatch", "show_harmonisation"],
    "sections.validation": ["show_agreement", "warn_rare_classes"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_EXPORTS)
