import pytest
import torch

from cmgl_utils.models.nn.training import GENERATOR, train_network
from cmgl_utils.models.recipe import Schedule


def train_single_weight(schedule, best_weight):
    """Train under a constant gradient, so that each Adam step adds the learning rate."""
    network = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(network.weight)

    def compute_score():
        return -abs(network.weight.item() - best_weight)

    history = train_network(network, lambda _: -network.weight.sum(), schedule, 0, compute_score)
    return network, history


def test_early_stopping_restores_best_epoch():
    network, history = train_single_weight(Schedule(100, 1.0, patience=4), best_weight=7)
    assert len(history) == 11
    assert network.weight.item() == pytest.approx(7, abs=1e-3)
    assert not network.training


def test_learning_rate_halves_on_plateau():
    _, history = train_single_weight(Schedule(8, 1.0, plateau=2), best_weight=1)
    steps = -history["loss"].diff().dropna()
    assert steps.tolist() == pytest.approx([1, 1, 1, 1, 0.5, 0.5, 0.5], abs=1e-3)


def test_interrupt_restores_generator_and_denormals():
    def raise_interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_network(torch.nn.Linear(1, 1), raise_interrupt, Schedule(3, 1.0), 0)
    assert GENERATOR.get() is None
    assert torch.tensor(1e-30) * 1e-10 > 0
