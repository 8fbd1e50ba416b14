import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from ontolore import Lore
from ontolore.errors import InputError, NoModelError, StoreError, UnknownNameError

PROBE_TEXTS = ["unpredictable", "loud and heavy", "sturdy and reliable", "it broke, a waste of money"]
TINY_EXAMPLES = ["works well", "really great", "broke at once", "really awful"], ["good", "good", "bad", "bad"]


def export_triples(lore):
    return lore.export(format="ntriples")


def test_learn_transfers_from_sources(learned, sample, tmp_path):
    texts, labels = sample["flashlights"]
    isolated = Lore(tmp_path / "alone")
    isolated.learn("flashlights", texts, labels)
    result = learned.learn("flashlights", texts, labels)
    assert {"kettles", "headphones"} <= set(result.granted)
    unseen = sample["headphones"]
    assert learned.evaluate("flashlights", *unseen).macro_f1 > isolated.evaluate("flashlights", *unseen).macro_f1 + 0.1


def test_learn_rejects_sources_with_opposite_labels(learned, sample, tmp_path):
    texts, labels = sample["kettles"]
    flipped = [{"positive": "negative", "negative": "positive"}[label] for label in labels]
    isolated = Lore(tmp_path / "alone")
    isolated.learn("contrary", texts, flipped)
    result = learned.learn("contrary", texts, flipped)
    assert result.granted == []
    assert "unsuitable" in result.refused["kettles"]
    assert np.array_equal(
        learned.predict("contrary", PROBE_TEXTS).scores, isolated.predict("contrary", PROBE_TEXTS).scores
    )


def test_learn_is_idempotent(learned, sample):
    before = export_triples(learned)
    result = learned.learn("kettles", *sample["kettles"])
    assert (result.trained, result.rows["added"], result.rows["known"]) == (False, 0, 70)
    assert export_triples(learned) == before


def test_learn_adds_label_after_reopening(lore):
    lore.learn("t", *TINY_EXAMPLES)
    reopened = Lore(lore.folder)
    reopened.learn("t", ["where is my parcel", "parcel is late"], ["shipping", "shipping"])
    assert reopened.predict("t", ["works well", "broke at once", "my parcel"]).labels == ["good", "bad", "shipping"]
    assert lore.predict("t", "my parcel").labels == ["shipping"]


def test_learn_corrects_label_of_known_text(lore):
    lore.learn("t", *TINY_EXAMPLES)
    result = lore.learn("t", ["works well"], ["BAD "])
    assert (result.rows["corrected"], result.labels) == (1, {"bad": 3, "good": 1})
    assert lore.predict("t", "works well").labels == ["bad"]


def test_learn_keeps_label_of_unlabelled_duplicate(lore):
    lore.learn("t", *TINY_EXAMPLES)
    assert lore.learn("t", ["works well", "hm"], [None, None]).labels == {"bad": 2, "good": 2}


def test_learn_replace_deletes_old_examples(lore):
    lore.learn("t", *TINY_EXAMPLES)
    lore.learn("t", ["buy now", "see you"], ["spam", "ham"], replace=True)
    result = lore.predict("t", ["works well"])
    assert (result.classes, result.evidence) == (["ham", "spam"], [False])


def test_learn_stores_label_map(lore):
    lore.learn("t", ["awful", "poor", "so so", "great"], [1, 2, 3, 5], label_map=["1,2=negative", "3=", "5=positive"])
    result = lore.learn("t", ["terrible", "middling"], [1, 3])
    assert (result.labels, result.rows["dropped"]) == ({"negative": 3, "positive": 1}, 1)
    assert lore.evaluate("t", ["awful", "so so", "great"], [2, 3, 5]).examples == 2


def test_predict_returns_sorted_integer_labels(lore):
    lore.learn("t", pd.Series(["red", "green", "blue"]), np.array([10, 2, 1]))
    result = lore.predict("t", ["red", "blue"])
    assert (result.labels, result.classes) == ([10, 1], [1, 2, 10])
    assert result.scores.argmax(axis=1).tolist() == [2, 0]


def test_learn_is_independent_of_row_order_and_process(lore, sample, tmp_path):
    texts, labels = sample["kettles"]
    lore.learn("t", texts, labels)
    pd.DataFrame({"text": texts, "label": labels}).sort_values("label").to_csv(tmp_path / "t.csv", index=False)
    subprocess.run([sys.executable, "-m", "ontolore", "learn", "t.csv", "--kb", "other"], cwd=tmp_path, check=True)
    assert np.array_equal(
        Lore(tmp_path / "other").predict("t", PROBE_TEXTS).scores, lore.predict("t", PROBE_TEXTS).scores
    )


@pytest.mark.parametrize("retained_labels", [(), ("positive",)])
def test_learn_inherits_labels_from_sources(learned, sample, retained_labels):
    texts, labels = sample["headphones"]
    learned.forget("headphones")
    learned.learn("new", texts, [label if label in retained_labels else None for label in labels])
    assert learned.predict("new", PROBE_TEXTS[2:]).labels == ["positive", "negative"]


def test_learn_from_is_atomic_if_task_has_one_label(learned, write):
    before = export_triples(learned)
    valid_file = write("fine.csv", "text,label\ngood,a\nbad,b\n")
    with pytest.raises(InputError, match="lonely has only the label spam"):
        learned.learn_from(valid_file, write("lonely.csv", "text,label\nbuy now,spam\nwin big,spam\n"))
    assert export_triples(learned) == before


def test_learn_from_rejects_files_of_same_name(lore, write, tmp_path):
    (tmp_path / "other").mkdir()
    files = write("t.csv", "text,label\ngood,a\n"), write("other/t.csv", "text,label\nbad,b\n")
    with pytest.raises(InputError, match="would both be the task t"):
        lore.learn_from(*files)
    assert lore.learn_from(*files, task="t").tasks[0].labels == {"a": 1, "b": 1}


def test_learn_keeps_special_names_distinct(lore):
    names = ["a b", "a_b", "a%20b", "C#", "../x", 'say "hi"', "très bien", "苦情", "👍", "a:b"]
    records = [(task, f"cue{row}", label) for task in names for row, label in enumerate(names)]
    frame = pd.DataFrame(records, columns=["t", "text", "label"])
    lore.learn_from(frame, task_column="t")
    rows = lore.query("SELECT ?task ?label { ?t a lore:Task ; lore:name ?task ; lore:hasLabel/lore:name ?label }")
    assert sorted(rows) == sorted((task, label) for task in names for label in names)
    assert lore.predict("../x", [f"cue{row}" for row in range(len(names))]).labels == names
    assert lore.why("C#", source='say "hi"').text.endswith('use say "hi"')


def test_predict_returns_one_result_per_text(lore):
    lore.learn("t", *TINY_EXAMPLES)
    result = lore.predict("t", ["great", "", "  ", "zzz", "awful\n"])
    assert result.evidence == [True, False, False, False, True]
    assert np.allclose(result.scores.sum(axis=1), 1)
    assert np.array_equal(result.scores[4], lore.predict("t", "awful").scores[0])
    assert lore.predict("t", []).scores.shape == (0, 2)


def test_read_operations_write_nothing(learned, sample):
    learned.close()
    before = {path: path.read_bytes() for path in learned.folder.rglob("*") if path.is_file()}
    learned.predict("kettles", PROBE_TEXTS)
    learned.explain("kettles", "loud")
    learned.evaluate("kettles", *sample["kettles"])
    learned.why("kettles", source="films")
    learned.query("ASK { ?s lore:forbiddenFor ?t }")
    learned.rules.list()
    learned.check()
    learned.close()
    assert {path: path.read_bytes() for path in learned.folder.rglob("*") if path.is_file()} == before


def test_lore_reports_missing_task_teacher_or_kb(learned, tmp_path):
    with pytest.raises(UnknownNameError, match="Did you mean kettles"):
        learned.predict("kettle", ["hi"])
    with pytest.raises(NoModelError, match="no teacher"):
        learned.predict("kettles", ["hi"], model="teacher")
    for method in (Lore.tasks, Lore.refresh, Lore.teach, Lore.compact, lambda lore: lore.query("ASK {}")):
        with pytest.raises(StoreError, match="no knowledge base"):
            method(Lore(tmp_path / "mistyped"))
    assert not (tmp_path / "mistyped").exists()


def test_evaluate_counts_training_texts(learned, sample):
    assert learned.evaluate("kettles", *sample["backpacks"]).seen_in_training == 70
    assert learned.evaluate("kettles", *sample["flashlights"]).warnings == []


def test_evaluate_matches_known_metrics(lore):
    lore.learn("t", *TINY_EXAMPLES)
    evaluation = lore.evaluate("t", ["great!", "awful!", "awful!!", "great!!"], ["GOOD", "bad", "good", "other"])
    assert (evaluation.accuracy, evaluation.labels["good"].recall, evaluation.labels["bad"].precision) == (
        0.5,
        0.5,
        0.5,
    )
    assert "no label other" in evaluation.warnings[0]


def test_explain_traces_terms_to_sources(learned, sample):
    learned.learn("flashlights", *sample["flashlights"])
    explanation = learned.explain("flashlights", "so flimsy")
    contribution = explanation.terms[0]
    assert (explanation.label, contribution.term, contribution.favours) == ("negative", "flimsy", "negative")
    document_frequency = sum("flimsy" in text.lower() for text in sample["backpacks"][0])
    assert sum(contribution.learned_in["backpacks"].values()) == document_frequency


def test_refresh_grants_newer_tasks(lore, sample):
    lore.learn("kettles", *sample["kettles"])
    lore.learn("backpacks", *sample["backpacks"])
    assert "refresh" in str(lore.why("kettles", source="backpacks"))
    assert lore.refresh().retrained == ["kettles"]
    assert lore.why("kettles", source="backpacks").holds
    assert lore.refresh().retrained == []


def test_predict_returns_boolean_labels(lore):
    lore.learn("t", TINY_EXAMPLES[0], np.array([True, True, False, False]))
    assert [label is True for label in lore.predict("t", ["great", "awful"]).labels] == [True, False]


def test_learn_reports_label_mistakes(lore):
    texts = TINY_EXAMPLES[0]
    with pytest.raises(InputError, match="once for each new label"):
        lore.learn("t", texts, [5, 4, 2, 1], label_map=["1,2=negative,4,5=positive"])
    with pytest.raises(InputError, match="swapped"):
        lore.learn("t", *reversed(TINY_EXAMPLES))
    result = lore.learn(
        "t", [*texts, texts[0]], [5.0, 4, 2, 1, 1], label_map={(4, 5.0): "up", (1, 2): "down", "tree": None}
    )
    assert result.labels == {"down": 3, "up": 1}
    assert "repeat a text with another label" in str(result)
    assert "no label tree" in str(result)


@pytest.mark.parametrize("owner", ["", None, pd.NA, "acme,pool=x", ["a", "b"]])
def test_learn_rejects_invalid_owner(lore, owner):
    with pytest.raises(InputError, match="owner"):
        lore.learn("t", *TINY_EXAMPLES, tags={"owner": owner})


def test_lore_rejects_list_as_task_name(learned):
    learned.predict("films", "x")
    for call in (
        lambda: learned.predict(PROBE_TEXTS, "films"),
        lambda: learned.refresh(["films"]),
        lambda: learned.teach(["films"]),
    ):
        with pytest.raises(InputError, match="one string"):
            call()


def test_learn_report_notes_missing_score(learned, sample):
    result = learned.learn("kettles", *sample["kettles"], learner="lnb")
    assert result.score is None
    assert "no held-out score measures what the sources add" in str(result)


def test_learn_dry_run_report_starts_with_notice(lore):
    report = lore.learn("mail", ["buy now", "see you"], ["spam", "ham"], dry_run=True)
    assert str(report).startswith("Dry run: nothing was stored.")
