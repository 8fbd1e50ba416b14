import pandas as pd
import pytest

from ontolore.corpus.reading import read_task_in_memory, read_tasks, read_text_rows, read_texts
from ontolore.errors import InputError


def create_frame(**columns):
    return pd.DataFrame({"task": ["a", "b"], "text": ["good", "bad"], "label": ["yes", "no"], **columns})


@pytest.fixture(params=["frame", "csv", "jsonl"])
def create_source(request, write):
    def create(**columns):
        frame = create_frame(**columns)
        if request.param == "csv":
            return write("all.csv", frame.to_csv(index=False))
        return write("all.jsonl", frame.to_json(orient="records", lines=True)) if request.param == "jsonl" else frame

    return create


@pytest.mark.parametrize("value", ["N/A", "none", "NULL", "nan", "-", "#N/A", "", None, float("nan")])
def test_read_tasks_never_tags_with_placeholder(create_source, value):
    options = {"task_column": "task", "tag_columns": ["owner", "pool"]}
    tasks = read_tasks(create_source(owner=["acme", "globex"], pool=[value, value]), **options)
    assert [task.tags for task in tasks] == [{"owner": "acme"}, {"owner": "globex"}]
    with pytest.raises(InputError, match=r"task b: the tag column owner .* names no owner"):
        read_tasks(create_source(owner=["acme", value], pool=["eu", "eu"]), **options)


def test_read_tasks_warns_of_placeholder_pool():
    (result,) = read_tasks(create_frame(pool=["NA", ""]), task="t", tag_columns=["pool"])
    assert result.warnings == ("the data frame: 'NA' in the column pool is a placeholder, and sets no pool.",)


@pytest.mark.parametrize(
    ("column", "values", "options"),
    [
        ("owner", ["acme", "globex"], {"task": "t"}),
        ("Owner", ["acme", "globex"], {"task_column": "task"}),
        ("owner", ["acme", "globex"], {"task_column": "owner"}),
        ("owner", ["acme", "globex"], {"task": "t", "tags": {"owner": "acme"}}),
        ("owner", ["acme", None], {"task": "t"}),
        ("owner", [{"id": 1}, {"id": 2}], {"task": "t"}),
        ("OWNER", ["globex", "globex"], {"task": "t", "tags": {"Owner": "acme"}}),
        ("owner", ["globex", "globex"], {"task": "t", "tags": {"owner": "public"}}),
        ("pool", ["eu", "us"], {"task": "t"}),
        ("Pool", ["eu", "eu"], {"task": "t", "tags": {"pool": "us"}}),
    ],
)
def test_read_tasks_rejects_unnamed_policy_column(create_source, column, values, options):
    source = create_source(**{column: values})
    with pytest.raises(InputError, match=f"--ignore-column {column}"):
        read_tasks(source, **options)
    for override in ({"ignore_columns": [column.lower(), "absent"]}, {"check_ownership": False}):
        tasks = read_tasks(source, **options, **override)
        assert [text for task in tasks for text in task.examples.texts] == ["good", "bad"]
        assert not any(task.tags for task in tasks)


@pytest.mark.parametrize(
    ("columns", "tags", "expected"),
    [
        ({"owner": ["acme", "acme "]}, None, {"owner": "acme"}),
        ({"owner": ["Acme", "ACME"]}, {"owner": "acme"}, {}),
        ({"owner": ["Caf\xe9", "Cafe\u0301"]}, None, {"owner": "Caf\xe9"}),
        ({"owner": [42, 42]}, {"owner": 42}, {}),
        ({"owner": ["N/A", None]}, {"owner": "acme"}, {}),
        ({"pool": ["eu", "eu"]}, None, {}),
    ],
)
def test_read_tasks_infers_only_single_owner(create_source, columns, tags, expected):
    (result,) = read_tasks(create_source(**columns), task="t", tags=tags)
    assert result.tags == expected
    assert len(result.warnings) == len(expected)


def test_read_tasks_accepts_owner_as_label_column():
    (result,) = read_tasks(create_frame(owner=["ann", "bob"]), task="t", label_column="owner")
    assert (result.examples.labels, result.tags) == (("ann", "bob"), {})


def test_read_tasks_skips_ignored_label_column():
    frame = create_frame(sentiment=["+", "0"])
    assert read_tasks(frame, task="t", ignore_columns="label")[0].examples.labels == ("+", "0")


def test_read_tasks_rejects_ignored_tag_column():
    with pytest.raises(InputError, match="both name owner"):
        read_tasks(create_frame(owner=["acme", "acme"]), task="t", tag_columns=["owner"], ignore_columns=["Owner"])


@pytest.mark.parametrize("labels", [None, ["yes", "no"]])
def test_read_task_in_memory_checks_owner_column(labels):
    with pytest.raises(InputError, match="ignore_columns"):
        read_task_in_memory("t", create_frame(owner=["acme", "globex"]), labels)
    assert read_task_in_memory("t", create_frame(owner=["acme", "acme"]), labels).tags == {"owner": "acme"}


def test_text_readers_check_owner_column(write):
    path = write("a.csv", "text,owner\ngood,globex\n")
    for read in (read_texts, read_text_rows):
        with pytest.raises(InputError, match="contradicts the tag owner=acme"):
            read(path, tags={"owner": "acme"})
    assert read_text_rows(path).tags == {"owner": "globex"}
