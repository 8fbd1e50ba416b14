"""The features of the LSC and LNB papers: words, and negated words. Each has the id of its term, such as `not good`."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.terms import NO_TERM, TermRows, compute_term_ids
from ontolore.corpus.unicode import mask_unassigned

SCHEME = "negated-tokens-1"  # the version of these features, which is stored with each model

# True for the tokens that start a negation, and False for those that end it.
_NEGATION_STATE_BY_TOKEN = {
    **dict.fromkeys(["not", "never", "no", "isn't", "don't", "didn't", "doesn't", "n't"], True),
    **dict.fromkeys(",;.!?", False),
}
_count_lock = threading.Lock()


def extract_features(text: str) -> list[str]:
    """Return the alphabetic tokens of `text` in order, with repeats. Those in a negation's scope get the prefix "not".

    >>> extract_features("Never buy it , good good stuff. 5")
    ['not buy', 'not it', 'good', 'good']
    """
    features = []
    is_negated = False
    for token in mask_unassigned(text).lower().split():
        if token in _NEGATION_STATE_BY_TOKEN:
            is_negated = _NEGATION_STATE_BY_TOKEN[token]
        elif token.isalpha():
            features.append("not " + token if is_negated else token)
    return features


def extract_feature_rows(texts: Sequence[str]) -> TermRows:
    """Return the ids of the features of each of `texts`, with repeats."""
    index_by_feature: dict[str, int] = {}
    rows = [
        [index_by_feature.setdefault(feature, len(index_by_feature)) for feature in extract_features(text)]
        for text in texts
    ]
    feature_indices = np.array([index for row in rows for index in row], np.int64)
    offsets = np.cumsum([0, *map(len, rows)])
    return TermRows(offsets, compute_term_ids(index_by_feature)[feature_indices])


def count_features(examples: Examples, *, repeats: bool = True) -> Counts:
    """Count each feature under each label. Results are cached.

    Args:
        examples: A task's examples. Unlabelled ones are ignored.
        repeats: Count every occurrence if True, and each text once if False.

    Returns:
        The counts, with no spellings in `words`.
    """
    # The lock makes threads that train different targets wait for one count of a shared source.
    with _count_lock:
        return _count_features_cached(examples, repeats=repeats)


@lru_cache(64)
def _count_features_cached(examples: Examples, *, repeats: bool) -> Counts:
    labelled = examples.select_labelled()
    labels = examples.classes
    index_by_label = {label: index for index, label in enumerate(labels)}
    label_indices = np.array([index_by_label[str(label)] for label in labelled.labels], np.int64)

    rows = extract_feature_rows(labelled.texts)
    is_term = rows.ids != NO_TERM
    ids, feature_indices = np.unique(rows.ids[is_term], return_inverse=True)
    coordinates = (feature_indices, rows.row_indices[is_term])
    feature_by_text = csr_array((np.ones(len(feature_indices), np.int32), coordinates), (len(ids), len(rows)))
    if not repeats:
        feature_by_text = feature_by_text.sign()
    text_by_label = csr_array(np.eye(len(labels), dtype=np.int32))[label_indices]
    document_counts = np.bincount(label_indices, minlength=len(labels))
    return Counts(labels, document_counts, ids, feature_by_text @ text_by_label, ())
