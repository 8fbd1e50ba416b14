"""Mines polarities: the terms that signal a label in one task."""

import numpy as np
from scipy.special import bdtrc

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Polarity
from ontolore.corpus.terms import NO_TERM, compute_term_ids, normalise_term, spell_from_words
from ontolore.supervisor.mining.term_statistics import compute_expected_fraction

_MAX_POLARITIES = 2_000
_MIN_SUPPORT = 2  # texts with the label that contain the term
_MIN_STRENGTH = 0.2  # the term is 1.5 times as frequent under the label as under the others
_MAX_P_VALUE = 0.1  # the limit for small tasks
# In larger tasks the limit is lower, so that at most about this many words, and as many bigrams, pass by chance.
_MAX_EXPECTED_FALSE_POSITIVES = 150


def mine_polarities(examples: Examples, counts: Counts, *, lexicon: bool = False) -> tuple[Polarity, ...]:
    """Find the terms that are significantly more frequent under one label, by a binomial test.

    Args:
        examples: The task's examples. They are read only for a lexicon.
        counts: The task's term counts, which remain after `compact` has dropped its texts.
        lexicon: Whether the task is a lexicon, whose polarities are simply its entries.

    Returns:
        The polarities in order of increasing p-value, with at most one for each term. A lexicon's are sorted by term.

    >>> examples = Examples(("good", "so good", "good tea", "bad", "so bad", "tea"), ("yes",) * 3 + ("no",) * 3)
    >>> [polarity[:2] for polarity in mine_polarities(examples, Counts.from_examples(examples))]
    [('good', 'yes'), ('bad', 'no')]
    """
    if lexicon:
        return _get_lexicon_polarities(examples.select_labelled())
    label_totals = counts.label_totals
    if np.count_nonzero(label_totals) < 2:
        return ()

    # Each of the following arrays has one element for each tested pair of a term and a label.
    cells = counts.counts.tocoo()
    has_support = cells.data >= _MIN_SUPPORT
    term_indices = cells.row[has_support]
    label_indices = cells.col[has_support]
    observed = cells.data[has_support]
    frequencies = counts.document_frequencies[term_indices]
    text_count = counts.documents.sum()
    expected_fractions = compute_expected_fraction(
        term_rate=frequencies / (text_count + 1),
        text_fraction=counts.documents[label_indices] / text_count,
        term_fraction=label_totals[label_indices] / label_totals.sum(),
    )
    # Both rates are smoothed with one more text, which is divided in the expected fractions.
    label_rates = observed / expected_fractions + 1
    other_rates = (frequencies - observed) / (1 - expected_fractions) + 1
    strengths = (label_rates - other_rates) / (label_rates + other_rates)
    # The mid-p-value of a one-sided test.
    p_values = (
        bdtrc(observed - 1, frequencies, expected_fractions) + bdtrc(observed, frequencies, expected_fractions)
    ) / 2
    is_word = counts.ids[term_indices] > 0
    test_counts = np.where(is_word, is_word.sum(), (~is_word).sum())
    max_p_values = np.minimum(_MAX_P_VALUE, _MAX_EXPECTED_FALSE_POSITIVES / test_counts)

    significant = np.flatnonzero((p_values <= max_p_values) & (strengths >= _MIN_STRENGTH))
    ranked = significant[np.lexsort((-strengths[significant], p_values[significant]))]
    _, first_of_each_term = np.unique(term_indices[ranked], return_index=True)
    selected = ranked[np.sort(first_of_each_term)][:_MAX_POLARITIES]
    terms = spell_from_words(counts.words, counts.ids[term_indices[selected]])
    return tuple(
        Polarity(term, counts.labels[label_indices[cell]], round(float(strengths[cell]), 4), int(frequencies[cell]))
        for term, cell in zip(terms, selected, strict=True)
    )


def _get_lexicon_polarities(examples: Examples) -> tuple[Polarity, ...]:
    """Return a polarity for each entry that is a word or a bigram. Longer entries can never match a term."""
    entries = zip(examples.texts, examples.labels, compute_term_ids(examples.texts), strict=True)
    unique_entries = {(normalise_term(text), str(label)) for text, label, term_id in entries if term_id != NO_TERM}
    return tuple(Polarity(term, label, 1.0, 1) for term, label in sorted(unique_entries))
