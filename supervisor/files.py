"""Reads the small text files that users write (queries, rules and cases), and writes output files atomically."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ontolore.errors import InputError
from ontolore.kb.database import FILE_NAME
from ontolore.kb.temporary_directories import create_temporary_directory

_MAX_TEXT_FILE_BYTES = 4 << 20


def read_text(path: Path) -> str:
    """Read a small text file in UTF-8, UTF-16 or UTF-32.

    Args:
        path: The file. A leading `~` is expanded.

    Returns:
        The text, with every line ending converted to a line feed.

    Raises:
        InputError: If the file is unreadable, is not Unicode text, or exceeds 4 MiB.
    """
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(_MAX_TEXT_FILE_BYTES + 1)
        if len(data) > _MAX_TEXT_FILE_BYTES:
            raise InputError(f"{path}: the file is over {_MAX_TEXT_FILE_BYTES >> 20} MiB.")
        text = data.decode(json.detect_encoding(data))
        return text.replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not Unicode text. Save the file as UTF-8.") from None


def check_overwrite(path: Path, is_own_output: Callable[[Path], bool], description: str, *, force: bool) -> None:
    """Check that writing `path` destroys no content that the command did not write itself.

    Args:
        path: The output file or directory. A missing or empty one, a pipe and a device are always accepted.
        is_own_output: Returns whether an existing path is the command's own earlier output.
        description: What such an output is, for the message, such as "a backup of this knowledge base".
        force: Accept any content.

    Raises:
        InputError: If `path` has other content, or cannot be inspected.
    """
    with _translate_errors(path):
        if force or _is_stream(path) or not path.exists():
            return
        has_content = any(path.iterdir()) if path.is_dir() else path.stat().st_size > 0
        if has_content and not is_own_output(path):
            raise InputError(
                f"{path} holds something other than {description}. Specify another path, or pass --force to replace it."
            )


def check_outside_database(path: Path, kb_directory: Path) -> None:
    """Check that an output path is not a database file. `--force` does not override this.

    Args:
        path: The output path.
        kb_directory: The directory of the knowledge base.

    Raises:
        InputError: If `path` is the database in `kb_directory`, or its write-ahead log.
    """
    with _translate_errors(path):
        target = path.expanduser().resolve()
        if target.parent == kb_directory.resolve() and target.name.startswith(FILE_NAME):
            raise InputError(
                f"{path} is a file of the knowledge base itself, so it was not written. Specify another path."
            )


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path`, with the same permissions, once it is complete and flushed.

    Args:
        path: The output file, in an existing directory. A pipe or a device is written directly.

    Yields:
        The open file. If the block raises an exception, `path` is unchanged.

    Raises:
        InputError: In place of any `OSError`.
    """
    with _translate_errors(path):
        if _is_stream(path) or path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
            with path.open("wb") as output:  # raises OSError unless it is a stream
                yield output
            return
        target = path.resolve()
        with create_temporary_directory(target.parent) as directory:
            new_file = directory / "new"
            with new_file.open("wb") as output:
                yield output
            _flush_file(new_file)
            if target.exists():
                shutil.copymode(target, new_file)
            new_file.replace(target)


@contextmanager
def write_directory(path: Path, obsolete_names: Collection[str]) -> Iterator[Path]:
    """Create a temporary directory whose files move into `path` once all are complete.

    They replace the files of the same names. Other files stay, and so does `path` itself, as it may be the working
    directory.

    Args:
        path: The output directory, which need not exist.
        obsolete_names: Further files in `path` to delete.

    Yields:
        The temporary directory. If the block raises an exception, `path` is unchanged.

    Raises:
        InputError: In place of any `OSError`.
    """
    with _translate_errors(path):
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with create_temporary_directory(target.parent) as directory:
            new_directory = directory / "new"
            new_directory.mkdir()
            yield new_directory
            for file in new_directory.iterdir():
                _flush_file(file)
            if target.exists():
                _swap_files(new_directory, target, obsolete_names)
            else:
                new_directory.rename(target)


def _swap_files(source: Path, target: Path, obsolete_names: Collection[str]) -> None:
    """Move the old files aside, move the new ones in, and only then delete the old ones. An error restores them.

    If the process is killed, `target` never mixes old and new files, and the old ones are in TARGET.old-*.
    """
    new_names = sorted(file.name for file in source.iterdir())
    replaced_names = {*new_names, *obsolete_names}
    old_names = sorted(file.name for file in target.iterdir() if file.name in replaced_names)
    backup = Path(tempfile.mkdtemp(prefix=f"{target.name}.old-", dir=target.parent))
    moves = [(target / name, backup / name) for name in old_names]
    moves += [(source / name, target / name) for name in new_names]
    started_count = 0
    try:
        for origin, destination in moves:
            started_count += 1
            origin.replace(destination)
    except BaseException:
        for origin, destination in reversed(moves[:started_count]):
            if os.path.lexists(destination):
                destination.replace(origin)
        backup.rmdir()
        raise
    shutil.rmtree(backup)


def _flush_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _is_stream(path: Path) -> bool:
    """Return whether `path` is a file descriptor, a pipe or a device."""
    is_special = path.exists() and not (path.is_file() or path.is_dir())
    return is_special or str(path).startswith(("/dev/stdout", "/dev/fd/"))


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}, so it was not written. Specify another path.") from None
