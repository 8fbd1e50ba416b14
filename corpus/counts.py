"""A task's document frequencies by term and label. They are stored apart from the texts, which may be dropped."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from ontolore.corpus.examples import Examples
from ontolore.corpus.serialization import deserialize_arrays, serialize_arrays
from ontolore.corpus.term_numbering import number_terms
from ontolore.corpus.terms import locate_ids, scan, spell
from ontolore.corpus.tokenizer import Int64Array

_SERIALIZED_KIND = "table of term counts"


@dataclass(frozen=True, eq=False)
class Counts:
    """The term counts of one task's labelled texts.

    Attributes:
        labels: The labels, sorted.
        documents: The number of texts with each label.
        ids: The term ids, sorted, so bigrams (negative) precede words.
        counts: A sparse matrix, ids x labels, of the number of texts with that label that contain that term.
        words: The spellings of all single words, sorted.

    >>> from ontolore.corpus.terms import compute_term_ids
    >>> counts = Counts.from_examples(Examples(("good good", "not good", "hm"), ("yes", "no", None)))
    >>> counts.labels, counts.words, counts.lookup_terms(compute_term_ids(["good", "not good", "hm"])).tolist()
    (('no', 'yes'), ('good', 'not'), [[1, 1], [1, 0], [0, 0]])
    """

    labels: tuple[str, ...]
    documents: Int64Array
    ids: Int64Array
    counts: csr_array
    words: tuple[str, ...]

    @classmethod
    def from_examples(cls, examples: Examples) -> Counts:
        """Count the terms of `examples`, ignoring the unlabelled ones."""
        texts_by_label: dict[str, list[str]] = {label: [] for label in examples.classes}
        labelled = examples.select_labelled()
        for text, label in zip(labelled.texts, labelled.labels, strict=True):
            texts_by_label[str(label)].append(text)

        terms_by_label = []
        frequencies_by_label = []
        for texts in texts_by_label.values():
            terms, frequencies, _ = number_terms(scan(texts).ids)
            terms_by_label.append(terms)
            frequencies_by_label.append(frequencies)

        empty = np.zeros(0, np.int64)  # `concatenate` needs at least one array
        ids, rows = np.unique(np.concatenate([empty, *terms_by_label]), return_inverse=True)
        values = np.concatenate([empty, *frequencies_by_label])
        columns = np.repeat(np.arange(len(terms_by_label)), [len(terms) for terms in terms_by_label])
        return cls(
            labels=tuple(texts_by_label),
            documents=np.array([len(texts) for texts in texts_by_label.values()], np.int64),
            ids=ids,
            counts=csr_array((values.astype(np.int32), (rows, columns)), shape=(len(ids), len(texts_by_label))),
            words=tuple(sorted(spell(labelled.texts, ids[ids >= 0]))),
        )

    @cached_property
    def document_frequencies(self) -> Int64Array:
        """For each term, the number of texts of any label that contain it."""
        return np.asarray(self.counts @ np.ones(len(self.labels), np.int32), np.int64)

    @cached_property
    def label_totals(self) -> Int64Array:
        """For each label, the sum of its counts over all terms."""
        return np.bincount(self.counts.indices, self.counts.data, len(self.labels)).astype(np.int64)

    def lookup_terms(self, ids: ArrayLike) -> NDArray[np.int64]:
        """Look up the counts of some terms.

        Args:
            ids: The term ids, in any order.

        Returns:
            A dense matrix, ids x labels, with zeros for a term that does not occur in the task.
        """
        rows, is_found = locate_ids(np.asarray(ids, np.int64), self.ids)
        matrix = np.zeros((len(is_found), len(self.labels)), np.int64)
        matrix[is_found] = self.counts[rows].toarray()
        return matrix

    def to_bytes(self) -> bytes:
        """Serialize the counts as a safetensors file."""
        header = {"labels": self.labels, "documents": self.documents.tolist()}
        csr_arrays = {"sizes": np.diff(self.counts.indptr), "columns": self.counts.indices, "values": self.counts.data}
        downcast = {name: array.astype(np.min_scalar_type(array.max(initial=0))) for name, array in csr_arrays.items()}
        words = np.frombuffer(" ".join(self.words).encode(), np.uint8)
        return serialize_arrays(_SERIALIZED_KIND, header, {"ids": self.ids, "words": words, **downcast})

    @classmethod
    def from_bytes(cls, data: bytes) -> Counts:
        """Deserialize counts.

        Args:
            data: The output of `to_bytes`.

        Returns:
            The counts.

        Raises:
            StoreError: If `data` is corrupt or uses another term scheme.
        """
        header, arrays = deserialize_arrays(_SERIALIZED_KIND, data)
        row_offsets = np.zeros(len(arrays["sizes"]) + 1, np.int32)
        np.cumsum(arrays["sizes"], dtype=np.int32, out=row_offsets[1:])
        values = arrays["values"].astype(np.int32)
        columns = arrays["columns"].astype(np.int32)
        return cls(
            labels=tuple(header["labels"]),
            documents=np.array(header["documents"], np.int64),
            ids=arrays["ids"],
            counts=csr_array((values, columns, row_offsets), shape=(len(arrays["ids"]), len(header["labels"]))),
            words=tuple(filter(None, arrays["words"].tobytes().decode().split(" "))),
        )
