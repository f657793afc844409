"""Feeds tokens to the LALR parser, telling keywords from names by their place, and explains what it refuses."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, UnexpectedToken
from lark.parsers.lalr_analysis import Shift

from posterity.errors import ModelError, Source, Span
from posterity.languages.parsing import END, describe, load_parser, unexpected
from posterity.languages.stan import habits
from posterity.languages.stan.tokens import Token
from posterity.languages.stan.tree_builder import BLOCKS, TreeBuilder
from posterity.languages.stan.types import DECLARED_TYPES
from posterity.wording import did_you_mean

# Words that Stan reserved after programs had used them as names. They are keywords only where a keyword fits.
SOFT_KEYWORDS = frozenset(
    ["T", "lower", "upper", "offset", "multiplier", "array", "tuple", "complex", "profile", "fatal_error"]
)
_STATEMENT_WORDS = ("array", "tuple", "return", "for", "while", "if", "else", "print", "reject", "target")


@cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark")
    starts = ["program", "lone_statement"]
    return load_parser(grammar, lexer="basic", start=starts, keep_all_tokens=True, transformer=TreeBuilder())


@cache
def _terminals() -> dict[str, str]:
    """The terminal for each keyword and symbol."""
    spelt = {terminal.pattern.value: terminal.name for terminal in _parser().terminals}
    return dict.fromkeys([*DECLARED_TYPES, "void"], "TYPE") | spelt


def parse(source: Source, tokens: Iterable[Token], start: str = "program") -> Any:
    state: Any = _parser().parse_interactive("", start).parser_state
    statement: list[Token] = []  # The tokens since the last ; or brace, and that one.
    for token in _classified(tokens, state):
        before = state.state_stack.copy() if len(state.state_stack) < 200 else state.state_stack
        try:
            state.feed_token(token)
        except UnexpectedToken:
            raise _explain(source, token, statement, _Position(state, before)) from None
        if token.text in ";{}":
            statement.clear()
        statement.append(token)
    position = _Position(state, state.state_stack)
    if not position.accepts(END):
        raise unexpected(source, None, position.expected())
    return state.feed_token(Token(END, "", Span(source, 0, 0)), True)


class _Position:
    """Where the parser stands, for asking what could come next without moving it."""

    def __init__(self, state: Any, stack: list[int]):
        self.table = state.parse_conf.states
        self.final = state.parse_conf.end_state
        self.stack = stack

    def accepts(self, terminal: str) -> bool:
        # The stack can be long, so reductions only lower `depth` and keep what they push apart from it.
        depth, top = len(self.stack) - 1, self.stack[-1]
        while top != self.final and terminal in self.table[top]:
            action, rule = self.table[top][terminal]
            if action is Shift:
                return True
            if not rule.expansion:  # Only a blank index or bound is empty, and its look-ahead is exact.
                return True
            depth -= len(rule.expansion) - 1
            top = self.table[self.stack[depth - 1]][rule.origin.name][1]
        return top == self.final

    def expected(self) -> list[str]:
        terminals = {name for name in self.table[self.stack[-1]] if name.isupper() and self.accepts(name)}
        spelt = _terminals()
        wording = {"NAME": "a name", "TYPE": "a type", "STRING": "a string", "ASSIGN_WITH": "'='"}
        if spelt["="] not in terminals:
            wording["ASSIGN_WITH"] = "'+='"
        wording |= {spelt["<-"]: "'='", spelt["T"]: "a truncation"}
        wording |= {spelt[word]: "a type" for word in ("array", "tuple", "complex")}
        if spelt["*"] in terminals:
            closers = {spelt[symbol] for symbol in ("=", "<-", "~", ";", ",", ")", "]", "}", ":")} | {"ASSIGN_WITH"}
            wording |= dict.fromkeys(terminals - closers, "an operator")
            if spelt["||"] not in terminals:
                wording[spelt[">"]] = "'>'"
        elif "INTEGER" in terminals:
            closers = {spelt[symbol] for symbol in (",", ")", "]", "}", ":")} | {"STRING"}
            wording |= dict.fromkeys(
                terminals - closers, "a statement" if spelt["if"] in terminals else "an expression"
            )
        return describe(_parser(), terminals, wording)


def _classified(tokens: Iterable[Token], state: Any) -> Iterator[Token]:
    terminals = _terminals()
    position = _Position(state, state.state_stack)
    used_as_names = set()
    for token in tokens:
        text, span = token.text, token.span
        if text in SOFT_KEYWORDS:
            shadowed = text in used_as_names and position.accepts("NAME")
            if not shadowed and position.accepts(terminals[text]):
                token.type = terminals[text]
            else:
                used_as_names.add(text)
        elif text == "<-" and not position.accepts(terminals[text]):  # As in `if (x<-1)`.
            yield Token(terminals["<"], "<", Span(span.source, span.start, span.start + 1))
            token = Token(terminals["-"], "-", Span(span.source, span.start + 1, span.end))
        else:
            token.type = terminals.get(text, token.type)
        yield token


def _explain(source: Source, token: Token, statement: list[Token], position: _Position) -> ModelError:
    expected = position.expected()
    previous = statement[-1] if statement else token
    words = [item for item in statement if item.text not in ";{}"]
    if "';'" in expected and words and token.span.line > previous.span.line and token.text[0] not in ")],":
        end = Span(previous.span.source, previous.span.end - 1, previous.span.end)
        return ModelError("a ';' is missing", end, f"the statement runs on into '{token.text[:40]}'", "end it with ';'")
    if fix := habits.syntax_fix([item.text for item in (*statement, token)]):
        return unexpected(source, token.span, expected, fix)
    if token.text.isidentifier() and token.type != "NAME" and expected in (["a name"], ["'<'", "'['", "a name"]):
        is_type = token.type == "TYPE" and previous.text == ","
        fix = "end the declaration before it with ';'" if is_type else "choose another name"
        return ModelError(f"'{token.text}' cannot be a name", token.span, "Stan reserves it", fix)
    if words and words[0].type == "NAME" and token.text != ";" and (fix := _misspelt_keyword(words, token)):
        return ModelError(
            f"'{words[0].text}' is not a type or a keyword", words[0].span, "a statement starts with it", fix
        )
    if "'model'" in expected:
        fix = did_you_mean(token.text, BLOCKS) or "look for a '}' too many above, or put this inside a block"
        return ModelError(f"unexpected '{token.text[:40]}'", token.span, f"expected a block: {', '.join(BLOCKS)}", fix)
    return unexpected(source, token.span, expected, _fix(token, previous, expected))


def _misspelt_keyword(words: list[Token], token: Token) -> str | None:
    """A fix, if the statement looks like a declaration or a loop whose first word is wrong."""
    first = words[0].text
    declares = token.type == "NAME" and (len(words) == 1 or words[-1].text in "])")
    constrains = len(words) == 3 and words[1].text == "<" and words[2].text in SOFT_KEYWORDS
    is_statement = any(word.text in ("=", "~", "<-") for word in words)
    if is_statement or not (declares or constrains or token.text in ("in", "{")):
        return None
    if first in habits.TYPES:
        return f"Stan calls it '{habits.TYPES[first]}'"
    return did_you_mean(first, [*DECLARED_TYPES, *_STATEMENT_WORDS])


def _fix(token: Token, previous: Token, expected: list[str]) -> str | None:
    if token.text == "}" and "';'" in expected:
        return "end each statement with ';'"
    if token.type == "NAME" and "an operator" in expected and previous.span.line == token.span.line:
        return "put an operator or a comma between them; a product needs its *"
    if any(block.startswith(token.text) for block in BLOCKS) and token.type != "NAME" and "'}'" in expected:
        return "close the block before it with '}'"
    keywords = [word.strip("'") for word in expected if word.strip("'").isidentifier()]
    return did_you_mean(token.text, keywords)
