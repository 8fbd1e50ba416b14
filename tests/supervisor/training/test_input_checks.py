"""Typos, placeholders, whole numbers, one-shot input, `--replace`, and file names given as texts."""

import csv
import inspect
import json
import pickle
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from ontolore.corpus.examples import Examples
from ontolore.corpus.labels import normalize_labels, parse_label_map, validate_labels
from ontolore.errors import InputError, NewLabelError
from ontolore.interfaces.cli import interactive_labelling, learn
from ontolore.supervisor.results import Removal
from ontolore.supervisor.text_arguments import reject_file_name, resolve_file_name
from ontolore.supervisor.training.input_checks import find_suspect_labels
from ontolore.supervisor.training.typo_detection import find_label_typos

TEXTS = ["works well", "really great", "broke at once", "really awful"]
LABELS = ["positive", "positive", "negative", "negative"]
ONE_SHOT_LABELS = [
    f"{noun}_{verb}"
    for noun in ("alarm", "music", "email", "list", "light", "calendar", "timer", "order")
    for verb in ("set", "remove", "query", "start", "cancel", "repeat", "share", "update")
]


def make_examples(labels):
    return Examples(tuple(f"text {index}" for index in range(len(labels))), tuple(labels))


def run_command(lore, *arguments):
    result = CliRunner().invoke(learn.app, [*map(str, arguments), "--kb", str(lore.folder)], catch_exceptions=False)
    return result.stdout


@pytest.mark.parametrize(
    ("typo", "expected"),
    [
        ("negtive", "negative"),
        ("Negatvie", "negative"),
        ("postitive", "positive"),
        ("nagative", "negative"),
        ("positive.", "positive"),
        ('"positive"', "positive"),
        ("alram_set", "alarm_set"),
        ("alarm_ste", "alarm_set"),
        ("alarm-set", "alarm_set"),
        ("AlarmSet", "alarm_set"),
        ("refunds", "refund"),
        ("tres bien", "très bien"),
        ("rechnug", "rechnung"),
        ("NEGG", "NEG"),
        ("yes.", "yes"),
        ("clas1", "class1"),
    ],
)
def test_find_label_typos_returns_nearest_label(typo, expected):
    assert find_label_typos({typo: 50}, [expected, "other"]) == {typo: expected}
    assert find_label_typos({typo: 1, expected: 20, "other": 20}) == {typo: expected}


@pytest.mark.parametrize(
    "labels",
    [
        ("class1", "class2", "class12", "class"),
        ("positive", "negative", "relevant", "irrelevant", "typical", "atypical", "male", "female"),
        ("A", "B", "A+", "A-", "AA", "AAA", "C", "C#", "C++"),
        ("1", "007", "7", "-1", "2.1", "2.10", "21", "NA"),
        ("a b", "a_b", "a%20b", "../x", 'say "hi"'),
        ("shipping", "shopping", "billing", "filling", "spam", "scam", "ham", "Iran", "Iraq"),
        ("get_alarm", "set_alarm", "plan_a", "plan_b", "TypeA", "TypeB", "stage ii", "stage iii", "B-PER", "I-PER"),
        ("iot_hue_lighton", "iot_hue_lightoff", "zufrieden", "unzufrieden", "非常满意", "非常不满意", "👍", "👎"),
    ],
)
def test_find_label_typos_accepts_similar_labels(labels):
    for label in labels:
        assert find_label_typos({label: 1}, set(labels) - {label}) == {}


def test_find_label_typos_accepts_clinc150_intents(shared_data):
    intents = set()
    for path in (shared_data / "clinc150" / "test").glob("*.csv"):
        intents.update(row["label"] for row in csv.DictReader(path.read_text("utf-8").splitlines()))
    assert len(intents) == 150
    assert [intent for intent in intents if find_label_typos({intent: 1}, intents - {intent})] == []


def test_find_label_typos_uses_dictionary_before_frequency():
    assert find_label_typos({"negtive": 9, "negative": 1}) == {"negtive": "negative"}
    assert find_label_typos({"kunde": 9, "kunden": 9}) == {}
    assert find_label_typos({"negative": 1}, ["negtive"]) == {}


@given(st.text("abAé _.-", max_size=9), st.lists(st.integers(0, 200), unique=True, max_size=6))
def test_find_label_typos_ignores_digit_differences(prefix, numbers):
    assert find_label_typos({f"{prefix}{number}": 1 for number in numbers}, [f"{prefix}201"]) == {}


@pytest.mark.parametrize(
    ("labels", "known_labels", "expected"),
    [
        (["good", "NULL", "N/A", "-", "NA", "none"], [], {"NULL": None, "N/A": None, "-": None}),
        (["+", "-"], [], {}),
        (["NULL"], ["NULL"], {}),
    ],
)
def test_find_suspect_labels_reports_new_placeholders(labels, known_labels, expected):
    assert find_suspect_labels(make_examples(labels), known_labels) == expected


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["0.0", "1.0", "2.00"], {"known": ["0", "1"]}, ("0", "1", "2")),
        (["1", "1.0", "007", "7"], {}, ("1", "1", "007", "7")),
        (["1"], {"known": ["0.0", "1.0"]}, ("1.0",)),
        (["0", "0.0"], {"known": ["0", "0.0"]}, ("0", "0.0")),
        (["1.0", "1"], {"known": ["2.1"]}, ("1.0", "1")),
        (["1.0", "2.0"], {"verbatim": ["1.0"]}, ("1.0", "2")),
        (["1.0", "3.0", "5.0"], {"label_map": parse_label_map(["1=bad", "3=", "5=good"])}, ("bad", "good")),
    ],
)
def test_normalize_labels_merges_whole_numbers(labels, options, expected):
    assert normalize_labels(make_examples(labels), **options).labels == expected


@pytest.mark.parametrize("template", ["{}", "T-{}", "user{}@example.org", "it broke after {} days"])
def test_validate_labels_requires_force_or_known_labels(template):
    examples = make_examples([template.format(index) for index in range(64)])
    with pytest.raises(InputError, match=r"64 different labels.*--force"):
        validate_labels(examples, "a.csv")
    assert validate_labels(examples, "a.csv", force=True) is None
    assert validate_labels(examples, "a.csv", examples.classes) is None


def test_learn_accepts_one_example_per_label(lore):
    lore.learn("t", [f"please {label.replace('_', ' ')}" for label in ONE_SHOT_LABELS], ONE_SHOT_LABELS)
    texts = [" the ".join(reversed(label.split("_"))) for label in ONE_SHOT_LABELS]
    assert lore.predict("t", texts).labels == ONE_SHOT_LABELS


def test_learn_rejects_typo_unless_confirmed(lore, write):
    with pytest.raises(NewLabelError, match=r"'positive.' .*Did you mean 'positive'"):
        lore.learn("kettles", [*TEXTS, "nice"], [*LABELS, "positive."])
    lore.learn("kettles", TEXTS, LABELS)
    with pytest.raises(NewLabelError, match="--new-label negtive") as error:
        lore.learn("kettles", ["poor", "hm"], ["negtive", "NULL"])
    assert pickle.loads(pickle.dumps(error.value)).labels == {"negtive": "negative", "NULL": None}
    assert lore.tasks()[0].labels == Counter(LABELS)
    path = write("kettles.csv", "text,label\npoor,negtive\nhm,NULL\n")
    run_command(lore, "learn", path, "--new-label", "negtive", "--new-label", "null")
    assert lore.tasks()[0].labels == Counter([*LABELS, "negtive", "NULL"])


def test_learn_warns_about_task_typo_of_same_owner(lore):
    lore.learn("kettles", TEXTS, LABELS, tags={"owner": "acme"})
    assert "Did you mean kettles?" in str(lore.learn("ketles", TEXTS, LABELS, tags={"owner": "acme"}, dry_run=True))
    assert "Did you mean" not in str(lore.learn("ketles", TEXTS, LABELS, tags={"owner": "globex"}, dry_run=True))


def test_learn_merges_float_labels(lore, write):
    lore.learn("t", TEXTS, [1, 1, 0, 0])
    path = write("t.csv", "text,label\nvery nice,1.0\nvery poor,0.0\n")
    assert lore.learn_from(path).get_single_result().labels == {"0": 3, "1": 3}
    assert lore.evaluate("t", ["great", "awful"], ["1.0", "0.0"]).accuracy == 1


def test_learn_replace_discards_label_map(lore):
    lore.learn("t", TEXTS, [5, 4, 2, 1], label_map=["1,2=negative", "4,5=positive"])
    report = lore.learn("t", TEXTS, [1, 1, 0, 0], replace=True)
    assert report.labels == {"0": 2, "1": 2}
    assert "discards the label map" in str(report)
    assert lore.evaluate("t", TEXTS, [1, 1, 0, 0]).accuracy == 1


def test_learn_replace_requires_force_to_drop_most_labels(learned, write):
    for labels in ([None] * 4, LABELS):
        with pytest.raises(InputError, match=r"delete the 70 labelled examples.*--force"):
            learned.learn("kettles", TEXTS, labels, replace=True)
    path = write("kettles.csv", "text,label\nworks well,positive\nbroke,negative\n")
    report = json.loads(run_command(learned, "learn", path, "--replace", "--force", "--dry-run", "--json"))
    assert report["others"]["removed"] == vars(learned.forget("kettles", dry_run=True).removed)
    assert report["others"]["removed"]["examples"] == 70
    assert {task.name: task.examples for task in learned.tasks()}["kettles"] == 70


def test_removal_counts_examples_and_models(lore, write):
    lore.learn("t", TEXTS, LABELS)
    lore.learn("t", ["hm", "fine"], [None, "positive"])
    assert lore.compact(dry_run=True).removed == Removal(0, 0, 1)
    assert lore.compact(drop_texts=["t"], dry_run=True).removed == Removal(5, 1, 1)
    assert lore.forget("t", str(write("bad.txt", "fine\nhm\n")), dry_run=True).removed == Removal(1, 1, 2)
    assert "Removed 5 examples, 1 unlabelled text and 2 models." in run_command(lore, "forget", "t", "--dry-run")
    assert lore.forget("t").removed == Removal(5, 1, 2)


@pytest.mark.parametrize(
    ("keyboard_input", "expected"),
    [
        (["negtive", ""], {"negative": 3, "positive": 2}),
        (["negtive", "positive"], {"negative": 2, "positive": 3}),
        (["negtive", "negtive"], {"negative": 2, "negtive": 1, "positive": 2}),
        (["N/A", ""], {"negative": 2, "positive": 2}),
    ],
)
def test_label_interactively_confirms_suspect_label(lore, monkeypatch, keyboard_input, expected):
    lore.learn("t", TEXTS, LABELS)
    monkeypatch.setattr("builtins.input", iter(keyboard_input).__next__)
    interactive_labelling.label_interactively(
        lore, "t", None, ["poor"], 1, lambda texts, count: lore.suggest("t", texts, count)
    )
    assert lore.tasks()[0].labels == expected


def test_resolve_file_name_distinguishes_paths_from_texts(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("more texts.dat", "one\n")
    write("good", "one\n")
    for name in ("more texts.dat", "missing.csv"):
        assert resolve_file_name(name) == Path(name)
    for texts in (["missing.csv"], "good", "cannot open report.csv", "long. " * 1000):
        assert resolve_file_name(texts) == texts
    assert reject_file_name("missing.csv", "predict") is None


def test_teach_reads_unlabelled_file_named_by_string(lore, write, monkeypatch):
    lore.learn("t", TEXTS, LABELS)
    monkeypatch.setattr("ontolore.supervisor.teachers.teach.teach_tasks", lambda *arguments: arguments[-1])
    assert lore.teach(unlabelled=str(write("extra.csv", "text\none\ntwo\n"))).unlabelled == ("one", "two")


@pytest.mark.parametrize("method", ["learn", "predict", "evaluate", "suggest"])
def test_lore_rejects_file_name_as_text(lore, write, method):
    with pytest.raises(InputError, match="is a file name"):
        getattr(lore, method)("t", str(write("t.csv", "text,label\ngood,a\n")))


def test_learn_signature_lists_overrides(lore):
    assert {"new_labels", "force"} <= inspect.signature(lore.learn).parameters.keys()
