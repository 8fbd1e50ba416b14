"""Applies a grant's restrictions, blocked terms and label pairings, to the examples and counts that it contains."""

from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import numpy as np

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, Source
from ontolore.corpus.masking import remove_terms
from ontolore.corpus.terms import compute_term_ids, contains_terms
from ontolore.corpus.tokenizer import Int64Array


def get_labelled_pairs(examples: Examples) -> list[tuple[str, str]]:
    """Return (text, label) for each example that has a label."""
    return [(text, label) for text, label in zip(examples.texts, examples.labels, strict=True) if label is not None]


def get_paired_examples(source: Source) -> list[tuple[str, str]]:
    """Return (text, the target's label) for each example of `source` with a paired label. Blocked terms remain."""
    pairs = get_labelled_pairs(source.examples)
    return [(text, source.pairing[label]) for text, label in pairs if label in source.pairing]


def get_pseudo_labelled_examples(examples: Examples, grant: Grant) -> Examples:
    """Convert the grant's soft labels to hard labels.

    Args:
        examples: The target's examples.
        grant: The grant, which may have no soft labels.

    Returns:
        Each soft-labelled text that has no true label in the target or a source, with blocked terms removed, and
        with the teacher's most probable label.
    """
    soft_labels = grant.soft_labels
    if soft_labels is None:
        return Examples()
    labelled_texts = set(examples.select_labelled().texts)
    labelled_texts.update(*(source.examples.texts for source in grant.sources))
    rows = [row for row, text in enumerate(soft_labels.texts) if text not in labelled_texts]
    texts = remove_terms([soft_labels.texts[row] for row in rows], compute_term_ids(grant.blocked))
    label_indices = soft_labels.scores[rows].argmax(axis=1)
    return Examples(tuple(texts), tuple(grant.labels[index] for index in label_indices))


def get_granted_examples(source: Source, blocked_ids: Int64Array) -> Examples:
    """Return the examples of a source that a learner may read.

    Args:
        source: A granted source.
        blocked_ids: The ids of the grant's blocked terms.

    Returns:
        The examples with a paired label, under the source's own labels, and with blocked terms removed.
        If any term is blocked, texts that are then blank are omitted.
    """
    paired = source.examples.take(row for row, label in enumerate(source.examples.labels) if label in source.pairing)
    if not len(blocked_ids):
        return paired
    masked = replace(paired, texts=tuple(remove_terms(paired.texts, blocked_ids)))
    return masked.take(row for row, text in enumerate(masked.texts) if text.strip())


def enforce_grant(grant: Grant) -> Grant:
    """Remove all blocked terms and unpaired labels from a grant, so that a plugin learner cannot read them.

    Args:
        grant: A grant as the gate built it.

    Returns:
        A copy whose examples, counts, votes, general terms and soft-labelled texts are filtered.
    """
    blocked_ids = compute_term_ids(grant.blocked)
    sources = tuple(
        replace(
            source,
            examples=get_granted_examples(source, blocked_ids),
            counts=_get_granted_counts(source, blocked_ids),
        )
        for source in grant.sources
    )
    excluded_terms = _find_blocked_terms({*grant.general, *(vote.term for vote in grant.votes)}, blocked_ids)
    soft_labels = grant.soft_labels
    if soft_labels is not None:
        soft_labels = replace(soft_labels, texts=tuple(remove_terms(soft_labels.texts, blocked_ids)))
    return replace(
        grant,
        sources=sources,
        votes=tuple(vote for vote in grant.votes if vote.term not in excluded_terms),
        general={term: label for term, label in grant.general.items() if term not in excluded_terms},
        soft_labels=soft_labels,
    )


def _find_blocked_terms(terms: Collection[str], blocked_ids: Int64Array) -> set[str]:
    """Return the `terms` that are blocked, or are bigrams that contain a blocked word."""
    sorted_terms = sorted(terms)
    return set(compress(sorted_terms, contains_terms(compute_term_ids(sorted_terms), blocked_ids)))


def _get_granted_counts(source: Source, blocked_ids: Int64Array) -> Counts:
    counts = source.counts
    columns = [column for column, label in enumerate(counts.labels) if label in source.pairing]
    paired_counts = counts.counts[:, columns]
    is_counted = np.diff(paired_counts.indptr) > 0
    rows = np.flatnonzero(is_counted & ~contains_terms(counts.ids, blocked_ids))
    is_granted_word = np.isin(compute_term_ids(counts.words), counts.ids[rows])
    return Counts(
        tuple(counts.labels[column] for column in columns),
        counts.documents[columns],
        counts.ids[rows],
        paired_counts[rows],
        tuple(compress(counts.words, is_granted_word)),
    )
