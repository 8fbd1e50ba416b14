"""The Typer application that combines all commands."""

from typing import Annotated

import typer

from ontolore.errors import InputError
from ontolore.interfaces.cli import demo, experiment, export_model, graph, label, learn, predict, rules, serve
from ontolore.interfaces.cli.options import create_typer_app

app = create_typer_app(no_args_is_help=True)
for command_module in (demo, learn, predict, label, graph, experiment, export_model, serve):
    app.add_typer(command_module.app)
app.add_typer(rules.app, name="rules")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"ontolore {version('ontolore')}")
        raise typer.Exit


def _reject_misplaced_option(option: typer.CallbackParam, value: str | bool | None) -> None:
    if value:
        name = option.opts[0]
        example = name if value is True else f"{name} {value}"
        raise InputError(f"{name} must follow the command's name, as in: ontolore tasks {example}")


@app.callback()
def ontolore(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
    kb: Annotated[str | None, typer.Option("--kb", hidden=True, callback=_reject_misplaced_option)] = None,
    as_json: Annotated[bool, typer.Option("--json", hidden=True, callback=_reject_misplaced_option)] = False,
    verbose: Annotated[bool, typer.Option("--verbose", hidden=True, callback=_reject_misplaced_option)] = False,
) -> None:
    """Learn text classifiers one task after another, with rules that decide what each may learn from."""
