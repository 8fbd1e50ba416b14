"""Multinomial Naive Bayes on the target (NB-T), on the sources (NB-S), or on both (NB-ST)."""

import numpy as np

from ontolore.learners.bayes.count_table import CountTable
from ontolore.learners.bayes.counting import WeightsAndBias, counting_learner


def naive_bayes(table: CountTable, smoothing: float) -> WeightsAndBias:
    """Fit multinomial Naive Bayes.

    Args:
        table: The term counts of each class.
        smoothing: The pseudo-count added to each count.

    Returns:
        log P(term | class) for the whole vocabulary, with zeros for terms that are not in `table`, and the log prior.
    """
    log_probabilities = table.compute_log_probabilities(smoothing)
    has_counts = table.counts.any(axis=0)
    if has_counts.any():
        # An empty class has a uniform distribution, which would have the highest probability for rare terms.
        log_probabilities[:, ~has_counts] = log_probabilities[:, has_counts].min(axis=1, keepdims=True)
    weights = np.zeros((table.vocabulary_size, len(table.document_counts)))
    weights[table.term_indices] = log_probabilities
    return weights, table.compute_log_prior()


nb_t = counting_learner(lambda problem: naive_bayes(problem.target, problem.smoothing))
nb_s = counting_learner(lambda problem: naive_bayes(problem.all_sources, problem.smoothing))
nb_st = counting_learner(lambda problem: naive_bayes(problem.everything, problem.smoothing))
