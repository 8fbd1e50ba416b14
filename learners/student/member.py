"""One member of the ensemble: one-vs-rest SVMs with Naive Bayes feature scaling, on a subset of the rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ontolore.corpus.jit import jit_compile
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float32Array, Float64Array
from ontolore.learners.student.design_matrix import SOURCE_ORIGINS, DesignMatrix
from ontolore.learners.student.simd import LANE_COUNT, allocate_lane_arrays
from ontolore.learners.student.svm import accumulate_by_term, compute_margins, fit_svms

_ERROR_COST = 0.4  # the SVM's parameter C
_MIN_BIGRAM_SCALE = 0.7  # a bigram's scale relative to a word's is 1 with two classes, and tends to this with many
_LOG_RATIO_WEIGHT = 1.5  # of the Naive Bayes log ratio in a term's scale; it is divided by the class count


class MemberFit(NamedTuple):
    """The result of fitting one member.

    Attributes:
        margins: The held-out margins, rows x classes, with the rows of each fold in turn.
        weights: The weights of the fit on all rows, classes x terms.
        biases: Its intercept for each class.
    """

    margins: Float32Array
    weights: Float32Array
    biases: Float32Array


class _BinaryProblem(NamedTuple):
    """One class against the rest, which occupies one SIMD lane."""

    fold: int | None  # the index of the held-out fold, or None for the fit on all rows
    label: int
    costs: Float32Array  # of an error on each of the member's rows; 0 excludes a row


class _TermPriors(NamedTuple):
    """The inputs for each term that are the same in all binary problems."""

    weights: Float32Array  # terms x classes
    mean_weights: Float32Array  # over the classes
    scales: Float64Array
    min_frequencies: Int64Array  # a term in fewer rows keeps its prior weight


@dataclass(frozen=True, eq=False)
class EnsembleMember:
    """The configuration of one member.

    Attributes:
        origins: The origins of the rows to train on.
        prior_weights: The weights to start from and to regularize towards, terms x classes.
        term_scales: A factor for each term's feature. A value below 1 regularizes the term more strongly.
    """

    origins: tuple[int, ...]
    prior_weights: Float32Array
    term_scales: Float32Array

    def fit(
        self,
        matrix: DesignMatrix,
        folds: Sequence[Int64Array],
        seed: int,
        map_function: Callable[..., Iterable[Any]] = map,
    ) -> MemberFit:
        """Fit once for each fold, without its rows and their near-duplicates, and once on all rows.

        Args:
            matrix: The training texts.
            folds: The row indices of each held-out fold.
            seed: Determines the order in which the solver visits the rows.
            map_function: Runs the batches of binary problems, such as a thread pool's `map`.

        Returns:
            The held-out margins and the final weights.
        """
        rows = matrix.select_rows(*self.origins)
        term_count, class_count = self.prior_weights.shape
        priors = self._build_term_priors(matrix)
        problems = []
        for fold, held_out_rows in enumerate(folds):
            problems += _build_binary_problems(matrix, rows, fold, held_out_rows, class_count)
        problems += _build_binary_problems(matrix, rows, None, rows[:0], class_count)

        fold_offsets = np.cumsum([0, *map(len, folds)])
        result = MemberFit(
            margins=np.zeros((fold_offsets[-1], class_count), np.float32),
            weights=np.zeros((class_count, term_count), np.float32),
            biases=np.zeros(class_count, np.float32),
        )

        def fit_batch(batch: Sequence[_BinaryProblem]) -> None:
            weights, biases = _fit_lanes(matrix, rows, batch, priors, seed)
            batch_folds = {problem.fold for problem in batch if problem.fold is not None}
            margins_by_fold = {fold: compute_margins(matrix, folds[fold], weights) for fold in batch_folds}
            for lane, problem in enumerate(batch):
                if problem.fold is None:
                    result.weights[problem.label] = weights[:, lane]
                    result.biases[problem.label] = biases[lane]
                else:
                    fold_rows = slice(fold_offsets[problem.fold], fold_offsets[problem.fold + 1])
                    result.margins[fold_rows, problem.label] = margins_by_fold[problem.fold][:, lane] + biases[lane]

        list(map_function(fit_batch, batched(problems, LANE_COUNT, strict=False)))
        if class_count == 2:  # only the second class was fitted
            result.margins[:, 0] = -result.margins[:, 1]
            result.weights[0] = -result.weights[1]
            result.biases[0] = -result.biases[1]
        return result

    def compute_held_out_margins(self, matrix: DesignMatrix, held_out_rows: Int64Array, seed: int) -> Float32Array:
        """Return the margins (rows x classes) of `held_out_rows`, from a fit on the other rows of `matrix`."""
        return self.fit(matrix, [held_out_rows], seed).margins

    def _build_term_priors(self, matrix: DesignMatrix) -> _TermPriors:
        class_count = self.prior_weights.shape[1]
        is_bigram = matrix.vocabulary < 0
        bigram_scale = _MIN_BIGRAM_SCALE + (1 - _MIN_BIGRAM_SCALE) * 2 / class_count
        return _TermPriors(
            weights=self.prior_weights,
            mean_weights=self.prior_weights.mean(axis=1),
            scales=np.asarray(self.term_scales * np.where(is_bigram, bigram_scale, 1), np.float64),
            min_frequencies=np.where(is_bigram, matrix.min_bigram_frequency, 1),
        )


def _build_binary_problems(
    matrix: DesignMatrix, rows: Int64Array, fold: int | None, held_out_rows: Int64Array, class_count: int
) -> list[_BinaryProblem]:
    """Return a problem for each class, or only for the second of two, that excludes the held-out rows' groups."""
    labels = matrix.labels[rows]
    is_included = ~np.isin(matrix.groups[rows], matrix.groups[held_out_rows])
    costs = _compute_balanced_costs(labels, is_included)
    if class_count == 2:
        return [_BinaryProblem(fold, 1, costs)]
    # If no source has a label for a class, any source text could belong to it, so none is a valid negative example.
    is_source = np.isin(matrix.origins[rows], SOURCE_ORIGINS)
    has_source_rows = np.bincount(labels[is_included & is_source], minlength=class_count) > 0
    costs_without_sources = _compute_balanced_costs(labels, is_included & ~is_source)
    return [
        _BinaryProblem(fold, label, costs if has_source_rows[label] else costs_without_sources)
        for label in np.argsort(has_source_rows).tolist()  # problems with the same rows are adjacent
    ]


def _compute_balanced_costs(labels: Int64Array, is_included: NDArray[np.bool_]) -> Float32Array:
    """Return the cost of an error on each row, such that every class has the same total cost."""
    included_labels = labels[is_included]
    class_sizes = np.bincount(included_labels)
    present_class_count = np.count_nonzero(class_sizes)
    costs = np.zeros(len(labels), np.float32)
    costs[is_included] = _ERROR_COST * class_sizes.sum() / (present_class_count * class_sizes[included_labels])
    return costs


def _fit_lanes(
    matrix: DesignMatrix, rows: Int64Array, problems: Sequence[_BinaryProblem], priors: _TermPriors, seed: int
) -> tuple[Float32Array, Float32Array]:
    """Fit up to LANE_COUNT problems at once, and return their weights (terms x lanes) and biases."""
    lane_labels = np.zeros(LANE_COUNT, np.int64)
    costs = np.zeros((len(rows), LANE_COUNT), np.float32)
    for lane, problem in enumerate(problems):
        lane_labels[lane] = problem.label
        costs[:, lane] = problem.costs

    # The probability that each row belongs to each lane's class: 0 or 1, or a teacher's probability.
    probabilities = (matrix.labels[rows, None] == lane_labels).astype(np.float32)
    soft_label_indices = rows - (len(matrix.labels) - len(matrix.soft_labels))
    is_soft = soft_label_indices >= 0
    probabilities[is_soft] = matrix.soft_labels[soft_label_indices[is_soft, None], lane_labels]
    included = (costs > 0).astype(np.float32)
    positives = probabilities * included

    # The two arrays first hold document frequencies, which `_initialize_weights` then overwrites.
    weights, squared_scales = allocate_lane_arrays(len(matrix.vocabulary), 2)
    accumulate_by_term(matrix, rows, positives, weights)
    accumulate_by_term(matrix, rows, included, squared_scales)
    term_counts = (matrix.offsets[rows + 1] - matrix.offsets[rows]).astype(np.float64)
    positive_term_counts = np.einsum("r,rl->l", term_counts, positives)
    total_term_counts = np.einsum("r,rl->l", term_counts, included)
    positive_fractions = (positive_term_counts + 1) / (total_term_counts + 2)
    row_counts = np.einsum("rl->l", included, dtype=np.float64)
    _initialize_weights(weights, squared_scales, lane_labels[: len(problems)], row_counts, positive_fractions, *priors)

    targets = 2 * probabilities - 1
    biases = fit_svms(matrix, rows, targets, costs, weights=weights, squared_scales=squared_scales, seed=seed)
    return weights, biases


@jit_compile
def _initialize_weights(
    weights: Float32Array,
    squared_scales: Float32Array,
    lane_labels: Int64Array,
    row_counts: Float64Array,
    positive_fractions: Float64Array,
    prior_weights: Float32Array,
    mean_prior_weights: Float32Array,
    term_scales: Float64Array,
    min_frequencies: Int64Array,
) -> None:
    """Compute each term's initial weight and squared feature scale, in place.

    On entry, `weights` has each term's document frequency in the lane's class, and `squared_scales` that in all rows.
    """
    log_ratio_weight = _LOG_RATIO_WEIGHT / prior_weights.shape[1]
    for term in range(len(weights)):
        for lane, label in enumerate(lane_labels):
            positive_frequency = weights[term, lane]
            frequency = squared_scales[term, lane]
            scale = 0.0
            if frequency >= min_frequencies[term]:
                # The Naive Bayes ratio, smoothed so that it is 1 for an unseen term however rare the class is.
                positive_rate = positive_frequency / positive_fractions[lane] + 2
                negative_rate = max(frequency - positive_frequency, 0) / (1 - positive_fractions[lane]) + 2
                log_ratio = np.log(np.float32(positive_rate / negative_rate))
                idf = np.log(np.float32((1 + row_counts[lane]) / (1 + frequency)))
                scale = term_scales[term] * (1 + idf) * (1 + log_ratio_weight * abs(log_ratio))
            weights[term, lane] = 2 * (prior_weights[term, label] - mean_prior_weights[term])
            squared_scales[term, lane] = scale * scale
