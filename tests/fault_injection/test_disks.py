"""A full disk, and a read-only directory."""

import ctypes
import json
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from ontolore import Lore
from ontolore.errors import StoreError
from ontolore.kb.database import Database

PR_CAPBSET_DROP = 24
CAP_DAC_OVERRIDE = 1

# Runs commands one after another, and then prints each one's status and output.
SCRIPT = """
import contextlib, io, json, sys
from ontolore.interfaces.cli import main
results = []
for arguments in json.loads(sys.argv[1]):
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            main(arguments)
        except SystemExit as error:
            results.append((error.code, output.getvalue()))
print(json.dumps(results))
"""


def run_restricted(restrict_process, lore, *commands):
    """Run `commands` in a subprocess that calls `restrict_process` first. Return the exit status and output of each."""
    command_lines = []
    for arguments in commands:
        kb_option = [] if "--kb" in arguments else ["--kb", lore.folder]
        command_lines.append([str(argument) for argument in (*arguments, *kb_option)])
    lore.close()
    process = subprocess.run(
        [sys.executable, "-BP", "-c", SCRIPT, json.dumps(command_lines)],
        capture_output=True,
        preexec_fn=restrict_process,
    )
    assert process.stderr == b""
    return json.loads(process.stdout)


def drop_privileges():
    """Make file permissions apply to root too, by dropping CAP_DAC_OVERRIDE."""
    if os.geteuid() == 0 and ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0):
        raise PermissionError


def test_read_only_directory_allows_only_reads(learned, write, tmp_path):
    data = write("kettles.csv", "text,label\nsturdy,positive\nflimsy,negative\n")
    shutil.rmtree(learned.folder / "ontolore-index")
    before = (learned.folder / "ontolore.sqlite").read_bytes()
    learned.folder.chmod(0o555)
    reads = [
        ["tasks"],
        ["predict", data],
        ["query", "ASK { ?a lore:forbiddenFor ?b }"],
        ["check"],
        ["export", tmp_path / "all.zip"],
    ]
    writes = [["learn", data], ["forget", "films"], ["compact"]]
    writes_into_directory = [["learn", data, "--kb", learned.folder / "new"], ["export", learned.folder / "all.zip"]]
    results = run_restricted(drop_privileges, learned, *reads, *writes, *writes_into_directory)
    learned.folder.chmod(0o755)
    assert [status for status, _ in results] == [0] * 5 + [2] * 5, results
    assert all("is read-only, so nothing was changed" in output for _, output in results[5:8])
    assert all("Permission denied" in output for _, output in results[8:])
    assert {file.name: file.read_bytes() for file in learned.folder.iterdir()} == {"ontolore.sqlite": before}


def test_read_only_reader_sees_new_commits(learned, monkeypatch):
    reader = Lore(learned.folder)
    for tier in (1, 2):
        learned.tag("films", tier=tier)
        learned.close()
        with monkeypatch.context() as patch:
            patch.setattr(os, "access", lambda *_: False)
            assert {task.name: task.tags.get("tier") for task in reader.tasks()}["films"] == tier


def test_full_disk_leaves_files_unchanged(learned, write, get_scores, tmp_path):
    before = get_scores(learned)
    graph_path = write("graph.ttl", "# an earlier export")
    results = run_restricted(
        lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        learned,
        ["tasks"],
        ["query", "ASK {}"],
        ["tag", "films", "a=1"],
        ["export", graph_path, "--force"],
        ["export", tmp_path / "all.zip"],
        ["import", write("facts.ttl", "<x:a> <x:b> <x:c> ."), "--kb", tmp_path / "new"],
    )
    assert [status for status, _ in results] == [0, 0, 2, 2, 2, 2], results
    assert "disk full" in results[2][1]
    assert "File too large, so it was not written" in results[3][1]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["facts.ttl", "graph.ttl", "kb"]
    assert graph_path.read_text() == "# an earlier export"
    assert get_scores(learned) == before


def test_learn_rolls_back_on_full_database(learned, sample, get_scores, execute_sql):
    before = get_scores(learned)
    execute_sql(learned, "VACUUM")
    with learned._kb.database.begin_read() as connection:
        connection.execute("PRAGMA max_page_count = 1")  # SQLite raises this to the current page count
    with pytest.raises(StoreError, match=r"is full.*Free some space"):
        learned.learn("flashlights", *sample["flashlights"])
    assert get_scores(learned) == before
    assert learned.check()
    learned.close()
    assert learned.learn("flashlights", *sample["flashlights"]).trained


def test_forget_defers_erasure_on_full_disk(lore, monkeypatch):
    def is_text_on_disk():
        return any(b"zyxquorble" in file.read_bytes() for file in lore.folder.rglob("*") if file.is_file())

    def fail_vacuum(_):
        raise StoreError from sqlite3.OperationalError("database or disk is full")

    lore.learn("notes", ["good zyxquorble", "bad"], ["up", "down"])
    with monkeypatch.context() as patch, pytest.raises(StoreError, match=r"is committed.*disk is full.*Run refresh"):
        patch.setattr(Database, "vacuum_file", fail_vacuum)
        lore.forget("notes")
    assert lore.tasks() == []
    assert is_text_on_disk()
    with pytest.raises(ValueError, match="no task notes"):
        lore.forget("notes")
    assert not is_text_on_disk()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_cli_reports_full_stdout(learned):
    with Path("/dev/full").open("w") as full_device:
        arguments = [sys.executable, "-P", "-m", "ontolore", "tasks", "--kb", learned.folder]
        process = subprocess.run(arguments, stdout=full_device, stderr=subprocess.PIPE, text=True)
    assert (process.returncode, process.stderr) == (2, "No space left on device. What was committed is kept.\n")
