"""The SQLite file that holds a knowledge base: its connections, transactions and format version."""

import logging
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from ontolore.errors import DamagedError, StoreError
from ontolore.kb.checksums import create_triggers, register_crc32
from ontolore.kb.connections import (
    Connection,
    ConnectionPool,
    FileState,
    close_connection,
    get_file_id,
    release_connection,
)
from ontolore.kb.migrations import FORMAT, create_compatibility_views, migrate_database
from ontolore.kb.sqlite_errors import build_read_only_error, execute_with_retry, translate_errors, wait_until
from ontolore.kb.temporary_directories import create_temporary_directory, lock_directory, remove_abandoned_directories

logger = logging.getLogger(__name__)

FILE_NAME = "ontolore.sqlite"
INDEX_NAME = "ontolore-index"
_MIN_PAGE_BYTES = 512
_PRAGMAS = (
    "foreign_keys = ON",
    "recursive_triggers = ON",
    "synchronous = FULL",
    "fullfsync = ON",  # on macOS, fsync alone does not flush the drive's cache
    "journal_size_limit = 8388608",
)


class Database:
    """A SQLite file, with one connection for each transaction.

    The file exists only after a `begin_write(create=True)` has committed.

    Args:
        directory: The knowledge base's directory, which need not exist.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._file = directory / FILE_NAME
        self._wal_file = directory / f"{FILE_NAME}-wal"
        self._pool = ConnectionPool()

    def exists(self) -> bool:
        """Return True if the file exists and has been initialized.

        Raises:
            StoreError: If the file is unreadable, corrupt or of a newer format.
        """
        with translate_errors(self._file):
            if not self._file.is_file():
                return False
            with self._use_connection() as connection:
                return self._read_format(connection) != 0

    def read_commit_id(self) -> str | None:
        """Return the last commit's id, or None if it cannot be read. It is fast, as it verifies nothing."""
        try:
            with self._use_connection() as connection:
                rows = connection.execute("SELECT value FROM settings WHERE key = 'stamp'").fetchall()
            return str(rows[0][0])
        except IndexError, OSError, sqlite3.Error, StoreError:
            return None

    @contextmanager
    def begin_read(self) -> Iterator[sqlite3.Connection]:
        """Begin a read transaction. An older format is presented as the current one, without a write.

        Yields:
            A connection that sees one commit, whatever is written meanwhile.

        Raises:
            StoreError: If the file is missing, unreadable, corrupt or of a newer format.
        """
        with translate_errors(self._file), self._use_connection() as connection:
            connection.execute("BEGIN")
            version = self._read_format(connection)
            if not version:
                raise self._build_missing_error()
            if version < FORMAT:
                create_compatibility_views(connection)
            try:
                yield connection
            finally:
                state = connection.immutable_state
                if state is not None and state.mtime_ns != self._get_file_state().mtime_ns:
                    raise StoreError(f"{self.directory} was changed by another user while it was read. Try again.")

    @contextmanager
    def begin_write(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        """Acquire the write lock and begin a transaction, which first migrates an older format.

        Args:
            create: Whether to create the database if there is none.

        Yields:
            The connection. Changes that the caller does not commit are rolled back.

        Raises:
            StoreError: If the file is missing, read-only, corrupt or of a newer format, or the lock times out.
        """
        with translate_errors(self._file), ExitStack() as stack:
            if not (create or self.exists()):
                raise self._build_missing_error()
            stack.enter_context(self._lock_directory())
            if not self.exists():
                if not create:
                    raise self._build_missing_error()
                yield stack.enter_context(self._create_database())
                return
            if not self._is_writable():
                raise build_read_only_error(self.directory)
            connection = stack.enter_context(self._use_connection(for_writing=True))
            execute_with_retry(connection, "PRAGMA journal_mode = WAL", self.directory)
            execute_with_retry(connection, "BEGIN IMMEDIATE", self.directory)
            version = self._read_format(connection)
            if version < FORMAT:
                migrate_database(connection, version)
            create_triggers(connection)
            remove_abandoned_directories(self.directory)
            yield connection

    def vacuum_file(self) -> None:
        """Rewrite the file and truncate its write-ahead log, so that neither holds deleted data.

        Raises:
            StoreError: If the disk is full, or waiting for other transactions times out.
        """
        logger.info("Vacuuming %s to erase deleted data.", self._file)
        with translate_errors(self._file), self._lock_directory(), self._use_connection(for_writing=True) as connection:
            execute_with_retry(connection, "VACUUM", self.directory)

            def try_checkpoint() -> bool:
                is_busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
                return not is_busy

            wait_until(try_checkpoint, self.directory, "other commands to finish")

    def close(self) -> None:
        """Close the connections that no transaction is using."""
        self._pool.close_idle_connections()

    @contextmanager
    def _lock_directory(self) -> Iterator[None]:
        """Create the directory if necessary and exclude other writers. Remove a new one again if it stays empty.

        SQLite's own write lock ends before the checkpoint that follows a commit. Before version 3.51.3, another commit
        during that checkpoint could corrupt the file (the WAL-reset bug). This lock covers the checkpoint too.
        """
        created_directories: list[Path] = []
        with ExitStack() as lock:

            def try_lock() -> bool:
                lock.close()  # releases the descriptor of the previous attempt
                innermost_first = (self.directory, *self.directory.parents)
                created_directories.extend(takewhile(lambda path: not path.exists(), innermost_first))
                self.directory.mkdir(parents=True, exist_ok=True)
                return lock.enter_context(lock_directory(self.directory))

            wait_until(try_lock, self.directory, "another writer")
            try:
                yield
            finally:
                for directory in created_directories:
                    with suppress(OSError):
                        directory.rmdir()

    @contextmanager
    def _create_database(self) -> Iterator[sqlite3.Connection]:
        """Run the first transaction on a private temporary file, and move that into place if it commits."""
        if not os.access(self.directory, os.W_OK):
            raise build_read_only_error(self.directory)
        self.close()
        for suffix in ("-wal", "-shm", ""):  # left by a deleted database, or by an earlier version's empty one
            Path(f"{self._file}{suffix}").unlink(missing_ok=True)
        with create_temporary_directory(self.directory) as temporary_directory:
            temporary_file = temporary_directory / FILE_NAME
            try:
                connection = self._connect(temporary_file, "mode=rwc")
                try:
                    connection.execute("BEGIN IMMEDIATE")
                    migrate_database(connection, 0)
                    create_triggers(connection)
                    yield connection
                    if connection.in_transaction:  # the caller did not commit
                        return
                    connection.execute("PRAGMA journal_mode = WAL")
                finally:
                    close_connection(connection)
                self._publish_file(temporary_file)
            finally:
                if not self._file.exists():
                    shutil.rmtree(self.directory / INDEX_NAME, ignore_errors=True)

    def _publish_file(self, temporary_file: Path) -> None:
        if self._file.exists():
            raise StoreError(f"{self.directory}: another writer created it first, so nothing was changed. Try again.")
        temporary_file.rename(self._file)
        _sync_directory(self.directory)
        logger.info("Created %s.", self._file)

    @contextmanager
    def _use_connection(self, *, for_writing: bool = False) -> Iterator[Connection]:
        connection = self._acquire_connection(for_writing=for_writing)
        try:
            yield connection
        finally:
            release_connection(connection)

    def _acquire_connection(self, *, for_writing: bool) -> Connection:
        """Return a connection to the current file, which may have been replaced since the last transaction."""
        try:
            file_id = get_file_id(self._file)
        except FileNotFoundError, NotADirectoryError:
            raise self._build_missing_error() from None
        while connection := self._pool.acquire_idle_connection():
            state = connection.immutable_state
            is_usable = state is None or (not for_writing and state == self._get_file_state())
            if is_usable and connection.file_id == file_id:
                return connection
            close_connection(connection)
        return self._connect(self._file, "mode=rw") if for_writing else self._connect_reader()

    def _connect_reader(self) -> Connection:
        """Connect for reading. SQLite must create files beside the database, unless it is opened as immutable."""
        if self._wal_file.exists() or self._is_writable():
            try:
                return self._connect(self._file, "mode=rw")
            except sqlite3.OperationalError:  # the disk may be full
                if self._get_file_state().wal_size:  # an immutable connection would miss the commits in the log
                    raise
        state = self._get_file_state()
        connection = self._connect(self._file, "immutable=1")
        connection.immutable_state = state
        return connection

    def _connect(self, file: Path, uri_parameters: str) -> Connection:
        connection = self._pool.open_connection(file, uri_parameters)
        try:
            register_crc32(connection)
            for pragma in _PRAGMAS:
                execute_with_retry(connection, f"PRAGMA {pragma}", self.directory)
        except BaseException:
            close_connection(connection)
            raise
        return connection

    def _is_writable(self) -> bool:
        return os.access(self.directory, os.W_OK) and os.access(self._file, os.W_OK)

    def _get_file_state(self) -> FileState:
        mtime_ns = self._file.stat().st_mtime_ns
        try:
            return FileState(mtime_ns, self._wal_file.stat().st_size)
        except FileNotFoundError:
            return FileState(mtime_ns, 0)

    def _read_format(self, connection: sqlite3.Connection) -> int:
        """Return the validated format version, which is 0 for an empty database."""
        ((version,),) = execute_with_retry(connection, "PRAGMA user_version", self.directory)
        if version > FORMAT:
            raise StoreError(
                f"{self.directory} has format {version}, and this Ontolore reads up to {FORMAT}. Upgrade it."
            )
        if version < 1:
            is_truncated = self._file.stat().st_size < _MIN_PAGE_BYTES and (self.directory / INDEX_NAME).exists()
            if version or is_truncated or connection.execute("SELECT 1 FROM sqlite_master").fetchall():
                raise DamagedError(f"{self._file} is damaged, or is not a knowledge base.")
        return int(version)

    def _build_missing_error(self) -> StoreError:
        return StoreError(f"There is no knowledge base in {self.directory}. Check the path, or learn a task first.")


def _sync_directory(directory: Path) -> None:
    """Make a rename in `directory` durable, on systems that can."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
