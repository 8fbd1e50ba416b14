"""The `suggest` and `discover` commands."""

import shlex
import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ontolore.errors import InputError
from ontolore.interfaces.cli.console import open_lore, print_notice, print_result, print_warnings
from ontolore.interfaces.cli.gate_notices import warn_if_owner_missing
from ontolore.interfaces.cli.options import (
    EncodingOption,
    IgnoreColumnOption,
    JsonOption,
    KbOption,
    TagOption,
    TextColumnOption,
    VerboseOption,
    create_typer_app,
)

app = create_typer_app()
TextFileArgument = Annotated[
    str, Argument(metavar="FILE", help="A table, or one text a line. Its labels are not read.")
]


class StrategyName(StrEnum):
    """The values of `suggest --strategy`."""

    informative = "informative"
    outlier = "outlier"
    random = "random"


@app.command()
def suggest(
    file: TextFileArgument,
    task: Annotated[str, Option(metavar="T", help="It need not exist yet.")],
    n: Annotated[int, Option("-n", metavar="N", help="The number of texts to select.")] = 50,
    strategy: Annotated[StrategyName, Option(help="outlier is the published method.")] = StrategyName.informative,
    out: Annotated[Path | None, Option(metavar="FILE", help="A new CSV file to write. Default: stdout.")] = None,
    ask: Annotated[bool, Option("--ask", help="Prompt for the labels, and learn them.")] = False,
    tag: TagOption = None,
    seed: Annotated[int, Option(metavar="N")] = 0,
    text_column: TextColumnOption = None,
    ignore_column: IgnoreColumnOption = None,
    encoding: EncodingOption = None,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Select the most useful texts to label, as a CSV file to fill in and pass to learn."""
    from ontolore.supervisor.gate.tags import format_tag_options

    if ask and (out or file == "-"):
        raise InputError("--ask reads labels from stdin and learns them. Pass a FILE other than -, and omit --out.")
    with open_lore(kb, verbose=verbose) as lore:
        texts, tags = _read_texts_and_tags(file, tag, text_column, ignore_column, encoding)
        suggest_texts = partial(lore.suggest, task, strategy=strategy.value, tags=tags, seed=seed)
        if ask:
            from ontolore.interfaces.cli.interactive_labelling import label_interactively

            learn_result = label_interactively(lore, task, tags, texts, n, suggest_texts)
            print_result(learn_result, as_json=as_json, text=None if learn_result else "Nothing was labelled.")
            return
        suggestions = suggest_texts(texts, n)
        if suggestions.new:
            warn_if_owner_missing(lore, tags)
    print_notice(suggestions.summary)
    if out:
        output_path = suggestions.write(out)
        options = f"--task {shlex.quote(suggestions.task)}{format_tag_options(tags)}"
        print_notice(f"Fill in the label column of {output_path}, and pass it to learn with {options}.")
    if as_json:
        print_result(suggestions, as_json=True)
    elif not out:
        sys.stdout.write(suggestions.to_csv())


@app.command()
def discover(
    file: TextFileArgument,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A new or empty directory. Default: ./discovered, or ./discovered-2.")
    ] = None,
    record: Annotated[bool, Option("--record", help="Also store the groups in the graph.")] = False,
    tag: TagOption = None,
    text_column: TextColumnOption = None,
    ignore_column: IgnoreColumnOption = None,
    encoding: EncodingOption = None,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Group the texts that fit no task into candidate tasks, and write a file to label for each."""
    from ontolore.supervisor.gate.tags import format_tag_options
    from ontolore.supervisor.open_world.discover import require_empty_directory

    output_directory = require_empty_directory(out or _find_unused_output_directory())
    with open_lore(kb, verbose=verbose) as lore:
        texts, tags = _read_texts_and_tags(file, tag, text_column, ignore_column, encoding)
        discovery = lore.discover(texts, tags=tags).write(output_directory)
        print_result(discovery, as_json=as_json)
        if tag_options := format_tag_options(tags):
            print_notice(f"The files contain no tags, so learn them with{tag_options}.")
        warn_if_owner_missing(lore, tags)
        if record:
            print_notice(str(discovery.record(lore)))


def _find_unused_output_directory() -> Path:
    """Return the first of ./discovered, ./discovered-2, ./discovered-3, … that does not exist."""
    path = Path("discovered")
    number = 1
    while path.exists():
        number += 1
        path = Path(f"discovered-{number}")
    return path


def _read_texts_and_tags(
    file: str,
    tag_options: list[str] | None,
    text_column: str | None,
    ignore_columns: list[str] | None,
    encoding: str | None,
) -> tuple[list[str], dict[str, str]]:
    """Return a text for each row, and the tags of `tag_options` with the owner that the file states."""
    from ontolore.corpus.reading import read_text_rows
    from ontolore.supervisor.gate.tags import parse_tag_arguments

    tags = parse_tag_arguments(tag_options or ())
    rows = read_text_rows(
        file, text_column=text_column, ignore_columns=ignore_columns or (), encoding=encoding, tags=tags
    )
    print_warnings(rows.warnings)
    return rows.texts, tags | rows.tags
