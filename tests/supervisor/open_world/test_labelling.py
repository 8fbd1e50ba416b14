import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ontolore import Lore
from ontolore.corpus.frames import to_texts
from ontolore.corpus.reading import read_tasks
from ontolore.errors import InputError, RuleError
from ontolore.interfaces.cli import main
from ontolore.learners.open_world import clustering
from ontolore.supervisor.training import retraining

STRATEGIES = ["informative", "outlier", "random"]
ACME = {"owner": "acme"}


@pytest.fixture
def run_command(capsys, monkeypatch, assistant, tmp_path):
    """Run a command, and return its stdout, or its stderr if `status` is not 0 or `return_stderr` is set."""

    def run_main(*arguments, stdin="", status=0, return_stderr=False):
        monkeypatch.setattr("sys.stdin", io.StringIO(stdin))
        with pytest.raises(SystemExit) as exit_info:
            main([*map(str, arguments), "--kb", str(assistant.folder)])
        captured = capsys.readouterr()
        assert exit_info.value.code == status, captured.err
        return captured.err if status or return_stderr else captured.out

    monkeypatch.chdir(tmp_path)
    return run_main


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


# suggest


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_suggest_skips_duplicate_and_labelled_texts(assistant, requests, strategy):
    texts = [*requests["oven"][0], "BOIL some  rice", "", "roast nuts", "Roast nuts ", "bake a pie", "!"]
    result = assistant.suggest("oven", texts, 10, strategy=strategy)
    assert sorted(result.texts) == ["!", "bake a pie", "roast nuts"]
    assert [texts[row] for row in result.rows] == result.texts
    assert {suggestion.text: suggestion.guess for suggestion in result}["bake a pie"] == "bake"
    assert len(assistant.suggest("oven", requests["oven"][0], 10, strategy=strategy)) == 0


def test_suggest_prefers_uncertain_texts(assistant):
    texts = ["bake a cake", "bake bread", "boil eggs", "boil rice", "fry an onion", "fry an onion ring"]
    assert assistant.suggest("oven", texts, 1).texts[0].startswith("fry")


def test_suggest_covers_all_subjects_without_knowledge_base(lore, requests):
    subjects = {text: subject for subject, (texts, _) in requests.items() for text in texts}
    result = lore.suggest("new", list(subjects), 8)
    assert {subjects[text] for text in result.texts} == {*requests}
    assert {suggestion.guess for suggestion in result} == {None}
    assert not lore.folder.exists()


def test_suggest_outlier_selects_dissimilar_text(lore, requests):
    assert lore.suggest("new", [*requests["oven"][0], "zebras graze"], 1, strategy="outlier").rows == [80]


def test_suggest_depends_on_seed_not_input_order(lore, requests):
    texts = requests["song"][0]
    expected = lore.suggest("new", texts, 5, strategy="random", seed=1).texts
    assert lore.suggest("new", texts[::-1], 5, strategy="random", seed=1).texts == expected
    assert lore.suggest("new", texts, 5, strategy="random", seed=2).texts != expected


@pytest.mark.parametrize("strategy", ["informative", "outlier"])
def test_suggest_uses_only_grant_for_new_task(learned, sample, tmp_path, strategy):
    texts = sample["flashlights"][0] + sample["headphones"][0]
    with_sources = learned.suggest("torches", texts, 5, strategy=strategy)
    assert "kettles" in with_sources.sources
    assert {suggestion.guess for suggestion in with_sources} <= {"positive", "negative"}
    learned.rules.add("CONSTRUCT { ?s lore:forbiddenFor ?t } WHERE { ?s a lore:Task . ?t tag:apart 1 }", name="apart")
    without_sources = learned.suggest("torches", texts, 5, strategy=strategy, tags={"apart": 1})
    assert without_sources == Lore(tmp_path / "none").suggest("torches", texts, 5, strategy=strategy)
    assert "torches" not in {task.name for task in learned.tasks()}


@pytest.mark.parametrize("options", [{"n": 0}, {"n": "5"}, {"strategy": "best"}, {"seed": -1}, {"tags": ACME}])
def test_suggest_rejects_invalid_options(assistant, options):
    with pytest.raises(InputError):
        assistant.suggest("oven", ["cake"], **options)


@given(st.lists(st.text(st.sampled_from("=+-@'\",;\t\r\n\x0b\x85\u2028 a1é") | st.characters()), min_size=1))
@example(["=1+1", "-", "@you", "+1 from me", "'=quoted", "two\r\nlines", "007", "text,label"])
def test_suggestions_csv_round_trips_texts(tmp_path_factory, texts):
    directory = tmp_path_factory.mktemp("sheet")
    result = Lore(directory / "kb").suggest("new", [*texts, "last"], 1_000, strategy="random")
    assert list(read_tasks(result.write(directory / "new.csv"))[0].examples.texts) == result.texts
    assert {*result.texts} <= {*to_texts([*texts, "last"])}
    assert not any(row["text"].startswith(tuple("=+-@\t\r")) for row in parse_csv(result.to_csv()))


def test_suggest_command_never_overwrites_labelled_csv(run_command, write):
    pool = write("pool.txt", "=fry an onion\nfry it\nboil some rice\n")
    run_command("suggest", pool, "--task", "oven", "--out", "todo.csv")
    write("todo.csv", Path("todo.csv").read_text("utf-8").replace(",,", ",fry,"))
    assert "exists" in run_command("suggest", pool, "--task", "oven", "--out", "todo.csv", status=2)
    run_command("learn", "todo.csv", "--task", "oven", "--tag", "owner=public")
    assert parse_csv(run_command("suggest", pool, "--task", "oven")) == []
    assert json.loads(run_command("suggest", pool, "--task", "oven", "--json"))["classes"] == ["bake", "boil", "fry"]


def test_suggest_ask_learns_typed_labels(run_command, write, assistant):
    pool = write("pool.txt", "one\ntwo\nthree\nfour\nfive\n")
    run_command("suggest", pool, "--task", "oven", "--tag", "owner=public", "--ask", stdin="fry\n\n9\n1\n")
    assert next(task.labels for task in assistant.tasks() if task.name == "oven") == {"bake": 41, "boil": 40, "fry": 1}


def test_suggest_ask_continues_after_single_label_round(run_command, write, assistant):
    pool = write("pool.txt", "\n".join(f"please bake a lemon cake or boil some rice {index}" for index in range(27)))
    run_command("suggest", pool, "--task", "new", "--tag", "owner=x", "--ask", stdin="odd\n" * 25 + "even\nODD\n")
    assert next(task.labels for task in assistant.tasks() if task.name == "new") == {"even": 1, "odd": 26}


def test_suggest_summary_marks_new_task(assistant):
    assert "ovens (a new task)" in assistant.suggest("ovens", ["cake"]).summary
    assert "new task" not in assistant.suggest("oven", ["cake"]).summary


def test_suggest_command_rejects_non_csv_suffix(run_command, write):
    assert "todo.csv" in run_command(
        "suggest", write("pool.txt", "one\n"), "--task", "oven", "--out", "todo.xlsx", status=2
    )
    assert not Path("todo.xlsx").exists()


def test_suggest_ask_saves_unlearnable_labels(run_command, write):
    pool = write("pool.txt", "one\ntwo\n")
    error = run_command("suggest", pool, "--task", "new", "--tag", "owner=x", "--ask", stdin="odd\nodd\n", status=2)
    (saved_file,) = Path().glob("answers-*.csv")
    assert saved_file.name in error
    assert read_tasks(saved_file)[0].examples.labels == ("odd", "odd")


def test_suggest_ask_rejects_missing_owner_first(run_command, write):
    error = run_command("suggest", write("pool.txt", "one\n"), "--task", "bank", "--ask", stdin="pay\n", status=2)
    assert "--tag owner=NAME" in error
    assert "owner=acme" not in error
    assert "label>" not in error


# discover


@pytest.mark.parametrize("max_compared_texts", [5_000, 120])
def test_discover_clusters_by_subject(assistant, requests, monkeypatch, max_compared_texts):
    monkeypatch.setattr(clustering, "_MAX_COMPARED_TEXTS", max_compared_texts)
    subjects = {text: subject for subject, (texts, _) in requests.items() for text in texts}
    texts = list(subjects)
    result = assistant.discover(texts, tags=ACME)
    subjects_by_group = [{subjects[text] for text in group.texts} for group in result]
    assert all(len(group_subjects) == 1 for group_subjects in subjects_by_group)
    assert set().union(*subjects_by_group) == {"trip", "song"}
    assert sum(len(group.texts) for group in result) >= 120
    assert all([texts[row] for row in group.rows] == group.texts for group in result)
    assert any("music" in term for group in result for term in group.terms)


def test_discover_ignores_forbidden_tasks(assistant, requests):
    texts = requests["bank"][0]
    assert len(assistant.discover(texts, tags=ACME)) == 0
    assert len(assistant.discover(texts, tags={"owner": "globex"})) > 0


@given(st.lists(st.text(max_size=5), max_size=12))
def test_discover_accepts_any_texts(assistant, texts):
    result = assistant.discover(texts)
    assert all(len(group.texts) >= 5 for group in result)
    assert result.unfit <= result.texts <= len(texts)


def test_discover_command_writes_new_learnable_files(run_command, write, requests):
    input_file = write("traffic.txt", "\n".join(requests["song"][0]))
    first, second = (json.loads(run_command("discover", input_file, "--json"))["groups"][0] for _ in range(2))
    assert (Path(first["file"]).parent.name, Path(second["file"]).parent.name) == ("discovered", "discovered-2")
    assert list(read_tasks(first["file"])[0].examples.texts) == first["texts"]
    assert "in use" in run_command("discover", input_file, "--out", "discovered", status=2)


def test_discovery_record_is_visible_except_to_gate(run_command, write, assistant, requests):
    rule = "CONSTRUCT {{ {} }} WHERE {{ ?group lore:size ?size FILTER(?size >= 5) }}"
    assistant.rules.add(rule.format("?group a <urn:x:Worthwhile>"), name="worthwhile")
    with pytest.raises(RuleError, match="lore:size"):
        assistant.rules.add(rule.format("task:oven lore:forbiddenFor task:bank"), name="barred")

    def query_recorded_terms():
        rows = assistant.query(
            "SELECT ?n ?t { [] a <urn:x:Worthwhile> ; lore:name ?n ; lore:tellingTerm/lore:text ?t }"
        )
        return set(map(tuple, rows))

    assistant.discover(requests["trip"][0]).record(assistant)
    earlier = query_recorded_terms()
    input_file = write("traffic.txt", "\n".join(requests["song"][0]))
    groups = json.loads(run_command("discover", input_file, "--json"))["groups"]
    assert query_recorded_terms() == earlier != set()
    run_command("discover", input_file, "--record")
    assert query_recorded_terms() == {(group["name"], term) for group in groups for term in group["terms"]} != earlier
    assert assistant.check()
    assistant.forget("bank")
    assert not assistant.query(
        "ASK { { [] a lore:Candidate } UNION { [] lore:text ?t FILTER(CONTAINS(?t, 'music')) } }"
    )


# predict


@pytest.mark.parametrize("command", [["predict"], ["discover"], ["triage"], ["suggest", "--task", "new"]])
def test_commands_report_tasks_hidden_by_owner(run_command, write, command):
    texts = write("inbox.txt", "pay my bill\n")
    assert "--tag owner=NAME" in run_command(*command, texts, return_stderr=True)
    assert "--tag owner=NAME" not in run_command(*command, texts, "--tag", "owner=acme", return_stderr=True)


def test_predict_command_fails_while_student_is_withdrawn(run_command, write, assistant, monkeypatch):
    monkeypatch.setattr(retraining, "train_students", lambda *_: [])  # as if interrupted
    assistant.forget("bank", ["pay my bill"])
    assert "refresh" in run_command("predict", write("bank.txt", "pay a loan\n"), status=2)


def test_predict_command_routes_unless_file_names_task(run_command, write):
    texts = "pay my bill\nbake a cake\nzebras graze\n"
    routed = parse_csv(run_command("predict", write("inbox.txt", texts), "--tag", "owner=acme"))
    assert [(row["task"], row["label"]) for row in routed] == [("bank", "pay"), ("oven", "bake"), ("", "")]
    task_file = write("oven.txt", texts)
    assert [*parse_csv(run_command("predict", task_file))[0]] == ["text", "label", "probability", "model", "evidence"]
    for options in (["--route"], ["--abstain"]):
        lines = run_command("predict", task_file, "--json", *options).splitlines()
        assert [json.loads(line)["task"] for line in lines[1:]] == ["oven", None]
