"""Stan's functions that take a function: ODE and algebraic solvers, quadrature, reduce_sum and map_rect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from posterity.errors import ModelError, Span
from posterity.ir import nodes as ir
from posterity.languages.stan.distributions import user_density
from posterity.languages.stan.scope import DENSITY_SUFFIXES, DROPS_CONSTANTS, Scope, UserFunction
from posterity.languages.stan.types import FUNCTION, INT, REAL, VECTOR, StanType, listing
from posterity.languages.stan.user_functions import applied, choose, require_data
from posterity.languages.stan.values import Site, Value, after, describe, expect, names_of
from posterity.wording import did_you_mean

REALS, INTS = REAL.array(), INT.array()


class Slot(NamedTuple):
    role: str
    type: StanType
    data_only: bool = False


class Solver(NamedTuple):
    """A call is: the function, `leading`, `passed_on`, `controls`; or, with no `passed_on`, any others at the end.

    The user's function takes `bound`, then what is passed on. `defaults` stand in for controls that are left out.
    """

    function: str
    bound: tuple[StanType, ...]
    returns: StanType
    result: StanType
    leading: tuple[Slot, ...]
    controls: tuple[Slot, ...] = ()
    passed_on: tuple[Slot, ...] | None = None
    defaults: tuple[float, ...] = ()


_DATA = Slot("the real data", REALS, True), Slot("the integer data", INTS, True)
_TIMES = Slot("the initial time", REAL), Slot("the times", REALS)
_LIMITS = Slot("the lower limit", REAL), Slot("the upper limit", REAL)
_TOLERANCES = Slot("the relative tolerance", REAL, True), Slot("the absolute tolerance", REAL, True)
_CONTROLS = *_TOLERANCES, Slot("the limit on steps", INT, True)
_OLD_CONTROLS = *_TOLERANCES, Slot("the limit on steps", REAL, True)
_GUESS = (Slot("the first guess", VECTOR),)


def _solvers() -> dict[str, Solver]:
    plain = {}
    for name in ("ode_rk45", "ode_ckrk", "ode_adams", "ode_bdf"):
        plain[name] = Solver(name, (REAL, VECTOR), VECTOR, VECTOR.array(), (Slot("the initial state", VECTOR), *_TIMES))
    for name in ("solve_newton", "solve_powell"):
        plain[name] = Solver(name, (VECTOR,), VECTOR, VECTOR, _GUESS)
    for name in ("integrate_1d_gauss_kronrod", "integrate_1d_double_exponential"):
        plain[name] = Solver("integrate_1d", (REAL, REAL), REAL, REAL, _LIMITS)
    solvers = plain | {f"{name}_tol": solver._replace(controls=_CONTROLS) for name, solver in plain.items()}

    arrays = Slot("the parameters", REALS), *_DATA
    leading = Slot("the initial state", REALS), *_TIMES
    ode = Solver("ode_rk45", (REAL, REALS), REALS, REALS.array(), leading, _OLD_CONTROLS, arrays, (1e-6, 1e-6, 10**6))
    stiff = ode._replace(defaults=(1e-10, 1e-10, 10**8))
    passed_on = Slot("the parameters", VECTOR), *_DATA
    algebra = Solver("solve_powell", (VECTOR,), VECTOR, VECTOR, _GUESS, _OLD_CONTROLS, passed_on, (1e-10, 1e-6, 1000))
    return solvers | {
        "integrate_ode": ode,
        "integrate_ode_rk45": ode,
        "integrate_ode_adams": stiff._replace(function="ode_adams"),
        "integrate_ode_bdf": stiff._replace(function="ode_bdf"),
        "algebra_solver": algebra,
        "algebra_solver_newton": algebra._replace(function="solve_newton"),
        "integrate_1d": Solver("integrate_1d", (REAL, REAL), REAL, REAL, _LIMITS, _TOLERANCES[:1], arrays),
    }


SOLVERS = _solvers()
HIGHER_ORDER = (*SOLVERS, "reduce_sum", "reduce_sum_static", "map_rect")


def call_higher_order(scope: Scope, name: str, arguments: Sequence[Value], span: Span) -> Value:
    if not arguments or arguments[0].type != FUNCTION:
        cause = describe(arguments[0]) if arguments else "it is given nothing"
        raise ModelError(f"{name} takes a function first", span, cause, "name a function of the functions block")
    if name in SOLVERS:
        return _solve(Site(scope, span, SOLVERS[name].result), name, arguments[0], arguments[1:])
    if name == "map_rect":
        return _map_rect(Site(scope, span, VECTOR), arguments[0], arguments[1:])
    return _reduce_sum(Site(scope, span, REAL), name, arguments[0], arguments[1:])


def _fill(site: Site, name: str, slots: Sequence[Slot], arguments: Sequence[Value], open_ended: bool) -> list[Value]:
    """The arguments checked against their slots, and any others as they are."""
    if len(arguments) < len(slots) or (len(arguments) > len(slots) and not open_ended):
        cause = f"after the function it takes {', '.join(slot.role for slot in slots)}"
        raise ModelError(f"{name} cannot take {len(arguments) + 1} arguments", site.span, cause)
    filled = []
    for slot, argument in zip(slots, arguments, strict=False):
        filled.append(expect(argument, slot.type, f"{slot.role} of {name}", explicit=True))
        # Old functions could not mark an argument as data. One that is not data gets its derivative all the same.
        if slot.data_only and not site.scope.function:
            require_data(argument, f"{slot.role} of {name}")
    return [*filled, *arguments[len(slots) :]]


def _callee(scope: Scope, caller: str, reference: Value, given: Sequence[Value], returns: StanType) -> UserFunction:
    written, span = reference.span.text.strip("() "), reference.span
    name = written.replace("_lupdf", "_lpdf").replace("_lupmf", "_lpmf")
    sums = caller.startswith("reduce_sum")
    if name not in scope.functions:
        cause = "the functions block does not define it"
        raise ModelError(f"{caller} cannot call '{written}'", span, cause, did_you_mean(name, scope.functions))
    if sums and name != written:
        scope.allow(DROPS_CONSTANTS, f"'{written}'", span)
    elif scope.effect_of(written) or (name.endswith(DENSITY_SUFFIXES) and not sums):
        raise ModelError(f"{caller} cannot call '{written}'", span, "it needs a plain function, with no special suffix")
    types = tuple(value.type for value in given)
    chosen = choose(scope, name, types, span)
    if chosen is None or chosen[1].result != returns:
        defined = " and ".join(f"{known.result} {name}{listing(known.parameters)}" for known in scope.functions[name])
        cause = f"it needs {returns} {name}{listing(types)}, and the program defines {defined}"
        raise ModelError(f"{caller} cannot call '{written}' with these arguments", span, cause)
    return chosen[1]


def _solve(site: Site, name: str, reference: Value, arguments: Sequence[Value]) -> Value:
    solver = SOLVERS[name]
    count = len(solver.leading)
    controls: Sequence[Value | float]
    if solver.passed_on is None:
        filled = _fill(site, name, solver.leading + solver.controls, arguments, open_ended=True)
        controls, others = filled[count : count + len(solver.controls)], filled[count + len(solver.controls) :]
    else:
        slots = solver.leading + solver.passed_on
        tuned = len(arguments) > len(slots)
        filled = _fill(site, name, slots + solver.controls if tuned else slots, arguments, open_ended=False)
        controls, others = filled[len(slots) :] or solver.defaults, filled[count : len(slots)]
    bound = [site.variable("argument", type) for type in solver.bound]
    given = [*bound, *map(site.keep, others)]
    function = _callee(site.scope, name, reference, given, solver.returns)
    body = applied(function, given, site.span)
    closure = ir.Closure(tuple(names_of(value)[0] for value in bound), body, span=site.span)
    call = site.call(solver.function, closure, *filled[:count], *controls)
    return site.value(call, all(argument.data for argument in arguments))


def _reduce_sum(site: Site, name: str, reference: Value, arguments: Sequence[Value]) -> Value:
    """Every partition gives the same sum, and chains already fill the cores: so take one slice, the whole."""
    if arguments and not arguments[0].type.dims:
        raise ModelError(f"{name} slices an array", arguments[0].span, describe(arguments[0]))
    slots = Slot("the array to slice", arguments[0].type if arguments else REALS), Slot("the grain size", INT)
    whole, _, *others = _fill(site, name, slots, arguments, open_ended=True)
    whole = site.keep(whole)
    ends = (Value(INT, (end,), site.span) for end in (site.node(1), site.length(whole)))
    given = [whole, *ends, *(site.keep(other) if other.prelude else other for other in others)]
    function = _callee(site.scope, name, reference, given, REAL)
    if function.name.endswith(DENSITY_SUFFIXES):
        return after(tuple(site.kept), user_density(function, given, site.span))
    return site.value(applied(function, given, site.span), all(argument.data for argument in arguments))


def _map_rect(site: Site, reference: Value, arguments: Sequence[Value]) -> Value:
    """The jobs' results end to end. Their lengths may differ, so one loop finds those and another fills them in."""
    slots = (
        Slot("the shared parameters", VECTOR),
        Slot("the jobs' parameters", VECTOR.array()),
        *(slot._replace(type=slot.type.array()) for slot in _DATA),
    )
    span = site.span
    shared, *per_job = map(site.keep, _fill(site, "map_rect", slots, arguments, open_ended=False))
    job, end, joined, piece = (
        names_of(site.variable(stem, type))[0]
        for stem, type in (("job", INT), ("end", INT), ("joined", VECTOR), ("piece", VECTOR))
    )
    given = [shared, *(rows._replace(type=rows.type.array(-1), parts=(site.index(rows, job),)) for rows in per_job)]
    call = applied(_callee(site.scope, "map_rect", reference, given, VECTOR), given, span)
    count = site.length(per_job[0])
    for rows in per_job[1:]:
        message = ("map_rect has parameters for ", count, " jobs and data for ", site.length(rows))
        unequal = site.call("not_equal", count, site.length(rows), type=INT)
        site.kept.append(ir.If(unequal, (ir.Reject(message, fatal=True, span=span),), span=span))
    run = ir.Unpack((piece,), call, span=span)
    next_end = site.call("add", end, site.length(piece), type=INT)
    advance = ir.Assign(end, next_end, span=span)
    store = ir.Assign(site.index(joined, site.slice(site.call("add", end, 1, type=INT), next_end)), piece, span=span)
    site.kept += [
        ir.Declare(ir.Variable(end.name, end.type, span=span), site.node(0), span=span),
        ir.For(job.name, site.node(1), count, (run, advance), span=span),
        ir.Declare(ir.Variable(joined.name, joined.type, (end,), span=span), span=span),
        ir.Assign(end, site.node(0), span=span),
        ir.For(job.name, site.node(1), count, (run, store, advance), span=span),
    ]
    return site.value(joined, all(argument.data for argument in arguments))
