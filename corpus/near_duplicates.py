"""Groups near-duplicate texts, so that a validation split can keep each group on one side.

Texts are compared as sets of word bigrams, ignoring case, punctuation and a leading `RT @user:`, `Fwd:` or `Re:`.
Equal sets are one group. Otherwise a text joins the group of the representative (the shortest text of a group)
that it contains. Texts are compared only with representatives, so similar texts cannot chain into one large group.
The result depends only on the texts passed in, and not on their order.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from ontolore.corpus.jit import jit_compile
from ontolore.corpus.term_numbering import Int32Array, TermNumbering, number_terms
from ontolore.corpus.terms import compute_term_ids, scan
from ontolore.corpus.tokenizer import Int64Array, UInt8Array

_FORWARD_PREFIX = re.compile(r"(?:[\s\"'“>\[]*(?:rt\b\W{0,3}?@\w+|(?:rt|re|fwd?|aw|wg) ?[:\]]|rt\b)[\s:]*)+", re.I)
_MIN_SHARED = 3  # bigrams that a text must share with a representative
_MIN_SHARED_LONG = 6  # from this many shared bigrams, the text may be _MAX_LENGTH_RATIO times as long; else under 2
_MAX_LENGTH_RATIO = 5
_MAX_RARE_FREQUENCY = 20  # a bigram in more texts may be boilerplate, so sharing it permits no missing bigram
_RARE_PER_MISSING = 4  # shared rare bigrams, beyond _MIN_SHARED_LONG, that permit one missing bigram
_ANCHOR_COUNT = 3  # a representative is indexed under this many of its rarest bigrams
_MAX_POSTINGS = 16  # representatives indexed under one bigram; the bound keeps the time linear
_REFERENCE_BATCH_SIZE = 20_000  # references that are grouped at a time, which bounds the memory
_IGNORED, _UNIQUE, _RARE, _COMMON = range(4)  # the kinds of term, by document frequency
_HALF_MASK = 2**31 - 1  # selects one word's 31 bits in a bigram id
_HASH_MULTIPLIER = 0x5851F42D4C957F2D


def group_near_duplicates(texts: Sequence[str]) -> Int64Array:
    """Group texts that are equal or nearly equal.

    Args:
        texts: The texts, in any order.

    Returns:
        A group id for each text. Near-duplicates have equal ids.

    >>> groups = group_near_duplicates(["My bag is lost", "RT @ann: my bag is LOST!", "My bag is here"]).tolist()
    >>> groups[0] == groups[1] != groups[2]
    True
    """
    rows = scan(texts)
    return group_scanned_texts(texts, rows.offsets, number_terms(rows.ids))


def group_scanned_texts(texts: Sequence[str], offsets: Int64Array, numbering: TermNumbering) -> Int64Array:
    """Like `group_near_duplicates`, for texts that are already tokenized.

    Args:
        texts: The texts.
        offsets: Text i has the terms `numbering.numbers[offsets[i] : offsets[i + 1]]`.
        numbering: The numbered terms of all texts.

    Returns:
        A group id for each text.
    """
    terms, frequencies, numbers = numbering
    prefix_sizes = _count_prefix_terms(texts)
    kinds = _classify_terms(terms, frequencies, compute_term_ids("!?") >> 32)
    starts, sizes, keys, is_containable = _summarise_rows(offsets, prefix_sizes, numbers, terms, kinds)
    order = np.lexsort((keys, sizes))
    return _assign_groups(order, starts, offsets[1:], sizes, keys, is_containable, numbers, frequencies, kinds)


def find_near_duplicates(texts: Sequence[str], references: Iterable[str]) -> NDArray[np.bool_]:
    """Test which texts also occur in another collection.

    Args:
        texts: The texts to test.
        references: The collection, which is read once, in batches.

    Returns:
        For each of `texts`, whether `references` contains it or a near-duplicate of it.

    >>> find_near_duplicates(["Fwd: where is my order", "hello"], ["Where is my order?"]).tolist()
    [True, False]
    """
    is_found = np.zeros(len(texts), np.bool_)
    for batch in batched(references, max(_REFERENCE_BATCH_SIZE, len(texts)), strict=False):
        groups = group_near_duplicates([*texts, *batch])
        is_found |= np.isin(groups[: len(texts)], groups[len(texts) :])
    return is_found


def _count_prefix_terms(texts: Sequence[str]) -> Int64Array:
    """Return the number of terms in each text's prefix, such as `Fwd:`."""
    prefixes = {index: match.group() for index, match in enumerate(map(_FORWARD_PREFIX.match, texts)) if match}
    counts = np.zeros(len(texts), np.int64)
    counts[list(prefixes)] = np.diff(scan(list(prefixes.values())).offsets)
    return counts


@jit_compile
def _classify_terms(terms: Int64Array, frequencies: Int32Array, punctuation: Int64Array) -> UInt8Array:
    """Classify bigrams by document frequency. Words, and bigrams with a word id half in `punctuation`, are ignored."""
    kinds = np.empty(len(terms), np.uint8)
    for number, term in enumerate(terms):
        is_ignored = term >= 0
        for half in punctuation:
            is_ignored |= (term >> 31 & _HALF_MASK == half) | (term & _HALF_MASK == half)
        frequency = frequencies[number]
        kinds[number] = (_UNIQUE + (frequency > 1) + (frequency > _MAX_RARE_FREQUENCY)) * (not is_ignored)
    return kinds


@jit_compile
def _get_missing_limit(rare_count: int) -> int:
    """Return how many of a representative's bigrams a text may lack if they share `rare_count` rare bigrams."""
    return max(rare_count - _MIN_SHARED_LONG, 0) // _RARE_PER_MISSING


@jit_compile
def _summarise_rows(
    offsets: Int64Array, prefix_sizes: Int64Array, numbers: Int32Array, terms: Int64Array, kinds: UInt8Array
) -> tuple[Int64Array, Int64Array, Int64Array, NDArray[np.bool_]]:
    """Return each row's start after its prefix, bigram count, hash, and whether another row could contain it."""
    row_count = len(prefix_sizes)
    starts = offsets[:-1].copy()
    sizes = np.zeros(row_count, np.int64)
    keys = np.zeros(row_count, np.int64)
    is_containable = np.zeros(row_count, np.bool_)
    for row in range(row_count):
        end = offsets[row + 1]
        first_word = starts[row] + prefix_sizes[row]
        if prefix_sizes[row]:  # also skip the bigram that joins the prefix to the first word
            start = first_word
            while start < end and terms[numbers[start]] >= 0:
                start += 1
            starts[row] = min(start + 1, end)
        size = unique_count = rare_count = key = 0
        for number in numbers[starts[row] : end]:
            kind = kinds[number]
            size += kind != _IGNORED
            unique_count += kind == _UNIQUE
            rare_count += kind == _RARE
            # A polynomial hash of the bigrams, without a branch: an ignored term leaves `key` unchanged.
            key = key * (1 + (kind != _IGNORED) * (_HASH_MULTIPLIER - 1)) + terms[number] * (kind != _IGNORED)
        if not size and first_word < end:
            key = terms[numbers[first_word]]
        sizes[row] = size
        keys[row] = key
        is_containable[row] = size >= _MIN_SHARED and unique_count <= _get_missing_limit(rare_count)
    return starts, sizes, keys, is_containable


@jit_compile
def _count_shared_bigrams(numbers: Int32Array, kinds: UInt8Array, last_row: Int32Array, row: int, row_size: int) -> int:
    """Return how many of a representative's bigrams (`numbers`) are in `row`, or 0 if it is no near-duplicate."""
    shared_count = rare_count = missing_count = 0
    for number in numbers:
        if kinds[number] != _IGNORED:
            is_shared = last_row[number] == row
            shared_count += is_shared
            rare_count += is_shared and kinds[number] == _RARE
            missing_count += not is_shared
    max_size = _MAX_LENGTH_RATIO * shared_count if shared_count >= _MIN_SHARED_LONG else 2 * shared_count - 1
    return shared_count if missing_count <= _get_missing_limit(rare_count) and row_size <= max_size else 0


@jit_compile
def _assign_groups(
    order: Int64Array,
    starts: Int64Array,
    ends: Int64Array,
    sizes: Int64Array,
    keys: Int64Array,
    is_containable: NDArray[np.bool_],
    numbers: Int32Array,
    frequencies: Int32Array,
    kinds: UInt8Array,
) -> Int64Array:
    """Visit the rows from the shortest, and assign each the key of its best representative, or else its own."""
    groups = keys.copy()
    # The inverted index is a linked list for each bigram. Posting p belongs to row p // _ANCHOR_COUNT.
    posting_counts = np.zeros(len(kinds), np.uint8)
    first_posting = np.empty(len(kinds), np.int32)
    next_posting = np.empty(len(order) * _ANCHOR_COUNT, np.int32)
    last_row = np.full(len(kinds), -1, np.int32)  # the last visited row that had candidates and the bigram
    for index, row in enumerate(order):
        if index and keys[row] == keys[order[index - 1]]:
            groups[row] = groups[order[index - 1]]
            continue
        row_numbers = numbers[starts[row] : ends[row]]
        is_marked = False
        best_count = 0
        for number in row_numbers:
            if not posting_counts[number]:
                continue
            posting = first_posting[number]
            for _ in range(posting_counts[number]):
                candidate = posting // _ANCHOR_COUNT
                posting = next_posting[posting]
                if sizes[row] > _MAX_LENGTH_RATIO * sizes[candidate]:
                    continue
                if not is_marked:
                    last_row[row_numbers] = row
                    is_marked = True
                candidate_numbers = numbers[starts[candidate] : ends[candidate]]
                shared_count = _count_shared_bigrams(candidate_numbers, kinds, last_row, row, sizes[row])
                if shared_count > best_count:
                    best_count = shared_count
                    groups[row] = keys[candidate]
        if best_count or not is_containable[row]:
            continue
        anchors = row_numbers[kinds[row_numbers] >= _RARE]
        rarest_anchors = anchors[np.argsort(frequencies[anchors], kind="mergesort")[:_ANCHOR_COUNT]]
        for rank, number in enumerate(rarest_anchors):
            if posting_counts[number] < _MAX_POSTINGS:
                next_posting[row * _ANCHOR_COUNT + rank] = first_posting[number]
                first_posting[number] = row * _ANCHOR_COUNT + rank
                posting_counts[number] += 1
    return groups
