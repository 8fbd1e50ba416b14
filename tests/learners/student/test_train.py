"""The default learner, on synthetic texts."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, SoftLabels, Source, Vote
from ontolore.errors import InputError
from ontolore.learners.metrics import compute_calibration_error
from ontolore.learners.student import design_matrix, term_priors
from ontolore.learners.student.train import train_student

WORDS_BY_LABEL = {
    "bad": ["awful", "broke", "useless", "flimsy", "refund", "leaks"],
    "good": ["great", "sturdy", "love", "perfect", "handy", "superb"],
    "fair": ["okay", "average", "middling"],
}
NEUTRAL_WORDS = ["the", "it", "this", "was", "box", "arrived", "and", "my", "kettle", "lamp", "after", "week"]
LABELS = ("bad", "good")


def make_reviews(seed=0, noise=0.0, **sizes):
    """Return texts of four neutral and two indicative words. A fraction `noise` of the latter is from any label."""
    rng = random.Random(seed)
    labels = [label for label, size in sizes.items() for _ in range(size)]

    def make_text(label):
        words = [
            rng.choice(WORDS_BY_LABEL[rng.choice(list(sizes)) if rng.random() < noise else label]) for _ in range(2)
        ]
        return " ".join(rng.sample(words + rng.sample(NEUTRAL_WORDS, 4), 6))

    return Examples(tuple(map(make_text, labels)), tuple(labels))


def make_examples(**texts_by_label):
    pairs = [(text, label) for label, texts in texts_by_label.items() for text in texts]
    return Examples(*zip(*pairs, strict=True))


def make_source(source_examples, pairing=None, **options):
    return Source(
        "past",
        source_examples,
        Counts.from_examples(source_examples),
        pairing or {label: label for label in source_examples.classes},
        0.5,
        **options,
    )


def train_on_sources(examples, *sources, labels=LABELS, counts=None, **grant_fields):
    return train_student(examples, Grant("target", labels, sources, **grant_fields), counts=counts)


def predict_most_probable(result, *texts):
    return [result.model.classes[index] for index in result.model.score(texts)[0].argmax(axis=1)]


def measure_accuracy(result, examples):
    return np.mean(np.equal(predict_most_probable(result, *examples.texts), examples.labels))


def has_evidence(result, text):
    return result.model.score([text])[1][0]


TWO_EXAMPLES = make_examples(bad=("it was dull",), good=("it was bright",))
SOURCE_EXAMPLES = make_reviews(1, bad=60, good=60)


def test_train_student_predicts_imbalanced_classes():
    examples = make_reviews(good=200, bad=5, fair=1)
    assert (
        tuple(predict_most_probable(train_on_sources(examples, labels=examples.classes), *examples.texts))
        == examples.labels
    )


def test_train_student_fits_texts_without_shared_terms():
    examples = Examples(tuple(f"word{number}" for number in range(80)), LABELS * 40)
    assert tuple(predict_most_probable(train_on_sources(examples), *examples.texts)) == examples.labels


def test_train_student_fits_mutually_misleading_examples():
    examples = Examples(tuple(f"thing{number // 2} is word{number}" for number in range(200)), LABELS * 100)
    assert tuple(predict_most_probable(train_on_sources(examples), *examples.texts)) == examples.labels


def test_train_student_fits_hundred_labels():
    examples = make_examples(
        **{f"l{index:02}": (f"ask topic{index}", f"about topic{index}", f"topic{index} help") for index in range(100)}
    )
    assert predict_most_probable(train_on_sources(examples, labels=examples.classes), "is topic7 open", "topic93") == [
        "l07",
        "l93",
    ]


@pytest.mark.parametrize(
    "examples", [Examples(), Examples(("hm",), (None,)), make_examples(good=("nice",)), TWO_EXAMPLES]
)
def test_train_student_uses_sources_for_missing_labels(examples):
    result = train_on_sources(examples, make_source(SOURCE_EXAMPLES))
    assert predict_most_probable(result, "flimsy lamp", "sturdy lamp") == ["bad", "good"]
    assert result.score is result.score_alone is None


def test_train_student_accepts_texts_without_terms():
    assert not has_evidence(train_on_sources(make_examples(bad=("...", "-"), good=(",", ""))), "anything")


def test_train_student_rejects_labels_outside_grant():
    with pytest.raises(InputError, match="'fair'"):
        train_on_sources(make_reviews(fair=2, good=2))
    with pytest.raises(InputError, match="no labels"):
        train_on_sources(Examples(), labels=())


def test_train_student_reports_gain_from_sources():
    examples = make_reviews(0, 0.2, bad=7, good=7)
    with_source = train_on_sources(examples, make_source(SOURCE_EXAMPLES))
    without_source = train_on_sources(examples)
    assert with_source.score > with_source.score_alone == without_source.score == without_source.score_alone


def test_train_student_score_excludes_duplicates_in_source():
    examples = Examples(tuple(f"word{number}" for number in range(80)), LABELS * 40)
    assert train_on_sources(examples, make_source(examples)).score < 0.65


def test_train_student_keeps_third_class_with_binary_source():
    examples = make_reviews(bad=6, fair=6, good=6)
    result = train_on_sources(examples, make_source(make_reviews(1, bad=500, good=500)), labels=examples.classes)
    test_examples = make_reviews(2, bad=20, fair=20, good=20)
    assert measure_accuracy(result, test_examples) > 0.9


def test_train_student_applies_many_to_one_pairing():
    stars = make_examples(one=("awful",), two=("poor",), three=("secret",), five=("great",))
    result = train_on_sources(TWO_EXAMPLES, make_source(stars, {"one": "bad", "two": "bad", "five": "good"}))
    assert predict_most_probable(result, "awful", "poor", "great") == ["bad", "bad", "good"]
    assert not has_evidence(result, "secret")


def test_train_student_resists_inverted_source():
    examples = make_reviews(0, 0.3, bad=60, good=60)
    test_examples = make_reviews(2, 0.3, bad=300, good=300)
    inverted_source = make_source(make_reviews(1, 0.3, bad=900, good=900), {"bad": "good", "good": "bad"})
    accuracy_alone = measure_accuracy(train_on_sources(examples), test_examples)
    accuracy_with_source = measure_accuracy(train_on_sources(examples, inverted_source), test_examples)
    assert accuracy_with_source > accuracy_alone - 0.02 > 0.7


def test_train_student_is_calibrated():
    model = train_on_sources(make_reviews(0, 0.4, bad=400, good=1600)).model
    test_examples = make_reviews(1, 0.4, bad=2000, good=8000)
    assert (
        compute_calibration_error(
            [LABELS.index(label) for label in test_examples.labels], model.score(test_examples.texts)[0]
        )
        < 0.03
    )


def test_train_student_reads_end_of_long_text():
    padding = "the box arrived after this week " * 850
    assert predict_most_probable(train_on_sources(SOURCE_EXAMPLES), padding + "awful", padding + "great") == [
        "bad",
        "good",
    ]


@settings(max_examples=10)
@given(st.randoms(use_true_random=True))
def test_train_student_ignores_order_and_thread(rng):
    def shuffle_examples(examples):
        return examples.take(rng.sample(range(len(examples)), len(examples)))

    examples = make_reviews(0, 0.3, bad=9, good=14).take([*range(23), 3, 3, 20])
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(design_matrix, "MAX_SOURCE_EXAMPLES", 50)
        first, second = pool.map(
            train_on_sources,
            [examples, shuffle_examples(examples)],
            [make_source(SOURCE_EXAMPLES), make_source(shuffle_examples(SOURCE_EXAMPLES))],
        )
    assert (first.model.to_bytes(), first.score) == (second.model.to_bytes(), second.score)


def test_train_student_caps_only_large_sources(monkeypatch):
    monkeypatch.setattr(design_matrix, "MAX_SOURCE_EXAMPLES", 30)
    large, small, lexicon = (
        Examples(tuple(f"{name}{number}" for number in range(size)), LABELS * (size // 2))
        for name, size in [("large", 200), ("small", 10), ("term", 40)]
    )
    model = train_on_sources(
        TWO_EXAMPLES, make_source(large), make_source(small), make_source(lexicon, lexicon=True)
    ).model
    assert [model.score(source_examples.texts)[1].sum() for source_examples in (large, small, lexicon)] == [20, 10, 40]


@pytest.mark.parametrize("grant_fields", [{"general": {"shoddy": "bad"}}, {"votes": (Vote("shoddy", "bad", 5, 0),)}])
def test_train_student_uses_votes_beyond_example_limit(monkeypatch, grant_fields):
    monkeypatch.setattr(term_priors, "MAX_SOURCE_EXAMPLES", 30)
    [(_, (for_bad, for_good))] = train_on_sources(
        TWO_EXAMPLES, make_source(SOURCE_EXAMPLES), **grant_fields
    ).model.compute_contributions("shoddy")
    assert for_bad > for_good
    assert not has_evidence(
        train_on_sources(TWO_EXAMPLES, make_source(SOURCE_EXAMPLES), blocked=frozenset({"shoddy"}), **grant_fields),
        "shoddy",
    )


def test_train_student_discounts_domain_dependent_term():
    source = make_source(SOURCE_EXAMPLES)
    default_model = train_on_sources(TWO_EXAMPLES, source).model
    discounted_model = train_on_sources(TWO_EXAMPLES, source, domain_dependent=frozenset({"leaks"})).model
    assert 0.5 < discounted_model.score(["leaks"])[0][0, 0] < default_model.score(["leaks"])[0][0, 0]


BRAND_EXAMPLES = make_examples(bad=("acme broke", "awful acme", "awful"), good=("great lamp", "love it", "great"))
GRANT_FIELDS_BY_CHANNEL = {
    "texts": {"sources": (make_source(BRAND_EXAMPLES),)},
    "counts": {"sources": (replace(make_source(BRAND_EXAMPLES), examples=Examples()),)},
    "lexicon": {"sources": (make_source(BRAND_EXAMPLES, lexicon=True),)},
    "teacher": {"soft_labels": SoftLabels(BRAND_EXAMPLES.texts, np.float32([[0.9, 0.1]] * 3 + [[0.1, 0.9]] * 3))},
}


@pytest.mark.parametrize("channel", GRANT_FIELDS_BY_CHANNEL)
@pytest.mark.parametrize("examples", [TWO_EXAMPLES, Examples()], ids=["target with texts", "compacted target"])
def test_train_student_transfers_only_unblocked_terms(channel, examples):
    grant = Grant("target", LABELS, **GRANT_FIELDS_BY_CHANNEL[channel])
    unblocked = train_student(examples, grant, counts=Counts.from_examples(TWO_EXAMPLES))
    blocked = train_student(
        examples, replace(grant, blocked=frozenset({"acme"})), counts=Counts.from_examples(TWO_EXAMPLES)
    )
    assert (
        predict_most_probable(unblocked, "acme broke", "great")
        == predict_most_probable(blocked, "awful", "great")
        == ["bad", "good"]
    )
    assert [term for term, _ in blocked.model.compute_contributions("awful acme broke") if "acme" in term] == []


def test_train_student_uses_blocked_term_in_target():
    examples = make_examples(bad=("dull",), good=("acme",))
    assert predict_most_probable(
        train_on_sources(examples, make_source(BRAND_EXAMPLES), blocked=frozenset({"acme"})), "acme"
    ) == ["good"]


@pytest.mark.parametrize("term", ["loud", "awful", "awful flimsy"])
def test_train_student_applies_stated_term(term):
    examples = make_reviews(bad=200, good=20)
    assert predict_most_probable(train_on_sources(examples), f"it was {term}") == ["bad"]
    assert predict_most_probable(train_on_sources(examples, stated={term: "good"}), f"it was {term}", "it broke") == [
        "good",
        "bad",
    ]


def test_train_student_uses_counts_of_dropped_texts():
    result = train_on_sources(SOURCE_EXAMPLES.take([0]), counts=Counts.from_examples(SOURCE_EXAMPLES))
    assert predict_most_probable(result, "flimsy lamp", "sturdy lamp") == ["bad", "good"]
    assert result.score is None


def test_train_student_learns_degrees_from_soft_labels():
    soft_labels = SoftLabels(("superb", "decent", "leaks"), np.float32([[0.01, 0.99], [0.3, 0.7], [0.99, 0.01]]))
    superb, decent, leaks = train_on_sources(TWO_EXAMPLES, soft_labels=soft_labels).model.score(soft_labels.texts)[0][
        :, 1
    ]
    assert superb > decent > 0.5 > leaks


def test_train_student_score_excludes_memorised_soft_labels():
    examples = Examples(tuple(f"word{number}" for number in range(80)), LABELS * 40)
    assert (
        train_on_sources(examples, soft_labels=SoftLabels(examples.texts, np.float32([[1, 0], [0, 1]] * 40))).score
        < 0.65
    )
