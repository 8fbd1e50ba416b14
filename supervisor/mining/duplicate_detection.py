"""Detects that a stored task contains the same data as some texts, so that held-out texts do not leak into training."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ontolore.corpus.terms import compute_term_ids, scan

TextHashes = NDArray[np.int64]

_MIN_LONG_TEXT_BYTES = 30  # in UTF-8; shorter texts, such as "Thanks!", recur by chance
# A task is a duplicate if it contains more than either fraction of the texts.
_MAX_SHARED_LONG_FRACTION = 0.01  # counting only long texts
_MAX_SHARED_FRACTION = 0.25  # counting all texts


def compute_text_hashes(texts: Sequence[str]) -> TextHashes:
    """Return a hash of each text's set of words, which ignores case, punctuation and spacing. It is 0 for no words.

    >>> first, second, third = compute_text_hashes(["Not bad!", "not  bad", "bad"]).tolist()
    >>> first == second != third
    True
    """
    terms = scan(texts)
    is_word = (terms.ids > 0) & ~np.isin(terms.ids, compute_term_ids("!?"))
    hashes = np.zeros(len(texts), np.int64)
    np.add.at(hashes, terms.row_indices[is_word], terms.ids[is_word])
    return hashes


def is_overlap_significant(texts: Sequence[str], is_shared: NDArray[np.bool_]) -> bool:
    """Return True if a task shares too many of `texts` for the overlap to be a coincidence.

    Args:
        texts: The texts to compare with the task's.
        is_shared: For each text, whether the task contains it.
    """
    shared_indices = np.flatnonzero(is_shared).tolist()
    long_count = sum(len(texts[index].encode()) >= _MIN_LONG_TEXT_BYTES for index in shared_indices)
    if long_count > _MAX_SHARED_LONG_FRACTION * len(texts):
        return True
    return len(shared_indices) > max(_MAX_SHARED_FRACTION * len(texts), 1)
