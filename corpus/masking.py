"""Removes terms from texts, for learners that read whole texts."""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from ontolore.corpus.terms import compute_bigram_ids, find_word_spans, scan
from ontolore.corpus.tokenizer import Int64Array, encode_texts


def remove_terms(texts: Sequence[str], terms: Int64Array) -> list[str]:
    """Remove every occurrence of some words and bigrams.

    Args:
        texts: The texts.
        terms: The ids of the terms to remove.

    Returns:
        One text for each input text. A text that contained one of the terms may also be case-folded.

    >>> from ontolore.corpus.terms import compute_term_ids
    >>> remove_terms(["My ACME broke.", "Fine."], compute_term_ids(["acme"]))
    ['My  broke.', 'Fine.']
    """
    masked_texts = list(texts)
    term_rows = scan(texts)
    matching_rows = np.unique(term_rows.row_indices[np.isin(term_rows.ids, terms)])
    for row in matching_rows.tolist():
        masked_texts[row] = _remove_from_text(texts[row], terms)
    return masked_texts


def _remove_from_text(text: str, terms: Int64Array) -> str:
    data, _, _ = encode_texts([text])
    while True:  # a removal can make the two words of another bigram adjacent
        words, spans = find_word_spans(data)
        is_matching_bigram = np.isin(compute_bigram_ids(words[:-1], words[1:]), terms)
        is_in_matching_bigram = np.append(is_matching_bigram, False) | np.append(False, is_matching_bigram)
        removed_spans = spans[np.isin(words, terms) | is_in_matching_bigram]
        if not len(removed_spans):
            return data.decode(errors="replace").strip()
        boundaries = [0, *removed_spans.ravel().tolist(), len(data)]
        data = b"".join(data[start:end] for start, end in batched(boundaries, 2, strict=True))
