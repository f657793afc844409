"""A model as the methods see it, and how a program becomes one."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any

from posterity.analysis.slicing import bare_prior
from posterity.analysis.split import Split
from posterity.compiler.gibbs.target import sampling_target
from posterity.compiler.model import CompiledModel, compile_model
from posterity.compiler.passes import apply_passes
from posterity.compiler.passes.censor import censor
from posterity.compiler.passes.links import links
from posterity.compiler.passes.marginalise import marginalise
from posterity.compiler.target import Target
from posterity.errors import PosterityWarning, Source, Span
from posterity.evidence.estimates import Estimate
from posterity.evidence.gaps import divided_by, lent_priors
from posterity.evidence.nested import Progress
from posterity.evidence.prior import Prior, refuse_flat_priors, study_prior
from posterity.evidence.recipe import Recipe
from posterity.evidence.sampled import Sampled
from posterity.evidence.space import Space, Standardising
from posterity.inference.settings import Settings
from posterity.ir import nodes as ir
from posterity.ir.traversal import rewrite, unknown_names, walk
from posterity.languages.definition import Translation
from posterity.wording import FEW, listed

# Without gradients a discrete unknown costs these methods far more than it costs a fit, so dearer sums are worth it.
SUMMING_EFFORT = 20
IRREGULAR_FUNCTIONS = ("log_sum_exp", "log_mix", "log", "sin", "cos", "tan", "fmax", "max", "step")
NOWHERE = Span(Source("model", ""), 0, 0)


class Integrand(ABC):
    """The evidence is the integral of `space.joint`, or of what `sample` samples, less the `normaliser`, in logs."""

    settings: Settings
    progress: Progress | None = None

    @property
    @abstractmethod
    def joint(self) -> Target: ...

    @property
    @abstractmethod
    def prior(self) -> Prior: ...

    @property
    @abstractmethod
    def space(self) -> Space: ...

    @abstractmethod
    def sample(self, settings: Settings) -> Sampled: ...

    @property
    def normaliser(self) -> Estimate:
        return self.prior.normaliser

    @property
    def nested_offset(self) -> Estimate:
        """What turns the mean likelihood over the space's prior into the evidence."""
        return self.prior.reach

    @property
    def writer(self) -> Target:
        """Writes all that the model reports, from positions of the space."""
        return self.joint


def _is_irregular(node: ir.Node) -> bool:
    match node:
        case ir.Call(function):
            return function in IRREGULAR_FUNCTIONS or function.startswith(("ode_", "hmm_"))
        case ir.Unknown(place):
            return place.type.element == "int"
    return isinstance(node, ir.Law) and node.family == "normal_mixture"


class ProgramIntegrand(Integrand):
    """The split must be clear. Each part is made when it is first needed."""

    def __init__(
        self,
        translation: Translation,
        split: Split,
        gaps: set[str],
        settings: Settings,
        no_pass: Collection[str] = (),
        progress: Progress | None = None,
    ):
        self.settings, self.no_pass, self.progress = settings, no_pass, progress
        self._observations, self._generated = split.observations, translation.program.generated
        # Passes copy statements but keep their spans, so each statement of the prior is known by a span of its own.
        self._prior_spans: dict[int, Span] = {}
        program = split.rewritten(lambda part: self._marked(part.statement) if part.role == "prior" else part.statement)
        lent = lent_priors(split, gaps, translation.data) if gaps else ()
        marked = rewrite(lent, lambda node: self._marked(node) if isinstance(node, ir.Factor) else node)
        program = replace(program, model=(*marked, *divided_by(lent), *program.model), generated=())
        self.stated = replace(translation, program=program)
        self._recipe = Recipe(self._prior_of(self.stated).program)
        refuse_flat_priors(self._recipe, lambda: self._compiled(self.stated))

    def _marked(self, statement: ir.Factor | ir.Term) -> ir.Statement:
        span = replace(statement.span or NOWHERE)
        self._prior_spans[id(span)] = span
        return replace(statement, span=span)

    def _is_prior(self, statement: ir.Factor | ir.Term) -> bool:
        return id(statement.span) in self._prior_spans

    def _prior_of(self, translation: Translation, summed: bool = False) -> Translation:
        def rule(node: Any) -> Any:
            return () if isinstance(node, ir.Factor | ir.Term) and not self._is_prior(node) else node

        prior = marginalise(translation, SUMMING_EFFORT, self._is_prior) if summed else translation
        program = rewrite(prior.program, rule) if prior is translation else prior.program
        return replace(prior, program=bare_prior(program, self._observations))

    def _compiled(self, translation: Translation) -> CompiledModel:
        return compile_model(translation.program, translation.data, self.settings.seed)

    @cached_property
    def _censored(self) -> Translation:
        """A likelihood that is 0 or 1 gives a search nothing to climb, so censored values are integrated out."""
        factors = (node for node in walk(self.stated.program) if isinstance(node, ir.Factor))
        return censor(self.stated) if any(factor.law.family == "interval" for factor in factors) else self.stated

    @cached_property
    def _narrowed(self) -> bool:
        """Whether censoring has become some unknown's bounds, so that the space has only a part of the prior."""
        stated = set(map(id, walk(self.stated.program.definitions)))
        return any(isinstance(node, ir.Unknown) and id(node) not in stated for node in walk(self._censored.program))

    @cached_property
    def _arranged(self) -> tuple[Translation, Standardising | None]:
        return Standardising.of(self._censored, self.settings.seed)

    @cached_property
    def _linked(self) -> Translation:
        return links(self._arranged[0])

    @cached_property
    def joint(self) -> CompiledModel:
        return self._compiled(marginalise(self._linked, SUMMING_EFFORT))

    @cached_property
    def _prior_target(self) -> CompiledModel:
        return self._compiled(self._prior_of(self._linked, summed=True))

    @cached_property
    def prior(self) -> Prior:
        prior = self._prior_of(self._censored)
        recipe = self._recipe if self._censored is self.stated else Recipe(prior.program)
        return study_prior(prior, recipe, self._prior_target, self.settings)

    @cached_property
    def normaliser(self) -> Estimate:
        if not self._narrowed:
            return self.prior.normaliser
        prior = self._prior_of(self.stated)
        return study_prior(prior, self._recipe, self._compiled(prior), self.settings).normaliser

    @property
    def nested_offset(self) -> Estimate:
        if not self._narrowed:
            return self.prior.reach
        return self.prior.reach + self.prior.normaliser - self.normaliser

    @cached_property
    def space(self) -> Space:
        if standardising := self._arranged[1]:
            standardising.held = self.joint.held
        prior, irregular = self.prior, any(map(_is_irregular, walk(self.stated.program)))
        return Space(
            self._prior_target, self.joint, prior.draws, prior.simulator, standardising, prior.walls, irregular
        )

    @cached_property
    def _sampling_target(self) -> CompiledModel:
        translation = apply_passes(self.stated, (*self.no_pass, "marginalise"))
        translation = translation if "marginalise" in self.no_pass else marginalise(translation, SUMMING_EFFORT)
        if translation.program == self.joint.program and not self.joint.held:
            translation = replace(translation, program=self.joint.program)  # Whose code is then reused.
        return sampling_target(translation, self.settings.seed)

    def sample(self, settings: Settings) -> Sampled:
        return Sampled(self._sampling_target, settings, progress=self.progress)

    @cached_property
    def writer(self) -> CompiledModel:
        program = self.joint.program
        return compile_model(
            replace(program, generated=program.generated + self._generated), self.joint.data, self.settings.seed
        )

    @property
    def warnings(self) -> list[PosterityWarning]:
        """Stan's users write a censored value as a bounded unknown, which the definition takes for a bounded prior."""
        if self._censored is not self.stated or not any(any(drawn.cut) for drawn in self._recipe.drawn.values()):
            return []
        left = set(unknown_names(censor(self.stated).program))
        names = [
            name for name in unknown_names(self.stated.program) if name not in left and name in self._recipe.dependent
        ]
        message = (
            f"The bounds of {listed(names or [''], FEW)} were taken as part of the prior, which is renormalised. "
            "If they are censored observations, that leaves their probability out of the evidence: state it with a "
            "log CDF, as in target += normal_lccdf(limit | mu, sigma)."
        )
        return [PosterityWarning("unreliable_evidence", message)] if names else []
