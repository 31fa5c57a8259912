"""Natural images as a Gaussian field, and the closed forms that restore an image under it.

No small model can predict a photograph as a whole. But its spectrum says how far a pixel may stray
from its neighbours, which is enough to tell noise, blur, specks and lines from content.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from pplightning.errors import InputError
from pplightning.inference.filters import blurred, vector
from pplightning.inference.free_energy import FreeEnergy
from pplightning.inference.parts import ClosedForm, Generator, Likelihood
from pplightning.inference.state import Observation, State
from pplightning.registry import Spec, register

_NOISES = (0.002, 0.004, 0.008, 0.015, 0.03, 0.05, 0.07, 0.1, 0.13, 0.17, 0.22, 0.3)
_BLURS = (0, 0.6, 0.8, 1, 1.2, 1.4, 1.7, 2)
_POWERS = (0.12, 0.25, 0.5, 1, 2)
_BLUR_COST = 200.0  # nats; without it, every smooth image would be sharpened
_SMOOTHED, _JUDGED = 0.04**2, 0.02**2  # the least noise variance, for each use
_EVIDENCE = 40  # frequencies a side, at most, that noise and blur are judged by
_IMAGE = (-3, -2, -1)


def _cosines(length: int) -> Tensor:
    """The orthonormal DCT-II."""
    waves = torch.cos(
        math.pi / length * torch.outer(torch.arange(length), torch.arange(length) + 0.5)
    )
    return functional.normalize(waves)


class GaussianField(nn.Module, Generator):
    """x = mean + Σ √spectrum · code · basis, over cosines in space and principal axes in colour."""

    mean: Tensor
    colours: Tensor
    spectrum: Tensor
    down: Tensor
    across: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(*shape))
        self.register_buffer("colours", torch.eye(shape[0]))
        self.register_buffer("spectrum", torch.ones(*shape))
        self.register_buffer("down", _cosines(shape[1]), persistent=False)
        self.register_buffer("across", _cosines(shape[2]), persistent=False)

    def fit(self, images: Tensor) -> None:
        self.mean = blurred(images.mean(0), 2.0)
        pixels = (images - self.mean).transpose(0, 1).flatten(1)
        self.colours = torch.linalg.eigh((pixels @ pixels.T).cpu())[1].contiguous().to(images)
        self.spectrum = self.analyse(images).square().mean(0) + 1e-7

    def analyse(self, images: Tensor) -> Tensor:
        waves = self.down @ (images - self.mean) @ self.across.T
        return (self.colours.T @ waves.flatten(-2)).view(waves.shape)

    def synthesise(self, coefficients: Tensor) -> Tensor:
        waves = (self.colours @ coefficients.flatten(-2)).view(coefficients.shape)
        return self.down.T @ waves @ self.across + self.mean

    def guess(self, observed: Observation) -> State:
        """The image as it is, but for its unobserved parts."""
        x = observed.values
        clear = torch.ones_like(x) if observed.mask is None else observed.mask.to(x)
        code = self.analyse(observed.filled()) * self.spectrum.rsqrt()
        return State.of(code=code[:, None], clear=clear[:, None], trust=clear[:, None])

    def generate(self, state: State, observed: Observation) -> Tensor:
        return self.synthesise(state.latents["code"] * self.spectrum.sqrt())

    def kept(self, state: State) -> Tensor:
        """The share of each coefficient that is signal, at the state's noise level."""
        return self.spectrum / (self.spectrum + _variance(state).clamp(min=_SMOOTHED))

    def leverage(self, state: State) -> Tensor:
        return state.latents["trust"] * self.kept(state).mean(_IMAGE, keepdim=True)

    def surprises(self, state: State, observed: Observation, prediction: Tensor) -> Tensor:
        """Each value's squared error, had the prediction been made without that value."""
        return ((observed.values[:, None] - prediction) / (1 - self.leverage(state))).square()

    def sharpened(self, images: Tensor) -> Tensor:
        """The Wiener estimate under the noise, blur and power that have the most evidence."""
        options = torch.cartesian_prod(*(vector(images, *v) for v in (_NOISES, _BLURS, _POWERS)))
        coefficients, stride = self.analyse(images), math.ceil(max(images.shape[2:]) / _EVIDENCE)
        signal, _, noise = self._spectra(options, stride)
        variance = (signal + noise).flatten(1)
        squares = coefficients[..., ::stride, ::stride].square().flatten(1)
        energy = squares @ variance.reciprocal().T + variance.log().sum(1)
        best = (energy / 2 + _BLUR_COST * (options[:, 1] > 0)).argmin(1)
        signal, response, noise = self._spectra(options[best], 1)
        # Half the noise is left in: features suffer more from blur than from a little noise.
        return self.synthesise(coefficients * signal / response / (signal + noise / 2))

    def _spectra(self, options: Tensor, stride: int) -> tuple[Tensor, Tensor, Tensor]:
        """For each (noise, blur, power): the signal's variance, the blur's gain and the noise's
        variance, at every `stride`-th frequency."""
        noise, blur, power = options[..., None, None, None].unbind(1)
        rows, columns = (
            (torch.arange(0, n, stride, device=options.device) * math.pi / n) ** 2
            for n in self.spectrum.shape[1:]
        )
        response = (-0.5 * blur**2 * (rows[:, None] + columns)).clamp(min=-20).exp()
        return power * self.spectrum[:, ::stride, ::stride] * response**2, response, noise**2


def _variance(state: State) -> Tensor:
    return state.latents["noise"][..., None, None]


@register("trusted")
class Trusted(Likelihood):
    """Gaussian noise of variance `noise` on each value, as far as the block `trust` trusts it.

    The rest are outliers of any value in [0, 1], at a rate that follows their neighbourhood's.
    """

    def initial(self, state: State, observed: Observation) -> dict[str, Tensor]:
        return {"noise": observed.values.new_full((*state.hypotheses.shape, 1), 0.3**2)}

    @staticmethod
    def densities(squares: Tensor, state: State) -> tuple[Tensor, Tensor]:
        """Each value's density as an inlier and as an outlier, weighted by their rates."""
        doubt = state.latents["clear"] - state.latents["trust"]
        rate = 0.6 * blurred(doubt.mean(2, keepdim=True), 1.0) + 0.4 * doubt.mean(
            _IMAGE, keepdim=True
        )
        # Before anything is doubted, one value in twenty is expected to be an outlier.
        rate = rate.clamp(0.002, 0.9).where(doubt.sum(_IMAGE, keepdim=True) > 0, 0.05)
        variance = _variance(state) + _JUDGED
        normal = (squares * (-0.5 / variance)).clamp(min=-30).exp() * (
            2 * math.pi * variance
        ).rsqrt()
        return (1 - rate) * normal, rate

    def energy(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        inlier, outlier = self.densities((observed.values[:, None] - prediction).square(), state)
        return -((inlier + outlier).log() * state.latents["clear"]).sum(_IMAGE)

    def precision(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        return state.latents["trust"].clamp(min=1e-6) / (_variance(state) + _JUDGED)


@register("field_update")
class FieldUpdate(ClosedForm):
    """Expectation maximisation for a field's blocks `code`, `noise` and `trust`."""

    def solve(
        self,
        block: str,
        objective: FreeEnergy,
        state: State,
        observed: Observation,
        prediction: Tensor,
    ) -> Tensor:
        field, trust = objective.generator, state.latents["trust"]
        assert isinstance(field, GaussianField)
        if block == "code":
            kept, x = field.kept(state), observed.values[:, None]
            first = field.synthesise(kept * field.analyse(prediction.lerp(x, trust)))
            return kept * field.analyse(first.lerp(x, trust)) * field.spectrum.rsqrt()
        squares = field.surprises(state, observed, prediction)
        if block == "noise":
            return ((squares * trust).sum(_IMAGE) / trust.sum(_IMAGE).clamp(min=1))[..., None]
        if block != "trust":
            raise InputError(f"field_update cannot move a block {block!r}.")
        inlier, outlier = Trusted.densities(squares, state)
        return state.latents["clear"] * inlier / (inlier + outlier)


# As in conf/inference/robust_field.yaml.
FIELD_INFERENCE: Spec = {
    "steps": 6,
    "first_pass": 0.1,
    "blocks": {
        "code": {"prior": {"part": "normal"}, "update": {"part": "field_update"}},
        "noise": {"prior": {"part": "flat"}, "update": {"part": "field_update"}},
        "trust": {"prior": {"part": "flat"}, "update": {"part": "field_update"}},
    },
}
