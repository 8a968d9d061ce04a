"""Feature attribution by integrated gradients, with the mean training profile as the baseline."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cmgl_utils.data.inputs import InputPipeline
from cmgl_utils.models.class_statistics import as_z_scores
from cmgl_utils.models.inspection import Inspection

_INTEGRATION_STEPS, _MAX_BATCH_VALUES = 12, 4_000_000


def explain_calls(inputs: InputPipeline, result: Inspection, by: str, top: int) -> pd.DataFrame:
    """Return the `top` features of each prediction in `result`, by descending attribution.

    `inputs` is the model's preprocessing. `CMGL.explain` describes `by` and the columns.
    """
    scalers, rows = inputs.scalers.values(), np.flatnonzero(result.called)
    pairs = zip(scalers, result.data.x, strict=True)
    values = np.hstack([as_z_scores(scaler, x[rows]) for scaler, x in pairs])
    attributions, batch_size = np.empty_like(values), max(1, _MAX_BATCH_VALUES // values.shape[1])
    mean_profiles = [result.network.to_tensor(scaler.get_mean_profile()) for scaler in scalers]
    for start in range(0, len(rows), batch_size):
        batch = slice(start, start + batch_size)
        attributions[batch] = _compute_attributions(result, mean_profiles, rows[batch])
    calls = result.subtypes.iloc[rows].infer_objects().reset_index()
    if by == "subtype":
        members = pd.get_dummies(calls["subtype"], dtype=np.float32)
        weights = (members / members.sum()).to_numpy(np.float32).T
        attributions, values = weights @ attributions, weights @ values
        calls = pd.DataFrame({"subtype": members.columns})
    names = pd.concat(
        pd.DataFrame({"omic": omic, "feature": inputs.features[omic][scaler.feature_indices]})
        for omic, scaler in inputs.scalers.items()
    )
    columns = torch.from_numpy(attributions).topk(min(top, len(names))).indices.numpy()
    row, rank = np.indices(columns.shape).reshape(2, -1)
    table = calls.iloc[row].assign(
        rank=rank + 1,
        **{column: names[column].to_numpy()[columns.ravel()] for column in ("omic", "feature")},
        attribution=attributions[row, columns.ravel()],
        z=values[row, columns.ravel()],
    )
    return table[table["attribution"] > 0].reset_index(drop=True)


def _compute_attributions(
    result: Inspection, mean_profiles: list[Tensor], rows: np.ndarray
) -> np.ndarray:
    """Return `rows` × the features of all omics, with neighbours and omic weights held fixed."""
    network = result.network
    x, present = network.to_tensors(result.data[rows])
    predicted = result.output.logits[rows].argmax(1, keepdim=True)

    def compute_margin(*omics: Tensor) -> Tensor:
        logits = network.inverse_temperature * network.recompute_logits(
            [*omics], present, result.output, rows
        )
        return logits.gather(1, predicted).squeeze(1) - logits.mean(1)

    points, baselines = tuple(omic.requires_grad_() for omic in x), [a[None] for a in mean_profiles]
    if network.is_linear:  # the gradient is constant along the path
        gradients = torch.autograd.grad(compute_margin(*points).sum(), points)
        parts = [(p - b) * g for p, b, g in zip(points, baselines, gradients, strict=True)]
    else:
        from captum.attr import IntegratedGradients  # slow to import

        parts = IntegratedGradients(compute_margin).attribute(
            points, tuple(baselines), n_steps=_INTEGRATION_STEPS, internal_batch_size=len(rows)
        )
    return torch.cat(parts, 1).detach().float().cpu().numpy()
