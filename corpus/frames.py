"""Converts Python values (lists, arrays, columns, data frames, datasets) to texts and examples."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ontolore.corpus.examples import Examples
from ontolore.corpus.labels import parse_label
from ontolore.corpus.readers.columns import find_label_column, find_text_column
from ontolore.corpus.readers.invalid_rows import clear_invalid_texts
from ontolore.corpus.readers.placeholders import is_spreadsheet_error
from ontolore.corpus.readers.table import normalize_texts, replace_surrogates, scalar_to_string
from ontolore.errors import InputError

FRAME_SOURCE_NAME = "the data frame"  # in messages, where a file would have its path


def to_texts(values: Any) -> list[str]:
    """Convert values to normalized texts.

    Args:
        values: A column of scalars, a data frame with a text column, or one string.

    Returns:
        One text for each value, in order. A missing value becomes "".

    Raises:
        InputError: If a value is not a scalar or is too long, or the text column is ambiguous.

    >>> to_texts(["good\\n", None, "None"]), to_texts("good")
    (['good', '', 'None'], ['good'])
    """
    columns = get_frame_columns(values)
    if columns is not None:
        values = get_frame_column(values, find_text_column(columns, None, FRAME_SOURCE_NAME))
    return normalize_texts(to_cells(values, "texts"), "texts")


def to_examples(texts: Any, labels: Any = None) -> tuple[Examples, int]:
    """Convert texts and labels to examples.

    Args:
        texts: Any value that `to_texts` accepts.
        labels: The label of each text. Default: the label column if `texts` is a data frame, else no labels.

    Returns:
        The examples, and the number of rows that were skipped because they have no text.

    Raises:
        InputError: If a value cannot be converted, or `texts` and `labels` differ in length.

    >>> to_examples(["good", "", "hm"], [1, 0, None])
    (Examples(texts=('good', 'hm'), labels=('1', None)), 1)
    """
    text_cells = to_texts(texts)
    columns = get_frame_columns(texts)
    if labels is None and columns:
        labels = _get_frame_labels(texts, columns)
    label_cells = [""] * len(text_cells) if labels is None else to_cells(labels, "labels")
    if len(label_cells) != len(text_cells):
        raise InputError(
            f"{len(text_cells):,} texts but {len(label_cells):,} labels. Pass one label for each text, with None for"
            " an unlabelled text."
        )
    clear_invalid_texts(text_cells, label_cells, [], "texts")
    return build_examples(text_cells, label_cells)


def infer_label_type(labels: Any) -> str:
    """Infer the Python type in which the labels were passed, so that predictions can have the same type.

    Args:
        labels: A column of labels, a data frame with a label column, or None.

    Returns:
        "integer" or "boolean" if all labels that are not missing have that type, else "text".

    >>> infer_label_type([0, 1, None]), infer_label_type(["0", "1"]), infer_label_type([True, False])
    ('integer', 'text', 'boolean')
    """
    columns = get_frame_columns(labels) or []
    if len(columns) > 1:
        labels = _get_frame_labels(labels, columns)
    values = [] if labels is None else to_list(labels, "labels")
    cells = to_cells(values, "labels")
    has_strings = any(cell and isinstance(value, str) for value, cell in zip(values, cells, strict=True))
    distinct_cells = set(cells) - {""}
    if has_strings or not distinct_cells:
        return "text"
    if distinct_cells <= {"True", "False"}:
        return "boolean"
    return "integer" if all(cell.lstrip("-").isdecimal() for cell in distinct_cells) else "text"


def build_examples(texts: Sequence[str], label_cells: Sequence[str]) -> tuple[Examples, int]:
    """Pair texts with their parsed labels.

    Args:
        texts: Normalized texts, with "" for a row to skip.
        label_cells: The label cell of each row.

    Returns:
        The examples, and the number of skipped rows.
    """
    label_by_cell = {cell: None if is_spreadsheet_error(cell) else parse_label(cell) for cell in set(label_cells)}
    labels = tuple(label_by_cell[cell] for text, cell in zip(texts, label_cells, strict=True) if text)
    return Examples(tuple(filter(None, texts)), labels), len(texts) - len(labels)


def to_cells(values: Any, column_name: str) -> list[str]:
    """Convert a column of scalars to strings.

    Args:
        values: Any value that `to_list` accepts.
        column_name: The name of the column in error messages.

    Returns:
        One string for each value, with "" for a missing value.

    Raises:
        InputError: If `values` is not a column, or contains a value that is not a scalar.
    """
    items = to_list(values, column_name)
    cells: list[str] = []
    try:
        # After an error, `cells` has the preceding items, so its length is the index of the invalid one.
        cells.extend(replace_surrogates(item) if type(item) is str else scalar_to_string(item) for item in items)
    except TypeError as error:
        raise InputError(
            f"{column_name}: item {len(cells)} is of type {error}. Pass one string or number for each row."
        ) from error
    return cells


def get_frame_columns(value: Any) -> list[str] | None:
    """Return the column names of a data frame.

    Args:
        value: Any object.

    Returns:
        The names if `value` is a pandas, Polars, Arrow or Hugging Face table, else None.

    Raises:
        InputError: If `value` is a dictionary of dataset splits, a streamed dataset or a lazy frame.
    """
    value_type = type(value)
    if hasattr(value_type, "column_names") and isinstance(value, Mapping):
        split_names = ", ".join(map(str, value))
        first_split = next(iter(value), "")
        raise InputError(
            f"A {value_type.__name__} contains the splits {split_names}. Give one, as in data[{first_split!r}]."
        )
    if value_type.__name__ in ("IterableDataset", "IterableColumn"):
        raise InputError("A streamed dataset may never end. Pass a part, as in Dataset.from_list(list(data.take(n))).")
    if hasattr(value_type, "collect"):
        raise InputError(f"A {value_type.__name__} has no rows yet. Call its collect() first.")
    for attribute in ("column_names", "columns"):
        if hasattr(value_type, attribute):
            return [str(name).strip() for name in getattr(value, attribute)]
    return None


def get_frame_column(frame: Any, index: int) -> Any:
    """Return the column of `frame` at `index`, in the column type of the frame's library."""
    if hasattr(type(frame), "iloc"):  # pandas, whose column names may repeat or be of any type
        return frame.iloc[:, index]
    if hasattr(type(frame), "with_format") and frame.format["type"] != "custom":
        frame = frame.with_format(None)  # in another library's format, a dataset's column loses its label names
    names = frame.column_names if hasattr(type(frame), "column_names") else frame.columns
    return frame[names[index]]


def to_list(values: Any, column_name: str) -> list[Any]:
    """Convert a column to a list.

    Args:
        values: An ordered iterable, a data frame with one column, or a single string or integer.
        column_name: The name of the column in error messages.

    Returns:
        The values. A list is returned as it is, without a copy.

    Raises:
        InputError: If `values` is of any other type.
    """
    columns = get_frame_columns(values)
    if columns is not None:
        if len(columns) != 1:
            raise InputError(f"{column_name}: got a table of {len(columns)} columns. Pass one column.")
        values = get_frame_column(values, 0)
    if hasattr(values, "__dict__") and "features" in vars(values):
        return _read_dataset_column(values, column_name)
    for method in ("to_pylist", "tolist", "to_list"):
        if hasattr(values, method):
            values = getattr(values, method)()
            break
    if isinstance(values, str | int):
        return [values]
    if isinstance(values, Mapping | set | frozenset | bytes | bytearray) or not isinstance(values, Iterable):
        raise InputError(
            f"{column_name}: cannot use a value of type {type(values).__name__}. Pass a list, an array or a column."
        )
    return values if isinstance(values, list) else list(values)


def _get_frame_labels(frame: Any, columns: Sequence[str]) -> Any:
    """Return the label column of `frame`, or None if it has only a text column."""
    text_index = find_text_column(columns, None, FRAME_SOURCE_NAME)
    label_index = find_label_column(columns, None, FRAME_SOURCE_NAME, [text_index])
    return None if label_index is None else get_frame_column(frame, label_index)


def _read_dataset_column(column: Any, column_name: str) -> list[Any]:
    """Return a Hugging Face column's values. ClassLabel indices become names, and the index -1 becomes None."""
    values = to_list(column[:], column_name)
    if not hasattr(column.features, "int2str"):
        return values
    name_by_index = dict(enumerate(column.features.names))
    return [name_by_index.get(value) for value in values]
