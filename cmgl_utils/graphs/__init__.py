"""Patient graphs. Entry (i, j) of a graph is an edge that carries a message from j to i."""

import lazy_loader

_EXPORTS = {
    "describe": ["describe_graph"],
    "discovery": ["discover_in_detail"],
    "grouping": ["Mixture", "build_graph", "cluster_embedding", "cluster_profiles", "embed_graph"],
    "measures": ["FAMILIES", "MEASURES", "Measure"],
    "profiles": ["MAX_COMPONENTS", "MAX_FEATURES", "Profiles", "find_batch_effects"],
    "replication": ["NULL_SAMPLE_COUNT", "assess_replication"],
    "separation": ["compute_moment_statistics"],
    "stability": ["MIN_STABILITY", "SUBSAMPLE_COUNT", "select_group_count", "compute_stability"],
    "weighted": ["OmicGraph"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_EXPORTS)
