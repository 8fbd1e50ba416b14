"""Reads the `texts` argument of the Python API, which may be a file name or a data frame instead."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ontolore.corpus.frames import get_frame_columns, to_texts
from ontolore.errors import InputError

logger = logging.getLogger(__name__)
_DATA_SUFFIX = r"\.(csv|tsv|txt|json|jsonl|ndjson|parquet|xlsx)"
_DATA_FILE_NAME = re.compile(rf".+{_DATA_SUFFIX}", re.IGNORECASE)
_DATA_FILE_NAME_WITHOUT_SPACES = re.compile(rf"(?!\w+://)\S+{_DATA_SUFFIX}", re.IGNORECASE)


def resolve_file_name(argument: Any) -> Any:
    """Convert a string that names a file to a `Path`.

    A string names a file if it has a data file's suffix and no spaces, or if the file exists and the string contains
    a dot or a path separator. A string inside a list is always a text.

    Args:
        argument: The value of a parameter that takes texts or a path.

    Returns:
        A `Path` if `argument` names a file, and otherwise `argument` itself.
    """
    if not isinstance(argument, str):
        return argument
    has_path_syntax = "." in argument or os.sep in argument
    if _DATA_FILE_NAME_WITHOUT_SPACES.fullmatch(argument) or (has_path_syntax and Path(argument).is_file()):
        return Path(argument)
    return argument


def reject_file_name(argument: Any, method: str) -> None:
    """Reject the name of a data file as the texts of a `method` that reads no files.

    Args:
        argument: The value of the `texts` parameter. It may be untrusted, so the file is never opened.
        method: The name of the `Lore` method, for the error message.

    Raises:
        InputError: If `argument` is a `Path`, or a string that names an existing data file.
    """
    is_data_file = isinstance(argument, str) and _DATA_FILE_NAME.fullmatch(argument) and Path(argument).is_file()
    if is_data_file or isinstance(argument, os.PathLike):
        name = os.fspath(argument)
        remedy = f"Call learn_from({name!r})" if method == "learn" else "Read it into a list or a data frame first"
        raise InputError(
            f"{method} takes texts, but {name!r} is a file name. {remedy}, or pass [{name!r}] if it is the text."
        )


def read_texts_and_tags(
    texts: Any, tags: Mapping[str, object] | None, ignore_columns: Sequence[str]
) -> tuple[list[str], Mapping[str, object] | None]:
    """Read the texts of an argument, and the tags that a data frame's `owner` and `pool` columns state.

    Args:
        texts: Strings, or a data frame with a text column.
        tags: The caller's tags.
        ignore_columns: Columns of a data frame to ignore.

    Returns:
        A text for each row, and `tags` merged with those from the columns.

    Raises:
        InputError: If a column `owner` or `pool` has several values, or contradicts `tags`.
    """
    if not get_frame_columns(texts):
        return to_texts(texts), tags
    from ontolore.corpus.reading import read_frame_rows

    rows = read_frame_rows(texts, tags=tags, ignore_columns=ignore_columns)
    for warning in rows.warnings:
        logger.warning("Warning: %s", warning)
    if tags is None or isinstance(tags, Mapping):
        tags = {**(tags or {}), **rows.tags}
    return rows.texts, tags
