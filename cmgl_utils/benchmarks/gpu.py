"""Check every network on a GPU against the CPU, and time both."""

import time
from collections.abc import Iterator
from dataclasses import replace

import torch
from sklearn.base import clone

from cmgl_utils import CMGL, Cohort, cross_validate, load_cohort
from cmgl_utils.baselines.gcn import SimilarityGCN
from cmgl_utils.data.splits import split_first_fold
from cmgl_utils.exceptions import CmglError
from cmgl_utils.models.classifier import Classifier
from cmgl_utils.models.methods import list_methods, make_method
from cmgl_utils.models.nn.devices import resolve_device
from cmgl_utils.models.recipe import PLUS
from cmgl_utils.threads import get_thread_pools

EPOCH_CAP = 100
MAX_PROBABILITY_DIFFERENCE = 1e-3  # between the devices, with the same weights


def benchmark_gpu() -> Iterator[tuple[str, str, str]]:
    """Yield the task, data and result of each check.

    Raises:
        CmglError: there is no GPU, or a network's predictions depend on the device.
    """
    device_name = torch.cuda.get_device_name(resolve_device("cuda"))
    cohort = load_cohort("tcga-brca")
    training, test = split_first_fold(cohort, 0)
    models = {"cmgl-plus, with its network": CMGL(replace(PLUS, prior=False).capped(EPOCH_CAP))}
    models["cmgl-paper"] = make_method("cmgl-paper", EPOCH_CAP)
    for name in list_methods("deep"):
        models[name] = make_method(name, EPOCH_CAP).set_params(small=False)
    models["the similarity study's GCN"] = SimilarityGCN(epochs=EPOCH_CAP)
    data = f"{cohort.title}; {device_name}"
    for name, model in models.items():
        yield f"{name}, {EPOCH_CAP} epochs at most", data, compare_devices(model, training, test)
    for name in ("cmgl-paper", *list_methods("deep")):
        start = time.perf_counter()
        macro_f1 = cross_validate(cohort, name, seed=0, device="cuda")["macro_f1"].mean()
        seconds = time.perf_counter() - start
        yield f"Five folds of {name} on the GPU", data, f"{seconds:.0f} s, macro-F1 {macro_f1:.3f}"


def compare_devices(model: Classifier, training: Cohort, test: Cohort, device: str = "cuda") -> str:
    """Train a model on one CPU thread and on a GPU, and then move the GPU's weights to the CPU.

    Args:
        model: an unfitted model with a `device` parameter.
        training: the patients to train on.
        test: the labelled patients to predict.
        device: the GPU.

    Returns:
        Each device's training time and accuracy, and the largest difference in probability.

    Raises:
        CmglError: the same weights give different probabilities on the two devices.
    """
    clone(model).set_params(device=device).fit(training)  # loads the kernels
    results = []
    with get_thread_pools().limit(limits=1):
        for name in ("cpu", device):
            start = time.perf_counter()
            fitted = clone(model).set_params(device=name).fit(training)
            seconds = time.perf_counter() - start
            results.append(f"{name} {seconds:.1f} s, accuracy {fitted.score(test):.2f}")
    expected = fitted.predict_proba(test)
    fitted.network_.cpu()
    difference = (fitted.predict_proba(test) - expected).abs().max(axis=None)
    if not difference <= MAX_PROBABILITY_DIFFERENCE:
        raise CmglError(f"{model}: probabilities differ by {difference:.2g} between the devices.")
    return f"{'; '.join(results)}; probabilities differ by {difference:.0e}"
