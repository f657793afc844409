"""A Stan model as the rest of the engine sees it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from posterity.errors import PosterityWarning, Source, Span
from posterity.ir import nodes as ir
from posterity.ir.traversal import walk
from posterity.languages.definition import Needs, Translation
from posterity.languages.stan import syntax
from posterity.languages.stan.parser import parse
from posterity.languages.stan.priors import check_subject, parse_prior
from posterity.languages.stan.program import translate_program
from posterity.languages.stan.scope import Scope
from posterity.languages.stan.tokens import Lexer
from posterity.wording import listed


class StanDefinition:
    """`includes` has the text of each included file, by its path from the model's folder."""

    language = "stan"

    def __init__(
        self, source: Source, tree: syntax.Tree, includes: Mapping[str, str], priors: tuple[syntax.Sampling, ...] = ()
    ):
        scope = Scope()
        self.source = source
        self.includes = includes
        self.program = translate_program(scope, tree, priors, Span(source, 0, 0))
        self._warnings = tuple(scope.warnings)
        self._tree = tree
        self._priors = priors

    def needs(self) -> Needs:
        program = self.program
        lengths: list[ir.Expression] = []
        for node in walk(program):
            if isinstance(node, ir.Variable):
                lengths += node.shape
            elif isinstance(node, ir.For):
                lengths.append(node.high)
        used = {length.name for length in lengths if isinstance(length, ir.Name)}
        sizes = tuple(variable.name for variable in program.data if variable.name in used)
        return Needs(tuple(variable.name for variable in program.data), sizes=sizes)

    def translate(self, data: ir.Data) -> Translation:
        gaps = [name for name in self._not_meant_to_miss if name in data and np.isnan(data[name]).any()]
        if not gaps:
            return Translation(self.program, data, self._warnings)
        message = (
            f"Some values of {listed(gaps)} are missing. Stan neither skips nor imputes them, and a comparison "
            "with one is false. Unless the model never reads them, leave out those rows or test them with is_nan."
        )
        return Translation(self.program, data, (*self._warnings, PosterityWarning("data", message)))

    @cached_property
    def _not_meant_to_miss(self) -> list[str]:
        """The data that the program reads, unless it looks for missing values itself."""
        nodes = list(walk(self.program))
        if any(isinstance(node, ir.Call) and node.function == "is_nan" for node in nodes):
            return []
        read = {node.name for node in nodes if isinstance(node, ir.Name)}
        return [variable.name for variable in self.program.data if variable.name in read]

    def with_prior(self, text: str) -> StanDefinition:
        """The model with a statement such as `slope ~ normal(0, 1)` in place of the prior of its left side."""
        prior = parse_prior(text)
        check_subject(prior, self.program)
        return StanDefinition(self.source, self._tree, self.includes, (*self._priors, prior))


def read(source: Source, includes: Mapping[str, str] | None = None) -> StanDefinition:
    """Parse and check a program. Given `includes`, as a saved fit holds them, it opens no file."""
    lexer = Lexer(source, includes)
    return StanDefinition(source, parse(source, lexer), lexer.included)
