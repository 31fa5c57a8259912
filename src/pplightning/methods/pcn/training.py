"""The LightningModule of predictive coding networks."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.data.batches import as_float
from pplightning.data.module import Data
from pplightning.errors import InputError, require_count, require_share
from pplightning.inference import Observation
from pplightning.inference.free_energy import total
from pplightning.methods.pcn import measures
from pplightning.methods.pcn.assembly import assembled
from pplightning.methods.pcn.classifier import Layered, Network
from pplightning.methods.pcn.hierarchy import Relaxation
from pplightning.methods.pcn.rules import Lesson, Rule, Settled
from pplightning.methods.pcn.stability import Stability
from pplightning.registry import Spec, build, register
from pplightning.training.module import Classes, Losses, Shape, TrainedModel

# Unless the user gave the state rate, it is multiplied by the first after each batch in which
# inference raised the energy. It never falls by more than the second factor in all.
_BACK_OFF, _MOST_BACKING = 0.7, 100


@register("predictive_coding")
class PredictiveCoding(TrainedModel):
    """Trains `network` to classify, by inference and local steps of its weights.

    `network` is an `nn.Sequential`, which is trained in place, or the spec of a `Stack`. It has a
    state after each block. `rule` is pc, ipc, nudging, epc or backprop, or a spec with settings.
    Inference takes `steps` gradient steps, at `state_rate` and with `state_momentum`. By default
    that rate starts at the rule's, and falls whenever inference raises the energy. `output` is
    cross_entropy or squared_error, and `precisions` weigh each block's error.

    `down` adds blocks that lead from the classes back to the input, whose errors have the weight
    `down_precision`. The trained network then reads an input by `inference`.

    `shape` and `classes` are by default those of the first batch and of the last block. `loss` is
    logged for the forward pass. Every `measure_every` batches, training also measures the
    `disequilibrium` and each block's `cosine` with backprop.
    """

    predictor: Layered

    def __init__(
        self,
        network: Network,
        rule: str | Spec = "pc",
        steps: int = 8,
        state_rate: float | None = None,
        state_momentum: float = 0.5,
        output: str = "cross_entropy",
        precisions: Sequence[float] | None = None,
        label_smoothing: float = 0.0,
        down: Network | None = None,
        down_precision: float = 0.001,
        inference: Spec | None = None,
        shape: Shape | None = None,
        classes: Classes | None = None,
        optimizer: Spec | None = None,
        measure_every: int = 100,
    ) -> None:
        require_share("model.label_smoothing", label_smoothing)
        require_count("model.measure_every", measure_every)
        chosen = build({"part": rule} if isinstance(rule, str) else rule, Rule)
        rate = chosen.state_rate if state_rate is None else state_rate
        how = Relaxation(steps, rate, state_momentum, chosen.errors)
        spec: Spec = {"output": output, "precisions": precisions}
        if down is None:
            if inference is not None:
                raise InputError("model.inference needs downward blocks, in model.down.")
            spec |= {"part": "pcn_upward", "relaxation": asdict(how)}
        elif chosen.both_ways:
            spec |= {"part": "pcn_bidirectional", "down_precision": down_precision}
            spec |= {"inference": inference or {}}
        else:
            raise InputError(f"Downward blocks learn by the rule pc or ipc, not by {rule}.")
        given = {"network": network} if down is None else {"network": network, "down": down}
        super().__init__(assembled(spec, given, shape, classes), optimizer)
        self.save_hyperparameters(ignore=list(given))
        self.hparams.update({name: self.predictor.spec[name] for name in given})
        usual, count = self.settings, chosen.weight_steps(steps)
        self.settings = replace(usual, rate=usual.rate / count, muon=usual.muon / count)
        self.rule, self.how, self.label_smoothing = chosen, how, label_smoothing
        self.measure_every, self._measuring = measure_every, False
        self._adapts, self._stability = state_rate is None, Stability(chosen.most_rise)
        if not how.errors and steps < (needed := self.predictor.hierarchy.depth - 1):
            warnings.warn(
                f"An error travels one block a step, so with steps={steps} the first blocks never "
                f"learn. Take {needed} steps or more, or rule='epc'.",
                stacklevel=2,
            )

    def forward(self, x: Tensor) -> Tensor:
        """The forward pass's logits."""
        return self.predictor(as_float(x))

    def check(self, x: Tensor, y: Tensor) -> None:
        if not self.predictor.inputs.shape:
            data, shape = getattr(self.trainer, "datamodule", None), list(x.shape[1:])
            if isinstance(data, Data):
                self._shaped(data.inputs, self.hparams["classes"] or data.classes.tolist())
            else:
                normalised = ((x < 0) | (x > 1)).any()
                inputs = {"part": "tensor_inputs", "shape": shape} if normalised else shape
                self._shaped(inputs, self.hparams["classes"])
        super().check(x, y)

    def _shaped(self, shape: Shape, classes: Classes | None) -> None:
        """Put the same blocks in a predictor that knows its inputs."""
        old = self.predictor
        self.predictor = assembled(old.spec, dict(old.named_children()), shape, classes)
        self.predictor.training = old.training
        spec = self.predictor.spec
        self.hparams.update({name: spec[name] for name, _ in old.named_children()})
        self.hparams.update(shape=spec["inputs"], classes=spec["classes"])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        model = checkpoint["pplightning"]["model"]
        if "relaxation" in model:
            checkpoint["pplightning"]["model"] = model | {"relaxation": asdict(self.how)}
        checkpoint["state_rate"] = self.how.rate

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if self._adapts:
            self.how = replace(self.how, rate=checkpoint.get("state_rate", self.how.rate))
        stored = checkpoint["pplightning"]["model"]
        if stored["inputs"].get("shape") and not self.predictor.inputs.shape:
            self._shaped(stored["inputs"], stored["classes"])

    def losses(self, x: Tensor, y: Tensor) -> Losses:
        hierarchy, count = self.predictor.hierarchy, len(self.predictor.classes)
        target = functional.one_hot(y, count).to(x.dtype)
        if self.label_smoothing:
            target = target * (1 - self.label_smoothing) + self.label_smoothing / count
        if not self.training:
            output = self.predictor.network(x).to(x.dtype)
            return Losses({"loss": hierarchy.output.loss(output, target).mean()}, output)

        observed = Observation(x, features={"target": target})
        lesson = Lesson(hierarchy, observed, self.how, self._learn)
        downward = self._downward_energy(lesson)
        ends = self.rule.infer(lesson)
        found = [end.objective.energies(end.state, observed) for end in ends]
        left = torch.stack(
            [total(e).mean() / end.nudge for end, e in zip(ends, found, strict=True)]
        )
        first = hierarchy.upward(hierarchy.depth, observed).first
        assert first is not None
        loss, energy = hierarchy.output.loss(first[:, 0], target).mean(), left.mean()
        began = loss * hierarchy.precisions.get(f"up_{hierarchy.depth}", 1) + downward
        self._stability.note(began, left[0].detach(), ends[0].nudge)
        # The value is the forward pass's loss, as in validation. The gradient is the energy's.
        terms = {"loss": loss + (energy - energy.detach()), "energy": left[0] * ends[0].nudge}
        terms |= {f"energy/{name}": value.detach().mean() for name, value in found[0].items()}
        if self._adapts and ends[0].state.latents:
            terms["state_rate"] = loss.new_full((), self.how.rate)
        if self._measuring:
            self._require_stable()
            terms |= self._measures(lesson, ends[0], energy)
        return Losses(terms, first[:, 0])

    @staticmethod
    def _downward_energy(lesson: Lesson) -> Tensor | float:
        """The downward terms' energy at the forward pass. Inference reuses their predictions."""
        hierarchy = lesson.hierarchy
        if not hierarchy.down:
            return 0.0
        objective = hierarchy.part(hierarchy.downward_terms())
        return objective(lesson.forward_pass, lesson.observed).detach().mean()

    @staticmethod
    def _measures(lesson: Lesson, end: Settled, energy: Tensor) -> dict[str, Tensor]:
        cosines = measures.cosines(lesson, energy)
        found = {f"cosine/up_{number}": value for number, value in cosines.items()}
        if cosines:
            found["cosine"] = torch.stack([*cosines.values()]).mean()
        if end.state.latents and lesson.hierarchy.depth > 1:
            found["disequilibrium"] = measures.disequilibrium(lesson, end)
        return found

    def _learn(self, energy: Tensor) -> None:
        """A step of the weights in mid-batch. It keeps the gradients that are accumulating."""
        (optimizer,), strategy = self.trainer.optimizers, self.trainer.strategy
        weights = [p for group in optimizer.param_groups for p in group["params"]]
        energy = energy * getattr(self.trainer.train_dataloader, "share", 1)
        gradients = torch.autograd.grad(energy, weights, materialize_grads=True)
        held = [weight.grad for weight in weights]
        for weight, gradient in zip(weights, gradients, strict=True):
            # A fused step needs each gradient in its weight's layout.
            weight.grad = strategy.reduce(torch.empty_like(weight).copy_(gradient))
        self.on_before_optimizer_step(optimizer)
        optimizer.step()
        for weight, kept in zip(weights, held, strict=True):
            weight.grad = kept
        torch.clear_autocast_cache()

    def on_train_start(self) -> None:
        self._stability = Stability(self.rule.most_rise)

    def on_train_batch_start(self, batch: Any, index: int) -> None:
        self._measuring = index % self.measure_every == 0

    def on_train_batch_end(self, *_: Any) -> None:
        if self._adapts:
            warned = torch.as_tensor(
                self._stability.warned, dtype=torch.float32, device=self.device
            )
            if self.trainer.strategy.reduce(warned):
                least = self.rule.state_rate / _MOST_BACKING
                self.how = replace(self.how, rate=max(least, self.how.rate * _BACK_OFF))

    def _require_finite(self, name: str, value: float) -> None:
        self._require_stable()
        super()._require_finite(name, value)

    def _require_stable(self) -> None:
        """This makes a GPU wait, so it is called only where a metric has to be read anyway."""
        if self._stability.diverged:
            raise InputError(
                f"Inference diverged by step {self.global_step}: it raised the energy instead of "
                f"lowering it. Try a model.state_rate under {self.how.rate:.2g}, or a lower "
                "model.optimizer.rate."
            )
