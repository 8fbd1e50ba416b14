"""Runs a command on the knowledge base in the working directory, and sends it a signal at a specified time."""

import multiprocessing
import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from ontolore.interfaces.cli import app as cli_app
from ontolore.interfaces.cli import main
from ontolore.kb.database import FILE_NAME
from ontolore.kb.knowledge_base import Transaction
from support.invariants import hash_database
from support.timing import ONTOLORE_COMMAND

# All three are relative to the working directory.
KB_DIRECTORY = Path("kb")
_COMMIT_LOG = Path("commits.log")
_STDERR_LOG = Path("stderr.log")

_ORPHAN_TIMEOUT_SECONDS = 10

# Takes a timeout in seconds, or None. Returns the exit status, or None if the process is still running.
type _Wait = Callable[[float | None], int | None]


@dataclass(frozen=True)
class Interruption:
    """A signal to send `delay_seconds` after the command has made `commit_count` commits."""

    signal_number: int
    commit_count: int
    delay_seconds: float


@dataclass(frozen=True)
class CommandResult:
    """The result of `run_command`.

    Attributes:
        status: The exit status, or minus the number of the signal that killed the process.
        seconds: The time from the signal to the exit, or the total time if no signal was sent.
        phase_seconds: The durations between the start, each commit and the exit.
        commit_hashes: The database's hash after each acknowledged commit, or "-" if it was not computed.
        stderr: The standard error output.
        orphan_count: The number of the command's subprocesses that outlived it.
    """

    status: int
    seconds: float
    phase_seconds: list[float]
    commit_hashes: list[str]
    stderr: str
    orphan_count: int

    def is_clean_exit(self, signal_number: int, normal_stderr: str) -> bool:
        """Check how an interrupted command exited.

        Args:
            signal_number: The signal that it received.
            normal_stderr: The standard error output of an uninterrupted run.

        Returns:
            True if the status matches the signal, and the only additional output is the message "Interrupted".
        """
        extra_lines = [line for line in self.stderr.splitlines() if line not in normal_stderr.splitlines()]
        if self.status == -signal_number:  # SIGKILL, or a signal during start-up or shutdown, when no handler is set
            return not extra_lines
        return self.status == 128 + signal_number and [line.split(".")[0] for line in extra_lines] == ["Interrupted"]


def run_command(
    arguments: list[str], interruption: Interruption | None, *, fork: bool, hash_commits: bool = False
) -> CommandResult:
    """Run a command, and interrupt it. SIGINT is sent to its whole process group, as a terminal does.

    Args:
        arguments: The arguments of `ontolore`.
        interruption: The signal and its time, or None to let the command finish.
        fork: Whether to fork this process instead of starting an interpreter. Only a fork logs its commits.
        hash_commits: Whether to hash the database after each commit.

    Returns:
        The command's status, times and output.
    """
    _COMMIT_LOG.write_text("")
    pid, wait = _fork_command(arguments, hash_commits=hash_commits) if fork else _spawn_command(arguments)
    start_time = time.monotonic()
    signal_time = start_time
    if interruption is None:
        status = wait(None)
    else:
        while len(_read_commit_log()) < interruption.commit_count and wait(0.002) is None:
            pass
        status = wait(interruption.delay_seconds)
        if status is None:
            signal_time = time.monotonic()
            send_signal = os.killpg if interruption.signal_number == signal.SIGINT else os.kill
            send_signal(pid, interruption.signal_number)
            status = wait(None)
    end_time = time.monotonic()

    commits = _read_commit_log()
    phase_boundaries = [start_time, *(float(commit_time) for commit_time, _ in commits), end_time]
    return CommandResult(
        status=status or 0,
        seconds=end_time - signal_time,
        phase_seconds=[end - start for start, end in pairwise(phase_boundaries)],
        commit_hashes=[commit_hash for _, commit_hash in commits],
        stderr=_STDERR_LOG.read_text(),
        orphan_count=_count_orphans(pid),
    )


def _read_commit_log() -> list[list[str]]:
    return [line.split() for line in _COMMIT_LOG.read_text().splitlines()]


def _spawn_command(arguments: list[str]) -> tuple[int, _Wait]:
    with _STDERR_LOG.open("w") as stderr:
        command = [*ONTOLORE_COMMAND, *arguments]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr, start_new_session=True)

    def wait(timeout: float | None) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(timeout)
        return None

    return process.pid, wait


def _fork_command(arguments: list[str], *, hash_commits: bool) -> tuple[int, _Wait]:
    parent_connection, child_connection = multiprocessing.Pipe()
    context = multiprocessing.get_context("fork")
    process = context.Process(target=_run_instrumented_cli, args=(arguments, child_connection, hash_commits))
    process.start()
    parent_connection.recv()
    assert process.pid

    def wait(timeout: float | None) -> int | None:
        process.join(timeout)
        return process.exitcode

    return process.pid, wait


def _run_instrumented_cli(arguments: list[str], ready_connection: Connection, hash_commits: bool) -> None:
    """Run the CLI in this forked process. Notify the parent when the command starts, and log each commit."""
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(_STDERR_LOG, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    original_commit = Transaction.commit
    original_app = cli_app.app

    def commit_and_log(transaction: Transaction, *args: Any, **kwargs: Any) -> None:
        original_commit(transaction, *args, **kwargs)
        # The first commit is durable only after the database file has been moved to its final path.
        if hash_commits or (KB_DIRECTORY / FILE_NAME).exists():
            commit_time = time.monotonic()
            commit_hash = hash_database(transaction.connection) if hash_commits else "-"
            commit_log.write(f"{commit_time} {commit_hash}\n")

    def notify_and_run_app(*args: Any, **kwargs: Any) -> None:
        ready_connection.send(True)
        original_app(*args, **kwargs)

    with (
        _COMMIT_LOG.open("w", buffering=1) as commit_log,
        patch.object(Transaction, "commit", commit_and_log),
        patch.object(cli_app, "app", notify_and_run_app),
    ):
        try:
            main(arguments)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)


def _count_orphans(process_group: int) -> int:
    """Wait for the processes of `process_group` to exit, and return the number still running at the timeout."""

    def is_running_member(pid: int) -> bool:
        with suppress(OSError, psutil.Error):
            return os.getpgid(pid) == process_group and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + _ORPHAN_TIMEOUT_SECONDS
    while True:
        running_count = sum(map(is_running_member, psutil.pids()))
        if not running_count or time.monotonic() >= deadline:
            return running_count
        time.sleep(0.05)
