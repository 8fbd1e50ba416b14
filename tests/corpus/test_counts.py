import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus import serialization
from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.terms import compute_term_ids
from ontolore.errors import StoreError

WORDS = ["good", "bad", "not", "好", "👍"]
LABELLED_ROWS = st.lists(
    st.tuples(st.lists(st.sampled_from(WORDS), max_size=6).map(" ".join), st.sampled_from(["a", "très b", "苦", None])),
    max_size=12,
)
REVIEWS = Examples(("Good, good value", "not good", "secret"), ("yes", "no", None))


def count_terms(rows):
    return Counts.from_examples(Examples(tuple(text for text, _ in rows), tuple(label for _, label in rows)))


@given(LABELLED_ROWS)
def test_counts_match_document_frequencies(rows):
    counts = Counts.from_bytes(count_terms(rows).to_bytes())
    terms = [*WORDS, "not good", "unseen"]
    expected = [
        [sum(f" {term} " in f" {text} " for text, row_label in rows if row_label == label) for label in counts.labels]
        for term in terms
    ]
    assert counts.lookup_terms(compute_term_ids(terms)).tolist() == expected
    assert counts.documents.tolist() == [sum(row_label == label for _, row_label in rows) for label in counts.labels]
    assert set(counts.words) == {word for text, label in rows if label for word in text.split()}


@given(LABELLED_ROWS)
def test_counts_to_bytes_ignores_example_order(rows):
    assert count_terms(rows).to_bytes() == count_terms(rows[::-1]).to_bytes()


def test_counts_to_bytes_is_sparse():
    counts = count_terms([(f"ask about topic{number}", f"intent {number}") for number in range(500)])
    assert len(counts.to_bytes()) < 40_000
    assert Counts.from_bytes(counts.to_bytes()).lookup_terms(compute_term_ids(["ask"])).tolist() == [[1] * 500]


@given(st.data())
def test_counts_from_bytes_detects_corruption(data):
    stored = Counts.from_examples(REVIEWS).to_bytes()
    index = data.draw(st.integers(0, len(stored) - 1))
    truncated = stored[:index]
    flipped = stored[:index] + bytes([stored[index] ^ 0x04]) + stored[index + 1 :]
    for corrupt in (truncated, flipped):
        with pytest.raises(StoreError, match="damaged"):
            Counts.from_bytes(corrupt)


def test_counts_from_bytes_rejects_other_scheme(monkeypatch):
    monkeypatch.setitem(serialization.serialize_arrays.__kwdefaults__, "scheme", "later")
    stored = Counts.from_examples(REVIEWS).to_bytes()
    with pytest.raises(StoreError, match="term scheme"):
        Counts.from_bytes(stored)
