"""Tokenized texts as rows of indices into their distinct terms, before a vocabulary is selected."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ontolore.corpus.jit import jit_compile
from ontolore.corpus.sampling import compute_exact_crc32
from ontolore.corpus.term_index import IndexArray, build_term_index, find_term_index
from ontolore.corpus.term_numbering import Int32Array, number_terms
from ontolore.corpus.terms import compute_term_ids, contains_terms, scan
from ontolore.corpus.tokenizer import Int64Array

_HASH_MULTIPLIER = 0x5851F42D4C957F2D


class IndexedTexts(NamedTuple):
    """Text i has the terms `terms[term_indices[offsets[i] : offsets[i + 1]]]`.

    Attributes:
        offsets: The start of each text in `term_indices`, then the end of the last.
        terms: The distinct term ids, unsorted.
        document_frequency: The number of texts that contain each term.
        term_indices: Indices into `terms`.
        term_hashes: A hash of each text's sequence of terms.
        text_checksums: The CRC-32 of each text.
    """

    offsets: Int64Array
    terms: Int64Array
    document_frequency: Int32Array
    term_indices: Int32Array
    term_hashes: Int64Array
    text_checksums: Int64Array

    @classmethod
    def from_texts(cls, texts: Sequence[str], blocked_terms: frozenset[str] = frozenset()) -> IndexedTexts:
        """Tokenize `texts`, and omit `blocked_terms` and the bigrams that contain them."""
        rows = scan(texts)
        offsets = rows.offsets
        ids = rows.ids
        if blocked_terms:
            blocked_positions = np.flatnonzero(contains_terms(ids, compute_term_ids(blocked_terms)))
            offsets = offsets - np.searchsorted(blocked_positions, offsets)
            ids = np.delete(ids, blocked_positions)
        terms, document_frequency, term_indices = number_terms(ids)
        term_hashes = np.zeros(len(texts), np.int64)
        _hash_rows(offsets, ids, term_hashes)
        text_checksums = np.fromiter(map(compute_exact_crc32, texts), np.int64, len(texts))
        return cls(offsets, terms, document_frequency, term_indices, term_hashes, text_checksums)

    def prepend_texts(self, prefix: IndexedTexts) -> IndexedTexts:
        """Concatenate two sets of texts. Only the terms of `prefix` are renumbered, so it should be the smaller.

        Args:
            prefix: The texts that come first.

        Returns:
            The texts of `prefix` followed by these, in newly allocated arrays.

        >>> both = IndexedTexts.from_texts(["tea"]).prepend_texts(IndexedTexts.from_texts(["good", "tea"]))
        >>> both.term_indices.tolist(), both.document_frequency.tolist()
        ([1, 0, 0], [2, 1])
        """
        new_indices = np.full(len(prefix.terms), -1, np.int32)
        if len(self.terms):
            _match_terms(self.terms, build_term_index(prefix.terms), prefix.terms, new_indices)
        unmatched = np.flatnonzero(new_indices < 0)
        new_indices[unmatched] = len(self.terms) + np.arange(len(unmatched))
        document_frequency = np.append(self.document_frequency, np.zeros(len(unmatched), np.int32))
        document_frequency[new_indices] += prefix.document_frequency
        return IndexedTexts(
            offsets=np.append(prefix.offsets, prefix.offsets[-1] + self.offsets[1:]),
            terms=np.append(self.terms, prefix.terms[unmatched]),
            document_frequency=document_frequency,
            term_indices=np.append(new_indices[prefix.term_indices], self.term_indices),
            term_hashes=np.append(prefix.term_hashes, self.term_hashes),
            text_checksums=np.append(prefix.text_checksums, self.text_checksums),
        )


@lru_cache(maxsize=1)
def index_granted_texts(texts: tuple[str, ...], blocked_terms: frozenset[str]) -> IndexedTexts:
    """Call `IndexedTexts.from_texts`, with a cache: retraining after each new example uses the same granted texts."""
    return IndexedTexts.from_texts(texts, blocked_terms)


@jit_compile
def _hash_rows(offsets: Int64Array, ids: Int64Array, hashes: Int64Array) -> None:
    """Fill `hashes` with a polynomial hash of each row's term ids."""
    for row in range(len(hashes)):
        row_hash = 0
        for position in range(offsets[row], offsets[row + 1]):
            row_hash = row_hash * _HASH_MULTIPLIER + ids[position]
        hashes[row] = row_hash


@jit_compile
def _match_terms(terms: Int64Array, other_hash_table: IndexArray, other_terms: Int64Array, indices: Int32Array) -> None:
    """Set `indices[i]` to the index of `other_terms[i]` in `terms`, for each one that occurs there."""
    for index, term in enumerate(terms):
        other_index = find_term_index(term, other_hash_table, other_terms)
        if other_index >= 0:
            indices[other_index] = index
