"""The term that explains an input as a mixture of a class's examples, each of them deformed."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pplightning.inference import (
    Account,
    Block,
    ClosedForm,
    Deformation,
    Engine,
    FreeEnergy,
    Generator,
    Likelihood,
    Observation,
    Reconstruction,
    State,
    Term,
)
from pplightning.inference.priors import Normal
from pplightning.inference.solvers import GaussNewton
from pplightning.inference.starts import Bank
from pplightning.registry import register


class Exemplars(Generator):
    """Each hypothesis is one stored example, and predicts that example."""

    def __init__(self, examples: Tensor) -> None:
        self.examples = examples

    def draws(self, count: int, random: torch.Generator | None = None) -> State:
        numbers = torch.arange(len(self.examples), device=self.examples.device)
        return State(numbers.expand(count, -1), {})

    def guess(self, observed: Observation) -> State:
        return self.draws(len(observed))

    def generate(self, state: State, observed: Observation) -> Tensor:
        chosen = self.examples.index_select(0, state.hypotheses.flatten())
        return chosen.unflatten(0, state.hypotheses.shape)


def aligner(
    examples: Tensor, likelihood: Likelihood, deformations: Sequence[Deformation], steps: int = 0
) -> Engine:
    """Deforms single examples to match an input, by Gauss-Newton steps under unit normal priors."""
    blocks = {part.block: Block(Normal(), GaussNewton()) for part in deformations}
    return Engine(Exemplars(examples), likelihood, blocks, steps, deformations=deformations)


class Template(Term):
    """log min_w wᵀ G w, over weights w on a class's `refined` best examples that sum to 1.

    G holds the products of the deformed examples' whitened errors, scaled by `overlap` off the
    diagonal. Each one's ‖θ‖² + `floor` is added on it. The logarithm is what a Gaussian's energy
    becomes when its precision is solved for. The examples and their first θ come from a bank of
    `draws` predictions each. The latents are (sample, class, example, ...).

    Errors are measured on a small `view` of the input. The account redraws the explanation at full
    size, by the deformations `redrawn` if those differ.
    """

    def __init__(
        self,
        exemplars: Tensor,
        owners: Tensor,
        view: Callable[[Observation], Observation],
        likelihood: Likelihood,
        deformations: Sequence[Deformation],
        *,
        draws: int,
        refined: int,
        overlap: float,
        floor: float,
        redrawn: Sequence[Deformation] | None = None,
    ) -> None:
        super().__init__()
        viewed = torch.cat([view(Observation(some)).values for some in exemplars.split(256)])
        self.single = aligner(viewed, likelihood, deformations).objective
        self.full_size = Reconstruction(Exemplars(exemplars), likelihood, redrawn or deformations)
        self.view, self.bank, self.overlap, self.floor = view, Bank(draws), overlap, floor
        groups = list(owners.argsort(stable=True).split(owners.bincount().tolist()))
        self.members = pad_sequence(groups, True, -1)  # (class, example), padded with −1
        self.refined = min(refined, self.members.shape[1])

    def _viewed(self, observed: Observation) -> Observation:
        return observed.once(self, lambda: self.view(observed))

    def _matches(self, state: State, observed: Observation) -> tuple[Tensor, Tensor, Tensor]:
        """Each class's examples, their energies in the bank, and every example's best draw."""
        view = self._viewed(observed)
        energies, draws = view.once(self.bank, lambda: self.bank.match(self.single, view))
        members = self.members[state.hypotheses]
        found = energies.gather(1, members.clamp(min=0).flatten(1)).view(members.shape)
        return members, found.where(members >= 0, torch.inf), draws

    def initial(self, state: State, observed: Observation) -> dict[str, Tensor]:
        members, energies, draws = self._matches(state, observed)
        energies, order = energies.topk(self.refined, largest=False)
        # A small class repeats its best example.
        chosen = members.gather(2, order.where(energies.isfinite(), order[..., :1]))
        found = self.bank.state(chosen.flatten(1), draws).latents
        return {k: v.unflatten(1, chosen.shape[1:]) for k, v in found.items()} | {
            "exemplar": chosen
        }

    def estimate(self, state: State, observed: Observation) -> Tensor:
        return (2 * self._matches(state, observed)[1].amin(2) + self.floor).log()

    def _singly(self, state: State) -> State:
        """The same latents, with a hypothesis for each example."""
        latents = {p.block: state.latents[p.block].flatten(1, 2) for p in self.single.deformations}
        return State(state.latents["exemplar"].flatten(1), latents)

    def predict(self, state: State, observed: Observation) -> Tensor:
        """Of the view, by each example: (sample, class × example, *view)."""
        view = self._viewed(observed)
        return state.once(self, lambda: self.single.predict(self._singly(state), view))

    def stepped(self, block: str, state: State, observed: Observation) -> Tensor:
        singly, prediction = self._singly(state), self.predict(state, observed)
        value = GaussNewton().solve(block, self.single, singly, self._viewed(observed), prediction)
        return value.view(state.latents[block].shape)

    def _mixture(self, state: State, observed: Observation) -> tuple[Tensor, Tensor]:
        """The energy (sample, class) and the weights (sample, class, example), in closed form."""
        view, shape = self._viewed(observed), state.latents["exemplar"].shape
        errors = self.single.likelihood.whiten(view.error(self.predict(state, observed)), view)
        errors = errors.unflatten(1, shape[1:])
        gram = self.overlap * (errors @ errors.mT)
        own = (1 - self.overlap) * torch.linalg.vector_norm(errors, dim=3).square() + self.floor
        for part in self.single.deformations:
            own = own + state.latents[part.block].square().sum(3)
        gram.diagonal(dim1=2, dim2=3).add_(own)
        weights = torch.linalg.solve_ex(gram, torch.ones_like(own)[..., None]).result[..., 0]
        total = weights.sum(2, keepdim=True)
        return -total[..., 0].log(), weights / total

    def energy(self, state: State, observed: Observation) -> Tensor:
        return self._mixture(state, observed)[0]

    def placed(self, prediction: Tensor, observed: Observation) -> Tensor:
        """A prediction in the exemplars' layout, in the input's."""
        return prediction

    def mixed(self, state: State, observed: Observation) -> Tensor:
        """Each class's explanation of the view: (sample, class, *view)."""
        weights = self._mixture(state, observed)[1]
        each = self.predict(state, observed).unflatten(1, weights.shape[1:])
        return torch.einsum("sce,sce...->sc...", weights, each)

    def account(self, state: State, observed: Observation) -> Account:
        weights = self._mixture(state, observed)[1]
        each = self.full_size.predict(self._singly(state), observed).unflatten(1, weights.shape[1:])
        prediction = self.placed(torch.einsum("sce,sce...->sc...", weights, each), observed)
        error = observed.error(prediction)
        # Each explanation's precision is inferred from its own errors.
        variance = observed.total(error.square()) / observed.count() + 1e-6
        precision = (1 / variance).view(*variance.shape, *[1] * (error.ndim - 2)).expand_as(error)
        used = state.latents["exemplar"].gather(2, weights.argsort(2, descending=True))
        return Account(prediction, error, observed.masked(precision), used)


@register("template_step")
class TemplateStep(ClosedForm):
    """A Gauss-Newton step on the deformation of each example in a template."""

    def solve(
        self,
        block: str,
        objective: FreeEnergy,
        state: State,
        observed: Observation,
        prediction: Tensor,
    ) -> Tensor:
        return objective.terms["template"].stepped(block, state, observed)  # type: ignore[operator]
