"""Decodes a file's bytes into lines, without guessing the encoding."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO

from ontolore import limits
from ontolore.errors import InputError

type TextFile = io.TextIOWrapper[IO[bytes]]

_BLOCK_LENGTH = 1 << 16
_CONTROL_CHARACTERS = re.compile("[\0-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_MIN_CHARACTERS_PER_CONTROL = 25  # a file with a higher density of control characters is binary
_ENCODING_ADVICE = (
    "Name the file's encoding with --encoding, such as cp1252, cp1250 or utf-16-le, or save it as UTF-8."
    " Decompress it if it is compressed."
)
# A decoder reads ahead, so its error has no line number. This handler substitutes a lone surrogate to search for.
_MARK_INVALID_BYTES = "ontolore-mark-invalid-bytes"
_INVALID_MARK = "\udfff"


def _mark_invalid_bytes(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return _INVALID_MARK, error.end


codecs.register_error(_MARK_INVALID_BYTES, _mark_invalid_bytes)


def validate_encoding(encoding: str | None) -> None:
    """Raise InputError unless `encoding` is None or the name of a text encoding."""
    try:
        "a".encode("utf-8" if encoding is None else encoding)
    except LookupError, ValueError, TypeError:
        raise InputError(
            f"--encoding {encoding!r} is not a text encoding. Pass a name such as utf-8, cp1252, cp1250 or shift_jis."
        ) from None


def decode_file(file: IO[bytes], source_name: str, encoding: str | None = None) -> TextFile:
    """Wrap a binary file in a decoder.

    Args:
        file: The file, which must be seekable.
        source_name: Its name in error messages.
        encoding: The encoding to use if the file has no byte order mark. Default: UTF-8.

    Returns:
        The text stream.

    Raises:
        InputError: If the file starts with binary data, or with bytes that are invalid in the encoding.
    """
    file.seek(0)
    prefix = file.read(4)
    file.seek(0)
    if prefix.startswith(codecs.BOM_UTF8):
        encoding = "utf-8"
    elif prefix.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and prefix != codecs.BOM_UTF32_LE:
        encoding = "utf-16"
    text = io.TextIOWrapper(file, encoding or "utf-8")
    head = read_text(text, source_name, _BLOCK_LENGTH)
    if len(_CONTROL_CHARACTERS.findall(head)) > 1 + len(head) // _MIN_CHARACTERS_PER_CONTROL:
        raise InputError(
            f"{source_name}, line 1: the file is not {text.encoding.upper()} text, Parquet or a spreadsheet."
            f" {_ENCODING_ADVICE}"
        )
    return text


def iter_lines(text: TextFile, source_name: str) -> Iterator[str]:
    """Read lines from the start of a file.

    Args:
        text: The result of `decode_file`.
        source_name: The file's name in error messages.

    Yields:
        Each line, with its line end and without a byte order mark.

    Raises:
        InputError: If a line is too long or cannot be decoded.
    """
    text.seek(0)
    with _translate_decoding_errors(text, source_name):
        for line_number, line in enumerate(iter(partial(text.readline, limits.MAX_LINE_LENGTH), ""), 1):
            if len(line) == limits.MAX_LINE_LENGTH:
                raise InputError(
                    f"{source_name}, line {line_number} has over {limits.MAX_LINE_LENGTH:,} characters. Write one row"
                    " per line."
                )
            # In concatenated files, the first line of each part may start with a byte order mark.
            stripped_line = line.lstrip("\ufeff")
            if stripped_line:
                yield stripped_line


def read_text(text: TextFile, source_name: str, length: int = -1) -> str:
    """Read characters from the start of a file.

    Args:
        text: The result of `decode_file`.
        source_name: The file's name in error messages.
        length: The number of characters to read, or -1 for all.

    Returns:
        The characters, without a byte order mark.

    Raises:
        InputError: If they cannot be decoded.
    """
    text.seek(0)
    with _translate_decoding_errors(text, source_name):
        return text.read(length).lstrip("\ufeff")


def exceeds_size(file: IO[bytes], size: int) -> bool:
    """Return whether `file` has more than `size` bytes, without reading a pipe to its end."""
    file.seek(size)
    return bool(file.read(1))


@contextmanager
def _translate_decoding_errors(text: TextFile, source_name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{source_name}, line {_find_invalid_line(text)}: the file is not {text.encoding.upper()} text."
            f" {_ENCODING_ADVICE}"
        ) from None


def _find_invalid_line(text: TextFile) -> int:
    """Return the number of the first line that cannot be decoded."""
    text.seek(0)
    text.reconfigure(errors=_MARK_INVALID_BYTES)
    line_number = 1
    with suppress(UnicodeError):  # UTF-16 without a byte order mark fails on line 1, and calls no error handler
        while block := text.read(_BLOCK_LENGTH):
            valid_part, mark, _ = block.partition(_INVALID_MARK)
            line_number += valid_part.count("\n")
            if mark:
                break
    return line_number
