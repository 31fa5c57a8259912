"""PCX's side of pcn_speed.py and pcn_training.py: python pcx_peer.py FUNCTION ARGUMENTS

They run it with a Python that has pcx. The arguments and the printed result are JSON.
"""

import json
import statistics
import sys
import time

import jax
import numpy as np
import optax
import pcx
import pcx.functional as pxf
import pcx.nn as pxnn
import pcx.predictive_coding as pxc
import pcx.utils as pxu

PER_SAMPLE = pxu.M(pxc.VodeParam | pxc.VodeParam.Cache).to((None, 0))


class Network(pxc.EnergyModule):
    """Hidden blocks of `sizes`, convolutional and pooled if the input is an image; then linear."""

    def __init__(self, shape, sizes, loss="ce_energy"):
        super().__init__()
        pairs, images = list(zip([shape[0], *sizes], sizes, strict=False)), len(shape) == 3
        if images:
            self.hidden = [pxnn.Conv2d(*pair, 3, padding=1) for pair in pairs]
        else:
            self.hidden = [pxnn.Linear(*pair) for pair in pairs]
        self.pool = pxnn.MaxPool2d(2, stride=2)
        side = shape[-1] >> len(sizes) if images else 1
        self.last = pxnn.Linear(sizes[-1] * side**2, 10)
        self.states, self.output = [pxc.Vode() for _ in sizes], pxc.Vode(getattr(pxc, loss))
        self.output.h.frozen = True

    def __call__(self, x, target=None):
        for layer, state in zip(self.hidden, self.states, strict=True):
            x = jax.nn.gelu(layer(x))
            x = state(self.pool(x) if x.ndim == 3 else x)
        self.output(self.last(x.flatten()))
        if target is not None:
            self.output.set("h", target)
        return self.output.get("u")

    def answer(self, x):
        """An MLP's class for one sample. It leaves the states alone."""
        for layer in self.hidden:
            x = jax.nn.gelu(layer(x))
        return self.last(x).argmax()


@pxf.vmap(PER_SAMPLE, in_axes=(0, 0), out_axes=0)
def forward_pass(x, target, *, model):
    return model(x, target)


@pxf.vmap(PER_SAMPLE, in_axes=(0,), out_axes=None, axis_name="batch")
def energy(x, *, model):
    model(x)
    return jax.lax.psum(model.energy(), "batch")


def gradient(mask, x, model):
    with pxu.step(model, clear_params=pxc.VodeParam.Cache):
        return pxf.value_and_grad(mask.to([False, True]))(energy)(x, model=model)[1]["model"]


@pxf.jit(static_argnums=0)
def training_step(steps, x, target, *, model, on_states, on_weights):
    with pxu.step(model, (pxc.STATUS.INIT, None), clear_params=pxc.VodeParam.Cache):
        forward_pass(x, target, model=model)
    on_states.init(pxu.M_hasnot(pxc.VodeParam, frozen=True)(model))
    for _ in range(steps):
        on_states.step(model, gradient(pxu.M_hasnot(pxc.VodeParam, frozen=True), x, model))
    on_states.clear()
    on_weights.step(model, gradient(pxu.M(pxnn.LayerParam), x, model), scale_by=1 / len(x))


def step_seconds(shape, sizes, steps, rate, momentum, batch, repeats):
    random, model = np.random.default_rng(0), Network(shape, sizes)
    x = jax.numpy.asarray(random.random((batch, *shape), np.float32))
    target = jax.nn.one_hot(random.integers(10, size=batch), 10)
    with pxu.step(model, (pxc.STATUS.INIT, None), clear_params=pxc.VodeParam.Cache):
        forward_pass(x, target, model=model)
    on_states = pxu.Optim(lambda: optax.sgd(rate, momentum))
    on_weights = pxu.Optim(lambda: optax.adamw(1e-4), pxu.M(pxnn.LayerParam)(model))
    times = []
    for _ in range(repeats + 1):  # the first compiles
        began = time.process_time()
        training_step(steps, x, target, model=model, on_states=on_states, on_weights=on_weights)
        jax.block_until_ready(jax.tree.leaves(model))
        times.append(time.process_time() - began)
    return statistics.median(times[1:])


def published_optimizer(rate, weight_decay, steps):
    """That of PCX's own MNIST experiments."""
    schedule = optax.warmup_cosine_decay_schedule(rate, 1.1 * rate, steps // 10, steps, rate / 10)
    return optax.adamw(schedule, weight_decay=weight_decay)


def our_optimizer(rate, weight_decay, steps):
    """That of pplightning, with a warm-up over a tenth of the steps."""
    rise = steps // 10
    lines = optax.linear_schedule(0, rate, rise), optax.linear_schedule(rate, 0, steps - rise)
    return optax.adamw(
        optax.join_schedules(lines, [rise]),
        b2=0.99,
        weight_decay=weight_decay,
        mask=lambda weights: jax.tree.map(lambda weight: weight.ndim > 1, weights),
    )


def training(file, sizes, goal, seed, settings):
    """Train until the test accuracy reaches `goal`. The first step compiles, and is timed apart."""
    pcx.RKG.seed(seed)
    data, batch, published = np.load(file), settings["batch"], settings["published"]
    x, test_x = (data[k] / np.float32(255) for k in ("train_x", "test_x"))
    if published:
        x, test_x = 2 * x - 1, 2 * test_x - 1
    smoothing = settings.get("label_smoothing", 0)
    targets = np.eye(10, dtype=np.float32)[data["train_y"]] * (1 - smoothing) + smoothing / 10
    model, batches = Network([x.shape[1]], sizes, settings["loss"]), len(x) // batch
    with pxu.step(model, (pxc.STATUS.INIT, None), clear_params=pxc.VodeParam.Cache):
        forward_pass(x[:batch], targets[:batch], model=model)
    optimizer = (published_optimizer if published else our_optimizer)(
        settings["rate"], settings["weight_decay"], batches * settings["epochs"]
    )
    parts = {
        "model": model,
        "on_states": pxu.Optim(lambda: optax.sgd(settings["state_rate"], settings["momentum"])),
        "on_weights": pxu.Optim(lambda: optimizer, pxu.M(pxnn.LayerParam)(model)),
    }
    random, compiling, seconds, accuracies = np.random.default_rng(seed), None, 0.0, []
    while len(accuracies) < settings["epochs"] and max(accuracies, default=0) < goal:
        began = time.process_time()
        for rows in random.permutation(len(x))[: batches * batch].reshape(batches, batch):
            training_step(settings["steps"], x[rows], targets[rows], **parts)
            if compiling is None:
                jax.block_until_ready(jax.tree.leaves(model))
                compiling, began = time.process_time() - began, time.process_time()
        jax.block_until_ready(jax.tree.leaves(model))
        seconds += time.process_time() - began
        accuracies.append((np.asarray(jax.vmap(model.answer)(test_x)) == data["test_y"]).mean())
    return {"seconds": seconds, "compiling": compiling, "accuracies": accuracies}


if __name__ == "__main__":
    function = {"step_seconds": step_seconds, "training": training}[sys.argv[1]]
    print(json.dumps(function(**json.loads(sys.argv[2]))))
