"""CSV files for users to label. `learn` reads exactly the same texts back from them."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ontolore.csv_writer import format_csv
from ontolore.errors import InputError

# Spreadsheets treat a cell that starts with it as text, and our readers strip it. An apostrophe would stay in the text.
_NO_BREAK_SPACE = "\xa0"
_FORMULA_PREFIXES = tuple("=+-@\t\r")
_MAX_DATE_WORDS = 3
_NON_CSV_SUFFIXES = (".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".xls", ".ods")


def format_labelling_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    r"""Format a table as CSV in which a spreadsheet parses no string as a formula, a number or a date.

    Args:
        header: The column names.
        rows: The cells of each row.

    Returns:
        The CSV text.

    >>> format_labelling_csv(["row", "text"], [[1, "=1+1"], [2, "so, so"]])
    'row,text\n1,\xa0=1+1\n2,"so, so"\n'
    """
    return format_csv(header, rows, escape=_escape_cell)


def write_labelling_csv(file: str | os.PathLike[str], csv_text: str) -> Path:
    """Write CSV text to a new file, with the byte order mark that Excel needs if the text is not ASCII.

    Args:
        file: The output path.
        csv_text: The result of `format_labelling_csv`.

    Returns:
        `file`, with a leading `~` expanded.

    Raises:
        InputError: If `file` exists, cannot be written, or has the suffix of another format.
    """
    path = Path(os.path.expanduser(file))  # noqa: PTH111 - Path.expanduser raises on an unknown user
    if path.suffix.lower() in _NON_CSV_SUFFIXES:
        raise InputError(f"The output is CSV, but {path} has another suffix. Name it {path.with_suffix('.csv')}.")
    encoding = "utf-8" if csv_text.isascii() else "utf-8-sig"
    try:
        with path.open("x", encoding=encoding, newline="") as stream:
            stream.write(csv_text)
    except FileExistsError:
        raise InputError(f"{path} exists, and may hold your labels. Name another file, or remove it.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Check the path.") from None
    return path


def _escape_cell(cell: str) -> str:
    may_be_number_or_date = cell[:1].isdigit() and len(cell.split()) <= _MAX_DATE_WORDS
    if may_be_number_or_date or cell.startswith(_FORMULA_PREFIXES):
        return _NO_BREAK_SPACE + cell
    return cell
