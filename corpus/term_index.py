"""A hash table with linear probing that maps term ids to their indices in a vocabulary."""

import numpy as np
from numpy.typing import NDArray

from ontolore.corpus.jit import jit_compile
from ontolore.corpus.tokenizer import Int64Array, compute_hash_slot

IndexArray = NDArray[np.int32]


def build_term_index(vocabulary: Int64Array) -> IndexArray:
    """Build the hash table for `find_term_index`.

    Its load factor is below 1/8, because most lookups are misses: most of a text's bigrams are not in the vocabulary.

    Args:
        vocabulary: Distinct term ids.

    Returns:
        For each slot, an index into `vocabulary`, or -1 if the slot is empty.
    """
    table = np.full(8 << len(vocabulary).bit_length(), -1, np.int32)
    _insert_terms(table, vocabulary)
    return table


@jit_compile
def _insert_terms(table: IndexArray, vocabulary: Int64Array) -> None:
    mask = len(table) - 1
    for index in range(len(vocabulary)):
        slot = compute_hash_slot(vocabulary[index], mask)
        while table[slot] >= 0:
            slot = (slot + 1) & mask
        table[slot] = index


@jit_compile
def find_term_index(term: int, table: IndexArray, vocabulary: Int64Array) -> int:
    """Look up one term.

    Args:
        term: The term's id.
        table: The result of `build_term_index(vocabulary)`.
        vocabulary: Distinct term ids.

    Returns:
        The index of `term` in `vocabulary`, or -1 if it is absent.
    """
    mask = len(table) - 1
    slot = compute_hash_slot(term, mask)
    while len(vocabulary) and (table[slot] >= 0) & (vocabulary[table[slot]] != term):
        slot = (slot + 1) & mask
    return table[slot]  # type: ignore[no-any-return]
