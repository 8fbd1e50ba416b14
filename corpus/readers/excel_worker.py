"""The subprocess that converts a workbook on stdin to JSON Lines on stdout.

Calamine allocates every cell of a sheet's bounding box, and aborts the process if that allocation fails.
"""

import io
import json
import sys
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from ontolore.corpus.readers.table import scalar_to_string
from ontolore.ipc import limit_memory

EXIT_CORRUPT = 3  # with this exit status, stdout has the parser's error message


def convert_workbook(memory_limit: int) -> int:
    """Write each visible, non-empty sheet as a line with its title, followed by a line for each row.

    Args:
        memory_limit: The maximum size of this process's data, in bytes.

    Returns:
        The exit status.
    """
    limit_memory(memory_limit)
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read())) as workbook:
            titles = (sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible)
            sheets = (workbook.get_sheet_by_name(title, load_merged_cells=True) for title in titles)
            grids = {sheet.name: _read_grid(sheet) for sheet in sheets if sheet.height}
    except (CalamineError, OSError) as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        return EXIT_CORRUPT
    encode_json = json.JSONEncoder(ensure_ascii=False).encode
    for title, grid in grids.items():
        sys.stdout.buffer.writelines(f"{encode_json(title_or_row)}\n".encode() for title_or_row in (title, *grid))
    return 0


def _read_grid(sheet: Any) -> list[list[str]]:
    """Return a sheet's cells. The value of a vertically merged cell is copied to each of its non-blank rows."""
    grid = [list(map(scalar_to_string, row)) for row in sheet.to_python()]
    row_offset, column_offset = sheet.start
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        first_row = top - row_offset
        last_row = bottom - row_offset
        column = left - column_offset
        if first_row >= 0 and 0 <= column < len(grid[0]):
            for row in grid[first_row + 1 : last_row + 1]:
                row[column] = grid[first_row][column] if any(row) else ""
    return grid


if __name__ == "__main__":
    sys.exit(convert_workbook(int(sys.argv[1])))
