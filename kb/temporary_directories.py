"""Directory locks, and temporary directories that are cleaned up even after their process is killed.

A process holds a lock on each of its temporary directories. Creating one removes the unlocked ones beside it.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

TEMPORARY_PREFIX = ".ontolore-scratch-"
_lock_descriptors: dict[int, object] = {}  # each open descriptor that holds a lock, with a token of its holder


@contextmanager
def create_temporary_directory(parent: Path | None = None) -> Iterator[Path]:
    """Create an empty private directory, and delete it afterwards.

    Args:
        parent: An existing directory in which to create it. Default: the system's temporary directory.

    Yields:
        Its path.
    """
    parent = parent or Path(tempfile.gettempdir())
    process_id = os.getpid()
    remove_abandoned_directories(parent)
    while True:
        directory = Path(tempfile.mkdtemp(prefix=TEMPORARY_PREFIX, dir=parent))
        with lock_directory(directory) as is_locked:
            if not is_locked:  # another process took it for abandoned before it could be locked
                continue
            try:
                yield directory
            finally:
                if os.getpid() == process_id:  # a forked child leaves it to its parent
                    shutil.rmtree(directory, ignore_errors=True)
            return


def remove_abandoned_directories(parent: Path) -> None:
    """Remove the temporary directories in `parent` that no process has locked."""
    for directory in parent.glob(f"{TEMPORARY_PREFIX}*"):
        with lock_directory(directory, result_if_unsupported=False) as is_abandoned:
            if is_abandoned:
                shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def lock_directory(directory: Path, *, result_if_unsupported: bool = True) -> Iterator[bool]:
    """Try, without waiting, to lock a directory until the block or the process ends.

    Args:
        directory: The directory to lock.
        result_if_unsupported: The value to yield if the file system has no locks.

    Yields:
        True if the lock was acquired. False if it is held already, or the directory was deleted or replaced.
    """
    with ExitStack() as stack:
        try:
            descriptor = os.open(directory, os.O_RDONLY)
            token = object()
            _lock_descriptors[descriptor] = token
            stack.callback(_release_lock, descriptor, token)
            if sys.platform != "win32":  # on Windows, opening a directory has failed already
                import fcntl

                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_locked = os.path.samestat(os.fstat(descriptor), directory.stat())
        except BlockingIOError, FileNotFoundError:
            is_locked = False
        except OSError:
            is_locked = result_if_unsupported
        yield is_locked


def _release_lock(descriptor: int, token: object) -> None:
    if _lock_descriptors.get(descriptor) is token:  # in a forked child it is closed, and its number may be reused
        del _lock_descriptors[descriptor]
        os.close(descriptor)


def _close_inherited_locks() -> None:
    """Close a forked child's duplicates of the descriptors, which would keep the parent's locks after their release."""
    while _lock_descriptors:
        descriptor, _ = _lock_descriptors.popitem()
        os.close(descriptor)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_inherited_locks)
