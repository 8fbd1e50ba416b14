"""Routes a text to the task whose language model gives it the highest likelihood.

Each task's model depends only on that task's counts, so adding a task changes no other task's score.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from ontolore.corpus.counts import Counts
from ontolore.corpus.terms import locate_ids, merge_unique_ids, scan
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float64Array

_MAX_CELLS = 16_000  # non-zero (term, label) counts retained for a task, the most frequent terms first
_UNSEEN_TERM_COUNT = 20_000  # the number of terms that share the probability of an unseen term
_DISCOUNT = 0.5  # subtracted from each count, since counts overestimate the probability of rare terms
_WORD_WEIGHT = 1.0  # the factor of a word's log probability
_BIGRAM_WEIGHT = 0.4
_MAX_BATCH_CELLS = 2_000_000  # texts x columns


@dataclass(frozen=True, eq=False)
class TaskLanguageModel:
    """A mixture of one unigram and bigram model per label. Each backs off to the task, then to a uniform distribution.

    Column 0 is the task, and the other columns are its labels. Up to a constant, a term's log probability under a
    label is the label's floor for unseen words or bigrams, plus the term's gain for the task, plus that for the label.

    Attributes:
        ids: The retained terms: words, then bigrams.
        gains: Terms x columns.
        floors: (words, bigrams) x columns. Column 0 is zero.
        log_priors: The log probability of each label. Column 0 is minus infinity.
    """

    ids: Int64Array
    gains: csr_array
    floors: Float64Array
    log_priors: Float64Array

    @classmethod
    def from_counts(cls, counts: Counts) -> TaskLanguageModel:
        """Estimate the model from one task's `counts`."""
        document_frequency = counts.counts.sum(axis=1)
        is_bigram = counts.ids < 0
        order = np.lexsort((is_bigram, -document_frequency))
        cell_counts = np.diff(counts.counts.indptr)
        is_retained = np.zeros(len(order), np.bool_)
        is_retained[order[np.cumsum(cell_counts[order]) <= _MAX_CELLS]] = True

        word_gains, word_floors = _estimate_ngram_model(counts, ~is_bigram, is_retained, _WORD_WEIGHT)
        bigram_gains, bigram_floors = _estimate_ngram_model(counts, is_bigram, is_retained, _BIGRAM_WEIGHT)
        return cls(
            ids=np.concatenate([counts.ids[~is_bigram & is_retained], counts.ids[is_bigram & is_retained]]),
            gains=vstack([word_gains, bigram_gains], format="csr"),
            floors=np.array([word_floors, bigram_floors]),
            log_priors=np.append(-np.inf, np.log(counts.documents / counts.documents.sum())),
        )


class LanguageModelRouter:
    """Scores texts under the language models of many tasks with one sparse matrix product.

    Args:
        models: The language model of each task; at least one.

    >>> from ontolore.corpus.examples import Examples
    >>> tasks = [Examples((text, text), ("a", "b")) for text in ("green tea", "red car")]
    >>> router = LanguageModelRouter([TaskLanguageModel.from_counts(Counts.from_examples(task)) for task in tasks])
    >>> router.predict_task_indices(["a car", "some tea"]).tolist()
    [1, 0]
    """

    def __init__(self, models: Sequence[TaskLanguageModel]) -> None:
        column_counts = [len(model.log_priors) for model in models]
        self._task_columns = np.cumsum([0, *column_counts[:-1]])  # each task's column 0 among all columns
        self._task_by_column = np.repeat(np.arange(len(models)), column_counts)
        self._floors = np.hstack([model.floors for model in models])
        self._log_priors = np.concatenate([model.log_priors for model in models])
        self._ids = merge_unique_ids(*(model.ids for model in models))
        rows = []
        columns = []
        for model, task_column in zip(models, self._task_columns, strict=True):
            term_rows = np.searchsorted(self._ids, model.ids).astype(np.int32)
            rows.append(np.repeat(term_rows, np.diff(model.gains.indptr)))
            columns.append(model.gains.indices + np.int32(task_column))
        values = np.concatenate([model.gains.data for model in models])
        shape = (len(self._ids), len(self._log_priors))
        self._gains = csr_array((values, (np.concatenate(rows), np.concatenate(columns))), shape)

    def predict_task_indices(self, texts: Sequence[str]) -> Int64Array:
        """Return, for each of `texts`, the index of the model with the highest likelihood. The first wins a tie."""
        batch_size = _MAX_BATCH_CELLS // len(self._log_priors) + 1
        task_indices = np.zeros(len(texts), np.int64)
        for start in range(0, len(texts), batch_size):
            batch = slice(start, start + batch_size)
            task_indices[batch] = self._compute_log_likelihoods(texts[batch]).argmax(axis=1)
        return task_indices

    def _compute_log_likelihoods(self, texts: Sequence[str]) -> Float64Array:
        """Return texts x tasks."""
        terms = scan(texts)
        term_indices, is_known = locate_ids(terms.ids, self._ids)
        offsets = np.append(0, np.cumsum(is_known))[terms.offsets]
        index_type = self._gains.indices.dtype  # with another type, each product would copy the indices of the gains
        text_by_term = csr_array(
            (np.ones(len(term_indices), np.float32), term_indices.astype(index_type), offsets.astype(index_type)),
            (len(texts), len(self._ids)),
        )
        gains = (text_by_term @ self._gains).toarray()
        bigram_counts = np.bincount(terms.row_indices[terms.ids < 0], minlength=len(texts))[:, None]
        word_counts = np.diff(terms.offsets)[:, None] - bigram_counts
        word_floors, bigram_floors = self._floors
        label_scores = gains + word_counts * word_floors + bigram_counts * bigram_floors + self._log_priors

        # Log-sum-exp over the labels of each task.
        max_scores = np.maximum.reduceat(label_scores, self._task_columns, axis=1)
        exponentials = np.exp(label_scores - max_scores[:, self._task_by_column])
        sums = np.add.reduceat(exponentials, self._task_columns, axis=1)
        return np.asarray(gains[:, self._task_columns] + max_scores + np.log(sums))


def _estimate_ngram_model(
    counts: Counts, is_ngram: NDArray[np.bool_], is_retained: NDArray[np.bool_], weight: float
) -> tuple[csr_array, Float64Array]:
    """Return the gains and floors, times `weight`, of either the words or the bigrams, as `is_ngram` selects."""
    label_count = len(counts.labels)
    document_frequency = counts.counts.sum(axis=1)

    # The task's model, with the Good-Turing estimate of the unseen mass. Terms that are not retained count as unseen.
    is_rare = (document_frequency == 1) | ~is_retained
    unseen_mass = (document_frequency[is_ngram & is_rare].sum() + 1) / (document_frequency[is_ngram].sum() + 2)
    task_counts = document_frequency[is_ngram & is_retained] - _DISCOUNT
    task_probabilities = (1 - unseen_mass) * task_counts / task_counts.sum() + unseen_mass / _UNSEEN_TERM_COUNT
    task_gains = weight * np.log(task_probabilities * _UNSEEN_TERM_COUNT / unseen_mass)

    # The labels' models, with Witten-Bell interpolation: a label with more distinct terms backs off more.
    cells = counts.counts[is_ngram & is_retained].tocoo()
    cell_counts = cells.data - _DISCOUNT
    distinct_term_counts = np.bincount(cells.col, minlength=label_count)
    label_totals = np.bincount(cells.col, cell_counts, label_count)
    backoff_weights = (distinct_term_counts + 1) / (counts.counts[is_ngram].sum(axis=0) + distinct_term_counts + 1)
    scaled_probabilities = cell_counts / label_totals[cells.col] * (1 / backoff_weights - 1)[cells.col]
    label_gains = weight * np.log1p(scaled_probabilities / task_probabilities[cells.row])

    term_count = len(task_counts)
    rows = np.concatenate([np.arange(term_count), cells.row]).astype(np.int32)
    columns = np.concatenate([np.zeros(term_count, np.int64), cells.col + 1]).astype(np.int32)
    values = np.concatenate([task_gains, label_gains]).astype(np.float32)
    floors = weight * np.append(0, np.log(backoff_weights * unseen_mass))
    return csr_array((values, (rows, columns)), (term_count, label_count + 1)), floors
