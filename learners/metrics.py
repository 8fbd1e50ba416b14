"""Classification metrics. Labels are passed as indices into the list of classes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

_CALIBRATION_BIN_COUNT = 10
_MAX_EXACT_TEST_SIZE = 12  # the number of differing predictions up to which the paired test is exhaustive


class ClassScores(NamedTuple):
    """Metrics with one value for each class. A ratio with a denominator of 0 is 0."""

    precision: NDArray[np.float64]
    recall: NDArray[np.float64]
    f1: NDArray[np.float64]
    support: NDArray[np.int64]  # the number of texts with each true label


def compute_class_scores(y_true: ArrayLike, y_pred: ArrayLike, class_count: int = 0) -> ClassScores:
    """Compute the precision, recall, F1 and support of each class.

    Args:
        y_true: The true label indices.
        y_pred: The predicted label indices.
        class_count: The minimum number of classes in the result.

    Returns:
        Arrays indexed by class.

    >>> compute_class_scores([0, 0, 1], [0, 1, 1]).recall.tolist()
    [0.5, 1.0]
    """
    y_true = np.asarray(y_true, np.int64)
    y_pred = np.asarray(y_pred, np.int64)
    class_count = max(class_count, int(y_true.max(initial=-1)) + 1, int(y_pred.max(initial=-1)) + 1)
    true_positives = np.bincount(y_true[y_true == y_pred], minlength=class_count)
    support = np.bincount(y_true, minlength=class_count)
    prediction_counts = np.bincount(y_pred, minlength=class_count)
    return ClassScores(
        precision=true_positives / np.maximum(prediction_counts, 1),
        recall=true_positives / np.maximum(support, 1),
        f1=2 * true_positives / np.maximum(support + prediction_counts, 1),
        support=support,
    )


def compute_macro_f1(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Compute the macro-averaged F1.

    Args:
        y_true: The true label indices.
        y_pred: The predicted label indices.

    Returns:
        The mean F1 of the classes that occur in `y_true`, or 0 if there are no texts.

    >>> compute_macro_f1([0, 0, 0, 1], [0, 0, 0, 0]) == (6 / 7 + 0) / 2
    True
    """
    scores = compute_class_scores(y_true, y_pred)
    return float(scores.f1.sum() / max(int(np.count_nonzero(scores.support)), 1))


def compute_accuracy(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Return the fraction of `y_pred` that equals `y_true`, or 0 if there are no texts.

    >>> compute_accuracy([0, 0, 0, 1], [0, 0, 0, 0])
    0.75
    """
    is_correct = np.equal(y_true, y_pred)
    return float(is_correct.sum() / max(is_correct.size, 1))


def compute_calibration_error(y_true: ArrayLike, probabilities: ArrayLike, y_pred: ArrayLike | None = None) -> float:
    """Compute the expected calibration error (ECE) over ten equal-width confidence bins.

    Args:
        y_true: The true label indices.
        probabilities: Texts x classes.
        y_pred: The predicted label indices. The default is the most probable class of each text.

    Returns:
        The absolute difference between mean confidence and accuracy in each bin, weighted by the bin's size.

    >>> compute_calibration_error([0, 1], [[0.75, 0.25], [0.75, 0.25]])
    0.25
    """
    scores = np.asarray(probabilities, np.float64)
    label_indices = scores.argmax(axis=1) if y_pred is None else np.asarray(y_pred, np.int64)
    confidence = scores[np.arange(len(scores)), label_indices]
    bins = np.minimum(confidence * _CALIBRATION_BIN_COUNT, _CALIBRATION_BIN_COUNT - 1).astype(np.int64)
    bin_errors = np.bincount(bins, confidence - np.equal(label_indices, y_true))
    return float(np.abs(bin_errors).sum() / max(len(scores), 1))


def compute_paired_p_value(y_true: ArrayLike, y_pred: ArrayLike, y_baseline: ArrayLike) -> float:
    """Test whether one model has a higher macro-F1 than another on the same texts.

    This is a paired permutation test: under the null hypothesis, the two predictions for a text are exchangeable.
    It is exact if they differ on at most 12 texts, and otherwise uses 4,096 permutations with a fixed seed.

    Args:
        y_true: The true label indices.
        y_pred: The predictions of the tested model.
        y_baseline: The predictions of the baseline.

    Returns:
        The one-sided mid-p-value: permutations that tie with the observed difference count half, which offsets the
        discreteness of small samples.

    >>> compute_paired_p_value([0, 1, 0, 1], [0, 1, 0, 1], [1, 0, 1, 1])
    0.0625
    """
    true_labels = np.asarray(y_true, np.int64)
    tested = np.asarray(y_pred, np.int64)
    baseline = np.asarray(y_baseline, np.int64)
    differing_rows = np.flatnonzero(tested != baseline)
    swaps = _generate_swaps(len(differing_rows))
    class_count = max(labels.max(initial=0) for labels in (true_labels, tested, baseline)) + 1
    support = np.bincount(true_labels, minlength=class_count)

    def sum_f1(original: NDArray[np.int64], replacement: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return the sum of the classes' F1 for each permutation, which replaces some of `original`."""
        changes = np.zeros((len(differing_rows), class_count), np.float32)
        changes[np.arange(len(differing_rows)), replacement[differing_rows]] = 1
        changes[np.arange(len(differing_rows)), original[differing_rows]] = -1
        true_positive_changes = changes * (true_labels[differing_rows, None] == np.arange(class_count))
        original_true_positives = np.bincount(true_labels[true_labels == original], minlength=class_count)
        true_positives = original_true_positives + swaps @ true_positive_changes
        prediction_counts = np.bincount(original, minlength=class_count) + swaps @ changes
        return np.asarray((2 * true_positives / np.maximum(support + prediction_counts, 1)).sum(axis=1))

    differences = sum_f1(tested, baseline) - sum_f1(baseline, tested)
    excess_over_observed = np.round(differences - differences[0], 9)
    return float(np.mean(excess_over_observed > 0) + np.mean(excess_over_observed == 0) / 2)


def _generate_swaps(row_count: int) -> NDArray[np.signedinteger]:
    """Return a matrix of permutations x rows, with 1 where the predictions are swapped. The first swaps nothing."""
    swaps: NDArray[np.signedinteger]
    if row_count <= _MAX_EXACT_TEST_SIZE:
        swaps = (np.arange(2**row_count)[:, None] >> np.arange(row_count)) & 1
    else:
        swaps = np.random.default_rng(0).integers(2, size=(2**_MAX_EXACT_TEST_SIZE, row_count), dtype=np.int8)
        swaps[0] = 0
    return swaps
