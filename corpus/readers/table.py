"""The table that every reader returns, and the conversion of values, from a file or from Python, to its cells."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Number
from typing import Any
from uuid import UUID

from ontolore import limits
from ontolore.errors import InputError

_MAX_QUOTED_LENGTH = 40


@dataclass
class InputTable:
    """Named columns, and rows of strings that are read lazily and only once.

    Attributes:
        name: The table's name in messages: the path as the user passed it, or `stdin`.
        columns: The column names.
        rows: The rows, each with a cell for every column.
        nested_columns: The columns that contain lists, objects or bytes. They can be copied to the output, but cannot
            be texts or labels.
        has_header: False for plain text, whose only column has no name in the file.
    """

    name: str
    columns: tuple[str, ...]
    rows: Iterator[Sequence[str]]
    nested_columns: frozenset[str] = frozenset()
    has_header: bool = True

    def __iter__(self) -> Iterator[Sequence[str]]:
        return self.rows

    def validate_value_columns(self, indices: Collection[int]) -> None:
        """Check that some columns can be used as texts, labels, tasks or tags.

        From then on, iteration raises InputError at a row in which one of their cells exceeds the limit on a text.

        Args:
            indices: The indices of the columns.

        Raises:
            InputError: If one of them is nested.
        """
        for index in indices:
            column = self.columns[index]
            if column in self.nested_columns:
                raise InputError(
                    f"{self.name}: the column {column} holds lists, objects or bytes. "
                    "Write one string or number in each row, or name another column."
                )
        self.rows = _validate_cell_lengths(self.rows, indices, self.name)


def scalar_to_string(value: Any) -> str:
    """Convert a scalar to a string.

    Args:
        value: A string, number, date, time, UUID or enum member, from Python, NumPy, pandas or Arrow.

    Returns:
        The string, without a zero fraction or a time of midnight. A missing value becomes "".

    Raises:
        TypeError: If `value` is not a scalar. The message is the name of its type.

    >>> [scalar_to_string(value) for value in ("None", None, float("nan"), 7, 1.0, 2.5, True)]
    ['None', '', '', '7', '1', '2.5', 'True']
    """
    if isinstance(value, str):
        return replace_surrogates(str.__str__(value))  # a plain str, also from NumPy's strings and string enums
    if value is None or type(value).__name__ == "NAType":
        return ""
    if isinstance(value, Enum):
        return scalar_to_string(value.value)
    if isinstance(value, Number | date | time | timedelta | UUID):
        if value != value:  # NaN and NaT
            return ""
        return str(value).removesuffix(" 00:00:00" if isinstance(value, datetime) else ".0")
    if getattr(value, "ndim", None) == 0:
        return scalar_to_string(value.tolist())
    if hasattr(value, "as_py"):
        return scalar_to_string(value.as_py())
    raise TypeError(type(value).__name__)


def to_cell(value: Any) -> str:
    """Convert any value to a string: a scalar as `scalar_to_string` does, and a list or object as JSON."""
    try:
        return replace_surrogates(value) if type(value) is str else scalar_to_string(value)
    except TypeError:
        return replace_surrogates(json.dumps(value, ensure_ascii=False, default=_to_json_value))


def replace_surrogates(text: str) -> str:
    r"""Replace lone surrogates, which UTF-8 cannot encode. Truncating a tweet inside an emoji leaves one.

    >>> replace_surrogates("cut \ud83d")
    'cut �'
    """
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def normalize_texts(texts: Sequence[str], source_name: str) -> list[str]:
    r"""Strip each text, and convert its line ends to `\n`.

    Args:
        texts: The texts.
        source_name: The input's name in error messages.

    Returns:
        The normalized texts.

    Raises:
        InputError: If a text exceeds `limits.MAX_TEXT_LENGTH`.

    >>> normalize_texts([" two\r\nlines\n"], "texts")
    ['two\nlines']
    """
    if max(map(len, texts), default=0) > limits.MAX_TEXT_LENGTH:
        index = next(index for index, text in enumerate(texts) if len(text) > limits.MAX_TEXT_LENGTH)
        raise _build_length_error(texts[index], f"{source_name}, item {index}")
    return [text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text for text in map(str.strip, texts)]


def validate_cell_count(cell_count: int, file_size: int, source_name: str) -> None:
    """Reject a table with far more cells than its file has bytes, which sparse keys and run-length encoding allow.

    Args:
        cell_count: The number of rows times the number of columns.
        file_size: The file's size in bytes.
        source_name: The file's name in error messages.

    Raises:
        InputError: If `cell_count` exceeds the limit.
    """
    if cell_count > max(limits.MAX_CELLS, limits.MAX_COMPRESSION_RATIO * file_size):
        raise InputError(
            f"{source_name}: the table would have {cell_count:,} cells, which is over {limits.MAX_CELLS:,} and over"
            f" {limits.MAX_COMPRESSION_RATIO} for each byte of the file. Remove the rows and columns that are not"
            " needed."
        )


def build_corrupt_file_error(source_name: str, format_name: str, cause: object) -> InputError:
    """Return the error for a file that the parser of `format_name` rejected with the message `cause`."""
    return InputError(
        f"{source_name} cannot be read as {format_name} ({str(cause).strip()}). Export it again, or as CSV."
    )


def truncate_for_message(text: str) -> str:
    """Return the start of `text`, in quotes, for an error message."""
    return repr(text if len(text) <= _MAX_QUOTED_LENGTH else f"{text[:_MAX_QUOTED_LENGTH]}…")


def _validate_cell_lengths(
    rows: Iterator[Sequence[str]], indices: Collection[int], source_name: str
) -> Iterator[Sequence[str]]:
    for row_number, row in enumerate(rows, 1):
        for index in indices:
            if len(row[index]) > limits.MAX_TEXT_LENGTH:
                raise _build_length_error(row[index], f"{source_name}, row {row_number:,}")
        yield row


def _build_length_error(text: str, location: str) -> InputError:
    return InputError(
        f"{location}: the text {truncate_for_message(text)} has {len(text):,} characters, "
        f"and the limit is {limits.MAX_TEXT_LENGTH:,}. Split it or remove it."
    )


def _to_json_value(value: Any) -> float | str:
    return float(value) if isinstance(value, Decimal) else str(value)
