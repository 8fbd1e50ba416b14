"""Renders results for notebooks, data frames and spreadsheets, with users' texts escaped."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from html import escape
from importlib import import_module
from itertools import islice
from typing import Any, get_args, get_origin

from ontolore.errors import InputError

_MAX_ROWS = 60
_MAX_CELL_LENGTH = 200
_DISABLE_MATHJAX = 'class="tex2jax_ignore mathjax_ignore"'  # otherwise Jupyter typesets the text between two $
_FORMULA_PREFIXES = frozenset("=+-@\t\r")
_NUMBER_PATTERN = re.compile(r"[+-]?[\d.,]*([eE][+-]?\d+)?%?")


class Displayable:
    """A result that a notebook renders as preformatted text, and that converts to a data frame."""

    def _repr_html_(self) -> str:
        return f"<pre {_DISABLE_MATHJAX}>{escape(str(self))}</pre>"

    def to_pandas(self) -> Any:
        """Convert the result to a pandas data frame.

        Returns:
            A row for each item of the result, or one row if the result is not a collection.

        Raises:
            InputError: If pandas is not installed.
        """
        return build_data_frame(self._iter_records(), self._get_columns())

    def _get_columns(self) -> Sequence[str] | None:
        """Return the column names if they are known even without rows, else None."""
        return None

    def _iter_records(self) -> Iterator[Mapping[str, Any]]:
        """Iterate over the result's own items, else over its first list of dataclasses, else over the result alone."""
        if isinstance(self, Iterable):
            return map(_to_record, self)
        fields: Sequence[dataclasses.Field[Any]] = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        for field in fields:
            if _is_dataclass_list(field.type):
                return map(_to_record, getattr(self, field.name))
        return map(_to_record, [self])


class TableDisplayable(Displayable):
    """A result that a notebook renders as a table of its first rows."""

    def _repr_html_(self) -> str:
        rows = list(islice(self._iter_records(), _MAX_ROWS))
        header = self._get_columns() or (rows[0] if rows else ["no rows"])
        html = render_html_table(header, (row.values() for row in rows))
        if isinstance(self, Sized) and len(self) > len(rows):
            html += f"<p>The first {len(rows)} of {len(self):,} rows.</p>"
        return html


def escape_formula(cell: str) -> str:
    """Return `cell` with a leading apostrophe if a spreadsheet would evaluate it as a formula.

    >>> escape_formula("=1+1"), escape_formula("-0.5"), escape_formula("+")
    ("'=1+1", '-0.5', '+')
    """
    return f"'{cell}" if cell[:1] in _FORMULA_PREFIXES and not _NUMBER_PATTERN.fullmatch(cell) else cell


def render_html_table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    """Render a table as HTML.

    Args:
        header: The column names.
        rows: The cells of each row. Floats are rounded, collections are joined, and long cells are truncated.

    Returns:
        A `table` element in which every cell is escaped.

    >>> "<td>&lt;b&gt;</td><td>0.667</td>" in render_html_table(["text", "score"], [["<b>", 2 / 3]])
    True
    """
    head = "".join(f"<th>{_render_cell(name)}</th>" for name in header)
    body = "".join(map(_render_row, rows))
    return f"<table {_DISABLE_MATHJAX}><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def build_data_frame(rows: Iterable[Any], columns: Sequence[str] | None = None) -> Any:
    """Build a pandas data frame. pandas is an optional dependency, so it is imported here.

    Args:
        rows: A mapping or a sequence for each row.
        columns: The column names. Default: the keys of the rows.

    Returns:
        The data frame.

    Raises:
        InputError: If pandas is not installed.
    """
    try:
        pandas = import_module("pandas")
    except ImportError:
        raise InputError("Data frames need pandas. Install it with: pip install pandas") from None
    return pandas.DataFrame(list(rows), columns=columns)


def _is_dataclass_list(annotation: object) -> bool:
    return get_origin(annotation) is list and dataclasses.is_dataclass(get_args(annotation)[0])


def _to_record(item: Any) -> Mapping[str, Any]:
    """Return a dataclass's fields, or a mapping with its nested mappings flattened by one level.

    >>> _to_record({"label": "yes", "scores": {"no": 0.25, "yes": 0.75}})
    {'label': 'yes', 'scores.no': 0.25, 'scores.yes': 0.75}
    """
    if not isinstance(item, Mapping):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    record: dict[str, Any] = {}
    for name, value in item.items():
        if isinstance(value, Mapping):
            record |= {f"{name}.{key}": nested_value for key, nested_value in value.items()}
        else:
            record[name] = value
    return record


def _render_row(row: Iterable[object]) -> str:
    cells = "".join(f"<td>{_render_cell(cell)}</td>" for cell in row)
    return f"<tr>{cells}</tr>"


def _render_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 100 else f"{value:,.0f}"
    if isinstance(value, Mapping):
        value = [f"{key}={nested_value}" for key, nested_value in value.items()]
    text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if len(text) > _MAX_CELL_LENGTH:
        text = f"{text[: _MAX_CELL_LENGTH - 1]}…"
    return escape(text)
