"""The convolutional decoder's fused kernel, against the decoder itself in float64."""

import copy

import pytest
import torch

import pplightning as pp
from pplightning.inference import Observation, State
from pplightning.networks.convolutional import ConvDecoder
from pplightning.networks.decoding import pairs
from pplightning.networks.decoding.autograd import FusedDecoder
from tests.networks.test_lstm import two_threads  # noqa: F401


def problem(shape=(3, 9, 12), latent=5, samples=11, hypotheses=1):
    torch.manual_seed(0)
    decoder = ConvDecoder(shape, latent).requires_grad_(False)
    return decoder, 5 * torch.randn(samples, hypotheses, latent), torch.rand(samples, *shape)


def with_gradient(errors_of, code):
    """Each hypothesis counts differently, so that the gradient shows what it was scaled by."""
    code = code.clone().requires_grad_()
    errors = errors_of(code)
    weighted = errors * torch.arange(1, 1 + errors.shape[1])
    return torch.cat([errors.detach()[..., None], *torch.autograd.grad(weighted.sum(), code)], -1)


def fused(decoder, code, target, mask=None):
    return with_gradient(lambda z: FusedDecoder(decoder).squared_error(z, target, mask), code)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [((1, 28, 28), 128, 2, 1), ((3, 9, 14), 33, 3, 4), ((5, 7, 2), 1, 9, 1), ((1, 1, 1), 2, 1, 2)],
)
def test_error_and_gradient_match_the_decoder(sizes, masked, monkeypatch):
    decoder, code, target = problem(*sizes)
    mask, exact = torch.rand_like(target) < 0.7, copy.deepcopy(decoder).double()

    def errors(z):
        squares = (exact(z.flatten(0, 1)).unflatten(0, z.shape[:2]) - target[:, None]).square()
        return (squares * mask[:, None] if masked else squares).sum((2, 3, 4))

    expected = with_gradient(errors, code.double())
    usual = fused(decoder, code, target, mask if masked else None)
    monkeypatch.setattr(pairs, "native", lambda: False)
    in_float32 = fused(decoder, code, target, mask if masked else None)
    torch.testing.assert_close(in_float32.double(), expected, atol=2e-6, rtol=1e-5)
    assert torch.equal(usual[..., 0], in_float32[..., 0])
    assert (usual - expected)[..., 1:].norm() <= 0.02 * expected[..., 1:].norm()


def test_a_sample_depends_neither_on_its_batch_nor_on_threads(two_threads):  # noqa: F811
    decoder, code, target = problem(samples=21)
    code[1], target[2] = torch.nan, torch.inf
    together = fused(decoder, code, target)
    assert not together[1:3, :, 0].isfinite().any()
    for n in (0, 3, 9, 20):
        assert torch.equal(fused(decoder, code[[n]], target[[n]]), together[[n]])


def test_a_decoder_that_is_learning_still_gets_its_gradient():
    vae, x = pp.VAE((1, 6, 6), 3).predictor, torch.rand(2, 1, 6, 6)
    state = State.of(code=torch.randn(2, 1, 3))
    learning = vae.squared_error(state, Observation(x))
    assert torch.autograd.grad(learning.sum(), vae.decoder.linear.bias)[0].any()
    frozen = vae.requires_grad_(False).squared_error(state, Observation(x))
    torch.testing.assert_close(frozen, learning)
