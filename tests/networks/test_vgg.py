import pytest
import torch
from torch.nn import functional

from pplightning.networks.vgg import _Convolution


@pytest.mark.parametrize("size", [(1, 1), (1, 2), (2, 2), (2, 3)])
def test_a_convolution_of_a_tiny_map_and_its_gradients_are_torchs(size):
    layer = _Convolution(3, 5, 3, padding=1, bias=False).double()
    x = torch.randn(4, 3, *size, dtype=torch.double, requires_grad=True)
    results = [
        (y, *torch.autograd.grad(y.sin().sum(), (x, layer.weight)))
        for y in (layer(x), functional.conv2d(x, layer.weight, padding=1))
    ]
    torch.testing.assert_close(*results)
