"""The `export-model` command."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from ontolore.interfaces.cli.console import open_lore, print_result
from ontolore.interfaces.cli.options import (
    JsonOption,
    KbOption,
    OverwriteOption,
    VerboseOption,
    create_typer_app,
)

app = create_typer_app()


class RoleName(StrEnum):
    """The values of `export-model --model`."""

    student = "student"
    teacher = "teacher"


@app.command("export-model")
def export_model(
    task: Annotated[str, Argument(metavar="TASK")],
    path: Annotated[str | None, Argument(metavar="[PATH]", help="Default: TASK.ontolore, or TASK-teacher.")] = None,
    model: Annotated[RoleName, Option(help="A student is one file, and a teacher a directory.")] = RoleName.student,
    force: OverwriteOption = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Write a task's model for use without the knowledge base."""
    with open_lore(kb, verbose=verbose) as lore:
        print_result(lore.export_model(task, path, model=model.value, force=force), as_json=as_json)
