import numpy as np
import pytest
import torch
from scipy import stats

from pplightning.inference import Block, Engine, Observation, State
from pplightning.inference.deformations.images import ImageWarp
from pplightning.inference.deformations.sequences import ChannelMap, TimeWarp
from pplightning.inference.likelihoods import CorrelatedGaussian, Gaussian
from pplightning.inference.priors import Normal
from pplightning.inference.solvers import GaussNewton
from pplightning.inference.starts import Bank
from pplightning.methods.fewshot.template import Exemplars, aligner

T = torch.linspace(0, 1, 80)
WAVES = torch.stack([torch.sin(6 * T), torch.cos(9 * T) * T])[None]
_GRID = torch.linspace(-1, 1, 14)
BLOBS = torch.stack(
    [(-((_GRID - x) ** 2 + (_GRID[:, None] - y) ** 2) * 5).exp() for x, y in ((0, 0.2), (-0.3, 0))]
)[None]


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def deformed(part, example, theta):
    return part.deform(example[None], State.of(**{part.block: theta[None, None]}))[0]


def solver(example, part, variance, steps):
    blocks = {part.block: Block(Normal(), GaussNewton())}
    return Engine(Exemplars(example), Gaussian(variance), blocks, steps, deformations=[part])


@pytest.mark.parametrize(
    ("part", "example"), [(TimeWarp(), WAVES), (ChannelMap(), WAVES), (ImageWarp(), BLOBS)]
)
def test_zero_changes_nothing_and_a_known_deformation_is_found(part, example):
    size = part.size(example.shape[1:])
    torch.testing.assert_close(deformed(part, example, torch.zeros(size)), example)
    x = deformed(part, example, 0.6 * normal(size))
    belief = solver(example, part, 1e-4, 8).explain(Observation(x))
    assert belief.error.norm() < 0.05 * (x - example).norm()


def test_the_time_warp_is_interpolation_at_the_stated_times():
    theta = torch.tensor([0.3, -0.5, 0.4])
    times = T + 0.09 * sum(
        v * torch.cos(torch.pi * k * T) / max(k, 1) ** 0.5 for k, v in enumerate(theta)
    )
    expected = [np.interp(times, T, channel) for channel in WAVES[0]]
    np.testing.assert_allclose(deformed(TimeWarp(), WAVES, theta)[0], expected, atol=1e-5)


def test_gauss_newton_reaches_the_mode_of_a_linear_deformation_in_one_step():
    x = WAVES + 0.3 * normal(1, 2, 80)
    found = solver(WAVES, ChannelMap(0.1), 0.5, 1).solve(Observation(x)).state.latents["channels"]
    design = 0.1 * WAVES[0].T
    mode = torch.linalg.solve(
        design.T @ design / 0.5 + torch.eye(2), design.T @ (x - WAVES)[0].T / 0.5
    )
    torch.testing.assert_close(found.view(2, 2), mode.T)


def test_correlated_noise_marginalises_what_is_unobserved():
    root = normal(6, 6).double()
    covariance, x = root @ root.T + torch.eye(6), normal(2, 2, 3, seed=1).double()
    mask = torch.tensor([[True] * 6, [True, False, True, True, False, True]])
    observed = Observation(x, mask.view(2, 2, 3))
    energy = CorrelatedGaussian(covariance).energy(torch.zeros_like(x)[:, None], None, observed)
    for found, values, seen in zip(energy, x.flatten(1), mask, strict=True):
        marginal = stats.multivariate_normal(cov=covariance[seen][:, seen])
        expected = marginal.logpdf(0 * values[seen]) - marginal.logpdf(values[seen])
        assert found.item() == pytest.approx(expected * 6 / seen.sum().item())


@pytest.mark.parametrize("masked", [False, True])
def test_the_bank_finds_what_trying_every_draw_finds(masked):
    examples, part = torch.cat([WAVES, WAVES.flip(1), -WAVES]), TimeWarp()
    likelihood = CorrelatedGaussian(torch.eye(160) + 0.2)
    objective = aligner(examples, likelihood, [part]).objective
    observed = Observation(
        normal(4, 2, 80) + WAVES, normal(4, 2, 80, seed=1) > -1 if masked else None
    )
    hypotheses = torch.arange(3).expand(4, -1)
    tried = torch.stack(
        [
            objective(State(hypotheses, {"warp": theta.expand(4, 3, -1)}), observed)
            for theta in part.draws(9, examples.shape[1:], torch.Generator().manual_seed(0))
        ]
    ).amin(0)
    torch.testing.assert_close(Bank(9).match(objective, observed)[0], tried, rtol=1e-4, atol=0)
    kept = objective(Bank(9, keep=2)(objective, observed), observed)
    torch.testing.assert_close(kept, tried.sort(1).values[:, :2], rtol=1e-4, atol=0)
