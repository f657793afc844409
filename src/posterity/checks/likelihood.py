"""A model's observations one by one: their labels, log likelihoods, means and new draws."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.pointwise import programs
from posterity.analysis.pointwise.compound import Compound
from posterity.analysis.pointwise.laws import cannot_simulate, censoring
from posterity.analysis.pointwise.restating import restated
from posterity.analysis.pointwise.sites import ARITHMETIC, Site, declined, enclosures, sites_of
from posterity.analysis.provenance import users_name
from posterity.analysis.slicing import computed_from
from posterity.analysis.split import Split, split_program
from posterity.checks.given import Values, spaced, written
from posterity.compiler.model import CompiledModel, compile_model
from posterity.compiler.passes.censor import censor
from posterity.errors import ModelError
from posterity.evidence.refusals import trick_value
from posterity.ir.nodes import Density, Factor, If, Law, Literal, Program, Term
from posterity.ir.traversal import mentioned_names, unknown_names, walk, without_prints
from posterity.languages.definition import Translation
from posterity.maths.distributions import DISTRIBUTIONS

EXAMPLES, IMPUTED_DRAWS = 3, 100
MOST_VISITS, FEWEST_DRAWS = 200_000_000, 500

Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Observed:
    """An array that the likelihood explains. Its elements are numbered on from those of the arrays before it."""

    name: str
    shape: tuple[int, ...]
    start: int
    sites: list[Site]

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.shape)

    @property
    def title(self) -> str:
        """As the left side has it: `y`, or `log(y)`."""
        title = users_name(self.name)
        for function in self.sites[0].transforms:
            title = f"{'f' if function in ARITHMETIC else function}({title})"
        return title

    @property
    def laws(self) -> list[Law]:
        statements = tuple(site.part.statement for site in self.sites)
        return [node.law for node in walk(statements) if isinstance(node, Factor | Density)]

    @property
    def discrete(self) -> bool:
        families = [DISTRIBUTIONS[law.family] if isinstance(law.family, str) else law.family for law in self.laws]
        return all(family.discrete for family in families) if families else self.sites[0].place.type.element == "int"

    def among(self, elements: Indices) -> NDArray[np.bool_]:
        return (elements >= self.start) & (elements < self.stop)


class Likelihood:
    """Raises `ModelError`, with the reason, if the likelihood is not a product over observations.

    `example` has any draws of the unknowns. An observation is one element of the data, or several that share a factor.
    """

    def __init__(self, translation: Translation, observed: Collection[str], example: Values, seed: int):
        self.seed, self.observed = seed, observed
        self.translation = for_checking(translation)
        self.split: Split = split_program(self.translation.program, observed)
        self.fixed = fixed_values(self.translation, seed)
        self.sites = sites_of(self.split, self.fixed)
        self.arrays: list[Observed] = []
        for name in dict.fromkeys(site.name for site in self.sites):
            sites = [site for site in self.sites if site.name == name]
            self.arrays.append(Observed(name, self.fixed[name].shape, self.size, sites))
        self.shapes = {array.name: array.shape for array in self.arrays}
        self._programs: dict[tuple, Program] = {}
        self.example = spaced(example, EXAMPLES)
        self._survey()

    @property
    def size(self) -> int:
        return self.arrays[-1].stop if self.arrays else 0

    def _survey(self) -> None:
        model = self._model("survey", programs.survey, np.arange(self.size))
        record = written(model, spaced(self.example, 1), np.random.default_rng(0)).reshape(
            programs.VALUE + 1, self.size
        )
        if np.isnan(record[programs.OWNER]).any():
            raise declined("the model rejects the point at which they were looked for")
        self.owners = record[programs.OWNER].astype(np.intp) - 1
        self.elements: Indices = np.flatnonzero(self.owners >= 0)
        self.observations, self.sizes = np.unique(self.owners[self.elements], return_counts=True)
        self.statements, self.values = record[programs.STATEMENTS] + record[programs.CENSORINGS], record[programs.VALUE]
        if not self.elements.size:
            raise ModelError("the model explains no observations", cause="the data have no rows")
        if record[programs.CLASHES].any():
            raise declined("the statements about them overlap", self.sites[0].part.statement.span)
        shared = (record[programs.CENSORINGS] > 1) & (record[programs.STATEMENTS] == 0)
        for array in self.arrays:
            if shared[array.start : array.stop].any():
                cause = f"several censored observations share one value of {array.title}"
                raise declined(cause, array.sites[0].part.statement.span, "give each its own")
            if not any(site.transforms for site in array.sites):
                self.values[array.start : array.stop] = self.fixed[array.name].ravel()

    def tables(self, slots: NDArray) -> dict[str, NDArray]:
        """The data that give each element its slot."""
        return {
            programs.table_name(array.name): slots[array.start : array.stop].reshape(array.shape).astype(float)
            for array in self.arrays
        }

    def slots_of(self, chosen: Indices, whole: bool = False) -> NDArray:
        """With `whole`, the other elements of a chosen observation share its slot."""
        slots = np.zeros(self.size + 1)
        slots[chosen] = np.arange(1, len(chosen) + 1)
        return slots[self.owners] if whole else slots[:-1]

    def _model(
        self,
        kind: str,
        make: Callable[..., Program],
        chosen: Indices,
        whole: bool = False,
        sites: list[Site] | None = None,
    ) -> CompiledModel:
        if (key := (kind, len(chosen))) not in self._programs:
            self._programs[key] = make(self.split, sites or self.sites, self.shapes, len(chosen))
        data = {**self.translation.data, **self.tables(self.slots_of(chosen, whole))}
        return compile_model(self._programs[key], data, seed=self.seed)

    def scorer(self, observations: Indices) -> CompiledModel:
        return self._model("log likelihood", programs.log_likelihoods, observations, whole=True)

    def simulator(self, elements: Indices, means: bool = False) -> CompiledModel:
        """`elements` must hold whole observations."""
        make = partial(programs.predictions, compounds=self._compounds, means=means)
        return self._model("means" if means else "draws", make, elements)

    def log_likelihoods(self, values: Values, observations: Indices) -> NDArray:
        """Shape (draw, observation)."""
        return written(self.scorer(observations), values, np.random.default_rng(0))

    def replicates(self, values: Values, elements: Indices, generator: np.random.Generator) -> NDArray:
        """Shape (draw, element). Where a law reads other observations, they keep their observed values."""
        return written(self.simulator(elements), values, generator)

    def means(self, values: Values, elements: Indices) -> NDArray:
        return written(self.simulator(elements, means=True), values, np.random.default_rng(0))

    @cached_property
    def selected(self) -> Program:
        return programs.selected(self.split, self.sites, self.shapes)

    def without(self, observation: int) -> Translation:
        """The model with one observation left out. Whatever else was computed from the data is unchanged."""
        data = {**self.translation.data, **self.tables(self.owners != observation)}
        return replace(self.translation, program=self.selected, data=data)

    def elements_of(self, observations: Indices) -> Indices:
        return np.flatnonzero(np.isin(self.owners, observations))

    def thinned(self, values: Values, most: int) -> Values:
        """At most so many draws, and fewer for large data, since each draw takes a pass over all of it."""
        return spaced(values, min(most, max(FEWEST_DRAWS, MOST_VISITS // self.size)))

    def subset(self, most: int) -> Indices:
        """All observations, or a random choice that depends on their number alone, so that models share it."""
        if len(self.observations) <= most:
            return self.observations
        return np.sort(np.random.default_rng(0).choice(self.observations, most, replace=False))

    def labels(self, elements: Indices, whole: bool = False) -> list[str]:
        """`y[3]`, also for a `whole` observation that is the third row of a matrix."""
        labels: list[str] = []
        for array in self.arrays:
            own = elements[array.among(elements)]
            sizes = self.sizes[np.searchsorted(self.observations, own)] if whole else np.ones(len(own), int)
            ranks = {math.prod(array.shape[rank:]): rank for rank in range(len(array.shape) + 1)}
            places = np.transpose(np.unravel_index(own - array.start, array.shape or (1,))) + 1
            title = array.title
            for place, size in zip(places.tolist(), sizes.tolist(), strict=True):
                shown = ",".join(map(str, place[: ranks.get(size)]))
                labels.append(f"{title}[{shown}]" if shown else title)
        return labels

    def trick(self) -> Site | None:
        """A factor whose data are a device for adding a term to the log density, unless the user says otherwise."""
        for array in self.arrays:
            values = self.values[self.elements[array.among(self.elements)]]
            for site in array.sites if values.size and users_name(array.name) not in self.observed else ():
                value = trick_value(site.part.statement, lambda trials: trials == Literal(1))
                if site.part.sighting.arguments.values and (values == value).all():
                    return site
        return None

    def _is_compound(self, array: Observed) -> bool:
        """A log CDF stands for a censored value, unless the observation itself decides where it is used."""
        around = {id(statement): held for statement, held in enclosures(self.split.program.model)}

        def is_plain(site: Site) -> bool:
            statement, seen = site.part.statement, site.part.sighting
            if isinstance(statement, Factor):
                return site.batched and isinstance(statement.law.family, str)
            conditions = tuple(each.condition for each in around[id(seen.statement)] if isinstance(each, If))
            limits = (reading.left for reading in seen.value.densities)
            fixed = not any(limit.unknowns for limit in limits)
            return bool(censoring(statement)) and fixed and site.place not in walk(conditions)

        return not all(map(is_plain, array.sites))

    @cached_property
    def _compounds(self) -> dict[Site, Compound]:
        """Each under the first site of its array. Raises, with the reason, if the data cannot be simulated."""
        if trick := self.trick():
            name = users_name(trick.name)
            cause = f"every value of {name} is the same, as in the zeros or ones trick"
            raise cannot_simulate(cause, trick.part.statement, f"if they are real observations, add --observed {name}")
        compounds = {}
        for array in self.arrays:
            several = self.statements[array.start : array.stop].max(initial=0) > 1
            if self._is_compound(array):
                compounds[array.sites[0]] = self._compound(array.sites)
            elif several or len({site.transforms for site in array.sites}) > 1:
                raise cannot_simulate(f"{array.title} has more than one factor", array.sites[-1].part.statement)
        if compounds:
            self._require_whole(compounds)
        return compounds

    def _compound(self, sites: list[Site]) -> Compound:
        statements: dict[int, list[Factor | Term]] = {}
        for site in sites:
            if site.place != sites[0].place:
                raise cannot_simulate("this term is not a distribution to draw from", site.part.statement)
            statements.setdefault(id(site.part.sighting.statement), []).append(site.part.statement)
        return Compound(self.split.program, sites[0].place, statements)

    def _require_whole(self, compounds: dict[Site, Compound]) -> None:
        make = partial(programs.predictions, compounds=compounds, means=False)
        rows = written(self._model("draws", make, self.elements), self.example, np.random.default_rng(0))
        for array in self.arrays:
            if array.sites[0] in compounds and np.isnan(rows[:, array.among(self.elements)]).all(axis=0).any():
                cause = f"the probabilities that the model gives to the values of {array.title} do not add up to one"
                raise cannot_simulate(cause, array.sites[0].part.statement)

    def require_simulable(self) -> None:
        self._compounds  # noqa: B018

    @cached_property
    def censored(self) -> list[Site]:
        """The statements about values that are known only to lie within limits."""
        plain = (site for array in self.arrays if not self._is_compound(array) for site in array.sites)
        return [site for site in plain if censoring(site.part.statement)]

    def require_uncensored(self) -> None:
        for site in self.censored:
            raise cannot_simulate("the model does not say how they come to be censored", site.part.statement)

    def require_fair_sample(self) -> None:
        """Stan's users may write censored values as bounded unknowns, which leaves in the data only the others."""
        families = {law.family for array in self.arrays for law in array.laws}
        alike = [
            part
            for part in self.split.of("prior")
            if isinstance(part.statement, Factor)
            and part.statement.law.family in families
            and part.sighting.arguments.unknowns
        ]
        left = set(unknown_names(censor(self.translation).program)) if alike else set()
        for part in alike:
            if not part.sighting.value.unknowns <= left:
                cause = "this seems to state censored values, and those in the data are then no fair sample"
                raise cannot_simulate(cause, part.statement, "state them with a log CDF")

    def completed(self, values: Values, elements: Indices, generator: np.random.Generator) -> NDArray:
        """The observed values. A censored one is replaced by a value within its limits, each at a draw of its own."""
        if not self.censored:
            return self.values[elements]
        model = self._model("imputations", programs.imputations, elements, sites=self.censored)
        rows = written(model, spaced(values, IMPUTED_DRAWS), generator).reshape(-1, 2, len(elements))
        drawn, censored = rows[generator.integers(len(rows), size=len(elements)), :, np.arange(len(elements))].T
        return np.where(censored == 0, self.values[elements], drawn)

    @cached_property
    def lagged(self) -> bool:
        """Whether a law reads observations, as that of an autoregression does."""
        derived = computed_from(self.split.program, self.shapes)
        return any(mentioned_names(tuple(array.laws)) & derived for array in self.arrays)


def for_checking(translation: Translation) -> Translation:
    """It prints nothing, and a censored observation has the mass of its interval in place of a latent value."""
    translation = replace(translation, program=restated(without_prints(translation.program)))
    factors = (node for node in walk(translation.program.model) if isinstance(node, Factor))
    if not any(factor.law.family == "interval" for factor in factors):
        return translation
    integrated = censor(translation)
    before, after = (len(split_program(each.program).of("likelihood")) for each in (translation, integrated))
    return integrated if after == before else translation


def fixed_values(translation: Translation, seed: int) -> dict[str, NDArray]:
    """The data, and the variables that the setup computes from them."""
    program = without_prints(replace(translation.program, definitions=(), model=(), generated=()))
    return dict(compile_model(program, translation.data, seed=seed).data)
