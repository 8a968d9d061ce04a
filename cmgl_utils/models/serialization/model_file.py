"""The model file: safetensors arrays with JSON metadata, read without pickle."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from cmgl_utils.data.covariates import CovariateEncoder
from cmgl_utils.data.inputs import InputPipeline
from cmgl_utils.data.preprocess import Scaler
from cmgl_utils.exceptions import ModelFileError, ParameterError
from cmgl_utils.files import write_atomically
from cmgl_utils.models.class_statistics import ClassStatistics
from cmgl_utils.models.coexpression import Coexpression
from cmgl_utils.models.network import Network
from cmgl_utils.models.registry import KINDS, get_network_class, get_recipe_kind
from cmgl_utils.models.serialization import schema
from cmgl_utils.models.serialization.corrections import export_corrections, import_corrections
from cmgl_utils.models.serialization.migrations import migrate_contents


@dataclass
class ModelContents:
    """The state of a fitted model."""

    network: Network
    inputs: InputPipeline
    classes: np.ndarray
    statistics: ClassStatistics | None
    about: dict[str, Any]
    random_state: int | None
    panel: int | None
    coexpression: dict[str, Coexpression] | None  # `None` before version 3
    covariates: CovariateEncoder
    # Of a survival or regression model: its class name, arguments and calibration, as JSON.
    outcome_state: dict[str, Any] = field(default_factory=dict)

    @property
    def class_name(self) -> str:
        """The name of the estimator class that saved the model."""
        return self.outcome_state.get("class", "CMGL")


def write_model(model: ModelContents, path: Path) -> None:
    """Write `model` to `path` atomically, in the current format version."""
    network = model.network
    arrays = {schema.to_stored_key(k): v.cpu().numpy() for k, v in network.state_dict().items()}
    for index, scaler in enumerate(model.inputs.scalers.values()):
        arrays |= _export_arrays(scaler, f"scaler.{index}", schema.SCALER_KEYS)
    if statistics := model.statistics:
        arrays[schema.CLASS_PROPORTIONS_KEY] = statistics.proportions
        for index, pair in enumerate(zip(statistics.means, statistics.variances, strict=True)):
            arrays[schema.CLASS_MOMENTS_KEY.format(index)] = np.stack(pair)
    coexpression_features: dict[str, list[str]] = {}
    for index, (omic, summary) in enumerate((model.coexpression or {}).items()):
        coexpression_features[omic] = summary.features.tolist()
        arrays |= _export_arrays(summary, f"coexpression.{index}", schema.COEXPRESSION_KEYS)
    corrections, correction_arrays = export_corrections(model.inputs.corrections)
    arrays = {key: np.asarray(a, order="C") for key, a in (arrays | correction_arrays).items()}
    description = json.dumps(
        {
            "kind": get_recipe_kind(network.recipe),
            "recipe": asdict(network.recipe),
            "random_state": None if model.random_state is None else int(model.random_state),
            "classes": model.classes.tolist(),
            "features": {omic: names.tolist() for omic, names in model.inputs.features.items()},
            "panel": model.panel and int(model.panel),
            "about": model.about,
            "corrections": corrections,
            "outcome": model.outcome_state,
            "covariates": model.covariates.to_json(),
            "coexpression": None if model.coexpression is None else coexpression_features,
        }
    )
    metadata = {"format": schema.FORMAT, "version": str(schema.VERSION), "model": description}
    with write_atomically(path) as temporary:
        save_file(arrays, temporary, metadata | {"sha256": _compute_checksum(description, arrays)})


def read_model(path: Path, class_name: str | None = "CMGL") -> ModelContents:
    """Return the model at `path`, upgraded to the current format.

    Raises:
        ModelFileError: if the file is unreadable, or `class_name` is set and did not save it.
    """
    if not path.is_file():
        raise ModelFileError(f"There is no model file at {path}.")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != schema.FORMAT:
                raise ModelFileError(f"{path.name} is a safetensors file, but not a CMGL model.")
            if metadata.get("version") not in [str(n + 1) for n in range(schema.VERSION)]:
                raise ModelFileError(
                    f"{path.name} has format version {metadata.get('version')}, newer than the "
                    f"version {schema.VERSION} that this release reads. Upgrade the package."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ModelFileError(
            f"{path.name} is truncated, or is not a CMGL model ({error})."
        ) from error
    if _compute_checksum(metadata.get("model", ""), arrays) != metadata.get("sha256"):
        raise ModelFileError(f"{path.name} is damaged: its checksum is wrong. Use another copy.")
    try:
        description = json.loads(metadata["model"])
        migrate_contents(int(metadata["version"]), description, arrays)
        contents = _rebuild_model(description, arrays)
    except (KeyError, TypeError, RuntimeError, ParameterError) as error:
        raise ModelFileError(f"{path.name} is not a complete CMGL model ({error}).") from error
    if class_name not in (None, actual := contents.class_name):
        raise ModelFileError(f"{path.name} holds a {actual} model. Open it with {actual}.load.")
    return contents


def _compute_checksum(description: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _export_arrays(source: object, prefix: str, keys: dict[str, str]) -> dict[str, np.ndarray]:
    return {f"{prefix}.{key}": getattr(source, attribute) for key, attribute in keys.items()}


def _import_arrays(arrays: dict[str, Any], prefix: str, keys: dict[str, str]) -> dict[str, Any]:
    return {attribute: arrays[f"{prefix}.{key}"] for key, attribute in keys.items()}


def _rebuild_model(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> ModelContents:
    recipe = KINDS[description["kind"]][0](**description["recipe"])
    classes = pd.Series(description["classes"]).to_numpy()
    features = {
        omic: pd.Index(names, dtype=object) for omic, names in description["features"].items()
    }
    scalers = {
        omic: Scaler(
            recipe.preprocessing, **_import_arrays(arrays, f"scaler.{i}", schema.SCALER_KEYS)
        )
        for i, omic in enumerate(features)
    }
    state = {
        schema.to_attribute(name): torch.from_numpy(array)
        for name, array in arrays.items()
        if name.startswith("network.")
    }
    with torch.device("meta"):  # shapes only: the file supplies the values
        dims = {omic: len(scaler.feature_indices) for omic, scaler in scalers.items()}
        network = get_network_class(recipe)(recipe, dims, len(classes))
    for name, _ in list(network.named_buffers()):  # their shapes depend on the training data
        module_name, _, attribute = name.rpartition(".")
        setattr(network.get_submodule(module_name), attribute, state[name])
    network.load_state_dict(state, assign=True)
    network.eval().requires_grad_(False)
    statistics = None
    if schema.CLASS_PROPORTIONS_KEY in arrays:
        moments = (arrays[schema.CLASS_MOMENTS_KEY.format(index)] for index in range(len(dims)))
        means, variances = zip(*moments, strict=True)
        statistics = ClassStatistics(arrays[schema.CLASS_PROPORTIONS_KEY], [*means], [*variances])
    about, random_state, panel = (description[name] for name in ("about", "random_state", "panel"))
    coexpression = None
    if description["coexpression"] is not None:
        coexpression = {
            omic: Coexpression(
                pd.Index(names, dtype=object),
                **_import_arrays(arrays, f"coexpression.{index}", schema.COEXPRESSION_KEYS),
            )
            for index, (omic, names) in enumerate(description["coexpression"].items())
        }
    inputs = InputPipeline(
        features, scalers, import_corrections(description["corrections"], arrays)
    )
    covariates = CovariateEncoder.from_json(description["covariates"])
    return ModelContents(
        *(network, inputs, classes, statistics, about, random_state, panel, coexpression),
        *(covariates, description["outcome"]),
    )
