"""Locates an explanation's terms in the original text, for highlighting."""

import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise

from ontolore.corpus.terms import find_word_spans
from ontolore.corpus.unicode import fold_text


@dataclass(frozen=True)
class TextSpan:
    """A substring of a text. A word's weight is its own, plus half that of each bigram that contains it."""

    text: str
    weight: float = 0.0


@dataclass(frozen=True)
class _Word:
    term: str
    start: int  # character offsets in the original text
    end: int


def split_weighted_spans(text: str, weights: Mapping[str, float]) -> list[TextSpan]:
    """Split a text into its words with a non-zero weight and the substrings between them.

    Args:
        text: The original text.
        weights: The weight of each term, which is a normalised word or bigram.

    Returns:
        Non-empty spans whose concatenation is `text`.

    >>> [(span.text, span.weight) for span in split_weighted_spans("It’s NOT bad.", {"bad": -1, "not bad": 3})]
    [('It’s ', 0.0), ('NOT', 1.5), (' ', 0.0), ('bad', 0.5), ('.', 0.0)]
    """
    words = list(_iter_words(text))
    bigram_weights = [0, *(weights.get(f"{first.term} {second.term}", 0) for first, second in pairwise(words)), 0]
    spans = []
    offset = 0
    for word, (left_weight, right_weight) in zip(words, pairwise(bigram_weights), strict=False):
        weight = weights.get(word.term, 0) + (left_weight + right_weight) / 2
        if weight:
            start = max(word.start, offset)  # one character, such as ½, can contain two words
            spans.append(TextSpan(text[offset:start]))
            spans.append(TextSpan(text[start : word.end], weight))
            offset = word.end
    spans.append(TextSpan(text[offset:]))
    return [span for span in spans if span.text]


def _iter_words(text: str) -> Iterator[_Word]:
    """Tokenise the folded text, and map each word's byte offsets back through the grapheme clusters of `text`."""
    boundaries = [index for index, character in enumerate(text) if index == 0 or not _is_continuation(character)]
    boundaries.append(len(text))
    clusters = [fold_text(text[start:end]).encode(errors="surrogatepass") for start, end in pairwise(boundaries)]
    folded_text = b"".join(clusters) + b" "
    cluster_ends = list(accumulate(map(len, clusters)))
    for start, end in find_word_spans(folded_text)[1].tolist():
        first_cluster = bisect_right(cluster_ends, start)
        last_cluster = bisect_right(cluster_ends, end - 1)
        yield _Word(folded_text[start:end].decode(), boundaries[first_cluster], boundaries[last_cluster + 1])


def _is_continuation(character: str) -> bool:
    """Return True if `character` extends the previous one: a combining mark, an emoji modifier or a Hangul vowel."""
    folded = fold_text(character)
    return not folded or unicodedata.category(folded[0])[0] == "M" or "\u1160" <= folded[0] <= "\u11ff"
