"""Running a command's function through Typer, with each group of options spread out and gathered again."""

import inspect
import re
from collections.abc import Callable
from dataclasses import is_dataclass
from itertools import islice
from typing import Any

import typer

from posterity.cli.progress import clear_progress


def invoke(name: str, command: Callable[..., None], arguments: list[str]) -> int:
    signature = inspect.signature(command, eval_str=True)
    groups: dict[str, tuple[Any, list[str]]] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in signature.parameters.values():
        members = [parameter]
        if is_dataclass(parameter.annotation):
            members = list(inspect.signature(parameter.annotation).parameters.values())  # type: ignore[arg-type]
            groups[parameter.name] = (parameter.annotation, [member.name for member in members])
        parameters += [member.replace(kind=inspect.Parameter.KEYWORD_ONLY) for member in members]

    def spread(**values: Any) -> None:
        gathered = {key: kind(**{name: values.pop(name) for name in names}) for key, (kind, names) in groups.items()}
        command(**gathered, **values)

    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.command(help=inspect.getdoc(command), context_settings={"help_option_names": ["-h", "--help"]})(spread)
    parser = typer.main.get_command(app)
    arguments = _respelt(arguments, {"-h", "--help", *(name for each in parser.params for name in each.opts)})
    try:
        parser.main(arguments, prog_name=f"posterity {name}")
    except SystemExit as ending:
        return int(ending.code or 0)
    finally:
        clear_progress()
    return 0


def _respelt(arguments: list[str], known: set[str]) -> list[str]:
    """Take `--until_ess` as `--until-ess`, and `--data FILE` where the data come last. Refuse other unknown options."""
    kept: list[str] = []
    last: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            return [*kept, argument, *remaining, *last]
        option, equals, value = argument.partition("=")
        if not re.fullmatch(r"--[a-zA-Z][\w.-]*|-[a-z]", option):
            kept.append(argument)
        elif (option := option.replace("_", "-")) in known:
            kept.append(option + equals + value)
        elif option == "--data" and "data" in known:
            last += [value] if equals else islice(remaining, 1)
        else:
            from posterity.api.misspelt_options import no_such_option

            raise no_such_option(option, sorted(name for name in known if name.startswith("--")))
    return kept + last
