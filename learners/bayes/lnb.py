"""Lifelong Naive Bayes (Wang, Liu, Wang, Ma and Yang, ACML 2019)."""

import numpy as np

from ontolore.learners.array_types import Float64Array
from ontolore.learners.bayes.count_table import count_votes, reaches_ratio
from ontolore.learners.bayes.counting import CountProblem, counting_learner, one_against_the_rest

_VOTING_RATIO = 2  # γ: the probability ratio at which a source votes on a term
_TARGET_RATIO = 3  # σ: the probability ratio at which the target's own counts are used
# τ: the paper requires 11 votes from its 19 sources. The threshold scales with the number of sources.
_MIN_VOTES = 11
_REFERENCE_SOURCE_COUNT = 19


def compute_log_odds(problem: CountProblem) -> tuple[Float64Array, float]:
    """Take each term's log-odds from the sources if they agree, else the target if it is decisive, else all tasks.

    Args:
        problem: A problem with two classes.

    Returns:
        The log-odds of each term, and the target's prior log-odds.
    """
    target = problem.target
    smoothing = problem.smoothing
    target_log_odds = target.compute_log_ratios(smoothing)
    pooled_log_odds = problem.everything.compute_log_ratios(smoothing)
    log_odds = np.where(reaches_ratio(target_log_odds, _TARGET_RATIO), target_log_odds, pooled_log_odds)

    votes = count_votes(problem.sources, target.vocabulary_size, smoothing, min_ratio=_VOTING_RATIO)
    has_enough_votes = votes.max(axis=1) * _REFERENCE_SOURCE_COUNT >= _MIN_VOTES * len(problem.sources)
    is_agreed = votes.any(axis=1) & has_enough_votes
    vote_fractions = votes[is_agreed] / votes[is_agreed].sum(axis=1, keepdims=True)
    all_sources = problem.all_sources
    weighted_counts = vote_fractions * all_sources.to_dense()[is_agreed]
    log_probabilities = np.log((smoothing + weighted_counts) / all_sources.compute_totals(smoothing))
    log_odds[is_agreed] = np.diff(log_probabilities)[:, 0]
    return log_odds, np.diff(target.compute_log_prior()).item()


lnb = counting_learner(one_against_the_rest(compute_log_odds))
