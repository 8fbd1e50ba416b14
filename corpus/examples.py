"""Texts with their labels."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Examples:
    """An immutable sequence of texts with their labels.

    Attributes:
        texts: The texts.
        labels: The label of each text, or None if it is unlabelled.

    >>> Examples(("good", "hm", "bad"), ("yes", None, "no")).classes
    ('no', 'yes')
    """

    texts: tuple[str, ...] = ()
    labels: tuple[str | None, ...] = ()

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def classes(self) -> tuple[str, ...]:
        """The distinct labels, sorted."""
        return tuple(sorted(label for label in set(self.labels) if label is not None))

    def take(self, rows: Iterable[int]) -> Examples:
        """Return the examples at the indices `rows`, in that order."""
        indices = list(rows)
        texts = tuple(map(self.texts.__getitem__, indices))
        labels = tuple(map(self.labels.__getitem__, indices))
        return Examples(texts, labels)

    def select_labelled(self) -> Examples:
        """Return the examples that have a label."""
        if None not in self.labels:
            return self
        return self.take(row for row, label in enumerate(self.labels) if label is not None)
