"""The free energy as a sum of named terms."""

from dataclasses import replace

import pytest
import torch
from torch import nn

import pplightning
from pplightning import InputError
from pplightning.inference import Block, Engine, Inference, Observation, State, Status, Term
from pplightning.inference.likelihoods import Gaussian
from pplightning.inference.priors import Flat
from pplightning.inference.solvers import Euler, Momentum
from pplightning.inference.starts import Numbered
from tests.inference.test_engine import VARIANCE, Linear, engine, inputs

MOVING = {"z": Block(Flat(), Euler(0.1))}


class Near(Term):
    """‖z − x‖² / 2, from z = 0."""

    def initial(self, state, observed):
        return {"z": observed.values.new_zeros(*state.hypotheses.shape, 6)}

    def predict(self, state, observed):
        return state.latents["z"]

    def energy(self, state, observed):
        return observed.total(observed.error(state.latents["z"]).square()) / 2


@pplightning.register("test_anchor")
class Anchor(Term):
    """‖block − anchor‖² / 2, with an anchor that can be learnt."""

    def __init__(self, block: str = "z", at: float = 1.0):
        super().__init__()
        self.block, self.anchor = block, nn.Parameter(torch.tensor(float(at)).double())

    def energy(self, state, observed):
        return (state.latents[self.block] - self.anchor).square().sum(2) / 2


class Fixed(Term):
    """A cost for each hypothesis, which notes how it was asked for."""

    constant = True

    def __init__(self, *costs, estimates=False):
        super().__init__()
        self.costs, self.estimates, self.calls = torch.tensor(costs).double(), estimates, []

    def energy(self, state, observed):
        self.calls.append((state.iteration, state.hypotheses.shape[1]))
        return self.costs[state.hypotheses]

    def estimate(self, state, observed):
        return self.costs[state.hypotheses] if self.estimates else None


def of_terms(terms, hypotheses=1, steps=200, **settings):
    return Engine(terms=terms, blocks=MOVING, start=Numbered(hypotheses), steps=steps, **settings)


def test_the_mode_is_the_precision_weighted_mean_of_the_terms():
    x, terms = inputs(3), {"near": Near(), "anchor": Anchor()}
    belief = of_terms(terms, precisions={"anchor": 3}).explain(Observation(x))
    torch.testing.assert_close(belief.prediction[:, 0], (x + 3) / 4)
    own = 3 * ((x - 1) / 4).square().sum(1) / 2
    torch.testing.assert_close(belief.terms["anchor"].energy[:, 0], own)
    torch.testing.assert_close(belief.free_energy[:, 0], 4 * own)
    assert belief.terms["anchor"].prediction is None


def test_a_config_adds_a_term_to_a_models_own():
    generator, x = Linear(), inputs(2)
    inference = Inference.of(
        {
            "steps": 300,
            "blocks": {"code": {"update": {"part": "euler", "rate": 0.1}}},
            "terms": {"shrink": {"part": "test_anchor", "block": "code", "at": 0}},
        }
    )
    belief = inference.engine(generator, Gaussian(VARIANCE)).explain(Observation(x))
    torch.testing.assert_close(belief.latents["code"], generator.mode(x))
    assert list(belief.terms) == ["input", "shrink"]


def test_a_term_that_cannot_change_the_answer_is_not_computed():
    terms = {"near": Near(), "once": Fixed(1.0), "never": Fixed(1.0)}
    of_terms(terms, steps=5, precisions={"never": 0}).explain(Observation(inputs(2)), trace=True)
    assert terms["once"].calls == [(0, 1)] and not terms["never"].calls


def test_a_shortlist_infers_the_best_and_ranks_the_others_behind_them():
    terms = {"near": Near(), "cheap": Fixed(3, 0, 5, 1, estimates=True), "dear": Fixed(0, 4, 0, 2)}
    x = inputs(2)
    belief = of_terms(terms, 4, shortlist=2).explain(Observation(x), trace=True)
    assert terms["dear"].calls == [(0, 2)] and belief.hypotheses[0].tolist() == [0, 1, 2, 3]
    torch.testing.assert_close(belief.free_energy[0], torch.tensor([3 + 4, 4, 5 + 4, 3]).double())
    torch.testing.assert_close(belief.prediction[:, 1], x)
    assert not belief.prediction[:, 0].any() and belief.trace.prediction.shape[:3] == (2, 201, 4)


def test_samples_at_rest_keep_the_guess_and_leave_the_others_as_they_would_be():
    solver, observed = engine(Linear(), steps=4), Observation(inputs(4))
    at_rest = torch.tensor([True, False, False, True])
    mixed = solver.belief(solver.solve(observed, trace=True, at_rest=at_rest), observed)
    assert mixed.iterations.tolist() == [0, 4, 4, 0] and mixed.status[0] == Status.CONVERGED
    assert not mixed.trace.latents["code"][at_rest].any()
    whole = solver.explain(observed, trace=True)
    torch.testing.assert_close(mixed.trace.free_energy[1:3], whole.trace.free_energy[1:3])


def test_inference_goes_on_from_an_earlier_belief():
    observed, terms = Observation(inputs(2)), {"near": Near(), "anchor": Anchor()}
    half = of_terms(terms, steps=3)
    twice = half.explain(observed, half.explain(observed).state)
    torch.testing.assert_close(twice.latents, of_terms(terms, steps=6).explain(observed).latents)


def test_a_training_step_can_infer_and_then_learn_from_the_errors_left():
    observed, anchor = Observation(inputs(3)), Anchor()
    solver = of_terms({"near": Near(), "anchor": anchor})
    state = solver.solve(observed).state
    assert anchor.anchor.grad is None
    solver.objective(state, observed).sum().backward()
    torch.testing.assert_close(anchor.anchor.grad, ((1 - observed.values) / 2).sum())


def test_a_term_sees_the_iteration():
    class Fading(Term):
        def energy(self, state, observed):
            return 0 * state.latents["z"].sum(2) + 1 / (1 + state.iteration)

    belief = of_terms({"near": Near(), "fading": Fading()}, steps=3).explain(
        Observation(inputs(1)), State.of(z=torch.zeros(1, 1, 6).double()), trace=True
    )
    assert belief.trace.energies["fading"].flatten().tolist() == [1, 1 / 2, 1 / 3, 1 / 4]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"stepz": 3}, r"no setting inference.stepz. Did you mean steps\?"),
        ({"steps": -1}, "steps"),
        ({"prune": [[3]]}, "pairs"),
        ({"blocks": {"code": {"priors": {}}}}, "blocks.code"),
        ({"precisions": {"imput": 2}}, "no term 'imput', only: input"),
        ({"precisions": {"input": 0}}, "above 0"),
    ],
)
def test_a_wrong_setting_is_named(spec, cause):
    with pytest.raises(InputError, match=cause):
        Inference.of(spec).engine(Linear(), Gaussian()).solve(Observation(inputs(1)))


def test_settling_takes_the_same_steps_as_solving_and_can_go_on():
    observed, terms = Observation(inputs(3)), {"near": Near(), "anchor": Anchor()}
    start = State.of(z=torch.zeros(3, 1, 6).double(), unread=torch.ones(3, 1, 2))
    blocks = {"z": Block(Flat(), Momentum(0.1, 0.5))}
    whole = Engine(terms=terms, blocks=blocks, steps=6, precisions={"anchor": 3})
    half = replace(whole, steps=3, blocks=blocks | {"unread": blocks["z"]})
    settled = half.settle(observed, half.settle(observed, start))
    torch.testing.assert_close(settled.latents, whole.solve(observed, start).state.latents)
    assert settled.latents["unread"] is start.latents["unread"]
