"""An inference as configs and stored models describe it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import Any, Self

from pplightning.errors import InputError, require_count, require_share
from pplightning.inference.engine import Block, Engine
from pplightning.inference.parts import Deformation, Generator, Likelihood, Prior, Start, Update
from pplightning.inference.terms import Term
from pplightning.registry import Spec, build, construct


@dataclass(frozen=True)
class Inference:
    """The keys of a file in `conf/inference`. `Engine` says what most of them do."""

    steps: int = 0
    tolerance: float | None = None
    start: Spec = field(default_factory=lambda: {"part": "guess"})
    prune: Sequence[Sequence[int]] = ()
    shortlist: int | None = None
    generator: str | None = None  # one of the model's, by name; by default its usual one
    likelihood: Spec | None = None  # by default the model's own
    deformations: Sequence[Spec] = ()
    blocks: Mapping[str, Spec] = field(default_factory=dict)  # each with a prior and an update
    terms: Mapping[str, Spec] = field(default_factory=dict)  # beside the model's own
    precisions: Mapping[str, float] = field(default_factory=dict)
    # These three are for the classifier around the engine.
    level: bool = False  # stretch each image to span [0, 1] first
    temperature: float = 1.0  # divides F when a head's answers are averaged over hypotheses
    first_pass: float = 0.0  # the feed-forward pass's least share of a head's logits

    @classmethod
    def of(cls, spec: Mapping[str, Any]) -> Self:
        known = [key.name for key in fields(cls)]
        for key in sorted(spec.keys() - set(known)):
            advice = " or ".join(get_close_matches(key, known, 2) or known)
            raise InputError(f"There is no setting inference.{key}. Did you mean {advice}?")
        return construct(cls, spec)

    def __post_init__(self) -> None:
        require_count("inference.steps", self.steps, least=0)
        require_share("inference.first_pass", self.first_pass)
        if self.shortlist is not None:
            require_count("inference.shortlist", self.shortlist)
        if not self.temperature > 0:
            raise InputError(f"inference.temperature must be above 0, not {self.temperature}.")
        if any(len(pair) != 2 or pair[1] < 1 for pair in self.prune):
            raise InputError("inference.prune lists pairs [iteration, hypotheses kept].")
        for name, block in self.blocks.items():
            if "update" not in block or block.keys() - {"prior", "update"}:
                raise InputError(
                    f"inference.blocks.{name} takes an update, and optionally a prior."
                )

    def engine(
        self,
        generator: Generator | None = None,
        likelihood: Likelihood | None = None,
        *,
        terms: Mapping[str, Term] | None = None,
    ) -> Engine:
        """The engine, on a model's own parts."""
        if generator is None and (self.likelihood or self.deformations):
            raise InputError("This model's terms take no other likelihood or deformations.")
        blocks = {
            name: Block(build(b.get("prior", {"part": "flat"}), Prior), build(b["update"], Update))
            for name, b in self.blocks.items()
        }
        return Engine(
            generator,
            build(self.likelihood, Likelihood) if self.likelihood else likelihood,
            blocks,
            self.steps,
            self.tolerance,
            build(self.start, Start),
            [build(deformation, Deformation) for deformation in self.deformations],
            self.prune,
            self.shortlist,
            {**(terms or {}), **{name: build(term, Term) for name, term in self.terms.items()}},
            self.precisions,
        )
