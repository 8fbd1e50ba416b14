"""Active learning: selects the unlabelled texts whose labels would be the most informative."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float32Array, Float64Array
from ontolore.learners.open_world.tfidf import compute_cosine_similarities, compute_tfidf

_MAX_CANDIDATES = 2_000  # texts in the similarity matrix
_MAX_GREEDY_SELECTIONS = 1_000  # further selections ignore each other
_MAX_LABELLED_TEXTS = 1_000  # labelled texts to condition on
_NOISE_VARIANCE = 0.2  # of an observed label, where the prior variance of a text is 1
_MAX_CLUSTERED_TEXTS = 10_000
_MAX_CLUSTERS = 8
_TEXTS_PER_CLUSTER = 50


def compute_uncertainty(probabilities: Float64Array) -> Float64Array:
    """Return 1 minus the margin between the two highest values in each row of `probabilities`.

    >>> compute_uncertainty(np.array([[0.5, 0.5], [0.75, 0.25]])).tolist()
    [1.0, 0.5]
    """
    top_two = np.sort(probabilities, axis=1)[:, -2:]
    return np.asarray(1 - (top_two[:, -1] - top_two[:, 0]))


def select_informative_texts(
    texts: Sequence[str], labelled_texts: Sequence[str], weights: Float64Array, count: int, rng: np.random.Generator
) -> Int64Array:
    """Select texts that are representative of the others, and unlike both the labelled texts and each other.

    Labels are modelled as a Gaussian process whose kernel is the cosine similarity of TF-IDF vectors. Each selection
    maximizes the reduction of the weighted sum of the candidates' posterior variances.

    Args:
        texts: The unlabelled texts.
        labelled_texts: The texts that already have labels.
        weights: The importance of each of `texts`, such as the model's uncertainty.
        count: The maximum number of texts to select.
        rng: Samples the candidates, in proportion to `weights`.

    Returns:
        Indices into `texts`, the most informative first.

    >>> texts = ["green tea", "black tea", "tea", "flat tyre", "new tyre", "tyre", "hm"]
    >>> [texts[index] for index in select_informative_texts(texts, ["tea"], np.ones(7), 1, np.random.default_rng(0))]
    ['tyre']
    """
    weights = weights + 1e-6
    sample_order = np.argsort(rng.exponential(size=len(texts)) / weights)  # weighted sampling without replacement
    candidates = sample_order[:_MAX_CANDIDATES]
    if not len(candidates):
        return sample_order
    labelled_texts = labelled_texts[:_MAX_LABELLED_TEXTS]
    kernel = compute_cosine_similarities(compute_tfidf([*labelled_texts, *(texts[index] for index in candidates)]))
    covariance = _compute_posterior_covariance(kernel, len(labelled_texts))
    greedy_count = min(count, _MAX_GREEDY_SELECTIONS, len(candidates))
    candidate_weights = weights[candidates].astype(np.float32)
    selected = candidates[_select_by_variance_reduction(covariance, candidate_weights, greedy_count)]
    remaining = sample_order[~np.isin(sample_order, selected)]
    return np.append(selected, remaining)[:count]


def select_outliers(
    texts: Sequence[str], past_texts: Sequence[str], count: int, rng: np.random.Generator
) -> Int64Array:
    """Cluster new and past texts by k-means, and select the new ones farthest from any centre (Hong et al., 2020).

    Args:
        texts: The unlabelled texts.
        past_texts: Texts of past tasks.
        count: The maximum number of texts to select.
        rng: Samples the texts to cluster, and seeds k-means.

    Returns:
        Indices into `texts`, the farthest first.

    >>> select_outliers(["tea", "tea!", "a flat tyre"] * 4, ["tea", "green tea"], 1, np.random.default_rng(0)).shape
    (1,)
    """
    from sklearn.cluster import MiniBatchKMeans

    sample = rng.permutation(len(texts))[: max(_MAX_CLUSTERED_TEXTS, count)]
    vectors = compute_tfidf([*(texts[index] for index in sample), *past_texts])
    if not len(sample) or not vectors.nnz:
        return sample[:count]
    # scikit-learn requires 32-bit indices.
    vectors = csr_array(
        (vectors.data, vectors.indices.astype(np.int32), vectors.indptr.astype(np.int32)), vectors.shape
    )
    cluster_count = min(_MAX_CLUSTERS, vectors.shape[0] // _TEXTS_PER_CLUSTER + 1)
    kmeans = MiniBatchKMeans(cluster_count, max_iter=10, random_state=rng.integers(2**32))
    centres = kmeans.fit(vectors).cluster_centers_
    # Every vector has norm 1 when the terms that occur in only one text, and have no column, are included.
    squared_distances = 1 - 2 * (vectors[: len(sample)] @ centres.T) + np.square(centres).sum(axis=1)
    return sample[np.argsort(-squared_distances.min(axis=1), kind="stable")[:count]]


def _compute_posterior_covariance(kernel: Float32Array, observed_count: int) -> Float32Array:
    """Return the covariance of the remaining texts, conditioned on noisy labels of the first `observed_count`."""
    if not observed_count:
        return kernel
    observed = slice(None, observed_count)
    unobserved = slice(observed_count, None)
    noise = np.float32(_NOISE_VARIANCE) * np.eye(observed_count, dtype=np.float32)
    cholesky_factor = np.linalg.cholesky(kernel[observed, observed] + noise)
    projections = solve_triangular(cholesky_factor, kernel[observed, unobserved], lower=True)
    return np.asarray(kernel[unobserved, unobserved] - projections.T @ projections, np.float32)


def _select_by_variance_reduction(covariance: Float32Array, weights: Float32Array, count: int) -> list[int]:
    """Greedily select the `count` texts whose labels most reduce the weighted sum of all variances.

    The current covariance is `covariance - updates.T @ updates`, which is never materialized: each selection appends
    one rank-one update, and adjusts the two vectors that the next selection needs.
    """
    selected: list[int] = []
    updates = np.zeros((count, len(weights)), np.float32)
    variances = covariance.diagonal().copy()
    weighted_squares = np.square(covariance) @ weights  # for each text i, the sum of weights[j] * covariance[i, j] ** 2
    for step in range(count):
        reductions = weighted_squares / (variances + _NOISE_VARIANCE)
        reductions[selected] = -np.inf
        best = int(reductions.argmax())
        selected.append(best)

        previous_updates = updates[:step]
        best_covariances = covariance[best] - previous_updates[:, best] @ previous_updates
        updates[step] = best_covariances / np.sqrt(variances[best] + _NOISE_VARIANCE)
        update = updates[step]
        weighted_update = weights * update
        cross_terms = covariance @ weighted_update - previous_updates @ weighted_update @ previous_updates
        weighted_squares += update * (update * (update @ weighted_update) - 2 * cross_terms)
        variances -= update**2
    return selected
