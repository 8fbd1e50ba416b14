"""Checksums that detect a changed, missing or additional row.

A table is divided into partitions by a key column. The table `checksums` stores each partition's row count and the sum
of its rows' CRC-32 values. Triggers update both incrementally, so a write costs nothing for the rows that it does not
change, and cannot conceal their corruption.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from ontolore.errors import DamagedError


@dataclass(frozen=True)
class Coverage:
    """The part of a table that checksums cover."""

    columns: tuple[str, ...]
    key_column: str | None = None  # None if the table is one partition
    is_repairable: bool = False  # whether a command repairs a corrupt partition without a backup

    def format_key(self, row: str) -> str:
        """Return the SQL expression for the partition key of `row`: a table's name, `new` or `old`."""
        return f"{row}.{self.key_column}" if self.key_column else "''"

    def format_checksum(self, row: str) -> str:
        """Return the SQL expression for the CRC-32 of `row`."""
        values = " || x'1f' || ".join(f"ifnull({row}.{column}, x'00')" for column in self.columns)
        return f"crc32(CAST({values} AS BLOB))"


# `weights` and `mined.counts` are absent, as they have their own checksums.
COVERAGE = {
    "settings": Coverage(("key", "value"), "key"),
    "tasks": Coverage(("name", "record", "summary"), "name"),
    "mined": Coverage(("task", "polarities"), "task"),
    "examples": Coverage(("digest", "label", "text"), "task", is_repairable=True),
    "decisions": Coverage(("task", "record"), "task"),
    "rules": Coverage(("name", "record"), "name"),
    "models": Coverage(("id", "record"), "id"),
    "serving": Coverage(("task", "role", "record"), "task"),
    "pseudo_labels": Coverage(("task", "digest", "scores"), "teacher", is_repairable=True),
    "documents": Coverage(("key", "triples"), "kind"),
    "mentions": Coverage(("term", "documents")),
    "votes": Coverage(("term", "concept", "votes_for", "votes_against", "strength_for", "strength_against")),
    "words": Coverage(("task", "record"), "task"),
    "readings": Coverage(("term", "lemma", "tasks")),
    "extra_batches": Coverage(("task", "batch"), "task"),
    "extra_texts": Coverage(("digest", "text"), "batch"),
    "extra_scores": Coverage(("batch", "digest", "scores"), "teacher", is_repairable=True),
    "commits": Coverage(("stamp", "number")),
}


class Checksums:
    """Verifies the rows that one transaction reads, and caches the results.

    Args:
        connection: The transaction's connection. With None, every row counts as intact, as in formats 1 and 2.
    """

    def __init__(self, connection: sqlite3.Connection | None = None) -> None:
        self._connection = connection
        self._verified: set[tuple[str, str | None]] = set()

    def verify_rows(self, table: str, key: str | None = None) -> None:
        """Verify a partition against its checksum.

        Args:
            table: A key of `COVERAGE`.
            key: The partition's key. Default: all partitions.

        Raises:
            DamagedError: If it does not match.
        """
        if not self.is_intact(table, key):
            corrupt_key = next(self.find_corrupt_keys(table), "") if key is None else key
            raise DamagedError(f"The knowledge base is damaged. {describe_corruption(table, corrupt_key)}")

    def is_intact(self, table: str, key: str | None = None) -> bool:
        """Return True if the partition `key` of `table`, or with no key the whole table, matches its checksum."""
        if self._connection is None or (table, key) in self._verified or (table, None) in self._verified:
            return True
        statement = _build_comparison_query(table, has_key=key is not None)
        ((is_match,),) = self._connection.execute(statement, () if key is None else (key,))
        if is_match:
            self._verified.add((table, key))
        return bool(is_match)

    def find_corrupt_keys(self, table: str) -> Iterator[str]:
        """Yield the key of each partition of `table` that does not match its checksum."""
        if self._connection is None:
            return
        actual = {key: totals for key, *totals in self._connection.execute(_build_totals_query(table))}
        statement = "SELECT key, row_count, crc_sum FROM checksums WHERE table_name = ?"
        expected = {key: totals for key, *totals in self._connection.execute(statement, (table,))}
        yield from (str(key) for key in expected | actual if expected.get(key) != actual.get(key))

    def delete_partition(self, table: str, key: str) -> None:
        """Delete the partition `key` of `table` with its checksum, which would remain if a row was missing."""
        if self._connection is not None:
            self._connection.execute(f"DELETE FROM {table} WHERE {COVERAGE[table].key_column} = ?", (key,))
            self._connection.execute("DELETE FROM checksums WHERE table_name = ? AND key = ?", (table, key))


def describe_corruption(table: str, key: str) -> str:
    """Return the message for the corrupt partition `key` of `table`. An empty key stands for the whole table."""
    subject = f"The row {key:.60} of the table {table}" if key else f"The table {table}"
    return f"{subject} is missing data, or does not match its checksum."


def register_crc32(connection: sqlite3.Connection) -> None:
    """Define the SQL function `crc32` on `connection`."""
    connection.create_function("crc32", 1, zlib.crc32, deterministic=True)


def compute_checksums(connection: sqlite3.Connection) -> None:
    """Compute all checksums from the current rows, for data that had none."""
    connection.execute("DELETE FROM checksums")
    for table in COVERAGE:
        connection.execute(f"INSERT INTO checksums SELECT ?, * FROM ({_build_totals_query(table)})", (table,))


def create_triggers(connection: sqlite3.Connection) -> None:
    """Make this connection's writes update the checksums. It needs `PRAGMA recursive_triggers`, for REPLACE.

    The triggers are temporary, so that a write by any other program counts as corruption.
    """
    for statement in _build_trigger_statements():
        connection.execute(statement)


@cache
def _build_trigger_statements() -> list[str]:
    statements = []
    for table, coverage in COVERAGE.items():
        add_new_row = (
            f"INSERT INTO checksums VALUES ('{table}', {coverage.format_key('new')}, 1,"
            f" {coverage.format_checksum('new')})"
            " ON CONFLICT DO UPDATE SET row_count = row_count + 1, crc_sum = crc_sum + excluded.crc_sum;"
        )
        partition = f"table_name = '{table}' AND key = {coverage.format_key('old')}"
        subtract_old_row = (
            "UPDATE checksums SET row_count = row_count - 1,"
            f" crc_sum = crc_sum - {coverage.format_checksum('old')} WHERE {partition};"
            f" DELETE FROM checksums WHERE {partition} AND row_count = 0 AND crc_sum = 0;"
        )
        bodies = {"INSERT": add_new_row, "DELETE": subtract_old_row, "UPDATE": subtract_old_row + add_new_row}
        for event, body in bodies.items():
            name = f"checksum_{table}_{event}"
            statements.append(f"CREATE TEMP TRIGGER IF NOT EXISTS {name} AFTER {event} ON {table} BEGIN {body} END")
    return statements


def _build_totals_query(table: str) -> str:
    coverage = COVERAGE[table]
    return (
        f"SELECT {coverage.format_key(table)}, count(*), sum({coverage.format_checksum(table)}) FROM {table} GROUP BY 1"
    )


@cache
def _build_comparison_query(table: str, *, has_key: bool) -> str:
    coverage = COVERAGE[table]
    actual = f"SELECT count(*), ifnull(sum({coverage.format_checksum(table)}), 0) FROM {table}"
    expected = f"SELECT ifnull(sum(row_count), 0), ifnull(sum(crc_sum), 0) FROM checksums WHERE table_name = '{table}'"
    if has_key:
        actual += f" WHERE {coverage.key_column} = ?1"
        expected += " AND key = ?1"
    return f"SELECT ({actual}) = ({expected})"
