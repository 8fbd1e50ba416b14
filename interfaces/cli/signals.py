"""Terminates a command promptly on SIGINT or SIGTERM. Commits are atomic, so a process may exit at any moment."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, cast

# The time allowed for clean-up. After it, the process exits even if a thread or a native library is still running.
_GRACE_PERIOD_SECONDS = 2
_INTERRUPT_MESSAGE = b"Interrupted. What was committed is kept, and the rest was not done.\n"
_SIGNAL_EXIT_STATUS_BASE = 128
_STDERR_DESCRIPTOR = 2


class _TerminationHandler:
    """The handler of SIGINT and SIGTERM. `signal_number` is the first signal received, or 0."""

    def __init__(self) -> None:
        self.signal_number = 0
        self._message_lock = threading.Lock()

    def __call__(self, signal_number: int, _frame: object) -> None:
        if self.signal_number:  # a second KeyboardInterrupt would abort the clean-up
            return
        self.signal_number = signal_number
        # Python discards an exception raised in a destructor. `watch_signals` then terminates the process.
        sys.unraisablehook = lambda _: None
        raise KeyboardInterrupt

    def watch_signals(self, wakeup_reader: socket.socket) -> None:
        """Exit one grace period after a signal, even if the main thread is blocked in native code.

        Python runs a handler only between bytecodes, but writes the signal's number to the wakeup socket at once.
        """
        with wakeup_reader:
            while received := wakeup_reader.recv(1):
                signal_number = received[0]
                if self is cast(object, signal.getsignal(signal_number)):
                    time.sleep(_GRACE_PERIOD_SECONDS)
                    self.print_message()
                    os._exit(_SIGNAL_EXIT_STATUS_BASE + signal_number)

    def print_message(self) -> None:
        """Print the interrupt message, at most once across threads."""
        if self._message_lock.acquire(blocking=False):  # never released
            with suppress(OSError):
                os.write(_STDERR_DESCRIPTOR, _INTERRUPT_MESSAGE)


@contextmanager
def handle_termination_signals() -> Iterator[None]:
    """Raise KeyboardInterrupt in the block on SIGINT or SIGTERM. Outside the main thread, do nothing.

    Raises:
        SystemExit: With 128 plus the signal's number, if a signal arrived and the block did not succeed anyway.
    """
    handler = _TerminationHandler()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.enter_context(_start_watcher_thread(handler))
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                stack.enter_context(_install_handler(signal_number, handler))
        try:
            yield
        except BaseException as error:  # a library may have converted the KeyboardInterrupt to another exception
            is_success = isinstance(error, SystemExit) and not error.code
            if is_success or not handler.signal_number:
                raise
            handler.print_message()
            stack.pop_all()  # keep the handler installed, so that further signals are ignored during the exit
            signal.set_wakeup_fd(-1)
            sys.exit(_SIGNAL_EXIT_STATUS_BASE + handler.signal_number)


def use_default_interrupt_handler() -> ExitStack:
    """Make SIGINT raise a plain KeyboardInterrupt with no forced exit, for code that catches it and continues.

    Returns:
        A context manager that restores the previous handling when it exits.
    """
    stack = _install_handler(signal.SIGINT, signal.default_int_handler)
    previous_descriptor = signal.set_wakeup_fd(-1)
    stack.callback(signal.set_wakeup_fd, previous_descriptor)
    return stack


def _start_watcher_thread(handler: _TerminationHandler) -> ExitStack:
    """Run `handler.watch_signals` in a daemon thread until the returned stack is closed."""
    stack = ExitStack()
    wakeup_writer, wakeup_reader = socket.socketpair()
    stack.enter_context(wakeup_writer)
    wakeup_writer.setblocking(False)
    previous_descriptor = signal.set_wakeup_fd(wakeup_writer.fileno())
    stack.callback(signal.set_wakeup_fd, previous_descriptor)
    threading.Thread(target=handler.watch_signals, args=(wakeup_reader,), daemon=True).start()
    return stack


def _install_handler(signal_number: int, handler: Callable[[int, Any], object]) -> ExitStack:
    """Install `handler` until the returned stack is closed. A signal that the parent process ignored stays ignored."""
    stack = ExitStack()
    if signal.getsignal(signal_number) not in (signal.SIG_IGN, None):
        previous_handler = signal.signal(signal_number, handler)
        stack.callback(signal.signal, signal_number, previous_handler)
    return stack
