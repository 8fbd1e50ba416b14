"""The entry point of the `ontolore` command: standard streams, signals and the exit status."""

import atexit
import gc
import io
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ontolore.errors import OntoloreError
from ontolore.interfaces.cli.signals import handle_termination_signals

ERROR_EXIT_STATUS = 2
_BROKEN_PIPE_EXIT_STATUS = 141  # 128 + SIGPIPE, as a shell reports it


def main(arguments: list[str] | None = None) -> None:
    """Run one command.

    Args:
        arguments: The command line, without the program's name. None reads `sys.argv`, and also tunes the garbage
            collector, because the process then exists only for this command.

    Raises:
        SystemExit: Always. The status is 0 on success, 1 for a failed check, 2 for an error, and 128 plus the
            signal's number after SIGINT, SIGTERM or a broken pipe.
    """
    # On a loaded machine, torch's OpenMP threads would spend most of the training time in spin-waits.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    owns_process = arguments is None
    if owns_process:
        gc.set_threshold(100_000)  # most objects come from imports and are never garbage
        atexit.register(_skip_final_collection)
    _prepare_streams()
    try:
        _run_command(arguments)
    except SystemExit as exit_request:
        # Typer exits with 1 on a broken pipe, but 1 is reserved for a failed check.
        if exit_request.code == 1 and isinstance(exit_request.__context__, BrokenPipeError):
            sys.exit(_BROKEN_PIPE_EXIT_STATUS)
        raise
    except OntoloreError as error:
        _exit_with_error(str(error))
    except OSError as error:  # from writing the output, or from the temporary directory
        location = f"{error.filename}: " if error.filename else ""
        _exit_with_error(f"{location}{error.strerror or error}. What was committed is kept.")
    except MemoryError:
        _exit_with_error("Out of memory. What was committed is kept.")
    finally:
        if owns_process and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a Ctrl-C while Python shuts down would show a traceback


def _run_command(arguments: list[str] | None) -> None:
    with handle_termination_signals():
        from ontolore.interfaces.cli.app import app  # here, so that a signal during the import is handled too

        try:
            app(arguments, prog_name="ontolore")
        finally:
            _flush_stdout()


def _skip_final_collection() -> None:
    """Save about 0.3 s at exit, unless Triton is loaded: nanobind reports its uncollected objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def _prepare_streams() -> None:
    """Replace closed standard streams with the null device, and make the output UTF-8."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # if sys.stderr is None, `print` writes notices to stdout
            setattr(sys, name, Path(os.devnull).open("r+"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _flush_stdout() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # otherwise Python flushes again at exit
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` may close the pipe early
            raise


def _exit_with_error(message: str) -> NoReturn:
    from ontolore.interfaces.cli.console import print_notice

    with suppress(OSError):
        print_notice(message)
    sys.exit(ERROR_EXIT_STATUS)
