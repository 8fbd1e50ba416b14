"""Validates path arguments."""

import os
from pathlib import Path

from ontolore.errors import InputError


def to_path(value: object, description: str) -> Path:
    """Convert an argument to a path.

    Args:
        value: The argument.
        description: What the path refers to, for the error message.

    Returns:
        The path, with a leading `~` expanded.

    Raises:
        InputError: If `value` is neither a string nor path-like, or contains a null character.

    >>> to_path(None, "an exported student")
    Traceback (most recent call last):
    ontolore.errors.InputError: The path of an exported student must be a string or a Path, not None.
    """
    path = os.fspath(value) if isinstance(value, str | os.PathLike) else None
    if not isinstance(path, str) or "\0" in path:
        raise InputError(f"The path of {description} must be a string or a Path, not {value!r:.60}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser raises on a name such as ~$model
