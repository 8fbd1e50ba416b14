"""Updates a task's term counts incrementally, which also works after some of its texts were dropped."""

from itertools import compress

import numpy as np
from scipy.sparse import coo_array

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.terms import compute_term_ids, merge_unique_ids


def update_counts(counts: Counts, added: Examples, removed: Examples) -> Counts:
    """Add and subtract the counts of some examples.

    Args:
        counts: The current counts.
        added: The examples to add.
        removed: The examples to subtract, which `counts` must include.

    Returns:
        New counts, without the terms and labels whose count has fallen to zero.

    >>> both = Examples(("good", "bad"), ("yes", "no"))
    >>> remaining = update_counts(Counts.from_examples(both), Examples(), both.take([1]))
    >>> remaining.labels, remaining.words
    (('yes',), ('good',))
    """
    operands = (counts, Counts.from_examples(added), Counts.from_examples(removed))
    labels = sorted({label for operand in operands for label in operand.labels})
    column_by_label = {label: column for column, label in enumerate(labels)}
    ids = merge_unique_ids(*(operand.ids for operand in operands))

    document_counts = np.zeros(len(labels), np.int64)
    matrix = coo_array((len(ids), len(labels)), dtype=np.int32).tocsr()
    for operand, sign in zip(operands, (1, 1, -1), strict=True):
        rows = np.searchsorted(ids, operand.ids)
        columns = np.array([column_by_label[label] for label in operand.labels], np.int64)
        document_counts[columns] += sign * operand.documents
        entries = operand.counts.tocoo()
        coordinates = (rows[entries.row], columns[entries.col])
        matrix += coo_array((sign * entries.data, coordinates), shape=matrix.shape).tocsr()
    matrix.eliminate_zeros()

    nonzero_rows = np.flatnonzero(np.diff(matrix.indptr))
    nonzero_columns = np.flatnonzero(document_counts)
    words = sorted({word for operand in operands for word in operand.words})
    is_word_present = np.isin(compute_term_ids(words), ids[nonzero_rows])
    return Counts(
        labels=tuple(labels[column] for column in nonzero_columns),
        documents=document_counts[nonzero_columns],
        ids=ids[nonzero_rows],
        counts=matrix[nonzero_rows][:, nonzero_columns],
        words=tuple(compress(words, is_word_present)),
    )
