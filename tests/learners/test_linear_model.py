"""`TermModel`, and the metrics."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_fscore_support

from ontolore.corpus.terms import compute_term_ids
from ontolore.errors import InputError, StoreError
from ontolore.learners.linear_model import TermModel
from ontolore.learners.metrics import compute_calibration_error, compute_class_scores

TERMS = ["good", "bad", "not good", "好", ":)"]
WEIGHTS = [[0, 0.1, 2.3], [3.1, 0, 0], [4.7, 1, -2], [0, 0, 1.9], [0, 0.4, 1.1]]
BIAS = [0.2, 0, -0.1]
TEXTS = st.lists(st.sampled_from([*TERMS, "other"]) | st.text(max_size=5), max_size=8).map(" ".join)


def make_model(favour=(0, 0, 0)):
    return TermModel(("bad", "fair", "good"), compute_term_ids(TERMS), WEIGHTS, bias=BIAS, favour=favour)


def test_score_flags_texts_without_evidence():
    scores, evidence = make_model().score(["good", "", "  ", ":)", "other"])
    assert evidence.tolist() == [True, False, False, True, False]
    assert scores.sum(axis=1) == pytest.approx(1)
    assert make_model().score([])[0].shape == (0, 3)


def test_score_rejects_bare_string():
    with pytest.raises(InputError, match="list"):
        make_model().score("good")


@given(st.lists(TEXTS, min_size=1, max_size=5))
def test_score_is_independent_of_batch_and_threads(batch):
    individual_scores = np.vstack([make_model().score([text + "\r\n"])[0] for text in batch])
    assert np.array_equal(make_model().score(batch * 1001)[0], np.tile(individual_scores, (1001, 1)))


@given(TEXTS)
def test_compute_contributions_sum_to_logits(text):
    odds = np.exp(
        np.sum([BIAS, *(contribution for _, contribution in make_model().compute_contributions(text))], axis=0)
    )
    assert make_model().score([text])[0][0] == pytest.approx(odds / odds.sum())


def test_compute_contributions_sorts_by_strength():
    assert [term for term, _ in make_model().compute_contributions("Not GOOD at all")] == ["not good", "good"]


@given(TEXTS)
def test_predict_applies_decision_offset_only_to_label(text):
    favour = np.array([0, 0.8, 0.3])
    plain_scores = make_model().score([text])[0]
    predictions = make_model(favour).predict([text])
    assert predictions.label_indices[0] == (np.log(plain_scores) + favour).argmax()
    assert np.array_equal(predictions.scores, plain_scores)


def test_from_bytes_preserves_scores():
    original = make_model((0, 0.8, 0.3))
    restored = TermModel.from_bytes(original.to_bytes())
    assert restored.classes == original.classes
    assert np.array_equal(restored.score(TERMS)[0], original.score(TERMS)[0])


@pytest.mark.parametrize("corrupt_data", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-1] + b"\xff"])
def test_from_bytes_rejects_corrupt_data(corrupt_data):
    with pytest.raises(StoreError, match="damaged"):
        TermModel.from_bytes(corrupt_data(make_model().to_bytes()))


def test_score_of_no_texts_runs_no_compiled_code(monkeypatch):
    for name in ("build_term_index", "score_texts"):
        monkeypatch.setattr(
            f"ontolore.learners.linear_model.{name}", lambda *_: pytest.fail("compiled code was called")
        )
    assert TermModel.from_bytes(make_model().to_bytes()).score([])[0].shape == (0, 3)


def test_module_imports_no_training_library():
    code = "import sys, ontolore.learners.linear_model; print(*sys.modules)"
    module_names = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"scipy.sparse", "scipy.optimize", "sklearn", "torch"} & set(module_names)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_compute_class_scores_matches_sklearn(pairs):
    y_true, y_pred = zip(*pairs, strict=True)
    expected = precision_recall_fscore_support(y_true, y_pred, labels=range(4), zero_division=0)
    assert np.allclose(compute_class_scores(y_true, y_pred, 4), expected)


def test_compute_calibration_error_sums_absolute_bin_errors():
    assert compute_calibration_error([1, 0], [[1.0, 0.0], [0.6, 0.4]]) == pytest.approx((1.0 + 0.4) / 2)
