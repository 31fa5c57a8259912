"""The term that explains an input as a mixture of a class's examples, each of them deformed."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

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
from pplightning.methods.fewshot.grouping import best_members, members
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
    """A class predicts the input as a weighted mean of its `refined` best examples, each deformed.

    The energy is log min_w wᵀ G w, over weights w that sum to 1. G holds the products of the
    examples' whitened errors, times `overlap` off the diagonal. Each example's ‖θ‖² + `floor` is
    added on the diagonal, where θ is its deformation. The logarithm is what a Gaussian's energy
    becomes when its precision is solved for.

    A bank of `draws` deformations of each example picks the best examples and their first θ. The
    latents are θ and "exemplar", the examples' numbers. Both lead with (sample, class, example).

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
        self.single = aligner(viewed, likelihood, deformations).objective  # of one example alone
        self.full_size = Reconstruction(Exemplars(exemplars), likelihood, redrawn or deformations)
        self.view, self.bank, self.floor = view, Bank(draws), floor
        self.members = members(owners)
        self.refined = min(refined, self.members.shape[1])
        self.correlation = viewed.new_full((self.refined,) * 2, overlap).fill_diagonal_(1)

    def _viewed(self, observed: Observation) -> Observation:
        return observed.once(self, lambda: self.view(observed))

    def _matches(self, observed: Observation) -> tuple[Tensor, Tensor]:
        """The bank's energies (sample, class, example), padded with ∞, and its best draws."""

        def matched() -> tuple[Tensor, Tensor]:
            energies, draws = self.bank.match(self.single, self._viewed(observed))
            return functional.pad(energies, (0, 1), value=torch.inf)[:, self.members], draws

        return observed.once(self.bank, matched)

    def initial(self, state: State, observed: Observation) -> dict[str, Tensor]:
        energies, draws = self._matches(observed)
        chosen = best_members(energies, self.members, self.refined)
        chosen = chosen.take_along_dim(state.hypotheses[..., None], 1)
        found = self.bank.state(chosen.flatten(1), draws).latents
        return {k: v.view(*chosen.shape, -1) for k, v in found.items()} | {"exemplar": chosen}

    def estimate(self, state: State, observed: Observation) -> Tensor:
        lowest = self._matches(observed)[0].amin(2).gather(1, state.hypotheses)
        return lowest.mul_(2).add_(self.floor).log_()

    def _singly(self, state: State) -> State:
        """The same latents, with a hypothesis for each example."""
        latents = {p.block: state.latents[p.block].flatten(1, 2) for p in self.single.deformations}
        return State(state.latents["exemplar"].flatten(1), latents)

    def predict(self, state: State, observed: Observation) -> Tensor:
        """Each deformed example's prediction of the view: (sample, class × example, *view)."""
        view = self._viewed(observed)
        return state.once(self, lambda: self.single.predict(self._singly(state), view))

    def stepped(self, block: str, state: State, observed: Observation) -> Tensor:
        """The block after one Gauss-Newton step of each example on its own."""
        singly, prediction = self._singly(state), self.predict(state, observed)
        value = GaussNewton().solve(block, self.single, singly, self._viewed(observed), prediction)
        return value.view(state.latents[block].shape)

    def _mixture(self, state: State, observed: Observation) -> tuple[Tensor, Tensor]:
        """The energy (sample, class) and the weights (sample, class, example), in closed form."""

        def solved() -> tuple[Tensor, Tensor]:
            view, shape = self._viewed(observed), state.latents["exemplar"].shape
            errors = self.single.likelihood.whiten(view.error(self.predict(state, observed)), view)
            errors = errors.view(*shape, -1)
            gram = (errors @ errors.mT).mul_(self.correlation)
            diagonal = gram.diagonal(dim1=2, dim2=3).add_(self.floor)
            for part in self.single.deformations:
                diagonal += state.latents[part.block].square().sum(3)
            weights = torch.linalg.solve_ex(gram, gram.new_ones(*shape, 1)).result[..., 0]
            total = weights.sum(2)
            return -total.log(), weights / total[..., None]

        return state.once((self, "mixture"), solved)

    def _mixed(self, each: Tensor, state: State, observed: Observation) -> Tensor:
        """The weighted means of (sample, class × example, ...): (sample, class, ...)."""
        weights = self._mixture(state, observed)[1]
        means = weights[:, :, None] @ each.reshape(*weights.shape, -1)
        return means.view(*weights.shape[:2], *each.shape[2:])

    def energy(self, state: State, observed: Observation) -> Tensor:
        return self._mixture(state, observed)[0]

    def placed(self, prediction: Tensor, observed: Observation) -> Tensor:
        """A prediction, moved to where the input lies if the exemplars were cut out of theirs."""
        return prediction

    def view_error(self, state: State, observed: Observation) -> Tensor:
        """What each class's mixture leaves unexplained of the view: (sample, class, *view)."""
        mixed = self._mixed(self.predict(state, observed), state, observed)
        return self._viewed(observed).error(mixed)

    def account(self, state: State, observed: Observation) -> Account:
        weights = self._mixture(state, observed)[1]
        each = self.full_size.predict(self._singly(state), observed)
        prediction = self.placed(self._mixed(each, state, observed), observed)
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
