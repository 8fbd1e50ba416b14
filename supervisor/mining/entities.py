"""Extracts a task's names and lemmas without a trained model: from capitalisation and, in English, spaCy's tables."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import compress

from ontolore.corpus.counts import Counts
from ontolore.corpus.terms import compute_term_ids, locate_ids
from ontolore.corpus.unicode import fold_text
from ontolore.kb.records import LexicalRecord
from ontolore.supervisor.mining.english_tables import load_common_words, load_english_tables

_MIN_ENGLISH_FRACTION = 0.3  # a task is English if more of its words than this are common English words
_MIN_CAPITALISED_FRACTION = 0.8  # of the texts that contain a name must capitalise it
# If more of the words are capitalised in mid-sentence, the language capitalises all nouns, as German does.
_MAX_MID_SENTENCE_CAPITAL_FRACTION = 0.1
_UPPERCASE_LETTERS = "".join(filter(str.isupper, map(chr, range(0x590))))
# A capitalised word, unless it starts a contraction such as "Don't". In mid-sentence, the second group is a space.
_CAPITALISED_WORD = re.compile(rf"([{_UPPERCASE_LETTERS}](?<![\w'’].)(?:(?<=[\w,;]( ).))?[^\W_]++)(?!['’][^\Ws])")


def extract_names_and_lemmas(texts: Sequence[str], counts: Counts) -> LexicalRecord:
    """Find the names and lemmas among a task's words.

    Args:
        texts: The task's labelled texts.
        counts: The task's term counts.

    Returns:
        The names with their document frequencies and, if the task is English, the lemmas of its inflected words.

    >>> from ontolore.corpus.examples import Examples
    >>> texts = ("My Acme kettle broke.", "I like this Acme. It is the best.", "the garmin is good")
    >>> record = extract_names_and_lemmas(texts, Counts.from_examples(Examples(texts, ("bad", "good", "good"))))
    >>> record.names, record.lemmas["broke"]
    ({'acme': 2, 'garmin': 1}, 'break')
    """
    frequencies = get_document_frequencies(counts, counts.words)
    total_frequency = sum(frequencies.values())
    capitalised_counts, mid_sentence_counts = _count_capitalised_words(texts)
    candidates = {
        word
        for word, count in capitalised_counts.items()
        if count >= _MIN_CAPITALISED_FRACTION * frequencies.get(word, 0)
    }
    names = {word for word in candidates if mid_sentence_counts[word] > 1}

    english_frequency = sum(frequencies.get(word, 0) for word in load_common_words())
    if english_frequency <= _MIN_ENGLISH_FRACTION * total_frequency:
        if mid_sentence_counts.total() >= _MAX_MID_SENTENCE_CAPITAL_FRACTION * total_frequency:
            return LexicalRecord()
        return LexicalRecord(_add_possessives(names, frequencies))

    tables = load_english_tables()
    # A word that is not in the dictionary needs less evidence.
    names.update(
        word
        for word in candidates - tables.dictionary_words
        if mid_sentence_counts[word] + frequencies.get(word, 0) > 1
    )
    names.update(tables.names & frequencies.keys())
    lemmas = {word: tables.lemmas[word] for word in frequencies if tables.lemmas.get(word, word) != word}
    return LexicalRecord(_add_possessives(names, frequencies), lemmas)


def get_document_frequencies(counts: Counts, terms: Sequence[str]) -> dict[str, int]:
    """Return the number of labelled texts in `counts` that contain each of `terms`, omitting the terms in none."""
    indices, is_found = locate_ids(compute_term_ids(terms), counts.ids)
    found_terms = compress(terms, is_found.tolist())
    return dict(zip(found_terms, counts.document_frequencies[indices].tolist(), strict=True))


def _count_capitalised_words(texts: Sequence[str]) -> tuple[Counter[str], Counter[str]]:
    """Count the texts that capitalise each word: anywhere, and in mid-sentence.

    Texts in title case and words in upper case are ignored.
    """
    capitalised_counts = Counter[str]()
    mid_sentence_counts = Counter[str]()
    fold_word = cache(fold_text)
    for text in texts:
        if text == text.lower() or text.istitle():
            continue
        matches = [(fold_word(word), space) for word, space in _CAPITALISED_WORD.findall(text) if not word.isupper()]
        capitalised_counts.update({word for word, _ in matches})
        mid_sentence_counts.update({word for word, space in matches if space})
    return capitalised_counts, mid_sentence_counts


def _add_possessives(names: set[str], frequencies: Mapping[str, int]) -> dict[str, int]:
    """Return the document frequency of each name and of its possessive form, if that occurs."""
    return {word: frequencies[word] for name in sorted(names) for word in (name, f"{name}'s") if word in frequencies}
