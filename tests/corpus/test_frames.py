from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus.examples import Examples
from ontolore.corpus.frames import infer_label_type, to_examples, to_texts
from ontolore.errors import InputError
from ontolore.limits import MAX_TEXT_LENGTH

COLUMN_FACTORIES = {
    "list": list,
    "tuple": tuple,
    "numpy": lambda values: np.array(values, dtype=object),
    "pandas": lambda values: pd.Series(values, index=range(len(values), 0, -1)),
    "nullable": lambda values: pd.Series(values).convert_dtypes(),
    "categorical": pd.Categorical,
    "polars": pl.Series,
    "arrow": lambda values: pa.chunked_array([values]),
    "arrow scalars": lambda values: list(pa.array(values)),
}
FRAME_FACTORIES = [pd.DataFrame, pl.DataFrame, pa.table]


@pytest.mark.parametrize("column", [*COLUMN_FACTORIES.values(), iter], ids=[*COLUMN_FACTORIES, "iterator"])
def test_to_texts_accepts_any_column(column):
    assert to_texts(column(["good", "", "  ", None, "None", ":)"])) == ["good", "", "", "", "None", ":)"]


def test_to_texts_treats_string_as_one_text():
    assert to_texts("good") == to_texts(np.str_("good")) == ["good"]
    assert to_texts([]) == []
    assert to_examples("good", "yes") == (Examples(("good",), ("yes",)), 0)


@pytest.mark.parametrize("column", COLUMN_FACTORIES.values(), ids=COLUMN_FACTORIES)
def test_to_examples_accepts_integers_with_missing_values(column):
    labels = column([1, None, -1, 0])
    assert to_examples(["a", "b", "c", None], labels) == (Examples(("a", "b", "c"), ("1", None, "-1")), 1)
    assert infer_label_type(labels) == "integer"


@pytest.mark.parametrize("labels", [["1", "0"], [True, False], [np.True_], [1, 2.5], [1, "a"], [None], [], None])
def test_infer_label_type_rejects_non_integers(labels):
    assert infer_label_type(labels) != "integer"


def test_to_examples_converts_numpy_scalars():
    examples, _ = to_examples(list("abcd"), [np.int8(3), np.float32(2.1), np.True_, np.str_("x")])
    assert examples.labels == ("3", "2.1", "True", "x")
    assert set(map(type, examples.labels)) == {str}


@pytest.mark.parametrize(
    "missing_value", [None, float("nan"), np.float32("nan"), pd.NA, pd.NaT, "", " ", "nan", "NaN", "<NA>"]
)
def test_to_examples_treats_missing_label_as_none(missing_value):
    assert to_examples(["a", "b"], [missing_value, "NA"])[0].labels == (None, "NA")


@pytest.mark.parametrize("frame", FRAME_FACTORIES)
def test_to_examples_finds_frame_columns(frame):
    reviews = frame({"id": [7, 8], "Sentiment": [1, 0], "Review": ["good", "bad"]})
    expected = (Examples(("good", "bad"), ("1", "0")), 0)
    assert to_texts(reviews) == ["good", "bad"]
    assert to_examples(reviews) == to_examples(frame({"x": ["good", "bad"]}), frame({"y": [1, 0]})) == expected
    assert infer_label_type(reviews) == "integer"
    assert to_examples(frame({"text": ["good"]}))[0].labels == (None,)
    with pytest.raises(InputError, match="no label column among text, queue"):
        to_examples(frame({"text": ["a"], "queue": ["b"]}))
    with pytest.raises(InputError, match="Pass one column"):
        to_examples(["a", "b", "c"], reviews)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"text": "a"}, "type dict"),
        ({"a", "b"}, "type set"),
        (b"good", "type bytes"),
        (None, "type NoneType"),
        (Path("a.csv"), "Path"),
        (["a", b"b"], "item 1 is of type bytes"),
        ([["a", "b"]], "item 0 is of type list"),
        (np.array([["a"], ["b"]]), "item 0 is of type list"),
        (pl.LazyFrame({"text": ["a"]}), "collect"),
    ],
)
def test_to_texts_rejects_invalid_types(values, message):
    with pytest.raises(InputError, match=message):
        to_texts(values)


def test_to_examples_rejects_length_mismatch():
    with pytest.raises(InputError, match="2 texts but 1 labels"):
        to_examples(["a", "b"], "ab")


def test_to_texts_limits_length():
    with pytest.raises(InputError, match="the limit is 10,000,000"):
        to_texts(["a" * (MAX_TEXT_LENGTH + 1)])


@given(st.lists(st.text(st.sampled_from(list("aé \r\n\0\ud83d\ude00👍")))))
def test_to_texts_is_encodable_and_idempotent(values):
    texts = to_texts(values)
    assert [text.encode().decode() for text in texts] == to_texts(texts) == to_texts(f"{value}\r\n" for value in values)
    assert len(texts) == len(values)
