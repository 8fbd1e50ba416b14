"""The scikit-learn adapter."""

import random
import re

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

from ontolore import LoreClassifier
from ontolore.errors import InputError, StoreError

TEST_TEXTS = ["it broke after a week", "works well", "predictable", ""]


def make_random_examples(size=60):
    """Return texts whose labels can be memorised, but not generalized."""
    rng = random.Random(0)
    texts = [" ".join("".join(rng.choices("abcdefgh", k=7)) for _ in range(6)) + ", Really." for _ in range(size)]
    return texts, ["positive", "negative"] * (size // 2)


@pytest.fixture
def grant_all_rule(write):
    return write("all.rq", "# All.\nCONSTRUCT { ?s lore:appliesTo ?t } WHERE { ?a lore:source ?s ; lore:target ?t }")


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_mixin_order",
        "check_estimators_unfitted",
    ],
)
def test_classifier_passes_sklearn_checks(check):
    assert is_classifier(LoreClassifier())
    getattr(estimator_checks, check)("LoreClassifier", LoreClassifier())


def test_fit_matches_learn_without_writing(learned, sample):
    graph_before = learned.export()
    fitted = LoreClassifier(learned, tags={"sector": "hardware"}).fit(*sample["flashlights"])
    assert learned.export() == graph_before
    run = learned.learn("flashlights", *sample["flashlights"], tags={"sector": "hardware"})
    assert fitted.sources_ == run.granted != []
    assert np.array_equal(fitted.predict_proba(TEST_TEXTS), learned.predict("flashlights", TEST_TEXTS).scores)


def test_fit_without_kb_discards_earlier_fit(lore, sample):
    lore.learn("kettles", *sample["kettles"])
    refitted = LoreClassifier().fit(*sample["films"]).fit(*sample["kettles"])
    assert np.array_equal(refitted.predict_proba(TEST_TEXTS), lore.predict("kettles", TEST_TEXTS).scores)


def test_fit_applies_rules_of_task(learned, sample, write, no_media):
    assert "films" in LoreClassifier(learned, task="kettles").fit(*sample["kettles"]).sources_
    learned.rules.add(write("no-media.rq", no_media))
    fitted = LoreClassifier(learned, task="kettles").fit(*sample["kettles"])
    assert "films" not in fitted.sources_
    assert np.array_equal(fitted.predict_proba(TEST_TEXTS), learned.predict("kettles", TEST_TEXTS).scores)


def test_fit_applies_entity_rules(learned, sample, write):
    learned.learn("films", [f"the {thing} by Acme was great" for thing in "abcdef"], ["positive"] * 6)
    learned.rules.add(
        write(
            "names.rq", "# No names.\nCONSTRUCT { ?w lore:blockedFor ?t } WHERE { ?w a lore:Entity . ?t a lore:Task }"
        )
    )
    fitted = LoreClassifier(learned).fit(*sample["flashlights"])
    assert "acme" in learned.learn("flashlights", *sample["flashlights"]).blocked
    texts = [*TEST_TEXTS, "acme"]
    assert np.array_equal(fitted.predict_proba(texts), learned.predict("flashlights", texts).scores)


def test_fit_isolates_owners(lore, sample):
    lore.learn("headphones", *sample["headphones"], tags={"owner": "acme"})
    with pytest.raises(InputError, match="needs an owner"):
        LoreClassifier(lore).fit(*sample["kettles"])
    with pytest.raises(InputError, match="belongs to acme"):
        LoreClassifier(lore, task="headphones", tags={"owner": "zenith"}).fit(*sample["kettles"])
    fits = [LoreClassifier(lore, tags={"owner": owner}).fit(*sample["kettles"]) for owner in ("acme", "zenith")]
    assert [fit.sources_ for fit in fits] == [["headphones"], []]


@pytest.mark.parametrize("compacted", [False, True])
def test_fit_excludes_source_with_same_texts(lore, grant_all_rule, compacted):
    texts, labels = make_random_examples()
    lore.learn("old", texts, labels)
    lore.rules.add(grant_all_rule)
    if compacted:
        lore.compact(drop_texts=["old"])
    expected_scores = cross_val_score(LoreClassifier(), texts, labels, cv=2, scoring="neg_log_loss").tolist()
    for options in ({"task": "old"}, {}, {"exclude": ["old"]}):
        assert (
            cross_val_score(LoreClassifier(lore, **options), texts, labels, cv=2, scoring="neg_log_loss").tolist()
            == expected_scores
        )


def test_fit_detects_duplicates_after_preprocessing(lore, grant_all_rule):
    texts, labels = make_random_examples()
    lore.learn("old", texts, labels)
    lore.rules.add(grant_all_rule)
    preprocessor = FunctionTransformer(lambda batch: [re.sub(r"\W+", " ", text.lower()) for text in batch])
    fitted = make_pipeline(preprocessor, LoreClassifier(lore)).fit(texts[:30], labels[:30])
    assert (fitted[-1].copies_, fitted[-1].sources_) == (["old"], [])
    assert fitted.score(texts[30:], labels[30:]) < 0.7


def test_predict_warns_of_held_out_texts_in_source(lore, grant_all_rule):
    texts, labels = make_random_examples()
    lore.learn("old", [*texts[30:], "Thanks!"], [*labels[30:], "positive"])
    lore.rules.add(grant_all_rule)
    fitted = LoreClassifier(lore).fit([*texts[:30], "thanks"], [*labels[:30], "positive"])
    assert fitted.sources_ == ["old"]
    with pytest.warns(UserWarning, match=r"30 of 30 texts.*exclude=\['old'\]"):
        fitted.predict(texts[30:])


def test_grid_search_runs_in_parallel_and_pickles_without_kb(learned, sample, tmp_path):
    texts, labels = sample["kettles"]
    classifier = LoreClassifier(learned, task="kettles", label_map={0: "negative", 1: "positive"})
    search = GridSearchCV(classifier, {"learner": ["student", "nb-student"]}, cv=2, n_jobs=2, error_score="raise")
    search.fit(pd.DataFrame({"text": texts}), np.equal(labels, "positive").astype(int))
    assert search.best_score_ > 0.7
    assert search.classes_.tolist() == [0, 1]
    assert search.best_estimator_.sources_
    joblib.dump(search, tmp_path / "search.joblib")
    learned.close()
    learned.folder.rename(tmp_path / "moved")
    assert np.array_equal(
        joblib.load(tmp_path / "search.joblib").predict_proba(TEST_TEXTS), search.predict_proba(TEST_TEXTS)
    )
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_).predict(TEST_TEXTS)


@pytest.mark.parametrize("labels", [[10, 2, -1], [1.0, 0.0, 2.0], [True, False, True], ["b ", "苦情", "A"]])
def test_fit_preserves_class_types_and_order(labels):
    texts = np.array([["red apple"], ["green leaf"], ["blue sky"]])
    fitted = LoreClassifier().fit(texts, pd.Series(labels, index=[5, 1, 3]))
    assert repr(fitted.classes_.tolist()) == repr(sorted({*labels}))
    assert repr(fitted.predict(texts).tolist()) == repr(labels)


def test_fit_warns_of_unknown_label_map_key_and_task(learned):
    texts, labels = ["works well", "broke at once"], ["Good", "bad"]
    classifier = LoreClassifier(learned, task="ketles", label_map={"good": "positive", "badd": "negative"})
    with pytest.warns(UserWarning, match="Did you mean") as caught:
        classifier.fit(texts, labels)
    assert [str(warning.message) for warning in caught] == [
        "y has no class badd, which label_map names. Did you mean bad?",
        "There is no task ketles, so it is taken for a new one. Did you mean kettles?",
    ]
    assert classifier.model_.classes == ["bad", "positive"]
    with pytest.raises(InputError, match="must be a mapping"):
        LoreClassifier(label_map=["bad=negative"]).fit(texts, labels)


def test_classifier_works_in_calibrator(sample):
    assert CalibratedClassifierCV(LoreClassifier(), cv=2).fit(*sample["kettles"]).score(*sample["kettles"]) > 0.8


@pytest.mark.parametrize(
    ("classifier", "labels", "message"),
    [
        (LoreClassifier(), None, "y is None"),
        (LoreClassifier(), ["a", None], "no label for 1"),
        (LoreClassifier(), ["a", "a"], "one class"),
        (LoreClassifier(), ["a", "A"], "distinct names"),
        (LoreClassifier(), [0.5, 0.7], "continuous"),
        (LoreClassifier(), [0, 1, 1], "2 texts but 3 labels"),
        (LoreClassifier(seed=-1), [0, 1], "seed"),
        (LoreClassifier(learner="studnet"), [0, 1], "Did you mean student"),
        (LoreClassifier(exclude=["absent"]), [0, 1], "no task absent"),
        (make_pipeline(CountVectorizer(), LoreClassifier()), [0, 1], "vectorizer"),
    ],
)
def test_fit_raises_value_error_for_invalid_input(classifier, labels, message):
    with pytest.raises(ValueError, match=message):
        classifier.fit(["good", "bad"], labels)


def test_fit_does_not_create_missing_directory(tmp_path):
    with pytest.raises(StoreError, match="no knowledge base"):
        LoreClassifier(tmp_path / "absent").fit(["good", "bad"], [1, 0])
    assert not (tmp_path / "absent").exists()
