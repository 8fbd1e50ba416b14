"""A knowledge base: a directory with a SQLite database and its SPARQL index. `Transaction.commit` writes commits."""

import logging
import os
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ontolore.errors import DamagedError, InputError, OntoloreError, StoreError
from ontolore.kb.checksums import Checksums
from ontolore.kb.database import Database
from ontolore.kb.index.snapshots import INFERRED_GRAPH, Index
from ontolore.kb.integrity import CORRUPTION_ERRORS, find_corrupt_pages, find_corrupt_rows
from ontolore.kb.migrations import FIRST_FORMAT_WITH_CHECKSUMS, get_format
from ontolore.kb.sparql.sandbox import Sandbox, open_sandbox
from ontolore.kb.store import Store
from ontolore.ontology.names import Triple

logger = logging.getLogger(__name__)


class Transaction(Store):
    """A store that holds the write lock.

    Args:
        connection: A connection in a write transaction.
        index: The index to update at the commit. None for an in-memory database, which has no checksums and cannot
            be committed.

    Attributes:
        commit_number: The number that this transaction gets if it commits.
    """

    def __init__(self, connection: sqlite3.Connection, index: Index | None) -> None:
        super().__init__(connection, Checksums(connection) if index else None)
        self._index = index
        self._initial_change_count = connection.total_changes
        self.commit_number: int = self.get_setting("commit", 0) + 1

    @property
    def has_changes(self) -> bool:
        """Whether this transaction has written any row."""
        return self.connection.total_changes > self._initial_change_count

    def commit(self, retained_triples: Collection[Triple], *, erase: bool = False, full_rebuild: bool = False) -> None:
        """Publish the next snapshot of the index, and then commit the database under a new random id.

        Args:
            retained_triples: Triples that were removed from one document (a stored set of triples), but are still in
                another, so the snapshot must keep them.
            erase: Whether deleted data must be removed from all files. It implies `full_rebuild`.
            full_rebuild: Whether to build the snapshot from all documents, and not from the previous snapshot.
        """
        assert self._index is not None, "an in-memory transaction cannot be committed"
        commit_id = self.get_setting("stamp", "none")  # the setting "stamp" is the id of the last commit
        next_commit_id = os.urandom(8).hex()
        self._index.delete_other_snapshots(commit_id)
        if erase:
            self.put_setting("erase", 1)
        if erase or full_rebuild:
            self._index.get_snapshot(next_commit_id, self.documents)
        else:
            self._index.publish_snapshot(commit_id, next_commit_id, self.documents, retained_triples)
        self.put_setting("stamp", next_commit_id)
        self.put_setting("commit", self.commit_number)
        self.connection.execute("INSERT INTO commits VALUES (?, ?)", (next_commit_id, self.commit_number))
        self.connection.commit()
        logger.info("Wrote commit %d with id %s.", self.commit_number, next_commit_id)


class KnowledgeBase:
    """The entry point for transactions and graph queries. Creating one does not access the disk.

    Args:
        directory: The knowledge base's directory, which need not exist.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.database = Database(directory)
        self._index = Index(directory)

    @contextmanager
    def begin_read(self) -> Iterator[Store]:
        """Begin a read transaction.

        Yields:
            A store with snapshot isolation: it reads one commit, regardless of concurrent writes.

        Raises:
            StoreError: If the database is missing, unreadable, corrupt or of a newer format.
        """
        with self._diagnose_corruption(), self.database.begin_read() as connection:
            yield _create_store(connection)

    @contextmanager
    def begin_write(self, *, create: bool = False) -> Iterator[Transaction]:
        """Acquire the write lock and begin a transaction. Afterwards, finish any pending erasure of deleted data.

        Args:
            create: Whether to create the knowledge base if there is none.

        Yields:
            The transaction. It is rolled back unless the caller calls its `commit`.

        Raises:
            StoreError: If the database is missing, read-only, corrupt or of a newer format, or the lock times out.
        """
        try:
            with self._diagnose_corruption(), self.database.begin_write(create=create) as connection:
                yield Transaction(connection, self._index)
        except InputError:  # for example, from repeating a `forget` that was interrupted after its commit
            with suppress(StoreError):
                self._finish_erasing()
            raise
        self._finish_erasing()

    def get_snapshot(self, store: Store) -> Path:
        """Return the directory of the index's snapshot for the commit that `store` reads. Build it if necessary."""
        return self._index.get_snapshot(store.get_setting("stamp"), store.documents)

    def repair_index(self, store: Store) -> bool:
        """Scan the whole snapshot of the commit that `store` reads. If it is corrupt, rebuild it and return True."""
        is_corrupt = self._index.is_corrupt(store.get_setting("stamp"))
        if is_corrupt:
            self._rebuild_snapshot(store)
        return is_corrupt

    def run_on_graph[Result](
        self, store: Store, action: Callable[[Sandbox], Result], virtual_triples: Collection[Triple] = ()
    ) -> Result:
        """Call a function with a sandbox that holds the whole graph.

        Args:
            store: The transaction whose commit is queried.
            action: The function, which must only read. It is called again if the snapshot has to be rebuilt.
            virtual_triples: Inferred triples that are not stored, to add to the default and the inferred graph.

        Returns:
            The result of `action`.
        """
        snapshot = self.get_snapshot(store)
        try:
            return self._run_on_snapshot(snapshot, action, virtual_triples)
        except OSError:  # the snapshot is corrupt, or a writer has just deleted it
            return self._run_on_snapshot(self._rebuild_snapshot(store), action, virtual_triples)

    def _rebuild_snapshot(self, store: Store) -> Path:
        return self._index.get_snapshot(store.get_setting("stamp"), store.documents, rebuild=True)

    def _run_on_snapshot[Result](
        self, snapshot: Path, action: Callable[[Sandbox], Result], virtual_triples: Collection[Triple]
    ) -> Result:
        if not virtual_triples:
            with open_sandbox() as sandbox:
                sandbox.open_store(snapshot)
                return action(sandbox)
        with self._index.open_writable_copy(snapshot) as copy, open_sandbox() as sandbox:
            sandbox.open_store(copy, writable=True)
            sandbox.add_triples(virtual_triples)
            sandbox.add_triples(virtual_triples, INFERRED_GRAPH)
            return action(sandbox)

    @contextmanager
    def _diagnose_corruption(self) -> Iterator[None]:
        """Replace an unexpected exception by DamagedError, if a scan of the database finds corruption."""
        try:
            yield
        except CORRUPTION_ERRORS as error:
            if not isinstance(error, OntoloreError) and self.database.exists():
                with self.database.begin_read() as connection:
                    store = _create_store(connection)
                    message = next(find_corrupt_pages(store), None) or next(find_corrupt_rows(store), None)
                    if message:
                        raise DamagedError(f"{self.directory} is damaged. {message}") from error
            raise

    def _finish_erasing(self) -> None:
        """Remove from all files the data that a commit with `erase` deleted. After a crash, the next write does it."""
        if not self.database.exists():
            return
        with self.begin_read() as store:
            if not store.get_setting("erase"):
                return
            commit_id = store.get_setting("stamp")
        try:
            self._delete_old_snapshots()  # first, to free space for the vacuum
            self.database.vacuum_file()
            self._delete_old_snapshots(erased_commit_id=commit_id)
        except DamagedError:
            raise
        except StoreError as error:
            cause = error.__cause__ or "another command is using them"
            raise StoreError(
                f"{self.directory}: the change is committed, but the files may still hold what was deleted ({cause})."
                " Erasing it needs free space of twice the database's size. Run refresh to finish."
            ) from error

    def _delete_old_snapshots(self, erased_commit_id: str | None = None) -> None:
        """Delete superseded snapshots. If `erased_commit_id` is still the last commit, record that erasing is done."""
        with self.database.begin_write() as connection:
            store = _create_store(connection)
            commit_id = store.get_setting("stamp")
            self._index.delete_other_snapshots(commit_id)
            if commit_id == erased_commit_id:
                store.put_setting("erase", None)
                connection.commit()


def _create_store(connection: sqlite3.Connection) -> Store:
    has_checksums = get_format(connection) >= FIRST_FORMAT_WITH_CHECKSUMS
    return Store(connection, Checksums(connection) if has_checksums else None)
