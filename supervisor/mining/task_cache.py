"""Caches tasks' examples, counts and polarities, so that they are read once for all the targets of one command."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Polarity
from ontolore.corpus.terms import compute_term_ids
from ontolore.kb.store import Store

_EXAMPLES_CACHE_SIZE = 64  # tasks; twice the length of a shortlist
_MINED_DATA_CACHE_SIZE = 128  # counts are smaller than texts


@dataclass(frozen=True, eq=False)
class MinedData:
    """One task's counts and polarities, with no reference to the store. They are deserialised on first use."""

    lexicon: bool
    serialized_counts: bytes
    polarity_rows: list[list[Any]]

    @cached_property
    def counts(self) -> Counts:
        """The task's term counts."""
        return Counts.from_bytes(self.serialized_counts)

    @cached_property
    def polarities(self) -> list[Polarity]:
        """The task's polarities."""
        return [Polarity(*row) for row in self.polarity_rows]

    def __reduce__(self) -> tuple[type[MinedData], tuple[Any, ...]]:
        """Pickle the fields without the cached properties."""
        return MinedData, tuple(getattr(self, field.name) for field in fields(self))


class TaskDataCache:
    """LRU caches in front of a store. They are valid for as long as the store's examples do not change.

    Attributes:
        store: The store that is read.
        get_examples: Returns the examples of the task with a given name.
        get_mined_data: Returns the counts and polarities of the task with a given name.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.get_examples: Callable[[str], Examples] = lru_cache(_EXAMPLES_CACHE_SIZE)(partial(read_examples, store))
        self.get_mined_data: Callable[[str], MinedData] = lru_cache(_MINED_DATA_CACHE_SIZE)(
            partial(_read_mined_data, store)
        )

    def get_counts(self, task: str) -> Counts:
        """Return the term counts of `task`."""
        return self.get_mined_data(task).counts

    def filter_occurring_terms(self, tasks: Iterable[str], terms: Sequence[str]) -> list[str]:
        """Return those of `terms` that occur in a labelled text of any of `tasks`."""
        return filter_occurring_terms(map(self.get_counts, tasks), terms)


def filter_occurring_terms(task_counts: Iterable[Counts], terms: Sequence[str]) -> list[str]:
    """Return those of `terms` that have a non-zero count in any of `task_counts`."""
    term_ids = compute_term_ids(terms)
    frequencies = np.zeros(len(term_ids))
    for counts in task_counts:
        frequencies += counts.lookup_terms(term_ids).sum(axis=1)
    return [term for term, frequency in zip(terms, frequencies, strict=True) if frequency]


def read_examples(store: Store, task: str) -> Examples:
    """Read the stored examples of `task`, labelled or not, in the order of their digests."""
    rows = store.get_examples(task)
    return Examples(tuple(text for text, _ in rows), tuple(label for _, label in rows))


def read_polarities(store: Store, task: str) -> list[Polarity]:
    """Read the stored polarities of `task`."""
    return [Polarity(*row) for row in store.get_polarities(task)]


def _read_mined_data(store: Store, task: str) -> MinedData:
    return MinedData(store.tasks[task].lexicon, store.get_counts(task), store.get_polarities(task))
