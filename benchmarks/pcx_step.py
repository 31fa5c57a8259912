"""PCX's side of pcn_speed.py, which runs this with a Python that has pcx. Prints JSON."""

import json
import statistics
import sys
import time

import jax
import numpy as np
import optax
import pcx.functional as pxf
import pcx.nn as pxnn
import pcx.predictive_coding as pxc
import pcx.utils as pxu

PER_SAMPLE = pxu.M(pxc.VodeParam | pxc.VodeParam.Cache).to((None, 0))


class Network(pxc.EnergyModule):
    """Hidden blocks of `sizes`, convolutional and pooled if the input is an image; then linear."""

    def __init__(self, shape, sizes):
        super().__init__()
        pairs, images = list(zip([shape[0], *sizes], sizes, strict=False)), len(shape) == 3
        if images:
            self.hidden = [pxnn.Conv2d(*pair, 3, padding=1) for pair in pairs]
        else:
            self.hidden = [pxnn.Linear(*pair) for pair in pairs]
        self.pool = pxnn.MaxPool2d(2, stride=2)
        side = shape[-1] >> len(sizes) if images else 1
        self.last = pxnn.Linear(sizes[-1] * side**2, 10)
        self.states, self.output = [pxc.Vode() for _ in sizes], pxc.Vode(pxc.ce_energy)
        self.output.h.frozen = True

    def __call__(self, x, target=None):
        for layer, state in zip(self.hidden, self.states, strict=True):
            x = jax.nn.gelu(layer(x))
            x = state(self.pool(x) if x.ndim == 3 else x)
        self.output(self.last(x.flatten()))
        if target is not None:
            self.output.set("h", target)
        return self.output.get("u")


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


def seconds(shape, sizes, steps, rate, momentum, batch, repeats):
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


if __name__ == "__main__":
    print(json.dumps(seconds(**json.loads(sys.argv[1]))))
