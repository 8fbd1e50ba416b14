"""Finds the rows that are not examples: the repeated header of concatenated files, and spreadsheets' error values."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ontolore.corpus.readers.columns import LABEL_NAMES, TEXT_NAMES, get_column_key
from ontolore.corpus.readers.placeholders import is_spreadsheet_error
from ontolore.corpus.readers.table import truncate_for_message
from ontolore.errors import InputError

_HEADER_PADDING = 8  # spaces, underscores and invisible characters that a repeated header may add


def clear_invalid_texts(
    texts: list[str], labels: Sequence[str] | None, header: Sequence[str], source_name: str
) -> list[str]:
    """Replace the text of each header row, and each text that is an error value, with "".

    Args:
        texts: The text cells, which are modified in place.
        labels: The label cells, or None if there is no label column.
        header: The names of the text column and the label column, as far as they are known.
        source_name: The file's name, for messages.

    Returns:
        A warning for each kind of row that was cleared.

    Raises:
        InputError: If a repeated header has the columns in another order.
    """
    header_rows = _find_header_rows(texts, labels, header, source_name)
    error_rows = [
        row for row, text in enumerate(texts) if text.startswith(("#", "Err:")) and is_spreadsheet_error(text)
    ]
    warnings = []
    if header_rows:
        warnings.append(f"{source_name}: skipped {len(header_rows):,} of the rows, which repeat the header.")
    if error_rows:
        warnings.append(
            f"{source_name}: skipped {len(error_rows):,} of the rows, whose text is a spreadsheet error value such as"
            f" {texts[error_rows[0]]}."
        )
    for row in (*header_rows, *error_rows):
        texts[row] = ""
    return warnings


def describe_error_labels(labels: Iterable[str], source_name: str) -> list[str]:
    """Report the label cells that are a spreadsheet's error value.

    Args:
        labels: The label cells.
        source_name: The file's name, for the message.

    Returns:
        One warning, or none if there is no such cell.
    """
    counts = {cell: count for cell, count in Counter(labels).items() if is_spreadsheet_error(cell)}
    if not counts:
        return []
    return [
        f"{source_name}: {sum(counts.values()):,} of the label cells hold a spreadsheet error value such as"
        f" {next(iter(counts)).strip()}, so those rows have no label."
    ]


def _find_header_rows(
    texts: Sequence[str], labels: Sequence[str] | None, header: Sequence[str], source_name: str
) -> list[int]:
    if labels is None:
        if not header:
            return []
        text_key = get_column_key(header[0])
        max_length = len(header[0]) + _HEADER_PADDING
        return [row for row, text in enumerate(texts) if len(text) <= max_length and get_column_key(text) == text_key]
    # The parts of a concatenated file may use different conventional names for the same columns.
    text_keys = {*map(get_column_key, header[:1])}.union(*TEXT_NAMES) - {""}
    label_keys = {*map(get_column_key, header[1:])}.union(*LABEL_NAMES) - {""}
    keys = {cell: get_column_key(cell) for cell in set(labels)}
    candidates = {cell for cell, key in keys.items() if key in text_keys or key in label_keys}
    header_rows = []
    for row, label in enumerate(labels if candidates else ()):
        if label not in candidates:
            continue
        text_key = get_column_key(texts[row])
        if text_key in text_keys and keys[label] in label_keys:
            header_rows.append(row)
        elif [keys[label], text_key] == [*map(get_column_key, header)]:
            raise InputError(
                f"{source_name}, row {row + 1:,}: the header repeats with {truncate_for_message(texts[row])} and"
                f" {truncate_for_message(label)} in each other's columns. Pass the concatenated files separately."
            )
    return header_rows
