"""The global models that a damaged image is restored under. Neither sees labels or damage."""

from abc import abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn

from pplightning.inference import Generator, Likelihood, Observation, State
from pplightning.methods.predictive.field import GaussianField, Trusted
from pplightning.methods.thesis.vae import Autoencoder
from pplightning.registry import Spec, register

_SETTLING = 3000 * 3 * 32**2  # pixel values that the closed forms are fitted on


def sample_of(images: Tensor) -> Tensor:
    """As many of the images, always the same, as a world needs to settle on."""
    order = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))
    count = min(3000, max(100, _SETTLING // images[0].numel()))
    return images[order[:count].to(images.device)]


class World(nn.Module):
    """A generator that knows when its first pass explains an image: no misfit is past `limits`."""

    CLEAN = 0.99  # the share of training images within each limit
    imagines = True  # true if the generator can draw an image that it is not shown
    generator: Generator
    likelihood: Likelihood
    limits: Tensor

    def __init__(self, inputs: Spec) -> None:
        super().__init__()
        self.shape = tuple(inputs["shape"])

    @abstractmethod
    def misfits(self, images: Tensor) -> Tensor:
        """(n, *shape) → (n, measures)."""

    @abstractmethod
    def restored(self, state: State, observed: Observation) -> Tensor:
        """Each explanation without its damage: (sample, hypothesis, *shape)."""

    def leverage(self, state: State) -> Tensor | float:
        """How far each value's prediction is a copy of that value."""
        return 0

    def reading(self, restored: Tensor, read: Callable[[Tensor], Tensor]) -> Tensor:
        """The logits of restored images (n, *shape), given a classifier of images."""
        return read(restored)

    def settle(self, images: Tensor) -> None:
        """Take from clean images whatever is not learnt by gradient."""
        self.limits = self.misfits(images).quantile(self.CLEAN, 0)

    def excess(self, images: Tensor) -> Tensor:
        """How far the worst misfit is past its limit, as a share of that limit's size: (n,)."""
        past = (self.misfits(images) - self.limits).clamp(min=0)
        return (past / self.limits.abs().clamp(min=1e-6)).amax(1)


class _RememberingAutoencoder(Autoencoder):
    """Fills a bank with the codes of training images, which beat draws from the prior."""

    codes: Tensor

    def draws(self, count: int, random: torch.Generator) -> State:
        return State.of(
            code=self.codes[torch.arange(count, device=self.device) % len(self.codes), None]
        )


@register("objects")
class Objects(World):
    """One centred object on a plain ground, such as a digit: a small VAE predicts it whole."""

    _CODES = 1000

    def __init__(self, inputs: Spec, latent_dim: int, hidden: int, variance: float) -> None:
        super().__init__(inputs)
        self.generator: _RememberingAutoencoder = _RememberingAutoencoder(
            inputs,
            latent_dim,
            {"part": "mlp_encoder", "hidden": hidden},
            {"part": "mlp_decoder", "hidden": hidden},
            {"part": "gaussian", "variance": variance},
        )
        self.likelihood = self.generator.likelihood
        self.generator.register_buffer("codes", torch.zeros(self._CODES, latent_dim))
        self.register_buffer("limits", torch.full((2,), torch.inf))

    def misfits(self, images: Tensor) -> Tensor:
        """The reconstruction's error over the whole image, and where it predicts the ground."""
        prediction = self.generator.decoder(self.generator.posterior(images)[0])
        errors = (images - prediction).abs()
        on_ground = errors * (prediction < 0.02)
        return torch.stack([errors.square().mean((1, 2, 3)), on_ground.mean((1, 2, 3))], 1)

    def settle(self, images: Tensor) -> None:
        super().settle(images)
        chosen = images[torch.arange(self._CODES) % len(images)]
        self.generator.codes = self.generator.posterior(chosen)[0].contiguous()

    def restored(self, state: State, observed: Observation) -> Tensor:
        # A decoder leaves a faint haze, which contrast normalisation would magnify.
        return (self.generator.generate(state, observed) - 0.15).clamp(min=0)


@register("natural_scenes")
class Scenes(World):
    """Natural images: a Gaussian field predicts each pixel from the others."""

    imagines = False

    def __init__(self, inputs: Spec) -> None:
        super().__init__(inputs)
        self.generator: GaussianField = GaussianField(self.shape)
        self.likelihood = Trusted()
        self.register_buffer("limits", torch.full((self.shape[0] + 1,), torch.inf))

    def misfits(self, images: Tensor) -> Tensor:
        """Too much fine detail on each colour axis, and too little of it on the main one."""
        power = self.generator.analyse(images).square() / self.generator.spectrum
        height, width = images.shape[2:]
        fine = power[..., height // 3 :, width // 3 :].mean((2, 3))
        return torch.cat([fine, -fine[:, -1:]], 1)

    def leverage(self, state: State) -> Tensor:
        return self.generator.leverage(state)

    def settle(self, images: Tensor) -> None:
        self.generator.fit(images)
        super().settle(images)

    def restored(self, state: State, observed: Observation) -> Tensor:
        prediction = self.generator.generate(state, observed)
        filled = prediction.lerp(observed.values[:, None], state.latents["trust"])
        return self.generator.sharpened(filled.flatten(0, 1)).view(filled.shape)
