import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus.near_duplicates import find_near_duplicates, group_near_duplicates

TEXT = "@airline my bag did not arrive in Denver and nobody at the desk could tell me where it went"
SIGNATURE = " ".join(f"legal{index}" for index in range(40))
TEXTS = st.lists(st.lists(st.sampled_from(["a", "b", "c", "d", "RT @x:", "!"]), max_size=9).map(" ".join), max_size=30)


def count_groups(texts):
    return len(set(group_near_duplicates(texts).tolist()))


@pytest.mark.parametrize(
    ("original", "variant"),
    [
        (TEXT, f"RT @some_user: {TEXT}"),
        (TEXT, f"RT @some_user: {TEXT[:-8]}…"),
        (f"RT @ann: {TEXT}", f"RT @bob: {TEXT}"),
        (TEXT, f"Fwd: Re: {TEXT}"),
        (TEXT, f"---------- Forwarded message ----------\nFrom: Ann <ann@example.com>\n\n{TEXT}"),
        (TEXT, f"{TEXT.upper()}!!"),
        (TEXT, f"{TEXT}\n--\nAnn Lee\n{SIGNATURE}"),
        (TEXT, TEXT.replace("nobody", "noone")),
        ("thanks", "RT @ann: Thanks."),
        ("cancel my order", "FW: Cancel my order"),
        ("please cancel my last order", "please cancel my last order, thanks"),
        ("质量很好，送货也快", "RT @ann: 质量很好，送货也快！"),
    ],
)
def test_group_near_duplicates_joins_variants(original, variant):
    first, second, unrelated = group_near_duplicates([original, variant, "The crew was lovely today"]).tolist()
    assert first == second != unrelated


@pytest.mark.parametrize(
    "texts",
    [
        ["turn on the light", "turn off the light", "turn off the alarm", "turn on the alarm"],
        ["set the kitchen light to on", "set the kitchen light to off"],
        ["move money from checking to savings", "move money from savings to checking"],
        ["good", "not good", "bad", "not bad"],
        [f"the item is {code}" for code in range(100)],
        [f"problem{index} occurred {SIGNATURE}" for index in range(50)],
    ],
)
def test_group_near_duplicates_separates_distinct_texts(texts):
    assert count_groups(texts) == len(texts)


def test_group_near_duplicates_does_not_chain():
    words = [f"word{index}" for index in range(200)]
    windows = [" ".join(words[start : start + 20]) for start in range(180)]  # each differs from the next by one word
    groups = group_near_duplicates(windows).tolist()
    assert max(map(groups.count, groups)) <= 5


def test_group_near_duplicates_joins_many_retweets():
    assert count_groups([TEXT, *(f"wow{index} RT @user{index}: {TEXT}" for index in range(500))]) == 1


@given(TEXTS, st.randoms())
def test_group_near_duplicates_ignores_order(texts, random):
    shuffled = random.sample(texts, len(texts))
    expected = dict(zip(texts, group_near_duplicates(texts).tolist(), strict=True))
    assert group_near_duplicates(shuffled).tolist() == [expected[text] for text in shuffled]


def test_find_near_duplicates_ignores_matches_within_texts():
    texts = ["hello there", "Hello there!", TEXT]
    assert find_near_duplicates(texts, [f"Fwd: {TEXT}"]).tolist() == [False, False, True]
    assert find_near_duplicates(texts, []).tolist() == [False] * 3


def test_find_near_duplicates_reads_every_batch_of_references(monkeypatch):
    monkeypatch.setattr("ontolore.corpus.near_duplicates._REFERENCE_BATCH_SIZE", 1)
    references = iter(["First!", "other", "another", "more", "RT @ann: last"])
    assert find_near_duplicates(["first", "last"], references).tolist() == [True, True]
