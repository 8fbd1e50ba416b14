"""A command overwrites only its own earlier output, and never leaves a partial one."""

import shutil
from pathlib import Path

import pytest

from ontolore import Lore, load_model
from ontolore.errors import InputError
from ontolore.interfaces.cli import main
from ontolore.kb.rdf.io import read_rdf
from ontolore.supervisor.files import write_directory

TEXTS = ["good", "very good", "bad", "very bad"]
LABELS = ["positive", "positive", "negative", "negative"]


@pytest.fixture(scope="module")
def knowledge_bases(tmp_path_factory):
    """Two knowledge bases with the same task. Tests must not change them."""
    directory = tmp_path_factory.mktemp("overwriting")
    with Lore(directory / "first") as first, Lore(directory / "second") as second:
        for lore in (first, second):
            lore.learn("kettles", TEXTS, LABELS)
        yield first, second


def export_to_path(lore, path, **options):
    if path.suffix == ".ontolore":
        lore.export_model("kettles", path, **options)
    else:
        lore.export(path, **options)


@pytest.mark.parametrize("suffix", [".ttl", ".nt", ".jsonld", ".rdf", ".zip", ".ontolore"])
def test_export_replaces_only_own_output(knowledge_bases, tmp_path, suffix):
    first, second = knowledge_bases
    path = tmp_path / f"output{suffix}"
    path.write_text("# Written by hand.")
    with pytest.raises(InputError, match=r"holds something other than .*--force"):
        export_to_path(first, path)
    assert path.read_text() == "# Written by hand."
    export_to_path(first, path, force=True)
    export_to_path(first, path)
    content = path.read_bytes()
    with pytest.raises(InputError, match="this knowledge base"):
        export_to_path(second, path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("suffix", [".ttl", ".nt", ".jsonld", ".rdf"])
def test_export_marker_adds_no_triple_and_detects_edit(knowledge_bases, tmp_path, suffix):
    lore, _ = knowledge_bases
    path = tmp_path / f"graph{suffix}"
    lore.export(path, ontology=True)
    (tmp_path / "plain.ttl").write_text(lore.export(ontology=True), "utf-8")
    assert set(read_rdf(path)) == set(read_rdf(tmp_path / "plain.ttl"))
    path.write_bytes(path.read_bytes().replace(b"ended at", b"ended on"))
    with pytest.raises(InputError, match="unedited"):
        lore.export(path, ontology=True)


def test_export_replaces_output_of_ancestor_commit_only(knowledge_bases, lore, tmp_path):
    original, _ = knowledge_bases
    original.close()
    shutil.copytree(original.folder, lore.folder)
    paths = [tmp_path / "backup.zip", tmp_path / "graph.ttl", tmp_path / "kettles.ontolore"]
    for path in paths:
        export_to_path(original, path)
    lore.learn("kettles", ["so so"], ["neutral"])
    for path in paths:
        export_to_path(lore, path)
        with pytest.raises(InputError, match="--force"):
            export_to_path(original, path)
    assert len(load_model(paths[-1]).classes) == 3


@pytest.mark.parametrize("arguments", [["export", "output.ttl"], ["export-model", "kettles", "output.ttl"]])
def test_export_commands_take_force(knowledge_bases, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    Path("output.ttl").write_text("mine")
    for options, expected_status in (([], 2), (["--force"], 0)):
        with pytest.raises(SystemExit) as exit_info:
            main([*arguments, *options, "--kb", str(knowledge_bases[0].folder)])
        assert exit_info.value.code == expected_status
        assert (Path("output.ttl").read_bytes() == b"mine") == bool(expected_status)


@pytest.mark.parametrize("failing_move", [0, 1, 2, 3, None])
def test_write_directory_keeps_old_files_unless_all_new_ones_arrive(tmp_path, monkeypatch, failing_move):
    target = tmp_path / "teacher"
    target.mkdir()
    old_files = {"weights": "old", "obsolete": "old", "notes": "mine"}
    for name, content in old_files.items():
        (target / name).write_text(content)
    move_numbers = iter(range(100))
    replace_path = Path.replace

    def replace_or_fail(source, destination):
        if next(move_numbers) == failing_move:
            raise OSError(28, "No space left on device")
        return replace_path(source, destination)

    def write_teacher():
        with write_directory(target, ["obsolete"]) as directory:
            for name in ("weights", "config"):
                (directory / name).write_text("new")

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    if failing_move is None:
        write_teacher()
        expected = {"weights": "new", "config": "new", "notes": "mine"}
    else:
        with pytest.raises(InputError, match="No space left"):
            write_teacher()
        expected = old_files
    assert {file.name: file.read_text() for file in target.iterdir()} == expected
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.parametrize("name", ["ontolore.sqlite", "ontolore.sqlite-wal"])
def test_export_never_replaces_database(lore, name):
    lore.learn("kettles", TEXTS, LABELS)
    with pytest.raises(InputError, match="a file of the knowledge base itself"):
        lore.export(lore.folder / name, format="zip", force=True)
    with pytest.raises(InputError, match="a file of the knowledge base itself"):
        lore.export_model("kettles", lore.folder / name, force=True)
    assert lore.check()
