"""The Naive Bayes learners, checked against scikit-learn, closed-form results and a numerical gradient."""

from unittest.mock import Mock, call

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, Source
from ontolore.corpus.reading import read_tasks
from ontolore.learners.bayes import lsc, paper_features
from ontolore.learners.bayes.count_table import CountTable
from ontolore.learners.bayes.counting import CountProblem
from ontolore.learners.metrics import compute_class_scores
from ontolore.learners.registry import LEARNERS
from ontolore.learners.spec import learner_spec


def make_examples(**texts_by_label):
    pairs = [(text, label) for label, texts in texts_by_label.items() for text in texts]
    return Examples(*zip(*pairs, strict=True))


def train_model(learner, target, *source_examples, labels=("NEG", "POS")):
    pairing = {label: label for label in labels}
    sources = tuple(
        Source(str(index), examples, Counts.from_examples(examples), pairing, 1.0)
        for index, examples in enumerate(source_examples)
    )
    return LEARNERS[learner](target, Grant("target", labels, sources)).model


def compute_odds(model, text):
    scores = model.score([text])[0][0]
    return scores[1] / scores[0]


def make_table(*rows, document_counts=(1, 1)):
    counts = np.array(rows, float)
    term_indices = np.flatnonzero(counts.any(axis=1))
    return CountTable(term_indices, counts[term_indices], np.array(document_counts, float), len(counts))


def test_extract_features_scopes_negation_and_keeps_alphabetic_tokens():
    text = "It does n't work well ; no refund ! great. A1 très"
    assert paper_features.extract_features(text) == ["it", "does", "not work", "not well", "not refund", "très"]


def test_stop_words_remove_negated_forms_but_not_negation():
    model = train_model(
        learner_spec("nb-t", features="paper", stop_words=["The", "not"]),
        make_examples(NEG=["not the good"], POS=["the good"]),
    )
    assert [term for term, _ in model.compute_contributions("the good , not the good")] == ["good", "not good"]


TEXTS = st.lists(
    st.lists(st.sampled_from(["good", "bad", "tea", "hot", "not", ","]), max_size=5).map(
        lambda words: " ".join(["cup", *words])
    ),
    min_size=1,
    max_size=3,
)
TASKS = st.builds(make_examples, a=TEXTS, b=TEXTS, c=TEXTS)


@pytest.mark.parametrize(("learner", "used_tasks"), [("nb-t", [0]), ("nb-s", [1, 2]), ("nb-st", [0, 1, 2])])
@given(
    tasks=st.tuples(TASKS, TASKS, TASKS),
    texts=TEXTS,
    smoothing=st.sampled_from([0.1, 1]),
    features=st.sampled_from(["paper", "words"]),
)
def test_naive_bayes_matches_sklearn(learner, used_tasks, tasks, texts, smoothing, features):
    vectorizer = (
        CountVectorizer(analyzer=paper_features.extract_features)
        if features == "paper"
        else CountVectorizer(binary=True)
    )
    labels = [label for index in used_tasks for label in tasks[index].labels]
    prior = np.array([labels.count(label) + 0.5 for label in "abc"])
    sklearn_model = MultinomialNB(alpha=smoothing, class_prior=prior / prior.sum())
    sklearn_model.fit(vectorizer.fit_transform([text for index in used_tasks for text in tasks[index].texts]), labels)
    model = train_model(f"{learner}:features={features},smoothing={smoothing}", *tasks, labels=("a", "b", "c"))
    assert model.score(texts)[0] == pytest.approx(
        sklearn_model.predict_proba(vectorizer.transform(texts)), abs=1e-5 if features == "paper" else 3e-3
    )


def test_naive_bayes_empty_class_loses_on_rare_terms():
    model = train_model(
        "nb-t:features=paper", make_examples(a=["cup " * 500 + "rare"], b=["mug " * 500]), labels=("a", "b", "c")
    )
    assert model.score(["rare " * 9])[0].argmax() == 0


def test_lnb_applies_cases_in_order():
    target = make_examples(NEG=["good good good loud tea"], POS=["hot hot hot tea", "tea"])
    agreeing = make_examples(NEG=["hot tea tea"], POS=["good good good"])
    dissenting = make_examples(NEG=["good good good"], POS=["cup cup cup"])
    model = train_model("lnb:features=paper,smoothing=1", target, agreeing, agreeing, dissenting)
    prior = 2.5 / 1.5
    # Both classes have equally many words in every table, so the totals cancel.
    assert compute_odds(model, "") == pytest.approx(prior)
    assert compute_odds(model, "good") == pytest.approx(prior * (1 + 2 / 3 * 6) / (1 + 1 / 3 * 3))  # two votes to one
    assert compute_odds(model, "hot") == pytest.approx(prior * (1 + 0) / (1 + 2))  # two votes at a ratio of just 2
    assert compute_odds(model, "loud") == pytest.approx(
        prior * (1 + 0) / (1 + 1)
    )  # the target's ratio is under 3: all tasks
    outvoted = train_model("lnb:features=paper,smoothing=1", target, agreeing, dissenting, dissenting)
    assert compute_odds(outvoted, "hot") == pytest.approx(
        prior * (1 + 3) / (1 + 0)
    )  # one vote of three: the target alone


def test_lnb_resolves_tie_to_positive_class():
    assert train_model("lnb", make_examples(NEG=["bad"], POS=["good"])).score(["hm"])[0].argmax() == 1


@pytest.mark.parametrize("learner", ["lnb", "lsc"])
def test_one_against_the_rest_matches_binary_models(learner):
    texts = {"a": ["red cup", "red hot"], "b": ["blue cup"], "c": ["green tea", "hot tea"]}
    spec = f"{learner}:features=paper"
    class_odds = []
    for label, positive_texts in texts.items():
        negative_texts = [text for other_label in texts if other_label != label for text in texts[other_label]]
        examples = make_examples(POS=positive_texts, NEG=negative_texts)
        class_odds.append(compute_odds(train_model(spec, examples, examples), "hot red cup"))
    model = train_model(spec, make_examples(**texts), make_examples(**texts), labels=("a", "b", "c"))
    assert model.score(["hot red cup"])[0][0] == pytest.approx(np.array(class_odds) / sum(class_odds), rel=1e-4)


@pytest.mark.parametrize("positive", [0, 1])
def test_run_sgd_epoch_matches_numerical_gradient(positive):
    rng = np.random.default_rng(0)
    initial_counts = rng.uniform(1, 5, (4, 2))
    anchors = rng.uniform(1, 5, (4, 2))
    penalty_weights = np.array([0.1, 0, 0.2, 0.1])
    text = csr_array(np.array([[2.0, 1, 3, 0]]))
    y_true = np.array([positive])
    step = 1e-6

    def compute_objective(counts):
        return (
            lsc.compute_log_loss(counts, text, y_true, 0.3, 0.1)
            + (penalty_weights[:, None] * (counts - anchors) ** 2).sum() / 2
        )

    perturbations = 1e-6 * np.eye(8).reshape(8, 4, 2)
    gradient = np.reshape(
        [
            (compute_objective(initial_counts + perturbation) - compute_objective(initial_counts - perturbation)) / 2e-6
            for perturbation in perturbations
        ],
        (4, 2),
    )
    counts = initial_counts.copy()
    lsc.run_sgd_epoch(
        counts,
        np.array([0, 3]),
        np.arange(3),
        text.data,
        y_true,
        np.array([0]),
        penalty_weights,
        anchors,
        0.3,
        0.1,
        step,
    )
    assert (initial_counts - counts)[:3] / step == pytest.approx(gradient[:3], abs=1e-6)
    assert (counts[3] == initial_counts[3]).all()


def test_compute_penalties_anchors_to_target_and_votes():
    # The four terms: decisive in the target; six votes to two; both; neither.
    target = make_table([0, 9], [1, 1], [9, 0], [1, 1])
    sources = [make_table([0, 0], [1, 3], [3, 1], [0, 0])] * 6 + [make_table([0, 0], [2, 1], [0, 0], [1, 2])] * 2
    penalty_weights, anchors = lsc.compute_penalties(CountProblem(target, sources, 0.1, 0, None, None))
    assert penalty_weights.tolist() == [0.1, 0.1, 0.2, 0]
    assert anchors[:3].tolist() == [[0, 9], [11 * 2 / 8, 21 * 6 / 8], [(9 + 27) / 2, 0]]


def test_lsc_prefers_target_to_larger_source():
    target = make_examples(NEG=["loud fan"] * 3, POS=["quiet fan"] * 3)
    source = make_examples(NEG=["quiet"] * 9, POS=["loud"] * 9)
    assert (
        compute_odds(train_model("lsc", target, source), "loud")
        < 1
        < compute_odds(train_model("nb-st", target, source), "loud")
    )


def test_count_features_caches_source(monkeypatch):
    extract_features = Mock(wraps=paper_features.extract_features)
    monkeypatch.setattr(paper_features, "extract_features", extract_features)
    for word in ("pot", "mug"):
        train_model(
            "lnb:features=paper",
            make_examples(NEG=[f"bad {word}"], POS=["good"]),
            make_examples(NEG=["a dull source"], POS=["fine"]),
        )
    assert extract_features.call_args_list.count(call("a dull source")) == 1


def test_learners_reproduce_published_amazon20_scores(shared_data):
    data_directory = shared_data / "amazon20"
    pairing = {"NEG": "NEG", "POS": "POS"}
    stop_words = (data_directory / "stopwords.txt").read_text().split()
    train_examples = {path.stem: read_tasks(path)[0].examples for path in (data_directory / "train").iterdir()}
    test_examples = {path.stem: read_tasks(path)[0].examples for path in (data_directory / "test").iterdir()}
    tasks = [
        Source(name, examples, Counts.from_examples(examples), pairing, 1.0)
        for name, examples in train_examples.items()
    ]

    def compute_mean_f1(learner):
        spec = learner_spec(learner, features="paper", stop_words=stop_words)
        scores = []
        for target in tasks:
            grant = Grant(target.name, tuple(pairing), tuple(task for task in tasks if task is not target))
            model = LEARNERS[spec](target.examples, grant).model
            y_pred = model.score(test_examples[target.name].texts)[0].argmax(axis=1)
            y_true = np.equal(test_examples[target.name].labels, "POS")
            scores.append(compute_class_scores(y_true, y_pred).f1[0])
        return 100 * np.mean(scores)

    expected_scores = {"nb-t:smoothing=1": 43.35, "nb-t": 55.80, "nb-s": 55.28, "nb-st": 60.71, "lnb": 64.18}
    assert {learner: compute_mean_f1(learner) for learner in expected_scores} == pytest.approx(expected_scores, abs=0.3)
    assert compute_mean_f1("lsc") >= 60
