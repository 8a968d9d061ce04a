"""The registry of the methods that `cross_validate` accepts by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from cmgl_utils.baselines import classical
from cmgl_utils.baselines.gcn import MOGONET
from cmgl_utils.baselines.html import HTML
from cmgl_utils.baselines.mocapsnet import MOCapsNet
from cmgl_utils.exceptions import ParameterError
from cmgl_utils.models.classifier import Classifier
from cmgl_utils.models.cmgl import CMGL
from cmgl_utils.models.nn.device_names import validate_device
from cmgl_utils.models.recipe import PAPER, PLUS

Family = Literal["cmgl", "deep", "simple", "floor"]


@dataclass(frozen=True)
class Method:
    """An entry of `METHODS`.

    Attributes:
        family: chapter 4 compares every family except `"floor"`, the trivial baseline.
        factory: takes an epoch cap or `None`, and returns an unfitted estimator.
        epoch_scale: the multiplier of a budget's epoch cap, for a method with many cheap epochs.
        approximate: the method only approximates its authors' model, which its title states.
    """

    family: Family
    factory: Callable[[int | None], Classifier]
    epoch_scale: int = 1
    approximate: bool = False

    def title(self, name: str) -> str:
        """Return the display title of the method registered as `name`."""
        return f"{name} (approximation)" if self.approximate else name


def _make_mosgat(epochs: int | None) -> Classifier:
    from cmgl_utils.baselines.mosgat import MOSGAT  # torch-geometric is slow to import

    return MOSGAT(epochs)


METHODS = {
    "cmgl-plus": Method("cmgl", lambda epochs: CMGL(PLUS.capped(epochs)), epoch_scale=4),
    "cmgl-paper": Method("cmgl", lambda epochs: CMGL(PAPER.capped(epochs))),
    "mogonet": Method("deep", MOGONET, epoch_scale=4),
    "mosgat": Method("deep", _make_mosgat, epoch_scale=4),
    "html": Method("deep", HTML),
    "mocapsnet": Method("deep", MOCapsNet, approximate=True),
    "logistic": Method("simple", lambda _: classical.Logistic()),
    "stacked": Method("simple", lambda _: classical.Stacked()),
    "svm": Method("simple", lambda _: classical.SVM()),
    "random-forest": Method("simple", lambda _: classical.RandomForest()),
    "xgboost": Method("simple", lambda _: classical.XGBoost()),
    "majority": Method("floor", lambda _: classical.Majority()),
}


def make_method(name: str, epochs: int | None = None, device: str = "auto") -> Classifier:
    """Create a registered method.

    Args:
        name: a key of `METHODS`.
        epochs: the epoch cap of a neural method. A capped fit is only a trial, so a deep baseline
            then also gets a small architecture.
        device: `"cpu"`, `"cuda"` or `"auto"`.

    Returns:
        An unfitted estimator.
    """
    if name not in METHODS:
        raise ParameterError(f"Unknown method {name!r}: choose from {', '.join(METHODS)}.")
    validate_device(device)  # even for a method that does not use it
    model = METHODS[name].factory(epochs)
    options = {"device": device, "small": epochs is not None}
    return model.set_params(**{k: v for k, v in options.items() if k in model.get_params()})


def list_methods(*families: Family) -> list[str]:
    """Return the names of the methods in `families`."""
    return [name for name, method in METHODS.items() if method.family in families]
