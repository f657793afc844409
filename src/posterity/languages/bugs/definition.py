"""A BUGS model that has been read and waits for its data."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from posterity.errors import Error, ModelError, PosterityWarning, Source, UsageError
from posterity.ir import nodes as ir
from posterity.ir.traversal import walk as walk_program
from posterity.languages.axes import Axes
from posterity.languages.bugs.axes import model_axes
from posterity.languages.bugs.families import check_law
from posterity.languages.bugs.functions import check_call
from posterity.languages.bugs.parser import parse_model, parse_relations
from posterity.languages.bugs.priors import replace_prior
from posterity.languages.bugs.syntax import Call, Model, Relation, Variable, range_ends, walk
from posterity.languages.bugs.translation import mentions, translate
from posterity.languages.definition import Needs, Translation


@dataclass
class BugsDefinition:
    model: Model
    warnings: tuple[PosterityWarning, ...] = ()
    language: str = "bugs"
    as_winbugs: BugsDefinition | None = None  # Where WinBUGS would read a range differently.
    _last: ir.Program | None = field(default=None, init=False, repr=False)

    def needs(self) -> Needs:
        relations = (*self.model.data, *self.model.relations)
        defined = dict.fromkeys(relation.target.name for relation in relations)
        required = tuple(dict.fromkeys(x.name for x in mentions(self.model) if x.name not in defined))
        ends = [ends[1] for relation in relations for x in walk(*relation.frame) if (ends := range_ends(x))]
        ends += [size for variable in self.model.declarations for size in variable.indices if size]
        sizes = {end.name for end in ends if isinstance(end, Variable) and not end.indices}
        return Needs(required, tuple(defined), tuple(name for name in required if name in sizes))

    def axes(self) -> Axes:
        return model_axes(self.model)

    def translate(self, data: ir.Data) -> Translation:
        try:
            translation = translate(self.model, data)
        except Error as error:
            with suppress(Error):
                if self.as_winbugs:
                    return self.as_winbugs.translate(data)
            # A range that was misread is a likely cause of any fault in the structure.
            doubts = [warning.message for warning in self.warnings[:1] if "a:b-1" not in (error.fix or "")]
            fix = "; also see ".join(filter(None, [error.fix, *doubts]))
            raise type(error)(error.message, error.span, error.cause, fix or None) from None
        if not (self._last and _same(self._last, translation.program)):
            self._last = translation.program
        return replace(translation, program=self._last, warnings=(*self.warnings, *translation.warnings))

    def with_prior(self, text: str) -> BugsDefinition:
        """The model with the distribution of one variable, or of one element, replaced: `b ~ dnorm(0, 1)`."""
        model = self.model
        for relation in parse_relations(Source("prior", text)):
            if not relation.stochastic or relation.loops:
                raise UsageError("a prior is one relation with ~", relation.span, fix="write it as b ~ dnorm(0, 1)")
            _check(relation)
            model = replace_prior(model, relation)
        return BugsDefinition(model, self.warnings, as_winbugs=self.as_winbugs and self.as_winbugs.with_prior(text))


def read(source: Source) -> BugsDefinition:
    model, warnings = parse_model(source)
    for relation in (*model.data, *model.relations):
        _check(relation)
    for node in walk(*model.declarations):
        if isinstance(node, Call):
            check_call(node)
    if not model.relations:
        raise ModelError(f"{source.name} defines nothing", cause="its model { } has no relation")
    definition = BugsDefinition(model, tuple(warnings))
    if re.search(r"\s:|:\s", source.text):
        loose, doubts = parse_model(source, loose_colon=True)
        if {doubt.message for doubt in doubts} - {warning.message for warning in warnings}:
            definition.as_winbugs = BugsDefinition(loose, tuple(doubts))
    return definition


def _check(relation: Relation) -> None:
    if relation.stochastic:
        check_law(relation)
    for node in walk(*relation.frame, *relation.inputs):
        if isinstance(node, Call):
            check_call(node)


def _same(one: ir.Program, other: ir.Program) -> bool:
    """Equality of programs leaves out which elements they report."""
    shown = ([node.reported for node in walk_program(x) if isinstance(node, ir.Variable)] for x in (one, other))
    return one == other and all(map(np.array_equal, *shown))
