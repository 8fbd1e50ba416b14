import json
from functools import partial

import pandas as pd
import pytest
from fastapi.testclient import TestClient

from ontolore import LoreClassifier
from ontolore.errors import InputError
from ontolore.interfaces.http.app import create_app
from ontolore.supervisor.server_lore import ServerLore

ROWS = ["Zepsuł się,bad", "Działa świetnie,good", "Znów się zepsuł,bad", "Świetnie grzeje,good"]
TABLE = "\n".join(["text,sentiment", *ROWS])


def test_learn_grants_nothing_through_placeholder_pool(run_command, write):
    rows = [f"{owner}_tickets,{owner},N/A,{row}" for owner in ("acme", "globex") for row in ROWS]
    path = write("all.csv", "\n".join(["task,owner,pool,text,label", *rows]))
    assert "--ignore-column owner" in run_command("learn", path, "--task-column", "task", status=2).err
    options = ["--task-column", "task", "--tag-column", "owner", "--tag-column", "pool", "--json"]
    results = json.loads(run_command("learn", path, *options).out)["tasks"]
    assert [result["granted"] for result in results] == [[], []]
    assert results[0]["refused"] == {"globex_tickets": "forbidden by owners-kept-apart"}


def test_learn_keeps_single_owner_files_apart(lore, write):
    paths = [write(f"{owner}.csv", TABLE.replace("\n", f"\n{owner},").replace("text", "owner,text")) for owner in "ab"]
    assert [result.refused for result in lore.learn_from(*paths)] == [
        {"b": "forbidden by owners-kept-apart"},
        {"a": "forbidden by owners-kept-apart"},
    ]
    with pytest.raises(InputError, match="would both be the task joined"):
        lore.learn_from(*paths, task="joined")
    with pytest.raises(InputError, match="contradicts the tag owner=a"):
        lore.teach("a", unlabelled=paths[1])


def test_ignore_column_accepts_assignee(run_command, write, lore):
    path = write("tickets.csv", "\n".join(["Owner,text,label", *(f"agent {row[0]},{row}" for row in ROWS)]))
    for command in (["learn"], ["triage"], ["suggest", "--task", "tickets"], ["discover"]):
        arguments = [*command, path, "--tag", "owner=acme"]
        assert "--ignore-column Owner" in run_command(*arguments, status=2).err
        run_command(*arguments, "--ignore-column", "owner")
    assert "tickets  4" in run_command("evaluate", path).out
    with pytest.raises(InputError, match="ignore_columns"):
        lore.learn("tickets", pd.read_csv(path), tags={"owner": "acme"})
    assert lore.learn("tickets", pd.read_csv(path), tags={"owner": "acme"}, ignore_columns=["Owner"]).rows["known"] == 4
    assert [task.tags for task in lore.tasks()] == [{"owner": "acme"}]


def test_suggest_hint_keeps_tags(run_command, write):
    output = run_command("suggest", write("a.csv", TABLE), "--task", "a b", "--tag", "owner=acme", "--out", "todo.csv")
    assert "learn with --task 'a b' --tag owner=acme." in output.err


def test_evaluate_and_learn_skip_predicted_labels(run_command, write, lore):
    assert "text from “text”, label from “sentiment”" in run_command("learn", write("pl.csv", TABLE)).out
    inverted = write("inverted.csv", "text,sentiment\nZepsuł się,good\nDziała świetnie,bad\n")
    output = write("out.csv", run_command("predict", inverted).out)
    (evaluation,) = json.loads(run_command("evaluate", output, "--task", "pl", "--json").out)
    assert (evaluation["accuracy"], evaluation["columns"]) == (0, {"text": "text", "label": "sentiment"})
    assert "label from “label”" in run_command("evaluate", output, "--task", "pl", "--label-column", "label").out
    assert lore.evaluate("pl", pd.read_csv(output)).accuracy == 0
    assert lore.learn_from(output, task="pl", dry_run=True).get_single_result().rows["corrected"] == 2

    output = write("out.csv", run_command("predict", write("new.txt", "Zepsuł się\nDziała świetnie")).out)
    for command in ("learn", "evaluate"):
        assert "output of predict" in run_command(command, output, "--task", "pl", status=2).err
    frame = lore.predict("pl", ["Zepsuł się"]).to_pandas().assign(text=["Zepsuł się"])
    with pytest.raises(InputError, match="output of predict"):
        lore.learn("pl", frame)


def test_encoding_option_reaches_every_command(run_command, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "pl.csv").write_bytes(TABLE.encode("cp1250"))
    (tmp_path / "data" / "stopwords.txt").write_bytes("się".encode("cp1250"))
    (tmp_path / "words.csv").write_bytes("term,label\nzepsuł,bad\nświetnie,good".encode("cp1250"))
    (tmp_path / "old.txt").write_bytes("Znów się zepsuł".encode("cp1250"))
    commands = [
        (["learn", "data/pl.csv"], "pl: 4 examples"),
        (["predict", "data/pl.csv"], "Zepsuł się,bad,bad"),
        (["evaluate", "data/pl.csv"], "100.0"),
        (["triage", "data/pl.csv"], "Verdict"),
        (["suggest", "data/pl.csv", "--task", "new"], "Zepsuł się"),
        (["discover", "data/pl.csv"], "4 "),
        (["import", "words.csv"], "2 terms added"),
        (["forget", "pl", "--texts", "old.txt"], "1 example"),
        (["experiment", "data", "--learner", "nb-t", "--folds", "2"], "nb-t"),
    ]
    for arguments, expected in commands:
        assert "--encoding" in run_command(*arguments, status=2).err
        assert expected in run_command(*arguments, "--encoding", "cp1250").out
    error = run_command("teach", "--unlabelled", "old.txt", "--encoding", "ascii", status=2).err
    assert "line 1: the file is not ASCII" in error


def test_http_routes_validate_files_and_tags(lore):
    lore.learn("a", ["good", "bad"], ["yes", "no"])
    with TestClient(create_app(ServerLore(lore.folder), ["labelling", "predict", "updates"])) as client:
        content = "text,Owner\nZepsuł się,ann\nDziała,bob".encode("cp1250")
        path = "/api/texts?format=csv"
        assert "line 2: the file is not UTF-8" in client.post(path, content=content).json()["error"]
        assert "--ignore-column" in client.post(f"{path}&encoding=cp1250", content=content).json()["error"]
        response = client.post(f"{path}&encoding=cp1250&ignore_column=owner", content=content)
        assert response.json() == ["Zepsuł się", "Działa"]
        bodies = {"triage": {}, "predict": {}, "suggest": {"task": "b"}, "correct": {"task": "a", "labels": ["yes"]}}
        for route, body in bodies.items():
            response = client.post(f"/api/{route}", json={"texts": ["good"], "tags": {"pool": "N/A"}, **body})
            assert response.status_code == 422
            assert "is a placeholder" in response.json()["error"]


def create_frame(owners):
    return pd.DataFrame([row.split(",") for row in ROWS], columns=["text", "label"]).assign(Owner=owners)


@pytest.mark.parametrize("method", ["triage", "suggest", "discover", "fit"])
def test_owner_column_of_frame_is_checked(lore, method):
    tags = {"owner": "acme"}
    lore.learn("tickets", create_frame("acme"))
    call_method = {
        "triage": partial(lore.triage, tags=tags),
        "suggest": partial(lore.suggest, "new", tags=tags),
        "discover": partial(lore.discover, tags=tags),
        "fit": lambda frame, **options: LoreClassifier(lore, tags=tags, **options).fit(frame, frame["label"]),
    }[method]
    with pytest.raises(InputError, match="contradicts the tag owner=acme"):
        call_method(create_frame("globex"))
    with pytest.raises(InputError, match=r"holds both 'ann' and 'bob'.*ignore_columns"):
        call_method(create_frame(["ann", "bob"] * 2))
    call_method(create_frame(["ann", "bob"] * 2), ignore_columns=["owner"])
    call_method(create_frame("acme"))


@pytest.mark.parametrize(("owner", "expected"), [("acme", "known"), ("globex", "novel")])
def test_triage_takes_owner_from_frame(lore, sample, owner, expected):
    texts, labels = sample["kettles"]
    lore.learn("kettles", texts, labels, tags={"owner": "acme"})
    assert lore.triage(pd.DataFrame({"text": texts, "label": labels, "owner": owner})).verdict == expected


@pytest.mark.parametrize(("owner", "expected"), [("acme", ["kettles"]), ("globex", [])])
def test_classifier_takes_owner_from_frame(lore, sample, owner, expected):
    lore.learn("kettles", *sample["kettles"], tags={"owner": "acme"})
    texts, labels = sample["headphones"]
    with pytest.warns(UserWarning, match=f"owner={owner} was taken from the column"):
        classifier = LoreClassifier(lore).fit(pd.DataFrame({"text": texts, "owner": owner}), labels)
    assert classifier.sources_ == expected


def test_upload_rejects_file_of_other_owner(lore):
    lore.learn("tickets", create_frame("acme"))
    with TestClient(create_app(ServerLore(lore.folder), ["labelling"])) as client:
        upload = partial(client.post, content=b"text,owner\nhello,globex\n")
        assert "contradicts the tag owner=acme" in upload("/api/texts?format=csv&task=tickets").json()["error"]
        assert upload("/api/texts?format=csv&task=tickets&ignore_column=owner").json() == ["hello"]


@pytest.mark.parametrize(
    ("options", "expected_count"), [({}, 1), ({"tags": {"owner": "acme"}}, 0), ({"ignore_columns": ["owner_id"]}, 0)]
)
def test_learn_warns_of_column_named_like_owner(lore, options, expected_count):
    frame = create_frame(["acme", "globex"] * 2).rename(columns={"Owner": "owner_id"})
    assert str(lore.learn("tickets", frame, **options)).count("the column owner_id sets no owner") == expected_count


def test_evaluate_rejects_trimmed_predictions(run_command, write, lore):
    lore.learn("tickets", create_frame("acme"))
    path = write("tickets.csv", "text,sentiment,label,probability\nZepsuł,good,bad,0.9\nŚwietnie,good,good,0.9")
    assert "could be label or sentiment" in run_command("evaluate", path, status=2).err
    assert "50.0" in run_command("evaluate", path, "--label-column", "sentiment").out
    assert lore.evaluate("tickets", pd.read_csv(path).drop(columns="sentiment")).accuracy == 1


@pytest.mark.parametrize(
    ("label", "expected_score", "expected_warning"),
    [("goood", 1, "Did you mean 'good'?"), ("NULL", 1, "is a placeholder"), ("neutral", 5 / 9, "count as wrong")],
)
def test_evaluate_excludes_typos_and_placeholders(lore, label, expected_score, expected_warning):
    lore.learn("tickets", create_frame("acme"))
    report = lore.evaluate("tickets", ["Zepsuł", "Świetnie", "Świetnie!"], ["bad", "good", label])
    assert report.macro_f1 == pytest.approx(expected_score)
    assert expected_warning in report.warnings[-1]


def test_learn_warns_of_suspect_names_in_task_column(lore):
    frame = pd.concat([create_frame("acme").assign(task=name) for name in ("kettles", "Kettles", "N/A", "kettles2")])
    report = str(lore.learn_from(frame, task_column="task", tag_columns=["Owner"], dry_run=True))
    assert [line for line in report.splitlines() if line.startswith("Warning")] == [
        "Warning: kettles and Kettles are separate tasks. To join them, spell them alike.",
        "Warning: The task name 'N/A' is a placeholder. Check which task its rows belong to.",
    ]
