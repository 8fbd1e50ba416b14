"""Concurrent writers, and commands that are killed at any moment."""

import multiprocessing
import os
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from ontolore import Lore
from ontolore.errors import InputError, StoreError
from ontolore.kb import sqlite_errors
from ontolore.kb.temporary_directories import TEMPORARY_PREFIX, create_temporary_directory

INTERRUPT_MESSAGE = "Interrupted. What was committed is kept, and the rest was not done.\n"
TEXTS = ["good", "bad"]
LABELS = ["up", "down"]


def test_killed_commands_lose_no_commit(tmp_path):
    script = (
        "import pathlib, sys, faults\n"
        "run_counts = {'learn': 1, 'forget': 2}\n"
        "result = faults.run_campaign(pathlib.Path(sys.argv[1]), run_counts, [9, 9, 2])\n"
        "sys.exit(result.interruption_count != 3 or bool(result.failure_counts))"
    )
    benchmarks_directory = Path(__file__).parents[2] / "benchmarks"
    process = subprocess.run(
        [sys.executable, "-c", script, tmp_path],
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(benchmarks_directory), *sys.path])},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, None])
def test_waiting_writer_logs_and_handles_signals(learned, signal_number):
    arguments = [sys.executable, "-P", "-m", "ontolore", "tag", "films", "tier=1", "--kb", learned.folder]
    with learned._kb.begin_write():
        writer = subprocess.Popen(
            arguments,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        assert writer.stderr.readline() == f"Waiting for another writer in {learned.folder}.\n"
        if signal_number:
            writer.send_signal(signal_number)
            assert (writer.wait(), writer.stderr.read()) == (128 + signal_number, INTERRUPT_MESSAGE)
    writer.communicate()
    assert bool(learned.query("ASK { task:films tag:tier 1 }")) == (signal_number is None)


@pytest.mark.parametrize(
    "blocking_code",
    [
        "sqlite3.connect('').execute('WITH n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n')",
        "with ThreadPoolExecutor() as pool: pool.submit(time.sleep, 600).result()",
    ],
)
def test_termination_signal_ends_blocked_process(blocking_code):
    script = (
        "import os, sqlite3, threading, time; from concurrent.futures import ThreadPoolExecutor\n"
        "from ontolore.interfaces.cli import signals\n"
        "signals._GRACE_PERIOD_SECONDS = 0.1\n"
        "with signals.handle_termination_signals():\n"
        f"    threading.Timer(0.3, os.kill, [os.getpid(), 15]).start()\n    {blocking_code}"
    )
    process = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stderr) == (143, INTERRUPT_MESSAGE)


def test_cli_exits_141_on_broken_pipe(learned):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [sys.executable, "-P", "-m", "ontolore", "export", "--ontology", "--kb", learned.folder]
    with os.fdopen(writer, "w") as output:
        process = subprocess.run(arguments, stdout=output, stderr=subprocess.PIPE)
    assert (process.returncode, process.stderr) == (141, b"")


def test_cli_tolerates_closed_streams(learned, run_command, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", None)
        patch.setattr(sys, "stderr", None)
        success = run_command("predict", "-", "--task", "kettles", "--kb", learned.folder)
        failure = run_command("predict", "-", "--task", "nothing", "--kb", learned.folder)
        for stream in (sys.stdin, sys.stderr):
            stream.close()
    assert success[0] == 0
    assert failure == (2, "")


def test_begin_write_times_out(learned, monkeypatch):
    monkeypatch.setattr(sqlite_errors, "LOCK_TIMEOUT_SECONDS", 0)
    with learned._kb.begin_write(), pytest.raises(StoreError, match="timed out waiting for another writer"):
        Lore(learned.folder).tag("films", tier=1)


def test_rejected_first_learn_leaves_no_directory(tmp_path):
    for directory in (tmp_path / "new" / "kb", tmp_path):
        with pytest.raises(InputError, match="only the label"):
            Lore(directory).learn("one", TEXTS, ["up", "up"])
        assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("labels", [LABELS, ["up", "up"]])
def test_concurrent_first_learn_waits_and_commits(lore, monkeypatch, labels):
    """The first blocks in its transaction until the second logs that it is waiting. Then it commits, or fails."""
    is_waiting = threading.Event()
    second_futures = []
    monkeypatch.setattr(sqlite_errors, "_LOG_DELAY_SECONDS", 0)
    monkeypatch.setattr(sqlite_errors.logger, "info", lambda *_: is_waiting.set())

    def start_second_learn(*_):
        if not second_futures:
            second_futures.append(pool.submit(Lore(lore.folder).learn, "second", TEXTS, LABELS))
            assert is_waiting.wait(120)

    with ThreadPoolExecutor(2) as pool:
        error = pool.submit(Lore(lore.folder, progress=start_second_learn).learn, "first", TEXTS, labels).exception()
        second_futures[0].result()
    assert isinstance(error, InputError) == (labels != LABELS)
    expected_tasks = ["first", "second"] if labels == LABELS else ["second"]
    assert [task.name for task in lore.tasks() if task.student] == expected_tasks


def test_learn_replaces_empty_database(lore):
    lore.folder.mkdir()
    with closing(sqlite3.connect(lore.folder / "ontolore.sqlite")) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    with pytest.raises(StoreError, match="no knowledge base"):
        lore.tasks()
    assert lore.learn("first", TEXTS, LABELS).trained


def test_forked_process_writes_index(learned):
    learned.tag("films", tier=1)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: Lore(learned.folder).tag("films", tier=2), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0
    assert [row.tier for row in learned.query("SELECT ?tier { task:films tag:tier ?tier }")] == [2]


def test_create_temporary_directory_removes_only_abandoned(tmp_path):
    for name in (f"{TEMPORARY_PREFIX}abandoned", "mine"):
        (tmp_path / name).mkdir()
    with create_temporary_directory(tmp_path) as outer, create_temporary_directory(tmp_path) as inner:
        assert set(tmp_path.iterdir()) == {outer, inner, tmp_path / "mine"}
    assert list(tmp_path.iterdir()) == [tmp_path / "mine"]
