import base64
import hashlib
import json
import os
import sqlite3
import sys
import zlib
from contextlib import closing
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from ontolore import Lore
from ontolore.errors import DamagedError, InputError, StoreError
from ontolore.kb import archive, integrity
from ontolore.kb.migrations import list_tables


@pytest.fixture(scope="module")
def backup_path(learned_directory, tmp_path_factory):
    path = tmp_path_factory.mktemp("backup") / "backup.zip"
    with Lore(learned_directory) as lore:
        lore.export(path)
    return path


@pytest.fixture
def destination(tmp_path):
    with Lore(tmp_path / "another" / "machine") as lore:
        yield lore


def read_rows(lore):
    with closing(sqlite3.connect(lore.folder / "ontolore.sqlite")) as connection:
        tables = {table: connection.execute(f"SELECT * FROM {table}").fetchall() for table in list_tables(connection)}
    tables["checksums"] = [row for row in tables["checksums"] if row[0] not in ("settings", "commits")]
    del tables["commits"]  # restoring is a commit
    return tables | {"settings": [row for row in tables["settings"] if row[0] not in ("stamp", "commit", "erase")]}


def read_members(path):
    with ZipFile(path) as zip_file:
        return {name: zip_file.read(name) for name in zip_file.namelist()}


def write_zip(path, contents, *, update_checksums=False):
    """Write `contents` as an archive. With `update_checksums`, its manifest matches them."""
    if update_checksums:
        manifest = json.loads(contents["ontolore.json"])
        manifest["sha256"] = {
            name: hashlib.sha256(contents[f"{name}.jsonl"]).hexdigest() for name in manifest["sha256"]
        }
        contents = contents | {"ontolore.json": json.dumps(manifest)}
    with ZipFile(path, "w", ZIP_DEFLATED) as zip_file:
        for name, content in contents.items():
            zip_file.writestr(name, content)
    return path


def test_import_restores_all_rows(learned, destination, get_scores, sample, write, no_media, tmp_path):
    learned.import_(write("loud.ttl", "term:loud lore:blockedFor task:kettles . [] a <x:Anonymous> ."))
    learned.rules.add(no_media, name="no-media")
    learned.export(tmp_path / "all.bak", format="zip")
    assert destination.import_(tmp_path / "all.bak", dry_run=True).dry_run
    assert not destination.folder.parent.exists()
    assert destination.import_(tmp_path / "all.bak").summary == "Restored 5 tasks from all.bak."
    assert read_rows(destination) == read_rows(learned)
    for lore in (learned, destination):
        lore.learn("flashlights", *sample["flashlights"], tags={"sector": "hardware"})
    assert get_scores(destination) == get_scores(learned)
    assert destination.query("ASK { task:films lore:forbiddenFor task:flashlights . [] a <x:Anonymous> }")
    assert destination.check()


def test_export_ignores_concurrent_commit(learned, destination, monkeypatch, tmp_path):
    before = read_rows(learned)
    get_row_filter = archive._get_row_filter

    def commit_before_examples(table):
        if table == "examples":
            Lore(learned.folder).tag("films", note="meanwhile")
        return get_row_filter(table)

    with monkeypatch.context() as patch:
        patch.setattr(archive, "_get_row_filter", commit_before_examples)
        learned.export(tmp_path / "all.zip")
    destination.import_(tmp_path / "all.zip")
    assert read_rows(destination) == before != read_rows(learned)


def test_export_omits_forgotten_texts(lore, monkeypatch, tmp_path):
    lore.learn("notes", ["good zyxquorble", "good", "bad"], ["up", "up", "down"])
    monkeypatch.setattr(lore._kb, "_finish_erasing", lambda: None)
    lore.forget("notes", ["good zyxquorble"])
    assert "may still hold" in str(lore.check())
    lore.export(tmp_path / "all.zip")
    lines = [
        line
        for name, data in read_members(tmp_path / "all.zip").items()
        if ".jsonl" in name
        for line in data.splitlines()
    ]
    blobs = [base64.b64decode(cell[0]) for line in lines for cell in json.loads(line) if isinstance(cell, list)]
    documents = [zlib.decompress(blob) for blob in blobs if blob.startswith(b"x^")]
    assert documents
    assert not any(b"zyxquorble" in data for data in (*lines, *blobs, *documents))


def test_import_requires_empty_knowledge_base(backup_path, lore, learned_directory, get_scores, write):
    lore.import_(write("mine.ttl", "<x:a> <x:b> <x:c> ."))
    with pytest.raises(InputError, match="already holds a knowledge base"):
        lore.import_(backup_path)
    with pytest.raises(InputError, match="no --replace"):
        lore.import_(backup_path, replace=True)
    assert lore.query("ASK { <x:a> ?p ?o }")
    lore.retract(write("mine.ttl", "<x:a> <x:b> <x:c> ."))
    lore.import_(backup_path)
    with Lore(learned_directory) as original:
        assert get_scores(lore) == get_scores(original)


def test_export_keeps_existing_file_on_error(learned, backup_path, execute_sql, write):
    photos_path = write("photos.zip", "mine")
    with pytest.raises(InputError, match="something other than an earlier backup"):
        learned.export(photos_path)
    assert photos_path.read_text() == "mine"
    photos_path.write_bytes(backup_path.read_bytes())
    photos_path.chmod(0o600)
    learned.export(photos_path)
    exported_bytes = photos_path.read_bytes()
    assert photos_path.stat().st_mode & 0o777 == 0o600
    execute_sql(learned, "UPDATE decisions SET record = '{'")
    with pytest.raises(DamagedError, match="nothing was written"):
        learned.export(photos_path)
    assert photos_path.read_bytes() == exported_bytes


@pytest.mark.parametrize("statement", ["UPDATE weights SET data = x'00'", "UPDATE examples SET text = 'lost'"])
def test_export_warns_of_repairable_corruption(learned, backup_path, execute_sql, run_command, tmp_path, statement):
    nightly_path = tmp_path / "nightly.zip"
    nightly_path.write_bytes(backup_path.read_bytes())
    execute_sql(learned, statement)
    with pytest.raises(StoreError, match="was not replaced"):
        learned.export(nightly_path)
    assert nightly_path.read_bytes() == backup_path.read_bytes()
    status, output = run_command("export", tmp_path / "rescue.zip", "--kb", learned.folder)
    assert status == 0
    assert "rescue.zip holds damage" in output


def test_import_rejects_corrupt_destination(learned, backup_path):
    learned.close()
    os.truncate(learned.folder / "ontolore.sqlite", 10_000)
    with pytest.raises(InputError, match=r"damaged knowledge base\. Restore into a new directory"):
        learned.import_(backup_path)


def test_export_writes_archive_to_stdout(learned, destination, run_command, monkeypatch, tmp_path):
    with (tmp_path / "all.zip").open("w") as output, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", output)
        assert run_command("export", "--all", f"/dev/fd/{output.fileno()}", "--kb", learned.folder) == (0, "")
    assert destination.import_(tmp_path / "all.zip", dry_run=True).summary == "Restored 5 tasks from all.zip."


def encode_row(*cells):
    values = [[base64.b64encode(cell).decode()] if isinstance(cell, bytes) else cell for cell in cells]
    return json.dumps(values).encode() + b"\n"


SERVICE_RULE = {"name": "calls", "text": "CONSTRUCT { ?s ?p ?o } WHERE { SERVICE <x:nowhere> { ?s ?p ?o } }"}


@pytest.mark.parametrize(
    ("member", "modify", "update_checksums", "message"),
    [
        (
            "examples.jsonl",
            lambda data: data.replace(b"positive", b"negative", 1),
            False,
            "examples.jsonl has been changed",
        ),
        ("ontolore.json", lambda data: data.replace(b'"format": ', b'"format": 9'), False, r"format 9\d.*Upgrade"),
        ("ontolore.json", lambda _: b"[]", False, "not an archive of a knowledge base"),
        ("../outside", lambda _: b"x", False, "also holds '../outside'"),
        ("settings.jsonl", lambda data: data + encode_row("stamp", "../.."), True, "only a commit may"),
        ("examples.jsonl", lambda data: data + encode_row("nobody", b"1", "a", "b"), True, "violates the schema"),
        ("examples.jsonl", lambda data: data + b"[" * 100_000, True, "truncated or altered"),
        (
            "rules.jsonl",
            lambda data: data + encode_row("calls", json.dumps(SERVICE_RULE)),
            True,
            "SERVICE",
        ),
        (
            "documents.jsonl",
            lambda data: data + encode_row("facts", "x", zlib.compress(bytes(4 << 20))),
            True,
            "table documents",
        ),
        (
            "documents.jsonl",
            lambda data: data + encode_row("facts", "x", zlib.compress(b"} junk .\n")),
            True,
            "not N-Triples",
        ),
    ],
)
def test_import_rejects_altered_archive(
    backup_path, destination, tmp_path, monkeypatch, member, modify, update_checksums, message
):
    monkeypatch.setattr(integrity, "_ALWAYS_ALLOWED_BYTES", 0)
    contents = read_members(backup_path)
    altered_path = write_zip(
        tmp_path / "altered.zip", contents | {member: modify(contents.get(member))}, update_checksums=update_checksums
    )
    with pytest.raises(InputError, match=message):
        destination.import_(altered_path)
    assert list(tmp_path.iterdir()) == [altered_path]


def test_import_limits_compression_ratio(lore, destination, tmp_path):
    lore.learn("苦情" * 50, ["good", "bad"], ["très bien", "👍"], tags={"clé": 'a\\b "c"'})
    with lore._kb.begin_write() as store:
        store.put_setting("padding", "a" * (30 << 20))
        store.commit(())
    lore.export(tmp_path / "all.zip")
    assert destination.import_(tmp_path / "all.zip", dry_run=True).warnings == []
    with pytest.raises(InputError, match="would unpack to over 300 times"):
        destination.import_(write_zip(tmp_path / "bomb.zip", read_members(tmp_path / "all.zip")))


@pytest.mark.parametrize("fraction", [0, 0.3, 0.9])
def test_import_rejects_corrupt_zip(backup_path, destination, tmp_path, fraction):
    data = backup_path.read_bytes()
    corrupt_path = tmp_path / "broken.zip"
    offset = int(fraction * len(data))
    for content in (data[:offset], data[:offset] + bytes([data[offset] ^ 16]) + data[offset + 1 :]):
        corrupt_path.write_bytes(content)
        with pytest.raises(InputError, match="truncated or altered"):
            destination.import_(corrupt_path)
    assert list(tmp_path.iterdir()) == [corrupt_path]


def test_export_command_reports_content(learned, run_command, tmp_path):
    assert "graph only" in run_command("export", tmp_path / "graph.ttl", "--kb", learned.folder)[1]
    assert run_command("export", "--all", tmp_path / "all", "--kb", learned.folder) == (
        0,
        f"Wrote {tmp_path / 'all'}.\n",
    )
    assert run_command("import", tmp_path / "all", "--kb", tmp_path / "new") == (0, "Restored 5 tasks from all.\n")
    for options in (["--all"], ["--all", "-"], ["x.zip", "--asserted"], ["x.zip", "--all", "--format", "turtle"]):
        assert run_command("export", *options, "--kb", learned.folder)[0] == 2
    assert run_command("export", os.devnull, "--format", "turtle", "--kb", learned.folder)[0] == 0
