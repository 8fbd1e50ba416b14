"""Reads delimited text such as CSV and TSV, and plain text with one text per line."""

import csv
import logging
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from ontolore import limits
from ontolore.corpus.readers.columns import HEADER_SEARCH_ROWS, find_header, is_text_column_name, score_header
from ontolore.corpus.readers.encoding import TextFile, iter_lines
from ontolore.corpus.readers.table import InputTable, truncate_for_message
from ontolore.errors import InputError

logger = logging.getLogger(__name__)

SEPARATORS = "\t,;|"
_NO_SEPARATOR = "\uffff"  # a noncharacter, so the rows of a table with one column are never split
_MAX_DETECTION_LINE_LENGTH = 100_000


class _QuotingError(InputError):
    """The file's quotes are unbalanced."""


@dataclass(frozen=True)
class _Dialect:
    separator: str
    header_index: int  # the header's line, counted from 0
    header: list[str]
    is_padded: bool  # a space follows each separator
    is_quoted: bool = True  # quotes delimit cells, and are not ordinary characters


def read_delimited(
    text: TextFile, source_name: str, named_columns: Collection[str], *, has_table_suffix: bool
) -> InputTable:
    """Detect a text file's dialect and header, and open it as a table.

    Args:
        text: The decoded file.
        source_name: The file's name in error messages.
        named_columns: The column names in the user's options.
        has_table_suffix: Whether the file's name ends in .csv or .tsv. If not, a file without a header is plain text.

    Returns:
        The table. Iterating over it raises InputError at a malformed row.

    Raises:
        InputError: If the part of the file that detection reads cannot be decoded or exceeds a limit.
    """
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_TEXT_LENGTH))
    head = [line[:_MAX_DETECTION_LINE_LENGTH] for line in islice(iter_lines(text, source_name), HEADER_SEARCH_ROWS)]
    dialect = _detect_dialect_by_header(head, named_columns, has_table_suffix=has_table_suffix)
    if dialect is None:
        dialect = _detect_dialect_by_first_line(head, has_table_suffix=has_table_suffix)
    if dialect is None:
        logger.debug("Reading %s as plain text.", source_name)
        rows = ([line.removesuffix("\n")] for line in iter_lines(text, source_name))
        return InputTable(source_name, ("text",), rows, has_header=False)

    columns = [cell.strip() for cell in dialect.header]
    while len(columns) > 1 and not columns[-1]:
        columns.pop()
    if len(dialect.header) == 1:
        dialect = replace(dialect, separator=_NO_SEPARATOR)
    elif dialect.separator == "\t":
        dialect = replace(dialect, is_quoted=_uses_quotes(text, source_name, dialect))
    logger.debug(
        "Reading %s with the separator %r and the header on line %d.",
        source_name,
        dialect.separator,
        dialect.header_index + 1,
    )
    return InputTable(source_name, tuple(columns), _iter_rows(text, source_name, dialect, len(columns)))


def _split_line(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.removesuffix("\n")], delimiter=separator, skipinitialspace=True))


def _build_dialect(head: list[str], header_index: int, separator: str) -> _Dialect:
    header_line = head[header_index]
    return _Dialect(
        separator, header_index, _split_line(header_line, separator), is_padded=f"{separator} " in header_line
    )


def _detect_dialect_by_header(
    head: list[str], named_columns: Collection[str], *, has_table_suffix: bool
) -> _Dialect | None:
    """Return the dialect whose header has the highest score, or None if no separator gives a plausible header."""

    def get_rank(dialect: _Dialect) -> tuple[int, int, int]:
        return score_header(dialect.header, named_columns), -dialect.header_index, len(dialect.header)

    candidates = [
        _find_plausible_dialect(head, separator, named_columns, has_table_suffix=has_table_suffix)
        for separator in SEPARATORS
    ]
    return max(filter(None, candidates), key=get_rank, default=None)


def _find_plausible_dialect(
    head: list[str], separator: str, named_columns: Collection[str], *, has_table_suffix: bool
) -> _Dialect | None:
    """Return the dialect with this separator if one of the lines in `head` is then a plausible header."""
    rows = [_split_line(line, separator) for line in head]
    header_index = find_header(rows, named_columns)
    if header_index is None:
        return None
    header = rows[header_index]
    if len(header) == 1 and not is_text_column_name(header[0], named_columns):
        return None

    dialect = _build_dialect(head, header_index, separator)
    is_first_row = not any(rows[:header_index])
    next_index = next((index for index in range(header_index + 1, len(rows)) if rows[index]), None)
    matches_next_row = next_index is not None and (len(header) in (1, len(rows[next_index])) or '"' in head[next_index])
    # Prose can contain a conventional column name too, as in `cheap, content, happy`.
    may_be_prose = dialect.is_padded and not has_table_suffix
    if score_header(header, named_columns) > 1:
        is_plausible = is_first_row or matches_next_row or not may_be_prose
    else:
        is_plausible = (matches_next_row and not may_be_prose) or (is_first_row and has_table_suffix)
    return dialect if is_plausible else None


def _detect_dialect_by_first_line(head: list[str], *, has_table_suffix: bool) -> _Dialect | None:
    """Return the dialect of a table without conventional column names, or None for plain text."""
    nonblank_indices = [index for index, line in enumerate(head) if line.strip()]
    if not nonblank_indices:
        return None
    header_index = nonblank_indices[0]
    tab_counts = {head[index].count("\t") for index in nonblank_indices}
    is_tab_separated = len(nonblank_indices) > 1 and "\t" in head[header_index].strip() and len(tab_counts) == 1
    if not (has_table_suffix or is_tab_separated):
        return None
    candidates = (_build_dialect(head, header_index, separator) for separator in SEPARATORS)
    return max(candidates, key=lambda dialect: len(dialect.header))


def _iter_records(text: TextFile, source_name: str, dialect: _Dialect) -> Iterator[tuple[list[str], int, list[str]]]:
    """Yield the cells of each record after the header, the number of its first line, and its lines."""
    line_number = dialect.header_index + 2
    record_lines: list[str] = []

    def iter_checked_lines() -> Iterator[str]:
        """Pass lines to the CSV reader, and raise as soon as the current record exceeds a limit."""
        record_length = 0
        separator_count = 0
        for line in islice(iter_lines(text, source_name), line_number - 1, None):
            if record_lines:
                record_length += len(line)
            else:
                record_length = len(line)
                separator_count = 0
            if record_length > limits.MAX_COLUMNS:  # a shorter record cannot exceed either limit
                # A record continues on another line only inside a quoted cell.
                separator_count += _count_separators(f'"{line}' if record_lines else line, dialect)
                if separator_count >= limits.MAX_COLUMNS or record_length > limits.MAX_LINE_LENGTH:
                    raise InputError(
                        f"{source_name}, line {line_number}: a row may have {limits.MAX_COLUMNS:,} cells and"
                        f" {limits.MAX_LINE_LENGTH:,} characters. Write one row per line."
                    )
            record_lines.append(line)
            yield line

    reader = csv.reader(
        iter_checked_lines(),
        delimiter=dialect.separator,
        quoting=csv.QUOTE_MINIMAL if dialect.is_quoted else csv.QUOTE_NONE,
        skipinitialspace=dialect.is_padded,
        strict=True,
    )
    try:
        for cells in reader:
            yield cells, line_number, record_lines
            line_number += len(record_lines)
            record_lines = []
    except csv.Error as error:
        raise _QuotingError(f"{source_name}, line {line_number}: {_describe_csv_error(error)}") from error


def _describe_csv_error(error: csv.Error) -> str:
    if "limit" in str(error):  # csv.Error has no code or subclass for this
        return (
            f"a cell has over {limits.MAX_TEXT_LENGTH:,} characters, or its quote is never closed."
            " Split it or close it."
        )
    return 'a cell opens with a quote but does not end with one. Close it, and write a quote inside it as "".'


def _count_separators(line: str, dialect: _Dialect) -> int:
    """Count the separators outside quotes. Counting may stop at `limits.MAX_COLUMNS`."""
    if not dialect.is_quoted or dialect.separator not in line:
        return line.count(dialect.separator)
    separator = re.escape(dialect.separator)
    quoted_cell = f'(?<![^{separator} ])"(?:[^"]++|"")*+"?'
    tokens = re.finditer(f"{quoted_cell}|{separator}", line)
    separators = (token for token in tokens if line[token.start()] != '"')
    return sum(1 for _ in islice(separators, limits.MAX_COLUMNS))


def _uses_quotes(text: TextFile, source_name: str, dialect: _Dialect) -> bool:
    """Return whether a TSV quotes its cells, as Excel and pandas do, instead of using quotes as ordinary characters."""
    has_opening_quote = any(
        '"' in line and (line[0] == '"' or '\t"' in line or '\t "' in line) for line in iter_lines(text, source_name)
    )
    if not has_opening_quote:
        return False
    try:
        for _, _, record_lines in _iter_records(text, source_name, dialect):
            lines = [line for line in record_lines if line.strip()]
            if len(lines) > 1 and all(line.count("\t") == len(dialect.header) - 1 for line in lines):
                return False  # each line is a complete row, so the two quotes are unrelated
    except _QuotingError:
        return False
    return True


def _iter_rows(text: TextFile, source_name: str, dialect: _Dialect, column_count: int) -> Iterator[list[str]]:
    """Yield rows of exactly `column_count` cells. Blank rows are skipped, unless the table has only one column."""
    max_cell_count = 0
    for cells, line_number, _ in _iter_records(text, source_name, dialect):
        if column_count == 1 and len(cells) <= 1:
            yield cells or [""]
        elif any(map(str.strip, cells)):
            # Some programs end every row with a separator, so the header and the first row set the permitted width.
            # An extra separator in only a later row indicates an unquoted text that was split.
            max_cell_count = max_cell_count or max(len(dialect.header), len(cells))
            if len(cells) != column_count:
                has_extra_values = any(map(str.strip, cells[column_count:]))
                if has_extra_values or not column_count < len(cells) <= max_cell_count:
                    raise InputError(
                        f"{source_name}, line {line_number}: the header has {column_count} columns, but the row "
                        f"{truncate_for_message(dialect.separator.join(cells))} has {len(cells)}. Write every column "
                        f"in each row, and put double quotes around a cell that contains {dialect.separator!r} or a "
                        "line break."
                    )
            yield cells[:column_count]
