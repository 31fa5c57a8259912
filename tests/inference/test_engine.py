import math
import weakref

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch import nn

from pplightning import InputError
from pplightning.inference import (
    Block,
    ClosedForm,
    Deformation,
    Engine,
    Generator,
    Observation,
    State,
    Status,
)
from pplightning.inference.likelihoods import Gaussian
from pplightning.inference.priors import Flat, Normal, Simplex
from pplightning.inference.solvers import Adam, Euler
from pplightning.methods.thesis.vae import Autoencoder

VARIANCE = 0.5


class Linear(nn.Module, Generator):
    """x = W_h z, with one matrix a hypothesis."""

    def __init__(self, hypotheses=1):
        super().__init__()
        random = torch.Generator().manual_seed(0)
        self.weight = nn.Parameter(torch.randn(hypotheses, 6, 3, generator=random).double() / 2)

    def guess(self, observed):
        return State.of(code=observed.values.new_zeros(len(observed), len(self.weight), 3))

    def generate(self, state, observed):
        return (self.weight[state.hypotheses] @ state.latents["code"][..., None])[..., 0]

    def mode(self, x, mask=None):
        seen = torch.ones_like(x) if mask is None else mask.double()
        weight = self.weight.detach() * seen[:, None, :, None]
        precision = weight.mT @ weight / VARIANCE + torch.eye(3)
        return torch.linalg.solve(precision, weight.mT @ x[:, None, :, None] / VARIANCE)[..., 0]


class Offset(Deformation):
    block = "offset"

    def size(self, shape):
        return 1

    def deform(self, prediction, state):
        return prediction + state.latents["offset"]


class MeanError(ClosedForm):
    def solve(self, block, objective, state, observed, prediction):
        return state.latents[block] + observed.error(prediction).mean(2, keepdim=True)


def inputs(count, seed=1):
    return torch.randn(count, 6, generator=torch.Generator().manual_seed(seed)).double()


def engine(generator, solver=None, steps=30, **settings):
    blocks = {"code": Block(Normal(), solver or Adam(0.1))}
    return Engine(generator, Gaussian(VARIANCE), blocks, steps, **settings)


def small_vae():
    torch.manual_seed(0)
    return Autoencoder(
        {"part": "image_inputs", "shape": [1, 8, 8]},
        3,
        {"part": "conv_encoder"},
        {"part": "conv_decoder"},
        {"part": "gaussian", "variance": 0.05},
    ).double()


@pytest.mark.parametrize(
    "solver", [Euler(0.1), Euler(5), Adam(0.03), Adam(0.03, bias_correction=False)]
)
@pytest.mark.parametrize("masked", [False, True])
def test_every_solver_reaches_the_posterior_mode(solver, masked):
    generator, x = Linear(2), inputs(4)
    mask = inputs(4, seed=2) > -0.5 if masked else None
    belief = engine(generator, solver, steps=250).explain(Observation(x, mask))
    torch.testing.assert_close(belief.latents["code"], generator.mode(x, mask), atol=2e-3, rtol=0)


def test_free_energy_is_the_negative_log_joint():
    x, mask = inputs(1), torch.tensor([[True, True, False, True, False, True]])
    belief = engine(Linear()).explain(Observation(x, mask))
    likelihood = stats.norm(belief.prediction[0, 0], VARIANCE**0.5).logpdf(x[0])[mask[0]].sum()
    prior = -0.5 * belief.latents["code"].square().sum()
    assert belief.free_energy.item() == pytest.approx(-likelihood - prior.item())
    assert belief.precision[0, 0].tolist() == (mask[0] / VARIANCE).tolist()
    torch.testing.assert_close(belief.error[0, 0], (x - belief.prediction[:, 0])[0] * mask[0])


def test_the_thesis_update_matches_an_explicit_jacobian():
    vae, x = small_vae(), torch.rand(1, 1, 8, 8).double()
    code = vae.posterior(x)[0].detach()
    for _ in range(3):
        jacobian = torch.autograd.functional.jacobian(vae.decoder, code).reshape(64, 3)
        error = (x - vae.decoder(code)).detach().flatten()
        code = code + 0.07 * jacobian.T @ error / 0.05
    thesis = Engine(vae, vae.likelihood, {"code": Block(Flat(), Euler(0.07))}, steps=3)
    torch.testing.assert_close(thesis.explain(Observation(x)).latents["code"][:, 0], code)


def test_adam_matches_torch():
    generator, x = Linear(), inputs(2)
    code = torch.zeros(2, 1, 3, dtype=torch.double, requires_grad=True)
    optimizer = torch.optim.Adam([code], 0.1, (0.9, 0.99))
    for _ in range(7):
        optimizer.zero_grad()
        error = x[:, None] - code @ generator.weight[0].detach().T
        (error.square().sum() / (2 * VARIANCE) + code.square().sum() / 2).backward()
        optimizer.step()
    found = engine(generator, steps=7).solve(Observation(x)).state.latents["code"]
    torch.testing.assert_close(found, code.detach())


@given(st.permutations(range(7)), st.integers(1, 6), st.sampled_from([None, 1e-2]), st.booleans())
def test_a_result_does_not_depend_on_the_batch(order, size, tolerance, pruned):
    solver = engine(Linear(4), tolerance=tolerance, prune=[(2, 3), (20, 2)] if pruned else ())
    x, chosen = inputs(7), torch.tensor(order[:size])
    whole, part = solver.explain(Observation(x)), solver.explain(Observation(x[chosen]))
    for name in ("prediction", "free_energy", "hypotheses", "status", "iterations"):
        torch.testing.assert_close(getattr(part, name), getattr(whole, name)[chosen])


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_inference_leaves_the_model_alone_in_any_autograd_mode(mode):
    vae, x = small_vae(), torch.rand(2, 1, 8, 8).double()
    vae.decoder.linear.bias.grad = torch.ones_like(vae.decoder.linear.bias)
    before = {name: value.clone() for name, value in vae.state_dict().items()}
    expected = engine(vae, steps=3).explain(Observation(x)).latents["code"]
    with mode():
        observed = Observation(x.clone(), torch.ones_like(x, dtype=torch.bool))
        belief = engine(vae, steps=3).explain(observed, vae.guess(observed))
    torch.testing.assert_close(belief.latents["code"], expected)
    torch.testing.assert_close(vae.state_dict(), before, rtol=0, atol=0)
    assert [p.grad.unique().tolist() for p in vae.parameters() if p.grad is not None] == [[1]]
    assert not belief.prediction.requires_grad


def test_memory_does_not_grow_with_the_iterations():
    class Counting(Linear):
        def __init__(self):
            super().__init__()
            self.made, self.most = [], 0

        def generate(self, state, observed):
            prediction = super().generate(state, observed)
            self.made += [
                weakref.ref(t.untyped_storage()) for t in (prediction, *state.latents.values())
            ]
            self.most = max(self.most, sum(ref() is not None for ref in self.made))
            return prediction

    short, long, traced = Counting(), Counting(), Counting()
    engine(short, steps=5).explain(Observation(inputs(3)))
    engine(long, steps=50).explain(Observation(inputs(3)))
    engine(traced, steps=50).explain(Observation(inputs(3)), trace=True)
    assert short.most == long.most < 50 < traced.most


def test_unobserved_values_do_not_matter():
    x, mask = inputs(3), inputs(3, seed=2) > 0
    first, second = (
        engine(Linear()).explain(Observation(x.where(mask, filler), mask))
        for filler in (7.0, math.nan)
    )
    torch.testing.assert_close(first.latents, second.latents)


def test_each_sample_gets_its_own_status():
    x = inputs(3)
    x[0], x[2, 0] = 0, math.inf
    belief = engine(Linear(), Euler(0.01), steps=4, tolerance=1e-9).explain(Observation(x))
    assert belief.status.tolist() == [Status.CONVERGED, Status.OUT_OF_STEPS, Status.NOT_FINITE]
    assert belief.iterations.tolist() == [1, 4, 0]


def test_divergence_keeps_the_last_finite_state():
    belief = engine(Linear(), Euler(1e200), steps=50).explain(Observation(inputs(2)))
    assert (belief.status == Status.NOT_FINITE).all()
    assert belief.free_energy.isfinite().all() and belief.prediction.isfinite().all()


def test_pruning_keeps_the_best_hypotheses_and_their_trace():
    observed = Observation(inputs(5))
    full = engine(Linear(6), steps=10).explain(observed, trace=True)
    pruned = engine(Linear(6), steps=10, prune=[(4, 2)]).explain(observed, trace=True)
    assert torch.equal(pruned.hypotheses, full.trace.free_energy[:, 4].argsort(1)[:, :2])
    survivors = pruned.hypotheses[:, None].expand(-1, 11, -1)
    torch.testing.assert_close(
        pruned.trace.free_energy, full.trace.free_energy.gather(2, survivors)
    )
    torch.testing.assert_close(pruned.trace.prediction[:, -1], pruned.prediction)


def test_a_closed_form_block_and_a_gradient_block_reach_their_joint_mode():
    generator, x = Linear(), inputs(3) + 2
    blocks = {"code": Block(Normal(), Euler(0.1)), "offset": Block(Flat(), MeanError())}
    belief = Engine(generator, Gaussian(VARIANCE), blocks, 300, deformations=[Offset()]).explain(
        Observation(x)
    )
    design = torch.cat([generator.weight[0].detach(), torch.ones(6, 1)], 1)
    precision = design.T @ design / VARIANCE + torch.diag(torch.tensor([1, 1, 1, 0]))
    found = torch.cat([belief.latents["code"], belief.latents["offset"]], 2)[:, 0]
    torch.testing.assert_close(found, torch.linalg.solve(precision, design.T @ x.T / VARIANCE).T)


def test_the_simplex_clips_then_divides():
    projected = Simplex().project(torch.tensor([[[-1, 0.5, 3]], [[-1, -2, 0]]]))
    torch.testing.assert_close(projected, torch.tensor([[[0, 1 / 3, 2 / 3]], [[1 / 3] * 3]]))


def test_a_block_that_the_model_lacks_is_named():
    wrong = Engine(Linear(), Gaussian(), {"warp": Block(Flat(), Euler(1))}, 1)
    with pytest.raises(InputError, match="'warp'"):
        wrong.solve(Observation(inputs(1)))


@given(st.integers(0, 999), st.floats(-1e6, 1e6) | st.just(math.nan))
def test_what_was_not_observed_has_no_say(seed, junk):
    x, mask, solver = inputs(3, seed), inputs(3, seed + 1) > 0, engine(Linear(2), steps=5)
    first, second = (solver.explain(Observation(v, mask)) for v in (x, x.where(mask, junk)))
    assert torch.equal(first.prediction, second.prediction)
    assert torch.equal(first.free_energy, second.free_energy)


@given(st.integers(0, 999), st.floats(0.001, 0.1))
def test_small_euler_steps_never_raise_the_free_energy(seed, rate):
    belief = engine(Linear(2), Euler(rate), 10).explain(Observation(inputs(3, seed)), trace=True)
    assert (belief.trace.free_energy.diff(dim=1) <= 1e-12).all()
