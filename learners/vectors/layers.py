"""The network that `mtl` and `ebnn` train: one hidden layer of tanh units, and a linear output for each class."""

import torch
from torch import Tensor

from ontolore.learners.vectors.training import VectorProblem, VectorTask, Weights

_HIDDEN_SIZE = 32
_INITIAL_GAIN = 0.1


def create_hidden_layer(problem: VectorProblem) -> Weights:
    """Return a hidden layer for the vectors of `problem`, with random weights and zero biases."""
    input_size = problem.target.vectors.shape[1]
    return {
        "hidden": problem.sample_initial_weights(input_size, _HIDDEN_SIZE, _INITIAL_GAIN),
        "hidden_bias": torch.zeros(_HIDDEN_SIZE),
    }


def create_output_layer(task: VectorTask) -> Weights:
    """Return an output layer of zeros for the classes of `task`."""
    class_count = len(task.rows_by_class)
    return {"output": torch.zeros(_HIDDEN_SIZE, class_count), "output_bias": torch.zeros(class_count)}


def compute_activations(vectors: Tensor, weights: Weights) -> Tensor:
    """Return the activations of the hidden layer, vectors x units."""
    return torch.tanh(vectors @ weights["hidden"] + weights["hidden_bias"])


def compute_logits(vectors: Tensor, weights: Weights) -> Tensor:
    """Return the network's output, vectors x classes."""
    return compute_activations(vectors, weights) @ weights["output"] + weights["output_bias"]


def compute_jacobians(vectors: Tensor, weights: Weights) -> Tensor:
    """Return the derivative of each logit with respect to each input, vectors x classes x inputs."""
    tanh_derivatives = 1 - compute_activations(vectors, weights) ** 2
    return (tanh_derivatives[:, None, :] * weights["output"].T) @ weights["hidden"].T
