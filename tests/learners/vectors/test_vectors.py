"""The learners on embeddings, checked against scikit-learn, closed-form results and numerical gradients."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch
from cachetools import LRUCache
from sklearn.neighbors import KNeighborsClassifier
from torch.nn.functional import normalize

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, Source
from ontolore.errors import NoModelError
from ontolore.learners.registry import LEARNERS
from ontolore.learners.vectors import ebnn, embeddings, layers, model, mtl, neighbours
from ontolore.learners.vectors.training import VectorProblem, VectorTask

TINY_ENCODER = "google/bert_uncased_L-2_H-128_A-2"


def make_noisy_task(rng, size):
    """The first of 30 dimensions determines the class. The others are noise with a higher variance."""
    y_true = np.arange(size) % 2
    vectors = rng.normal(size=(size, 30))
    vectors[:, 0] = 0.2 * vectors[:, 0] + y_true - 0.5
    return VectorTask(torch.tensor(vectors, dtype=torch.float32), torch.tensor(y_true))


def make_network(seed):
    rng = np.random.default_rng(seed)
    shapes = {"hidden": (3, 4), "hidden_bias": (4,), "output": (4, 2), "output_bias": (2,), "offset": (1,)}
    return {name: torch.tensor(rng.normal(size=shape)) for name, shape in shapes.items()}


def compute_numerical_jacobians(function, point):
    return torch.stack(
        [
            (function(point + perturbation) - function(point - perturbation)) / 2e-6
            for perturbation in 1e-6 * torch.eye(3, dtype=torch.float64)
        ],
        dim=-1,
    )


@pytest.mark.parametrize(
    ("fit", "head"),
    [
        (neighbours.fit_projection, model.score_with_neighbours),
        (neighbours.fit_projection, model.score_with_shepard),
        (mtl.fit_network, model.score_with_network),
        (ebnn.fit_network, model.score_with_network),
    ],
    ids=["knn", "shepard", "mtl", "ebnn"],
)
def test_fit_transfers_relevant_dimension_from_sources(fit, head):
    rng = np.random.default_rng(0)
    target, test_task, *sources = (make_noisy_task(rng, size) for size in (6, 200, 200, 200))

    def measure_accuracy(source_tasks):
        arrays = fit(VectorProblem(target, source_tasks, np.random.default_rng(0)))
        return np.mean(
            [head(vector, arrays).argmax() for vector in test_task.vectors.numpy()] == test_task.y_true.numpy()
        )

    assert measure_accuracy(sources) > 0.85 > 0.75 > measure_accuracy([])


@pytest.mark.parametrize(
    ("head", "options"),
    [
        (model.score_with_neighbours, {"n_neighbors": 15}),
        (model.score_with_shepard, {"n_neighbors": 40, "weights": lambda distances: 1 / (distances + 1e-3)}),
    ],
    ids=["knn", "shepard"],
)
def test_neighbours_match_sklearn_without_sources(head, options):
    rng = np.random.default_rng(0)
    target = make_noisy_task(rng, 40)
    test_task = make_noisy_task(rng, 10)
    arrays = neighbours.fit_projection(VectorProblem(target, [], rng))
    expected = (
        KNeighborsClassifier(**options)
        .fit(normalize(target.vectors), target.y_true)
        .predict_proba(normalize(test_task.vectors))
    )
    assert np.array([head(vector, arrays) for vector in test_task.vectors.numpy()]) == pytest.approx(expected, abs=1e-5)


def test_compute_contrastive_loss_matches_closed_form():
    points = torch.tensor([[1.0, 0], [0, 1], [-1, 0]])
    assert neighbours.compute_contrastive_loss(points, torch.tensor([0, 0, 1])).item() == pytest.approx(
        2**0.5 - (2 + 2**0.5) / 2
    )


def test_compute_joint_loss_matches_closed_form():
    shared = {"hidden": torch.tensor([[np.arctanh(0.5)]]), "hidden_bias": torch.zeros(1)}
    first, second = (
        {"output": torch.tensor([[0, 2 * np.log(odds)]]), "output_bias": torch.zeros(2)} for odds in (3, 1 / 4)
    )
    vectors = torch.ones(1, 1, dtype=torch.float64)
    y_true = torch.tensor([1])
    batches = [mtl.TaskBatch(first, vectors, y_true, 1.0), mtl.TaskBatch(second, vectors, y_true, 0.5)]
    loss = mtl.compute_joint_loss(shared, batches)
    assert loss.item() == pytest.approx(-np.log(3 / 4) - 0.5 * np.log(1 / 5))


def test_compute_tangent_loss_matches_numerical_gradient():
    points = torch.tensor(np.random.default_rng(0).normal(size=(4, 3)))
    weights = make_network(1)
    comparator = make_network(2)
    target = VectorTask(points, torch.tensor([0, 1, 1, 0]))

    def compute_mean_logits(point):
        return torch.stack(
            [ebnn.compute_same_class_logits(point, points[rows], comparator).mean(dim=1) for rows in ([0, 3], [1, 2])],
            dim=1,
        )

    differences = compute_numerical_jacobians(
        lambda point: layers.compute_logits(point, weights), points
    ) - compute_numerical_jacobians(compute_mean_logits, points)
    loss = ebnn.compute_tangent_loss(points, weights, ebnn.build_explanation_network(target, comparator))
    assert loss.item() == pytest.approx(differences.square().sum(dim=2).mean().item())


def test_embed_texts_is_independent_of_batch(monkeypatch):
    texts = ["good tea", "bad tea", "a rather longer text about a kettle", ""]
    monkeypatch.setattr(embeddings, "_cache", LRUCache(100))
    batch_vectors = embeddings.embed_texts(TINY_ENCODER, texts)
    embeddings._cache.clear()
    assert [embeddings.embed_texts(TINY_ENCODER, [text])[0].tolist() for text in texts] == batch_vectors.tolist()


def train_model(learner):
    target = Examples(("bad tea", "good tea"), ("a", "b"))
    source = Examples(("bad pot", "good pot"), ("a", "b"))
    grant = Grant("tea", ("a", "b"), (Source("pots", source, Counts.from_examples(source), {"a": "a", "b": "b"}, 1.0),))
    return LEARNERS[f"{learner}:encoder={TINY_ENCODER}"](target, grant).model


def test_embed_texts_encodes_each_text_once(monkeypatch):
    encode_texts = Mock(wraps=embeddings._encode_texts)
    monkeypatch.setattr(embeddings, "_cache", LRUCache(100))
    monkeypatch.setattr(embeddings, "_encode_texts", encode_texts)
    for learner in ("knn", "mtl"):
        train_model(learner).score(["good tea", "new", "new"])
    encoded_texts = [text for call in encode_texts.call_args_list for text in call.args[1]]
    assert sorted(encoded_texts) == sorted(["bad tea", "good tea", "bad pot", "good pot", "new", model.PROBE_TEXT])


def test_score_rejects_changed_encoder(monkeypatch):
    vector_model = train_model("knn")
    monkeypatch.setattr(embeddings, "_cache", LRUCache(100))
    embeddings.cache_embeddings(TINY_ENCODER, [model.PROBE_TEXT], -vector_model.arrays["probe"][None])
    with pytest.raises(NoModelError, match="has changed since"):
        vector_model.score(["good tea"])
