"""Baselines in plain PyTorch: float32, default layouts, and a torchvision loader."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

import numpy as np
import torch
from measuring import medians
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader

from pplightning.data.download import data_root
from pplightning.networks.backbone import Backbone
from pplightning.networks.convolutional import ConvDecoder, ConvEncoder
from pplightning.networks.head import Head
from pplightning.networks.lstm.stacked import StackedLSTM
from pplightning.networks.vgg import VGG16

CIFAR = (3, 32, 32)


def _epoch_seconds(model: nn.Module, loss: Callable[..., Tensor], steps: int) -> float:
    """One epoch of CIFAR-10, scaled from `steps` steps after three to warm up."""
    from torchvision import datasets, transforms

    class Unchecked(datasets.CIFAR10):  # copies of the data differ in their pickles' bytes
        def _check_integrity(self) -> bool:
            return True

        def _load_meta(self) -> None:
            pass

    images = Unchecked(data_root(), transform=transforms.ToTensor())
    loader = DataLoader(images, 128, shuffle=True)
    optimizer = torch.optim.Adam(model.to(memory_format=torch.contiguous_format).parameters())
    ends = []
    for x, y in islice(loader, steps + 3):
        optimizer.zero_grad()
        loss(x, y).backward()
        optimizer.step()
        ends.append(time.perf_counter())
    return (ends[-1] - ends[2]) / steps * len(loader)


def _decoded(decoder: ConvDecoder, code: Tensor) -> Tensor:
    channels, height, width = decoder.coarse
    maps = decoder.linear(code).relu().unflatten(1, (height, width, channels)).permute(0, 3, 1, 2)
    return decoder.convolutions(maps.contiguous()).sigmoid()


def vae_epoch() -> float:
    encoder, decoder = ConvEncoder(CIFAR, 256), ConvDecoder(CIFAR, 128)

    def loss(x: Tensor, y: Tensor) -> Tensor:
        mean, log_variance = encoder.linear(encoder.convolutions(x).flatten(1)).chunk(2, 1)
        code = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        kl = (mean.square() + log_variance.exp() - 1 - log_variance).sum() / 2
        return ((_decoded(decoder, code) - x).square().sum() / 0.02 + kl) / len(x)

    return _epoch_seconds(nn.ModuleList([encoder, decoder]), loss, 60)


def vgg16_epoch() -> float:
    model = nn.Sequential(VGG16(CIFAR), Head(512, 10))
    return _epoch_seconds(model, lambda x, y: functional.cross_entropy(model(x), y), 8)


def backbone(images: np.ndarray) -> Callable[[], object]:
    """DINOv2 on (n, height, width, 3) uint8 images, at its authors' 224 × 224 pixels."""
    network, x = Backbone.pretrained(), torch.from_numpy(images).permute(0, 3, 1, 2) / 255
    x = functional.interpolate(x, (224, 224), mode="bilinear")
    return torch.no_grad()(lambda: [network(some).gist for some in x.split(4)])


def belief_updates(vae: nn.Module, images: Tensor, steps: int, rate: float = 0.003) -> Tensor:
    """The thesis's update, one image at a time."""
    codes = []
    for x in images.split(1):
        code = vae.posterior(x)[0]
        for _ in range(steps):
            error = (x - vae.decoder(code.requires_grad_())).square().sum()
            (gradient,) = torch.autograd.grad(error / (2 * vae.likelihood.variance), code)
            code = code.detach() - rate * gradient
        codes.append(code)
    return torch.cat(codes)


class Expert(nn.Module):
    """One of EGEM's experts, as its authors build it."""

    def __init__(self, units: int = 10, channels: int = 2, steps: int = 205) -> None:
        super().__init__()
        self.lstm, self.readout, self.steps = nn.LSTM(4, units), nn.Linear(units, channels), steps

    def forward(self, code: Tensor) -> Tensor:
        """(batch, 4) → (time, batch, channels)."""
        inputs = torch.cat([code[None], code.new_zeros(self.steps - 1, *code.shape)])
        return self.readout(self.lstm(inputs)[0])


def unstacked(stack: StackedLSTM, channels: int, steps: int) -> list[Expert]:
    units = stack.weight.shape[1] - 5
    gates = 4 * units
    experts = [Expert(units, channels, steps).requires_grad_(False) for _ in stack.weight]
    for expert, weight in zip(experts, stack.weight, strict=True):
        hidden, bias, code = weight.split([units, 1, 4])
        expert.lstm.weight_hh_l0.copy_(hidden[:, :gates].T)
        expert.lstm.weight_ih_l0.copy_(code[:, :gates].T)
        expert.lstm.bias_ih_l0.copy_(bias[0, :gates])
        expert.lstm.bias_hh_l0.zero_()
        expert.readout.weight.copy_(hidden[:, gates:].T)
        expert.readout.bias.copy_(bias[0, gates:])
    return experts


def expert_errors(expert: Expert, x: Tensor) -> Tensor:
    """One expert's errors after inference on a batch (n, channels, time)."""
    target, code = x.permute(2, 0, 1).contiguous(), torch.full((len(x), 4), 0.25)
    mean, square = torch.zeros_like(code), torch.zeros_like(code)
    for _ in range(50):
        error = 0.5 * (expert(code.requires_grad_()) - target).square().sum()
        (gradient,) = torch.autograd.grad(error, code)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        code = (code.detach() - 0.05 * mean / (square.sqrt() + 1e-8)).clamp(1e-12, 1)
        code = code / code.sum(1, keepdim=True)
    return (expert(code) - target).square().sum((0, 2))


def at_its_best(experts: list[Expert], x: Tensor) -> Callable[[], np.ndarray]:
    """The plain inference with an expert on each core, which beats sharing one among them, and in
    whichever chunk size is fastest here."""
    cores = torch.get_num_threads()

    def alone() -> None:
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)

    def run(some: list[Expert], chunk: int) -> np.ndarray:
        def errors(expert: Expert) -> Tensor:
            return torch.cat([expert_errors(expert, part) for part in x.split(chunk)])

        with ThreadPoolExecutor(cores, initializer=alone) as pool:
            winners = torch.stack(list(pool.map(errors, some))).argmin(0).numpy()
        torch.set_num_threads(cores)
        return winners

    chunks = (64, 128, 512)
    times = medians(*(partial(run, experts[:cores], chunk) for chunk in chunks), repeats=1)
    return partial(run, experts, chunks[times.index(min(times))])
