"""Multi-task learning (Caruana): one shared hidden layer, and an output layer for each task."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import cross_entropy

from ontolore.corpus.serialization import Arrays
from ontolore.learners.vectors.layers import compute_logits, create_hidden_layer, create_output_layer
from ontolore.learners.vectors.training import (
    BATCH_SIZE,
    VectorProblem,
    Weights,
    minimise_loss,
    to_arrays,
    vector_learner,
)

_STEP_COUNT = 300
_LEARNING_RATE = 0.005
_SOURCES_PER_STEP = 2
_TARGET_LOSS_WEIGHT = 0.1  # each source has weight 1


class TaskBatch(NamedTuple):
    """One task's part of a training step."""

    output_layer: Weights
    vectors: Tensor
    y_true: Tensor
    loss_weight: float


def compute_joint_loss(hidden_layer: Weights, batches: Sequence[TaskBatch]) -> Tensor:
    """Return the weighted sum of the cross-entropy of one or more `batches`, which share `hidden_layer`."""
    losses = []
    for batch in batches:
        logits = compute_logits(batch.vectors, hidden_layer | batch.output_layer)
        losses.append(batch.loss_weight * cross_entropy(logits, batch.y_true))
    return sum(losses[1:], losses[0])


def fit_network(problem: VectorProblem) -> Arrays:
    """Train the target and its sources together.

    Args:
        problem: The target and its sources, possibly none.

    Returns:
        The arrays of the head "network": the shared hidden layer and the target's output layer.
    """
    hidden_layer = create_hidden_layer(problem)
    target_layer = create_output_layer(problem.target)
    source_layers = [create_output_layer(source) for source in problem.sources]
    sources_per_step = _SOURCES_PER_STEP if problem.sources else 0

    def compute_batch_loss() -> Tensor:
        source_indices = [problem.sample_source_index() for _ in range(sources_per_step)]
        batches = []
        for index in source_indices:
            vectors, y_true = problem.sources[index].sample_batch(BATCH_SIZE, problem.rng)
            batches.append(TaskBatch(source_layers[index], vectors, y_true, loss_weight=1.0))
        vectors, y_true = problem.target.sample_batch(BATCH_SIZE, problem.rng)
        batches.append(TaskBatch(target_layer, vectors, y_true, loss_weight=_TARGET_LOSS_WEIGHT))
        return compute_joint_loss(hidden_layer, batches)

    target_weights = hidden_layer | target_layer
    source_weights = {
        f"{name} {index}": tensor for index, layer in enumerate(source_layers) for name, tensor in layer.items()
    }
    trained_weights = minimise_loss(
        target_weights | source_weights, compute_batch_loss, step_count=_STEP_COUNT, learning_rate=_LEARNING_RATE
    )
    return to_arrays({name: trained_weights[name] for name in target_weights})


mtl = vector_learner("network", fit_network)
