"""A changed or missing row is found by `check`, and never grants a source."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore import Lore
from ontolore.errors import DamagedError, StoreError
from ontolore.kb.checksums import COVERAGE, Checksums, create_triggers, register_crc32
from ontolore.kb.migrations import FORMAT, get_format_columns, migrate_database

TEXTS = ["good", "very good", "bad", "very bad"]
LABELS = ["positive", "positive", "negative", "negative"]
RULE = 'CONSTRUCT { ?s lore:forbiddenFor ?t } WHERE { ?s tag:sector "media" . ?t a lore:Task }'


@pytest.fixture(scope="module")
def restricted_directory(learned_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("restricted")
    shutil.copytree(learned_directory, directory / "kb", ignore=shutil.ignore_patterns("*-wal", "*-shm"))
    (directory / "facts.ttl").write_text("task:backpacks lore:forbiddenFor task:kettles .")
    with Lore(directory / "kb") as lore:
        lore.rules.add(RULE, name="no-media")
        lore.import_(directory / "facts.ttl")
    return lore.folder


@pytest.fixture
def restricted(restricted_directory, lore):
    shutil.copytree(restricted_directory, lore.folder)
    return lore


@pytest.mark.parametrize(
    ("table", "statement"),
    [
        ("rules", "UPDATE rules SET record = replace(record, 'media\\\"', 'medib\\\"')"),
        ("rules", "DELETE FROM rules WHERE name = 'no-media'"),
        ("rules", "DELETE FROM checksums WHERE key = 'no-media'"),
        ("documents", "DELETE FROM documents WHERE kind = 'facts'"),
        ("documents", "UPDATE documents SET kind = 'names' WHERE kind = 'facts'"),
        ("tasks", "UPDATE tasks SET record = replace(record, 'media', 'medib')"),
        ("tasks", "UPDATE tasks SET summary = zeroblob(2048) WHERE name = 'films'"),
        ("decisions", 'UPDATE decisions SET record = replace(record, \'"granted": [\', \'"granted": ["films", \')'),
        ("decisions", "DELETE FROM decisions WHERE task = 'kettles'"),
        ("serving", "DELETE FROM serving WHERE task = 'kettles'"),
        ("settings", "DELETE FROM settings WHERE key = 'commit'"),
    ],
)
def test_refresh_rejects_corrupt_policy_row(restricted, execute_sql, table, statement):
    execute_sql(restricted, statement)
    with pytest.raises(DamagedError, match=f"table {table}"):
        restricted.refresh("kettles")
    assert f"table {table}" in restricted.check().damage[0]


@pytest.mark.parametrize(
    ("table", "assignment"),
    [
        ("votes", "strength_for = strength_for + 1"),
        ("mentions", "documents = documents + 1"),
        ("mined", "polarities = '[]'"),
        ("documents", "key = 'other' WHERE kind = 'task' AND key = 'films'"),
        ("words", "record = '{}'"),
        ("models", "record = replace(record, '\"films\", ', '')"),
    ],
)
def test_check_finds_well_formed_corruption(restricted, execute_sql, table, assignment):
    execute_sql(restricted, f"UPDATE {table} SET {assignment}")
    assert f"table {table}" in restricted.check().damage[0]


def test_check_finds_swapped_labels_after_restore(lore, execute_sql, tmp_path):
    lore.learn("notes", TEXTS, LABELS)
    execute_sql(lore, "UPDATE examples SET label = iif(label = 'positive', 'negative', 'positive')")
    with pytest.raises(StoreError, match="The examples of notes are damaged"):
        lore.learn("notes", ["fine"], ["positive"])
    lore.export(tmp_path / "rescue.zip")
    with Lore(tmp_path / "restored") as restored:
        assert "The examples of notes are damaged" in restored.import_(tmp_path / "rescue.zip").warnings[0]
        restored.forget("notes")
        restored.learn("notes", TEXTS, LABELS)
        assert restored.check()


def test_coverage_includes_every_column():
    tables = get_format_columns(FORMAT)
    assert tables.keys() - COVERAGE.keys() == {"weights", "checksums"}
    uncovered = {
        (table, column)
        for table, coverage in COVERAGE.items()
        for column in tables[table]
        if column not in (*coverage.columns, coverage.key_column)
    }
    assert uncovered == {("mined", "counts")}


STATEMENTS = [
    "INSERT OR REPLACE INTO examples VALUES (:task, :digest, 'label', :text)",
    "INSERT OR IGNORE INTO examples VALUES (:task, :digest, NULL, :text)",
    "UPDATE examples SET text = :text WHERE task = :task",
    "DELETE FROM examples WHERE digest = :digest",
    "DELETE FROM tasks WHERE name = :task",
]
PARAMETERS = st.fixed_dictionaries(
    {
        "task": st.sampled_from("ab"),
        "digest": st.sampled_from([b"\0", b"\xff"]),
        "text": st.none() | st.text(max_size=4),
    }
)


@given(st.lists(st.tuples(st.sampled_from(STATEMENTS), PARAMETERS), max_size=12))
def test_triggers_maintain_checksums(operations):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("PRAGMA foreign_keys = ON; PRAGMA recursive_triggers = ON")
        register_crc32(connection)
        migrate_database(connection, 0)
        create_triggers(connection)
        for statement, parameters in operations:
            connection.execute("INSERT OR IGNORE INTO tasks VALUES (:task, '{}', x'')", parameters)
            connection.execute(statement, parameters)
        for table in ("tasks", "examples"):
            assert list(Checksums(connection).find_corrupt_keys(table)) == []
            assert Checksums(connection).is_intact(table)
