"""The spaCy adapter."""

import pickle
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest
import spacy
from spacy.training import Example

from ontolore import Lore, LoreCategorizer
from ontolore.errors import InputError
from ontolore.supervisor.model_file import Model
from ontolore.supervisor.predictions import PredictResult

TEXTS = ["It leaks,  don’t buy", "works well", ""]


def make_pipeline(**config):
    nlp = spacy.blank("xx")
    nlp.add_pipe("ontolore", config=config)
    return nlp


def get_categories(nlp):
    return [doc.cats for doc in nlp.pipe(TEXTS)]


def test_saved_pipeline_contains_student(learned, tmp_path):
    expected = [prediction["scores"] for prediction in learned.predict("kettles", TEXTS)]
    file = tmp_path / "k.ontolore"
    nlp = make_pipeline(path=learned.export_model("kettles", file).path)
    assert get_categories(nlp) == [nlp(text).cats for text in TEXTS] == expected
    nlp.to_disk(tmp_path / "saved")
    file.unlink()
    assert get_categories(spacy.load(tmp_path / "saved")) == expected
    assert get_categories(make_pipeline(path=str(file)).from_bytes(nlp.to_bytes())) == expected


def test_pipeline_follows_knowledge_base(lore, tmp_path):
    lore.learn("colours", ["red", "green"], [1, 2])
    nlp = make_pipeline(kb=str(lore.folder), task="colours")
    nlp.to_disk(tmp_path / "saved")
    assert nlp.get_pipe("ontolore").labels == ("1", "2")
    lore.learn("colours", ["blue"], [3])
    for loaded_nlp in (nlp, spacy.load(tmp_path / "saved"), pickle.loads(pickle.dumps(nlp))):
        categories = loaded_nlp("blue").cats
        assert max(categories, key=categories.get) == "3"


def test_pipe_batches_docs_and_keeps_other_categories(learned, tmp_path, monkeypatch):
    nlp = make_pipeline(path=learned.export_model("kettles", tmp_path).path)
    batch_sizes = []
    predict = Model.predict

    def record_batch_size(model, texts):
        batch_sizes.append(len(texts))
        return predict(model, texts)

    monkeypatch.setattr(Model, "predict", record_batch_size)
    docs = [nlp.make_doc(text) for text in TEXTS]
    docs[0].cats["urgent"] = 1.0
    assert [len(doc.cats) for doc in nlp.pipe(docs, batch_size=2)] == [3, 2, 2]
    assert batch_sizes == [2, 1]


@pytest.mark.parametrize("handler_first", [False, True])
def test_pipe_passes_only_failed_doc_to_error_handler(learned, monkeypatch, handler_first):
    nlp = spacy.blank("xx")
    failures = []
    predict = Lore.predict

    def record_failure(name, component, docs, error):
        failures.append((name, component, [doc.text for doc in docs], type(error)))

    def reject_bad_text(lore, task, texts, **options):
        if "bad" in texts:
            raise InputError("The text is too long.")
        return predict(lore, task, texts, **options)

    monkeypatch.setattr(Lore, "predict", reject_bad_text)
    if handler_first:
        nlp.set_error_handler(record_failure)
    component = nlp.add_pipe("ontolore", name="sentiment", config={"kb": str(learned.folder), "task": "kettles"})
    if not handler_first:
        with pytest.raises(InputError, match="too long"):
            list(nlp.pipe(["works well", "bad"]))
        nlp.set_error_handler(record_failure)
    docs = nlp.pipe(["works well", "bad", "leaks", "great"], batch_size=3)
    assert [(doc.text, len(doc.cats)) for doc in docs] == [("works well", 2), ("leaks", 2), ("great", 2)]
    assert nlp("bad").cats == {}
    assert failures == [("sentiment", component, ["bad"], InputError)] * 2


def test_score_matches_lore_evaluate(learned, sample):
    nlp = make_pipeline(kb=str(learned.folder), task="kettles")
    examples = [
        Example.from_dict(nlp.make_doc(text), {"cats": {"negative": 0.0, "positive": 0.0, label: 1.0}})
        for text, label in zip(*sample["flashlights"], strict=True)
    ]
    assert nlp.evaluate(examples)["cats_micro_f"] == pytest.approx(
        learned.evaluate("kettles", *sample["flashlights"]).accuracy
    )


def test_score_uses_label_for_f1_and_probabilities_for_auc(monkeypatch):
    def predict_imbalanced(_lore, _task, texts, **_options):
        """Each text is the probability of the rare label, whose decision threshold is 0.3."""
        probabilities = np.array([float(text) for text in texts])
        labels = ["rare" if probability > 0.3 else "common" for probability in probabilities]
        scores = np.column_stack([1 - probabilities, probabilities])
        return PredictResult(labels, ["common", "rare"], scores, ["student"] * len(texts), [True] * len(texts))

    monkeypatch.setattr(Lore, "predict", predict_imbalanced)
    nlp = make_pipeline(kb="unused", task="imbalanced")
    doc = nlp("0.4")
    assert (doc.cats["rare"], doc._.ontolore_label, doc._.ontolore_model) == (0.4, "rare", "student")
    examples = []
    for text, label in {"0.1": "common", "0.2": "common", "0.35": "common", "0.4": "rare"}.items():
        reference = nlp(text)  # its own predicted label must be ignored
        reference.cats = {"common": 0.0, "rare": 0.0, label: 1.0}
        examples.append(Example(nlp.make_doc(text), reference))
    metrics = nlp.evaluate(examples)
    assert metrics["cats_f_per_type"]["rare"] == pytest.approx({"p": 0.5, "r": 1.0, "f": 2 / 3})
    assert metrics["cats_macro_auc"] == 1.0


@pytest.mark.parametrize("config", [{}, {"kb": "a"}, {"path": "a", "task": "b"}, {"path": "a", "model": "teacher"}])
def test_categorizer_rejects_invalid_config(config):
    with pytest.raises(InputError, match="Configure the component"):
        LoreCategorizer(**config)


def test_entry_point_creates_categorizer():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text("utf-8"))["project"]
    factory = EntryPoint("ontolore", project["entry-points"]["spacy_factories"]["ontolore"], "spacy_factories").load()
    assert isinstance(factory(spacy.blank("xx"), "ontolore", "a", None, None, "cascade"), LoreCategorizer)
