"""Open a model file of any class."""

from pathlib import Path

from cmgl_utils.models.cmgl import CMGL
from cmgl_utils.models.outcomes.multi_omics import MultiOmicsCox, MultiOmicsRegressor
from cmgl_utils.models.serialization.model_file import read_model

_CLASSES: dict[str, type[MultiOmicsCox | MultiOmicsRegressor]] = {
    "MultiOmicsCox": MultiOmicsCox,
    "MultiOmicsRegressor": MultiOmicsRegressor,
}


def load_model(
    path: str | Path, device: str = "auto"
) -> CMGL | MultiOmicsCox | MultiOmicsRegressor:
    """Read a model file, whichever class saved it.

    Args:
        path: a file that `save` wrote.
        device: the device of a `CMGL` model. The others run on the CPU.

    Returns:
        The fitted model.
    """
    model_class = _CLASSES.get(read_model(Path(path), class_name=None).class_name)
    return CMGL.load(path, device) if model_class is None else model_class.load(path)
