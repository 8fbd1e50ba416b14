"""Term counts by class, and the Naive Bayes statistics computed from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float64Array

_LOG_RATIO_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class CountTable:
    """The term counts of one or more tasks. With two columns, the second is the positive class.

    Attributes:
        term_indices: The terms that occur in this table, as indices into the vocabulary of all tasks.
        counts: Those terms x classes.
        document_counts: The number of documents in each class.
        vocabulary_size: The size of the vocabulary of all tasks.

    >>> table = CountTable(np.array([0, 2]), np.array([[1.0, 3.0], [3.0, 1.0]]), np.ones(2), vocabulary_size=3)
    >>> np.exp(table.compute_log_ratios(smoothing=1)).round(2).tolist()  # 4/6 over 2/6; unseen; 2/6 over 4/6
    [2.0, 1.0, 0.5]
    """

    term_indices: Int64Array
    counts: Float64Array
    document_counts: Float64Array
    vocabulary_size: int

    @classmethod
    def from_sum(cls, tables: Sequence[CountTable], *, like: CountTable) -> CountTable:
        """Add tables over the same vocabulary and classes.

        Args:
            tables: The tables to add, possibly none.
            like: A table that provides the dimensions of the result.

        Returns:
            The sum, without the terms whose counts are all zero.
        """
        counts = np.zeros((like.vocabulary_size, len(like.document_counts)))
        document_counts = np.zeros_like(like.document_counts)
        for table in tables:
            counts[table.term_indices] += table.counts
            document_counts += table.document_counts
        term_indices = np.flatnonzero(counts.any(axis=1))
        return cls(term_indices, counts[term_indices], document_counts, like.vocabulary_size)

    def to_one_vs_rest(self, column: int) -> CountTable:
        """Return a binary table: the sum of all other classes, then the class `column`."""

        def binarize(values: Float64Array) -> Float64Array:
            return np.stack([values.sum(axis=-1) - values[..., column], values[..., column]], axis=-1)

        return CountTable(
            self.term_indices, binarize(self.counts), binarize(self.document_counts), self.vocabulary_size
        )

    def to_dense(self) -> Float64Array:
        """Return the counts with a row for each term of the whole vocabulary."""
        counts = np.zeros((self.vocabulary_size, len(self.document_counts)))
        counts[self.term_indices] = self.counts
        return counts

    def compute_totals(self, smoothing: float) -> Float64Array:
        """Return the sum of each class's counts, with `smoothing` added for each term in this table."""
        return np.asarray(smoothing * max(len(self.term_indices), 1) + self.counts.sum(axis=0))

    def compute_log_probabilities(self, smoothing: float) -> Float64Array:
        """Return log P(term | class) for the terms in this table, with `smoothing` added to each count."""
        return np.asarray(np.log((smoothing + self.counts) / self.compute_totals(smoothing)))

    def compute_log_ratios(self, smoothing: float) -> Float64Array:
        """Compute log(P(term | positive) / P(term | negative)) for a binary table.

        Args:
            smoothing: The pseudo-count added to each count.

        Returns:
            A value for each term of the whole vocabulary: 0 for unseen terms, and for all terms if a class is empty.
        """
        log_ratios = np.zeros(self.vocabulary_size)
        if self.counts.any(axis=0).all():
            log_ratios[self.term_indices] = np.diff(self.compute_log_probabilities(smoothing))[:, 0]
        return log_ratios

    def compute_log_prior(self) -> Float64Array:
        """Return log P(class), with half a document added to each class."""
        smoothed_counts = self.document_counts + 0.5
        return np.asarray(np.log(smoothed_counts / smoothed_counts.sum()))


def reaches_ratio(log_ratios: Float64Array, min_ratio: float) -> NDArray[np.bool_]:
    """Return True where a ratio or its inverse is at least `min_ratio`, allowing for rounding in `log_ratios`."""
    return np.asarray(np.abs(log_ratios) >= np.log(min_ratio) - _LOG_RATIO_TOLERANCE)


def count_votes(
    sources: Sequence[CountTable], vocabulary_size: int, smoothing: float, *, min_ratio: float
) -> Float64Array:
    """Count the sources in which each term is more probable under one class than under the other.

    Args:
        sources: Binary tables.
        vocabulary_size: The size of the vocabulary of all tasks.
        smoothing: The pseudo-count added to each count.
        min_ratio: The probability ratio that a source needs to vote.

    Returns:
        Terms x (negative votes, positive votes).
    """
    votes = np.zeros((vocabulary_size, 2))
    for source in sources:
        log_ratios = source.compute_log_ratios(smoothing)
        has_vote = reaches_ratio(log_ratios, min_ratio)
        votes[:, 0] += has_vote & (log_ratios < 0)
        votes[:, 1] += has_vote & (log_ratios > 0)
    return votes
