"""The sampling of a teacher's training examples."""

import numpy as np
import pytest

from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, Source
from ontolore.errors import InputError
from ontolore.learners.teacher.sampling import MAX_SOURCE_EXAMPLES, sample_training_examples

LABELS = ("a", "b", "c")


def build_examples(prefix, **label_counts):
    labels = tuple(label for label, count in label_counts.items() for _ in range(count))
    return Examples(tuple(f"{prefix} {row}" for row in range(len(labels))), labels)


def build_source(name, pairing=None, *, lexicon=False, **label_counts):
    pairing = pairing or {label: label for label in label_counts}
    return Source(name, build_examples(name, **label_counts), None, pairing, 1.0, lexicon)


def draw_sample(examples, grant, token_budget=10**7):
    return sample_training_examples(examples, grant, token_budget=token_budget, max_training_tokens=100)


def test_sample_contains_only_labelled_and_paired_examples():
    sources = (build_source("past", {"x": "c"}, x=1, y=1), build_source("words", lexicon=True, a=1, b=1))
    sample = draw_sample(Examples(("mine", "unlabelled"), ("a", None)), Grant("t", LABELS, sources))
    assert dict(zip(sample.texts, sample.targets, strict=True)) == {"mine": 0, "past 0": 2}


@pytest.mark.parametrize("examples", [Examples(), build_examples("own", a=5)])
def test_sample_requires_two_labels(examples):
    grant = Grant("tickets", LABELS, (build_source("words", lexicon=True, a=1, b=1),))
    with pytest.raises(InputError, match=r"^tickets: .*two labels"):
        draw_sample(examples, grant)


def test_sample_keeps_rare_classes_and_target_in_any_source_order():
    examples = build_examples("own", a=40, b=40)
    sources = (build_source("one", a=15_000, c=3), build_source("two", b=15_000))
    sample = draw_sample(examples, Grant("t", LABELS, sources))
    assert MAX_SOURCE_EXAMPLES - 3 <= len(sample.texts) - len(examples) <= MAX_SOURCE_EXAMPLES
    assert set(examples.texts) <= set(sample.texts)
    assert (sample.targets == 2).sum() == 3
    assert draw_sample(examples, Grant("t", LABELS, sources[::-1])).texts == sample.texts


def test_sample_offsets_recover_class_counts():
    sample = draw_sample(build_examples("own", a=18_000, b=1_900, c=100), Grant("t", LABELS), token_budget=15_000)
    class_counts = np.bincount(sample.targets)
    assert class_counts[0] < 9_000
    assert class_counts[2] == 100
    inverse_rates = np.exp(-sample.offsets[np.arange(len(sample.texts)), sample.targets])
    np.testing.assert_allclose(np.bincount(sample.targets, inverse_rates), [18_000, 1_900, 100], rtol=0.05)


def test_sample_prefers_difficult_examples():
    words = {"a": ["good", "good", "good", "hm"], "b": ["bad", "bad", "bad", "hm"]}
    rows = [(f"{words[label][row % 4]} {row}", label) for row, label in enumerate("a" * 1_000 + "b" * 1_000)]
    sample = draw_sample(Examples(*zip(*rows, strict=True)), Grant("t", ("a", "b")), token_budget=2_000)
    difficult_count = sum(text.startswith("hm") for text in sample.texts)
    assert len(sample.texts) < 1_100
    assert difficult_count > 450  # of 500
