"""Draws of a value whose distribution is put together by hand: a mixture, a hurdle, a truncation, an `_lpdf`.

Its probability is a weighted sum of built-in densities, with weights that change only at the values that it is
compared with. Those values cut the line into points and stretches. The statements are run once for each point, and
once for each density in each stretch, with that density's mass there in its place and zero for the others. That gives
the probability of every outcome, however the code reaches it. Unless they add up to one, nothing is drawn.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from posterity.analysis.pointwise.laws import cannot_simulate, log_term, narrowed, real
from posterity.analysis.pointwise.sites import array_name, bound_names, enclosures, fresh, known_part
from posterity.errors import ModelError
from posterity.ir import nodes as ir
from posterity.ir.traversal import assigned_names, children, mentioned_names, rewrite, walk
from posterity.maths.distributions import DISTRIBUTIONS

COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
LOGIC = ("logical_not", "logical_and", "logical_or")
TOLERANCE = 1e-6
# Each mass is scaled by this and the result is scaled back, which spoils the total if a density is raised to a power.
# No sum of round weights undoes a power of e.
LOG_SCALE = -1.0
IMPOSSIBLE, UNDEFINED, ONE = ir.Literal(-math.inf), ir.Literal(math.nan), ir.Literal(1.0)
UNIFORM = ir.Law("uniform", (ir.Literal(0.0), ONE))

End = ir.Expression | None
# What to do with an outcome, which is a value or a factor to draw from, and with its weight.
Store = Callable[[ir.Expression | ir.Factor, ir.Expression], ir.Body]


@dataclass(frozen=True)
class Stretch:
    """The values above `below` and not above `top`, of which `inside` is one."""

    below: End
    top: End
    inside: ir.Expression


def _is(relation: str, first: ir.Expression, second: ir.Expression) -> ir.Call:
    return ir.Call(relation, (first, second), ir.INT)


def _plus(value: ir.Expression, step: int) -> ir.Expression:
    if isinstance(value, ir.Literal):
        return ir.Literal(value.value + step)
    return ir.Call("add", (value, ir.Literal(step)), value.type)


def _declared(name: ir.Name, value: ir.Expression | None = None) -> ir.Declare:
    return ir.Declare(ir.Variable(name.name, name.type), value)


def _once(body: ir.Body) -> ir.For:
    """A scope that `Break` and `Continue` leave."""
    return ir.For(fresh(ir.INT).name, ir.Literal(1), ir.Literal(1), body)


class Compound:
    """The distribution of `place`. `first` is the statement of the model before which the draw is to be made.

    `statements` has, by the id of each statement of the model that is about the place, the parts of it that are.
    """

    def __init__(
        self, program: ir.Program, place: ir.Expression, statements: Mapping[int, Sequence[ir.Factor | ir.Term]]
    ):
        self.place, self.statements, self.statement = place, statements, next(iter(statements.values()))[0]
        self.functions = {function.name: function for function in program.functions}
        span = self._span(program.model)
        self.first = span[0]
        self.changing = bound_names(span) | assigned_names(span)
        self.total, self.inlining = fresh(ir.REAL), list[str]()
        self.body = self._flattened(span)
        self.overwritten = self._overwritten()
        self.changing |= bound_names(self.body)
        laws = [law for node in walk(self.body) if (law := self._component(node))]
        kinds = {DISTRIBUTIONS[str(law.family)].discrete for law in laws} or {self.place.type.element == "int"}
        if len(kinds) > 1 or mentioned_names(self.place) & self.changing:
            raise self.refusal()
        (self.discrete,) = kinds
        self.points = self._sorted(list(self._compared(ir.Block(self.body))))
        self.stretches = list(self._between(self.points)) if self.points else [self._truncation(laws)]

    def refusal(self) -> ModelError:
        return cannot_simulate("this term is not a distribution to draw from", self.statement)

    def _span(self, model: ir.Body) -> ir.Body:
        """In one round of the loops over the observations: the statements from the first about it to the last."""
        found = [around for statement, around in enclosures(model) if id(statement) in self.statements]
        counters = mentioned_names(self.place)
        loops = [[each for each in around if isinstance(each, ir.For)] for around in found]
        own = [[loop for loop in each if loop.counter in counters] for each in loops]
        nested = [id(loop) for loop in own[0]]
        if any([id(loop) for loop in each[: len(nested)]] != nested for each in loops):
            raise self.refusal()
        body = own[0][-1].body if own[0] else model
        about = [
            at
            for at, statement in enumerate(body)
            if any(id(node) in self.statements or node == self.place for node in walk(statement))
        ]
        return body[about[0] : about[-1] + 1]

    def _flattened(self, body: ir.Body, result: ir.Name | None = None) -> ir.Body:
        """The statements add to `total`, functions of the observation are written out, and each density stands alone.

        Within a function, `result` takes what it returns.
        """
        flat: list[ir.Statement] = []
        for statement in body:
            match statement:
                case ir.Factor() | ir.Term():
                    for own in self.statements.get(id(statement), ()):
                        term = self._lifted(log_term(own), flat)
                        flat.append(ir.Assign(self.total, real("add", self.total, term)))
                case ir.If():
                    sides = (self._flattened(side, result) for side in (statement.then, statement.otherwise))
                    flat.append(ir.If(statement.condition, *sides))
                case ir.Block():
                    flat.append(ir.Block(self._flattened(statement.body, result)))
                case ir.For() | ir.While():
                    flat.append(replace(statement, body=self._flattened(statement.body)))
                case ir.Return((value,)) if result:
                    flat += [ir.Assign(result, self._lifted(value, flat)), ir.Break()]
                case ir.Return():
                    raise self.refusal()
                case ir.Declare() | ir.Assign() | ir.Unpack() if statement.value:
                    flat.append(replace(statement, value=self._lifted(statement.value, flat)))
                case ir.Reject() | ir.Evaluate():
                    pass
                case _:
                    flat.append(statement)
        return tuple(flat)

    def _lifted(self, node: Any, before: list[ir.Statement]) -> Any:
        """The same value, once the statements that are added to `before` have run."""
        if not any(map(self._takes_observation, walk(node))):
            return node
        name = fresh(ir.REAL)
        match node:
            case ir.Density(value, law, "log_density") if value == self.place and isinstance(law.family, str):
                before.append(ir.Unpack((name,), node))
            case ir.Density(value, ir.Law(ir.UserFamily() as family, arguments, None, None), "log_density"):
                before += self._inlined(family.log_density, (value, *arguments), name)
            case ir.Apply(function, arguments) if node.type == ir.REAL:
                before += self._inlined(function, arguments, name)
            case ir.Conditional() if node.type == ir.REAL:
                sides = (self._flattened((ir.Assign(name, side),)) for side in (node.if_true, node.if_false))
                before += [_declared(name), ir.If(node.condition, *sides)]
            case ir.Call():
                return replace(node, arguments=tuple(self._lifted(argument, before) for argument in node.arguments))
            case _:
                raise self.refusal()
        return name

    def _takes_observation(self, node: ir.Node) -> bool:
        is_density = isinstance(node, ir.Density) and node.kind == "log_density"
        return (is_density or isinstance(node, ir.Apply)) and self.place in children(node)

    def _inlined(self, name: str, arguments: Sequence[ir.Expression], result: ir.Name) -> ir.Body:
        if name in self.inlining:
            raise self.refusal()
        function, suffix = self.functions[name], fresh(ir.INT).name
        entry: list[ir.Statement] = [_declared(result)]
        bound: dict[str, ir.Expression] = {}
        for parameter, argument in zip(function.parameters, arguments, strict=True):
            # What the observation may be compared with has to keep the names that are known before the call.
            if argument == self.place or (argument.type == parameter.type and not argument.type.rank):
                bound[parameter.name] = self._lifted(argument, entry) if argument != self.place else argument
            else:
                bound[parameter.name] = own = fresh(parameter.type)
                entry.append(ir.Unpack((own,), self._lifted(argument, entry)))

        def renamed(node: Any) -> Any:
            if isinstance(node, ir.Name) and node.name in bound:
                return bound[node.name]
            if isinstance(node, ir.Name | ir.Variable):
                return replace(node, name=node.name + suffix)
            return replace(node, counter=node.counter + suffix) if isinstance(node, ir.For | ir.Tabulate) else node

        self.inlining.append(name)
        body = self._flattened(rewrite(function.body, renamed), result)
        self.inlining.pop()
        return *entry, _once(body)

    def _component(self, node: ir.Node) -> ir.Law | None:
        """The law, if this is the statement in which a density of the value stands alone."""
        match node:
            case ir.Unpack(value=ir.Density(value, law, "log_density")) if value == self.place:
                return law
        return None

    def _overwritten(self) -> list[ir.Name | ir.Index]:
        """The parts of outer variables that the statements assign to, which are put back after each run."""
        inner = bound_names(self.body) | {self.total.name}
        places = (node.place for node in walk(self.body) if isinstance(node, ir.Assign))
        outer = [place for place in places if array_name(place) not in inner]
        steady = mentioned_names(tuple(outer)) - self.changing - inner
        parts: Any = (known_part(place, steady | {array_name(place)}) or place for place in outer)
        return list(dict.fromkeys(part.base if getattr(part, "indices", None) == () else part for part in parts))

    def _compared(self, node: ir.Node) -> Iterator[ir.Expression]:
        """The values that the observation is compared with. It may have no other use, except under a law."""
        node = self._component(node) or node
        parts: list[Any] = list(children(node))
        if self.place in parts:
            if isinstance(node, ir.Call) and node.function in COMPARISONS:
                yield parts[1] if parts[0] == self.place else parts[0]
            elif getattr(node, "condition", None) == self.place or getattr(node, "function", None) in LOGIC:
                yield ir.Literal(0)
            elif not isinstance(node, ir.Density):
                raise self.refusal()
        for part in parts:
            yield from self._compared(part)

    def _sorted(self, values: Collection[Any]) -> list[ir.Expression]:
        if all(isinstance(value, ir.Literal) for value in values):
            numbers = sorted({value.value for value in values})
            ends: list[Any] = [ir.Literal(number) for number in numbers]
        else:
            ends = list(dict.fromkeys(values))
            if len(ends) > 2 or mentioned_names(tuple(ends)) & self.changing or self.place in walk(tuple(ends)):
                raise self.refusal()
            if len(ends) == 2:
                kind = ir.INT if self.discrete else ir.REAL
                ends = [ir.Conditional(_is("less", *ends), first, second, kind) for first, second in (ends, ends[::-1])]
        if any(end.type.rank or (self.discrete and end.type != ir.INT) for end in ends):
            raise self.refusal()
        return ends

    def _between(self, points: Sequence[ir.Expression]) -> Iterator[Stretch]:
        for low, high in pairwise([None, *points, None]):
            if low and high:
                inside: ir.Expression = real("multiply", 0.5, real("add", low, high))
            else:
                inside = ir.Literal(math.inf if low else -math.inf)
            yield Stretch(low, _plus(high, -1) if high and self.discrete else high, inside)

    def _truncation(self, laws: Sequence[ir.Law]) -> Stretch:
        """As the tails of its own laws show it, where a model divides by their mass."""
        tails = [node for node in walk(self.body) if isinstance(node, ir.Density) and node.law in laws]
        tails = [node for node in tails if node.kind in ("log_cdf", "log_ccdf")]
        ends: list[End] = [*self._sorted([node.value for node in tails])]
        if len(ends) == 1:
            ends.insert(tails[0].kind == "log_ccdf", None)
        if len(ends) > 2:
            raise self.refusal()
        below, top = ends or (None, None)
        return Stretch(below, top, self.place)

    def code(self, store: Store, uniform: ir.Expression | None, rescaled: bool = False) -> ir.Body:
        """Stores the outcome that a `uniform` variate chooses, with a weight of 1; or each, with its probability.

        If the probabilities do not add up to one, it then stores `UNDEFINED`. With `rescaled`, the weights of a plain
        mixture are first divided by their sum, whose log is added as a term.
        """
        every = uniform is None
        mass, reached, threshold, log_sum = (fresh(ir.REAL) for _ in range(4))

        def offered(log_probability: ir.Expression, stored: Callable[[ir.Expression], ir.Body]) -> ir.Body:
            after = real("add", reached, mass)
            chosen = _is("logical_and", _is("less_equal", reached, threshold), _is("less", threshold, after))
            return (
                ir.Assign(mass, real("exp", real("subtract", log_probability, log_sum))),
                ir.If(_is("greater", mass, ir.Literal(0.0)) if every else chosen, stored(mass if every else ONE)),
                ir.Assign(reached, after),
            )

        body: list[ir.Statement] = [_declared(mass), _declared(reached, ir.Literal(0.0)), _declared(self.total)]
        body.append(_declared(threshold, uniform and real("multiply", 1 - TOLERANCE, uniform)))
        body.append(_declared(log_sum, ir.Literal(0.0)))
        if rescaled and self.stretches == [Stretch(None, None, self.place)]:
            body += self._run(self.place, lambda name, law: (_declared(name, ir.Literal(0.0)),))
            body += [ir.Assign(log_sum, self.total), ir.Term(log_sum)]
            # A part with no density in it is flat, and may hold any mass however low it is.
            body += self._run(self.place, lambda name, law: (_declared(name, IMPOSSIBLE),))
            body.append(ir.If(_is("greater", self.total, IMPOSSIBLE), (ir.Assign(reached, UNDEFINED),)))
        for point in self.points:
            body += self._at_point(point)
            body += offered(self.total, lambda weight, point=point: store(point, weight))  # type: ignore[misc]
        for stretch in self.stretches:
            body += self._within(stretch, store, offered)
        whole = _is("less", real("abs", real("subtract", reached, 1)), ir.Literal(TOLERANCE))
        return (ir.Block((*body, ir.If(whole, (), store(UNDEFINED, ONE)))),)

    def _run(self, value: ir.Expression, component: Callable[[ir.Name, ir.Law], ir.Body]) -> ir.Body:
        """Leaves in `total` what the statements add if the observation is `value`, and changes nothing else."""

        def rule(node: Any) -> Any:
            if law := self._component(node):
                return component(node.names[0], law)
            if isinstance(node, ir.Call) and node.function in COMPARISONS + LOGIC and self.place in node.arguments:
                return replace(node, arguments=tuple(value if each == self.place else each for each in node.arguments))
            if getattr(node, "condition", None) == self.place:
                return replace(node, condition=_is("not_equal", value, ir.Literal(0)))
            is_tail = isinstance(node, ir.Density) and node.kind != "log_density"
            return replace(node, value=value) if is_tail and node.value == self.place else node

        saved, restored = [], []
        for place in self.overwritten:
            copy = fresh(place.type)
            shape = tuple(ir.Call("length", (place, ir.Literal(axis)), ir.INT) for axis in range(place.type.rank))
            saved.append(ir.Declare(ir.Variable(copy.name, copy.type, shape), place))
            restored.append(ir.Assign(place, copy))
        return ir.Assign(self.total, ir.Literal(0.0)), ir.Block((*saved, _once(rewrite(self.body, rule)), *restored))

    def _at_point(self, point: ir.Expression) -> ir.Body:
        return self._run(
            point, lambda name, law: (_declared(name, ir.Density(point, law) if self.discrete else IMPOSSIBLE),)
        )

    def _within(self, stretch: Stretch, store: Store, offered: Callable[..., ir.Body]) -> ir.Body:
        """Offers each density in turn. `seen` counts those that a run meets."""
        turn, seen, own = fresh(ir.INT), fresh(ir.INT), fresh(ir.REAL)
        lowest = _plus(stretch.below, 1) if stretch.below and self.discrete else stretch.below

        def run(in_turn: Callable[[ir.Name, ir.Law, ir.Law], ir.Body]) -> ir.Body:
            def component(name: ir.Name, law: ir.Law) -> ir.Body:
                cut = narrowed(law, lowest, stretch.top)
                chosen = (ir.If(_is("equal", seen, turn), in_turn(name, law, cut)),) if cut else ()
                return _declared(name, IMPOSSIBLE), ir.Assign(seen, _plus(seen, 1)), *chosen

            return ir.Assign(seen, ir.Literal(0)), *self._run(stretch.inside, component)

        def weighed(name: ir.Name, law: ir.Law, cut: ir.Law) -> ir.Body:
            mass: ir.Expression = ir.Literal(0.0)
            if stretch.below and cut.lower != law.lower:
                mass = ir.Density(stretch.below, law, "log_ccdf")
            if stretch.top and cut.upper != law.upper:
                mass = real("add", mass, ir.Density(stretch.top, replace(cut, upper=law.upper), "log_cdf"))
            return ir.Assign(own, mass), ir.Assign(name, real("add", own, LOG_SCALE))

        def stored(weight: ir.Expression) -> ir.Body:
            span = self.statement.span
            return run(lambda name, law, cut: store(ir.Factor(self.place, cut, span=span), weight))

        step = ir.Assign(turn, _plus(turn, 1)), _declared(own, IMPOSSIBLE), *run(weighed)
        offer = ir.If(_is("greater", own, IMPOSSIBLE), offered(real("subtract", self.total, LOG_SCALE), stored))
        loop = ir.While(_is("less", turn, seen), (*step, offer))
        return _declared(turn, ir.Literal(0)), _declared(seen, ir.Literal(1)), loop


def with_draws(body: ir.Body, draws: Mapping[Compound, ir.Body]) -> ir.Body:
    """The model, with each of these before the first statement of its compound."""
    result: list[ir.Statement] = []
    for statement in body:
        result += [each for compound, code in draws.items() if compound.first is statement for each in code]
        if isinstance(statement, ir.If):
            sides = (with_draws(side, draws) for side in (statement.then, statement.otherwise))
            statement = ir.If(statement.condition, *sides, span=statement.span)
        elif isinstance(statement, ir.For | ir.While | ir.Block):
            statement = replace(statement, body=with_draws(statement.body, draws))
        result.append(statement)
    return tuple(result)
