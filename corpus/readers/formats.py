"""Detects the format of a user's file, and opens it as a table of strings."""

import io
import re
import sys
import tempfile
import weakref
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike, fspath
from os.path import expanduser
from pathlib import Path
from typing import IO

from ontolore.corpus.readers.columns import is_text_column_name
from ontolore.corpus.readers.delimited import read_delimited
from ontolore.corpus.readers.encoding import decode_file, read_text, validate_encoding
from ontolore.corpus.readers.json_records import read_json
from ontolore.corpus.readers.spool import Spool
from ontolore.corpus.readers.table import InputTable
from ontolore.errors import InputError, format_suggestion

STDIN = "-"

_PARQUET_MAGIC_BYTES = b"PAR1\x15"  # the signature, and the first byte of a page header
_WORKBOOK_MAGIC_BYTES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .xls
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_JSON_START = re.compile(r'(\[\s*)?\{\s*"|\[\s*("|\]\s*$)')
_JSON_LINE = re.compile(r"\{.*(\}[ \t]*(\n|$)|$)")
_DETECTION_LENGTH = 1 << 16  # characters that are read to detect JSON
_PIPE_BUFFER_BYTES = 1 << 16


def open_table(path: str | PathLike[str], *named_columns: str | None, encoding: str | None = None) -> InputTable:
    """Open a CSV, TSV, plain text, JSON, JSON Lines, Parquet or Excel file.

    Args:
        path: The file, or `-` for stdin.
        *named_columns: The column names in the user's options, which help to find the header. None is ignored.
        encoding: The encoding of a text file that has no byte order mark. Default: UTF-8.

    Returns:
        The table, whose rows are read lazily. The file is closed when the row iterator is garbage collected.

    Raises:
        InputError: If the file is missing, unreadable, empty or malformed, or exceeds a limit.
    """
    validate_encoding(encoding)
    source_name = "stdin" if fspath(path) == STDIN else fspath(path)
    with ExitStack() as stack, _translate_os_errors(source_name):
        file = _open_seekable(path, stack)
        table = _read_table(file, source_name, [column for column in named_columns if column], encoding, stack)
        weakref.finalize(table.rows, stack.pop_all().close)
    return table


def read_text_file(path: Path, encoding: str | None = None) -> str:
    """Read a small text file, such as a word list, and decode it as `open_table` does.

    Args:
        path: The file.
        encoding: Its encoding, if it has no byte order mark. Default: UTF-8.

    Returns:
        The whole content.

    Raises:
        InputError: If the file is missing or unreadable, or cannot be decoded.
    """
    validate_encoding(encoding)
    source_name = str(path)
    with ExitStack() as stack, _translate_os_errors(source_name):
        file = _open_seekable(path, stack)
        text = stack.enter_context(decode_file(file, source_name, encoding))
        return read_text(text, source_name)


@contextmanager
def _translate_os_errors(source_name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        path = Path(source_name)
        suggestion = format_suggestion(path.name, (sibling.name for sibling in path.parent.glob("*")))
        raise InputError(f"{source_name}: no such file.{suggestion}") from error
    except IsADirectoryError as error:
        raise InputError(
            f"{source_name} is a directory. Name the files in it, as in {Path(source_name, '*.csv')}"
        ) from error
    except OSError as error:
        raise InputError(f"{source_name} cannot be read: {error.strerror or error}.") from error


def _open_seekable(path: str | PathLike[str], stack: ExitStack) -> IO[bytes]:
    """Open a file for repeated reading. A pipe is spooled to a temporary file."""
    if fspath(path) == STDIN:
        file: IO[bytes] = sys.stdin.buffer
    else:
        # Path.expanduser would raise on a name like that of Excel's lock files, `~$book.xlsx`.
        file = stack.enter_context(open(expanduser(path), "rb"))  # noqa: PTH111, PTH123, SIM115
        if file.seekable():
            return file
    temporary_file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    return stack.enter_context(io.BufferedReader(Spool(file, temporary_file), _PIPE_BUFFER_BYTES))


def _read_table(
    file: IO[bytes], source_name: str, named_columns: Collection[str], encoding: str | None, stack: ExitStack
) -> InputTable:
    """Choose the reader by the file's first bytes and its suffix."""
    suffix = Path(source_name).suffix.lower()
    magic_bytes = file.read(len(_PARQUET_MAGIC_BYTES))
    file.seek(0)
    if not magic_bytes and suffix not in ("", ".txt"):
        raise InputError(f"{source_name} is empty.")
    if magic_bytes == _PARQUET_MAGIC_BYTES or suffix == ".parquet":
        from ontolore.corpus.readers.parquet import read_parquet

        return read_parquet(file, source_name)
    if magic_bytes.startswith(_WORKBOOK_MAGIC_BYTES) or suffix == ".xlsx":
        from ontolore.corpus.readers.excel import read_spreadsheet

        table = read_spreadsheet(file, source_name, named_columns)
    else:
        text = stack.enter_context(decode_file(file, source_name, encoding))
        head = read_text(text, source_name, _DETECTION_LENGTH).lstrip()
        if suffix in (".json", *_JSON_LINES_SUFFIXES) or _JSON_START.match(head):
            return read_json(text, source_name, is_json_lines=_is_json_lines(head, suffix))
        table = read_delimited(text, source_name, named_columns, has_table_suffix=suffix in (".csv", ".tsv"))
    _validate_header(table, named_columns)
    return table


def _is_json_lines(head: str, suffix: str) -> bool:
    return bool(_JSON_LINE.match(head)) or (suffix in _JSON_LINES_SUFFIXES and not head.startswith("["))


def _validate_header(table: InputTable, named_columns: Collection[str]) -> None:
    """Raise InputError if the table has one column, whose first cell could be either its name or its first text."""
    if len(table.columns) == 1 and not is_text_column_name(table.columns[0], named_columns):
        raise InputError(
            f"{table.name}: is {table.columns[0][:40]!r} a column's name or a text? If it is a name, pass it to "
            "--text-column. If it is a text, add the header row `text` above it."
        )
