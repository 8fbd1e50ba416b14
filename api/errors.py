"""Ontolore's exception classes. Each message states what happened and the remedy."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any


class OntoloreError(Exception):
    """The base class of Ontolore's errors. Nothing was changed, unless the message says so."""


class InputError(OntoloreError, ValueError):
    """A file, text, label, tag or option cannot be used."""


class UnknownNameError(InputError):
    """No task or rule has that name."""


class NewLabelError(InputError):
    """Some new labels are probably mistakes.

    Attributes:
        labels: The most similar existing label for each new one, or None if the new one is a placeholder.
    """

    def __init__(self, message: str, labels: Mapping[str, str | None]) -> None:
        super().__init__(message, labels)
        self.labels = labels

    def __str__(self) -> str:
        return str(self.args[0])


class RuleError(InputError):
    """A rule cannot be stored or run."""


class QueryError(InputError):
    """A query is malformed, or would write or access the network."""


class LimitError(OntoloreError):
    """A query or rule exceeded its time or memory limit, or training ran out of memory."""


class InconsistentError(OntoloreError):
    """A change would violate an axiom of the ontology.

    Attributes:
        contradictions: A proof of each violation.
    """

    def __init__(self, contradictions: Sequence[Any]) -> None:
        super().__init__(contradictions)
        self.contradictions = contradictions

    def __str__(self) -> str:
        summary = "That would contradict the ontology, so nothing was changed."
        return "\n".join([summary, *map(str, self.contradictions)])


class NoModelError(OntoloreError):
    """The task has no model that may be served."""


class StoreError(OntoloreError):
    """The knowledge base is missing, corrupt, locked, read-only or of a newer format."""


class DamagedError(StoreError):
    """The knowledge base's database is corrupt, and no command can repair it."""

    def __str__(self) -> str:
        return f"{self.args[0]} Restore the knowledge base from a backup."


class ClusterError(OntoloreError):
    """The cluster cannot be reached, was lost, or cannot run a job. Earlier commits are unaffected."""


def format_suggestion(name: str, known: Iterable[str] | Mapping[str, str]) -> str:
    """Suggest corrections for a misspelled name.

    Args:
        name: The unknown name.
        known: The valid names, or a mapping from each to the form in which it is displayed.

    Returns:
        A sentence with a leading space that names up to two similar names, or "" if none is similar.

    >>> format_suggestion("flashlite", ["Flashlight", "Baby"])
    ' Did you mean Flashlight?'
    """
    display_names = known if isinstance(known, Mapping) else {candidate: candidate for candidate in known}
    by_folded_name = {candidate.casefold(): display_name for candidate, display_name in display_names.items()}
    matches = get_close_matches(name.casefold(), by_folded_name, n=2, cutoff=0.7)
    if not matches:
        return ""
    alternatives = " or ".join(by_folded_name[match] for match in matches)
    return f" Did you mean {alternatives}?"
