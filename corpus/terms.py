"""Converts texts to terms (words and bigrams, each with a 64-bit id), and term ids back to strings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ontolore.corpus.term_numbering import number_terms
from ontolore.corpus.tokenizer import (
    Int64Array,
    allocate_scan_buffers,
    compute_bigram_id,
    encode_texts,
    find_term_rows,
    find_words,
)
from ontolore.corpus.unicode import get_character_kinds
from ontolore.errors import InputError

SCHEME = "words-bigrams-1"  # the version of the tokenization, which is stored with every model
NO_TERM = 0  # the id of a string that is neither a word nor a bigram

# The size of a batch bounds the memory of the scan buffers. Its first text does not count towards its characters.
_MAX_BATCH_TEXTS = 2_000
_MAX_BATCH_CHARACTERS = 2_000_000
_HALF_MASK = 2**31 - 1  # selects one word's 31 bits in a bigram id


@dataclass(frozen=True, eq=False)
class TermRows:
    """The distinct terms of each text, in compressed sparse row layout.

    Attributes:
        offsets: Text i has the terms `ids[offsets[i] : offsets[i + 1]]`.
        ids: The term ids of all texts. Those of one text are in order of first occurrence.
    """

    offsets: Int64Array
    ids: Int64Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def row_indices(self) -> Int64Array:
        """For each of `ids`, the index of its text."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))


def scan(texts: Sequence[str]) -> TermRows:
    """Tokenize texts.

    Args:
        texts: Strings in any script.

    Returns:
        The ids of the distinct words and bigrams of each text.

    >>> rows = scan(["Not bad, not bad", ""])
    >>> rows.offsets.tolist(), spell(["not bad not"], rows.ids)
    ([0, 4, 4], ['not', 'bad', 'not bad', 'bad not'])
    """
    offset_batches = [np.zeros(1, np.int64)]
    id_batches = [np.zeros(0, np.int64)]
    for data, starts, max_size in _iter_encoded_batches(texts):
        words, spans, seen_terms, _ = allocate_scan_buffers(max_size)
        ends = np.empty(len(starts) - 1, np.int64)
        ids = np.empty(2 * len(data), np.int64)
        find_term_rows(data, starts, get_character_kinds(), words, spans, seen_terms, ends, ids)
        offset_batches.append(ends + offset_batches[-1][-1])
        id_batches.append(ids[: ends[-1]].copy())
    return TermRows(np.concatenate(offset_batches), np.concatenate(id_batches))


def compute_term_ids(terms: Iterable[str]) -> Int64Array:
    """Compute the ids of words and bigrams.

    Args:
        terms: The terms, which need not be normalized.

    Returns:
        The id of each term, or NO_TERM for a string that does not have one or two words.

    >>> bool(compute_term_ids(["DON’T buy"]) == compute_term_ids(["don't  buy"]))
    True
    """
    id_batches = [np.zeros(0, np.int64)]
    for data, starts, _ in _iter_encoded_batches(list(terms)):
        words, spans = find_word_spans(data)
        word_offsets = np.searchsorted(spans[:, 0], starts)
        word_counts = np.diff(word_offsets)
        padded_words = np.append(words, [NO_TERM, NO_TERM])
        first_words = padded_words[word_offsets[:-1]]
        second_words = padded_words[word_offsets[:-1] + 1]
        bigrams = compute_bigram_ids(first_words, second_words)
        id_batches.append(np.select([word_counts == 1, word_counts == 2], [first_words, bigrams], NO_TERM))
    return np.concatenate(id_batches)


def spell(texts: Sequence[str], ids: ArrayLike) -> list[str]:
    """Convert term ids to strings by finding the terms in some texts.

    Args:
        texts: Texts that together contain every term.
        ids: The term ids.

    Returns:
        The normalized spelling of each term. The words of a bigram are separated by a space.

    Raises:
        KeyError: If a term does not occur in `texts`.
    """
    requested_ids = np.asarray(ids, np.int64)
    missing_ids = merge_unique_ids(requested_ids)
    spellings = {}
    for data, _, _ in _iter_encoded_batches(texts):
        if not len(missing_ids):
            break
        words, spans = find_word_spans(data)
        needs_bigrams = missing_ids[0] < 0
        occurrences = np.append(words, compute_bigram_ids(words[:-1], words[1:])) if needs_bigrams else words
        numbering = number_terms(occurrences)
        last_occurrences = np.empty(len(numbering.terms), np.int64)
        last_occurrences[numbering.numbers] = np.arange(len(occurrences))

        resolved_indices, is_requested = locate_ids(numbering.terms, missing_ids)
        resolved_ids = missing_ids[resolved_indices]
        word_indices = last_occurrences[is_requested] % max(len(words), 1)  # occurrence len(words) + i starts at word i
        first_spans = spans[word_indices].tolist()
        last_spans = spans[word_indices + (resolved_ids < 0)].tolist()
        for term, first_span, last_span in zip(resolved_ids.tolist(), first_spans, last_spans, strict=True):
            spellings[term] = _decode_spans(data, [first_span, last_span] if term < 0 else [first_span])
        missing_ids = np.delete(missing_ids, resolved_indices)
    return [spellings[term] for term in requested_ids.tolist()]


def spell_from_words(words: Sequence[str], ids: Int64Array) -> list[str]:
    """Convert term ids to strings without any text. A bigram's id contains the leading bits of its words' ids.

    Args:
        words: Normalized words that include those of every term.
        ids: The term ids.

    Returns:
        The spelling of each term.

    Raises:
        KeyError: If a term has a word that is not in `words`.

    >>> spell_from_words(["good", "not"], compute_term_ids(["good", "not good"]))
    ['good', 'not good']
    """
    word_ids = compute_term_ids(words)
    word_by_id = dict(zip(word_ids.tolist(), words, strict=True))
    word_by_half = dict(zip((word_ids >> 32).tolist(), words, strict=True))
    return [
        word_by_id[term] if term > 0 else f"{word_by_half[term >> 31 & _HALF_MASK]} {word_by_half[term & _HALF_MASK]}"
        for term in ids.tolist()
    ]


def normalise_term(text: str) -> str:
    """Normalize a word or bigram.

    Args:
        text: One or two words, in any case and with any separators.

    Returns:
        The canonical spelling, as `spell` returns it and the graph stores it.

    Raises:
        InputError: If `text` does not have one or two words.

    >>> normalise_term(" Well-Made "), normalise_term("很好")
    ('well made', '很 好')
    """
    data, _, _ = encode_texts([text])
    _, spans = find_word_spans(data)
    if not 1 <= len(spans) <= 2:
        raise InputError(
            f"{text!r} is not a term: it has {len(spans)} words. Use one word or two adjacent words "
            "(in a script without spaces, one or two characters)."
        )
    return _decode_spans(data, spans.tolist())


def contains_terms(ids: Int64Array, terms: Int64Array) -> NDArray[np.bool_]:
    """Return a boolean mask of the `ids` that equal or contain one of `terms`.

    Args:
        ids: The term ids to test.
        terms: The term ids to search for.

    Returns:
        For each of `ids`, whether it is in `terms`, or is a bigram with a word that is.

    >>> contains_terms(compute_term_ids(["acme", "good acme", "good"]), compute_term_ids(["acme"])).tolist()
    [True, True, False]
    """
    # A word's id is positive. A bigram's id is negative, and packs the top 31 bits of each of its words' ids.
    word_halves = terms[terms > 0] >> 32
    has_matching_half = np.isin(ids >> 31 & _HALF_MASK, word_halves) | np.isin(ids & _HALF_MASK, word_halves)
    return np.isin(ids, terms) | (ids < 0) & has_matching_half


def merge_unique_ids(*id_arrays: Int64Array) -> Int64Array:
    """Return the sorted union of `id_arrays`. Sorting is ten times as fast here as the hashing in `np.unique`.

    >>> merge_unique_ids(np.array([3, -1, 3]), np.array([2])).tolist()
    [-1, 2, 3]
    """
    ids = np.sort(np.concatenate(id_arrays))
    return np.append(ids[:1], ids[1:][ids[1:] != ids[:-1]])


def locate_ids(ids: Int64Array, sorted_ids: Int64Array) -> tuple[Int64Array, NDArray[np.bool_]]:
    """Find ids in a sorted array by binary search.

    Args:
        ids: The ids to find.
        sorted_ids: The array to search.

    Returns:
        The index in `sorted_ids` of each id that is present, and a mask of those ids over `ids`.
    """
    indices = np.searchsorted(sorted_ids, ids)
    is_found = indices < len(sorted_ids)
    is_found[is_found] = sorted_ids[indices[is_found]] == ids[is_found]
    return indices[is_found], is_found


def find_word_spans(data: bytes) -> tuple[Int64Array, Int64Array]:
    """Split encoded text into words.

    Args:
        data: The bytes that `encode_texts` returns.

    Returns:
        The id of each word, and a matrix with its start and end offset in `data`.
    """
    words = np.empty(len(data), np.int64)
    spans = np.empty((len(data), 2), np.int64)
    word_count = find_words(data, 0, len(data), get_character_kinds(), words, spans)
    return words[:word_count], spans[:word_count]


def compute_bigram_ids(first_words: Int64Array, second_words: Int64Array) -> Int64Array:
    """Return the id of each pair of word ids, by applying the uncompiled `compute_bigram_id` to the arrays."""
    uncompiled: Callable[..., Any] = getattr(compute_bigram_id, "py_func", compute_bigram_id)
    return np.asarray(uncompiled(first_words, second_words))


def _iter_encoded_batches(texts: Sequence[str]) -> Iterator[tuple[bytes, Int64Array, int]]:
    """Yield the result of `encode_texts` for consecutive batches of bounded size."""
    for chunk_start in range(0, len(texts), _MAX_BATCH_TEXTS):
        chunk = texts[chunk_start : chunk_start + _MAX_BATCH_TEXTS]
        lengths = np.fromiter(map(len, chunk), np.int64, len(chunk))
        batch_indices = np.cumsum(lengths) // _MAX_BATCH_CHARACTERS
        split_points = (np.flatnonzero(np.diff(batch_indices)) + 1).tolist()
        for start, end in pairwise([0, *split_points, len(chunk)]):
            yield encode_texts(chunk[start:end])


def _decode_spans(data: bytes, spans: list[list[int]]) -> str:
    return b" ".join([data[start:end] for start, end in spans]).lower().decode()
