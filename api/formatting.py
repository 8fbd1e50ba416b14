"""Formats tables, percentages, lists and counts as text."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len

_MAX_LIST_ITEMS = 6


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format a table as text, with its columns aligned by their width in a terminal.

    Args:
        header: The column names.
        rows: The cells of each row. Whitespace in a cell is collapsed.

    Returns:
        A line for the header and one for each row, without a final line break.

    >>> print(format_table(["task", "n"], [["苦情", 12]]))
    task  n
    苦情  12
    """
    cells = [[" ".join(str(cell).split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded_cells = [cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join(padded_cells).rstrip())
    return "\n".join(lines)


def format_percent(score: float | None) -> str:
    """Return a fraction as a percentage with one decimal and no percent sign, or "-" for None."""
    return "-" if score is None else f"{100 * score:.1f}"


def format_list(names: Iterable[str]) -> str:
    """Join the first six names with commas, and count the rest.

    >>> format_list("abcdefgh")
    'a, b, c, d, e, f and 2 more'
    """
    names = list(names)
    text = ", ".join(names[:_MAX_LIST_ITEMS])
    if len(names) > _MAX_LIST_ITEMS:
        text += f" and {len(names) - _MAX_LIST_ITEMS} more"
    return text


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, which takes an "s" unless `count` is 1."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"
