"""Imports a file: RDF as facts and axioms, a table of terms as a lexicon, and an archive as a knowledge base."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ontolore.corpus.terms import NO_TERM, compute_term_ids
from ontolore.errors import InputError
from ontolore.formatting import format_count, format_list
from ontolore.kb.archive import is_archive
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.ontology.names import Triple
from ontolore.paths import to_path
from ontolore.supervisor.gate.tags import Tags
from ontolore.supervisor.operations.backup import restore_backup
from ontolore.supervisor.operations.facts import read_facts, stage_import
from ontolore.supervisor.progress import Progress
from ontolore.supervisor.results import ChangeResult, Removal
from ontolore.supervisor.training.ingestion import stage_task_inputs
from ontolore.supervisor.training.retraining import commit_and_retrain
from ontolore.supervisor.training.task_input import TaskInput, read_task_inputs
from ontolore.supervisor.transactions.change import Change

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".parquet", ".xlsx")


def import_file(
    kb: KnowledgeBase,
    progress: Progress,
    path: Path,
    *,
    replace_existing: bool,
    task: str | None,
    tags: Tags | None,
    dry_run: bool,
    force: bool = False,
    encoding: str | None = None,
    ignore_columns: Sequence[str] = (),
) -> ChangeResult:
    """Import a file according to its type, creating the knowledge base if necessary.

    Args:
        kb: The knowledge base.
        progress: The progress callback.
        path: An RDF file, a lexicon or an archive.
        replace_existing: First remove what an RDF file of the same name added, or the lexicon's stored terms.
        task: A lexicon's name.
        tags: A lexicon's tags.
        dry_run: Report what would change, and store nothing.
        force: Accept facts about unknown tasks, and a replacement that lifts a prohibition.
        encoding: A lexicon's encoding.
        ignore_columns: A lexicon's columns to ignore.

    Returns:
        A summary of the import, and its effects on the tasks.

    Raises:
        InputError: If the file is invalid, an option does not apply to its type, or the import requires `force`.
        InconsistentError: If the change would violate an axiom.
    """
    path = to_path(path, "a file to import")
    is_table = path.suffix.lower() in _TABLE_SUFFIXES
    if (encoding or ignore_columns) and not is_table:
        raise InputError(
            f"{path} is not a table, and only a lexicon takes --encoding or --ignore-column. RDF is UTF-8, or what its"
            " XML declaration says."
        )
    if path.suffix.lower() == ".zip" or (path.is_file() and is_archive(path)):
        if replace_existing or task or tags:
            raise InputError(f"{path} is restored whole, into a new directory. It takes no --replace, name or tags.")
        return restore_backup(kb, path, dry_run=dry_run)
    if is_table:
        (lexicon,) = read_task_inputs(
            [path], tags, lexicon=True, task=task, encoding=encoding, ignore_columns=ignore_columns
        )
        warnings = _validate_lexicon(path, lexicon)
        stage = partial(_stage_lexicon, lexicon=lexicon, warnings=warnings, replace_existing=replace_existing)
    else:
        if task or tags:
            raise InputError(f"{path} is RDF, and only a lexicon takes a name and tags.")
        stage = partial(_stage_rdf, path=path, triples=read_facts(path), replace_existing=replace_existing, force=force)
    return commit_and_retrain(kb, progress, stage, dry_run=dry_run, create=True)


def _stage_rdf(
    change: Change, *, path: Path, triples: set[Triple], replace_existing: bool, force: bool
) -> ChangeResult:
    result = stage_import(change, path, triples, replace_existing=replace_existing, force=force)
    # With a `Removal`, `commit_and_retrain` counts the withdrawn models.
    return replace(result, removed=Removal()) if replace_existing else result


def _validate_lexicon(path: Path, lexicon: TaskInput) -> list[str]:
    """Return a warning about rows that are not terms, or raise `InputError` if they are half of the file or more."""
    texts = lexicon.examples.select_labelled().texts
    non_terms = [text for text, term_id in zip(texts, compute_term_ids(texts), strict=True) if term_id == NO_TERM]
    if 2 * len(non_terms) >= len(texts):
        raise InputError(
            f"{path} is not a lexicon of words or bigrams with their labels. If it holds examples, use learn."
        )
    if not non_terms:
        return []
    row_count = format_count(len(non_terms), "row")
    return [f"{row_count} hold no word or bigram, and will not be used: {format_list(non_terms)}."]


def _stage_lexicon(change: Change, *, lexicon: TaskInput, warnings: list[str], replace_existing: bool) -> ChangeResult:
    counts = stage_task_inputs(change, [lexicon], replace_examples=replace_existing)[lexicon.task]
    term_count = format_count(counts.added, "term")
    summary = f"Lexicon {lexicon.task}: {term_count} added. Run refresh to offer it to the tasks."
    return ChangeResult(summary, warnings=warnings, removed=counts.removed)
