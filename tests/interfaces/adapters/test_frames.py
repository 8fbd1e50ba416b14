"""Data frames and datasets as input."""

import pandas as pd
import polars as pl
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Features, Value

from ontolore.corpus.examples import Examples
from ontolore.corpus.frames import infer_label_type, to_examples, to_texts
from ontolore.corpus.reading import read_tasks
from ontolore.errors import InputError

ROWS = {"text": ["works well", "broke at once", None, "came today"], "label": ["pos", "neg", "neg", None]}
EXPECTED_EXAMPLES = Examples(("works well", "broke at once", "came today"), ("pos", "neg", None))
FEATURES = Features({"text": Value("string"), "label": ClassLabel(names=["neg", "pos", "unused"])})
CLASS_LABEL_DATASET = Dataset.from_dict(ROWS | {"label": [1, 0, 0, -1]}, FEATURES)
FRAMES = {
    "pandas, repeated index": pd.DataFrame(ROWS, index=[7, 7, 3, 0]),
    "pandas, two-level index": pd.DataFrame(ROWS, index=pd.MultiIndex.from_product([["b", "a"], [1, 0]])),
    "pandas, categorical": pd.DataFrame(ROWS).astype("category"),
    "pandas, Arrow types": pd.DataFrame(ROWS).convert_dtypes(dtype_backend="pyarrow"),
    "pandas, odd columns": pd.DataFrame(ROWS | {0: 1, "column_names": 2, "features": 3, "collect": 4}),
    "polars, categorical": pl.DataFrame(ROWS, schema_overrides={"label": pl.Categorical}),
    "polars, enum": pl.DataFrame(ROWS, schema_overrides={"label": pl.Enum(["neg", "pos"])}),
    "dataset": Dataset.from_dict(ROWS),
    "dataset, class labels": CLASS_LABEL_DATASET,
    "dataset, reordered": CLASS_LABEL_DATASET.select([3, 2, 1, 0]).select([3, 2, 1, 0]),
    **{f"dataset as {kind}": CLASS_LABEL_DATASET.with_format(kind) for kind in ("numpy", "pandas", "arrow", "polars")},
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_to_examples_reads_every_frame_type(frame):
    assert to_examples(frame) == (EXPECTED_EXAMPLES, 1)
    assert to_texts(frame) == to_texts(frame["text"]) == ["works well", "broke at once", "", "came today"]
    assert (read_tasks(frame, task="t")[0].examples, infer_label_type(frame)) == (EXPECTED_EXAMPLES, "text")


def test_lore_uses_class_label_names_of_dataset(lore):
    lore.learn("kettles", CLASS_LABEL_DATASET["text"], CLASS_LABEL_DATASET["label"])
    assert lore.predict("kettles", CLASS_LABEL_DATASET).labels[:2] == ["pos", "neg"]
    assert (
        lore.evaluate("kettles", CLASS_LABEL_DATASET).accuracy,
        lore.evaluate("kettles", CLASS_LABEL_DATASET).examples,
    ) == (1, 2)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, Dataset.from_dict])
def test_to_examples_keeps_integer_labels(frame):
    integer_frame = frame(ROWS | {"label": [1, -1, 0, None]})
    assert to_examples(integer_frame)[0].labels == ("1", "-1", None)
    assert infer_label_type(integer_frame) == read_tasks(integer_frame, task="t")[0].label_type == "integer"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            DatasetDict(train=CLASS_LABEL_DATASET, test=CLASS_LABEL_DATASET),
            r"splits train, test. Give one, as in data\['train'\]",
        ),
        (CLASS_LABEL_DATASET.to_iterable_dataset(), "streamed"),
        (CLASS_LABEL_DATASET.to_iterable_dataset()["text"], "streamed"),
        (Dataset.from_dict({"text": [["a"]], "label": [0]}), "type list"),
    ],
)
def test_learn_rejects_unsupported_dataset(lore, data, message):
    with pytest.raises(InputError, match=message):
        lore.learn("kettles", data)
    with pytest.raises(InputError, match=message):
        lore.learn_from(data, task="kettles")
