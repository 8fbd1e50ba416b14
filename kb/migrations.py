"""The storage formats: how each older one is read in place, and migrated to the current one.

Format 2 added `words` and `readings`. Format 3 added `checksums` and `commits`, and divided `extra_labels` into
`extra_batches`, `extra_texts` and `extra_scores`, so that deleting a teacher keeps the texts.

To add a table to the current format, declare it in schema.sql and in `checksums.COVERAGE`. In an older format it is
then empty, unless `_DERIVED_TABLES` has a query for its rows. A new field of a JSON record only needs a default value.
"""

import logging
import sqlite3
from contextlib import closing
from functools import cache
from importlib.resources import files

from ontolore.kb.checksums import compute_checksums

logger = logging.getLogger(__name__)

FORMAT = 3
FIRST_FORMAT_WITH_CHECKSUMS = 3
OLDEST_ARCHIVE_FORMAT = 2

# The tables of each released format that has archives, in the order of their foreign keys.
_RELEASED_TABLES = {
    2: (
        *("settings", "tasks", "mined", "examples", "decisions", "rules", "models", "weights", "serving"),
        *("pseudo_labels", "extra_labels", "documents", "mentions", "votes", "words", "readings"),
    )
}
# The columns of the tables that the current format no longer has.
_REMOVED_TABLES = {"extra_labels": ("teacher", "batch", "digest", "text", "scores")}
# The rows of new tables, as queries on an older format.
_DERIVED_TABLES = {
    "extra_batches": "SELECT task, json_extract(record, '$.batch') AS batch FROM serving"
    " WHERE role = 'teacher' AND batch != ''",
    "extra_texts": "SELECT batch, digest, min(text) FROM extra_labels GROUP BY batch, digest",
    "extra_scores": "SELECT teacher, batch, digest, scores FROM extra_labels",
    "commits": "SELECT value, (SELECT ifnull(max(value), 0) FROM settings WHERE key = 'commit')"
    " FROM settings WHERE key = 'stamp'",
}


def get_format(connection: sqlite3.Connection) -> int:
    """Return the database's format version, which is 0 if it is empty."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def list_tables(connection: sqlite3.Connection) -> list[str]:
    """Return the names of the stored tables, each after those that it refers to."""
    return [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]


def get_format_columns(version: int) -> dict[str, tuple[str, ...]]:
    """Return the tables of format `version`, 2 or later, with the names of their columns."""
    if version == FORMAT:
        return _get_current_columns()
    columns = _get_current_columns() | _REMOVED_TABLES
    return {table: columns[table] for table in _RELEASED_TABLES[version]}


def create_compatibility_views(connection: sqlite3.Connection) -> None:
    """Present an older format as the current one, until the transaction is rolled back. The file is not written."""
    stored_tables = list_tables(connection)
    for table, columns in _get_current_columns().items():
        if table not in stored_tables:
            no_rows = f"SELECT {', '.join(['NULL'] * len(columns))} LIMIT 0"
            query = _DERIVED_TABLES.get(table, no_rows)
            connection.execute(f"CREATE TEMP VIEW {table} ({', '.join(columns)}) AS {query}")


def create_removed_tables(connection: sqlite3.Connection, version: int) -> None:
    """Create the tables that only the older format `version` has, so that its archive can be loaded and migrated."""
    for table in _REMOVED_TABLES.keys() & _RELEASED_TABLES[version]:
        connection.execute(f"CREATE TABLE {table} ({', '.join(_REMOVED_TABLES[table])})")


def migrate_database(connection: sqlite3.Connection, version: int) -> None:
    """Migrate a database to the current format.

    Args:
        connection: A connection whose open transaction includes the migration.
        version: The format that the rows have. With 0, the tables are created in an empty database.
    """
    _create_tables(connection)
    if version > 0:
        logger.info("Migrating the database from format %d to %d.", version, FORMAT)
        for table, query in _DERIVED_TABLES.items():
            connection.execute(f"INSERT OR REPLACE INTO {table} {query}")
        for table in _REMOVED_TABLES:
            connection.execute(f"DROP TABLE {table}")
        compute_checksums(connection)
    connection.execute(f"PRAGMA user_version = {FORMAT}")


def _create_tables(connection: sqlite3.Connection) -> None:
    script = files("ontolore.kb").joinpath("schema.sql").read_text("utf-8")
    for statement in script.split(";\n"):
        connection.execute(statement)


@cache
def _get_current_columns() -> dict[str, tuple[str, ...]]:
    with closing(sqlite3.connect(":memory:")) as connection:
        _create_tables(connection)
        statement = "SELECT name FROM pragma_table_info(?)"
        return {
            table: tuple(name for (name,) in connection.execute(statement, (table,)))
            for table in list_tables(connection)
        }
