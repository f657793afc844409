"""From BUGS text to relations."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Tree

from posterity.errors import ModelError, PosterityWarning, Source, Span
from posterity.files import r_syntax
from posterity.languages import parsing
from posterity.languages.bugs.syntax import (
    Call,
    Counter,
    Expression,
    Limits,
    Loop,
    Model,
    Number,
    Relation,
    Variable,
    range_ends,
    walk,
)
from posterity.wording import listed

LINKS = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}
OPERATORS = ["OR", "AND", "COMPARE", "PLUS", "MINUS", "TIMES", "OVER", "SPECIAL", "COLON", "POWER"]
WORDING = {
    **dict.fromkeys(OPERATORS, "an operator"),
    "NAME": "a name",
    "NUMBER": "a number",
    "_ASSIGN": "'<-'",
    "_FOR": "'for'",
    "LIMITS": "'T(,)'",
}
# A longer sum or product is bracketed into groups, so that its depth grows with the logarithm of its length.
LONGEST_CHAIN = 16

# What the text around a syntax error most likely means: a pattern for its line, and the fix.
SLIPS = [
    (r"^\s*(list\s*\(|(Data|DATA|Inits|INITS)\b)", "put the data, and the starting values, in files of their own"),
    (
        r"\b(function|cat|nimbleCode)\s*\(|\b(Model|MODEL)\s*\{",
        "the file must hold only model { ... }, with no R around it",
    ),
    (r"^[^<=~]*<(\s+-|[^-\s\w])", "write the arrow as <-, in ASCII and with no blank inside"),
    (r"~.*[(,]\s*[\w.]+\s*=[^=]", "arguments have no names, and dnorm takes a precision: dnorm(mean, 1 / sd^2)"),
    (r"%_%|~\s*T\s*\(", "limits follow the distribution, as in dnorm(0, 1) T(0, )"),
    (r"\b(if\s*\(|else\b)", "BUGS has no if; write ifelse(condition, a, b), or loop over the rows that qualify"),
    (r"\b(log|logit|probit|cloglog)\s*\([^~]*\)\s*~", "a link goes with <-; give the linear predictor its own ~"),
    (r"[^&]&[^&]|[^|]\|[^|]", "write && for 'and', and || for 'or'"),
    (r"\)\s*[TIC]\s*\[", "write limits in round brackets, as in T(0, )"),
    (r"\)\s*\[", "a call cannot be indexed; give its result a name first"),
    (r"\b(const\b|(data|inits)\b.*\bin\s*\")", "this is BUGS 0.x; keep only model { ... }, with constants as data"),
    (r"^\s*(parameters|transformed|generated)\b|\b(int|real|vector)[<\[ ]", "for a Stan program, use --language stan"),
    (r"[\w\])]\s*[<>]=?[^-<>(),]+[<>]", "comparisons do not chain; write a < b && b < c"),
    (r"\bfor\s*\([^{]*$", "a loop is written for (i in 1:N) { ... }, braces included"),
    (r"//", "a comment starts with #"),
]


@cache
def _parser() -> Lark:
    terminals = "".join(f"{name}: /{getattr(r_syntax, name)}/\n" for name in ("NAME", "NUMBER", "COMMENT"))
    grammar = Path(__file__).with_name("grammar.lark")
    return parsing.load_parser(grammar, terminals, start=["start", "prior"], propagate_positions=True)


def parse_model(source: Source, loose_colon: bool = False) -> tuple[Model, list[PosterityWarning]]:
    """With `loose_colon`, `1 : k - 1` ends at k - 1, as in WinBUGS, wherever its colon has a blank beside it."""
    builder = _Builder(source, loose_colon)
    declarations, data, model = _parse(source, "start").children
    declared = tuple(builder.variable(item) for item in declarations.children) if declarations else ()
    blocks = (tuple(builder.relations(block.children)) if block else () for block in (data, model))
    return Model(declared, *blocks), builder.warnings


def parse_relations(source: Source) -> tuple[Relation, ...]:
    return tuple(_Builder(source).relations(_parse(source, "prior").children))


def _parse(source: Source, start: str) -> Any:
    try:
        return parsing.parse(_parser(), source, WORDING, start)
    except ModelError as error:
        if not error.span or error.fix:
            raise
        line = source.text[error.span.start - error.span.column + 1 :].partition("\n")[0].partition("#")[0][:500]
        # `T[0,]` reads as the start of a relation, so that slip only shows at the next token.
        line += "".join(re.findall(r"\)\s*[TIC]\s*\[[^]]*\]\s*$", source.text[: error.span.start][-200:]))
        fix = next((fix for pattern, fix in SLIPS if re.search(pattern, line)), None)
        if start == "start" and not re.search(r"\bmodel\b", source.text):
            fix = fix or "put the relations inside model { ... }"
        raise ModelError(error.message, error.span, error.cause, fix) from None


class _Builder:
    def __init__(self, source: Source, loose_colon: bool = False):
        self.source, self.loose_colon = source, loose_colon
        self.loops: tuple[Loop, ...] = ()
        self.warnings: list[PosterityWarning] = []

    def span(self, tree: Tree) -> Span:
        return Span(self.source, tree.meta.start_pos, tree.meta.end_pos)

    def relations(self, statements: list[Any]) -> Iterator[Relation]:
        for statement in statements:
            if isinstance(statement, Token):  # The model's name.
                continue
            span = self.span(statement)
            match statement.data, statement.children:
                case "loop", [counter, values, *body]:
                    outer = self.loops
                    if len(outer) >= parsing.MAX_NESTING:
                        raise parsing.too_deep(span)
                    self.loops = (*outer, Loop(str(counter), self.loop_values(values), span))
                    yield from self.relations(body)
                    self.loops = outer
                case "stochastic", [target, law, limits]:
                    left, right = self.target(target), self.expression(law)
                    yield Relation(left, right, True, self.loops, span, limits and self.limits(limits))
                case "deterministic", [target, value]:
                    yield Relation(self.target(target), self.expression(value), False, self.loops, span)
                case "linked", [link, target, value]:
                    if link not in LINKS:
                        cause = f"the links are {listed(LINKS)}"
                        raise ModelError(f"{link} is not a link", span, cause, "apply its inverse on the right")
                    inverse = Call(LINKS[link], (self.expression(value),), span)
                    yield Relation(self.target(target), inverse, False, self.loops, span)

    def loop_values(self, tree: Tree) -> Expression:
        values = self.index(tree)
        tokens = list(_flattened(tree))
        if range_ends(values) or not any(isinstance(token, Token) and token == ":" for token in tokens):
            return values
        counted = next(node for node in walk(values) if range_ends(node))
        message = (
            f"{values.span}: in {values.span.text}, the range {counted.span.text} comes first, as in JAGS and R,"
            " so both of its ends move. If only one should, as in WinBUGS, bracket it."
        )
        self.warnings.append(PosterityWarning("model", message))
        match values:  # A shifted range is still a range, which makes a plain loop.
            case Call("+" | "-" as sign, (Call(":", ends), Number() as shift)):
                return Call(":", tuple(Call(sign, (end, shift), values.span) for end in ends), values.span)
        return values

    def index(self, tree: Tree, depth: int = 0) -> Expression:
        tokens = list(_flattened(tree)) if self.loose_colon else []
        colons = [place for place, token in enumerate(tokens) if isinstance(token, Token) and token == ":"]
        if len(colons) != 1 or len(tokens) == 3:
            return self.expression(tree, depth)
        colon: Any = tokens[colons[0]]
        if not any(map(str.isspace, self.source.text[colon.start_pos - 1 : colon.end_pos + 1])):
            return self.expression(tree, depth)
        span = self.span(tree)
        first, last = (self.sum_of(side, depth + 1) for side in (tokens[: colons[0]], tokens[colons[0] + 1 :]))
        message = (
            f"{span}: {span.text} was read as ({first.span.text}):({last.span.text}), as in WinBUGS, because the model"
            " fails when it is read as in JAGS, where the colon comes first. Add those brackets to settle it."
        )
        self.warnings.append(PosterityWarning("model", message))
        return Call(":", (first, last), span)

    def sum_of(self, tokens: list[Any], depth: int) -> Expression:
        """Operands with `+ - * /` between them."""
        terms: list[list[tuple[str, Expression, Span]]] = []
        for operator, operand in zip(["+", *tokens[1::2]], tokens[::2], strict=True):
            terms += [[]] * (operator in "+-")
            terms[-1].append((str(operator), self.expression(operand, depth), self.span(operand)))
        return _chain([(term[0][0], _chain(term), replace(term[0][2], end=term[-1][2].end)) for term in terms])

    def limits(self, tree: Tree) -> Limits | None:
        letter: Any = tree.children[0]
        lower, upper = (self.expression(bound) if bound else None for bound in tree.children[1:])
        return Limits(letter[0], lower, upper, self.span(tree)) if lower or upper else None

    def target(self, tree: Tree) -> Variable:
        target = self.expression(tree)
        if not isinstance(target, Variable):
            raise ModelError(f"the counter {target.span.text} cannot be defined inside its own loop", target.span)
        return target

    def variable(self, tree: Any, depth: int = 0) -> Variable:
        name, *indices = tree.children
        parts = (index.children[0] and self.index(index.children[0], depth + 1) for index in indices)
        return Variable(str(name), tuple(parts), self.span(tree))

    def expression(self, tree: Any, depth: int = 0) -> Expression:
        while tree.data == "group" or (tree.data == "chain" and len(tree.children) == 1):
            tree = tree.children[0]
        span, parts = self.span(tree), tree.children
        if depth > parsing.MAX_NESTING:
            raise parsing.too_deep(span)
        match tree.data:
            case "number":
                return Number(float(parts[0]), span)
            case "variable":
                loop = next((loop for loop in reversed(self.loops) if loop.counter == parts[0]), None)
                return Counter(loop, span) if loop and len(parts) == 1 else self.variable(tree, depth)
            case "call":
                return Call(str(parts[0]), tuple(self.expression(part, depth + 1) for part in parts[1:]), span)
            case "prefix":
                operand = self.expression(parts[1], depth + 1)
                if parts[0] == "-" and isinstance(operand, Number):
                    return Number(-operand.value, span)
                return operand if parts[0] == "+" else Call("neg" if parts[0] == "-" else "!", (operand,), span)
        operators = ["", *(str(operator).replace("**", "^") for operator in parts[1::2])]
        depth += min(len(operators) - 1, LONGEST_CHAIN) if operators[1][0] != "%" else len(operators)
        spans = [self.span(part) for part in parts[::2]]
        return _chain(list(zip(operators, (self.expression(part, depth) for part in parts[::2]), spans, strict=True)))


def _flattened(tree: Any) -> Iterator[Any]:
    """The operands and operators of arithmetic and ranges that no bracket parts."""
    if tree.data == "chain" and all(operator in ("+", "-", "*", "/", ":") for operator in tree.children[1::2]):
        for place, part in enumerate(tree.children):
            yield from [part] if place % 2 else _flattened(part)
    else:
        yield tree


def _chain(links: list[tuple[str, Expression, Span]]) -> Expression:
    """Operands, each with the operator before it, grouped from the left."""
    if len(links) > LONGEST_CHAIN and links[1][0][0] != "%":
        middle = len(links) // 2
        joint = links[middle][0]
        flipped = {"-": {"+": "-", "-": "+"}, "/": {"*": "/", "/": "*"}}.get(joint, {})
        rest = [(flipped.get(operator, operator), operand, span) for operator, operand, span in links[middle:]]
        links = [("", _chain(links[:middle]), links[0][2]), (joint, _chain(rest), links[-1][2])]
    _, result, first = links[0]
    for operator, operand, last in links[1:]:
        result = Call(operator, (result, operand), Span(first.source, first.start, last.end))
    return result
