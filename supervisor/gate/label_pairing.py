"""Proposes a mapping from a source's labels to a target's. The evidence decides whether the source is then granted."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from ontolore.corpus.labels import get_label_key

_get_label_key = lru_cache(maxsize=1 << 14)(get_label_key)


@dataclass(frozen=True)
class LabelInfo:
    """The facts about one label that pairing reads."""

    example_count: int
    exact: frozenset[str] = frozenset()  # its own IRI, and the values of its `skos:exactMatch`
    broader: frozenset[str] = frozenset()  # the values of its `skos:broadMatch`

    def get_pairing_keys(self, name: str) -> tuple[str, ...]:
        """Return the keys of this label, which is called `name`. Two labels can pair only if they share a key."""
        return (*self.exact, *self.broader, _get_label_key(name))


class Pairing(NamedTuple):
    """A mapping from a source's labels to a target's."""

    labels: dict[str, str]  # the source's label -> the target's; unpaired labels are omitted
    matched_count: int  # the target's labels that are paired by meaning, and not by spelling alone


def pair_labels(source: Mapping[str, LabelInfo], target: Mapping[str, LabelInfo]) -> Pairing:
    """Pair each source label with the target label that is equivalent, else broader, narrower or spelled the same.

    If the first of those tests that matches gives several target labels, the one that is also spelled the same is
    chosen. If there is none, the source label stays unpaired.

    Args:
        source: The source's labels, by name.
        target: The target's labels, by name.

    >>> praise = LabelInfo(9, exact=frozenset({"Positive"}))
    >>> pair_labels({"POS": praise, "Spam": LabelInfo(9), "ham": LabelInfo(9)}, {"good": praise, "spam": LabelInfo(9)})
    Pairing(labels={'POS': 'good', 'Spam': 'spam'}, matched_count=1)
    """
    # Concept -> the target's labels that are equivalent to it, or narrower than it.
    equivalent_labels: dict[str, set[str]] = {}
    narrower_labels: dict[str, set[str]] = {}
    for name, info in target.items():
        for concept in info.exact:
            equivalent_labels.setdefault(concept, set()).add(name)
        for concept in info.broader:
            narrower_labels.setdefault(concept, set()).add(name)
    labels_by_key = {_get_label_key(name): name for name in sorted(target)}

    pairs = {}
    matched_labels = set()
    for name, info in sorted(source.items()):
        matches = (
            _look_up_labels(equivalent_labels, info.exact)
            or _look_up_labels(equivalent_labels, info.broader)
            or _look_up_labels(narrower_labels, info.exact)
        )
        same_spelling = labels_by_key.get(_get_label_key(name))
        if len(matches) == 1 or same_spelling in matches:
            pairs[name] = same_spelling if same_spelling in matches else matches.pop()
            matched_labels.add(pairs[name])
        elif not matches and same_spelling is not None:
            pairs[name] = same_spelling
    return Pairing(pairs, len(matched_labels))


def _look_up_labels(labels_by_concept: Mapping[str, set[str]], concepts: frozenset[str]) -> set[str]:
    return {name for concept in concepts for name in labels_by_concept.get(concept, ())}
