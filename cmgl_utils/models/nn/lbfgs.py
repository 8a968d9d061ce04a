"""Minimise a function of a few small arrays within bounds, by L-BFGS-B."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor


def minimise_objective(
    evaluate: Callable[..., tuple[float, Sequence[np.ndarray]]],
    initial_values: Sequence[np.ndarray],
    bounds: Sequence[tuple[float, float]],
) -> list[np.ndarray]:
    """Minimise a function whose gradient is known.

    Args:
        evaluate: takes one float32 argument per array, and returns the loss and its gradients.
        initial_values: the arrays at which the search starts.
        bounds: for each array, the lower and upper bound of its elements.

    Returns:
        The arrays at the minimum.
    """
    sizes = [array.size for array in initial_values]
    ends = np.cumsum(sizes).tolist()

    def split_vector(vector: np.ndarray) -> list[np.ndarray]:
        pairs = zip(initial_values, ends, strict=True)
        return [vector[end - a.size : end].reshape(a.shape).astype(np.float32) for a, end in pairs]

    def evaluate_vector(vector: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradients = evaluate(*split_vector(vector))
        return float(loss), np.concatenate(gradients, axis=None, dtype=float)

    result = minimize(
        evaluate_vector,
        np.concatenate(initial_values, axis=None, dtype=float),
        jac=True,
        method="L-BFGS-B",
        bounds=np.repeat(bounds, sizes, axis=0),
        options={"maxiter": 100, "ftol": 1e-5},
    )
    return split_vector(result.x)


def minimise_loss(
    compute_loss: Callable[..., Tensor],
    initial_values: list[Tensor],
    bounds: list[tuple[float, float]],
) -> list[Tensor]:
    """Run `minimise_objective` on tensors, with the gradient of `compute_loss` from autograd."""

    def evaluate_loss(*arrays: np.ndarray) -> tuple[float, list[np.ndarray]]:
        tensors = [torch.from_numpy(array).requires_grad_() for array in arrays]
        loss = compute_loss(*tensors)
        gradients = torch.autograd.grad(loss, tensors, materialize_grads=True)
        return loss.item(), [gradient.numpy() for gradient in gradients]

    arrays = [tensor.detach().numpy() for tensor in initial_values]
    return list(map(torch.from_numpy, minimise_objective(evaluate_loss, arrays, bounds)))
