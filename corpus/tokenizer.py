"""The compiled tokenizer, which training, prediction and the graph all use.

A word's id is a hash of its folded spelling, and is never negative. A bigram's id is negative, and concatenates the
leading 31 bits of its two words' ids, so the id alone identifies its words.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from ontolore.corpus.jit import jit_compile
from ontolore.corpus.unicode import LETTER, MARK, MAX_CODE_POINT, SEPARATOR, STANDALONE, fold_text

UInt8Array = NDArray[np.uint8]
Int64Array = NDArray[np.int64]

_APOSTROPHE = ord("'")
_COLON = ord(":")
_SEMICOLON = ord(";")
_HYPHEN = ord("-")
_LEFT_PARENTHESIS = ord("(")
_RIGHT_PARENTHESIS = ord(")")
_UPPERCASE_A = ord("A")
_UPPERCASE_Z = ord("Z")
_LOWERCASE_BIT = 0x20
_HASH_SEED = np.uint64(0xCBF29CE484222325)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SIGN_BIT = -(2**63)
_SLOTS_PER_WORD = 8  # in the hash set that deduplicates a text's terms


def encode_texts(texts: Sequence[str]) -> tuple[bytes, Int64Array, int]:
    """Encode texts for the tokenizer. ASCII texts are not folded here, because `find_words` lowercases ASCII itself.

    Args:
        texts: Any strings.

    Returns:
        The concatenated texts as folded UTF-8, each followed by a space; the offset of each text, followed by the
        total size; and the size of the longest encoded text.
    """
    parts = [text.encode() if text.isascii() else fold_text(text).encode(errors="surrogatepass") for text in texts]
    sizes = [len(part) + 1 for part in parts]
    parts.append(b"")  # so that the last text is followed by a space too
    starts = np.fromiter(accumulate(sizes, initial=0), np.int64, len(parts))
    return b" ".join(parts), starts, max(sizes, default=0)


def allocate_scan_buffers(size: int) -> tuple[Int64Array, Int64Array, Int64Array, Int64Array]:
    """Allocate the buffers for `find_terms`.

    Args:
        size: The size in bytes of the longest encoded text.

    Returns:
        Uninitialized arrays for its parameters `words`, `spans`, `seen_terms` and `terms`.
    """
    return (
        np.empty(size, np.int64),
        np.empty((size, 2), np.int64),
        np.empty(2 * _SLOTS_PER_WORD * size, np.int64),
        np.empty(2 * size, np.int64),
    )


@jit_compile
def _decode_character(data: bytes, position: int) -> tuple[int, int]:
    """Return the code point of the UTF-8 sequence at `position`, and the position of the next sequence."""
    code = np.int64(data[position])
    if code < 0x80:
        return code, position + 1  # type: ignore[return-value]
    size = 2 if code < 0xE0 else 3 if code < 0xF0 else 4
    code &= 0x7F >> size
    for offset in range(1, size):
        code = code << 6 | data[position + offset] & 0x3F
    return code, position + size  # type: ignore[return-value]


@jit_compile
def find_words(data: bytes, position: int, end: int, kinds: UInt8Array, words: Int64Array, spans: Int64Array) -> int:
    """Split `data[position:end]` into words, and hash them. An emoticon such as `:-)` counts as a word.

    Args:
        data: The bytes that `encode_texts` returns.
        position: The offset at which to start.
        end: The offset after the text's trailing space.
        kinds: The result of `get_character_kinds`.
        words: Receives the id of each word.
        spans: Receives the start and end offset of each word.

    Returns:
        The number of words.
    """
    word_count = 0
    while position < end:
        start = position
        code, position = _decode_character(data, position)
        kind = kinds[min(code, MAX_CODE_POINT)]
        if kind in (SEPARATOR, MARK):
            if code not in (_COLON, _SEMICOLON):
                continue
            parenthesis_position = position + (data[position] == _HYPHEN)
            if data[parenthesis_position] != _LEFT_PARENTHESIS and data[parenthesis_position] != _RIGHT_PARENTHESIS:
                continue
            # An emoticon is hashed as one code: its first character, whether it has a hyphen, and its parenthesis.
            code = code << 16 | (parenthesis_position - position) << 8 | data[parenthesis_position]
            position = parenthesis_position + 1
            kind = SEPARATOR
        state = _HASH_SEED
        while True:
            lowercase_code = code | _LOWERCASE_BIT if _UPPERCASE_A <= code <= _UPPERCASE_Z else code
            state = (state ^ np.uint64(lowercase_code)) * _HASH_MULTIPLIER
            code, next_position = _decode_character(data, position)
            next_kind = kinds[min(code, MAX_CODE_POINT)]
            if kind == LETTER:
                if code == _APOSTROPHE:  # between two letters, it is part of the word
                    code_after_apostrophe = _decode_character(data, next_position)[0]
                    if kinds[min(code_after_apostrophe, MAX_CODE_POINT)] == LETTER:
                        next_kind = LETTER
                if next_kind != LETTER and next_kind != MARK:
                    break
            elif kind != STANDALONE or next_kind != MARK:
                break
            position = next_position
        words[word_count] = ((state ^ state >> np.uint64(32)) * _HASH_MULTIPLIER) >> np.uint64(1)
        spans[word_count, 0] = start
        spans[word_count, 1] = position
        word_count += 1
    return word_count


@jit_compile
def compute_bigram_id(first_word: int, second_word: int) -> int:
    """Return the id of the bigram of two word ids."""
    return _SIGN_BIT | first_word >> 32 << 31 | second_word >> 32


@jit_compile
def compute_hash_slot(term: int, mask: int) -> int:
    """Return the first slot to probe for the id `term` in a hash table of `mask + 1` slots, a power of two."""
    mixed = np.uint64(term ^ term >> 31) * _HASH_MULTIPLIER
    return np.int64(mixed >> np.uint64(33)) & mask  # type: ignore[return-value]


@jit_compile
def find_terms(
    data: bytes,
    position: int,
    end: int,
    kinds: UInt8Array,
    words: Int64Array,
    spans: Int64Array,
    seen_terms: Int64Array,
    terms: Int64Array,
) -> int:
    """Find the distinct words and bigrams of `data[position:end]`.

    Args:
        data: The bytes that `encode_texts` returns.
        position: The offset at which to start.
        end: The offset after the text's trailing space.
        kinds: The result of `get_character_kinds`.
        words: A buffer from `allocate_scan_buffers`.
        spans: A buffer from `allocate_scan_buffers`.
        seen_terms: A buffer from `allocate_scan_buffers`, which is used as a hash set.
        terms: Receives the term ids, in order of first occurrence.

    Returns:
        The number of distinct terms.
    """
    word_count = find_words(data, position, end, kinds, words, spans)
    slot_count = 1
    while slot_count < _SLOTS_PER_WORD * word_count:
        slot_count *= 2
    for slot in range(slot_count):
        seen_terms[slot] = 0
    term_count = 0
    # The order is word 0, word 1, bigram (0, 1), word 2, bigram (1, 2), and so on.
    for step in range(2 * word_count - 1):
        word_index = (step + 1) >> 1
        word = words[word_index]
        term = compute_bigram_id(words[word_index - 1], word) if step and not step & 1 else word
        slot = compute_hash_slot(term, slot_count - 1)
        while (seen_terms[slot] != 0) & (seen_terms[slot] != term):
            slot = (slot + 1) & (slot_count - 1)
        terms[term_count] = term  # without a branch: a repeated term is overwritten by the next one
        term_count += seen_terms[slot] == 0
        seen_terms[slot] = term
    return term_count


@jit_compile
def find_term_rows(
    data: bytes,
    starts: Int64Array,
    kinds: UInt8Array,
    words: Int64Array,
    spans: Int64Array,
    seen_terms: Int64Array,
    ends: Int64Array,
    ids: Int64Array,
) -> None:
    """Run `find_terms` on each text of a batch.

    Args:
        data: The bytes that `encode_texts` returns.
        starts: The offsets that `encode_texts` returns.
        kinds: The result of `get_character_kinds`.
        words: A buffer from `allocate_scan_buffers`.
        spans: A buffer from `allocate_scan_buffers`.
        seen_terms: A buffer from `allocate_scan_buffers`.
        ends: Receives the end offset of each text's terms in `ids`.
        ids: Receives the term ids of all texts.
    """
    id_count = 0
    for row in range(len(ends)):
        id_count += find_terms(data, starts[row], starts[row + 1], kinds, words, spans, seen_terms, ids[id_count:])
        ends[row] = id_count
