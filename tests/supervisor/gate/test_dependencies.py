"""Inherited labels, labels without examples, and stale models."""

from dataclasses import replace

import numpy as np
import pytest

from ontolore import Lore
from ontolore.errors import NewLabelError
from ontolore.kb.records import ModelAssignment
from ontolore.kb.store import Store
from ontolore.supervisor.gate.dependencies import find_stale_models, get_inherited_labels
from ontolore.supervisor.results import StaleModel, describe_stale_models

KEYWORDS = {"billing": "invoice", "shipping": "parcel", "account": "password", "returns": "refund"}
TEST_TEXTS = [f"about the {keyword}" for keyword in KEYWORDS.values()]
EXAMPLES = ["a wrong invoice", "a late parcel"], ["billing", "shipping"]
FORBID_SOURCE = "CONSTRUCT { task:source lore:forbiddenFor task:target } WHERE { task:source a lore:Task }"


def make_examples(suffix, labels=KEYWORDS):
    openings = ("where is my", "help with my", "a question on the", "please check the", "problem with a")
    rows = [(f"{opening} {KEYWORDS[label]} {suffix}", label) for label in labels for opening in openings]
    return [text for text, _ in rows], [label for _, label in rows]


UNLABELLED_TEXTS = make_examples("please")[0]


def get_task(lore, name="target"):
    return next(task for task in lore.tasks() if task.name == name)


@pytest.fixture(scope="module")
def inheriting_directory(tmp_path_factory):
    with Lore(tmp_path_factory.mktemp("inheriting") / "kb") as lore:
        lore.learn("source", *make_examples("today"))
        lore.learn("target", UNLABELLED_TEXTS)
    return lore.folder


@pytest.fixture
def inheriting_lore(copy_knowledge_base, inheriting_directory):
    """A knowledge base in which `target` has no labelled examples, and inherits four labels from `source`."""
    return copy_knowledge_base(inheriting_directory)


def test_learn_keeps_inherited_labels(inheriting_lore):
    assert inheriting_lore.learn("target", *EXAMPLES).labels == {
        "account": 0,
        "billing": 1,
        "returns": 0,
        "shipping": 1,
    }
    assert inheriting_lore.predict("target", TEST_TEXTS).labels == list(KEYWORDS)
    assert get_task(inheriting_lore).inherited_labels == dict.fromkeys(KEYWORDS, "source")
    with pytest.raises(NewLabelError, match="Did you mean 'account'"):
        inheriting_lore.learn("target", ["locked out"], ["acount"])
    inheriting_lore.learn("source", ["hello there"], ["greeting"])
    assert set(inheriting_lore.learn("target", ["too expensive"], ["price"]).labels) == {*KEYWORDS, "price"}


def test_learn_replaces_inherited_labels_with_separate_set(inheriting_lore):
    report = inheriting_lore.learn("target", EXAMPLES[0], ["urgent", "routine"], dry_run=True)
    assert set(report.labels) == {"urgent", "routine"}
    assert "instead of the inherited one" in str(report)
    report = inheriting_lore.learn("target", EXAMPLES[0], ["urgent", "routine"], new_labels=["urgent", "routine"])
    assert set(report.labels) == {*KEYWORDS, "urgent", "routine"}


@pytest.mark.parametrize("removal", ["forbid", "forget"])
def test_inherited_labels_of_removed_source_have_no_influence(inheriting_lore, tmp_path, removal):
    inheriting_lore.learn("target", *EXAMPLES)
    inheriting_lore.learn("newer", *make_examples("now", ["account", "returns", "billing"]), tags={"owner": "other"})
    if removal == "forbid":
        inheriting_lore.rules.add(FORBID_SOURCE, name="forbid-source")
    else:
        inheriting_lore.forget("source")
    with Lore(tmp_path / "alone") as expected_lore:
        expected_lore.learn("target", [*UNLABELLED_TEXTS, *EXAMPLES[0]], [None] * len(UNLABELLED_TEXTS) + EXAMPLES[1])
        assert np.array_equal(
            inheriting_lore.predict("target", TEST_TEXTS).scores, expected_lore.predict("target", TEST_TEXTS).scores
        )
    assert get_task(inheriting_lore).labels == {"billing": 1, "shipping": 1}
    if removal == "forbid":
        inheriting_lore.rules.remove("forbid-source")
        assert inheriting_lore.predict("target", TEST_TEXTS).labels == list(KEYWORDS)
    else:
        with inheriting_lore._kb.begin_read() as store:
            assert store.get_task("target").inherited_labels == {}


def test_inherited_labels_fall_back_to_permitted_source(lore, tmp_path):
    with Lore(tmp_path / "without") as expected_lore:
        lore.learn("source", *make_examples("please"))
        for knowledge_base in (lore, expected_lore):
            knowledge_base.learn("second", *make_examples("now", ["billing", "shipping", "account"]))
            knowledge_base.learn("target", UNLABELLED_TEXTS)
            knowledge_base.learn("target", *EXAMPLES)
        assert set(get_task(lore).labels) == set(KEYWORDS)
        lore.rules.add(FORBID_SOURCE, name="forbid-source")
        assert set(get_task(lore).labels) == {"billing", "shipping", "account"}
        assert np.array_equal(
            lore.predict("target", TEST_TEXTS).scores, expected_lore.predict("target", TEST_TEXTS).scores
        )


@pytest.mark.parametrize("removal", ["forbid", "forget"])
@pytest.mark.parametrize("later_change", ["texts", "source_label", "separate_set"])
def test_inherited_labels_equal_those_without_removed_source(lore, tmp_path, removal, later_change):
    source_labels = ["billing", "shipping"] if later_change == "separate_set" else list(KEYWORDS)
    with Lore(tmp_path / "without") as expected_lore:
        lore.learn("source", *make_examples("please", source_labels))
        for knowledge_base in (lore, expected_lore):
            knowledge_base.learn("second", *make_examples("now", ["billing", "shipping", "account"]))
            knowledge_base.learn("third", *make_examples("as soon as you can", ["billing", "shipping", "returns"]))
            knowledge_base.learn("target", make_examples("please", source_labels)[0])
            if later_change == "texts":  # makes `third` more similar than `second`
                knowledge_base.learn("target", *make_examples("as soon as you can", ["billing", "shipping"]))
            elif later_change == "source_label":
                knowledge_base.learn("second", *make_examples("now", ["returns"]))
                knowledge_base.learn("target", *EXAMPLES)
            else:
                knowledge_base.learn("target", ["my password", "my refund"], ["account", "returns"])
        assert "second" not in get_task(lore).inherited_labels.values()
        if removal == "forbid":
            lore.rules.add(FORBID_SOURCE, name="forbid-source")
        else:
            lore.forget("source")
        assert get_task(lore).inherited_labels == get_task(expected_lore).inherited_labels
        assert set(get_task(lore).inherited_labels.values()) == {"second"}
        assert np.array_equal(
            lore.predict("target", TEST_TEXTS).scores, expected_lore.predict("target", TEST_TEXTS).scores
        )


def test_forget_erases_label_candidate(lore):
    lore.learn("source", *make_examples("please"))
    lore.learn("unrelated", ["buy now", "see you"], ["spam", "ham"])
    lore.learn("target", UNLABELLED_TEXTS)
    for expected in (["source", "unrelated"], ["source"]):
        with lore._kb.begin_read() as store:
            assert list(store.get_decision("target").label_candidates) == expected
        lore.forget(expected[-1])


def test_refresh_ranks_label_candidates_again_if_none_is_granted(lore):
    lore.learn("source", *make_examples("please"))
    lore.learn("unrelated", ["buy now", "see you"], ["spam", "ham"])
    lore.learn("target", UNLABELLED_TEXTS)
    lore.forget("source")
    assert get_task(lore).student is None
    lore.learn("newer", *make_examples("now"))
    lore.refresh()
    assert get_task(lore).inherited_labels == dict.fromkeys(KEYWORDS, "newer")


def test_get_inherited_labels_reads_decision_of_old_record(inheriting_lore):
    with inheriting_lore._kb.begin_read() as store:
        old_record = replace(store.get_task("target"), inherited_labels=None)
        assert get_inherited_labels(store, old_record) == dict.fromkeys(KEYWORDS, "source")
        assert get_inherited_labels(store, replace(store.get_task("source"), inherited_labels=None)) == {}


def test_learn_keeps_label_whose_last_example_is_corrected(lore):
    lore.learn("target", ["invoice", "parcel", "password", "refund"], list(KEYWORDS))
    assert "'returns' of target has no examples" in str(lore.learn("target", ["refund"], ["billing"]))
    assert lore.predict("target", "invoice").classes == sorted(KEYWORDS)
    lore.forget("target", ["password"])
    assert get_task(lore).labels == {"billing": 2, "returns": 0, "shipping": 1}
    assert lore.check()
    report = lore.learn("target", ["parcel"], ["shipping"], label_map=["returns="])
    assert report.labels == {"billing": 2, "shipping": 1}


def test_stale_dependents_are_reported_until_refresh(inheriting_lore):
    expected = [StaleModel("target", "student", ["source"])]
    report = inheriting_lore.learn("source", ["where is my invoice today"], ["shipping"])
    consistency = inheriting_lore.check()
    assert report.effects.stale == get_task(inheriting_lore).stale == consistency.stale == expected
    assert consistency
    for output in (report, consistency):
        assert "The student of target is stale: the examples of source changed. Run refresh." in str(output)
    assert "student stale (source changed): run refresh" in str(inheriting_lore.tasks())
    assert "target" in inheriting_lore.refresh().retrained
    assert inheriting_lore.check().stale == []


def test_learn_reads_only_decisions_of_dependents(inheriting_lore, monkeypatch):
    inheriting_lore.learn("unrelated", ["buy now", "see you"], ["spam", "ham"])
    read_names = set()
    read_decision = Store.get_decision

    def record_read(store, name):
        read_names.add(name)
        return read_decision(store, name)

    monkeypatch.setattr(Store, "get_decision", record_read)
    inheriting_lore.learn("source", ["another invoice"], ["billing"], dry_run=True)
    assert read_names == {"source", "target"}


def test_find_stale_models_reports_teacher_of_changed_source(inheriting_lore):
    with inheriting_lore._kb.begin_write() as store:  # rolled back
        student = store.get_model(store.get_assignment("target", "student").model)
        revisions = {"source": "outdated", "target": "outdated"}
        store.put_model(replace(student, id="teacher", role="teacher", revisions=revisions), b"")
        store.put_assignment("target", "teacher", ModelAssignment("teacher"))
        stale_models = find_stale_models(store, "target")
    assert describe_stale_models(stale_models) == [
        "The teacher of target is stale: the examples of source changed. Run teach."
    ]
