"""Waits for other processes' locks, and translates SQLite's and the file system's errors into StoreError."""

import errno
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ontolore.errors import DamagedError, StoreError

# Not a module logger: the documented notice of a wait goes to this one, whose INFO records the CLI always prints.
logger = logging.getLogger("ontolore")

LOCK_TIMEOUT_SECONDS = 600
_LOG_DELAY_SECONDS = 1  # a shorter wait is not logged
_POLL_INTERVAL_SECONDS = 0.02
_ROLLBACK_NOTICE = "What was committed is kept; the change in progress, if any, was not made."
_READ_ONLY_CODES = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM)
_NON_CORRUPTION_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_TOOBIG)


def wait_until(condition: Callable[[], bool], directory: Path, description: str) -> None:
    """Poll a condition until it holds. SQLite's own busy timeout can be neither logged nor interrupted.

    Args:
        condition: Makes one attempt, and returns True if it succeeded.
        directory: The knowledge base's directory, for messages.
        description: What is awaited, such as "another writer", for messages.

    Raises:
        StoreError: After `LOCK_TIMEOUT_SECONDS`.
    """
    start_time = time.monotonic()
    has_logged = False
    while not condition():
        elapsed_seconds = time.monotonic() - start_time
        if elapsed_seconds > LOCK_TIMEOUT_SECONDS:
            raise StoreError(
                f"{directory}: timed out waiting for {description} after {LOCK_TIMEOUT_SECONDS} s. Try again later."
            )
        if elapsed_seconds > _LOG_DELAY_SECONDS and not has_logged:
            logger.info("Waiting for %s in %s.", description, directory)
            has_logged = True
        time.sleep(_POLL_INTERVAL_SECONDS)


def execute_with_retry(connection: sqlite3.Connection, statement: str, directory: Path) -> list[Any]:
    """Execute a statement, and retry while another process holds a lock that it needs.

    Args:
        connection: The connection.
        statement: SQL without parameters.
        directory: The knowledge base's directory, for messages.

    Returns:
        The statement's rows.

    Raises:
        StoreError: After `LOCK_TIMEOUT_SECONDS`.
    """
    rows: list[Any] = []

    def try_execute() -> bool:
        try:
            rows[:] = connection.execute(statement)
        except sqlite3.OperationalError as error:
            if _get_result_code(error) != sqlite3.SQLITE_BUSY:
                raise
            return False
        return True

    wait_until(try_execute, directory, "another writer")
    return rows


def build_read_only_error(directory: Path) -> StoreError:
    """Return the error for a write to the read-only knowledge base in `directory`."""
    return StoreError(f"{directory} is read-only, so nothing was changed. Make it writable, or work on a copy.")


def reports_no_space(error: Exception) -> bool:
    """Return True if the message of `error` is that of ENOSPC. RocksDB's errors have no `errno`."""
    return "No space left" in str(error)


@contextmanager
def translate_errors(file: Path) -> Iterator[None]:
    """Translate SQLite's and the file system's errors, except constraint violations and programming errors.

    Args:
        file: The database file, for messages.

    Raises:
        StoreError: With the cause and the remedy. If the file is corrupt, it is a DamagedError.
    """
    try:
        yield
    except sqlite3.IntegrityError, sqlite3.ProgrammingError:
        raise
    except (sqlite3.DatabaseError, OSError) as error:
        raise _build_store_error(error, file) from error


def _build_store_error(error: sqlite3.DatabaseError | OSError, file: Path) -> StoreError:
    code = _get_result_code(error)
    directory = file.parent
    if _is_disk_full(error):
        return StoreError(
            f"{directory}: its disk, or the temporary directory's, is full. {_ROLLBACK_NOTICE} Free some space."
        )
    if code == sqlite3.SQLITE_IOERR:
        return StoreError(f"{directory}: {error}. {_ROLLBACK_NOTICE} Is the disk full, or failing?")
    if code in _READ_ONLY_CODES:
        return build_read_only_error(directory)
    if code == sqlite3.SQLITE_CANTOPEN:
        return StoreError(
            f"{file} cannot be opened. Check that it is readable and, if a file ending in -wal is beside it, that"
            " the directory is writable and its disk is not full."
        )
    if isinstance(error, OSError) or code in _NON_CORRUPTION_CODES:
        return StoreError(f"{directory}: {error}. {_ROLLBACK_NOTICE}")
    return DamagedError(f"{file} is damaged ({error!s:.100}).")


def _is_disk_full(error: sqlite3.DatabaseError | OSError) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or reports_no_space(error)
    return _get_result_code(error) == sqlite3.SQLITE_FULL


def _get_result_code(error: Exception) -> int:
    """Return SQLite's primary result code, or 0 for an error of another origin."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
