"""Out-of-scope detection: ranks a text's similarity to one task among the similarities of the task's own texts."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.terms import TermRows, locate_ids, scan
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float64Array
from ontolore.learners.open_world.tfidf import get_ngram_weights

MAX_REFERENCE_TEXTS = 1_500  # the maximum size of the sample that defines the distribution
_FREQUENCY_SMOOTHING = 0.2  # added to each document frequency
_LENGTH_EXPONENT = 0.6  # of a text's squared norm; the cosine's 0.5 favours long texts
_MIN_SQUARED_NORM = 1e-3  # a label's centroid with a smaller one is treated as empty
# A text with at least _HIGH_SIMILARITY to a label has at least _HIGH_SIMILARITY_MIN_FIT.
_HIGH_SIMILARITY = 0.27
_HIGH_SIMILARITY_MIN_FIT = 0.1
_MIN_STANDARD_DEVIATION = 0.005
_BATCH_SIZE = 1_000


class ScopeFeatureExtractor:
    """Computes two features of a text from a task's counts: similarity to the nearest label, and vocabulary coverage.

    Args:
        counts: The task's term counts.
    """

    def __init__(self, counts: Counts) -> None:
        self.counts = counts
        self._document_frequency = counts.counts.sum(axis=1)
        self._squared_weights = self._compute_term_weights(counts.ids, self._document_frequency) ** 2
        # The squared norm of each label's centroid, which is the sum of the weighted vectors of its texts.
        self._squared_norms = counts.counts.astype(np.float64).power(2).T @ self._squared_weights

    def extract_features(self, terms: TermRows, label_indices: Int64Array | None = None) -> Float64Array:
        """Compute the features of a batch of texts.

        Args:
            terms: The term ids of each text.
            label_indices: The labels of the texts, if they are included in the task's counts. Each text is then
                evaluated leave-one-out.

        Returns:
            An array of shape (texts, 2). Column 0 is the similarity to the nearest label's centroid. It is not a
            cosine: it is sqrt(projection onto the centroid / the text's squared norm ** `_LENGTH_EXPONENT`).
            Column 1 is the vocabulary coverage: the weighted mean of df / (df + 1) over the text's terms, where df
            is a term's document frequency in the task.
        """
        rows = terms.row_indices
        text_count = len(terms)
        term_indices, is_known = locate_ids(terms.ids, self.counts.ids)
        known_rows = rows[is_known]
        document_frequency = np.zeros(len(is_known), np.int64)
        document_frequency[is_known] = self._document_frequency[term_indices]
        if label_indices is not None:
            document_frequency[is_known] -= 1
        squared_weights = self._compute_term_weights(terms.ids, document_frequency) ** 2

        def multiply_by_counts(values: Float64Array) -> Float64Array:
            """Return texts x labels, for one value per occurrence of a known term."""
            shape = (text_count, len(self._document_frequency))
            return np.asarray((csr_array((values, (known_rows, term_indices)), shape) @ self.counts.counts).toarray())

        dot_products = multiply_by_counts(squared_weights[is_known])
        squared_norms = np.tile(self._squared_norms, (text_count, 1))
        if label_indices is not None:
            # Subtract each text x from its own label's centroid c: |c - x|^2 = |c|^2 + |x|^2 - 2 c.x
            true_cells = (np.arange(text_count), label_indices)
            task_weights = self._squared_weights[term_indices]
            dot_products[true_cells] -= np.bincount(known_rows, squared_weights[is_known], text_count)
            text_squared_norms = np.bincount(known_rows, task_weights, text_count)
            squared_norms[true_cells] += text_squared_norms - 2 * multiply_by_counts(task_weights)[true_cells]
        projections = dot_products / np.sqrt(squared_norms.clip(_MIN_SQUARED_NORM))
        max_projections = np.where(squared_norms > _MIN_SQUARED_NORM, projections, 0).max(axis=1).clip(0)
        length_normalizers = np.bincount(rows, squared_weights, text_count).clip(1) ** _LENGTH_EXPONENT
        similarity = np.sqrt(max_projections / length_normalizers)

        ngram_weights = get_ngram_weights(terms.ids)
        covered_weights = ngram_weights * document_frequency / (document_frequency + 1)
        total_weights = np.bincount(rows, ngram_weights, text_count).clip(1)
        coverage = np.bincount(rows, covered_weights, text_count) / total_weights
        return np.column_stack([similarity, coverage])

    def _compute_term_weights(self, ids: Int64Array, document_frequency: Int64Array) -> Float64Array:
        idf = np.log((self.counts.documents.sum() + 1) / (document_frequency + _FREQUENCY_SMOOTHING)) + 1
        return np.asarray(idf**2 * get_ngram_weights(ids))


class ScopeModel:
    """Computes a text's fit: the fraction of the task's own texts that score lower, each scored leave-one-out.

    This model is slow to build and small, and the extractor is fast to build and large. The model therefore holds no
    reference to the extractor, so that they can be cached separately.

    Args:
        extractor: The extractor for the task.
        examples: A labelled sample of the texts in the extractor's counts. If it is empty, texts are synthesized.

    >>> examples = Examples(("green tea", "black tea", "tea with milk", "green tea with milk"), ("tea",) * 4)
    >>> extractor = ScopeFeatureExtractor(Counts.from_examples(examples))
    >>> fits = ScopeModel(extractor, examples).compute_fits(extractor, ["black tea with milk", "flat tyre"]).tolist()
    >>> fits[0] > 0.2, fits[1]
    (True, 0.0)
    """

    def __init__(self, extractor: ScopeFeatureExtractor, examples: Examples) -> None:
        labels = extractor.counts.labels
        if len(examples):
            index_by_label = {label: index for index, label in enumerate(labels)}
            terms = scan(examples.texts)
            label_indices = np.array([index_by_label[str(label)] for label in examples.labels], np.int64)
        else:
            terms, label_indices = _synthesize_texts(extractor.counts)
        features = extractor.extract_features(terms, label_indices)
        # The labels of a task with few of them are seldom topics, so vocabulary coverage has more weight there.
        standard_deviations = features.std(axis=0).clip(_MIN_STANDARD_DEVIATION)
        self._feature_weights = np.array([1, 1 / len(labels)]) / standard_deviations
        self._reference_scores, tie_counts = np.unique(self._combine_features(features), return_counts=True)
        self._quantiles = (np.cumsum(tie_counts) - (tie_counts - 1) / 2) / (len(features) + 1)

    def compute_fits(self, extractor: ScopeFeatureExtractor, texts: Sequence[str]) -> Float64Array:
        """Compute how well each text fits the task.

        Args:
            extractor: An extractor for the same counts as at construction.
            texts: The texts to score.

        Returns:
            A value from 0 to 1 for each text. It is 0 if the task has none of the text's terms.
        """
        fits = np.zeros(len(texts))
        for start in range(0, len(texts), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            fits[batch] = self._compute_batch_fits(extractor, texts[batch])
        return fits

    def _combine_features(self, features: Float64Array) -> Float64Array:
        return np.asarray((features * self._feature_weights).sum(axis=1))

    def _compute_batch_fits(self, extractor: ScopeFeatureExtractor, texts: Sequence[str]) -> Float64Array:
        features = extractor.extract_features(scan(texts))
        similarity, coverage = features.T
        scores = self._combine_features(features)
        # Below the lowest reference score, the fit decays exponentially.
        decay = np.exp(np.minimum(scores - self._reference_scores[0], 0))
        fits = np.interp(scores, self._reference_scores, self._quantiles) * decay
        # The texts of a repetitive task are near-duplicates of each other, so every new text would rank below them.
        min_fits = _HIGH_SIMILARITY_MIN_FIT * np.minimum(similarity / _HIGH_SIMILARITY, 1) ** 8
        return np.where(coverage > 0, np.maximum(fits, min_fits), 0.0)


def _synthesize_texts(counts: Counts) -> tuple[TermRows, Int64Array]:
    """Return substitutes for dropped texts, and their label indices: each label's terms, assigned to random texts."""
    rng = np.random.default_rng(0)
    sample_fraction = min(1, MAX_REFERENCE_TEXTS / counts.documents.sum())
    text_counts = np.ceil(counts.documents * sample_fraction).astype(np.int64)  # by label
    cells = counts.counts.tocoo()
    occurrence_counts = rng.binomial(cells.data, (text_counts / counts.documents)[cells.col])
    occurrences = np.repeat(np.arange(cells.nnz), occurrence_counts)  # the cell of each sampled term occurrence
    occurrence_labels = cells.col[occurrences]
    first_rows = np.cumsum(text_counts) - text_counts
    rows = first_rows[occurrence_labels] + rng.integers(text_counts[occurrence_labels])
    shape = (text_counts.sum(), len(counts.ids))
    text_by_term = csr_array((np.ones(len(occurrences)), (rows, cells.row[occurrences])), shape)
    terms = TermRows(text_by_term.indptr.astype(np.int64), counts.ids[text_by_term.indices])
    return terms, np.repeat(np.arange(len(text_counts)), text_counts)
