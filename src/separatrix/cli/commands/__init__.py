"""The commands. To add one, write its module here and name it in ``COMMANDS``.

``--help`` loads all of them, so each imports what is heavy only when it runs.
"""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from importlib import import_module
from typing import Annotated, Any

import typer

from separatrix.core import __version__
from separatrix.core.errors import InputError

COMMANDS = (
    "fit",
    "glm",
    "summary",
    "predict",
    "evaluate",
    "drift",
    "check",
    "compare",
    "report",
    "plot",
    "sample",
    "scorecard",
    "export",
)
"""Each is a function in the module of the same name. Its docstring is its help."""
_MAY_BE_EMPTY = ("--missing-values",)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"separatrix {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Linear classification that is right on raw data, and says when no answer exists.

    Start with: separatrix fit FILE --target COLUMN
    """


def _refuse_empty_values(arguments: list[str]) -> None:
    """An empty value is nearly always a shell variable that was never set, so it cannot mean the default."""
    for given, following in zip(arguments, [*arguments[1:], None], strict=False):
        name, equals, value = given.partition("=")
        is_empty = (value if equals else following) == ""
        if is_empty and name.startswith("-") and name not in _MAY_BE_EMPTY:
            raise InputError(f"{name} is empty. Give it a value, or leave it out.")


def invoke(arguments: list[str]) -> int:
    """Parse the arguments and run their command. Bad usage is an ``InputError`` like any other."""
    app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
    app.callback()(_root)
    chosen = [name for name in arguments[:1] if name in COMMANDS]
    for name in chosen or COMMANDS:
        app.command(name)(_with_groups(getattr(import_module(f"{__name__}.{name}"), name)))
    _refuse_empty_values(arguments)
    command = typer.main.get_command(app)
    try:
        with command.make_context("separatrix", arguments or ["--help"]) as context:
            command.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    except typer.TyperException as error:
        problem = " ".join(error.format_message().split())
        ending = "" if problem.endswith((".", "?", ")")) else "."
        raise InputError(f"{problem}{ending} See `{' '.join(['separatrix', *chosen])} --help`.") from None
    return 0


def _with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as flags, and hand the command the dataclass."""
    groups, flat = {}, list[inspect.Parameter]()
    for parameter in inspect.signature(command).parameters.values():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            flat += inspect.signature(parameter.annotation).parameters.values()
        else:
            flat.append(parameter)

    @wraps(command)
    def run(**given: Any) -> None:
        made = {
            name: group(**{field.name: given.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**given, **made)

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in flat]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run
