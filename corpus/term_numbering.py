"""Assigns consecutive numbers to the distinct terms among many ids, by hashing, in linear time and memory."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ontolore.corpus.jit import jit_compile
from ontolore.corpus.tokenizer import Int64Array, compute_hash_slot

Int32Array = NDArray[np.int32]

_INITIAL_CAPACITY = 1 << 15  # distinct terms; the hash table has two slots for each
_GROWTH_FACTOR = 4


class TermNumbering(NamedTuple):
    """A dictionary encoding of term ids: the input equals `terms[numbers]`.

    Attributes:
        terms: The distinct ids, in order of first occurrence.
        frequencies: The number of occurrences of each of `terms`.
        numbers: For each input id, its index in `terms`.
    """

    terms: Int64Array
    frequencies: Int32Array
    numbers: Int32Array


def number_terms(ids: Int64Array) -> TermNumbering:
    """Number and count the distinct values of `ids`.

    >>> [array.tolist() for array in number_terms(np.array([7, -2, 7]))]
    [[7, -2], [2, 1], [0, 1, 0]]
    """
    # These are sized for the worst case, but the operating system commits only the pages that are written.
    terms = np.empty_like(ids)
    frequencies = np.zeros(len(ids), np.int32)
    numbers = np.empty(len(ids), np.int32)
    position = 0
    term_count = 0
    capacity = min(_INITIAL_CAPACITY, 1 << len(ids).bit_length())
    while position < len(ids):
        table = np.full(2 * capacity, -1, np.int32)
        position, term_count = _number_until_full(ids, position, term_count, table, terms, frequencies, numbers)
        capacity *= _GROWTH_FACTOR
    return TermNumbering(terms[:term_count].copy(), frequencies[:term_count].copy(), numbers)


@jit_compile
def _number_until_full(
    ids: Int64Array,
    position: int,
    term_count: int,
    table: Int32Array,
    terms: Int64Array,
    frequencies: Int32Array,
    numbers: Int32Array,
) -> tuple[int, int]:
    """Rehash `terms[:term_count]` into the empty `table`, then number `ids[position:]` until the table is half full.

    Returns:
        The new `position` and `term_count`.
    """
    mask = len(table) - 1
    for number in range(term_count):
        slot = compute_hash_slot(terms[number], mask)
        while table[slot] >= 0:
            slot = (slot + 1) & mask
        table[slot] = number
    while position < len(ids) and 2 * term_count < len(table):
        term = ids[position]
        slot = compute_hash_slot(term, mask)
        while table[slot] >= 0 and terms[table[slot]] != term:
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot] = term_count
            terms[term_count] = term
            term_count += 1
        numbers[position] = table[slot]
        frequencies[table[slot]] += 1
        position += 1
    return position, term_count
