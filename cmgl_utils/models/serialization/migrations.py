"""Upgrade the contents of an older model file, one format version at a time."""

from typing import Any

import numpy as np

from cmgl_utils.models.conformal import compute_cutoffs

# Version 2 stored these recipe fields for models that never read them.
_PAPER_FIELDS = "confidence width attention self_loops class_weight contrast_weight contrast_size"
_STAGE2_FIELDS = "hidden dropout graph measure ks smoothing schedule prior correction"
_UNUSED_FIELDS = {"plus": _PAPER_FIELDS, "portable": f"{_PAPER_FIELDS} {_STAGE2_FIELDS}"}


def migrate_contents(
    version: int, description: dict[str, Any], arrays: dict[str, np.ndarray]
) -> None:
    """Upgrade the `description` and `arrays` of a file from `version` to the latest, in place."""
    for upgrade in (_upgrade_version_1, _upgrade_version_2)[version - 1 :]:
        upgrade(description, arrays)


def _upgrade_version_1(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Version 1 had one layout for both models, no self-loops, and one cutoff for all classes."""
    recipe = description["recipe"]
    recipe["self_loops"], recipe["omics"] = False, recipe["omics"] or None
    description["kind"] = {"Learned": "paper", "Pooled": "plus-1"}[description["stage1"]]
    if description["kind"] == "paper":
        del recipe["prior"], recipe["correction"], arrays["network.blend"]
    else:
        recipe["components"] = recipe["stage1"].pop("components")
        recipe["members"] = description["members"]
    description |= {"panel": None, "about": {}}
    cutoffs = compute_cutoffs(arrays.pop("network.held_out"))
    arrays["network.cutoffs"] = np.tile(cutoffs, (len(description["classes"]), 1))
    arrays["network.sharpness"] = np.ones((), np.float32)
    # Version 1 treats any other value of `confidence` as "frozen".
    if recipe["confidence"] not in ("uniform", "joint"):
        recipe["confidence"] = "frozen"
    for index in range(len(description["features"])):
        arrays[f"scaler.{index}.completeness"] = np.ones(1)
        arrays[f"scaler.{index}.levels"] = np.empty(0)


def _upgrade_version_2(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Version 2 had no co-expression summary or baseline check, and no validation accuracy."""
    description["coexpression"], about = None, description["about"]
    description["outcome"] = {}
    description["corrections"], description["covariates"] = [], []
    arrays["network.external_cutoffs"] = arrays["network.cutoffs"].copy()
    arrays["network.covariate_weights"] = np.empty(0, np.float32)
    is_out_of_fold = description["kind"] != "paper" or description["panel"] or "folds" in about
    if not is_out_of_fold and "held-out accuracy" in about:
        about["validation accuracy"] = about.pop("held-out accuracy")
    for name in _UNUSED_FIELDS.get(description["kind"], "").split():
        description["recipe"].pop(name, None)
    if description["kind"] == "portable":
        description["recipe"]["stage1"] |= {"out_of_fold": True, "weighting": True}
        arrays["network.blend"] = arrays["network.blend"][:1]
        for key in [key for key in arrays if key.startswith(("network.student.", "network.deep."))]:
            del arrays[key]
        # Keep the residual check, and flag inverted profiles too. That is safe only if the means
        # vary more than the patients do: in copy number, ordinary profiles can be anticorrelated.
        limits = [
            0 if arrays[f"scaler.{i}.mean"].std() > arrays[f"scaler.{i}.scale"].mean() else -np.inf
            for i in range(len(description["features"]))
        ]
        arrays["network.baseline_weights"] = np.ones_like(arrays["network.centre"])
        arrays["network.baseline_limits"] = np.array(limits, np.float32)
        arrays["network.uses_residual"] = np.ones(len(limits), np.float32)
        arrays["network.axis_variances"] = np.zeros((len(limits), 1), np.float32)
