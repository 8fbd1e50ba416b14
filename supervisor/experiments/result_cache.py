"""Stores trial results in SQLite, so that an interrupted experiment can resume."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ontolore.errors import InputError, StoreError
from ontolore.kb.records import hash_json
from ontolore.supervisor.experiments.learner_trials import TrialResult
from ontolore.supervisor.experiments.plan import TrialKey

CACHE_FILE_NAME = "journal.sqlite"
TEACHER_KB_PREFIX = "scratch-"  # of the knowledge bases of unfinished teacher trials, in the same directory

# The table `basis` has the hash of each item of the experiment's configuration.
_SETUP_SCRIPT = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS basis (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, result TEXT);
"""


class ResultCache:
    """The completed trials of one experiment, by method, fold and trial key. Use `open_result_cache` to create one."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def get_result(self, method: str, fold: int, trial_key: TrialKey) -> TrialResult | None:
        """Return the result of a trial, or None if it has not run."""
        key = hash_json(method, fold, trial_key)
        row = self._connection.execute("SELECT result FROM results WHERE key = ?", (key,)).fetchone()
        return TrialResult(**json.loads(row[0])) if row else None

    def put_results(self, results: Mapping[str, TrialResult], fold: int, trial_key: TrialKey) -> None:
        """Store the results of several methods in one transaction.

        Args:
            results: The result of each method.
            fold: The index of the split.
            trial_key: The target and its past tasks.
        """
        rows = [(hash_json(method, fold, trial_key), json.dumps(vars(result))) for method, result in results.items()]
        with self._connection:
            self._connection.executemany("INSERT OR REPLACE INTO results VALUES (?, ?)", rows)


@contextmanager
def open_result_cache(output_directory: Path, configuration: Mapping[str, Any]) -> Iterator[ResultCache]:
    """Open or create an experiment's result cache, and lock it against other processes.

    Args:
        output_directory: A missing or empty directory, or that of an earlier run.
        configuration: The JSON values on which results depend, by their names in error messages.

    Yields:
        The cache.

    Raises:
        InputError: If the directory is not writable, has other content, or has results of another configuration.
        StoreError: If the cache is locked or corrupt.
    """
    path = output_directory / CACHE_FILE_NAME
    try:
        if output_directory.exists() and not path.exists() and any(output_directory.iterdir()):
            raise InputError(
                f"{output_directory} holds files that no experiment wrote. Name a new or empty directory with --out."
            )
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{output_directory} cannot be used for the results: {error.strerror}. Name another directory with --out."
        ) from None
    try:
        with closing(sqlite3.connect(path, timeout=0)) as connection:
            connection.executescript(_SETUP_SCRIPT)
            _store_configuration(connection, output_directory, configuration)
            yield ResultCache(connection)
    except sqlite3.Error as error:
        raise StoreError(
            f"{path}: {error}. If another experiment is running there, wait for it; otherwise name another --out."
        ) from None


def _store_configuration(
    connection: sqlite3.Connection, output_directory: Path, configuration: Mapping[str, Any]
) -> None:
    """Store the configuration's hashes, or raise InputError if they differ from those of existing results."""
    hashes = {name: hash_json(value) for name, value in configuration.items()}
    stored_hashes = dict(connection.execute("SELECT name, value FROM basis"))
    changed_names = [name for name in hashes if stored_hashes.get(name) != hashes[name]]
    has_results = connection.execute("SELECT 1 FROM results").fetchone()
    has_teacher_trials = any(output_directory.glob(f"{TEACHER_KB_PREFIX}*"))
    if changed_names and (has_results or has_teacher_trials):
        raise InputError(
            f"{output_directory} holds an experiment that differs in: {', '.join(changed_names)}. Results are never"
            " mixed, so name another directory with --out, or delete this one."
        )
    with connection:
        connection.executemany("INSERT OR REPLACE INTO basis VALUES (?, ?)", hashes.items())
