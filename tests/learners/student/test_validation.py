"""Validation scores, calibration and the paired test."""

import random
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, Source
from ontolore.corpus.reading import read_tasks
from ontolore.learners.metrics import compute_calibration_error, compute_macro_f1, compute_paired_p_value
from ontolore.learners.student.design_matrix import build_design_matrix
from ontolore.learners.student.train import train_student

GRANT = Grant("coin", ("a", "b"))


def make_random_examples(count, seed=0):
    """Return texts whose labels are coin flips, so that a true score is about 0.5."""
    generator = random.Random(seed)
    texts = tuple(" ".join(f"w{generator.randrange(300)}" for _ in range(8)) for _ in range(count))
    return Examples(texts, tuple(generator.choices("ab", k=count)))


def add_variants(examples, *templates):
    texts = tuple(template.format(text) for template in ("{}", *templates) for text in examples.texts)
    return Examples(texts, examples.labels * (len(templates) + 1))


def make_grant(examples):
    return replace(
        GRANT, sources=(Source("source", examples, Counts.from_examples(examples), {"a": "a", "b": "b"}, 1),)
    )


def test_train_student_score_excludes_near_duplicates():
    examples = add_variants(make_random_examples(200), "Fwd: {}", "{} thanks")
    assert train_student(examples, GRANT).score == pytest.approx(0.5, abs=0.1)


def test_train_student_score_excludes_near_duplicates_in_source():
    examples = make_random_examples(200)
    retweets = replace(examples, texts=tuple(f"RT @ann: {text}" for text in examples.texts))
    assert train_student(examples, make_grant(retweets)).score == pytest.approx(0.5, abs=0.1)


def test_train_student_score_is_stable_with_retweets(shared_data):
    train, test = (read_tasks(shared_data / "airlines" / part / "United.csv")[0].examples for part in ("train", "test"))
    tweets = train.take(range(500))
    y_true = [tweets.classes.index(label) for label in test.labels]
    results = []
    for examples in (tweets, add_variants(tweets, "RT @someone: {}")):
        result = train_student(examples, Grant("United", tweets.classes))
        predictions = result.model.predict(test.texts)
        results.append([result.score, compute_macro_f1(y_true, predictions.label_indices)])
        assert compute_calibration_error(y_true, predictions.scores, predictions.label_indices) < 0.07
    assert results[1] == pytest.approx(results[0], abs=0.03)


@pytest.mark.parametrize("minority_count", [0, 1, 2, 4])
def test_train_student_confidence_follows_class_prior(minority_count):
    labels = ("a",) * minority_count + ("b",) * (8 - minority_count)
    model = train_student(replace(make_random_examples(8), labels=labels), GRANT).model
    confidence = model.predict(make_random_examples(200, seed=1).texts).probabilities.mean()
    expected_accuracy = (8 - minority_count + 1) / (8 + 2)  # Laplace's rule of succession
    assert confidence < expected_accuracy + 0.04


@pytest.mark.parametrize("labels", [(), ("a",), ("a", "a", "a"), ("a", "b") * 10])
def test_train_student_keeps_labels_without_examples(labels):
    examples = Examples(tuple(f"cue{label} {index}" for index, label in enumerate(labels)), labels)
    model = train_student(examples, Grant("task", ("a", "b", "c"))).model
    predictions = model.predict(["cuea", "unknown"])
    assert model.classes == ("a", "b", "c")
    assert predictions.label_indices[0] == 0
    assert (predictions.scores > 0).all()
    assert predictions.scores.sum(axis=1) == pytest.approx(1)


def test_build_design_matrix_samples_source_as_store_does(lore, monkeypatch):
    examples = make_random_examples(60)
    lore.learn("source", examples.texts, examples.labels)
    # After `learn`, whose deferred imports would otherwise copy the patched value for all later tests.
    monkeypatch.setattr("ontolore.learners.student.design_matrix.MAX_SOURCE_EXAMPLES", 20)
    with lore._kb.begin_read() as store:
        sample = Examples(*zip(*store.sample_labelled_examples("source", 20), strict=True))
    full_matrix, sampled_matrix = (
        build_design_matrix(Examples(), make_grant(part), np.zeros(0, np.int64)) for part in (examples, sample)
    )
    assert np.array_equal(full_matrix.vocabulary, sampled_matrix.vocabulary)


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=6))
def test_compute_paired_p_value_matches_enumeration(rows):
    y_true, first, second = map(np.array, zip(*rows, strict=True))
    differences = np.array(
        [
            compute_macro_f1(y_true, np.where(swap, second, first))
            - compute_macro_f1(y_true, np.where(swap, first, second))
            for swap in product([False, True], repeat=len(rows))
        ]
    )
    is_tied = np.isclose(differences, differences[0])
    expected = np.mean((differences > differences[0]) & ~is_tied) + np.mean(is_tied) / 2
    assert compute_paired_p_value(y_true, first, second) == pytest.approx(expected)
