"""Store a model's batch corrections. They hold a row per level, and none per patient."""

from typing import Any

import numpy as np

from cmgl_utils.data.batch_correction import BatchCorrection

# `correction.#.KEY`, for each correction of each omic: attributes of `BatchCorrection`.
CORRECTION_KEYS = ("slopes", "intercepts", "mean", "scale", "mean_log_counts")

type Corrections = dict[str, list[BatchCorrection]]


def export_corrections(corrections: Corrections) -> tuple[list[dict], dict[str, np.ndarray]]:
    """Return the JSON description of `corrections`, and their arrays."""
    description: list[dict] = []
    arrays: dict[str, np.ndarray] = {}
    for omic, steps in corrections.items():
        for step in steps:
            prefix = f"correction.{len(description)}"
            arrays |= {f"{prefix}.{key}": getattr(step, key) for key in CORRECTION_KEYS}
            description.append({"omic": omic, "columns": step.columns, "levels": step.levels})
    return description, arrays


def import_corrections(description: list[dict], arrays: dict[str, Any]) -> Corrections:
    """Return the corrections whose `export_corrections` is `description` and `arrays`."""
    corrections: Corrections = {}
    for index, entry in enumerate(description):
        values = {key: arrays[f"correction.{index}.{key}"] for key in CORRECTION_KEYS}
        step = BatchCorrection(entry["columns"], entry["levels"], **values)
        corrections.setdefault(entry["omic"], []).append(step)
    return corrections
