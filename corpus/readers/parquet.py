"""Reads Parquet in batches, and rejects decompression bombs."""

import io
from collections.abc import Iterator
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from ontolore import limits
from ontolore.corpus.readers.table import InputTable, build_corrupt_file_error, to_cell, validate_cell_count
from ontolore.errors import InputError

_READ_ERRORS = (pyarrow.ArrowException, OSError, ValueError, OverflowError, IndexError, RecursionError)
_MAX_BATCH_ROWS = 4_096
_MAX_BATCH_BYTES = 64 << 20
_READER_OPTIONS = {"buffer_size": 1 << 20, "pre_buffer": False}
_EXPORT_ADVICE = "Export it as CSV or JSON Lines."

# Type codes of Thrift's compact protocol. All other types in a page header are integers.
_THRIFT_TRUE = 1
_THRIFT_FALSE = 2
_THRIFT_BINARY = 8
_THRIFT_STRUCT = 12
# Field ids of Parquet's PageHeader.
_UNCOMPRESSED_SIZE_FIELD = 2
_COMPRESSED_SIZE_FIELD = 3


def read_parquet(file: IO[bytes], source_name: str) -> InputTable:
    """Open a Parquet file.

    Args:
        file: The file, which must be seekable.
        source_name: Its name in error messages.

    Returns:
        The table. Iterating over it raises InputError at data that is corrupt or exceeds a limit.

    Raises:
        InputError: If the metadata is corrupt, or declares too many cells.
    """
    try:
        parquet = pyarrow.parquet.ParquetFile(file, **_READER_OPTIONS)
        schema = parquet.schema_arrow
        file_size = file.seek(0, io.SEEK_END)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        cell_count = sum(chunk.num_values for group in groups for chunk in _get_column_chunks(group))
        validate_cell_count(cell_count, file_size, source_name)
    except _READ_ERRORS as error:
        raise _translate_error(source_name, error) from error
    nested_columns = frozenset(
        field.name for field in schema if pyarrow.types.is_nested(field.type) or "binary" in str(field.type)
    )
    return InputTable(
        source_name, tuple(schema.names), _iter_rows(file, parquet, file_size, source_name), nested_columns
    )


def _iter_rows(file: IO[bytes], parquet: Any, file_size: int, source_name: str) -> Iterator[tuple[str, ...]]:
    row_count = 0
    total_length = 0
    try:
        for group_index in range(parquet.num_row_groups):
            for chunk in _get_column_chunks(parquet.metadata.row_group(group_index)):
                location = f"{source_name}, from row {row_count + 1:,}, column {chunk.path_in_schema}"
                _validate_page_sizes(file, chunk, location)
            row_bytes = _estimate_max_row_bytes(file, parquet, group_index)
            batch_size = min(max(_MAX_BATCH_BYTES // row_bytes, 1), _MAX_BATCH_ROWS)
            for batch in parquet.iter_batches(batch_size, [group_index], use_threads=False):
                columns = [_convert_column(column) for column in batch.columns]
                total_length += sum(sum(map(len, cells)) for cells in columns)
                if total_length > max(limits.MAX_PARQUET_BYTES, limits.MAX_PARQUET_EXPANSION * file_size):
                    raise InputError(
                        f"{source_name}, row {row_count + 1:,}: the file decompresses to over"
                        f" {limits.MAX_PARQUET_BYTES // 2**30} GiB, and over {limits.MAX_PARQUET_EXPANSION:,} times its"
                        f" size. {_EXPORT_ADVICE}"
                    )
                yield from zip(*columns, strict=True)
                row_count += len(batch)
    except _READ_ERRORS as error:
        raise _translate_error(source_name, error) from error


def _convert_column(column: Any) -> list[str]:
    if pyarrow.types.is_temporal(column.type):  # Python's dates cannot represent all of Arrow's, such as nanoseconds
        column = column.cast("string")
    return list(map(to_cell, column.to_pylist()))


def _get_column_chunks(group: Any) -> list[Any]:
    return list(map(group.column, range(group.num_columns)))


def _estimate_max_row_bytes(file: IO[bytes], parquet: Any, group_index: int) -> int:
    """Estimate the largest decoded row of a row group. Any row may repeat the longest value of a dictionary."""
    group = parquet.metadata.row_group(group_index)
    chunks = _get_column_chunks(group)
    group_bytes = sum(chunk.total_uncompressed_size + 8 * chunk.num_values for chunk in chunks)
    row_bytes: int = 1 + group_bytes // max(group.num_rows, 1)
    for chunk in chunks:
        worst_case_batch_bytes = chunk.total_uncompressed_size * min(group.num_rows, _MAX_BATCH_ROWS)
        has_string_dictionary = chunk.has_dictionary_page and chunk.physical_type == "BYTE_ARRAY"
        if has_string_dictionary and worst_case_batch_bytes > _MAX_BATCH_BYTES:
            row_bytes += _read_max_dictionary_value_size(file, parquet, group_index, chunk.path_in_schema)
    return row_bytes


def _read_max_dictionary_value_size(file: IO[bytes], parquet: Any, group_index: int, column_path: str) -> int:
    """Return the size of the longest value in a column chunk's dictionary, or 0 if Arrow reads no dictionary."""
    reader = pyarrow.parquet.ParquetFile(
        file, metadata=parquet.metadata, read_dictionary=[column_path], **_READER_OPTIONS
    )
    batch = next(reader.iter_batches(1, [group_index], [column_path], use_threads=False), None)
    if not (batch and batch.num_columns and pyarrow.types.is_dictionary(batch.column(0).type)):
        return 0
    values = batch.column(0).dictionary.cast("large_binary").to_pylist()
    return max(map(len, values), default=0)


def _validate_page_sizes(file: IO[bytes], chunk: Any, location: str) -> None:
    """Raise InputError if a page is too large. A page is decompressed at once, and only its header has its size."""
    if chunk.total_uncompressed_size <= limits.MAX_PARQUET_PAGE_BYTES:
        return
    chunk_start = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)))
    file.seek(chunk_start)
    while file.tell() < chunk_start + chunk.total_compressed_size:
        header = _read_thrift_integers(file)
        uncompressed_size = header.get(_UNCOMPRESSED_SIZE_FIELD, 0)
        compressed_size = max(header.get(_COMPRESSED_SIZE_FIELD, 0), 0)
        if uncompressed_size > max(limits.MAX_PARQUET_PAGE_BYTES, limits.MAX_COMPRESSION_RATIO * compressed_size):
            raise InputError(
                f"{location}: a page decompresses to over {limits.MAX_PARQUET_PAGE_BYTES // 2**20} MiB, and over"
                f" {limits.MAX_COMPRESSION_RATIO} times its size. Is a text that long? {_EXPORT_ADVICE}"
            )
        file.seek(compressed_size, io.SEEK_CUR)


def _read_thrift_integers(file: IO[bytes]) -> dict[int, int]:
    """Read a struct in Thrift's compact protocol, and return its top-level integers by field id.

    Integers are zigzag-encoded. The ones that are needed are not negative, so a shift decodes them.
    """
    integers = {}
    field_id = 0
    while field_header := file.read(1)[0]:
        id_delta = field_header >> 4
        field_id = field_id + id_delta if id_delta else _read_varint(file) >> 1
        field_type = field_header & 0x0F
        if field_type == _THRIFT_STRUCT:
            _read_thrift_integers(file)
        elif field_type == _THRIFT_BINARY:
            file.seek(_read_varint(file), io.SEEK_CUR)
        elif field_type not in (_THRIFT_TRUE, _THRIFT_FALSE):
            integers[field_id] = _read_varint(file) >> 1
    return integers


def _read_varint(file: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):  # a 64-bit integer has at most ten bytes
        byte = file.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value


def _translate_error(source_name: str, error: Exception) -> InputError:
    if isinstance(error, InputError):  # it is a ValueError, so `_READ_ERRORS` includes it
        return InputError(str(error))
    return build_corrupt_file_error(source_name, "Parquet", error)
