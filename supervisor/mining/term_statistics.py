"""Z-scores of the association between terms and labels, and the cosine similarity of two tasks' z-scores."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.jit import jit_compile
from ontolore.corpus.sampling import sample_by_stride
from ontolore.corpus.terms import locate_ids, scan
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float64Array

_SHRINKAGE_DOCUMENT_COUNT = 2  # the z-scores of a term that occurs in this many texts are halved
_UNLABELLED_SAMPLE_SIZE = 2_000  # enough texts to estimate a task's word frequencies


def compute_expected_fraction(
    term_rate: Float64Array, text_fraction: Float64Array, term_fraction: Float64Array
) -> Float64Array:
    """Return the fraction of a term's texts that has a given label, if the term is independent of the label.

    A rare term occurs in proportion to the total length of the texts, and a frequent one to their number.

    Args:
        term_rate: The fraction of all texts that contain the term.
        text_fraction: The label's fraction of all texts.
        term_fraction: The label's fraction of all term occurrences.

    >>> compute_expected_fraction(np.array([0.0, 1.0]), np.array(0.5), np.array(0.75)).tolist()
    [0.75, 0.5]
    """
    return term_rate * text_fraction + (1 - term_rate) * term_fraction


def find_largest_indices(values: Int64Array, limit: int) -> Int64Array:
    """Return the indices of the `limit` largest of `values`, in ascending order. Ties go to the higher indices.

    >>> find_largest_indices(np.array([1, 5, 1, 1]), 2).tolist()
    [1, 3]
    """
    if len(values) <= limit:
        return np.arange(len(values))
    # Most document frequencies are 1, and those need not be sorted if there are enough others.
    is_above_one = values > 1
    candidates = values[is_above_one] if np.count_nonzero(is_above_one) >= limit else values
    threshold = np.sort(candidates)[-limit]
    above = np.flatnonzero(values > threshold)
    tied = np.flatnonzero(values == threshold)
    excess_count = len(above) + len(tied) - limit
    return np.sort(np.append(above, tied[excess_count:]))


class WordFrequencies(NamedTuple):
    """The number of a task's texts, labelled or not, that contain each word. Bigrams are excluded."""

    ids: Int64Array  # sorted
    document_frequencies: Float64Array
    text_count: int

    @classmethod
    def from_examples(cls, examples: Examples, counts: Counts) -> WordFrequencies:
        """Count the words of a task.

        Args:
            examples: The task's examples. Only a sample of the unlabelled ones is read.
            counts: The term counts of its labelled examples.
        """
        first_word_index = np.searchsorted(counts.ids, 1)  # bigrams have negative ids
        ids = counts.ids[first_word_index:]
        frequencies = counts.document_frequencies[first_word_index:].astype(np.float64)
        labelled_count = int(counts.documents.sum())
        if None not in examples.labels:
            return cls(ids, frequencies, labelled_count)
        unlabelled = [text for text, label in zip(examples.texts, examples.labels, strict=True) if label is None]
        sample = sample_by_stride(unlabelled, _UNLABELLED_SAMPLE_SIZE)
        sample_term_ids = scan(sample).ids
        sample_word_ids = sample_term_ids[sample_term_ids > 0]
        merged_ids, merged_indices = np.unique(np.append(ids, sample_word_ids), return_inverse=True)
        increments = np.append(frequencies, np.ones(len(sample_word_ids)))
        merged_frequencies = np.bincount(merged_indices, increments).astype(np.float64)
        return cls(merged_ids, merged_frequencies, labelled_count + len(sample))


@dataclass(frozen=True, eq=False)
class TermStatistics:
    """The counts of a task's most frequent terms, with its labels mapped to a target's.

    There is one column for each of `labels`, and a last one for all the task's unpaired labels.
    """

    labels: tuple[str, ...]  # the target's, sorted
    ids: Int64Array  # of the terms, sorted
    document_frequencies: Float64Array  # terms x columns
    text_counts: Float64Array  # for each column
    term_totals: Float64Array  # for each column, including the terms that are not in `ids`
    lexicon: bool
    _z_score_cache: dict[tuple[str, ...], Float64Array] = field(default_factory=dict)

    @classmethod
    def from_counts(
        cls, counts: Counts, pairing: Mapping[str, str], *, max_cells: int, lexicon: bool = False
    ) -> TermStatistics:
        """Map a task's counts to a target's labels. The latest result for each `counts` and `max_cells` is cached.

        Args:
            counts: The task's term counts.
            pairing: The target's label for each of the task's labels that has one.
            max_cells: The maximum of terms x labels. The most frequent terms are selected.
            lexicon: Whether the task is a lexicon, all of whose terms are selected.
        """
        entries = _statistics_cache.setdefault(counts, {})
        entry = entries.get(max_cells)
        if entry is not None and entry.pairing == pairing and entry.statistics.lexicon == lexicon:
            return entry.statistics
        statistics = cls._regroup_counts(counts, pairing, max_cells=max_cells, lexicon=lexicon)
        entries[max_cells] = _CacheEntry(dict(pairing), statistics)
        return statistics

    @classmethod
    def _regroup_counts(
        cls, counts: Counts, pairing: Mapping[str, str], *, max_cells: int, lexicon: bool
    ) -> TermStatistics:
        labels = tuple(sorted({pairing[label] for label in counts.labels if label in pairing}))
        label_indices = {label: index for index, label in enumerate(labels)}
        columns = [label_indices[pairing[label]] if label in pairing else len(labels) for label in counts.labels]
        # The task's labels x the columns, with a single 1 in each row.
        assignment = csr_array(
            (np.ones(len(columns)), np.array(columns, np.int32), np.arange(len(columns) + 1)),
            shape=(len(columns), len(labels) + 1),
        )
        max_terms = len(counts.ids) if lexicon else max_cells // max(len(labels), 2)
        selected = find_largest_indices(counts.document_frequencies, max_terms)
        return cls(
            labels=labels,
            ids=counts.ids[selected],
            document_frequencies=(counts.counts[selected] @ assignment).toarray(),
            text_counts=counts.documents @ assignment,
            term_totals=counts.label_totals @ assignment,
            lexicon=lexicon,
        )

    def get_shared_labels(self, other: TermStatistics) -> tuple[str, ...]:
        """Return, sorted, the labels of which both this task and `other` have examples."""
        return tuple(sorted(set(self.labels) & set(other.labels)))

    def select_columns(self, table: Float64Array, labels: tuple[str, ...]) -> Float64Array:
        """Select the columns of some labels.

        Args:
            table: `document_frequencies`, `text_counts` or `term_totals`.
            labels: A subset of `self.labels`.

        Returns:
            One column for each label. With fewer than two labels, a last column sums all the others.
        """
        selected = table[..., [bisect_left(self.labels, label) for label in labels]]
        if len(labels) > 1:
            return selected
        others = table.sum(axis=-1, keepdims=True) - selected.sum(axis=-1, keepdims=True)
        return np.concatenate([selected, others], axis=-1)

    def compute_z_scores(self, labels: tuple[str, ...]) -> Float64Array:
        """Return each term's z-score for each of `labels` against the rest of them, shrunk towards 0 for rare terms.

        Args:
            labels: A subset of `self.labels`.

        Returns:
            A cached matrix with a row for each term, and the columns of `select_columns`.
        """
        if labels not in self._z_score_cache:
            self._z_score_cache[labels] = np.ascontiguousarray(self._compute_uncached_z_scores(labels))
        return self._z_score_cache[labels]

    def _compute_uncached_z_scores(self, labels: tuple[str, ...]) -> Float64Array:
        observed = self.select_columns(self.document_frequencies, labels)
        text_counts = self.select_columns(self.text_counts, labels)
        term_totals = self.select_columns(self.term_totals, labels)
        if np.count_nonzero(term_totals) < 2:
            return np.zeros_like(observed)
        support = (observed @ np.ones(len(text_counts)))[:, None]
        if self.lexicon:
            deviations: Float64Array = (observed - support / len(text_counts)) / np.maximum(support, 1)
            return deviations
        term_rates = support / (text_counts.sum() + 1)
        expected_fractions = compute_expected_fraction(
            term_rates, text_counts / text_counts.sum(), term_totals / term_totals.sum()
        )
        standard_deviations = np.sqrt(support * expected_fractions * (1 - expected_fractions) * (1 - term_rates))
        z_scores = divide_or_zero(observed - support * expected_fractions, standard_deviations)
        return z_scores * (support / (support + _SHRINKAGE_DOCUMENT_COUNT))


class _CacheEntry(NamedTuple):
    pairing: dict[str, str]
    statistics: TermStatistics


# Counts -> max_cells -> the latest result. The targets of one command mostly pair a source's labels in the same way.
_statistics_cache = WeakKeyDictionary[Counts, dict[int, _CacheEntry]]()


def divide_or_zero(numerator: Float64Array, denominator: Float64Array) -> Float64Array:
    """Divide elementwise, with the result 0 where `denominator` is 0."""
    return np.divide(numerator, denominator, out=np.zeros(np.shape(numerator)), where=denominator != 0)


def compute_cosine_contributions(first: TermStatistics, second: TermStatistics) -> Float64Array:
    """Split the cosine similarity of two tasks' z-scores, under their shared labels, by term.

    Args:
        first: One task.
        second: The other task, with its labels mapped to the same target's.

    Returns:
        The contribution of each term in `first.ids`. Their sum is the cosine, which is 0 without shared labels.
    """
    contributions = np.zeros(len(first.ids))
    labels = first.get_shared_labels(second)
    if not labels:
        return contributions
    first_scores = first.compute_z_scores(labels)
    second_scores = second.compute_z_scores(labels)
    first_squared_norm = _compute_squared_norm(first, first_scores, second)
    second_squared_norm = _compute_squared_norm(second, second_scores, first)
    norm_product = np.sqrt(first_squared_norm * second_squared_norm)
    if norm_product:
        _multiply_shared_terms(first.ids, first_scores, second.ids, second_scores, norm_product, contributions)
    return contributions


def _compute_squared_norm(task: TermStatistics, z_scores: Float64Array, other: TermStatistics) -> float:
    """Return the squared norm of the z-scores of `task`, for a comparison with `other`.

    A lexicon's entries that `other` never uses are excluded, and so are a task's bigrams that a lexicon lacks.
    """
    if task.lexicon or other.lexicon:
        _, is_shared = locate_ids(task.ids, other.ids)
        is_included = is_shared if task.lexicon else is_shared | (task.ids > 0)
        z_scores = z_scores[is_included]
    return float(np.square(z_scores).sum())


@jit_compile
def _multiply_shared_terms(
    first_ids: Int64Array,
    first_scores: Float64Array,
    second_ids: Int64Array,
    second_scores: Float64Array,
    norm_product: float,
    contributions: Float64Array,
) -> None:
    """Merge-join two sorted id arrays, and write each shared term's normalised dot product to `contributions`."""
    first_index = 0
    second_index = 0
    while first_index < len(first_ids) and second_index < len(second_ids):
        first_id = first_ids[first_index]
        second_id = second_ids[second_index]
        if first_id == second_id:
            product = 0.0
            for column in range(first_scores.shape[1]):
                product += first_scores[first_index, column] * second_scores[second_index, column]
            contributions[first_index] = product / norm_product
        # Adding the comparisons avoids an unpredictable branch.
        first_index += first_id <= second_id
        second_index += second_id <= first_id


def compute_significance(contributions: Float64Array) -> Float64Array:
    """Return the sum over the last axis, in standard deviations of the sum that random signs would give.

    >>> float(compute_significance(np.array([0.5, 0.5, 0.5, 0.5])))
    2.0
    """
    return divide_or_zero(contributions.sum(axis=-1), np.sqrt(np.square(contributions).sum(axis=-1)))
