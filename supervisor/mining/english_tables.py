"""Loads spaCy's English tables from `spacy-lookups-data`. Importing spaCy itself takes seconds, and loads torch."""

import gzip
import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from itertools import islice
from typing import Any

_SPELLING_COUNT = 80_000  # the most frequent spellings that are read, of a million
_COMMON_WORD_COUNT = 1_000
# Among this many most frequent spellings, a capital more often starts a sentence than a name.
_FREQUENT_SPELLING_COUNT = 5_000


@dataclass(frozen=True)
class EnglishTables:
    """English lemmas, dictionary words and names, all in lower case."""

    lemmas: dict[str, str]  # word -> its lemma
    dictionary_words: frozenset[str]  # in the dictionary, or very frequent
    names: frozenset[str]  # the other words whose most frequent spelling is capitalised


@cache
def load_common_words() -> frozenset[str]:
    """Return the most frequent English words, in lower case."""
    return frozenset(map(str.lower, _read_spellings(_COMMON_WORD_COUNT)))


@cache
def load_english_tables() -> EnglishTables:
    """Return the English tables, which are read once in each process.

    >>> tables = load_english_tables()
    >>> tables.lemmas["broke"], "garmin" in tables.names, "thanks" in tables.names
    ('break', True, False)
    """
    lemmas = {word: lemma.lower() for word, lemma in _read_table("lemma_lookup").items() if word.islower()}
    spellings = _read_spellings(_SPELLING_COUNT)
    frequent_words = {spelling.lower() for spelling in spellings[:_FREQUENT_SPELLING_COUNT]}
    # The table splits "didnt" as it does "didn't", so only its capitalised form is listed, and would pass for a name.
    contractions = (f"{verb}nt" for verb in frequent_words)
    dictionary_words = frozenset(frequent_words.union(contractions, lemmas, *_read_table("lemma_index").values()))
    most_frequent_spellings = {spelling.lower(): spelling for spelling in reversed(spellings)}
    capitalised_words = frozenset(
        word
        for word, spelling in most_frequent_spellings.items()
        if word != spelling and not spelling.isupper() and len(word) > 2 and word.isalpha()
    )
    return EnglishTables(lemmas, dictionary_words, capitalised_words - dictionary_words)


def _read_spellings(count: int) -> list[str]:
    """Return the `count` most frequent spellings on the web, in order, without parsing the whole file."""
    with _get_data_file("lexeme_prob").open("rb") as file, gzip.open(file, "rt", encoding="utf-8") as lines:
        # The file is a JSON object with the opening brace on the first line, and then one spelling on each line.
        json_prefix = "".join(islice(lines, count + 1))
    return list(json.loads(json_prefix.rstrip(",\n") + "}"))


def _read_table(name: str) -> Any:
    return json.loads(gzip.decompress(_get_data_file(name).read_bytes()))


def _get_data_file(name: str) -> Traversable:
    return files("spacy_lookups_data").joinpath("data", f"en_{name}.json.gz")
