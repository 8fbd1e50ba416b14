"""Naive Bayes weights from term counts, for tasks whose texts were dropped."""

from collections.abc import Sequence

import numpy as np

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, Source
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.student.design_matrix import reaches_example_limit
from ontolore.learners.student.term_priors import TermTable

_SMOOTHING = 2.0  # the pseudo-count of each term, divided among the labels
_LOG_RATIO_TO_MARGIN = 0.5  # converts Naive Bayes log ratios to the scale of an SVM's weights
_PRIOR_WEIGHT_FACTOR = 0.7  # scales those weights when they are the starting point of a fit on texts
_MAX_SOURCE_PSEUDO_COUNT = 15  # the upper bound on all sources' counts of one term, in texts of the target


def has_dropped_texts(counts: Counts, examples: Examples) -> bool:
    """Return True if `counts` covers more labelled texts than `examples` contains."""
    labelled_count = len(examples) - examples.labels.count(None)
    return int(counts.documents.sum()) > labelled_count


def count_source_documents(grant: Grant) -> Int64Array:
    """Return the number of texts in the sources' counts for each of `grant.labels`. Lexicons are ignored."""
    document_counts = np.zeros(len(grant.labels), np.int64)
    for source in grant.sources:
        if not source.lexicon:
            columns = _map_label_columns(source, grant)
            is_paired = columns >= 0
            np.add.at(document_counts, columns[is_paired], source.counts.documents[is_paired])
    return document_counts


def compute_dropped_source_weights(grant: Grant) -> TermTable:
    """Compute prior weights from the counts of the sources whose texts were dropped.

    Args:
        grant: The target's grant. A source that reaches the example limit is ignored, since it may only be sampled.

    Returns:
        Weights for the unblocked terms of those sources.
    """
    sources = [
        source
        for source in grant.sources
        if not source.lexicon
        and not reaches_example_limit(source)
        and has_dropped_texts(source.counts, source.examples)
    ]
    counts = _sum_counts(sources, grant).remove_blocked_terms(grant)
    return _compute_naive_bayes_weights(_balance_counts(counts)) * _PRIOR_WEIGHT_FACTOR


def compute_weights_from_counts(counts: Counts, grant: Grant) -> TermTable:
    """Compute the weights of a target whose texts were dropped.

    Args:
        counts: The target's counts.
        grant: The target's grant. Its soft labels are converted to hard labels, and counted as one more source.

    Returns:
        Naive Bayes weights from the class-balanced counts of the target and the sources.
    """
    identity_pairing = {label: label for label in grant.labels}
    sources = [source for source in grant.sources if not source.lexicon]
    if grant.soft_labels is not None:
        labels = tuple(grant.labels[index] for index in grant.soft_labels.scores.argmax(axis=1))
        examples = Examples(grant.soft_labels.texts, labels)
        sources.append(Source("teacher", examples, Counts.from_examples(examples), identity_pairing, similarity=1))
    target = Source(grant.target, Examples(), counts, identity_pairing, similarity=1)
    target_counts = _balance_counts(_sum_counts([target], grant))
    source_counts = _balance_counts(_sum_counts(sources, grant).remove_blocked_terms(grant))
    # No texts can be held out to validate the sources, so they may dominate only terms that are rare in the target.
    shrinkage = _MAX_SOURCE_PSEUDO_COUNT / (_MAX_SOURCE_PSEUDO_COUNT + source_counts.values.sum(axis=1, keepdims=True))
    pseudo_counts = TermTable(source_counts.ids, (source_counts.values * shrinkage).astype(np.float32))
    return _compute_naive_bayes_weights(target_counts + pseudo_counts)


def _map_label_columns(source: Source, grant: Grant) -> Int64Array:
    """Return the index in `grant.labels` of each label in the source's counts, or -1 if it is not paired."""
    index_by_target_label = {label: index for index, label in enumerate(grant.labels)}
    index_by_source_label = {label: index_by_target_label[paired] for label, paired in source.pairing.items()}
    return np.array([index_by_source_label.get(label, -1) for label in source.counts.labels], np.int64)


def _sum_counts(sources: Sequence[Source], grant: Grant) -> TermTable:
    """Add the counts of the sources' paired labels under `grant.labels`."""
    empty = np.zeros(0, np.int64)
    ids = [empty]
    columns = [empty]
    values = [empty]
    for source in sources:
        cells = source.counts.counts.tocoo()
        cell_columns = _map_label_columns(source, grant)[cells.col]
        is_paired = cell_columns >= 0
        ids.append(source.counts.ids[cells.row[is_paired]])
        columns.append(cell_columns[is_paired])
        values.append(cells.data[is_paired])
    return TermTable.from_coordinates(
        np.concatenate(ids), np.concatenate(columns), np.concatenate(values), len(grant.labels)
    )


def _balance_counts(counts: TermTable) -> TermTable:
    """Scale the counts to the same total for each label. A label with no counts gets the mean of the others."""
    totals = counts.values.sum(axis=0, dtype=np.float64)
    has_counts = totals > 0
    values = counts.values.copy()
    if has_counts.any():
        values[:, has_counts] *= totals[has_counts].mean() / totals[has_counts]
        values[:, ~has_counts] = values[:, has_counts].mean(axis=1, keepdims=True)
    return TermTable(counts.ids, values)


def _compute_naive_bayes_weights(balanced_counts: TermTable) -> TermTable:
    """Return the scaled and centred log counts of the most influential terms."""
    counts = balanced_counts.values
    log_counts = np.log(counts + _SMOOTHING / counts.shape[1])
    weights = _LOG_RATIO_TO_MARGIN * (log_counts - log_counts.mean(axis=1, keepdims=True))
    return TermTable(balanced_counts.ids, weights).prune_terms(counts.sum(axis=1))
