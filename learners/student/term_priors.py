"""Weights from a grant's knowledge about terms rather than texts: lexicons, votes and stated terms."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ontolore.corpus.grant import Grant
from ontolore.corpus.terms import NO_TERM, compute_term_ids, contains_terms, locate_ids, merge_unique_ids
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float32Array, Float64Array
from ontolore.learners.grant_filters import get_paired_examples
from ontolore.learners.student.design_matrix import MAX_SOURCE_EXAMPLES, reaches_example_limit

MAX_TERMS = 30_000  # in a trained model
_MAX_WEIGHTS = 3_000_000  # terms x labels in a trained model
_LEXICON_WEIGHT = 0.6  # the prior weight of a lexicon's term
_VOTE_WEIGHT = 0.3  # the prior weight of a term on which many sources agree, if none of their texts is sampled
_GENERAL_TERM_WEIGHT = 0.1  # added to that for a general term
_VOTE_SMOOTHING = 3  # added to each term's vote count, so that one or two votes have little weight
_DOMAIN_DEPENDENT_SCALE = 0.75  # the feature scale of such a term in the members that train on source texts
_MIN_STATED_MARGIN = 4.0  # the minimum logit margin that a stated term gives its label in a short text
_SHORT_TEXT_LENGTH = 3.0  # the length normalizer of a text of five words, which has nine terms

type TermEntry = tuple[str, str, float]  # term, label, value


@dataclass(frozen=True, eq=False)
class TermTable:
    """Weights or counts for a set of terms. Tables support addition, and multiplication by a scalar.

    Attributes:
        ids: The sorted term ids.
        values: Terms x the grant's labels.
    """

    ids: Int64Array
    values: Float32Array

    @classmethod
    def from_entries(cls, grant: Grant, entries: list[TermEntry]) -> TermTable:
        """Build a table from terms and labels as strings.

        Args:
            grant: Provides the labels.
            entries: (term, label, value). An entry is ignored if its term is not a word or bigram, or its label is
                not in the grant.

        Returns:
            The sum of the values for each term and label, independent of the order of `entries`.
        """
        index_by_label = {label: index for index, label in enumerate(grant.labels)}
        entries = sorted((term, label, value) for term, label, value in entries if label in index_by_label)
        ids = compute_term_ids(term for term, _, _ in entries)
        columns = np.array([index_by_label[label] for _, label, _ in entries], np.int64)
        values = np.array([value for _, _, value in entries])
        is_term = ids != NO_TERM
        return cls.from_coordinates(ids[is_term], columns[is_term], values[is_term], len(grant.labels))

    @classmethod
    def from_coordinates(cls, ids: Int64Array, columns: Int64Array, values: ArrayLike, label_count: int) -> TermTable:
        """Build a table from parallel arrays.

        Args:
            ids: The term id of each value.
            columns: The label index of each value.
            values: The values to add.
            label_count: The number of columns.

        Returns:
            The sum of the values for each term and label.
        """
        unique_ids, rows = np.unique(ids, return_inverse=True)
        sums = np.zeros((len(unique_ids), label_count), np.float32)
        np.add.at(sums, (rows, columns), np.asarray(values, np.float32))
        return cls(unique_ids, sums)

    def __add__(self, other: TermTable) -> TermTable:
        ids = merge_unique_ids(self.ids, other.ids)
        return TermTable(ids, self.align_values(ids) + other.align_values(ids))

    def __mul__(self, factor: float) -> TermTable:
        return TermTable(self.ids, self.values * np.float32(factor))

    def align_values(self, vocabulary: Int64Array) -> Float32Array:
        """Return a row of values for each term of the sorted `vocabulary`, with zeros for terms not in this table."""
        rows, is_found = locate_ids(self.ids, vocabulary)
        values = np.zeros((len(vocabulary), self.values.shape[1]), np.float32)
        values[rows] = self.values[is_found]
        return values

    def prune_terms(self, document_frequency: Float32Array, max_terms: int = MAX_TERMS) -> TermTable:
        """Keep the terms whose weights have the largest effect on the training texts.

        Args:
            document_frequency: The number of texts that contain each term of this table.
            max_terms: The maximum number of terms. It is lower if there are many labels.

        Returns:
            The terms with the highest non-zero (range of weights) ** 2 * (document frequency + 1).
        """
        importance = np.ptp(self.values, axis=1) ** 2 * (document_frequency + 1)
        term_count = min(max_terms, _MAX_WEIGHTS // self.values.shape[1], np.count_nonzero(importance))
        rows = np.sort(np.argsort(-importance, kind="stable")[:term_count])
        return TermTable(self.ids[rows], self.values[rows])

    def remove_blocked_terms(self, grant: Grant) -> TermTable:
        """Return the table without the terms in `grant.blocked` and the bigrams that contain them."""
        is_allowed = ~contains_terms(self.ids, compute_term_ids(grant.blocked))
        return TermTable(self.ids[is_allowed], self.values[is_allowed])


def compute_prior_weights(grant: Grant) -> TermTable:
    """Compute the weights that terms have before training on any text.

    Votes and general terms summarize the sources' texts, so they are scaled by the fraction of those texts that
    MAX_SOURCE_EXAMPLES excludes from training.

    Args:
        grant: Provides the lexicons, votes and general terms.

    Returns:
        Weights for the unblocked terms.
    """
    source_text_count = sum(
        int(source.counts.documents.sum()) if reaches_example_limit(source) else len(source.examples)
        for source in grant.sources
        if not source.lexicon
    )
    entries: list[TermEntry] = []
    if source_text_count > MAX_SOURCE_EXAMPLES:
        entries += _get_polarity_entries(grant, scale=1 - MAX_SOURCE_EXAMPLES / source_text_count)
    for source in grant.sources:
        if source.lexicon:
            entries += [(term, label, _LEXICON_WEIGHT) for term, label in get_paired_examples(source)]
    return TermTable.from_entries(grant, entries).remove_blocked_terms(grant)


def compute_term_scales(grant: Grant, vocabulary: Int64Array) -> Float32Array:
    """Return a feature scale for each term of `vocabulary`: below 1 if it is domain-dependent, and 1 otherwise."""
    is_domain_dependent = np.isin(vocabulary, compute_term_ids(grant.domain_dependent))
    return np.where(is_domain_dependent, _DOMAIN_DEPENDENT_SCALE, 1).astype(np.float32)


def apply_stated_terms(table: TermTable, bias: Float64Array, grant: Grant) -> TermTable:
    """Override the learned weights of the terms for which a user has stated a label.

    Args:
        table: The learned weights.
        bias: The model's intercepts, which a stated term must outweigh.
        grant: Provides the stated terms.

    Returns:
        Weights in which each stated term supports its label at least as strongly as any learned term does, and no
        bigram that contains it supports another label.
    """
    stated = TermTable.from_entries(grant, [(term, label, 1.0) for term, label in grant.stated.items()])
    if not len(stated.ids):
        return table
    ids = merge_unique_ids(table.ids, stated.ids)
    weights = table.align_values(ids)
    max_learned_weight = float(np.ptp(weights, axis=1).max())
    min_stated_weight = float(_SHORT_TEXT_LENGTH * (_MIN_STATED_MARGIN + np.ptp(bias)))
    stated_weight = max(max_learned_weight, min_stated_weight)
    for label in np.flatnonzero(stated.values.any(axis=0)):
        label_term_ids = stated.ids[stated.values[:, label] > 0]
        is_contradicting = contains_terms(ids, label_term_ids) & (weights.argmax(axis=1) != label)
        weights[is_contradicting] = 0
    stated_rows, _ = locate_ids(stated.ids, ids)
    # A bigram always occurs with its two words, so it must be able to outweigh both.
    weights[stated_rows] = stated.values * np.where(stated.ids < 0, 3 * stated_weight, stated_weight)[:, None]
    return TermTable(ids, weights)


def _get_polarity_entries(grant: Grant, *, scale: float) -> list[TermEntry]:
    entries = [(term, label, scale * _GENERAL_TERM_WEIGHT) for term, label in grant.general.items()]
    for vote in grant.votes:
        margin = vote.votes_for - vote.votes_against
        if margin > 0 and vote.term not in grant.domain_dependent:
            smoothed_total = vote.votes_for + vote.votes_against + _VOTE_SMOOTHING
            entries.append((vote.term, vote.label, scale * _VOTE_WEIGHT * margin / smoothed_total))
    return entries
