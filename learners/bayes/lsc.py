"""Lifelong Sentiment Classification (Chen, Ma and Liu, ACL 2015): virtual counts, optimized on the target by SGD."""

import math

import numpy as np
from scipy.sparse import csr_array

from ontolore.corpus.jit import jit_compile
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float64Array
from ontolore.learners.bayes.count_table import count_votes, reaches_ratio
from ontolore.learners.bayes.counting import CountProblem, counting_learner, one_against_the_rest

_TARGET_RATIO = 6  # σ: the probability ratio at which a term is regularized towards the target's counts
_MIN_VOTES = 6  # τ: the votes at which a term is regularized towards the vote-weighted counts
_PENALTY_WEIGHT = 0.1  # α
_INITIAL_STEP_SIZE = 5.0
_TOLERANCE = 1e-3  # of the objective's relative change in one epoch
_MAX_EPOCHS = 50


def compute_log_odds(problem: CountProblem) -> tuple[Float64Array, float]:
    """Start from the counts of all tasks, and minimize the target's regularized log loss.

    Args:
        problem: A problem with two classes.

    Returns:
        The log-odds of each term under the optimized counts, and the prior log-odds of all tasks.
    """
    pooled = problem.everything
    smoothing = problem.smoothing
    prior = np.diff(pooled.compute_log_prior()).item()
    counts = pooled.to_dense()
    if not pooled.counts.any(axis=0).all():  # a class is empty
        return np.zeros(len(counts)), prior
    penalty_weights, anchors = compute_penalties(problem)
    documents = problem.get_document_matrix()
    target_terms = np.unique(documents.indices)
    csr_arrays = (documents.indptr.astype(np.int64), documents.indices.astype(np.int64), documents.data)

    def compute_objective() -> float:
        deviations = counts[target_terms] - anchors[target_terms]
        penalty = (penalty_weights[target_terms, None] * deviations**2).sum() / 2
        return compute_log_loss(counts, documents, problem.y_true, prior, smoothing) + float(penalty)

    rng = np.random.default_rng(problem.seed)
    step_size = _INITIAL_STEP_SIZE
    objective = compute_objective()
    for _ in range(_MAX_EPOCHS):
        order = rng.permutation(len(problem.y_true))
        run_sgd_epoch(counts, *csr_arrays, problem.y_true, order, penalty_weights, anchors, prior, smoothing, step_size)
        previous_objective = objective
        objective = compute_objective()
        if abs(previous_objective - objective) <= _TOLERANCE * previous_objective:
            break
        if objective > previous_objective:
            step_size /= 2
    return _compute_log_ratios(counts, smoothing), prior


def compute_penalties(problem: CountProblem) -> tuple[Float64Array, Float64Array]:
    """Compute the quadratic penalty on each term's counts.

    A term can have both the target's penalty and the sources'. Their sum is one penalty, anchored at the mean.

    Args:
        problem: A problem with two classes.

    Returns:
        The penalty weight of each term, and the anchor counts (terms x classes) at which the penalty is zero.
    """
    target = problem.target
    votes = count_votes(problem.sources, target.vocabulary_size, problem.smoothing, min_ratio=1)
    is_decisive_in_target = reaches_ratio(target.compute_log_ratios(problem.smoothing), _TARGET_RATIO)
    has_target_penalty = is_decisive_in_target[:, None].astype(np.float64)
    has_vote_penalty = votes.max(axis=1, keepdims=True) >= _MIN_VOTES
    vote_weighted_counts = problem.everything.to_dense() * votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)
    penalty_counts = has_target_penalty + has_vote_penalty
    anchor_sums = has_target_penalty * target.to_dense() + has_vote_penalty * vote_weighted_counts
    return _PENALTY_WEIGHT * penalty_counts[:, 0], anchor_sums / np.maximum(penalty_counts, 1)


def compute_log_loss(
    counts: Float64Array, documents: csr_array, y_true: Int64Array, prior: float, smoothing: float
) -> float:
    """Compute the log loss of binary Naive Bayes.

    Args:
        counts: The virtual counts, terms x classes.
        documents: The term counts, documents x terms.
        y_true: The class of each document, 0 or 1.
        prior: The prior log-odds.
        smoothing: The pseudo-count added to each count.

    Returns:
        The sum of -log P(true class | document).
    """
    log_odds = prior + documents @ _compute_log_ratios(counts, smoothing)
    return float(np.logaddexp(0, (1 - 2 * y_true) * log_odds).sum())


@jit_compile
def run_sgd_epoch(
    counts: Float64Array,
    offsets: Int64Array,
    terms: Int64Array,
    frequencies: Float64Array,
    y_true: Int64Array,
    order: Int64Array,
    penalty_weights: Float64Array,
    anchors: Float64Array,
    prior: float,
    smoothing: float,
    step_size: float,
) -> None:
    """Take one gradient step for each document, on the counts of that document's terms only.

    Args:
        counts: The virtual counts, terms x classes. They are updated in place, and stay non-negative.
        offsets: The `indptr` of the CSR matrix of documents x terms.
        terms: Its `indices`.
        frequencies: Its `data`.
        y_true: The class of each document, 0 or 1.
        order: The documents, in the order in which to visit them.
        penalty_weights: From `compute_penalties`.
        anchors: From `compute_penalties`.
        prior: The prior log-odds.
        smoothing: The pseudo-count added to each count.
        step_size: The learning rate.
    """
    totals = (smoothing + counts).sum(axis=0)
    for document in order:
        log_odds = prior
        length = 0.0
        for position in range(offsets[document], offsets[document + 1]):
            term = terms[position]
            log_odds += frequencies[position] * math.log((smoothing + counts[term, 1]) / (smoothing + counts[term, 0]))
            length += frequencies[position]
        log_odds += length * math.log(totals[0] / totals[1])
        error = (1 + math.tanh(log_odds / 2)) / 2 - y_true[document]  # the sigmoid, without overflow
        for label in range(2):
            normalizer_gradient = length / totals[label]
            for position in range(offsets[document], offsets[document + 1]):
                term = terms[position]
                count = counts[term, label]
                gradient = (2 * label - 1) * error * (frequencies[position] / (smoothing + count) - normalizer_gradient)
                gradient += penalty_weights[term] * (count - anchors[term, label])
                counts[term, label] = max(count - step_size * gradient, 0.0)
                totals[label] += counts[term, label] - count


def _compute_log_ratios(counts: Float64Array, smoothing: float) -> Float64Array:
    smoothed_counts = smoothing + counts
    return np.asarray(np.diff(np.log(smoothed_counts / smoothed_counts.sum(axis=0)))[:, 0])


lsc = counting_learner(one_against_the_rest(compute_log_odds))
