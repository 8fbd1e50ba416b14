"""Every interface reports unedited probabilities, and the label of the decision rule."""

import json
import pickle
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from ontolore import LoreClassifier, load_model, register_learner
from ontolore.corpus.examples import Examples
from ontolore.corpus.terms import compute_term_ids
from ontolore.interfaces.cli.prediction_writer import _format_cells
from ontolore.interfaces.http.routes.predict import PredictRequest
from ontolore.learners.linear_model import TermModel
from ontolore.learners.registry import LEARNERS
from ontolore.supervisor.experiments.settings import ExperimentSettings
from ontolore.supervisor.experiments.splits import read_splits
from ontolore.supervisor.inference import predictor

if TYPE_CHECKING:
    from ontolore.corpus.grant import Grant

PROBABILITIES = [0.58, 0.35, 0.07]
TEXTS = ["close call", "memorised", "plain"]
LABELS = ["b", "c", "a"]


def train_fixed(examples: Examples, grant: Grant, *, counts, seed):
    """`Grant` is undefined at run time, which `register_learner` must accept."""
    ids = compute_term_ids(["plain", "close"])
    model = TermModel("abc", ids, [[5, 0, 0], [0, 0, 0]], bias=np.log(PROBABILITIES), favour=[0, 0.6, 0])
    return model.memorise_examples(Examples(("memorised",), ("c",)))


@pytest.fixture(params=[None, TermModel.from_bytes])
def fixed_learner(request):
    register_learner("fixed", train_fixed, load=request.param)
    yield "fixed"
    del LEARNERS["fixed"]


def test_predict_reports_unedited_scores_on_every_interface(lore, fixed_learner, tmp_path):
    lore.learn("task", ["close one", "close two", "close three"], [*"abc"], learner=fixed_learner)
    result = lore.predict("task", TEXTS)
    assert result.labels == LABELS
    assert result.models == ["student", "memory", "student"]
    np.testing.assert_allclose(result.scores[:2], [PROBABILITIES] * 2)
    np.testing.assert_allclose(result.probabilities[:2], [0.35, 0.07])
    assert list(load_model(lore.export_model("task", tmp_path)).predict(TEXTS)) == list(result)
    assert json.loads(PredictRequest(task="task", texts=TEXTS).run_prediction(lore))["answers"] == list(result)
    assert [row[:3] for row in _format_cells(result)][:2] == [("b", "0.3500", "student"), ("c", "0.0700", "memory")]
    assert lore.evaluate("task", TEXTS, LABELS).accuracy == 1
    (suggestion,) = lore.suggest("task", TEXTS[:1], 1)
    assert (suggestion.guess, suggestion.probability) == ("b", pytest.approx(0.35))
    classifier = LoreClassifier(learner=fixed_learner).fit(TEXTS, LABELS)
    assert classifier.predict(TEXTS).tolist() == LABELS
    assert np.array_equal(classifier.predict_proba(TEXTS), result.scores)


@pytest.mark.parametrize("fixed_learner", [None], indirect=True)
def test_explain_names_decision_rule_and_memory(lore, fixed_learner):
    lore.learn("task", ["close one", "close two", "close three"], [*"abc"], learner=fixed_learner)
    explanation = lore.explain("task", "close call")
    assert (explanation.label, explanation.remembered) == ("b", False)
    assert "a is more probable (58%)" in str(explanation)
    assert lore.explain("task", "memorised").remembered


def test_select_teacher_rows_skips_confident_and_memorised_texts():
    teacher = SimpleNamespace(model="teacher-1", threshold=0.5, corrected=[])
    models = predictor.ActiveModels(None, None, teacher, "text", None)
    assert models.select_teacher_rows(TEXTS, train_fixed(None, None, counts=None, seed=0).predict(TEXTS)) == [0]


def test_routed_result_converts_to_pandas(learned, sample):
    routed = learned.predict(None, [sample["kettles"][0][0], "zzzz"])
    frame = routed.to_pandas()
    assert frame["task"][0] == "kettles"
    assert frame["label"].isna().tolist() == [False, True]
    assert frame[f"scores.{routed.labels[0]}"][0] == routed.probabilities[0]


def test_evaluate_warns_of_near_duplicates(learned, sample):
    texts = [f"{sample['kettles'][0][0].upper()} Thanks", f"Fwd: {sample['backpacks'][0][0]}", "A brand new review"]
    evaluation = learned.evaluate("kettles", texts, ["positive"] * 3)
    assert evaluation.seen_in_training == 2
    assert "near-duplicates" in evaluation.warnings[0]


def test_read_splits_keeps_near_duplicates_in_one_fold(write, tmp_path):
    rows = [f"{prefix}text number {index},{'ab'[index % 2]}" for index in range(20) for prefix in ("", "RT @ann: ")]
    write("task.csv", "\n".join(["text,label", *rows]))
    for split in read_splits(tmp_path, ExperimentSettings(), ()):
        test_texts = split.tests["task"].texts
        assert (len(test_texts), len({text.removeprefix("RT @ann: ") for text in test_texts})) == (8, 4)
        assert len(split.task_inputs["task"].examples) == 32


def test_predictor_evicts_least_recently_used_model(monkeypatch):
    loaded_ids = []

    def load_stored_model(store, model_id):
        loaded_ids.append(model_id)
        return model_id

    monkeypatch.setattr(predictor, "load_stored_model", load_stored_model)
    cached_predictor = predictor.Predictor(None)
    for name in ["busy", "a", "busy", "b", "busy", "c", "busy"]:
        cached_predictor._load_cached_model(None, SimpleNamespace(id=name, checksum=name, role="teacher"))
    assert loaded_ids == ["busy", "a", "b", "c"]


def test_lore_classifier_pickles_grid_search_over_kb(learned, sample):
    search = GridSearchCV(LoreClassifier(), {"kb": [None, learned]}, cv=2, error_score="raise")
    texts, labels = sample["flashlights"]
    search.fit(texts, labels)
    assert pickle.loads(pickle.dumps(search)).predict(texts).tolist() == search.predict(texts).tolist()


def test_lore_classifier_warns_of_label_typo():
    with pytest.warns(UserWarning, match="Did you mean 'negative'"):
        LoreClassifier().fit([f"text {index}" for index in range(41)], ["negative", "positive"] * 20 + ["negtive"])
