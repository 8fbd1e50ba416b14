from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.supervisor.mining.polarities import mine_polarities


def mine_rows(rows, **options):
    examples = Examples(tuple(text for text, _ in rows), tuple(label for _, label in rows))
    return mine_polarities(examples, Counts.from_examples(examples), **options)


def mine_labels_by_term(rows, **options):
    return {polarity.term: polarity.label for polarity in mine_rows(rows, **options)}


def test_mine_polarities_finds_terms_of_each_label():
    rows = [(f"my {word} please", word.upper()) for word in ("bill", "parcel", "password") for _ in range(5)]
    labels = mine_labels_by_term([*rows, ("bill parcel", None)])
    assert [labels[word] for word in ("bill", "parcel", "password", "my bill")] == [
        "BILL",
        "PARCEL",
        "PASSWORD",
        "BILL",
    ]
    assert not {"my", "please"} & set(labels)


def test_mine_polarities_corrects_for_text_length():
    filler = [f"w{number}" for number in range(40)]
    short_rows = [(f"great {filler[row % 40]} {filler[(row + 7) % 40]}", "good") for row in range(400)]
    long_rows = [(" ".join(["awful", *(filler[(row + step) % 40] for step in range(8))]), "bad") for row in range(400)]
    assert {term for term in mine_labels_by_term(short_rows + long_rows) if " " not in term} == {"great", "awful"}


def test_mine_polarities_keeps_2000_most_significant():
    rows = [(" ".join(f"{label}{word}" for word in range(1_200)), label) for label in "ab" for _ in range(12)]
    rows += [(f"{label}0", label) for label in "ab" for _ in range(5)]
    polarities = mine_rows(rows)
    assert len(polarities) == 2_000
    assert {(polarity.term, polarity.support) for polarity in polarities[:2]} == {("a0", 17), ("b0", 17)}


def test_mine_polarities_requires_two_labels():
    assert mine_rows([("great", "good")] * 9) == mine_rows([("great", None)]) == mine_rows([]) == ()


def test_mine_polarities_returns_lexicon_entries():
    rows = [("Great", "good"), ("great", "good"), ("well-made", "good"), ("over the top", "bad"), ("poor", "bad")]
    assert mine_labels_by_term(rows, lexicon=True) == {"great": "good", "well made": "good", "poor": "bad"}


TEXTS = st.lists(st.sampled_from(["好", "bad", "tea", "👍"]), max_size=3).map(" ".join)


@given(st.lists(st.tuples(TEXTS, st.sampled_from("abc")), max_size=30), st.randoms())
def test_mine_polarities_ignores_example_order(rows, random):
    polarities = mine_rows(rows)
    assert polarities == mine_rows(random.sample(rows, len(rows)))
    assert len({polarity.term for polarity in polarities}) == len(polarities)
    assert all(0 < polarity.strength <= 1 for polarity in polarities)
