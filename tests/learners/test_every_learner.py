"""One battery of checks for all learners: on directly constructed grants, and then through a knowledge base."""

import subprocess
import sys
import zlib
from dataclasses import replace

import numpy as np
import pytest

from ontolore import Lore
from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, SoftLabels, Source
from ontolore.errors import InputError, StoreError
from ontolore.learners.loading import load_student
from ontolore.learners.registry import BUILT_IN_LEARNERS, LEARNERS, get_learner_definition, get_setting_names

TINY_ENCODER = "google/bert_uncased_L-2_H-128_A-2"
VECTOR_LEARNERS = [
    f"{name}:encoder={TINY_ENCODER}" for name in BUILT_IN_LEARNERS if "encoder" in get_setting_names(name)
]
TERM_LEARNERS = [
    *(name for name in BUILT_IN_LEARNERS if "encoder" not in get_setting_names(name)),
    "lnb:features=paper",
    "lsc:features=terms",
]
ALL_LEARNERS = [*TERM_LEARNERS, *VECTOR_LEARNERS]
TARGET_LEARNERS = [learner for learner in ALL_LEARNERS if get_learner_definition(learner).reads_target]
SOURCE_LEARNERS = [learner for learner in ALL_LEARNERS if get_learner_definition(learner).reads_sources]
WORDS_BY_LABEL = {
    "bad": ("terrible", "awful", "useless"),
    "good": ("wonderful", "great", "perfect"),
    "plain": ("grey", "wooden", "plastic"),
}
TEST_TEXTS = ["the clock is terrible", "the clock is wonderful", "acme made it", "", "  ", ":)"]


def parametrize_learner(learners):
    ids = [learner.replace(f":encoder={TINY_ENCODER}", "") for learner in learners]
    return pytest.mark.parametrize("learner", learners, ids=ids)


def make_reviews(*products, labels=("bad", "good")):
    rows = [
        (f"the {product} is {word}", label)
        for product in products
        for label in labels
        for word in WORDS_BY_LABEL[label]
    ]
    return Examples(*zip(*rows, strict=True))


def concatenate_examples(first, second):
    return Examples(first.texts + second.texts, first.labels + second.labels)


def make_source(examples, name="past", pairing=None, **options):
    pairing = pairing or {label: label for label in examples.classes}
    return Source(name, examples, Counts.from_examples(examples), pairing, 1.0, **options)


TARGET_EXAMPLES = make_reviews("lamp", "chair")
SOURCE_EXAMPLES = make_reviews("kettle", "phone", "radio")


def train_model(learner, examples=TARGET_EXAMPLES, sources=None, labels=("bad", "good"), counts=None, **grant_fields):
    if sources is None:
        sources = [make_source(SOURCE_EXAMPLES)]
    grant = Grant("shop", labels, tuple(sources), **grant_fields)
    return LEARNERS[learner](examples, grant, counts=counts or Counts.from_examples(examples), seed=0).model


def predict_most_probable(model, texts):
    scores, _ = model.score(texts)
    return [model.classes[index] for index in scores.argmax(axis=1)]


def score_test_texts(model):
    scores, _ = model.score(TEST_TEXTS)
    return scores.tolist()


def run_python(program, *arguments):
    command = [sys.executable, "-P", "-c", program, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module", autouse=True)
def reduce_step_count():
    """The tasks here are tiny, so the vector learners need few steps."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("neighbours", "mtl", "ebnn"):
            patch.setattr(f"ontolore.learners.vectors.{module}._STEP_COUNT", 30)
        yield


@pytest.fixture(scope="module")
def models():
    return {learner: train_model(learner) for learner in ALL_LEARNERS}


@parametrize_learner(ALL_LEARNERS)
def test_score_returns_probabilities_and_evidence(learner, models):
    model = models[learner]
    scores, evidence = model.score(TEST_TEXTS)
    assert predict_most_probable(model, TEST_TEXTS[:2]) == ["bad", "good"]
    assert scores.sum(axis=1) == pytest.approx(np.ones(len(TEST_TEXTS)))
    assert evidence[[0, 1, 3, 4]].tolist() == [True, True, False, False]
    assert [array.shape for array in model.score([])] == [(0, 2), (0,)]
    with pytest.raises(InputError, match="Put it in a list"):
        model.score("good")


@parametrize_learner(ALL_LEARNERS)
def test_score_ignores_batch_and_line_ending(learner, models):
    model = models[learner]
    assert [model.score([text + "\r\n"])[0][0].tolist() for text in TEST_TEXTS] == score_test_texts(model)


@parametrize_learner(ALL_LEARNERS)
def test_score_reads_end_of_long_text(learner, models):
    texts = ["the box is here . " * 1_250 + f"it is {word} " * 20 for word in ("terrible", "wonderful")]
    negative_scores, positive_scores = models[learner].score(texts)[0]
    assert positive_scores[1] > negative_scores[1]


@parametrize_learner(ALL_LEARNERS)
def test_load_student_round_trips_and_detects_corruption(learner, models):
    data = models[learner].to_bytes()
    assert score_test_texts(load_student(data)) == score_test_texts(models[learner])
    for corrupt_data in (data[:-9], data[:-1] + bytes([data[-1] ^ 1])):
        with pytest.raises(StoreError, match="damaged"):
            load_student(corrupt_data)


def test_load_student_imports_no_heavy_library(models, tmp_path):
    for index, learner in enumerate(TERM_LEARNERS):
        (tmp_path / str(index)).write_bytes(models[learner].to_bytes())
    program = """
import pathlib, sys
from ontolore.learners.loading import load_student
print(len([load_student(file.read_bytes()).score(["good"]) for file in pathlib.Path(sys.argv[1]).iterdir()]))
print({"torch", "spacy", "rdflib", "pyoxigraph", "sklearn"} & {*sys.modules})"""
    assert run_python(program, tmp_path).split() == [str(len(TERM_LEARNERS)), "set()"]


@parametrize_learner(ALL_LEARNERS)
def test_learner_ignores_example_order(learner, models):
    target = TARGET_EXAMPLES.take(reversed(range(len(TARGET_EXAMPLES))))
    source = make_source(SOURCE_EXAMPLES.take(reversed(range(len(SOURCE_EXAMPLES)))))
    assert score_test_texts(train_model(learner, target, [source])) == score_test_texts(models[learner])


def test_learner_is_deterministic_across_processes(models):
    program = f"""
import runpy, zlib
module = runpy.run_path({__file__!r})
from ontolore.learners.vectors import ebnn, mtl, neighbours
ebnn._STEP_COUNT = mtl._STEP_COUNT = neighbours._STEP_COUNT = 30
print([zlib.crc32(module["train_model"](learner).to_bytes()) for learner in module["ALL_LEARNERS"]])"""
    assert run_python(program).strip() == str([zlib.crc32(models[learner].to_bytes()) for learner in ALL_LEARNERS])


@parametrize_learner(ALL_LEARNERS)
def test_learner_fits_three_classes_with_binary_source(learner):
    labels = tuple(WORDS_BY_LABEL)
    sources = [make_source(SOURCE_EXAMPLES), make_source(make_reviews("desk", labels=labels), "whole")]
    examples = make_reviews("lamp", "chair", labels=labels)
    model = train_model(learner, examples, sources, labels)
    assert predict_most_probable(model, examples.texts) == list(examples.labels)


@parametrize_learner(ALL_LEARNERS)
def test_learner_keeps_imbalanced_multilingual_classes(learner):
    texts = [
        *(f"很 好 very good {index}" for index in range(200)),
        *(f"बहुत खराब broken {index}" for index in range(5)),
        "👍 don’t know",
    ]
    labels = ("très bien",) * 200 + ("苦情",) * 5 + ("👍",)
    examples = Examples(tuple(texts), labels)
    model = train_model(learner, examples, [make_source(examples)], examples.classes)
    assert model.classes == ("très bien", "苦情", "👍")
    assert predict_most_probable(model, texts[:1]) == ["très bien"]
    majority_scores, _ = model.score(texts[:1])
    minority_scores, _ = model.score(texts[-2:])
    assert (minority_scores[[0, 1], [1, 2]] > majority_scores[0, 1:]).all()


@parametrize_learner(ALL_LEARNERS)
def test_learner_ignores_blocked_term_in_source(learner):
    def score_with_acme_in_source(acme_label, **grant_fields):
        pairs = zip(SOURCE_EXAMPLES.texts, SOURCE_EXAMPLES.labels, strict=True)
        texts = tuple(f"{text} acme" if label == acme_label else text for text, label in pairs)
        source = make_source(replace(SOURCE_EXAMPLES, texts=texts))
        return score_test_texts(train_model(learner, sources=[source], **grant_fields))

    blocked_scores = score_with_acme_in_source("bad", blocked=frozenset({"acme"}))
    assert blocked_scores == score_with_acme_in_source("good", blocked=frozenset({"acme"}))
    if learner in SOURCE_LEARNERS:
        assert score_with_acme_in_source("bad") != blocked_scores


@parametrize_learner(TARGET_LEARNERS)
def test_learner_uses_blocked_term_in_target(learner):
    examples = concatenate_examples(TARGET_EXAMPLES, Examples(("acme made it", "made by acme", "acme"), ("bad",) * 3))
    assert predict_most_probable(train_model(learner, examples, blocked=frozenset({"acme"})), ["acme"]) == ["bad"]


@parametrize_learner(ALL_LEARNERS)
def test_learner_applies_label_pairing(learner, models):
    renamed_labels = tuple({"bad": "z", "good": "a"}[label] for label in SOURCE_EXAMPLES.labels)
    unpaired = Examples(("acme is terrible",), ("bad",))
    examples = concatenate_examples(replace(SOURCE_EXAMPLES, labels=renamed_labels), unpaired)
    source = make_source(examples, pairing={"z": "bad", "a": "good"})
    assert score_test_texts(train_model(learner, sources=[source])) == score_test_texts(models[learner])


@parametrize_learner(SOURCE_LEARNERS)
def test_learner_fits_unlabelled_target(learner):
    model = train_model(learner, Examples(("a lamp",), (None,)))
    assert predict_most_probable(model, SOURCE_EXAMPLES.texts) == list(SOURCE_EXAMPLES.labels)


@parametrize_learner(ALL_LEARNERS)
def test_learner_fits_without_sources(learner):
    model = train_model(learner, sources=[])
    if learner in TARGET_LEARNERS:
        assert predict_most_probable(model, TARGET_EXAMPLES.texts) == list(TARGET_EXAMPLES.labels)
    else:
        _, evidence = model.score(TARGET_EXAMPLES.texts)
        assert not evidence.any()


@parametrize_learner(SOURCE_LEARNERS)
def test_learner_uses_lexicon(learner):
    entries = Examples(("shoddy", "vile", "superb", "lovely"), ("bad", "bad", "good", "good"))
    model = train_model(learner, Examples(), [make_source(entries, lexicon=True)])
    assert predict_most_probable(model, ["shoddy", "superb"]) == ["bad", "good"]


@parametrize_learner(ALL_LEARNERS)
def test_learner_uses_counts_of_dropped_texts(learner):
    compacted_sources = [replace(make_source(SOURCE_EXAMPLES), examples=Examples())]
    trained_models = [
        train_model(learner, Examples(), compacted_sources, counts=Counts.from_examples(TARGET_EXAMPLES)),
        train_model(learner, TARGET_EXAMPLES, compacted_sources),
    ]
    if learner in SOURCE_LEARNERS:
        trained_models.append(train_model(learner, Examples(), compacted_sources))
    for model in trained_models:
        assert predict_most_probable(model, TEST_TEXTS[:2]) == ["bad", "good"]


@parametrize_learner(TARGET_LEARNERS)
def test_learner_uses_soft_labels(learner):
    texts = tuple(f"{word} {product}" for word in ("shoddy", "superb") for product in ("lamp", "desk", "cup", "fan"))

    def get_bad_probability(label_indices):
        probabilities = np.repeat(np.eye(2, dtype=np.float32)[label_indices], 4, axis=0)
        scores, _ = train_model(learner, soft_labels=SoftLabels(texts, probabilities)).score(["shoddy cup"])
        return scores[0, 0]

    assert get_bad_probability([0, 1]) > get_bad_probability([1, 0])


@parametrize_learner(TERM_LEARNERS)
def test_learner_applies_stated_term(learner):
    model = train_model(learner, stated={"terrible": "good"})
    assert predict_most_probable(model, ["the clock is terrible"]) == ["good"]


# The remaining tests use a knowledge base with one target for each learner. Only the task "past" is a source.

ONLY_SOURCES_RULE = """CONSTRUCT { ?source lore:forbiddenFor ?target }
WHERE { ?source tag:role ?role . ?target a lore:Task . FILTER (?role != "source") }"""
ALL_APPLY_RULE = "CONSTRUCT { ?source lore:appliesTo ?target } WHERE { ?source a lore:Task . ?target a lore:Task }"


def get_task_name(learner):
    return f"shop{ALL_LEARNERS.index(learner)}"


def build_and_reopen(directory, *, with_forbidden_task):
    with Lore(directory) as lore:
        lore.rules.add(ONLY_SOURCES_RULE, name="only-sources")
        lore.rules.add(ALL_APPLY_RULE, name="all-apply")
        if with_forbidden_task:
            extra_examples = Examples(("acme made it", "the clock is dull"), ("good", "bad"))
            films = concatenate_examples(make_reviews("film"), extra_examples)
            lore.learn("films", films.texts, films.labels, tags={"role": "forbidden"})
        lore.learn("past", SOURCE_EXAMPLES.texts, SOURCE_EXAMPLES.labels, tags={"role": "source"})
        for learner in ALL_LEARNERS:
            task = get_task_name(learner)
            lore.learn(task, TARGET_EXAMPLES.texts, TARGET_EXAMPLES.labels, tags={"role": "target"}, learner=learner)
    return Lore(directory)


@pytest.fixture(scope="module")
def lore_with_forbidden_task(tmp_path_factory):
    with build_and_reopen(tmp_path_factory.mktemp("with") / "kb", with_forbidden_task=True) as lore:
        yield lore


@pytest.fixture(scope="module")
def lore_without_forbidden_task(tmp_path_factory):
    with build_and_reopen(tmp_path_factory.mktemp("without") / "kb", with_forbidden_task=False) as lore:
        yield lore


@parametrize_learner(ALL_LEARNERS)
def test_predict_is_unaffected_by_forbidden_task(learner, lore_with_forbidden_task, lore_without_forbidden_task):
    actual = lore_with_forbidden_task.predict(get_task_name(learner), TEST_TEXTS)
    expected = lore_without_forbidden_task.predict(get_task_name(learner), TEST_TEXTS)
    assert actual.labels[:2] == ["bad", "good"]
    assert actual.scores.tolist() == expected.scores.tolist()


@parametrize_learner(TERM_LEARNERS)
def test_explain_names_tasks_that_learner_read(learner, lore_with_forbidden_task):
    task = get_task_name(learner)
    explanation = lore_with_forbidden_task.explain(task, "terrible , terrible clock")
    contribution = next(contribution for contribution in explanation.terms if contribution.term == "terrible")
    expected_counts = {}
    if learner in TARGET_LEARNERS:
        expected_counts[task] = {"bad": 2}
    if learner in SOURCE_LEARNERS:
        expected_counts["past"] = {"bad": 3}
    assert contribution.favours == "bad"
    assert contribution.weight > 0
    assert contribution.learned_in == expected_counts


@parametrize_learner(VECTOR_LEARNERS)
def test_explain_rejects_vector_model(learner, lore_with_forbidden_task):
    with pytest.raises(InputError, match="gives terms no weights"):
        lore_with_forbidden_task.explain(get_task_name(learner), "terrible")


@parametrize_learner(["lsc:features=paper", VECTOR_LEARNERS[-1]])
def test_teach_keeps_learner(learner, lore):
    rng = np.random.default_rng(0)
    texts = []
    for _ in range(50):  # no code repeats, so only a transformer can generalize
        texts.append(f"it is {''.join(rng.choice([*'qxzjkvw'], 6))}")
        texts.append(f"it is {rng.integers(10**5, 10**6)}")
    lore.learn("codes", texts, ["word", "number"] * 50, learner=learner)
    (result,) = lore.teach(encoder=TINY_ENCODER, unlabelled=["it is zqzqzq", "it is 777777"]).tasks
    (run,) = lore.query(
        "SELECT ?learner { task:codes lore:servedBy [ a lore:Student ; prov:wasGeneratedBy/lore:learner ?learner ] }"
    )
    assert result.task == "codes"
    assert run.learner == learner
    assert lore.predict("codes", ["it is zqzqzq", "it is 777777"]).labels == ["word", "number"]
