"""`Lore.teach` from end to end, on a two-layer encoder."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from ontolore import Lore
from ontolore.errors import InputError, NoModelError
from ontolore.learners.teacher import training
from ontolore.supervisor.teachers import validation

from ..conftest import generate_code_examples

TINY = "google/bert_uncased_L-2_H-128_A-2"
TEACHERS_QUERY = "SELECT ?name ?teacher { ?task lore:name ?name ; lore:servedBy ?teacher . ?teacher a lore:Teacher }"


@pytest.fixture(scope="module")
def taught_directory(tmp_path_factory):
    with Lore(tmp_path_factory.mktemp("taught") / "kb") as lore:
        for seed, name in enumerate(("a", "b", "c")):
            lore.learn(name, *generate_code_examples(seed), tags={"owner": "public"})
        lore.refresh()
        lore.teach(encoder=TINY, unlabelled=["the item is 777777", "the item is zqzqzq"])
    return lore.folder


@pytest.fixture
def taught(taught_directory, lore):
    shutil.copytree(taught_directory, lore.folder)
    return lore


def test_teach_shares_one_teacher_and_records_lineage(taught):
    teacher_ids = dict(map(tuple, taught.query(TEACHERS_QUERY)))
    assert (sorted(teacher_ids), len(set(teacher_ids.values()))) == (["a", "b", "c"], 1)
    lineage = taught.query(
        f"SELECT ?name {{ <{teacher_ids['a']}> prov:wasDerivedFrom/lore:name ?name }} ORDER BY ?name"
    )
    assert [row.name for row in lineage] == ["a", "b", "c"]
    assert taught.query(f"ASK {{ task:b lore:servedBy/prov:wasDerivedFrom <{teacher_ids['a']}> }}")


def test_cascade_routes_uncertain_texts_to_teacher(taught):
    texts, labels = generate_code_examples(9)
    scores = {model: taught.evaluate("b", texts, labels, model=model) for model in ("student", "cascade", "teacher")}
    assert min(scores["teacher"].macro_f1, scores["cascade"].macro_f1) > scores["student"].macro_f1 + 0.1
    assert 0 < scores["cascade"].teacher_share < 1
    predictions = taught.predict("b", ["", "qqqq"])
    assert (predictions.evidence, predictions.models) == ([False, False], ["student", "teacher"])


def test_teach_distils_soft_labels_into_student(taught):
    assert taught.predict("b", ["777777", "zqzqzq"], model="student").labels == ["number", "word"]
    assert next(task.examples for task in taught.tasks()) == 150


def test_teach_skips_up_to_date_tasks(taught):
    assert taught.teach(encoder=TINY, unlabelled=["the item is zqzqzq", "the item is 777777"]).teachers == []


def test_tag_withdraws_teacher_with_forbidden_lineage(taught, tmp_path):
    result = taught.tag("c", owner="acme")
    assert {diff.task: sorted(diff.withdrawn) for diff in result.shifts} == dict.fromkeys("ab", ["student", "teacher"])
    assert [row.name for row in taught.query(TEACHERS_QUERY)] == ["c"]
    with pytest.raises(NoModelError, match="c, which is forbidden"):
        taught.predict("a", ["x"], model="teacher")
    reference = Lore(tmp_path / "never")
    reference.learn("b", *generate_code_examples(1))
    reference.learn("a", *generate_code_examples(0))
    assert np.array_equal(
        taught.predict("a", generate_code_examples(2)[0]).scores,
        reference.predict("a", generate_code_examples(2)[0]).scores,
    )


@pytest.mark.parametrize("texts", [None, generate_code_examples(0)[0][:1], ["the item is zqzqzq"]])
def test_forget_deletes_dependent_teacher(taught, texts):
    taught.forget("a", texts)
    assert not taught.query("ASK { ?teacher a lore:Teacher }")
    is_stored = b"zqzqzq" in (taught.folder / "ontolore.sqlite").read_bytes()
    assert is_stored == (texts != ["the item is zqzqzq"])  # an unlabelled text stays until it is forgotten itself
    assert taught.predict("b", "zqzqzq").evidence == [False]


def test_learn_new_label_withdraws_teacher(taught):
    taught.learn("a", ["hello there", "hello you"], ["greeting"] * 2, tags={"owner": "public"})
    predictions = taught.predict("a", ["hello", "the item is 123456"])
    assert (predictions.labels[0], predictions.models) == ("greeting", ["student", "student"])


@pytest.fixture
def training_texts(monkeypatch):
    """The texts that the last teacher for each task was trained on, by task name."""
    texts = {}
    train_teacher = training.train_teacher

    def record_training(examples, grant, **options):
        texts[grant.target] = [*examples.texts, *(text for source in grant.sources for text in source.examples.texts)]
        return train_teacher(examples, grant, **options)

    monkeypatch.setattr(training, "train_teacher", record_training)
    return texts


def test_teach_trains_only_on_grant(taught, training_texts):
    taught.tag("c", owner="acme")
    taught.rules.add("CONSTRUCT { term:sum lore:blockedFor task:a } WHERE { task:a a lore:Task }", name="block")
    taught.teach("a", encoder=TINY)
    target_texts = generate_code_examples(0)[0]
    source_texts = generate_code_examples(1)[0]
    assert set(training_texts["a"]) & set(source_texts)
    assert not set(training_texts["a"]) & set(generate_code_examples(2)[0])
    assert {text for text in training_texts["a"] if "sum" in text} <= set(target_texts)


def test_teach_rejects_teacher_forbidden_during_validation(taught):
    def forbid_source(stage, done, total):
        if stage == "Validation" and done == total:
            taught.tag("c", owner="acme")

    Lore(taught.folder, progress=forbid_source).teach(encoder=TINY, force=True)
    assert [row.name for row in taught.query(TEACHERS_QUERY)] == ["c"]


def test_teach_records_unadopted_teacher(lore):
    lore.learn("easy", [f"{word} {row}" for row in range(40) for word in ("yes", "no")], ["a", "b"] * 40)
    (task_result,) = lore.teach(encoder=TINY).tasks
    assert (task_result.adopted, task_result.student_score) == (False, 1.0)
    assert lore.query("ASK { ?teacher a lore:Teacher ; prov:wasGeneratedBy/lore:device ?device }")
    assert lore.predict("easy", "zzz").models == ["student"]


def test_teach_rejects_missing_encoder(taught, tmp_path):
    with pytest.raises(InputError, match="directory"):
        taught.teach(encoder=tmp_path / "missing")


def test_teach_adopts_parent_for_small_task(taught, training_texts):
    texts, labels = generate_code_examples(5, 40)
    taught.learn("d", texts, [label.upper() for label in labels], tags={"owner": "public"})
    assert taught.teach(encoder=TINY).teachers == []
    assert len({row.teacher for row in taught.query(TEACHERS_QUERY)}) == 1
    assert len(taught.query(TEACHERS_QUERY)) == 4
    assert training_texts == {}
    assert taught.predict("d", "the item is 123456", model="teacher").labels == ["NUMBER"]
    assert taught.predict("d", "zqzqzq", model="student").evidence == [False]  # that text was given for the others


def test_teach_warm_start_limits_replayed_examples(taught, training_texts):
    taught.learn("d", *generate_code_examples(5, 100), tags={"owner": "public"})
    (trained,) = taught.teach("d").teachers
    assert trained.started_from == taught.tasks()[0].teacher
    assert (trained.lineage, trained.encoder) == (["a", "b", "c", "d"], TINY)
    assert len(training_texts["d"]) <= 203


def test_teach_continues_from_teacher_of_compacted_tasks(taught, training_texts):
    parent = taught.tasks()[0].teacher
    taught.compact(drop_texts=["a", "b", "c"])
    texts, labels = generate_code_examples(5, 100)
    taught.learn("d", texts, labels, tags={"owner": "public"})
    (trained,) = taught.teach("d").teachers
    assert trained.started_from == parent
    assert set(training_texts["d"]) <= set(texts)


def test_teach_skips_parent_with_forbidden_lineage(taught):
    taught.rules.add(
        "CONSTRUCT { task:c lore:forbiddenFor task:d } WHERE { task:d a lore:Task }", name="not-c", force=True
    )
    taught.learn("d", *generate_code_examples(5, 40), tags={"owner": "public"})
    (trained,) = taught.teach("d", encoder=TINY).teachers
    assert (trained.started_from, trained.lineage) == (None, ["a", "b", "d"])


@pytest.mark.parametrize("should_forget", [False, True])
def test_checkpoint_survives_interruption_until_forget(taught, training_texts, should_forget):
    def raise_interrupt(stage, *_):
        if stage == "Validation":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Lore(taught.folder, progress=raise_interrupt).teach(encoder=TINY, force=True)
    training_texts.clear()
    assert len(taught.query("SELECT ?teacher { ?teacher a lore:Teacher }")) == 1
    if should_forget:
        taught.forget("b", generate_code_examples(1)[0][:1])
        assert (taught.folder / "ontolore.sqlite").stat().st_size < 4e6  # the encoder alone is twice that
    else:
        assert len(taught.teach(encoder=TINY, force=True).teachers) == 1
        assert training_texts == {}


def test_teach_resumes_soft_labels(taught, training_texts):
    def raise_interrupt(stage, *_):
        if stage == "Soft labels":
            raise KeyboardInterrupt

    taught.forget("c")
    with pytest.raises(KeyboardInterrupt):
        Lore(taught.folder, progress=raise_interrupt).teach(encoder=TINY, unlabelled=["the item is 888888"])
    assert len(taught.query(TEACHERS_QUERY)) == 2
    assert taught.teach(encoder=TINY, unlabelled=["the item is 888888"]).teachers == []
    assert taught.predict("a", "888888", model="student").labels == ["number"]


def test_bbsc_kt_adds_misclassified_source_examples(taught, training_texts):
    taught.forget("c")
    assert [trained.lineage for trained in taught.teach(encoder=TINY, recipe="bbsc").teachers] == [["a"], ["b"]]
    assert set(training_texts["a"]) <= set(generate_code_examples(0)[0])
    mislabelled_texts = [f"the item is {number}" for number in range(111111, 111131)]
    taught.learn("b", mislabelled_texts, ["word"] * len(mislabelled_texts), tags={"owner": "public"})
    (trained,) = taught.teach("a", encoder=TINY, recipe="bbsc-kt").teachers
    assert (trained.lineage, trained.refused) == (["a", "b"], {})
    source_sample = set(training_texts["a"]) - set(generate_code_examples(0)[0])
    assert source_sample & set(mislabelled_texts)
    assert len(source_sample) < 25
    transfer_query = "SELECT ?f1 { ?a lore:source task:b ; lore:transferF1 ?f1 ; lore:measuredBy/prov:wasGeneratedBy/lore:learner 'bbsc' }"
    assert 0.5 < taught.query(transfer_query)[0].f1 < 1


def test_bbsc_kt_threshold_comes_from_rule(taught, training_texts):
    taught.rules.add(taught.rules.show("weak-transfer").text.replace("<= 0.5", "<= 1"), name="weak-transfer")
    (trained,) = taught.teach("a", encoder=TINY, recipe="bbsc-kt").teachers
    assert all("weak-transfer" in trained.refused[name] for name in "bc")
    assert set(training_texts["a"]) <= set(generate_code_examples(0)[0])
    assert taught.why("a", source="b").holds


def test_nb_student_uses_soft_labels_without_sources(taught):
    assert taught.teach("a", recipe="nb-student", unlabelled=["the item is 555555"]).teachers == []
    predictions = taught.predict("a", ["555555", generate_code_examples(1)[0][0].split()[-1]], model="student")
    assert (predictions.labels[0], predictions.evidence) == ("number", [True, False])


def test_corrections_override_then_withdraw_teacher(taught):
    numbers = [text for text in generate_code_examples(0)[0][1::2] if "item" in text]
    taught.learn("a", numbers[:1], ["word"], tags={"owner": "public"})
    assert (taught.predict("a", numbers[:1]).labels, len(taught.query(TEACHERS_QUERY))) == (["word"], 3)
    result = taught.learn("a", numbers[1:10], ["word"] * 9, tags={"owner": "public"})
    assert "teacher withdrawn: 10 of the task's labels have been corrected" in str(result)
    assert taught.teach("a").tasks[0].adopted
    assert taught.predict("a", numbers[:10]).labels == ["word"] * 10


def force_adoption(monkeypatch):
    """Make each new teacher win its validation."""
    select_winner = validation.select_winner

    def select_new_teacher(*args, **kwargs):
        return replace(select_winner(*args, **kwargs), new_teacher_wins=True, stored_winner=None)

    monkeypatch.setattr(validation, "select_winner", select_new_teacher)


def test_teach_keeps_corrections_and_extra_texts_across_teachers(taught, monkeypatch):
    text = next(text for text in generate_code_examples(0)[0][1::2] if "item" in text)
    taught.learn("a", [text], ["word"], tags={"owner": "public"})
    force_adoption(monkeypatch)
    result = taught.teach("a")
    assert result.tasks[0].adopted
    assert taught.predict("a", [text]).labels == ["word"]
    assert taught.predict("a", ["777777", "zqzqzq"], model="student").evidence == [True, True]


def test_teach_converges_on_shared_teacher(taught, monkeypatch):
    taught.learn("d", *generate_code_examples(5, 60), tags={"owner": "public"})
    force_adoption(monkeypatch)
    (latest,) = taught.teach("d").teachers
    monkeypatch.undo()
    taught.refresh()
    assert taught.teach(encoder=TINY).teachers == []
    assert [task.teacher for task in taught.tasks()] == [latest.id] * 4


def test_teach_keeps_teacher_on_small_validation_set(taught):
    taught.learn("d", *generate_code_examples(5, 16), tags={"owner": "public"})
    shared_teacher = taught.teach("d", encoder=TINY).tasks[0].teacher
    (task_result,) = taught.teach("d", encoder=TINY, recipe="bbsc").tasks
    assert task_result.student_score == 1
    assert task_result.teacher == shared_teacher is not None


def test_teach_does_not_restore_withdrawn_teacher(taught):
    def forbid_source(stage, done, total):
        if stage == "Validation":
            taught.tag("c", owner="acme")

    Lore(taught.folder, progress=forbid_source).teach("a", encoder=TINY, recipe="bbsc")
    assert not taught.query("ASK { task:a lore:servedBy/prov:wasDerivedFrom+ task:c }")


def test_teach_rejects_unlabelled_texts_for_several_owners(taught):
    taught.tag("c", owner="acme")
    with pytest.raises(InputError, match="several owners"):
        taught.teach(encoder=TINY, unlabelled=["a secret"])


def test_teach_accepts_label_without_examples(lore):
    texts, labels = generate_code_examples(0)
    lore.learn("a", [*texts, "the item is ???"], [*labels, "other"])
    assert lore.learn("a", ["the item is ???"], ["word"]).labels["other"] == 0
    lore.teach(encoder=TINY)
    predictions = lore.predict("a", ["the item is 777777", "the item is zqzqzq"], model="teacher")
    assert predictions.classes == ["number", "other", "word"]
    assert predictions.labels == ["number", "word"]
    assert predictions.scores.sum(axis=1) == pytest.approx([1, 1])


def test_teach_logs_adoption_without_texts(lore, caplog):
    texts, labels = generate_code_examples(0)
    lore.learn("a", texts, labels)
    with caplog.at_level("DEBUG", logger="ontolore"):
        (task_result,) = lore.teach(encoder=TINY).tasks
    assert f"Task a adopted teacher {task_result.teacher}" in caplog.messages
    assert not any(text in caplog.text for text in texts)


def test_teach_warns_of_nb_student_without_teacher(lore):
    lore.learn("a", *generate_code_examples(0, size=4))
    assert "The learner of a is now nb-student" in str(lore.teach(encoder=TINY, recipe="nb-student"))
