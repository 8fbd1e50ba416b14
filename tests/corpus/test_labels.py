import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus.examples import Examples
from ontolore.corpus.labels import get_label_key, normalize_labels, parse_label_map, validate_labels
from ontolore.errors import InputError
from ontolore.limits import MAX_LABEL_LENGTH, MAX_LABELS


def create_examples(labels):
    labels = tuple(labels)
    return Examples(tuple(f"text {row}" for row in range(len(labels))), labels)


@pytest.mark.parametrize(
    "labels",
    [
        ("1", "007", "7", "1.0", "2.1", "2.10", "NA"),
        ("very good", "très bien", "苦情", "👍"),
        ("a b", "a_b", "a%20b", "C#", "C", "../x", 'say "hi"'),
    ],
)
def test_normalize_labels_keeps_distinct_labels(labels):
    assert normalize_labels(create_examples(labels)).labels == labels


def test_normalize_labels_merges_spellings():
    spellings = [" Très bien", "très  bien ", "TRE\u0300S\u00a0BIEN", "ｔrès bien\u200b"]
    assert normalize_labels(create_examples(spellings)).classes == ("Très bien",)
    assert normalize_labels(create_examples(spellings), known=["très Bien"]).classes == ("très Bien",)


def test_normalize_labels_applies_label_map():
    label_map = parse_label_map(["1, 2=negative", "3=", "Good=POSITIVE", ">=4=positive"])
    mapped = normalize_labels(create_examples(["1", "3", None, "2", "good", ">=4", "other"]), ["positive"], label_map)
    assert mapped.labels == ("negative", None, "negative", "positive", "positive", "other")
    assert "text 1" not in mapped.texts


def test_normalize_labels_swaps_labels():
    assert normalize_labels(create_examples("ab"), label_map=parse_label_map(["a=b", "b=a"])).labels == ("b", "a")


@pytest.mark.parametrize("entries", [["1"], ["=a"], ["1,,2=a"], ["1=nan"], ["1=a", "1=b"], ["A=x", "a="]])
def test_parse_label_map_rejects_invalid_entries(entries):
    with pytest.raises(InputError, match="label map"):
        parse_label_map(entries)


@pytest.mark.parametrize(
    "labels",
    [
        [],
        ["1", "007", "2.1", "2.10", "NA"],
        list("abcdefghijklmno"),
        ["a"] * 200 + ["b"] * 5 + ["c"],
        [str(row // 2) for row in range(300)],
    ],
)
def test_validate_labels_accepts_small_classes(labels):
    assert validate_labels(create_examples(labels), "a.csv") is None


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([f"T-{row}" for row in range(8)] + [None] * 50, "8 examples have 8 different labels"),
        ([f"this is the text {letter}" for letter in "abcdefgh"], "8 different labels"),
        (list("abcdefghijklmnopqrstuvwxyza"), "26 different labels"),
        ([str(row // 2) for row in range(2 * MAX_LABELS + 2)], "a task may have 10,000"),
        (["a" * (MAX_LABEL_LENGTH + 1)], "over 1,000 characters"),
    ],
)
def test_validate_labels_rejects_wrong_column(labels, message):
    with pytest.raises(InputError, match=rf"a\.csv[:,] .*{message}.*--label-column"):
        validate_labels(create_examples(labels), "a.csv")


@given(st.lists(st.none() | st.text("aAßéÉ1 \u0301", min_size=1, max_size=3).filter(str.strip)))
def test_normalize_labels_leaves_one_spelling(labels):
    normalized = normalize_labels(create_examples(labels))
    assert [label and get_label_key(label) for label in normalized.labels] == [
        label and get_label_key(label) for label in labels
    ]
    assert len(set(map(get_label_key, normalized.classes))) == len(normalized.classes)
    assert normalize_labels(normalized) == normalized
