"""Clusters out-of-scope texts into candidate tasks, and finds the distinctive terms of each cluster."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ontolore.corpus.terms import scan, spell
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float32Array, Float64Array
from ontolore.learners.open_world.tfidf import compute_cosine_similarities, compute_tfidf

SimilarityMatrix = Float32Array  # pairwise cosine similarities, with zeros on the diagonal

MAX_CLUSTERS = 40
_MAX_COMPARED_TEXTS = 5_000  # texts in the similarity matrix; the others are assigned to the resulting clusters
_NEIGHBOUR_COUNT = 8
_PROPAGATION_ROUNDS = 4
_SELF_WEIGHT = 0.15  # the weight of a text's own outlier flag in each round; its neighbours have the rest
_MIN_RELATIVE_DENSITY = 0.5  # a text is removed from its cluster if its density there is below this times the median
_MIN_MERGE_SIMILARITY = 0.6  # between-cluster similarity, relative to the geometric mean of the within-cluster ones
_MAX_DISTINCTIVE_TERMS = 8


def cluster_outliers(
    texts: Sequence[str], is_outlier: NDArray[np.bool_], *, min_outlier_fraction: float, min_cluster_size: int
) -> list[Int64Array]:
    """Cluster the texts that lie in neighbourhoods of outliers.

    The flags are first smoothed over the nearest-neighbour graph: an isolated outlier is an unusual text of a known
    task, and a text that fits a task by chance, among outliers, is an outlier too.

    Args:
        texts: The texts in random order, since only the first 5,000 determine the clusters.
        is_outlier: True for each text that is out of the scope of every task.
        min_outlier_fraction: The smoothed flag that a text needs to be clustered.
        min_cluster_size: Smaller clusters are omitted.

    Returns:
        At most MAX_CLUSTERS arrays of indices into `texts`, the largest first. Each starts with its most typical text.

    >>> texts = ["green tea", "flat tyre", "black tea", "new tyre", "tea pot", "tyre pump"]
    >>> clusters = cluster_outliers(texts, np.ones(6, bool), min_outlier_fraction=0.5, min_cluster_size=2)
    >>> [sorted(rows.tolist()) for rows in clusters]
    [[0, 2, 4], [1, 3, 5]]
    """
    if len(texts) < 2 or not is_outlier.any():
        return []
    vectors = compute_tfidf(texts)
    similarities = compute_cosine_similarities(vectors[:_MAX_COMPARED_TEXTS])
    np.fill_diagonal(similarities, 0)
    graph = _build_neighbour_graph(similarities)
    outlier_fractions = _propagate_outlier_labels(graph, is_outlier[:_MAX_COMPARED_TEXTS])
    selected_rows = np.flatnonzero(outlier_fractions >= min_outlier_fraction)
    if len(selected_rows) < 2:
        return []

    similarities = similarities[np.ix_(selected_rows, selected_rows)]
    communities = _find_communities(similarities)
    if not communities:
        return []
    clusters = [selected_rows[cluster] for cluster in _merge_similar_clusters(similarities, communities)]
    remaining_rows = _MAX_COMPARED_TEXTS + np.flatnonzero(is_outlier[_MAX_COMPARED_TEXTS:])
    clusters = _assign_remaining_rows(vectors, clusters, remaining_rows)
    large_clusters = [cluster for cluster in clusters if len(cluster) >= min_cluster_size]
    return sorted(large_clusters, key=len, reverse=True)[:MAX_CLUSTERS]


def find_distinctive_terms(texts: Sequence[str], clusters: Sequence[Int64Array]) -> list[list[str]]:
    """Find the terms that are frequent inside each cluster and rare outside it.

    Args:
        texts: All texts, including those in no cluster.
        clusters: Arrays of indices into `texts`.

    Returns:
        For each cluster, at most eight terms that share no word, the most distinctive first.

    >>> find_distinctive_terms(["the tea", "the green tea", "the car", "the bus"], [np.array([0, 1])])
    [['tea']]
    """
    terms = scan(texts)
    ids, columns, document_frequency = np.unique(terms.ids, return_inverse=True, return_counts=True)
    text_by_term = csr_array((np.ones(len(columns)), columns, terms.offsets), (len(texts), len(ids)))
    terms_by_cluster = []
    for cluster in clusters:
        inside_counts = text_by_term[cluster].sum(axis=0)
        inside_rates = inside_counts / len(cluster)
        outside_rates = (document_frequency - inside_counts + 0.5) / (len(texts) - len(cluster) + 1)
        is_eligible = (inside_counts > 1) & (inside_rates > 1.5 * outside_rates)
        scores = np.sqrt(inside_rates) * np.log((inside_rates + 1e-9) / outside_rates) * is_eligible
        ranking = np.lexsort((ids < 0, -scores))[: 5 * _MAX_DISTINCTIVE_TERMS]  # words precede bigrams in a tie
        ranked_terms = spell([texts[row] for row in cluster], ids[ranking[scores[ranking] > 0]])
        terms_by_cluster.append(_remove_overlapping_terms(ranked_terms)[:_MAX_DISTINCTIVE_TERMS])
    return terms_by_cluster


def _remove_overlapping_terms(terms: Sequence[str]) -> list[str]:
    """Return each term that shares no word with an earlier returned term."""
    selected_terms = []
    used_words: set[str] = set()
    for term in terms:
        if used_words.isdisjoint(term.split()):
            selected_terms.append(term)
            used_words.update(term.split())
    return selected_terms


def _build_neighbour_graph(similarities: SimilarityMatrix) -> csr_array:
    """Return the symmetric adjacency matrix of the nearest-neighbour graph, weighted by squared similarity."""
    neighbour_count = min(_NEIGHBOUR_COUNT, len(similarities) - 1)
    rows = np.repeat(np.arange(len(similarities)), neighbour_count)
    columns = np.concatenate([np.argpartition(-row, neighbour_count)[:neighbour_count] for row in similarities])
    edge_weights = similarities[rows, columns].astype(np.float64) ** 2
    edges = csr_array((edge_weights, (rows, columns)), similarities.shape)
    return edges + edges.T


def _propagate_outlier_labels(graph: csr_array, is_outlier: NDArray[np.bool_]) -> Float64Array:
    """Return each text's outlier flag, smoothed over `graph` to a value from 0 to 1."""
    degrees = graph.sum(axis=1).clip(1e-12)
    fractions = is_outlier.astype(np.float64)
    for _ in range(_PROPAGATION_ROUNDS):
        fractions = _SELF_WEIGHT * is_outlier + (1 - _SELF_WEIGHT) * (graph @ fractions) / degrees
    return fractions


def _find_communities(similarities: SimilarityMatrix) -> list[Int64Array]:
    """Return the Louvain communities that have two or more texts after their low-density texts are removed."""
    graph = nx.from_scipy_sparse_array(_build_neighbour_graph(similarities))
    resolution = np.interp(len(similarities), (100, 1_000), (1, 1.5))
    min_density = _MIN_RELATIVE_DENSITY * np.median(_compute_local_density(similarities))
    communities = []
    for nodes in nx.community.louvain_communities(graph, resolution=resolution, seed=0):
        rows = np.array(sorted(nodes))
        dense_rows = rows[_compute_local_density(similarities[np.ix_(rows, rows)]) >= min_density]
        if len(dense_rows) > 1:
            communities.append(dense_rows)
    return communities


def _compute_local_density(similarities: SimilarityMatrix) -> Float32Array:
    """Return each text's mean similarity to its three nearest neighbours."""
    return np.asarray(np.sort(similarities, axis=1)[:, -3:].mean(axis=1))


def _merge_similar_clusters(similarities: SimilarityMatrix, clusters: list[Int64Array]) -> list[Int64Array]:
    """Merge the most similar pair of clusters until no pair reaches _MIN_MERGE_SIMILARITY."""
    clusters = list(clusters)
    membership = np.array([np.bincount(cluster, minlength=len(similarities)) for cluster in clusters], np.float32)
    similarity_sums = (membership @ similarities @ membership.T).astype(np.float64)
    sizes = membership.sum(axis=1)
    while len(clusters) > 1:
        within = (similarity_sums.diagonal() / (sizes * (sizes - 1))).clip(1e-12)
        between = similarity_sums / np.outer(sizes, sizes)
        relative_similarities = np.triu(between / np.sqrt(np.outer(within, within)), 1)
        first, second = np.unravel_index(relative_similarities.argmax(), relative_similarities.shape)
        if relative_similarities[first, second] < _MIN_MERGE_SIMILARITY:
            break
        clusters[first] = np.append(clusters[first], clusters.pop(second))
        similarity_sums[first] += similarity_sums[second]
        similarity_sums[:, first] += similarity_sums[:, second]
        similarity_sums = np.delete(np.delete(similarity_sums, second, axis=0), second, axis=1)
        sizes[first] += sizes[second]
        sizes = np.delete(sizes, second)
    return clusters


def _assign_remaining_rows(
    vectors: csr_array, clusters: list[Int64Array], remaining_rows: Int64Array
) -> list[Int64Array]:
    """Add each remaining row to its nearest cluster, if it is closer to the centroid than 10% of the members are.

    Each returned cluster is sorted by decreasing similarity to its centroid.
    """
    vector_sums = [vectors[cluster].sum(axis=0) for cluster in clusters]
    norms = [max(float(np.linalg.norm(vector_sum)), 1e-12) for vector_sum in vector_sums]
    remaining_vectors = vectors[remaining_rows]
    similarities = np.array(  # clusters x remaining rows
        [remaining_vectors @ vector_sum / norm for vector_sum, norm in zip(vector_sums, norms, strict=True)]
    )
    nearest_clusters = similarities.argmax(axis=0)
    extended_clusters = []
    for index, cluster in enumerate(clusters):
        members = vectors[cluster]
        # A member's similarity to itself is subtracted, so that members and other rows are comparable.
        member_similarities = (members @ vector_sums[index] - members.power(2).sum(axis=1)) / norms[index]
        min_similarity = max(np.quantile(member_similarities, 0.1), 0)
        is_added = (nearest_clusters == index) & (similarities[index] > min_similarity)
        order = np.argsort(-np.append(member_similarities, similarities[index, is_added]), kind="stable")
        extended_clusters.append(np.append(cluster, remaining_rows[is_added])[order])
    return extended_clusters
