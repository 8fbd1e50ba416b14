"""Sends the records of the `ontolore` loggers to stderr, for the commands and the server's workers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

_PACKAGE_LOGGER_NAME = "ontolore"
_VERBOSE_FORMAT = "%(asctime)s [%(process)d] %(levelname)s %(name)s: %(message)s"


@contextmanager
def log_to_stderr(*, verbose: bool) -> Iterator[None]:
    """Write log records to stderr until the block ends.

    Args:
        verbose: If True, write every record, with its time, process ID, level and logger. If False, write only
            the messages meant for users: warnings, errors, and INFO records of the logger `ontolore` itself, such
            as the notice that a command is waiting for a lock.
    """
    handler = logging.StreamHandler()
    if verbose:
        handler.setFormatter(logging.Formatter(_VERBOSE_FORMAT))
    else:
        handler.addFilter(_is_user_message)

    package_logger = logging.getLogger(_PACKAGE_LOGGER_NAME)
    previous_level = package_logger.level
    package_logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    package_logger.addHandler(handler)
    try:
        yield
    finally:
        package_logger.removeHandler(handler)
        package_logger.setLevel(previous_level)


def _is_user_message(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING or record.name == _PACKAGE_LOGGER_NAME
