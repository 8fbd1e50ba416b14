"""TF-IDF vectors of texts, and their cosine similarities."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from ontolore.corpus.terms import scan
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float32Array, Float64Array

BIGRAM_WEIGHT = 0.5  # relative to a word
_MIN_DENSE_FRACTION = 0.02  # the column of a term in more than this fraction of the texts is multiplied densely


def get_ngram_weights(ids: Int64Array) -> Float64Array:
    """Return 1 for each word in `ids`, and BIGRAM_WEIGHT for each bigram. Bigrams have negative ids."""
    return np.where(ids < 0, BIGRAM_WEIGHT, 1.0)


def compute_tfidf(texts: Sequence[str]) -> csr_array:
    """Compute binary TF-IDF vectors, with the document frequencies of these texts alone.

    Args:
        texts: The texts to vectorize.

    Returns:
        Texts x terms. Rows are L2-normalized, and then the columns of terms that occur in only one text are removed.
    """
    terms = scan(texts)
    ids, columns, document_frequency = np.unique(terms.ids, return_inverse=True, return_counts=True)
    term_weights = (np.log(len(texts) / document_frequency) + 0.5) * get_ngram_weights(ids)
    values = term_weights[columns]
    row_norms = np.sqrt(np.bincount(terms.row_indices, values**2))
    values /= row_norms[terms.row_indices]
    vectors = csr_array((values.astype(np.float32), columns, terms.offsets), (len(texts), len(ids)))
    return vectors[:, document_frequency > 1]


def compute_cosine_similarities(vectors: csr_array) -> Float32Array:
    """Compute the similarity of every pair of texts.

    Args:
        vectors: Rows from `compute_tfidf`.

    Returns:
        A symmetric matrix with ones on the diagonal.

    >>> compute_cosine_similarities(compute_tfidf(["tea", "tea", "milk"])).tolist()
    [[1.0, 1.0, 0.0], [1.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """
    text_count, term_count = vectors.shape
    is_common = np.bincount(vectors.indices, minlength=term_count) > _MIN_DENSE_FRACTION * text_count
    dense = vectors[:, is_common].toarray()
    sparse = vectors[:, ~is_common]
    similarities: Float32Array = dense @ dense.T + (sparse @ sparse.T).toarray()
    np.fill_diagonal(similarities, 1)
    return similarities
