"""Tallies the polarities of several tasks into votes.

A task votes for a term and a label if the term signals that label there. It votes against if it has the label, but
the term signals only other labels there.

There are two implementations, which give the same totals. `tally_votes` is vectorised, and tallies the granted sources
of one target. `iter_vote_deltas` is incremental, and maintains the stored totals over all tasks.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from ontolore.corpus.grant import Polarity, Vote
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float64Array

_STRENGTH_SCALE = 10_000  # strengths are summed as integers, so that a task's contribution can be subtracted exactly

type VoteTotals = tuple[int, int, int, int]  # the votes for and against, and the sums of their scaled strengths


def tally_votes(sources: Iterable[tuple[Sequence[Polarity], Mapping[str, str]]]) -> tuple[Vote, ...]:
    """Tally the polarities of a target's sources.

    Args:
        sources: For each source, its polarities and the pairing from its labels to the target's.

    Returns:
        A vote for each term and label that at least one source votes for, sorted by term and label.

    >>> pairing = {"POS": "good", "NEG": "bad"}
    >>> tally_votes([([Polarity("loud", label, 0.5, 9)], pairing) for label in ("POS", "NEG", "NEG")])[0][:4]
    ('loud', 'bad', 2, 1)
    """
    sources = list(sources)
    entries = [
        (term, pairing[label], source_index, strength)
        for source_index, (polarities, pairing) in enumerate(sources)
        for term, label, strength, _ in polarities
        if label in pairing
    ]
    if not entries:
        return ()
    entry_terms, entry_labels, entry_sources, entry_strengths = zip(*entries, strict=True)
    terms, term_indices = _encode_names(entry_terms)
    labels, label_indices = _encode_names(entry_labels)
    source_indices = np.array(entry_sources)
    strengths = np.rint(np.array(entry_strengths) * _STRENGTH_SCALE)
    term_source_keys = term_indices * len(sources) + source_indices

    # A source votes once for a cell (a term and a label), with its strongest polarity for that cell.
    for_entries, _ = _find_strongest(term_source_keys * len(labels) + label_indices, strengths)
    cell_keys = term_indices[for_entries] * len(labels) + label_indices[for_entries]
    cells, cell_indices = np.unique(cell_keys, return_inverse=True)
    votes_for = np.bincount(cell_indices)
    strength_for = np.bincount(cell_indices, strengths[for_entries])

    # It votes against with its strongest polarity for the term. Sum over all the sources that have the cell's label
    # and a polarity for its term, and subtract those that vote for the cell.
    term_entries, term_entry_indices = _find_strongest(term_source_keys, strengths)
    has_label = np.array([[label in pairing.values() for label in labels] for _, pairing in sources], np.float64)
    coordinates = (term_indices[term_entries], source_indices[term_entries])

    def sum_by_cell(values: Float64Array) -> Float64Array:
        terms_by_sources = csr_array((values, coordinates), shape=(len(terms), len(sources)))
        sums: Float64Array = (terms_by_sources @ has_label).ravel()[cells]
        return sums

    term_strengths = strengths[term_entries]
    votes_against = sum_by_cell(np.ones(len(term_entries))) - votes_for
    supporter_strengths = np.bincount(cell_indices, term_strengths[term_entry_indices[for_entries]])
    strength_against = sum_by_cell(term_strengths) - supporter_strengths

    rows = np.column_stack([cells, votes_for, votes_against, strength_for, strength_against]).astype(np.int64).tolist()
    return tuple(build_vote(terms[cell // len(labels)], labels[cell % len(labels)], *totals) for cell, *totals in rows)


def iter_vote_deltas(
    polarities: Sequence[Polarity], pairing: Mapping[str, str]
) -> Iterator[tuple[str, str, VoteTotals]]:
    """Compute one task's contribution to running totals of votes.

    Args:
        polarities: The task's polarities.
        pairing: The label or concept that each of the task's labels votes as.

    Yields:
        A term, a value of `pairing`, and the amounts to add to the totals of that pair.
    """
    labels = set(pairing.values())
    for term, strengths in _get_term_strengths(polarities, pairing).items():
        for label in labels:
            yield term, label, _get_vote_delta(strengths, label)


def build_vote(
    term: str, label: str, votes_for: int, votes_against: int, strength_for: int, strength_against: int
) -> Vote:
    """Convert the `VoteTotals` of a term and a label to a vote, which has mean strengths instead of scaled sums."""
    mean_for = round(strength_for / (votes_for or 1))
    mean_against = round(strength_against / (votes_against or 1))
    return Vote(term, label, votes_for, votes_against, mean_for / _STRENGTH_SCALE, mean_against / _STRENGTH_SCALE)


def _encode_names(names: Sequence[str]) -> tuple[list[str], Int64Array]:
    """Return the sorted unique names, and the index of each of `names` among them."""
    indices = {name: index for index, name in enumerate(sorted(set(names)))}
    return list(indices), np.fromiter(map(indices.__getitem__, names), np.int64, len(names))


def _find_strongest(keys: Int64Array, strengths: Float64Array) -> tuple[Int64Array, Int64Array]:
    """Return the index of the strongest entry for each unique key, and each entry's index among the unique keys."""
    order = np.argsort(-strengths, kind="stable")
    unique_keys, first_indices = np.unique(keys[order], return_index=True)
    return order[first_indices], np.searchsorted(unique_keys, keys)


def _get_term_strengths(polarities: Sequence[Polarity], pairing: Mapping[str, str]) -> dict[str, dict[str, int]]:
    """Return term -> paired label -> the highest scaled strength."""
    strengths: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for term, label, strength, _ in polarities:
        if label in pairing:
            paired_label = pairing[label]
            strengths[term][paired_label] = max(round(strength * _STRENGTH_SCALE), strengths[term].get(paired_label, 0))
    return strengths


def _get_vote_delta(strengths: Mapping[str, int], label: str) -> VoteTotals:
    if label in strengths:
        return 1, 0, strengths[label], 0
    return 0, 1, 0, max(strengths.values())
