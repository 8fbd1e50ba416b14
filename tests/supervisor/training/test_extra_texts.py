"""Texts given to `teach` belong to their tasks. The fixture of release 0.3.0 has some, so this also migrates them."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from ontolore import Lore
from ontolore.kb.migrations import FORMAT, get_format
from ontolore.supervisor.teachers.planning import TeacherPlanner

NEW_TEXTS = ["the zyxquorble whistles", "the plimwadget leaks"]


@pytest.fixture
def released_lore(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / "release-0.3.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with Lore(tmp_path / "kb") as lore:
        yield lore


@pytest.fixture
def no_training(monkeypatch):
    """Make `teach` keep the teachers that the tasks have."""
    monkeypatch.setattr(TeacherPlanner, "get_skip_reason", lambda *_: "not trained in this test")


def get_texts(lore):
    with lore._kb.begin_read() as store:
        return set(store.get_extra_texts("kettles").values())


def get_scores(lore):
    with lore._kb.begin_read() as store:
        return store.get_extra_scores(store.get_assignment("kettles", "teacher").model, "kettles")


def connect_database(lore):
    return closing(sqlite3.connect(lore.folder / "ontolore.sqlite", isolation_level=None))


def is_in_any_file(lore, text):
    return any(text.encode() in path.read_bytes() for path in lore.folder.rglob("*") if path.is_file())


def test_migration_keeps_extra_texts_and_scores(released_lore, tmp_path):
    with connect_database(released_lore) as connection:
        expected = dict(connection.execute("SELECT text, scores FROM extra_labels"))
    assert expected
    assert get_scores(released_lore) == expected
    assert released_lore.tag("kettles", tier=1).retrained == []
    with Lore(tmp_path / "restored") as restored:
        restored.import_(tmp_path / "backup.zip")
        for lore in (released_lore, restored):
            with connect_database(lore) as connection:
                assert get_format(connection) == FORMAT
            assert get_scores(lore) == expected
            assert lore.check()


@pytest.mark.usefixtures("no_training")
def test_teach_keeps_extra_texts_until_forgotten(released_lore):
    expected = get_texts(released_lore) | {*NEW_TEXTS}
    released_lore.teach("kettles", unlabelled=NEW_TEXTS)
    assert get_scores(released_lore).keys() == expected
    released_lore.forget("kettles", NEW_TEXTS[:1])  # this also withdraws the teacher
    assert not released_lore.query("ASK { task:kettles lore:servedBy/a lore:Teacher }")
    assert get_texts(released_lore) == expected - {NEW_TEXTS[0]}
    assert [is_in_any_file(released_lore, text) for text in NEW_TEXTS] == [False, True]
    released_lore.forget("kettles", NEW_TEXTS[1:])  # with no teacher
    assert not is_in_any_file(released_lore, NEW_TEXTS[1])


@pytest.mark.usefixtures("no_training")
def test_forget_task_erases_extra_texts_with_their_last_task(lore):
    for name in ("kettles", "pans"):
        lore.learn(name, ["good", "bad"], ["positive", "negative"])
    assert "They are stored" in str(lore.teach(unlabelled=NEW_TEXTS))
    lore.forget("pans")
    assert [task.unlabelled for task in lore.tasks()] == [2]
    assert lore.forget("kettles").removed.unlabelled == 2
    assert not is_in_any_file(lore, NEW_TEXTS[0])


@pytest.mark.usefixtures("no_training")
def test_teach_recomputes_corrupt_soft_labels(released_lore):
    released_lore.tag("kettles", tier=1)
    texts = get_texts(released_lore)
    with connect_database(released_lore) as connection:
        connection.execute("UPDATE extra_scores SET scores = zeroblob(length(scores))")
    assert "soft labels" in released_lore.check().damage[0]
    released_lore.teach("kettles")
    assert released_lore.check()
    assert get_scores(released_lore).keys() == texts
    assert all(map(any, get_scores(released_lore).values()))
