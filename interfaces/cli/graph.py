"""The commands that read and change the graph."""

import io
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ontolore.csv_writer import CsvWriter
from ontolore.errors import InputError, QueryError
from ontolore.interfaces.cli.console import open_lore, print_notice, print_result, print_text, print_warnings
from ontolore.interfaces.cli.options import (
    DryRunOption,
    EncodingOption,
    IgnoreColumnOption,
    JsonOption,
    KbOption,
    OverwriteOption,
    TagOption,
    VerboseOption,
    create_typer_app,
)

if TYPE_CHECKING:
    from ontolore.kb.sparql.results import QueryResult

app = create_typer_app()
_SPARQL_KEYWORDS = {"SELECT", "ASK", "DESCRIBE", "CONSTRUCT", "LOAD", "CLEAR", "DROP", "CREATE", "COPY", "MOVE", "ADD"}


class ResultFormat(StrEnum):
    """The values of `query --format`."""

    table = "table"
    csv = "csv"
    json = "json"
    turtle = "turtle"


@app.command()
def tasks(kb: KbOption = None, as_json: JsonOption = False, verbose: VerboseOption = False) -> None:
    """List the tasks with their labels, tags, sources and scores."""
    with open_lore(kb, verbose=verbose) as lore:
        print_result(lore.tasks(), as_json=as_json)


@app.command()
def why(
    task: str,
    source: Annotated[str | None, Option(metavar="S", help="Why the task may, or may not, use this source.")] = None,
    term: Annotated[str | None, Option(metavar="W", help="Why this term does, or does not, transfer.")] = None,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Show the proof of the gate's decision, or the condition that failed."""
    with open_lore(kb, verbose=verbose) as lore:
        print_result(lore.why(task, source=source, term=term), as_json=as_json)


@app.command()
def query(
    sparql: Annotated[str, Argument(metavar="SPARQL|FILE", help="A query, or a file that holds one; - for stdin.")],
    format: Annotated[ResultFormat, Option(help="Turtle is for CONSTRUCT and DESCRIBE.")] = ResultFormat.table,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Run a SPARQL 1.1 query over the asserted and inferred facts."""
    query_text = _read_query(sparql)
    with open_lore(kb, verbose=verbose) as lore:
        try:
            result = lore.query(query_text)
        except QueryError as error:
            if not _is_query_path(sparql):
                raise
            # The message locates the error in "query": name the file instead.
            raise QueryError(str(error).replace("query", sparql, 1)) from None
    print_warnings(result.warnings)
    _write_query_result(result, ResultFormat.json if as_json else format)


@app.command()
def tag(
    task: str,
    tags: Annotated[list[str], Argument(metavar="KEY=VALUE...", help="KEY= removes a tag.")],
    force: Annotated[bool, Option("--force", help="Accept a tag that looks like a typo of one in a rule.")] = False,
    dry_run: DryRunOption = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Set or remove a task's tags."""
    from ontolore.supervisor.gate.tags import parse_tag_arguments

    with open_lore(kb, verbose=verbose) as lore:
        print_result(lore.tag(task, parse_tag_arguments(tags), force=force, dry_run=dry_run), as_json=as_json)


@app.command("import")
def import_(
    file: Annotated[Path, Argument(help="Turtle, N-Triples, JSON-LD or RDF/XML; a term,label table; or a .zip.")],
    replace: Annotated[bool, Option("--replace", help="Replace your axioms, and this file's earlier facts.")] = False,
    task: Annotated[str | None, Option(metavar="T", help="A lexicon's name. Default: the file's.")] = None,
    tag: TagOption = None,
    ignore_column: IgnoreColumnOption = None,
    encoding: EncodingOption = None,
    force: Annotated[
        bool, Option("--force", help="Accept a task that does not exist yet, or the removal of a prohibition.")
    ] = False,
    dry_run: DryRunOption = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Add facts and axioms, or a lexicon; or restore a backup."""
    from ontolore.supervisor.gate.tags import parse_tag_arguments

    with open_lore(kb, verbose=verbose) as lore:
        result = lore.import_(
            file,
            replace=replace,
            task=task,
            tags=parse_tag_arguments(tag or ()),
            ignore_columns=ignore_column or (),
            encoding=encoding,
            force=force,
            dry_run=dry_run,
        )
    print_result(result, as_json=as_json)


@app.command()
def retract(
    file: Path,
    dry_run: DryRunOption = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Remove the imported facts and axioms that a file contains."""
    with open_lore(kb, verbose=verbose) as lore:
        print_result(lore.retract(file, dry_run=dry_run), as_json=as_json)


@app.command()
def export(
    file: Annotated[Path | None, Argument(help="Its extension sets the format. Default: stdout.")] = None,
    everything: Annotated[bool, Option("--all", help="Texts, rules and models too, as a .zip file does.")] = False,
    ontology: Annotated[bool, Option("--ontology", help="Only the classes, properties and axioms.")] = False,
    asserted: Annotated[bool, Option("--asserted", help="Omit the inferred facts.")] = False,
    format: Annotated[str | None, Option(metavar="turtle|ntriples|jsonld|rdfxml|zip")] = None,
    force: OverwriteOption = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Write the graph as RDF, or the whole knowledge base as a .zip file."""
    from ontolore.supervisor.operations.graph_export import ARCHIVE_FORMAT, is_backup

    if file == Path("-"):
        file = None
    if everything:
        if format not in (None, ARCHIVE_FORMAT):
            raise InputError(f"--all writes a zip file. Omit --format {format}.")
        format = ARCHIVE_FORMAT
    elif not format:
        format = "jsonld" if as_json and file is None else None

    with open_lore(kb, verbose=verbose) as lore:
        document = lore.export(file, format=format, ontology=ontology, asserted=asserted, force=force)
    if not (ontology or is_backup(file, format)):
        print_notice("This is the graph only, with no texts, rules or models. To back up everything, export FILE.zip.")
    if document is not None:
        sys.stdout.write(document)
    elif file and not _is_stdout(file):  # on stdout, the message would corrupt the export
        print_result({"file": str(file)}, as_json=as_json, text=f"Wrote {file}.")


@app.command()
def check(
    file: Annotated[Path | None, Argument(help="Check the graph as it would be with this file imported.")] = None,
    deep: Annotated[bool, Option("--deep", help="Also check it with the HermiT reasoner. Needs Java.")] = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Check the graph against the ontology, and the files for corruption. Exit with 1 on a problem."""
    with open_lore(kb, verbose=verbose) as lore:
        result = lore.check(file, deep=deep)
    print_result(result, as_json=as_json)
    raise Exit(0 if result else 1)


def _is_query_path(argument: str) -> bool:
    """Return True if the argument of `query` is neither "-" nor SPARQL text."""
    return argument != "-" and "{" not in argument and _SPARQL_KEYWORDS.isdisjoint(argument.upper().split())


def _read_query(argument: str) -> str:
    from ontolore.limits import MAX_QUERY_LENGTH
    from ontolore.supervisor.files import read_text

    if argument == "-":
        return sys.stdin.read(MAX_QUERY_LENGTH + 1)  # one extra character, so that a longer query is rejected
    return read_text(Path(argument)) if _is_query_path(argument) else argument


def _write_query_result(result: QueryResult, format: ResultFormat) -> None:
    from ontolore.formatting import format_table
    from ontolore.kb.sparql.results import parse_node
    from ontolore.ontology.names import format_node

    def format_cell(node: str | None) -> str:
        if not node or node.startswith("_:"):
            return node or ""
        if format == ResultFormat.table and node.startswith("<"):
            return format_node(node)  # a prefixed name
        return str(parse_node(node).value)

    rows = ([format_cell(node) for node in row] for row in result.nodes)
    if format == ResultFormat.json:
        print_result(result.to_json(), as_json=True)
    elif format == ResultFormat.turtle:
        from ontolore.kb.rdf.io import write_rdf

        output = io.BytesIO()
        write_rdf(result.triples(), output, "turtle")
        sys.stdout.write(output.getvalue().decode())
    elif result.form == "ask":
        print_text(str(bool(result)).lower())
    elif format == ResultFormat.csv:
        CsvWriter(sys.stdout).write_rows([result.variables, *rows])
    else:
        print_text(format_table(result.variables, rows))


def _is_stdout(path: Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    except OSError:
        return False
