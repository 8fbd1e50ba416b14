"""Files that release 0.3.0 wrote on Python 3.12 (Unicode 15.0) must load with the same labels and scores."""

import json
import pickle
import tarfile
from pathlib import Path

import joblib
import numpy as np
import pytest

from ontolore import Lore, load_model


@pytest.fixture
def release_directory(tmp_path):
    with tarfile.open(Path(__file__).with_name("fixtures") / "release-0.3.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def expected(release_directory):
    return json.loads((release_directory / "expected.json").read_text())


def assert_same_predictions(predictions, expected):
    assert predictions.labels == expected["labels"]
    np.testing.assert_allclose(predictions.scores, expected["scores"], atol=1e-5)


def assert_same_models(lore, expected):
    for task, student in expected["students"].items():
        assert_same_predictions(lore.predict(task, expected["texts"], model="student"), student)
    assert_same_predictions(lore.predict("kettles", expected["texts"], model="teacher"), expected["teacher"])
    assert lore.check()
    assert not lore.why("kettles", source="films").holds


def test_lore_opens_released_knowledge_base(release_directory, expected):
    with Lore(release_directory / "kb") as lore:
        assert_same_models(lore, expected)


def test_import_restores_released_backup(release_directory, expected):
    with Lore(release_directory / "restored") as lore:
        lore.import_(release_directory / "backup.zip")
        assert_same_models(lore, expected)


@pytest.mark.parametrize("task", ["kettles", "scripts"])
def test_load_model_reads_released_export(release_directory, expected, task):
    model = load_model(release_directory / f"{task}.ontolore")
    assert_same_predictions(model.predict(expected["texts"]), expected["students"][task])


def test_model_unpickles_from_release(release_directory, expected):
    model = pickle.loads((release_directory / "kettles.pickle").read_bytes())
    assert_same_predictions(model.predict(expected["texts"]), expected["students"]["kettles"])


def test_lore_classifier_loads_from_released_joblib_file(release_directory, expected):
    classifier = joblib.load(release_directory / "classifier.joblib")
    assert classifier.predict(expected["texts"]).tolist() == expected["classifier"]["labels"]
    np.testing.assert_allclose(classifier.predict_proba(expected["texts"]), expected["classifier"]["scores"], atol=1e-5)
