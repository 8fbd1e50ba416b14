"""Pools SQLite connections, and keeps them from crossing a fork.

SQLite records its file locks in process memory. A child process that inherits an open connection therefore assumes
locks that it does not hold, even on new connections to that file, and its commits can be lost. So before a fork, other
threads' transactions are awaited and every connection is closed.
"""

import ctypes
import os
import sqlite3
import sys
import threading
import weakref
from pathlib import Path
from typing import NamedTuple

from ontolore.errors import StoreError

FORK_TIMEOUT_SECONDS = 10.0  # how long a fork waits for other threads' transactions

type FileId = tuple[int, int]  # device and inode


class FileState(NamedTuple):
    """A database file's modification time, and the size of its write-ahead log."""

    mtime_ns: int
    wal_size: int


class Connection(sqlite3.Connection):
    """A pooled connection."""

    file_id: FileId
    pool_key: object
    thread_id: int | None  # of the thread that uses it; None while it is idle
    immutable_state: FileState | None = None  # the state of the files, if it was opened as immutable

    def commit(self) -> None:
        """Commit the transaction.

        Raises:
            StoreError: If this process inherited the connection by a fork.
        """
        if self not in _registry.connections:
            raise StoreError("This process was forked during a transaction, which only its parent can commit.")
        super().commit()


class _Registry:
    """The open connections of one process."""

    def __init__(self, inherited_files: set[FileId]) -> None:
        self.condition = threading.Condition()
        self.connections: set[Connection] = set()
        self.inherited_files = inherited_files  # on which an ancestor process had a transaction when it forked
        self.pending_fork_count = 0

    def get_active_threads(self) -> set[int]:
        return {connection.thread_id for connection in list(self.connections) if connection.thread_id is not None}

    def wait_for_forks(self) -> None:
        """Delay a new transaction until pending forks are done, unless they are waiting for this thread."""
        while self.pending_fork_count and threading.get_ident() not in self.get_active_threads():
            self.condition.wait()


_registry = _Registry(set())


class ConnectionPool:
    """The connections to one database, which threads use one at a time."""

    def __init__(self) -> None:
        self._key = object()
        weakref.finalize(self, _close_idle_connections, self._key)

    def acquire_idle_connection(self) -> Connection | None:
        """Reserve an idle connection for this thread, or return None if there is none."""
        with _registry.condition:
            _registry.wait_for_forks()
            for connection in list(_registry.connections):
                if connection.pool_key is self._key and connection.thread_id is None:
                    connection.thread_id = threading.get_ident()
                    return connection
        return None

    def open_connection(self, file: Path, uri_parameters: str) -> Connection:
        """Open a connection that is reserved for this thread.

        Args:
            file: The database file.
            uri_parameters: The query string of its SQLite URI, such as "mode=rw".

        Returns:
            A connection in autocommit mode.

        Raises:
            StoreError: If this process was forked during a transaction on `file`.
        """
        uri = f"{file.absolute().as_uri()}?{uri_parameters}"
        with _registry.condition:
            _registry.wait_for_forks()
            if file.exists() and get_file_id(file) in _registry.inherited_files:
                raise StoreError(
                    f"This process was forked during a transaction on {file}, so SQLite cannot lock that file here."
                    ' Fork between calls, or use the multiprocessing start method "spawn" or "forkserver".'
                )
            connection = sqlite3.connect(
                uri, uri=True, timeout=0.1, isolation_level=None, check_same_thread=False, factory=Connection
            )
            connection.file_id = get_file_id(file)
            connection.pool_key = self._key
            connection.thread_id = threading.get_ident()
            _registry.connections.add(connection)
        return connection

    def close_idle_connections(self) -> None:
        """Close the connections that no thread has reserved."""
        _close_idle_connections(self._key)


def get_file_id(file: Path) -> FileId:
    """Return the device and inode of `file`, which change if it is replaced."""
    status = file.stat()
    return status.st_dev, status.st_ino


def release_connection(connection: Connection) -> None:
    """Roll back the uncommitted changes of `connection`, and return it to its pool."""
    if connection not in _registry.connections:  # inherited from the parent process
        return
    try:
        connection.rollback()
    finally:
        with _registry.condition:
            connection.thread_id = None
            _registry.condition.notify_all()


def close_connection(connection: Connection) -> None:
    """Close `connection` and remove it from its pool, unless it was inherited by a fork."""
    with _registry.condition:
        if connection in _registry.connections:
            _registry.connections.remove(connection)
            connection.close()
            _registry.condition.notify_all()


def _close_idle_connections(pool_key: object | None = None) -> None:
    """Close the idle connections of one pool, or of all."""
    with _registry.condition:
        for connection in list(_registry.connections):
            if connection.thread_id is None and pool_key in (None, connection.pool_key):
                close_connection(connection)


def _prepare_fork() -> None:
    _registry.condition.acquire()  # held across the fork, so that no thread opens a connection meanwhile
    _registry.pending_fork_count += 1
    _registry.condition.wait_for(
        lambda: _registry.get_active_threads() <= {threading.get_ident()}, FORK_TIMEOUT_SECONDS
    )
    _close_idle_connections()


def _resume_parent() -> None:
    _registry.pending_fork_count -= 1
    _registry.condition.notify_all()
    _registry.condition.release()


def _reset_child() -> None:
    global _registry
    for connection in _registry.connections:
        # Never finalised, even at exit: closing it would roll back the parent's transaction in shared memory.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))
    open_files = {connection.file_id for connection in _registry.connections}
    _registry = _Registry(_registry.inherited_files | open_files)


if sys.platform != "win32":
    os.register_at_fork(before=_prepare_fork, after_in_parent=_resume_parent, after_in_child=_reset_child)
