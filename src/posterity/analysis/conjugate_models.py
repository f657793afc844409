"""Whether a whole model is conjugate, and which family each of its unknowns then has."""

import math
from dataclasses import dataclass, field

from posterity.analysis.conjugate_pairs import BETA_TERMS, DIRICHLET_TERMS, GAMMA_TERMS, NORMAL_SPREADS, OF_LOGARITHM
from posterity.analysis.forms import FIXED, Form, Logarithms, Power, affine_in, either, form_of, number_of
from posterity.errors import UsageError
from posterity.ir.nodes import (
    Apply,
    Assign,
    Block,
    Body,
    Constraint,
    Declare,
    Evaluate,
    Factor,
    For,
    If,
    Name,
    Node,
    Program,
    Term,
    Unknown,
    Unpack,
    While,
)
from posterity.ir.traversal import mentioned_names, root, walk

# The power of a precision that each kind of spread is.
SPREAD_POWERS = {"sd": -0.5, "factor": -0.5, "covariance": -1.0, "precision": 1.0}
SUPPORTS = {(-math.inf, math.inf): "normal", (0, math.inf): "gamma", (0, 1): "beta"}


class NotConjugate(UsageError):
    def __init__(self, cause: str, node: Node | None = None):
        fix = "leave --sampler out to have it sampled, or use --sampler grid if it has few unknowns"
        super().__init__("this model has no exact answer", node.span if node else None, cause, fix)

    def __reduce__(self) -> tuple:
        return UsageError, self.args


@dataclass
class Conjugacy:
    """`families` says of each unknown whether it is beta, gamma, dirichlet or normal.

    It is a gamma unknown's power `exponents[name]` that has a gamma distribution. The precision of a normal unknown
    is a multiple of that power of `scales[name]`, or else is fixed. `flat` unknowns have an improper prior.
    """

    families: dict[str, str] = field(default_factory=dict)
    exponents: dict[str, float] = field(default_factory=dict)
    scales: dict[str, str | None] = field(default_factory=dict)
    flat: set[str] = field(default_factory=set)


def conjugacy(program: Program) -> Conjugacy:
    """Raises `NotConjugate`, naming the statement in the way."""
    search = _Search(program)
    for section in (program.definitions, program.model):
        search.run(section)
    found = search.found
    for name, family in found.families.items():
        if family in ("gamma", "normal") and name not in found.exponents and name not in found.scales:
            raise NotConjugate(f"nothing in the model gives {name} a proper distribution")
    return found


def _ends(constraint: Constraint | None) -> tuple[float | None, ...] | None:
    """None stands for a bound that is not a plain number, or for the whole where it is no matter of bounds."""
    if constraint is None or constraint.kind == "affine":
        return -math.inf, math.inf
    if constraint.kind != "bounds":
        return None
    pairs = zip(constraint.arguments, (-math.inf, math.inf), strict=True)
    return tuple(absent if end is None else number_of(end) for end, absent in pairs)


class _Search:
    def __init__(self, program: Program):
        self.found = Conjugacy()
        self.scope: dict[str, Form] = {}
        self.unset: set[str] = set()
        self.scalars: set[str] = set()
        self.functions = {function.name: function for function in program.functions}
        for node in walk(program.definitions):
            if isinstance(node, Unknown):
                self._classify(node)

    def _classify(self, unknown: Unknown) -> None:
        variable = root(unknown.place)
        assert variable
        simplex = unknown.constraint is not None and unknown.constraint.kind == "simplex"
        family = "dirichlet" if simplex else SUPPORTS.get(_ends(unknown.constraint))  # type: ignore[arg-type]
        if variable.type.element != "real" or unknown.held:
            raise NotConjugate(f"{variable.name} is discrete, and not every unknown is finite", unknown)
        if family is None or self.found.families.setdefault(variable.name, family) != family:
            raise NotConjugate(f"the constraint on {variable.name} is not that of a conjugate family", unknown)
        if family in ("gamma", "normal"):
            self.found.flat.add(variable.name)
        if variable.type.rank == 0:
            self.scalars.add(variable.name)

    def run(self, body: Body) -> None:
        for statement in body:
            self._refuse_hidden_terms(statement)
            match statement:
                case Declare(variable=variable):
                    self.scope.pop(variable.name, None)
                    self.unset.add(variable.name)
                    if statement.value is not None:
                        self._assign(variable.name, form_of(statement.value, self.scope))
                case Unpack():
                    form = form_of(statement.value, self.scope)
                    self.scope |= {
                        name.name: form if len(statement.names) == 1 or form == FIXED else None
                        for name in statement.names
                    }
                case Assign(place=place) if name := root(place):
                    self._require_fixed(*(index for node in walk(place) for index in getattr(node, "indices", ())))
                    self._assign(name.name, form_of(statement.value, self.scope))
                case Unknown(place=place) if name := root(place):
                    self._assign(name.name, Power(name.name, place=Name(name.name, name.type)))
                case Factor():
                    self._factor(statement)
                case Term():
                    self._term(statement)
                case For() | While():
                    self._loop(statement)
                case If():
                    self._require_fixed(statement.condition)
                    self.run(statement.then + statement.otherwise)
                case Block():
                    self.run(statement.body)
                case Evaluate():
                    self._require_fixed(statement.call)
        for statement in body:
            if isinstance(statement, Declare):
                self._check_declared(statement)

    def _assign(self, name: str, form: Form) -> None:
        self.scope[name] = form if name in self.unset else either(self.scope.get(name, FIXED), form)
        self.unset.discard(name)

    def _loop(self, loop: For | While) -> None:
        before = None
        while before != self.scope:
            before = dict(self.scope)
            self._require_fixed(*((loop.low, loop.high) if isinstance(loop, For) else (loop.condition,)))
            self.run(loop.body)

    def _require_fixed(self, *nodes: Node) -> None:
        for node in nodes:
            if form_of(node, self.scope) != FIXED:
                raise NotConjugate("an unknown decides what the model does here", node)

    def _refuse_hidden_terms(self, statement: Node) -> None:
        calls = (node for node in walk(statement) if isinstance(node, Apply)) if self.functions else ()
        for call in calls:
            if any(isinstance(node, Factor | Term | Apply) for node in walk(self.functions[call.function])):
                self._require_fixed(call)

    def _check_declared(self, declaration: Declare) -> None:
        """A bound on a derived variable cuts the posterior, unless it holds anyway."""
        variable = declaration.variable
        form, ends = self.scope.get(variable.name, FIXED), _ends(variable.constraint)
        if variable.name in self.found.families or form == FIXED or ends == (-math.inf, math.inf):
            return
        if isinstance(form, Power) and (family := self.found.families[form.name]) != "normal":
            within_one = family != "gamma" and form.pure and min(form.p, form.q) >= 0
            if ends == (0, math.inf) or (within_one and ends == (0, 1)):
                return
        raise NotConjugate(f"the constraint on {variable.name} cuts the posterior", declaration)

    def _term(self, term: Term) -> None:
        form = form_of(term.value, self.scope)
        if form != FIXED and not (isinstance(form, Logarithms) and all(map(self._has_logarithm, form.powers))):
            raise NotConjugate("this term is of no conjugate form", term)

    def _has_logarithm(self, power: Power) -> bool:
        family = self.found.families[power.name]
        return family == "beta" or (family != "normal" and power.q == 0)

    def _factor(self, factor: Factor) -> None:
        law = factor.law
        forms = [form_of(slot, self.scope) for slot in (factor.value, *law.arguments)]
        cuts = [form_of(end, self.scope) for end in (law.lower, law.upper) if end is not None]
        if all(form == FIXED for form in forms + cuts):
            return
        if cuts:
            raise NotConjugate("a truncated distribution is not conjugate", factor)
        family = law.family if isinstance(law.family, str) else ""
        family = OF_LOGARITHM.get(family, family) if forms[0] == FIXED else family
        if not (self._normal(family, forms) if family in NORMAL_SPREADS else self._single(family, forms, factor)):
            names = sorted(mentioned_names(factor) & self.found.families.keys())
            raise NotConjugate(
                f"this is not conjugate to the rest of the model{' for ' * bool(names)}{', '.join(names)}", factor
            )
        self.found.flat -= {forms[0].name} if isinstance(forms[0], Power) else set()

    def _single(self, family: str, forms: list[Form], factor: Factor) -> bool:
        slots = [slot for slot, form in enumerate(forms) if form != FIXED]
        if len(slots) != 1 or not isinstance(form := forms[slots[0]], Power):
            return False
        key, own = (family, slots[0]), self.found.families[form.name]
        if own == "gamma":
            return key in GAMMA_TERMS and self._is_gamma(form, GAMMA_TERMS[key].power)
        shape = (form.p, form.q) if form.pure else None
        if own == "dirichlet":
            return key in DIRICHLET_TERMS and shape == (1, 0)
        if key == ("neg_binomial", 2):  # Stan's takes the odds.
            return own == "beta" and shape in ((1, -1), (-1, 1))
        is_flat = key == ("uniform", 0) and tuple(map(number_of, factor.law.arguments)) == (0, 1)
        return own == "beta" and (key in BETA_TERMS or is_flat) and shape in ((1, 0), (0, 1))

    def _is_gamma(self, form: Power, power: float) -> bool:
        if self.found.families[form.name] != "gamma" or form.q or not form.p:
            return False
        return math.isclose(self.found.exponents.setdefault(form.name, form.p / power), form.p / power)

    def _normal(self, family: str, forms: list[Form]) -> bool:
        sides = [affine_in(form) for form in forms[:2]]
        spread = forms[2] if len(forms) > 2 else FIXED
        if None in sides or not (spread == FIXED or isinstance(spread, Power)):
            return False
        names, scale = frozenset().union(*filter(None, sides)), None
        if isinstance(spread, Power):
            scale, kind = spread.name, NORMAL_SPREADS[family] or ""
            shared = scale in self.scalars or (kind == "sd" and not names)
            if not (shared and self._is_gamma(spread, SPREAD_POWERS[kind])):
                return False
        return all(
            self.found.families[name] == "normal" and self.found.scales.setdefault(name, scale) == scale
            for name in names
        )
