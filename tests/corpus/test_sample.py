import re
from importlib.resources import files

import pytest

from ontolore.corpus.reading import read_tasks

SAMPLE = files("ontolore.corpus") / "sample"


def read_sample(split):
    return {task.name: task.examples for path in (SAMPLE / split).iterdir() for task in read_tasks(path)}


def test_sample_is_balanced_and_distinct():
    tasks = [*read_sample("train").values(), *read_sample("test").values()]
    texts = [text for examples in tasks for text in examples.texts]
    assert len(set(texts)) == len(texts) == 418
    for examples in tasks:
        assert examples.labels.count("positive") == examples.labels.count("negative") == len(examples) / 2


@pytest.mark.parametrize(
    ("word", "positive_in", "negative_in"),
    [
        ("loud", "alarm_clocks", "kettles"),
        ("quiet", "kettles", "alarm_clocks"),
        ("heavy", "alarm_clocks", "backpacks"),
        ("bright", "backpacks", "alarm_clocks"),
        ("unpredictable", "films", "kettles"),
    ],
)
def test_sample_has_domain_dependent_words(word, positive_in, negative_in):
    tasks = read_sample("train")
    for examples, expected_label in ((tasks[positive_in], "positive"), (tasks[negative_in], "negative")):
        rows = [row for row, text in enumerate(examples.texts) if re.search(rf"\b{word}\b", text.lower())]
        assert len(rows) >= 8
        assert examples.take(rows).classes == (expected_label,)
