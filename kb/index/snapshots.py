"""The SPARQL index: one immutable Oxigraph snapshot for each commit, which can be rebuilt from the database.

A writer publishes the next snapshot before it commits, and readers open the one that is named by their commit's id. So
a reader never waits, and never sees part of a change.
"""

import logging
import os
import shutil
import weakref
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ontolore.errors import DamagedError
from ontolore.kb.database import INDEX_NAME
from ontolore.kb.documents import INFERRED_KINDS, DocumentKind, Documents
from ontolore.kb.index.manifest import MANIFEST_NAME, Manifest, is_sst_file, verify_manifest, write_manifest
from ontolore.kb.index.writer import IndexUpdate, write_store
from ontolore.kb.rdf.ntriples import serialize_ntriples
from ontolore.kb.sqlite_errors import reports_no_space
from ontolore.kb.temporary_directories import (
    TEMPORARY_PREFIX,
    create_temporary_directory,
    remove_abandoned_directories,
)
from ontolore.ontology.names import LORE, Triple

logger = logging.getLogger(__name__)

INFERRED_GRAPH = LORE.inferred
_INFERRED_GRAPH_IRI = INFERRED_GRAPH.strip("<>")


class Index:
    """The snapshots of one knowledge base.

    Args:
        kb_directory: The knowledge base's directory.
    """

    def __init__(self, kb_directory: Path) -> None:
        self._directory = kb_directory / INDEX_NAME
        self._fallback_directory: Path | None = None

    def get_snapshot(self, commit_id: str, documents: Documents, *, rebuild: bool = False) -> Path:
        """Return the directory of a commit's snapshot, after building it if it is missing or corrupt.

        Args:
            commit_id: The commit's id.
            documents: The commit's documents, from which the snapshot is built.
            rebuild: Whether to replace even a snapshot that matches its manifest.

        Raises:
            DamagedError: If `commit_id` is malformed.
            OSError: If the snapshot cannot be written.
        """
        if not commit_id.isalnum():  # it names a directory that may be replaced
            raise DamagedError(f"{self._directory.parent} is damaged. The id of the last commit is invalid.")
        if not rebuild:
            for parent in (self._fallback_directory, self._directory):
                if parent is not None and verify_manifest(parent / commit_id):
                    return parent / commit_id
        parent = self._directory if self._is_writable() else self._get_fallback_directory()
        snapshot = parent / commit_id
        logger.info("Building the index %s from the database.", snapshot)
        with _stage_snapshot(snapshot, overwrite=rebuild) as staging_directory:
            write_store(staging_directory, _iter_full_updates(documents))
            _finalize_snapshot(staging_directory, {})
        return snapshot

    def is_corrupt(self, commit_id: str) -> bool:
        """Read all files of the snapshot of `commit_id`. Return True if it has a manifest that they do not match."""
        snapshot = self._directory / commit_id
        return (snapshot / MANIFEST_NAME).exists() and not verify_manifest(snapshot, read_all_files=True)

    def publish_snapshot(
        self, commit_id: str, next_commit_id: str, documents: Documents, retained_triples: Collection[Triple]
    ) -> None:
        """Publish the next commit's snapshot, by updating a clone of the current one or, failing that, from scratch.

        Args:
            commit_id: The id of the current commit.
            next_commit_id: The id of the commit that is about to be written.
            documents: The transaction's documents, with their changes.
            retained_triples: Triples that were removed from one document, but are still in another.

        Raises:
            OSError: If the snapshot cannot be written.
        """
        try:
            with _stage_snapshot(self._directory / next_commit_id) as staging_directory:
                base_manifest = _clone_snapshot(self._directory / commit_id, staging_directory)
                if documents.changes:
                    write_store(staging_directory, _iter_incremental_updates(documents, retained_triples))
                _finalize_snapshot(staging_directory, base_manifest)
        except (OSError, RuntimeError) as error:
            if reports_no_space(error):  # a rebuild would be slow, and fail in the same way
                raise
            logger.debug("Cannot update the index incrementally: %s", error)
            self.get_snapshot(next_commit_id, documents)

    @contextmanager
    def open_writable_copy(self, snapshot: Path) -> Iterator[Path]:
        """Yield a temporary, writable copy of `snapshot`. In a writable index it uses hard links, and little space."""
        with create_temporary_directory(self._directory if self._is_writable() else None) as directory:
            _clone_snapshot(snapshot, directory)
            yield directory

    def delete_other_snapshots(self, commit_id: str) -> None:
        """Delete all snapshots but that of `commit_id`, and abandoned temporary directories. Hold the write lock."""
        remove_abandoned_directories(self._directory)
        for snapshot in self._directory.glob("*"):
            if snapshot.name != commit_id and not snapshot.name.startswith(TEMPORARY_PREFIX):
                shutil.rmtree(snapshot, ignore_errors=True)

    def _is_writable(self) -> bool:
        directories = (self._directory, self._directory.parent)
        return all(os.access(directory, os.W_OK) for directory in directories if directory.exists())

    def _get_fallback_directory(self) -> Path:
        """Return a directory that lasts as long as this object, for the index of a read-only knowledge base."""
        if self._fallback_directory is None:
            stack = ExitStack()
            process_id = os.getpid()
            self._fallback_directory = stack.enter_context(create_temporary_directory())
            weakref.finalize(self, lambda: stack.close() if os.getpid() == process_id else None)
        return self._fallback_directory


def _clone_snapshot(snapshot: Path, directory: Path) -> Manifest:
    """Copy `snapshot` into `directory`, and return its manifest. SST files are immutable, so they are hard-linked."""
    manifest = verify_manifest(snapshot)
    if not manifest:
        raise OSError(f"the index {snapshot.name} is missing or damaged")
    for name in manifest:
        if is_sst_file(snapshot / name):
            with suppress(OSError):
                os.link(snapshot / name, directory / name)
                continue
        shutil.copyfile(snapshot / name, directory / name)
    return manifest


@contextmanager
def _stage_snapshot(snapshot: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty directory, and then rename it to `snapshot`. A valid snapshot there is kept unless `overwrite`."""
    snapshot.parent.mkdir(exist_ok=True)
    with create_temporary_directory(snapshot.parent) as temporary_directory:
        staging_directory = temporary_directory / "new"
        staging_directory.mkdir()
        yield staging_directory
        if overwrite or not verify_manifest(snapshot):  # another reader may have built it meanwhile
            with suppress(FileNotFoundError):
                snapshot.rename(temporary_directory / "old")
            try:
                staging_directory.rename(snapshot)
            except OSError:
                if not verify_manifest(snapshot):
                    raise


def _finalize_snapshot(directory: Path, base_manifest: Manifest) -> None:
    """Delete RocksDB's diagnostic logs, and write the manifest."""
    for log_file in directory.glob("LOG*"):
        log_file.unlink()
    write_manifest(directory, base_manifest)


def _iter_full_updates(documents: Documents) -> Iterator[IndexUpdate]:
    for kind in DocumentKind:
        for ntriples in documents.iter_serialized(kind):
            yield IndexUpdate(ntriples)
            if kind in INFERRED_KINDS:
                yield IndexUpdate(ntriples, _INFERRED_GRAPH_IRI)


def _iter_incremental_updates(documents: Documents, retained_triples: Collection[Triple]) -> Iterator[IndexUpdate]:
    """Yield the updates of the default graph, which holds all triples, and then those of the inferred graph."""
    for graph, kinds in ((None, tuple(DocumentKind)), (_INFERRED_GRAPH_IRI, INFERRED_KINDS)):
        changes = documents.list_changes(*kinds)
        old: set[Triple] = set().union(*(change.old for change in changes))
        new: set[Triple] = set().union(*(change.new for change in changes))
        removed = (triple for triple in old - new if graph or triple not in retained_triples)
        yield IndexUpdate(serialize_ntriples(removed), graph, is_removal=True)
        yield IndexUpdate(serialize_ntriples(new - old), graph)
