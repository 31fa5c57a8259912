"""The stacked LSTM and its fused kernel, against one nn.LSTM an expert."""

import multiprocessing
import subprocess
import sys

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn

from pplightning.networks import threads as lstm_threads
from pplightning.networks.lstm.stacked import StackedLSTM
from tests.commands import _CONTEXT


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def problem(samples=5, experts=3, code=4, units=10, channels=2, steps=9):
    torch.manual_seed(0)
    model = StackedLSTM(experts, code, units, channels, steps)
    return model, torch.rand(samples, experts, code), torch.randn(samples, channels, steps)


def with_nn_lstm(model, code, which=None):
    """The model's predictions in float64, differentiable to its weight."""
    units = model.units
    if which is None:
        which = torch.arange(model.experts).expand(len(code), -1)
    inputs = nn.functional.pad(code.double().flatten(0, 1)[None], (0, 0, 0, 0, 0, model.steps - 1))
    lstm, predictions = nn.LSTM(model.code, units), []
    for weight in model.weight.double():
        gates, read_out = weight.split([4 * units, model.channels], dim=1)
        parameters = {
            "weight_hh_l0": gates[:units].T,
            "bias_hh_l0": gates[units],
            "weight_ih_l0": gates[units + 1 :].T,
            "bias_ih_l0": torch.zeros_like(gates[units]),
        }
        hidden, _ = torch.func.functional_call(lstm, parameters, inputs)
        predictions.append((hidden @ read_out[:units] + read_out[units]).permute(1, 2, 0))
    chosen = torch.stack(predictions)[which.flatten(), torch.arange(which.numel())]
    return chosen.unflatten(0, which.shape)


def assert_same_with_gradients(actual, expected, inputs):
    upstream = torch.randn(actual.shape)
    results = [
        (x, *torch.autograd.grad((upstream * x).sum(), inputs, retain_graph=True))
        for x in (actual, expected)
    ]
    for ours, theirs in zip(*results, strict=True):
        tolerance = 2e-5 * max(1.0, theirs.abs().max().item())
        torch.testing.assert_close(ours.double(), theirs.double(), rtol=0, atol=tolerance)


def error_and_gradient(model, code, target, which=None):
    code = code.clone().requires_grad_()
    error = model.squared_error(code, target, which=which)
    return torch.cat([error.detach()[..., None], *torch.autograd.grad(error.sum(), code)], dim=-1)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@example((2, 2, 4, 10, 2, 205), None, False, False)
@example((17, 2, 4, 20, 28, 28), None, True, True)
@example((1, 1, 1, 1, 1, 1), None, False, True)
@given(
    sizes=st.tuples(*(st.integers(1, most) for most in (35, 4, 5, 23, 13, 7))),
    hypotheses=st.none() | st.integers(1, 5),
    own_targets=st.booleans(),
    weighted=st.booleans(),
)
def test_every_path_matches_nn_lstm(sizes, hypotheses, own_targets, weighted):
    model, code, target = problem(*sizes)
    which = None
    if hypotheses:
        which = torch.randint(model.experts, (len(code), hypotheses))
        code = torch.rand(*which.shape, model.code)
    inputs = [code.requires_grad_(), model.weight]
    expected = with_nn_lstm(model, code, which)
    assert_same_with_gradients(model(code, which), expected, inputs)
    assert_same_with_gradients(model.reference(code, which), expected, inputs)

    weight = torch.rand_like(target) if weighted else None
    target = torch.randn(expected.shape) if own_targets else target
    squares = (expected - (target if own_targets else target[:, None])).square()
    error = (weight[:, None] * squares if weighted else squares).sum((2, 3))
    assert_same_with_gradients(model.squared_error(code, target, weight, which), error, inputs)


def test_saturated_gates_match_nn_lstm():
    model, code, _ = problem(samples=200, steps=2)
    code = (code - 0.5) * torch.logspace(-3, 2, 200)[:, None, None]
    torch.testing.assert_close(model(code), with_nn_lstm(model, code).float())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_gradients_reach_target_and_weight(dtype):
    model, code, target = (x.to(dtype) for x in problem())
    weight = torch.rand(len(code), 1, model.steps, dtype=dtype)
    inputs = [x.requires_grad_() for x in (code, target, weight, model.weight)]
    expected = weight[:, None] * (with_nn_lstm(model, code) - target[:, None]).square()
    error = model.squared_error(code, target, weight)
    assert error.dtype == dtype
    assert_same_with_gradients(error, expected.sum((2, 3)), inputs)


def test_weights_train_on_a_code_without_gradient():
    model, code, target = problem()
    expected = (with_nn_lstm(model, code) - target[:, None]).square().sum((2, 3))
    assert_same_with_gradients(model.squared_error(code, target), expected, [model.weight])


def test_freezing_and_grad_modes_change_nothing():
    model, code, target = problem()
    expected = error_and_gradient(model, code, target)
    with torch.inference_mode():
        assert torch.equal(model.squared_error(code, target), expected[..., 0])
    assert torch.equal(error_and_gradient(model.requires_grad_(False), code, target), expected)
    assert model.weight.grad is None


@pytest.mark.parametrize("which", [None, torch.zeros(0, 3, dtype=torch.long)])
def test_no_samples(which):
    model, code, target = problem(samples=0)
    assert model(code, which).shape == (0, 3, 2, 9)
    assert error_and_gradient(model, code, target, which).shape == (0, 3, 5)


def test_a_sample_does_not_depend_on_its_batch():
    model, code, target = problem(samples=37)
    code[1], target[2] = torch.nan, torch.inf
    together = error_and_gradient(model, code, target)
    assert not together[1:3, :, 0].isfinite().any()
    for n in (0, 3, 20, 36):
        assert torch.equal(error_and_gradient(model, code[[n]], target[[n]]), together[[n]])


def test_pruning_leaves_the_kept_hypotheses_unchanged():
    model, code, target = problem(samples=37)
    kept = torch.arange(37)[:, None], torch.randint(3, (37, 2))
    pruned = error_and_gradient(model, code[kept], target, which=kept[1])
    assert torch.equal(pruned, error_and_gradient(model, code, target)[kept])


def test_experts_are_independent():
    model, code, target = problem()

    def results():
        error = model.squared_error(code, target)
        return error.T, *torch.autograd.grad(error.sum(), model.weight)

    before = results()
    model.weight.data[1] += 0.1
    for old, new in zip(before, results(), strict=True):
        assert [torch.equal(*pair) for pair in zip(old, new, strict=True)] == [True, False, True]


@pytest.mark.parametrize("openmp", [True, False])
def test_threads_change_nothing(two_threads, monkeypatch, openmp):
    if not openmp:
        monkeypatch.setattr(lstm_threads, "_openmp_parallel", lambda: None)
    arguments = problem(samples=101, steps=100)
    threaded = error_and_gradient(*arguments)
    torch.set_num_threads(1)
    assert torch.equal(threaded, error_and_gradient(*arguments))


def test_a_failure_on_a_thread_is_raised():
    with pytest.raises(ZeroDivisionError):
        lstm_threads.run_on_threads(lambda: 1 / 0, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_kernel_runs_in_a_forked_child(two_threads):
    model, code, target = problem(samples=101, steps=100)
    expected = model.requires_grad_(False).squared_error(code, target)

    def check():
        assert torch.equal(model.squared_error(code, target), expected)

    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs a fork server")
def test_a_fork_servers_child_keeps_its_threads():
    with _CONTEXT.Pool(1, torch.set_num_threads, (2,)) as pool:
        assert pool.apply(lstm_threads.available_threads) == 2


def test_many_experts_run_as_few_lstms_that_cudnn_can_differentiate(monkeypatch):
    model, code, _ = problem(3, 30, 4, 20, 2, 9)
    calls, lstm = [], torch.lstm
    monkeypatch.setattr(torch, "lstm", lambda *a, **k: calls.append(k["train"]) or lstm(*a, **k))
    inputs = [code.requires_grad_(), model.eval().weight]
    assert_same_with_gradients(model.reference(code), model(code), inputs)
    assert calls == [True, True]


def test_importing_does_not_load_numba():
    program = "import sys, pplightning.networks.lstm.stacked; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("code", torch.zeros(5, 2, 4)),
        ("target", torch.zeros(5, 2, 8)),
        ("target", torch.zeros(4, 2, 9)),
        ("weight", torch.zeros(5, 2, 2, 9)),
        ("which", torch.full((5, 3), 3)),
        ("which", torch.full((5, 3), -1)),
        ("which", torch.zeros(5, 3)),
        ("which", torch.zeros(5, 2, dtype=torch.long)),
    ],
)
def test_a_bad_argument_is_named(name, value):
    model, code, target = problem()
    with pytest.raises(ValueError, match=name):
        model.squared_error(**{"code": code, "target": target, name: value})


def test_sizes_must_be_positive():
    with pytest.raises(ValueError, match="units=0"):
        StackedLSTM(3, 4, 0, 2, 9)
