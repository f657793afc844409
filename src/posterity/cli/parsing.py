"""From a command's signature to its parser. A parameter whose type is a dataclass stands for that class's fields."""

import argparse
import inspect
import re
from collections.abc import Callable, Collection
from dataclasses import is_dataclass
from types import UnionType
from typing import Any, NoReturn, get_args, get_origin

from posterity.errors import UsageError

HELP = ("-h", "--help")
NUMBERS = {int: "a whole number", float: "a number"}


class Option:
    """In `Annotated[type, Option(...)]`. It is spelt as its parameter is, unless `flag` says otherwise."""

    def __init__(self, flag: str | None = None, *, metavar: str | None = None, help: str):
        self.flag, self.metavar, self.help = flag, metavar, help


class Argument(Option):
    """One that is given by its position."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message, fix=f"`{self.prog} --help` shows how the command is used")


def invoke(name: str, command: Callable[..., None], words: list[str]) -> None:
    parser = _Parser(f"posterity {name}", description=inspect.getdoc(command), allow_abbrev=False)
    parameters = inspect.signature(command, eval_str=True).parameters.values()
    actions = [_add(parser, member) for parameter in parameters for member in _members(parameter)]
    places = [action for action in actions if not action.option_strings]
    shown = [f"[{place.metavar}]" if place.nargs in ("?", "*") else str(place.metavar) for place in places]
    parser.usage = " ".join([parser.prog, *shown, "[OPTIONS]"])
    if set(HELP) & set(words):
        parser.print_help()
        return
    values = vars(parser.parse_args(_respelt(words, actions)))

    def gathered(parameter: inspect.Parameter) -> Any:
        if not is_dataclass(parameter.annotation):
            return values[parameter.name]
        group: Any = parameter.annotation
        return group(**{member.name: values[member.name] for member in _members(parameter)})

    command(**{parameter.name: gathered(parameter) for parameter in parameters})


def _members(parameter: inspect.Parameter) -> Collection[inspect.Parameter]:
    group: Any = parameter.annotation
    return inspect.signature(group).parameters.values() if is_dataclass(parameter.annotation) else [parameter]


def _add(parser: _Parser, parameter: inspect.Parameter) -> argparse.Action:
    kind, option = get_args(parameter.annotation)
    kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
    several, required = get_origin(kind) is list, parameter.default is parameter.empty
    flag = option.flag or "--" + parameter.name.replace("_", "-")
    about = {"help": option.help.replace("%", "%%"), "default": None if required else parameter.default}
    if kind is bool:
        return parser.add_argument(flag, dest=parameter.name, action="store_true", **about)
    about |= {"type": _converter(get_args(kind)[0] if several else kind, flag), "metavar": option.metavar}
    if not isinstance(option, Argument):
        action = "append" if several else "store"
        return parser.add_argument(flag, dest=parameter.name, action=action, required=required, **about)
    count: Any = ("+" if required else "*") if several else (None if required else "?")
    place = parser.add_argument(parameter.name, nargs=count, **about)
    place.required = required
    return place


def _converter(kind: Any, flag: str) -> Callable[[str], Any]:
    def number(text: str) -> float:
        try:
            if kind is float or text.isdecimal():
                return kind(text)
            if float(text).is_integer():  # As in --draws 1e4.
                return int(float(text))
        except ValueError:
            pass
        raise UsageError(f"{flag} takes {NUMBERS[kind]}, but was given {text!r}")

    return number if kind in NUMBERS else kind


def _respelt(words: list[str], actions: list[argparse.Action]) -> list[str]:
    """Options first, each joined to its value so that one such as `-1:1` is no option, and then the rest.

    `--until_ess` is taken as `--until-ess`, and `--data FILE` where the data come last.
    """
    takes_value = {flag: action.nargs != 0 for action in actions for flag in action.option_strings}
    data_come_last = any(action.dest == "data" and not action.option_strings for action in actions)
    options: list[str] = []
    places: list[str] = []
    data: list[str] = []
    remaining = iter(words)
    for word in remaining:
        flag, equals, value = word.partition("=")
        if word == "--":
            places += remaining
        elif not re.fullmatch(r"--?[a-zA-Z][\w.-]*", flag):
            places.append(word)
        elif (flag := flag.replace("_", "-")) not in takes_value and not (flag == "--data" and data_come_last):
            from posterity.api.misspelt_options import no_such_option

            raise no_such_option(flag, sorted(takes_value))
        elif not takes_value.get(flag, True):
            options.append(flag + equals + value)
        elif (value := value if equals else next(remaining, "--")).startswith("--"):
            raise UsageError(f"{flag} needs a value")
        elif flag in takes_value:
            options.append(f"{flag}={value}")
        else:
            data.append(value)
    return [*options, "--", *places, *data] if places or data else options
