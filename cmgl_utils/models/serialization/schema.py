"""The table of a model file's array keys. A rename in Python changes only the right-hand sides.

`#` stands for an index. A key that names a PyTorch layer also covers that layer's parameters.
"""

import re
from collections.abc import Mapping

FORMAT, VERSION = "cmgl-model", 3

# `scaler.#.KEY`, for each omic: attributes of `Scaler`.
SCALER_KEYS = {
    "depth": "mean_log_counts",
    "quantiles": "quantiles",
    "levels": "feature_ranks",
    "donors": "donor_profiles",
    "kept": "feature_indices",
    "mean": "mean",
    "scale": "scale",
    "extremes": "unit_range_bounds",
    "limits": "profile_limits",
    "completeness": "observed_fraction",
}
# `coexpression.#.KEY`, for each omic that has a tissue check: attributes of `Coexpression`.
COEXPRESSION_KEYS = {
    "proportions": "proportions",
    "means": "means",
    "variances": "variances",
    "loadings": "loadings",
    "reliability": "reliability",
    "skewness": "skewness",
}
# The class proportions, and for each omic the stacked class means and variances.
CLASS_PROPORTIONS_KEY, CLASS_MOMENTS_KEY = "subtypes.shares", "subtypes.{}"
# `network.KEY`: entries of the network's state dictionary.
NETWORK_KEYS = {
    # Every recipe.
    "cutoffs": "cutoffs",
    "external_cutoffs": "external_cutoffs",
    "covariate_weights": "covariate_weights",
    "sharpness": "inverse_temperature",
    # CMGL+ and the portable recipe.
    "blend": "blend",
    "stage1.base": "stage1.base",
    "stage1.bias": "stage1.bias",
    "stage1.mixing": "stage1.mixing",
    "stage1.redundancy": "stage1.redundancy",
    "stage1.views.#.axes": "stage1.views.#.axes",
    "stage1.views.#.offsets": "stage1.views.#.offsets",
    "stage1.views.#.spread": "stage1.views.#.rms_norm",
    "stage1.views.#.typical": "stage1.views.#.trust_curve",
    "stage1.views.#.weights": "stage1.views.#.weights",
    "novelty.centre": "novelty.centre",
    "novelty.correlation": "novelty.correlation",
    "novelty.emphasis": "novelty.omic_weights",
    "novelty.limit": "novelty.limit",
    "novelty.spread": "novelty.residual_sd",
    "swaps.limit": "swaps.limit",
    "swaps.pairs.#.first": "swaps.pairs.#.first_axes",
    "swaps.pairs.#.line": "swaps.pairs.#.slope_and_midpoint",
    "swaps.pairs.#.second": "swaps.pairs.#.second_axes",
    # CMGL+.
    "deep.bias": "mlp.hidden_bias",
    "deep.first": "mlp.hidden_weights",
    "deep.offsets": "mlp.output_bias",
    "deep.second": "mlp.output_weights",
    "student.emphasis": "self_training.feature_scales",
    "student.offsets": "self_training.offsets",
    "student.weights": "self_training.weights",
    # The portable recipe.
    "axis_variances": "axis_variances",
    "baseline_limits": "baseline_limits",
    "baseline_weights": "baseline_weights",
    "centre": "centre",
    "uses_residual": "uses_residual",
    # The paper recipe. CMGL+ of version 1 has the same Stage 2.
    "stage1.heads": "stage1.heads",
    "stage1.quality": "stage1.quality",
    "stage1.temperature": "stage1.temperature",
    "gammas": "gammas",
    "profile_dims": "profile_dims",
    "profiles": "profiles",
    "usable": "usable",
    "members.#.after": "members.#.post_conv2",
    "members.#.between": "members.#.post_conv1",
    "members.#.edges": "members.#.edges",
    "members.#.first": "members.#.conv1",
    "members.#.fuse.attention.output": "members.#.fuse.attention.output",
    "members.#.fuse.attention.project": "members.#.fuse.attention.projection",
    "members.#.fuse.encoders": "members.#.fuse.encoders",
    "members.#.fuse.feed_forward": "members.#.fuse.feed_forward",
    "members.#.fuse.gate": "members.#.fuse.gate",
    "members.#.fuse.identity": "members.#.fuse.omic_embedding",
    "members.#.fuse.norms": "members.#.fuse.norms",
    "members.#.head": "members.#.head",
    "members.#.k": "members.#.k",
    "members.#.residual": "members.#.residual",
    "members.#.second": "members.#.conv2",
    "members.#.states": "members.#.states",
}


def to_stored_key(attribute: str) -> str:
    """Return the key under which the state dictionary's entry `attribute` is stored."""
    return "network." + _translate_key(attribute, {v: k for k, v in NETWORK_KEYS.items()})


def to_attribute(key: str) -> str:
    """Return the entry of the state dictionary that is stored under `key`."""
    return _translate_key(key.removeprefix("network."), NETWORK_KEYS)


def _translate_key(name: str, table: Mapping[str, str]) -> str:
    for source, target in table.items():
        if match := re.match(re.escape(source).replace(r"\#", r"(\d+)") + r"\b", name):
            return target.replace("#", "".join(match.groups())) + name[match.end() :]
    raise KeyError(f"{name} is not in NETWORK_KEYS")
