"""The rules, against closed forms, autograd and a plain loop."""

import copy

import pytest
import torch
from lightning import Trainer
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

import pplightning as pp
from pplightning.inference import Observation
from pplightning.methods.pcn.rules import Lesson
from pplightning.networks.stacks import MuPCStack, Residual
from tests.training.test_stock_lightning import BARE

pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = torch.Generator().manual_seed(0)
X, Y = torch.randn(6, 5, generator=RANDOM).double(), torch.tensor([0, 1, 2, 0, 1, 2])
TARGET = functional.one_hot(Y).double()
SETTLED = {"steps": 80, "state_rate": 0.3, "state_momentum": 0.3}


def mlp(activation=nn.Tanh, sizes=(5, 4, 6, 4, 3)):
    torch.manual_seed(0)
    blocks = [nn.Sequential(nn.Linear(*sizes[n : n + 2]), activation()) for n in range(3)]
    return nn.Sequential(*blocks, nn.Linear(*sizes[3:])).double()


def module_of(network, **settings):
    return pp.PredictiveCoding(network, shape=X.shape[1:], **settings)


def update(network, x=X, **settings):
    """The gradient that a training step leaves in the weights."""
    module = pp.PredictiveCoding(network, shape=x.shape[1:], **settings)
    loss = module.losses(x, Y).terms["loss"]
    return torch.autograd.grad(loss, [*module.parameters()])


def hidden_states(network, **settings):
    module = module_of(network, **settings)
    observed = Observation(X, features={"target": TARGET})
    (end,) = module.rule.infer(Lesson(module.predictor.hierarchy, observed, module.how, None))
    return [end.state.latents[f"state_{number}"][:, 0].detach() for number in (1, 2, 3)]


def energy(network, states, x=X):
    below = [x, *states]
    errors = [s - block(b) for block, b, s in zip(network, below, states, strict=False)]
    loss = functional.cross_entropy(network[-1](states[-1]), Y, reduction="sum")
    return loss + sum(error.square().sum() for error in errors) / 2


def plain_loop(network, steps, rate, momentum, x=X, after_each=lambda states: None):
    """Predictive coding as the papers write it, with torch's own SGD on the states."""
    states = [network[: n + 1](x).detach().requires_grad_() for n in range(len(network) - 1)]
    sgd = torch.optim.SGD(states, rate, momentum)
    for _ in range(steps):
        sgd.zero_grad()
        energy(network, states, x).backward(inputs=states)
        sgd.step()
        after_each(states)
    return [state.detach() for state in states]


@pytest.mark.parametrize("rule", ["pc", "epc"])
def test_a_linear_network_reaches_the_closed_form_equilibrium(rule):
    network, precisions = mlp(nn.Identity), [1.0, 2.0, 0.5, 1.5]
    found = hidden_states(
        network, rule=rule, output="squared_error", precisions=precisions, **SETTLED
    )

    # F is half the squared norm of an affine function of the states, so least squares solves it.
    def errors(flat, x, y):
        states = flat.split([4, 6, 4])
        parts = zip(network, [x, *states], [*states, y], precisions, strict=True)
        return torch.cat([p**0.5 * (above - block(below)) for block, below, above, p in parts])

    zero = torch.zeros(14).double()
    slope = torch.func.jacrev(errors)(zero, X[0], TARGET[0])
    offsets = torch.stack([errors(zero, x, y) for x, y in zip(X, TARGET, strict=True)], 1)
    expected = torch.linalg.lstsq(slope, -offsets).solution.T
    torch.testing.assert_close(torch.cat(found, 1), expected, atol=1e-6, rtol=0)


def test_pc_and_epc_reach_the_same_equilibrium_and_the_same_update():
    for find in (hidden_states, update):
        by_states, by_errors = (find(mlp(), rule=rule, **SETTLED) for rule in ("pc", "epc"))
        torch.testing.assert_close(by_states, by_errors, atol=1e-6, rtol=0)


def test_the_update_tends_to_backprops_as_the_nudge_tends_to_zero():
    network = mlp()
    expected = torch.autograd.grad(functional.cross_entropy(network(X), Y), [*network.parameters()])
    torch.testing.assert_close(update(network, rule="backprop"), expected)

    def distance(beta, centred=False):
        rule = {"part": "nudging", "beta": beta, "centred": centred}
        pairs = zip(update(network, rule=rule, **SETTLED), expected, strict=True)
        return max(((ours - theirs).norm() / theirs.norm()).item() for ours, theirs in pairs)

    assert distance(0.01) == pytest.approx(distance(0.1) / 10, rel=0.2)
    assert distance(-0.01) == pytest.approx(distance(0.01), rel=0.2)
    assert distance(0.01, centred=True) < 1e-4 < distance(0.01) < 0.05


@pytest.mark.parametrize("rule", ["pc", "epc"])
def test_a_layers_update_depends_only_on_its_own_input_and_error(rule):
    network, settings = mlp(nn.Identity), {"rule": rule, "output": "squared_error", "steps": 5}
    states, found = hidden_states(network, **settings), update(network, **settings)
    for number, (below, above) in enumerate(zip([X, *states], [*states, TARGET], strict=True)):
        error = above - network[number](below)
        hebbian = (-error.T @ below / len(X), -error.mean(0))
        torch.testing.assert_close(found[2 * number : 2 * number + 2], hebbian)


@pytest.mark.parametrize("steps", [1, 2, 5])
def test_skipping_unreached_layers_changes_nothing_in_a_convolutional_network(steps):
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Sequential(nn.Conv2d(2, 4, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        Residual(nn.ReLU(inplace=True), nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4)),
        nn.Sequential(nn.Flatten(), nn.Linear(36, 5), nn.LayerNorm(5)),
        nn.Linear(5, 3),
    ).double()
    x = torch.randn(6, 2, 8, 8).double()
    found = update(network, x, steps=steps, state_rate=0.05, state_momentum=0.5)
    left = energy(network, plain_loop(network, steps, 0.05, 0.5, x), x) / len(x)
    torch.testing.assert_close(found, torch.autograd.grad(left, [*network.parameters()]))


def test_only_the_layers_that_an_error_has_reached_are_computed():
    network, calls = mlp(), []
    module = module_of(network, steps=4)
    for number, block in enumerate(network):
        block.register_forward_hook(lambda *_, number=number: calls.append(number))
    module.losses(X, Y)
    # The forward pass, the steps after the block's input has first moved, and the weights' step.
    assert [calls.count(number) for number in range(4)] == [1, 1 + 1 + 1, 1 + 2 + 1, 1 + 3 + 1]


def fit_one_batch(module):
    trainer = Trainer(**BARE, max_steps=1, precision="64-true")
    trainer.fit(module, DataLoader(TensorDataset(X, Y), len(X)))
    return {name: value.item() for name, value in trainer.callback_metrics.items()}


def test_ipc_steps_the_weights_after_each_step_of_the_states():
    network, reference = mlp(), mlp()
    settings = {"steps": 5, "state_rate": 0.3, "optimizer": {"rate": 0.01, "warmup": 0}}
    fit_one_batch(module_of(network, rule="ipc", **settings))
    adam = torch.optim.Adam(reference.parameters(), 0.01 / 5, (0.9, 0.99))

    def learn(states):
        adam.zero_grad()
        (energy(reference, states) / len(X)).backward()
        adam.step()

    plain_loop(reference, 5, 0.3, 0.5, after_each=learn)
    torch.testing.assert_close(network.state_dict(), reference.state_dict())


@pytest.mark.parametrize("rule", ["pc", "ipc", "nudging", "epc", "backprop"])
def test_a_step_moves_the_statistics_once_and_keeps_its_dropout(rule):
    network, kept = mlp(), []
    network[1].extend([nn.BatchNorm1d(6).double(), nn.Dropout(0.5)])
    once, module = copy.deepcopy(network), module_of(network, rule=rule, steps=4)
    network[1][-1].register_forward_hook(lambda _, x, output: kept.append(output != 0))
    fit_one_batch(module)
    once(X)
    torch.testing.assert_close(dict(network.named_buffers()), dict(once.named_buffers()))
    assert len(kept) > 1 or rule == "backprop"
    assert not kept[0].all() and all(torch.equal(mask, kept[0]) for mask in kept)
    module.losses(X, Y)
    assert not torch.equal(kept[-1], kept[0])


def test_training_logs_the_energies_the_disequilibrium_and_the_cosines():
    network = mlp()
    logged = fit_one_batch(module_of(mlp(), steps=4, state_rate=0.2))
    states = [state.requires_grad_() for state in plain_loop(network, 4, 0.2, 0.5)]
    start = [network[: n + 1](X).detach().requires_grad_() for n in range(3)]
    left, right = (
        torch.cat([g.flatten() for g in torch.autograd.grad(energy(network, at), at)]).norm()
        for at in (states, start)
    )
    loss = functional.cross_entropy(network(X), Y)
    ours, theirs = (
        torch.cat([g.flatten() for g in torch.autograd.grad(value, [*network[1].parameters()])])
        for value in (energy(network, states), loss)
    )
    expected = {
        "train/loss": loss,
        "train/energy": energy(network, states) / len(X),
        "train/energy/up_2": (states[1] - network[1](states[0])).square().sum() / 2 / len(X),
        "train/disequilibrium": left / right,
        "train/cosine/up_2": functional.cosine_similarity(ours, theirs, 0),
    }
    for name, value in expected.items():
        assert logged[name] == pytest.approx(value.item(), rel=1e-5), name


def test_downward_blocks_learn_from_their_own_errors():
    up = nn.Sequential(nn.Linear(5, 4), nn.Linear(4, 3)).double()
    down = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 5)).double()
    found = update(up, down=down, down_precision=0.2, steps=3, state_rate=0.1, state_momentum=0)

    def both(state):
        below = (state - down[0](TARGET)).square().sum() + (X - down[1](state)).square().sum()
        return energy(up, [state]) + 0.2 * below / 2

    state = up[0](X)
    for _ in range(3):
        state = (state - 0.1 * torch.func.grad(both)(state)).detach()
    weights = [*up.parameters(), *down.parameters()]
    torch.testing.assert_close(found, torch.autograd.grad(both(state) / len(X), weights))


@pytest.mark.parametrize("depth", [4, 128])
def test_mupcs_states_keep_their_size_at_any_depth(depth):
    torch.manual_seed(0)
    network = MuPCStack(depth, width=64).network([100], [3])
    assert 0.9 < network[:-1](torch.randn(32, 100)).square().mean() < 2
