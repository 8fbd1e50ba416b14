import os
import re
import shlex

import pytest

from ontolore import Lore
from ontolore.errors import DamagedError, StoreError

ALL_TRIPLES_QUERY = "SELECT * { ?s ?p ?o } ORDER BY ?s ?p ?o"


def flip_bit(file, offset, *, keep_mtime=False):
    """Flip one bit. With `keep_mtime`, the modification time stays unchanged, as with a failing disk."""
    data = bytearray(file.read_bytes())
    before = file.stat()
    data[offset] ^= 0x10
    file.write_bytes(data)
    if keep_mtime:
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def get_snapshot(lore):
    with lore._kb.begin_read() as store:
        return lore._kb.get_snapshot(store)


def find_largest_index_file(lore, pattern):
    return max(get_snapshot(lore).glob(pattern), key=lambda file: file.stat().st_size)


@pytest.mark.parametrize("pattern", ["MANIFEST*", "*.sst", "SEAL"])
def test_query_rebuilds_corrupt_index(learned, pattern):
    before = learned.query(ALL_TRIPLES_QUERY).nodes
    for corrupt_file in (
        lambda file: os.truncate(file, file.stat().st_size // 2),
        lambda file: flip_bit(file, file.stat().st_size // 2, keep_mtime=True),
        lambda file: file.unlink(),
    ):
        corrupt_file(find_largest_index_file(learned, pattern))
        assert learned.query(ALL_TRIPLES_QUERY).nodes == before


def test_check_repairs_corrupt_index(learned):
    flip_bit(find_largest_index_file(learned, "*.sst"), 100, keep_mtime=True)
    report = learned.check()
    assert report
    assert "index was damaged" in str(report)
    assert learned.check().notes == []


def test_check_advice_repairs_corrupt_student(learned, execute_sql, get_scores, run_command):
    before = get_scores(learned)
    execute_sql(learned, "UPDATE weights SET data = substr(data, 2) WHERE model LIKE 'kettles:%'")
    status, output = run_command("check", "--kb", learned.folder)
    assert status == 1
    assert "The student of kettles is damaged" in output
    advised_arguments = shlex.split(re.search("Run (.*) to train", output)[1])
    assert run_command(*advised_arguments, "--kb", learned.folder)[0] == 0
    assert get_scores(Lore(learned.folder)) == before
    assert learned.check()


@pytest.mark.parametrize(
    ("statement", "part"),
    [
        ("UPDATE examples SET text = CAST(x'ff' AS TEXT) WHERE rowid = (SELECT max(rowid) FROM examples)", "texts"),
        ("UPDATE examples SET label = 'positivf' WHERE rowid = (SELECT max(rowid) FROM examples)", "examples"),
        ("UPDATE mined SET counts = substr(counts, 1, 500) WHERE task = 'headphones'", "counts"),
    ],
)
def test_check_reports_corrupt_task(learned, execute_sql, statement, part):
    execute_sql(learned, statement)
    assert learned.check().damage == [
        f"The {part} of headphones are damaged. Run forget headphones, and learn it again with its tags."
    ]
    if part == "counts":
        learned.forget("headphones")
        assert learned.check()


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE tasks SET record = replace(record, 'seed', 'sead')",
        "UPDATE models SET record = substr(record, 9)",
        "UPDATE documents SET triples = substr(triples, 1, 50) WHERE kind = 'schema'",
        "DELETE FROM models",
        "UPDATE settings SET value = '../..' WHERE key = 'stamp'",
        "DROP TABLE serving",
        "PRAGMA user_version = 0",
    ],
)
def test_check_reports_corrupt_database(learned, execute_sql, statement):
    execute_sql(learned, statement)
    with pytest.raises(DamagedError, match=r"is damaged.*Restore"):
        learned.learn("kettles", ["it whistles"], ["positive"], dry_run=True)
        learned.tasks()
        learned.query("ASK {}")
    report = learned.check()
    assert not report
    assert re.fullmatch(".* is damaged.*from a backup.", str(report))


def test_check_finds_changed_tag(learned, execute_sql):
    execute_sql(learned, "UPDATE tasks SET record = replace(record, 'media', 'medib')")
    assert "row films of the table tasks" in str(learned.check())


@pytest.mark.parametrize("size", [0, 60, 4096, 100_000])
def test_lore_rejects_truncated_database(learned, size):
    database_file = learned.folder / "ontolore.sqlite"
    os.truncate(database_file, size)
    for operation in (learned.tasks, lambda: learned.learn("new", ["good", "bad"], ["a", "b"])):
        with pytest.raises(StoreError, match="is damaged"):
            operation()
    assert not learned.check()
    assert database_file.stat().st_size == size


def test_commands_reject_newer_format(learned, execute_sql, run_command, write, no_media, tmp_path):
    def read_files():
        return {
            path: path.read_bytes()
            for path in tmp_path.rglob("*")
            if path.is_file() and path.name[-4:] not in ("-wal", "-shm")
        }

    data = write("kettles.csv", "text,label\ngood,a\nbad,b\n")
    facts = write("facts.ttl", "<x:a> <x:b> <x:c> .")
    rule = write("rule.rq", no_media)
    archive = tmp_path / "all.zip"
    learned.export(archive)
    execute_sql(learned, "PRAGMA user_version = 99")
    before = read_files()
    for command_line in [
        *(f"{name} {data}" for name in ("learn", "predict", "evaluate", "triage", "discover")),
        *(f"{name} {facts}" for name in ("import", "retract", "check", "export")),
        *(f"rules {name} {rule}" for name in ("add", "try", "test", "show", "remove")),
        *(f"{name} kettles" for name in ("why", "forget", "teach")),
        *("tasks", "refresh", "compact", "check", "rules list", "query 'ASK {}'", "tag kettles a=1", "serve --port 0"),
        *(f"import {archive}", f"export {archive}", f"suggest {data} --task kettles", "explain --task kettles good"),
        "export-model kettles",
    ]:
        status, output = run_command(*shlex.split(command_line), "--kb", learned.folder)
        assert status == 2, command_line
        assert "has format 99" in output, command_line
    assert read_files() == before
