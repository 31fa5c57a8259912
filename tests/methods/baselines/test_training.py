import pytest
import torch

from pplightning.methods.baselines.training import scale_at
from pplightning.networks.vgg import VGG16
from pplightning.training.optimizer import Optimizer, orthogonalised
from tests.commands import QUIET, SUPERVISED, train


def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values():
    torch.manual_seed(0)
    matrix = torch.randn(8, 30) * torch.logspace(0, -1, 8)[:, None]
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    inner = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(inner, inner.diag().diag(), atol=1e-4, rtol=0)
    assert inner.diag().min() > 0.6 and inner.diag().max() < 1.25


def test_muon_moves_the_inner_filters_and_leaves_the_rest_to_adamw():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in ((8, 3, 3, 3), (8, 8, 3, 3), (4, 8), (4,))]

    def stepped(muon):
        parameters = [torch.nn.Parameter(value.clone()) for value in start]
        for parameter in parameters:
            parameter.grad = parameter.detach().sin()
        Optimizer(0.01, 0.1, muon=muon).on(parameters, torch.float32).step()
        return parameters

    plain, mixed = stepped(0), stepped(0.1)
    assert [torch.equal(a, b) for a, b in zip(plain, mixed, strict=True)] == [1, 0, 1, 1]
    step = orthogonalised(start[1].sin().flatten(1)).view(8, 8, 3, 3)
    torch.testing.assert_close(mixed[1], start[1] * 8**0.5 / start[1].norm() - 0.1 * step)


@pytest.mark.parametrize(
    ("epochs", "expected"), [(6, [0.5, 0.5, 0.75, 0.75, 1, 1]), (2, [0.75, 1]), (1, [1])]
)
def test_training_always_ends_at_the_last_scale(epochs, expected):
    assert [scale_at([0.5, 0.75, 1], epoch, epochs) for epoch in range(epochs)] == expected


def test_vgg16_gives_its_head_as_many_features_of_a_shrunken_image():
    network = VGG16((1, 64, 40)).eval()
    assert network(torch.rand(1, 1, 32, 20)).shape == (1, network.width) == (1, 512 * 2 * 2)


def test_only_vgg16_takes_scales(tmp_path):
    train(tmp_path / "run", *SUPERVISED, *QUIET, "+model.scales=[0.5]").fails("model.scales=[1]")


def test_adams_first_step_on_a_bias_is_larger_by_the_factor():
    layer = torch.nn.Linear(2, 2)
    before = [parameter.detach().clone() for parameter in layer.parameters()]
    optimizer = Optimizer(rate=0.01, bias_factor=12).on(list(layer.parameters()), torch.float32)
    layer(torch.ones(1, 2)).sum().backward()
    optimizer.step()
    for old, new, step in zip(before, layer.parameters(), (0.01, 0.12), strict=True):
        torch.testing.assert_close(old - new, torch.full_like(old, step))
