"""Reads spreadsheets. A subprocess parses them, so that its memory can be limited."""

import io
import json
import zipfile
from collections.abc import Collection
from typing import IO

from ontolore import limits
from ontolore.corpus.readers.columns import HEADER_SEARCH_ROWS, find_header
from ontolore.corpus.readers.encoding import exceeds_size
from ontolore.corpus.readers.excel_worker import EXIT_CORRUPT
from ontolore.corpus.readers.table import InputTable, build_corrupt_file_error
from ontolore.errors import InputError
from ontolore.ipc import run_module

type Grid = list[list[str]]

_WORKER_MODULE = "ontolore.corpus.readers.excel_worker"


def read_spreadsheet(file: IO[bytes], source_name: str, named_columns: Collection[str]) -> InputTable:
    """Read the table on a workbook's only visible sheet with data. Sheets with only a short note are ignored.

    Args:
        file: The workbook, which must be seekable.
        source_name: The file's name in error messages.
        named_columns: The column names in the user's options.

    Returns:
        The table.

    Raises:
        InputError: If the workbook is corrupt, empty or too large, or several sheets have data.
    """
    grids = _read_grids(file, source_name)
    data_grids = {title: grid for title, grid in grids.items() if not _is_note(grid, named_columns)} or grids
    if len(data_grids) > 1:
        raise InputError(
            f"{source_name}: several sheets have data ({', '.join(data_grids)}). Save the one to read as a separate"
            " file."
        )
    grid = next(iter(data_grids.values()), [])
    first_nonblank_index = next((index for index, row in enumerate(grid) if any(map(str.strip, row))), None)
    if first_nonblank_index is None:
        raise InputError(f"{source_name} is empty.")
    header_index = find_header(grid[:HEADER_SEARCH_ROWS], named_columns) or first_nonblank_index
    rows = (row for row in grid[header_index + 1 :] if len(row) == 1 or any(map(str.strip, row)))
    return InputTable(source_name, tuple(map(str.strip, grid[header_index])), rows)


def _read_grids(file: IO[bytes], source_name: str) -> dict[str, Grid]:
    """Return the cells of each visible, non-empty sheet, by the sheet's title."""
    size = _validate_workbook_size(file, source_name)
    memory_limit = limits.WORKBOOK_BASE_MEMORY_BYTES + limits.WORKBOOK_MEMORY_FACTOR * size
    file.seek(0)
    worker = run_module(_WORKER_MODULE, str(memory_limit), input_chunks=[file.read()])
    if worker.returncode == EXIT_CORRUPT:
        raise build_corrupt_file_error(source_name, "a spreadsheet", worker.stdout.decode())
    if worker.returncode:
        raise InputError(
            f"{source_name}: the workbook is corrupt, or its cells exceed the limit of {memory_limit // 2**20:,} MiB of"
            " memory. Delete any cell far outside the table, or save it as CSV."
        )
    grids: dict[str, Grid] = {}
    grid: Grid = []
    for title_or_row in map(json.loads, io.BytesIO(worker.stdout)):
        if isinstance(title_or_row, str):
            grid = []
            grids[title_or_row] = grid
        else:
            grid.append(title_or_row)
    return grids


def _validate_workbook_size(file: IO[bytes], source_name: str) -> int:
    """Return the workbook's uncompressed size, or raise InputError if it exceeds the limit."""
    if not exceeds_size(file, limits.MAX_WORKBOOK_BYTES):  # checked first, because a pipe may be infinite
        size = _get_uncompressed_size(file)
        if size <= limits.MAX_WORKBOOK_BYTES:
            return size
    raise InputError(
        f"{source_name}: the uncompressed workbook exceeds {limits.MAX_WORKBOOK_BYTES // 2**30} GiB. Save it as CSV."
    )


def _get_uncompressed_size(file: IO[bytes]) -> int:
    try:
        with zipfile.ZipFile(file) as archive:
            return sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile, NotImplementedError, ValueError:  # an .xls, or corruption that the worker will report
        return file.seek(0, io.SEEK_END)


def _is_note(grid: Grid, named_columns: Collection[str]) -> bool:
    """Return whether a sheet has only a few rows in one column, and no header."""
    return len(grid) <= HEADER_SEARCH_ROWS and len(grid[0]) == 1 and find_header(grid, named_columns) is None
