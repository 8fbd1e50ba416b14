"""Detects labels and task names that are probably misspellings of other ones."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum

from ontolore.corpus.labels import get_label_key
from ontolore.errors import format_suggestion
from ontolore.kb.store import Store
from ontolore.supervisor.mining.english_tables import load_english_tables

_MAX_NAME_LENGTH = 100  # longer names are compared for punctuation only, which bounds the index size
_MIN_LETTERS_TO_IGNORE_SEPARATORS = 4  # `a b` and `a_b` are distinct names
_MIN_WORD_LENGTH = 3
_MIN_LENGTH_FOR_ANY_EDIT = 5
_MIN_LENGTH_FOR_TWO_EDITS = 8
_MIN_FREQUENCY_RATIO = 3  # without other evidence, a typo is at least this many times rarer than the correct label
_ENCLOSING_PUNCTUATION = re.compile(r"""^["'`“‘]+|["'`”’.,;:!?。、]+$""")
_WORD_BOUNDARY = re.compile(
    r"(?<=[^\W_])[\s_\-./]+(?=[^\W_])|(?<=[a-z])(?=[A-Z])|(?<=\d)(?=[^\W\d_])|(?<=[^\W\d_])(?=\d)"
)
_ACCENT = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_REPEATED_LETTER = re.compile(r"(.)\1+")
_ROMAN_NUMERAL = re.compile("[ivx]+")


class _Match(IntEnum):
    """How strongly a name resembles a misspelling of a reference name."""

    NONE = 0
    SYMMETRIC = 1  # one edit apart, and either could be the correct one
    DIRECTED = 2  # one edit apart, and only the reference is an English word
    EQUIVALENT = 3  # equal apart from case, accents, separators and enclosing punctuation


@dataclass(frozen=True)
class _ParsedName:
    words: tuple[str, ...]
    canonical_form: tuple[str, ...]  # equal for equivalent names

    @classmethod
    def parse(cls, name: str) -> _ParsedName:
        stripped = name.strip()
        if any(map(str.isalpha, stripped)):
            stripped = _ENCLOSING_PUNCTUATION.sub("", stripped)
        words = tuple(_fold_word(word) for word in _WORD_BOUNDARY.split(stripped))
        if sum(map(str.isalpha, stripped)) < _MIN_LETTERS_TO_IGNORE_SEPARATORS:
            return cls(words, (get_label_key(stripped),))
        return cls(words, ("".join(words), *re.findall(r"\d+", stripped)))

    def generate_index_keys(self) -> Iterator[tuple[str, ...]]:
        """Yield the canonical form, and the words with at most one letter deleted. Similar names share a key."""
        yield self.canonical_form
        if sum(map(len, self.words)) > _MAX_NAME_LENGTH:
            return
        yield self.words
        for index, word in enumerate(self.words):
            # In a script without case, such as Chinese, one character usually changes the meaning.
            if word.isalpha() and word.islower() and len(word) >= _MIN_WORD_LENGTH:
                for position in range(len(word)):
                    yield (*self.words[:index], word[:position] + word[position + 1 :], *self.words[index + 1 :])


class _NameIndex:
    """A symmetric-deletion index: the lookup time does not depend on the number of names."""

    def __init__(self, names: Iterable[str]) -> None:
        self._parsed_names = {name: _ParsedName.parse(name) for name in names}
        self._names_by_key = defaultdict[tuple[str, ...], list[str]](list)
        for name, parsed in self._parsed_names.items():
            for key in parsed.generate_index_keys():
                self._names_by_key[key].append(name)

    def find_matches(self, name: str) -> dict[str, _Match]:
        """Return the other names that `name` may be a misspelling of, the strongest match first."""
        parsed = _ParsedName.parse(name)
        neighbours = {other for key in parsed.generate_index_keys() for other in self._names_by_key.get(key, ())}
        matches = {other: _compare_names(parsed, self._parsed_names[other]) for other in sorted(neighbours - {name})}
        return {other: match for other, match in sorted(matches.items(), key=lambda item: -item[1]) if match}


def find_label_typos(example_counts: Mapping[str, int], known_labels: Iterable[str] = ()) -> dict[str, str]:
    """Find the new labels that are probably misspellings of a known label or of another new one.

    Args:
        example_counts: The number of input examples with each label, in order of first occurrence.
        known_labels: The labels that the task already has, which are never reported.

    Returns:
        The nearest label for each probable typo.

    >>> find_label_typos({"positive": 9, "positive.": 1, "negtive": 4, "class1": 5, "class2": 1}, ["negative"])
    {'positive.': 'positive', 'negtive': 'negative'}
    """
    known = set(known_labels)
    new_labels = [label for label in example_counts if label not in known]
    if not new_labels:
        return {}
    name_index = _NameIndex([*known, *new_labels])
    ranks = {label: (-example_counts[label], len(label), index) for index, label in enumerate(new_labels)}

    def is_typo(label: str, reference: str, match: _Match) -> bool:
        if reference in known or match is _Match.DIRECTED:
            return True
        if match is _Match.EQUIVALENT:
            return ranks[reference] < ranks[label]
        return example_counts[reference] >= _MIN_FREQUENCY_RATIO * example_counts[label]

    typos = {}
    for label in new_labels:
        matches = name_index.find_matches(label)
        references = [reference for reference, match in matches.items() if is_typo(label, reference, match)]
        if references:
            typos[label] = min(references, key=lambda reference: reference not in known)
    return typos


def find_name_typos(new_names: Collection[str], known_names: Iterable[str]) -> dict[str, str]:
    """Return the nearest of `known_names` for each of `new_names` that is probably a misspelling of it.

    >>> find_name_typos(["ketles", "kettles_de", "shop2"], ["kettles", "shop1"])
    {'ketles': 'kettles'}
    """
    # Indexing is the expensive step, and a typo has the same digits and at most one letter more or fewer.
    signatures = {
        (digits, letter_count + difference)
        for digits, letter_count in map(_get_signature, new_names)
        for difference in (-1, 0, 1)
    }
    name_index = _NameIndex(name for name in known_names if _get_signature(name) in signatures)
    matches = {name: name_index.find_matches(name) for name in new_names}
    return {name: next(iter(references)) for name, references in matches.items() if references}


def describe_unknown_task(store: Store, task: str) -> list[str]:
    """Return a warning if `store` has no task named `task`, but has one with a similar name."""
    suggestion = "" if task in store.tasks else format_suggestion(task, list(store.tasks))
    if not suggestion:
        return []
    return [f"There is no task {task}, so it is taken for a new one.{suggestion}"]


def _get_signature(name: str) -> tuple[str, int]:
    """Return the digits of `name` and its number of letters."""
    return "".join(filter(str.isdecimal, name)), sum(map(str.isalpha, name))


def _fold_word(word: str) -> str:
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", get_label_key(word))))


def _compare_names(name: _ParsedName, reference: _ParsedName) -> _Match:
    if name.canonical_form == reference.canonical_form:
        return _Match.EQUIVALENT
    if len(name.words) != len(reference.words):
        return _Match.NONE
    differences = [pair for pair in zip(name.words, reference.words, strict=True) if pair[0] != pair[1]]
    return _compare_words(*differences[0]) if len(differences) == 1 else _Match.NONE


def _compare_words(word: str, reference: str) -> _Match:
    """Classify two different words that are equal after deleting at most one letter from each."""
    shorter, longer = sorted((word, reference), key=len)
    letters = word + reference
    if len(longer) < _MIN_WORD_LENGTH or not letters.isalpha() or _ROMAN_NUMERAL.fullmatch(letters):
        return _Match.NONE
    is_repetition = _REPEATED_LETTER.sub(r"\1", word) == _REPEATED_LETTER.sub(r"\1", reference)
    is_reordering = sorted(word) == sorted(reference)
    is_two_edits = len(word) == len(reference) and sum(map(str.__ne__, word, reference, strict=True)) > 1
    if not (is_repetition or is_reordering):
        if len(longer) == _MIN_WORD_LENGTH or (is_two_edits and len(longer) < _MIN_LENGTH_FOR_TWO_EDITS):
            return _Match.NONE
        if longer == f"a{shorter}":  # a negating prefix, as in atypical
            return _Match.NONE

    dictionary = load_english_tables()
    is_word = word in dictionary.dictionary_words or word in dictionary.names
    is_reference_word = reference in dictionary.dictionary_words or reference in dictionary.names
    if is_word and is_reference_word:  # shipping and shopping are distinct, but refund and refunds are not
        return _Match.SYMMETRIC if longer == f"{shorter}s" and longer not in dictionary.names else _Match.NONE
    if len(longer) < _MIN_LENGTH_FOR_ANY_EDIT:  # many codes and abbreviations are one edit from a short word
        return _Match.SYMMETRIC if is_reference_word or is_repetition or is_reordering else _Match.NONE
    if is_word:
        return _Match.NONE
    return _Match.DIRECTED if is_reference_word else _Match.SYMMETRIC
