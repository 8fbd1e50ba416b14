"""The backup format: a ZIP file with each table's rows as JSON Lines, and a manifest with their checksums.

An archive holds only rows. So it contains no deleted data, and cannot introduce a schema, a trigger or a path.
"""

import hashlib
import json
import sqlite3
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from ontolore.errors import InputError
from ontolore.kb.checksums import COVERAGE
from ontolore.kb.migrations import (
    FORMAT,
    OLDEST_ARCHIVE_FORMAT,
    create_removed_tables,
    get_format,
    get_format_columns,
    migrate_database,
)
from ontolore.kb.store import Store

_MANIFEST_NAME = "ontolore.json"
_ARCHIVE_KIND = "Ontolore knowledge base"
_MAX_COMPRESSION_RATIO = 300  # the compression level of `write_archive` cannot reach this on any input
_MAX_LINE_BYTES = 1 << 31
_LOCAL_SETTINGS = ("stamp", "erase")  # they describe one directory's files, and are not archived
_REPAIRABLE_TABLES = ", ".join(f"'{table}'" for table, coverage in COVERAGE.items() if coverage.is_repairable)
_ROW_FILTERS = {
    "settings": f"WHERE key NOT IN {_LOCAL_SETTINGS}",
    # An archive may hold repairable corruption, which must stay detectable. The other checksums are computed on load.
    "checksums": f"WHERE table_name IN ({_REPAIRABLE_TABLES})",
}


def write_archive(store: Store, output: IO[bytes]) -> None:
    """Write one commit as an archive, in the format version in which it is stored.

    Args:
        store: The transaction whose commit is written.
        output: The stream for the ZIP file. It need not be seekable.
    """
    version = max(get_format(store.connection), OLDEST_ARCHIVE_FORMAT)
    with ZipFile(output, "w", ZIP_DEFLATED, compresslevel=1) as zip_file:
        checksums = {table: _write_table(store, table, zip_file) for table in get_format_columns(version)}
        manifest = {"kind": _ARCHIVE_KIND, "format": version, "stamp": store.get_setting("stamp"), "sha256": checksums}
        zip_file.writestr(_MANIFEST_NAME, json.dumps(manifest, indent=1))


def _write_table(store: Store, table: str, zip_file: ZipFile) -> str:
    """Write a table's rows as one member of `zip_file`, and return the member's SHA-256."""
    encode = json.JSONEncoder(ensure_ascii=False, default=_encode_blob).encode
    checksum = hashlib.sha256()
    with zip_file.open(f"{table}.jsonl", "w", force_zip64=True) as member:
        for row in store.connection.execute(f"SELECT * FROM {table} {_get_row_filter(table)}"):
            line = f"{encode(row)}\n".encode()
            member.write(line)
            checksum.update(line)
    return checksum.hexdigest()


def _encode_blob(blob: bytes) -> list[str]:
    """Return a BLOB as Base64, in a list that distinguishes it from TEXT."""
    return [b64encode(blob).decode()]


def read_archive_commit_id(path: Path) -> object:
    """Return the unvalidated commit id in the manifest of `path`, or None if it is not an archive that has one."""
    try:
        with _translate_archive_errors(path), ZipFile(path) as zip_file:
            return _read_manifest(path, zip_file).get("stamp")
    except InputError:
        return None


def is_archive(path: Path) -> bool:
    """Return True if `path` is an archive of a knowledge base, in any format version."""
    try:
        with ZipFile(path) as zip_file:
            return _MANIFEST_NAME in zip_file.namelist()
    except OSError, BadZipFile, ValueError, NotImplementedError:
        return False


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Open an archive, and validate its manifest and its members' names and sizes.

    Args:
        path: The ZIP file.

    Yields:
        The archive. Its rows are verified when they are loaded.

    Raises:
        InputError: If the file is unreadable, corrupt, not an archive, or of a newer format.
    """
    with _translate_archive_errors(path):
        zip_file = ZipFile(path)
    with zip_file:
        with _translate_archive_errors(path):
            manifest = _read_manifest(path, zip_file)
            archive = Archive(path, zip_file, manifest["format"], dict(manifest["sha256"]))
        yield archive


class Archive:
    """An open archive. Create one with `open_archive`."""

    def __init__(self, path: Path, zip_file: ZipFile, version: int, checksums: dict[str, str]) -> None:
        self._path = path
        self._zip_file = zip_file
        self._version = version
        self._checksums = checksums

    def load_rows(self, store: Store) -> None:
        """Replace all rows by the archive's, and migrate them to the current format.

        Args:
            store: A write transaction.

        Raises:
            InputError: If a member does not match its checksum, or a row violates the schema.
        """
        connection = store.connection
        for table in get_format_columns(FORMAT):
            _delete_archived_rows(connection, table)
        if self._version < FORMAT:
            create_removed_tables(connection, self._version)
        for table, columns in get_format_columns(self._version).items():
            if table == "checksums":  # the triggers have written rows since the deletion above
                _delete_archived_rows(connection, table)
            self._insert_rows(connection, table, len(columns))
        if self._version < FORMAT:
            try:
                migrate_database(connection, self._version)
            except sqlite3.IntegrityError:
                raise build_corruption_error(self._path, f"a row violates the schema of format {FORMAT}") from None

    def _insert_rows(self, connection: sqlite3.Connection, table: str, column_count: int) -> None:
        placeholders = ", ".join("?" * column_count)
        try:
            connection.executemany(f"INSERT INTO {table} VALUES ({placeholders})", self._read_rows(table))
        except sqlite3.IntegrityError, sqlite3.ProgrammingError, sqlite3.DataError, OverflowError, UnicodeError:
            raise build_corruption_error(self._path, f"{table}.jsonl has a row that violates the schema") from None

    def _read_rows(self, table: str) -> Iterator[list[Any]]:
        checksum = hashlib.sha256()
        with _translate_archive_errors(self._path), self._zip_file.open(f"{table}.jsonl") as member:
            for line in iter(partial(member.readline, _MAX_LINE_BYTES), b""):
                checksum.update(line)
                row = [b64decode(cell[0]) if type(cell) is list else cell for cell in json.loads(line)]
                if table == "settings" and row[0] in _LOCAL_SETTINGS:
                    raise ValueError(f"it has the setting {row[0]}, which only a commit may write")
                yield row
            if checksum.hexdigest() != self._checksums[table]:
                raise ValueError(f"{table}.jsonl has been changed")


def build_corruption_error(path: Path, reason: str) -> InputError:
    """Return the error for the corrupt archive `path`. `reason` is a clause that states the defect."""
    return InputError(f"{path} is truncated or altered ({reason}), so nothing was restored. Copy or export it again.")


def _read_manifest(path: Path, zip_file: ZipFile) -> dict[str, Any]:
    members = {member.filename: member for member in zip_file.infolist()}
    uncompressed_size = sum(member.file_size for member in members.values())
    if uncompressed_size > _MAX_COMPRESSION_RATIO * path.stat().st_size:
        raise InputError(f"{path} would unpack to over {_MAX_COMPRESSION_RATIO} times its size, as no export does.")

    has_known_compression = all(member.compress_type in (ZIP_STORED, ZIP_DEFLATED) for member in members.values())
    manifest = None
    if has_known_compression and _MANIFEST_NAME in members:
        manifest = json.loads(zip_file.read(_MANIFEST_NAME))
    if not isinstance(manifest, dict) or manifest.get("kind") != _ARCHIVE_KIND:
        raise InputError(f"{path} is not an archive of a knowledge base. Make one with export FILE.zip.")
    version = manifest["format"]
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, and this Ontolore reads up to {FORMAT}. Upgrade it.")

    expected_names = {_MANIFEST_NAME, *(f"{table}.jsonl" for table in get_format_columns(version))}
    if members.keys() != expected_names:
        name = min(members.keys() ^ expected_names)
        raise ValueError(f"it also holds {name!r}" if name in members else f"it lacks {name!r}")
    return manifest


@contextmanager
def _translate_archive_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except (BadZipFile, EOFError, OSError, zlib.error, ValueError, TypeError, LookupError, RuntimeError) as error:
        raise build_corruption_error(path, f"{error!s:.100}") from None


def _delete_archived_rows(connection: sqlite3.Connection, table: str) -> None:
    connection.execute(f"DELETE FROM {table} {_get_row_filter(table)}")


def _get_row_filter(table: str) -> str:
    """Return the WHERE clause that selects the rows of `table` that belong in an archive."""
    return _ROW_FILTERS.get(table, "")
