import csv
import io
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ontolore.corpus.examples import Examples
from ontolore.corpus.labels import validate_labels
from ontolore.corpus.readers.formats import open_table
from ontolore.corpus.reading import TaskFile, read_tasks, select_text_column
from ontolore.errors import InputError


@pytest.fixture
def write_input(tmp_path):
    def write_input(content, name="tickets.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return write_input


@pytest.mark.parametrize(
    "content",
    [
        "text,label\ngood,yes",
        "Sentiment ,id,REVIEW\nyes,1,good",
        "content,class\ngood,yes",
        "message,category\ngood,yes",
        "sentence,polarity\ngood,yes",
        "Review Text,intent\ngood,yes",
        "term,label\ngood,yes",
        "word,review,label\nx,good,yes",
        "text,category,label\ngood,toys,yes",
    ],
)
def test_read_tasks_finds_conventional_columns(write_input, content):
    assert read_tasks(write_input(content)) == [TaskFile("tickets", Examples(("good",), ("yes",)), {}, 0)]


def test_read_tasks_prefers_named_columns(write_input):
    path = write_input("text,label,Title,Stars\ngood,yes,Wow,5")
    [task] = read_tasks(path, task="t", text_column="title", label_column="STARS")
    assert (task.name, task.examples) == ("t", Examples(("Wow",), ("5",)))
    assert [select_text_column(open_table(path), name) for name in (None, "title")] == [0, 2]


def test_read_tasks_handles_missing_cells(write_input):
    [task] = read_tasks(write_input("text,label\nNone,NA\n  ,yes\nhm,\nwell,nan\n good ,yes \n"))
    assert task.examples == Examples(("None", "hm", "well", "good"), ("NA", None, None, "yes"))
    assert task.skipped == 1


def test_read_tasks_accepts_unlabelled_file(write_input):
    unlabelled = Examples(("good",), (None,))
    assert read_tasks(write_input("text\ngood"))[0].examples == unlabelled
    assert read_tasks(write_input("good", "lines.txt"))[0].examples == unlabelled
    assert read_tasks(write_input(",text\n0,good"))[0].examples == unlabelled
    assert read_tasks(write_input("text,owner\ngood,acme"), tag_columns=["owner"])[0].examples == unlabelled
    assert read_tasks(write_input("id,text\n1,good"), labelled=False)[0].examples == unlabelled


SHOP = {
    "category": ["toys", "tools", "toys ", "toys"],
    "Owner": ["acme", "globex", "acme", ""],
    "text": ["fun", "blunt", "dull", ""],
    "class": [1, 0, None, 1],
}


@pytest.mark.parametrize("source_type", ["file", pd.DataFrame, pl.DataFrame, pa.table])
def test_read_tasks_splits_by_task_column(write_input, source_type):
    source = write_input(pl.DataFrame(SHOP).write_csv()) if source_type == "file" else source_type(SHOP)
    label_type = "text" if source_type == "file" else "integer"
    assert read_tasks(source, task_column="category", tag_columns=["owner"]) == [
        TaskFile("toys", Examples(("fun", "dull"), ("1", None)), {"owner": "acme"}, 1, label_type),
        TaskFile("tools", Examples(("blunt",), ("0",)), {"owner": "globex"}, 0, label_type),
    ]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("id,body,queue\n1,a,b", {}, "no label column among id, body, queue. Name it with --label-column"),
        ("nr,avis\n1,a", {}, "no text column among nr, avis"),
        ("review,message,label\na,b,c", {}, "text column could be review or message"),
        ("text,class,intent\na,b,c", {}, "label column could be class or intent"),
        ("text,label,Label\na,b,c", {}, "could be label or Label"),
        ("text,stars,stars\na,1,2", {"label_column": "stars"}, "2 columns are named 'stars'"),
        ("text,stars\na,1", {"label_column": "star"}, "Did you mean stars"),
        ("text,label\na,b", {"label_column": "text"}, "both the texts and the labels"),
        ("text,label\n", {}, "has no texts"),
        ("text,shop\na,x\nb,", {"task_column": "shop"}, "'b' names no task"),
        ("text,shop\na,x", {"task_column": "shop", "task": "t"}, "not both"),
        ("text,owner\na,x\nb,y", {"tag_columns": ["owner"]}, "owner holds both 'x' and 'y'"),
        ("text,owner\na,x\nb,", {"tag_columns": ["owner"]}, "owner holds both 'x' and ''"),
        ('{"text": "a", "label": ["x", "y"]}', {}, "column label holds lists"),
    ],
)
def test_read_tasks_rejects_invalid_columns(write_input, content, options, message):
    with pytest.raises(InputError, match=message):
        read_tasks(write_input(content), **options)


def test_read_tasks_requires_name_for_unnamed_source(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"text,label\na,b")))
    for source in ("-", pd.DataFrame({"text": ["a"], "label": ["b"]})):
        with pytest.raises(InputError, match="Name the task with --task"):
            read_tasks(source)


def test_read_tasks_reads_all_shared_files(shared_data):
    paths = [*shared_data.rglob("*.csv"), *shared_data.glob("amazon20/*/*.txt")]
    assert paths
    for path in paths:
        with path.open(encoding="utf-8", newline="") as file:
            row_count = sum(1 for _ in (csv.reader(file) if path.suffix == ".csv" else file)) - 1
        [task] = read_tasks(path)
        validate_labels(task.examples, path.name)
        assert (task.name, len(task.examples.select_labelled())) == (path.stem, row_count)


def test_read_tasks_unescapes_formulas_in_predictions(write_input):
    rows = "'@united late again,bad,0.6,student,true\n'tis fine,good,0.9,student,true\n"
    (predicted,) = read_tasks(write_input(f"text,label,probability,model,evidence\n{rows}"), label_column="label")
    (other,) = read_tasks(write_input(f"text,label,a,b,c\n{rows}"))
    assert predicted.examples.texts == ("@united late again", "'tis fine")
    assert other.examples.texts[0] == "'@united late again"
