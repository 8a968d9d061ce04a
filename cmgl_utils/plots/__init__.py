"""Each function takes a tidy table and returns a figure."""

import lazy_loader

_EXPORTS = {
    "charts": [
        "plot_call_probabilities",
        "plot_categories",
        "plot_curves",
        "plot_differences",
        "plot_heatmaps",
        "plot_radar",
        "plot_scatter",
    ],
    "edge_rules": ["plot_edge_rules"],
    "enrichment_bars": ["plot_enrichment"],
    "expression": ["plot_patient_heatmap", "plot_running_scores", "plot_volcano"],
    "features": ["plot_attributions", "plot_frequencies"],
    "forest": ["plot_forest"],
    "method_ranking": ["plot_method_ranking"],
    "model_stages": [
        "plot_architecture",
        "plot_confidence",
        "plot_dirichlet",
        "plot_graphs",
        "plot_trust",
    ],
    "outcomes": ["plot_predicted_values", "plot_survival_calibration"],
    "survival_curves": ["plot_hazard_ratios", "plot_kaplan_meier"],
    "theme": ["format_label"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_EXPORTS)
