"""The training loop, with its random generator and its numerical precision."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import CosineAnnealingLR, ReduceLROnPlateau

from cmgl_utils.models.nn.devices import has_bfloat16
from cmgl_utils.models.nn.schedule import Schedule

# Each fit has a separate generator, so that fits in parallel threads are reproducible.
GENERATOR: ContextVar[torch.Generator | None] = ContextVar("generator", default=None)
_INITIALISATION_LOCK = threading.Lock()
_MIN_CLIP_NORM = 5.0


@contextmanager
def seed_initialisation(seed: int) -> Iterator[None]:
    """Initialise layers from `seed`, and restore PyTorch's global generator on exit."""
    with _INITIALISATION_LOCK, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def _enable_flush_to_zero() -> Iterator[None]:
    """Flush denormal numbers to zero. A converged network's gradients are denormal, and slow."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def train_network(
    network: nn.Module,
    compute_loss: Callable[[int], Tensor],
    schedule: Schedule,
    seed: int,
    validate: Callable[[], float] | None = None,
    parameter_groups: list[dict[str, Any]] | None = None,
) -> pd.DataFrame:
    """Train a network with Adam, and leave it in evaluation mode.

    Args:
        network: the module whose parameters are updated.
        compute_loss: returns the loss, given the epoch number, which starts at 1.
        schedule: the epoch count and the optimiser settings.
        seed: the seed of `GENERATOR` during training.
        validate: returns a validation score. The parameters with the highest score are restored.
        parameter_groups: Adam's parameter groups, for per-group learning rates.

    Returns:
        A row per epoch, with the columns `epoch`, `loss` and `validation`.
    """
    parameters = list(network.parameters())
    device = parameters[0].device
    optimiser = torch.optim.Adam(
        parameter_groups or parameters,
        schedule.rate,
        weight_decay=schedule.weight_decay,
        decoupled_weight_decay=schedule.decoupled,
        fused=True,
    )
    plateau = ReduceLROnPlateau(
        optimiser, "max" if validate else "min", 0.5, schedule.plateau or 0, min_lr=1e-6
    )
    cosine = CosineAnnealingLR(optimiser, schedule.period) if schedule.period else None
    autocast = torch.autocast(device.type, torch.bfloat16, schedule.mixed and has_bfloat16(device))
    losses: list[Tensor] = []
    scores = []
    gradient_norms: deque[Tensor] = deque(maxlen=10)
    best_score, best_epoch = -np.inf, 0
    best_parameters = [tensor.detach().clone() for tensor in parameters] if validate else []
    with GENERATOR.set(torch.Generator(device).manual_seed(seed)), _enable_flush_to_zero():
        network.train()
        for epoch in range(1, schedule.epochs + 1):
            optimiser.zero_grad()
            with autocast:
                loss = compute_loss(epoch)
            loss.backward()
            if schedule.clip:  # fused Adam divides the gradient by `grad_scale`
                divisor = _compute_clip_divisor(parameters, gradient_norms)
                optimiser.grad_scale = divisor  # type: ignore[attr-defined]
            optimiser.step()
            score = np.nan
            if validate and (epoch % schedule.every == 0 or epoch == schedule.epochs):
                network.eval()
                with torch.no_grad(), autocast:
                    score = validate()
                network.train()
                if score > best_score:
                    best_score, best_epoch = score, epoch
                    _copy_tensors(parameters, best_parameters)
            losses.append(loss.detach())  # `item()` here would synchronise with a GPU
            scores.append(score)
            if schedule.plateau:
                plateau.step(score if validate else loss.item())
            if cosine:
                cosine.step()
            if validate and schedule.patience and epoch - best_epoch >= schedule.patience:
                break
    if validate:
        _copy_tensors(best_parameters, parameters)
    network.eval().zero_grad()
    curves = {"loss": torch.stack(losses).tolist() if losses else [], "validation": scores}
    return pd.DataFrame({"epoch": np.arange(1, len(losses) + 1)} | curves)


def to_training_dtype(x: Tensor, schedule: Schedule) -> Tensor:
    """Return `x` in the training dtype of `schedule`, to avoid a conversion in every epoch."""
    return x.bfloat16() if schedule.mixed and has_bfloat16(x.device) else x


def _compute_clip_divisor(parameters: list[nn.Parameter], norms: deque[Tensor]) -> Tensor:
    """Return the divisor that clips the gradient, and append its norm to the recent `norms`.

    It reads no value from the device, so a GPU does not synchronise.
    """
    gradients = [p.grad.view(-1) for p in parameters if p.grad is not None]
    if gradients[0].is_cuda:
        norm = nn.utils.get_total_norm(gradients)  # one kernel; on a CPU, `dot` is faster
    else:
        norm = torch.stack([gradient.dot(gradient) for gradient in gradients]).sum().sqrt()
    max_norm: Tensor | float = _MIN_CLIP_NORM
    if len(norms) == norms.maxlen:
        deviation, mean = torch.std_mean(torch.stack([*norms]), correction=0)
        max_norm = (mean + 2 * deviation).clamp_min(_MIN_CLIP_NORM)
    norms.append(norm)
    return (norm / max_norm).clamp_min(1)


@torch.no_grad()
def _copy_tensors(sources: list, targets: list) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
