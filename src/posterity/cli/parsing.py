"""Running a command's function through Typer, with each group of options spread out and gathered again."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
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
    try:
        typer.main.get_command(app).main(arguments, prog_name=f"posterity {name}")
    except SystemExit as ending:
        return int(ending.code or 0)
    finally:
        clear_progress()
    return 0
