"""The progress callback, and its adapters."""

import threading
from collections.abc import Callable

type Progress = Callable[[str, int, int], None]  # (the stage's name, completed steps, total steps)


class ThreadBoundProgress:
    """A progress callback that forwards only the calls made in the thread that created it.

    Calls from coordinator threads are ignored, and a copy that is pickled for a worker ignores all calls.

    Args:
        progress: The callback to forward to.
    """

    def __init__(self, progress: Callable[..., None] | None = None) -> None:
        self._progress = progress
        self._thread_id = threading.get_ident()

    def __call__(self, *args: object) -> None:
        if self._progress and threading.get_ident() == self._thread_id:
            self._progress(*args)

    def __reduce__(self) -> tuple[type[ThreadBoundProgress], tuple[()]]:
        return ThreadBoundProgress, ()


def ignore_progress(*_: object) -> None:
    """Do nothing. This is the callback for a caller that reports no progress."""
