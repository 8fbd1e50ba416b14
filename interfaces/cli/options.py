"""The options that several commands share, and the factory of their Typer applications."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

# Every command takes these three.
KbOption = Annotated[
    Path | None, Option("--kb", metavar="DIR", help="The knowledge base. Default: $ONTOLORE_KB, else ./ontolore-kb.")
]
JsonOption = Annotated[bool, Option("--json", help="Write JSON.")]
VerboseOption = Annotated[bool, Option("--verbose", help="Write log messages to stderr.")]

DryRunOption = Annotated[bool, Option("--dry-run", help="Show what would change, and store nothing.")]
OverwriteOption = Annotated[bool, Option("--force", help="Replace a file that is not this command's earlier output.")]
RayOption = Annotated[
    str | None, Option("--ray", metavar="ADDRESS", help="Run the jobs on a Ray cluster. local starts one here.")
]
TagOption = Annotated[list[str] | None, Option("--tag", metavar="KEY=VALUE", help="A tag, such as owner=acme.")]

# How an input file is read.
TextColumnOption = Annotated[str | None, Option(metavar="C", help="The column of texts.")]
LabelColumnOption = Annotated[str | None, Option(metavar="C", help="The column of labels.")]
TaskColumnOption = Annotated[str | None, Option(metavar="C", help="The column that names each row's task.")]
TagColumnOption = Annotated[list[str] | None, Option(metavar="C", help="A column that holds a tag.")]
IgnoreColumnOption = Annotated[
    list[str] | None,
    Option("--ignore-column", metavar="C", help="A column to skip, such as an Owner that is the assignee."),
]
EncodingOption = Annotated[
    str | None, Option("--encoding", metavar="NAME", help="A text file's encoding, such as cp1252. Default: UTF-8.")
]
LabelMapOption = Annotated[list[str] | None, Option(metavar="1,2=negative", help="Rename labels; 3= drops one.")]


def create_typer_app(**options: Any) -> Typer:
    """Return a Typer application with plain-text help and no shell completion. `options` are passed to `Typer`."""
    return Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, **options)
