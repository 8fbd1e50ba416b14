from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus.grant import Polarity
from ontolore.supervisor.mining.votes import build_vote, iter_vote_deltas, tally_votes

POLARITIES = st.lists(st.builds(Polarity, st.sampled_from("abc"), st.sampled_from("xyz"), st.floats(0, 1), st.just(1)))
PAIRINGS = st.dictionaries(st.sampled_from("xyz"), st.sampled_from("pqr"))


def make_polarities(*labels):
    return [Polarity("loud", label, 0.5, 9) for label in labels]


def test_tally_votes_counts_source_once():
    (vote,) = tally_votes([(make_polarities("1", "2"), {"1": "bad", "2": "bad", "5": "good"})])
    assert vote[:4] == ("loud", "bad", 1, 0)


def test_tally_votes_counts_only_paired_labels():
    binary_pairing = {"POS": "good", "NEG": "bad"}
    sources = [
        (make_polarities("so-so"), {**binary_pairing, "so-so": "fair"}),
        (make_polarities("NEG"), binary_pairing),
        (make_polarities("spam"), binary_pairing),
    ]
    assert [vote[:4] for vote in tally_votes(sources)] == [("loud", "bad", 1, 1), ("loud", "fair", 1, 0)]


@given(st.lists(st.tuples(POLARITIES, PAIRINGS)))
def test_tally_votes_equals_sum_of_deltas(sources):
    totals_by_cell = {}
    for polarities, pairing in sources:
        for term, label, deltas in iter_vote_deltas(polarities, pairing):
            totals = totals_by_cell.get((term, label), (0, 0, 0, 0))
            totals_by_cell[term, label] = [total + delta for total, delta in zip(totals, deltas, strict=True)]
    votes = [build_vote(*cell, *totals) for cell, totals in sorted(totals_by_cell.items())]
    assert tally_votes(sources) == tuple(vote for vote in votes if vote.votes_for)
