"""The data that the gate passes to a learner. It is immutable, and has no reference to the store."""

from __future__ import annotations  # `inspect.signature` would evaluate the TYPE_CHECKING names

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ontolore.corpus.examples import Examples

if TYPE_CHECKING:
    from ontolore.corpus.counts import Counts


class Polarity(NamedTuple):
    """A term that signals a label in one task.

    Attributes:
        term: A word or bigram.
        label: The label that it signals.
        strength: The strength of the association, between 0 and 1.
        support: The number of the task's labelled texts that contain the term.
    """

    term: str
    label: str
    strength: float
    support: int


class Vote(NamedTuple):
    """The sources' polarities for one term and label, aggregated.

    Attributes:
        term: A word or bigram.
        label: A label of the target.
        votes_for: The number of sources in which the term signals this label.
        votes_against: The number of sources in which it signals a competing label.
        strength_for: The mean strength of the polarities counted in `votes_for`.
        strength_against: The mean strength of those counted in `votes_against`.
    """

    term: str
    label: str
    votes_for: int
    votes_against: int
    strength_for: float = 0.0
    strength_against: float = 0.0


@dataclass(frozen=True)
class Source:
    """A granted task: its own texts and true labels, and their term counts.

    Attributes:
        name: The task's name.
        examples: Its labelled examples, with its own labels. If texts were dropped or sampled, they are fewer than
            `counts` includes.
        counts: The term counts of all its labelled examples.
        pairing: The target's label for each of the source's. Examples with other labels are not granted.
        similarity: Its similarity to the target.
        lexicon: Whether each example is one term instead of a document.
    """

    name: str
    examples: Examples
    counts: Counts
    pairing: Mapping[str, str]
    similarity: float
    lexicon: bool = False


@dataclass(frozen=True)
class SoftLabels:
    """A teacher's predictions for some texts.

    Attributes:
        texts: The texts.
        scores: The probabilities, with a row for each text and a column for each of the grant's labels.
    """

    texts: tuple[str, ...]
    scores: NDArray[np.float32]


@dataclass(frozen=True)
class Grant:
    """All the past knowledge that one target may use. Outside `sources`, labels are the target's.

    Attributes:
        target: The name of the task to train.
        labels: The classes to predict, sorted.
        sources: The granted tasks, most similar first.
        votes: The sources' aggregated polarities.
        general: The label of each term that signals the same label in all domains.
        domain_dependent: The terms whose label depends on the domain.
        blocked: The terms that must not be transferred from the sources. That includes bigrams that contain them.
        stated: The label of each term for which a user has stated one in this task.
        soft_labels: The predictions of a permitted teacher, if there is one.
    """

    target: str
    labels: tuple[str, ...]
    sources: tuple[Source, ...] = ()
    votes: tuple[Vote, ...] = ()
    general: Mapping[str, str] = field(default_factory=dict)
    domain_dependent: frozenset[str] = frozenset()
    blocked: frozenset[str] = frozenset()
    stated: Mapping[str, str] = field(default_factory=dict)
    soft_labels: SoftLabels | None = None
