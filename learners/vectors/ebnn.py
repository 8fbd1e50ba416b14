"""Explanation-based neural network learning (Thrun): the sources supply targets for the network's input gradients."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ontolore.corpus.serialization import Arrays
from ontolore.learners.vectors.layers import (
    compute_activations,
    compute_jacobians,
    compute_logits,
    create_hidden_layer,
    create_output_layer,
)
from ontolore.learners.vectors.training import (
    BATCH_SIZE,
    VectorProblem,
    VectorTask,
    Weights,
    minimise_loss,
    to_arrays,
    vector_learner,
)

_STEP_COUNT = 200
_LEARNING_RATE = 0.005
_TANGENT_LOSS_WEIGHT = 1.0


def compute_same_class_logits(first: Tensor, second: Tensor, comparator: Weights) -> Tensor:
    """Compute the log-odds of d(x, x'), the probability that two vectors have the same class.

    Args:
        first: Vectors x, one per row.
        second: Vectors x', one per row.
        comparator: The hidden layer and the offset of d.

    Returns:
        Rows of `first` x rows of `second`.
    """
    return compute_activations(first, comparator) @ compute_activations(second, comparator).T + comparator["offset"]


def train_comparator(problem: VectorProblem) -> Weights:
    """Return the weights of d(x, x'), trained on pairs of vectors within each of `problem.sources`."""
    weights = create_hidden_layer(problem) | {"offset": torch.zeros(1)}

    def compute_batch_loss() -> Tensor:
        source = problem.sources[problem.sample_source_index()]
        vectors, y_true = source.sample_batch(2 * BATCH_SIZE, problem.rng)
        is_same_class = y_true[::2, None] == y_true[1::2]
        logits = compute_same_class_logits(vectors[::2], vectors[1::2], weights)
        return binary_cross_entropy_with_logits(logits, is_same_class.float())

    return minimise_loss(weights, compute_batch_loss, step_count=_STEP_COUNT, learning_rate=_LEARNING_RATE)


def build_explanation_network(target: VectorTask, comparator: Weights) -> Weights:
    """Convert the comparator to a classifier for the target.

    Args:
        target: The target's examples.
        comparator: The weights of d(x, x').

    Returns:
        A network whose logit for a class is the log-odds of d, averaged over that class's examples as x'.
    """
    activations = compute_activations(target.vectors, comparator)
    class_means = torch.stack([activations[rows].mean(dim=0) for rows in target.rows_by_class], dim=1)
    return comparator | {"output": class_means, "output_bias": comparator["offset"]}


def compute_tangent_loss(vectors: Tensor, weights: Weights, reference_weights: Weights) -> Tensor:
    """Return the mean squared distance between two networks' gradients of each logit, at each of `vectors`."""
    differences = compute_jacobians(vectors, weights) - compute_jacobians(vectors, reference_weights)
    return differences.square().sum(dim=2).mean()


def fit_network(problem: VectorProblem) -> Arrays:
    """Train the target's network by Tangent-Prop: on its labels, and on the gradients of the explanation network.

    Args:
        problem: The target and its sources. Without sources, only the labels are used.

    Returns:
        The arrays of the head "network".
    """
    weights = create_hidden_layer(problem) | create_output_layer(problem.target)
    explanation = build_explanation_network(problem.target, train_comparator(problem)) if problem.sources else None

    def compute_batch_loss() -> Tensor:
        vectors, y_true = problem.target.sample_batch(BATCH_SIZE, problem.rng)
        label_loss = cross_entropy(compute_logits(vectors, weights), y_true)
        if explanation is None:
            return label_loss
        return label_loss + _TANGENT_LOSS_WEIGHT * compute_tangent_loss(vectors, weights, explanation)

    return to_arrays(minimise_loss(weights, compute_batch_loss, step_count=_STEP_COUNT, learning_rate=_LEARNING_RATE))


ebnn = vector_learner("network", fit_network)
