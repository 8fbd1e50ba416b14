"""Writes a whole knowledge base to an archive, and restores it from one."""

import logging
from contextlib import ExitStack
from pathlib import Path

from ontolore.errors import DamagedError, InputError, StoreError
from ontolore.formatting import format_count
from ontolore.kb.archive import build_corruption_error, open_archive, read_archive_commit_id, write_archive
from ontolore.kb.documents import DocumentKind
from ontolore.kb.integrity import find_corrupt_rows, find_repairable_corruption
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.rdf.io import parse_turtle
from ontolore.kb.rdf.ntriples import parse_quads
from ontolore.kb.sparql.validation import check_syntax
from ontolore.kb.store import Store
from ontolore.kb.temporary_directories import create_temporary_directory
from ontolore.ontology.core import read_core_turtle
from ontolore.supervisor.files import check_overwrite, write_atomically
from ontolore.supervisor.gate.builtin_upgrade import get_current_schema
from ontolore.supervisor.results import ChangeResult

logger = logging.getLogger(__name__)

_NEW_DIRECTORY_ADVICE = "Restore into a new directory, with --kb."
_PLACEHOLDER_COMMIT_ID = "0" * 16  # until the restore commits


def write_backup(store: Store, path: Path, *, force: bool) -> None:
    """Write an archive of the whole knowledge base.

    An archive with repairable corruption never replaces another, which may be the last intact one.

    Args:
        store: An open transaction.
        path: The output file.
        force: Overwrite `path` even if it is not an earlier backup of this knowledge base.

    Raises:
        InputError: If `path` cannot be written, or overwriting it requires `force`.
        DamagedError: If a row is corrupt, as the archive could not be restored.
        StoreError: If there is repairable corruption, and `path` is not empty.
    """

    def is_own_backup(existing: Path) -> bool:
        return store.has_commit(read_archive_commit_id(existing))

    check_overwrite(path, is_own_backup, "an earlier backup of this knowledge base", force=force)
    has_content = path.is_file() and path.stat().st_size > 0
    if corruption := next(find_corrupt_rows(store), None):
        raise DamagedError(f"The knowledge base is damaged, so nothing was written. {corruption}")
    repairable = list(find_repairable_corruption(store))
    if repairable and has_content:
        raise StoreError(
            f"{path} was not replaced, as the knowledge base is damaged. {repairable[0]} Or specify another path."
        )
    with write_atomically(path) as output:
        write_archive(store, output)
    for description in repairable:
        logger.warning("Warning: %s holds damage. %s", path, description)


def restore_backup(kb: KnowledgeBase, path: Path, *, dry_run: bool) -> ChangeResult:
    """Restore an archive as the first commit of a knowledge base.

    Args:
        kb: A knowledge base that does not exist, or has no user data.
        path: The archive.
        dry_run: Validate the archive, and store nothing.

    Returns:
        The number of restored tasks, with a warning for any repairable corruption.

    Raises:
        InputError: If the archive is invalid, or `kb` is corrupt or not empty.
    """
    try:
        return _restore_archive(kb, path, dry_run=dry_run)
    except DamagedError as error:  # whose own advice is to restore a backup
        raise InputError(f"{kb.directory} holds a damaged knowledge base. {_NEW_DIRECTORY_ADVICE}") from error


def _restore_archive(kb: KnowledgeBase, path: Path, *, dry_run: bool) -> ChangeResult:
    with open_archive(path) as archive, ExitStack() as stack:
        if dry_run and not kb.database.exists():
            kb = KnowledgeBase(stack.enter_context(create_temporary_directory()) / "kb")
        store = stack.enter_context(kb.begin_write(create=True))
        if store.get_setting("stamp") and _has_user_data(store):
            raise InputError(f"{kb.directory} already holds a knowledge base. {_NEW_DIRECTORY_ADVICE}")
        archive.load_rows(store)
        store.put_setting("stamp", _PLACEHOLDER_COMMIT_ID)
        _validate_restored_rows(store, path)
        store.commit_number = int(store.get_setting("commit", 0)) + 1
        summary = f"Restored {format_count(len(store.tasks), 'task')} from {path.name}."
        warnings = list(find_repairable_corruption(store))
        if not dry_run:
            store.commit((), full_rebuild=True)
            logger.info("Restored the backup %s into %s", path, kb.directory)
    return ChangeResult(summary, warnings=warnings, dry_run=dry_run)


def _has_user_data(store: Store) -> bool:
    """Return True if the store has tasks or facts, or its rules or schema differ from the built-in ones."""
    return (
        any(store.documents.list_keys(kind) for kind in (DocumentKind.TASK, DocumentKind.FACTS, DocumentKind.RECORD))
        or not all(rule.built_in and rule.enabled for rule in store.get_rules().values())
        or get_current_schema(store) != set(parse_turtle(read_core_turtle(), "ontolore.ttl"))
    )


def _validate_restored_rows(store: Store, path: Path) -> None:
    """Apply the checks of `rules add` and `import`. Checksums are not enough: the archive's author computed them."""
    if corruption := next(find_corrupt_rows(store), None):
        raise build_corruption_error(path, corruption.rstrip("."))
    for rule in store.get_rules().values():
        check_syntax(rule.text, f"{path}: {rule.name}.rq")
    try:
        for kind in DocumentKind:
            for document in store.documents.iter_serialized(kind):
                for _ in parse_quads(document):  # the parser is lazy
                    pass
    except SyntaxError:
        raise build_corruption_error(path, "its graph is not N-Triples") from None
