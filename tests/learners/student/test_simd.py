"""Problems in different SIMD lanes do not affect each other."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, Source
from ontolore.corpus.term_numbering import number_terms
from ontolore.learners.student import design_matrix
from ontolore.learners.student.design_matrix import TARGET, build_design_matrix
from ontolore.learners.student.member import EnsembleMember
from ontolore.learners.student.train import train_student

LABELS = ("bad", "good", "odd")
EXAMPLES = Examples(tuple(f"{LABELS[row % 3]} tea {row % 7} cup{row}" for row in range(30)), LABELS * 10)


def fit_member(examples, folds):
    matrix = build_design_matrix(examples, Grant("tea", LABELS), np.zeros(0, np.int64))
    term_count = len(matrix.vocabulary)
    return EnsembleMember((TARGET,), np.zeros((term_count, 3), np.float32), np.ones(term_count, np.float32)).fit(
        matrix, folds, 0
    )


def test_member_fit_is_independent_of_other_lanes():
    folds = np.split(np.arange(30), 5)
    all_folds = fit_member(EXAMPLES, folds)
    one_fold = fit_member(EXAMPLES, folds[3:4])
    assert np.array_equal(all_folds.margins[folds[3]], one_fold.margins)
    assert np.array_equal(all_folds.weights, one_fold.weights)
    assert all_folds.margins.argmax(axis=1).tolist() == [0, 1, 2] * 10


def test_member_fit_excludes_held_out_label():
    examples = Examples((*EXAMPLES.texts, "kettle lid"), (*EXAMPLES.labels, "odd"))
    fit = fit_member(examples, [np.array([30])])
    assert np.ptp(fit.margins) < 0.3


def test_train_student_ignores_counts_of_sampled_source(monkeypatch):
    monkeypatch.setattr(design_matrix, "MAX_SOURCE_EXAMPLES", 15)
    source = Source(
        "past", EXAMPLES.take(range(15)), Counts.from_examples(EXAMPLES), dict(zip(LABELS, LABELS, strict=True)), 1
    )
    model = train_student(Examples(), Grant("tea", LABELS, (source,))).model
    assert model.score(["cup3", "cup20"])[1].tolist() == [True, False]


@given(st.integers(0, 99), st.sampled_from([0, 1, 50, 100_000]))
def test_number_terms_matches_numpy_unique(seed, size):
    ids = np.random.default_rng(seed).integers(-size, size + 1, size)
    terms, frequencies, term_indices = number_terms(ids)
    order = np.argsort(terms)
    expected_terms, expected_frequencies = np.unique(ids, return_counts=True)
    assert np.array_equal(terms[term_indices], ids)
    assert np.array_equal(terms[order], expected_terms)
    assert np.array_equal(frequencies[order], expected_frequencies)
