"""Characterise subtypes by markers, enrichment and survival, and audit the data."""

import lazy_loader

_EXPORTS = {
    "audit": [
        "UNLABELLED",
        "compute_components",
        "count_classes",
        "count_omic_patterns",
        "find_duplicates",
        "find_possible_swaps",
        "get_label_text",
        "measure_omic_agreement",
        "tabulate_components",
        "tabulate_shapes",
        "tabulate_swaps",
    ],
    "clinical_table": ["tabulate_clinical"],
    "embedding": ["compute_silhouette", "compute_tsne"],
    "enrichment": ["find_enriched_sets", "list_default_libraries", "score_gene_sets"],
    "gsea": ["compute_running_scores"],
    "markers": [
        "build_group_design",
        "compare_features",
        "compute_marker_means",
        "find_upregulated",
        "rank_by_effect_size",
        "score_signature",
        "select_gene_omic",
        "select_markers",
        "summarise_groups",
    ],
    "survival": [
        "SurvivalAnalysis",
        "analyse_endpoints",
        "compare_endpoints",
        "tabulate_added_value",
        "tabulate_by_endpoint",
    ],
    "symbols": ["label_features"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_EXPORTS)
