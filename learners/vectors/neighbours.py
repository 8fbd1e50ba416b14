"""K-nearest neighbours and Shepard's method, in a metric space that is learned on the sources (Thrun)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ontolore.corpus.serialization import Arrays
from ontolore.learners.vectors.model import project_vectors
from ontolore.learners.vectors.training import BATCH_SIZE, VectorProblem, minimise_loss, to_arrays, vector_learner

_PROJECTION_RANK = 16
_STEP_COUNT = 200
_LEARNING_RATE = 0.01
_MAX_NEIGHBOURS = 15


def compute_contrastive_loss(points: Tensor, y_true: Tensor) -> Tensor:
    """Compute the objective of the learned metric.

    Args:
        points: Vectors of norm 1, one per row.
        y_true: The class index of each point.

    Returns:
        The mean distance within classes minus the mean distance between classes.
    """
    distances = (2 - 2 * points @ points.T).clamp_min(1e-6).sqrt()
    is_same_class = y_true[:, None] == y_true
    is_diagonal = torch.eye(len(y_true), dtype=torch.bool)
    return distances[is_same_class & ~is_diagonal].mean() - distances[~is_same_class].mean()


def fit_projection(problem: VectorProblem) -> Arrays:
    """Learn the map of `project_vectors` on the sources, and apply it to the target's examples.

    Args:
        problem: The target and its sources. Without sources, the map only normalizes.

    Returns:
        The arrays of the heads "nearest" and "shepard".
    """
    target = problem.target
    input_size = target.vectors.shape[1]
    weights = {
        "down": problem.sample_initial_weights(input_size, _PROJECTION_RANK),
        "up": torch.zeros(_PROJECTION_RANK, input_size),
    }

    def compute_batch_loss() -> Tensor:
        source = problem.sources[problem.sample_source_index()]
        vectors, y_true = source.sample_batch(BATCH_SIZE, problem.rng)
        return compute_contrastive_loss(normalize(vectors + vectors @ weights["down"] @ weights["up"]), y_true)

    if problem.sources:
        weights = minimise_loss(weights, compute_batch_loss, step_count=_STEP_COUNT, learning_rate=_LEARNING_RATE)
    projection = to_arrays(weights)
    # With more neighbours than the smallest class has examples, that class could be outvoted everywhere.
    neighbour_count = min(_MAX_NEIGHBOURS, *map(len, target.rows_by_class))
    return {
        **projection,
        "examples": project_vectors(target.vectors.numpy(), projection),
        "truth": target.y_true.numpy(),
        "neighbours": np.array([neighbour_count]),
    }


knn = vector_learner("nearest", fit_projection)
shepard = vector_learner("shepard", fit_projection)
