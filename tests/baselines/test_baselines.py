import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import csr_array
from sklearn.base import clone

from cmgl_utils.baselines.adjacency import Adjacency
from cmgl_utils.baselines.gcn import MOGONET, VCDN, SimilarityGCN
from cmgl_utils.baselines.html import HTML, combine_evidence, compute_contrastive_loss
from cmgl_utils.baselines.mosgat import MOSGAT, GraphAttention
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.models.methods import list_methods, make_method

BASELINES = {name: make_method(name, epochs=300) for name in list_methods("deep", "simple")}
BASELINES |= {"similarity": SimilarityGCN(), "no vcdn": SimilarityGCN(vcdn=False)}
SLOW_BASELINES = {*list_methods("deep"), "no vcdn"}


@pytest.mark.parametrize("name", BASELINES)
def test_baseline_predicts_independently_of_batch(name, parts):
    model, test = clone(BASELINES[name]), parts[1]
    if "epochs" in model.get_params():
        model.set_params(epochs=3)
    model.fit(parts[0].subset(parts[0].patients[:60]))
    single_rows = pd.concat(
        model.predict_proba(test.subset([patient])) for patient in test.patients[:4]
    )
    np.testing.assert_allclose(single_rows, model.predict_proba(test)[:4], atol=1e-5)


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] * (n in SLOW_BASELINES)) for n in BASELINES],
)
def test_baseline_learns(name, parts):
    assert clone(BASELINES[name]).fit(parts[0]).score(parts[1]) > (0.7 if name == "mosgat" else 0.8)


@pytest.mark.parametrize("name", ["mogonet", "mosgat", "html", "mocapsnet"])
@pytest.mark.parametrize(("omics", "classes"), [("a", 2), ("abcd", 32)])
def test_baseline_supports_one_omic_and_32_classes(name, omics, classes):
    cohort = simulate_cohort(96, dict.fromkeys(omics, 12), classes)
    probabilities = make_method(name, epochs=2).fit(cohort).predict_proba(cohort)
    assert probabilities.shape == (96, classes)
    assert np.isfinite(probabilities).all(axis=None)


def test_vcdn_computes_outer_product():
    vcdn = VCDN(2, 2, None)
    vcdn.layers = torch.nn.Identity()
    product = vcdn([torch.tensor([[1.0, 2.0]]), torch.tensor([[3.0, 5.0]])])
    assert product.tolist() == [[3, 5, 6, 10]]


def test_combine_evidence_matches_dempster_rule():
    evidence = torch.tensor([[[3.0, 1.0, 0.5]], [[0.2, 2.0, 1.0]]])
    (b1, b2), (u1, u2) = evidence / (evidence + 1).sum(2, True), 3 / (evidence + 1).sum(2, True)
    expected = 3 * (b1 * b2 + b1 * u2 + b2 * u1) / (u1 * u2)
    torch.testing.assert_close(combine_evidence(*evidence), expected)


def test_graph_attention_matches_torch_geometric():
    from torch_geometric.nn import GATConv

    graph = Adjacency(csr_array([[1.0, 1, 1], [1, 1, 0], [0, 0, 1]]), torch.device("cpu"))
    layer, reference, x = (
        GraphAttention(4, 5),
        GATConv(4, 5, add_self_loops=False),
        torch.randn(3, 4),
    )
    reference.lin.weight.data = layer.weight.weight.data
    reference.att_dst.data, reference.att_src.data = layer.score.weight.data[:, None, None]
    torch.testing.assert_close(
        layer(x, graph), reference(x, torch.stack([graph.sources, graph.targets]))
    )


def test_adjacency_matches_dense_product_and_gradients():
    dense = torch.tensor([[1.0, 2, 0, 0], [0, 3, 0, 0], [4, 5, 6, 0], [0, 7, 0, 0]])
    graph = Adjacency(csr_array(dense.numpy()), torch.device("cpu"))
    states = torch.randn(4, 3, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(graph(states), dense.double() @ states)
    assert torch.autograd.gradcheck(graph, (states, graph.weights.double().requires_grad_()))


def test_html_contrastive_loss_pairs_omics_of_different_patients():
    hidden = 3 * torch.randn(2, 3, 1000)  # omics × patients × units
    probabilities = hidden.softmax(2)
    pairs = [(a, b) for a in range(3) for b in range(3) if a != b]
    losses = torch.stack(
        [-(probabilities[:, a] @ probabilities[:, b].T + 1e-8).log() for a, b in pairs]
    )
    torch.testing.assert_close(compute_contrastive_loss(tuple(hidden)), losses.mean() / 9)


@pytest.mark.parametrize("name", ["mogonet", "mosgat", "html"])
def test_baseline_with_public_code_has_no_early_stopping(name):
    assert make_method(name).schedule.patience is None
    assert len(make_method(name, epochs=40).fit(simulate_cohort(40)).history_) == 40


def test_baselines_use_published_sizes_unless_epochs_are_capped():
    binary, multiclass = (simulate_cohort(60, {"mrna": 400}, classes) for classes in (2, 5))
    assert MOGONET(1).fit(binary).settings_ == (2, (200, 200, 100))
    assert MOGONET(1).fit(multiclass).settings_ == (10, (400, 400, 200))
    assert MOSGAT(1).fit(multiclass).network_.head.in_features == 200
    assert HTML(1).fit(multiclass).reference_.x[0].shape[1] == 400
    assert make_method("html", epochs=1).fit(multiclass).reference_.x[0].shape[1] == 300
    assert not any(make_method(name).small for name in list_methods("deep"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
@pytest.mark.parametrize("name", [*list_methods("deep"), "similarity"])
def test_baseline_learns_on_gpu(name, parts):
    model = clone(BASELINES[name]).set_params(device="cuda").fit(parts[0])
    assert next(model.network_.parameters()).is_cuda
    assert model.score(parts[1]) > 0.7


def test_mogonet_does_not_rescale_unit_range_input():
    cohort = simulate_cohort(40)
    unit_scaled = cohort.with_omics(cohort.omics | {"mrna": 0.5 + cohort.omics["mrna"] / 100})
    mrna, mirna = make_method("mogonet", 1).fit(unit_scaled).reference_.x
    np.testing.assert_allclose(mrna, unit_scaled.omics["mrna"], atol=1e-5)
    np.testing.assert_allclose([mirna.min(0), 1 - mirna.max(0)], 0, atol=1e-5)
