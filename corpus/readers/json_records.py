"""Reads JSON and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from ontolore import limits
from ontolore.corpus.readers.encoding import TextFile, exceeds_size, iter_lines, read_text
from ontolore.corpus.readers.table import InputTable, replace_surrogates, to_cell, validate_cell_count
from ontolore.errors import InputError

type _Record = dict[str, Any]

_DECODER = json.JSONDecoder(parse_float=Decimal, strict=False)  # Decimal distinguishes the labels 2.10 and 2.1


def read_json(text: TextFile, source_name: str, *, is_json_lines: bool) -> InputTable:
    """Open JSON as a table, in two passes: the first collects the keys, and the second produces the rows.

    Args:
        text: The decoded file.
        source_name: The file's name in error messages.
        is_json_lines: Whether each line is a record. Otherwise the file is one array, which is loaded into memory.

    Returns:
        A table with a column for each key of any record. A record that is a string has the key `text`.

    Raises:
        InputError: If the JSON is malformed, a record is neither an object nor a string, or a limit is exceeded.
    """
    array = None if is_json_lines else _read_json_array(text, source_name)

    def iter_records() -> Iterator[_Record]:
        return _iter_json_lines(text, source_name) if array is None else iter(array)

    merged_record: _Record = {}  # only its keys are used, as an ordered set
    nested_keys: set[str] = set()
    record_count = 0
    for record_count, record in enumerate(iter_records(), 1):
        merged_record.update(record)
        nested_keys.update(key for key, value in record.items() if isinstance(value, list | dict))
        if len(merged_record) > limits.MAX_COLUMNS:
            raise InputError(
                f"{source_name}, row {record_count:,}: over {limits.MAX_COLUMNS:,} different keys. Write one object"
                " for each row."
            )
    validate_cell_count(record_count * len(merged_record), text.buffer.tell(), source_name)

    keys = list(merged_record) or ["text"]
    columns = tuple(map(replace_surrogates, keys))
    return InputTable(source_name, columns, _iter_rows(iter_records(), keys, source_name), frozenset(nested_keys))


def _iter_rows(records: Iterable[_Record], keys: list[str], source_name: str) -> Iterator[list[str]]:
    for row_number, record in enumerate(records, 1):
        try:
            row = [to_cell(record.get(key)) for key in keys]
        except RecursionError:
            raise _build_depth_error(f"{source_name}, row {row_number:,}") from None
        yield row


def _iter_json_lines(text: TextFile, source_name: str) -> Iterator[_Record]:
    for line_number, line in enumerate(iter_lines(text, source_name), 1):
        if not line.isspace():
            value = _parse_json(line.rstrip(), source_name, line_number)
            yield _to_record(value, source_name, "line", line_number)


def _read_json_array(text: TextFile, source_name: str) -> list[_Record]:
    if exceeds_size(text.buffer, limits.MAX_JSON_ARRAY_BYTES):
        raise InputError(
            f"{source_name}: the JSON array exceeds {limits.MAX_JSON_ARRAY_BYTES:,} bytes. Write it as JSON Lines."
        )
    value = _parse_json(read_text(text, source_name), source_name, first_line_number=1)
    items = value if isinstance(value, list) else [value]
    return [_to_record(item, source_name, "item", item_number) for item_number, item in enumerate(items, 1)]


def _parse_json(document: str, source_name: str, first_line_number: int) -> Any:
    try:
        return _DECODER.decode(document)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source_name}, line {first_line_number + error.lineno - 1}, column {error.colno}: not valid JSON "
            f"({error.msg}). Write one object per line, or one array of objects."
        ) from error
    except RecursionError:
        raise _build_depth_error(f"{source_name}, line {first_line_number}") from None
    except (ValueError, ArithmeticError) as error:
        raise InputError(
            f"{source_name}, line {first_line_number}: a number is too long. Write it as a string."
        ) from error


def _build_depth_error(location: str) -> InputError:
    return InputError(
        f"{location}: the JSON nests too deeply, beyond the limit of {limits.MAX_JSON_DEPTH} levels. Flatten it."
    )


def _to_record(value: Any, source_name: str, unit: str, number: int) -> _Record:
    """Return `value` as an object. `unit` and `number` locate it in the error message, as in "line 7"."""
    if isinstance(value, dict):
        return value
    if isinstance(value, str | None):
        return {"text": value}
    raise InputError(
        f'{source_name}, {unit} {number}: expected an object, such as {{"text": "good", "label": "positive"}}.'
    )
