"""Calibrates a teacher's probabilities with a temperature and a bias for each class."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from ontolore.learners.array_types import Float32Array, Float64Array

# The standard deviations of the Gaussian prior, which keeps a fit to few examples close to the identity.
_LOG_SCALE_PRIOR_STD = 0.6
_BIAS_PRIOR_STD = 0.3


def fit_calibration(logits: Float32Array, targets: NDArray[np.intp]) -> tuple[float, tuple[float, ...]]:
    """Fit the maximum a posteriori parameters of `softmax(scale * logits + biases)`.

    Args:
        logits: The logits of held-out examples, examples x classes.
        targets: The index of each example's true class.

    Returns:
        The scale, which is the inverse temperature, and the bias of each class.
    """
    class_count = logits.shape[1]
    one_hot_targets = np.eye(class_count)[targets]
    prior_stds = np.array([_LOG_SCALE_PRIOR_STD] + [_BIAS_PRIOR_STD] * class_count)

    def compute_loss_and_gradient(parameters: Float64Array) -> tuple[float, Float64Array]:
        """`parameters` holds the logarithm of the scale, then the biases."""
        scaled_logits = np.exp(parameters[0]) * logits
        log_probabilities = log_softmax(scaled_logits + parameters[1:], axis=1)
        residuals = np.exp(log_probabilities) - one_hot_targets
        loss = np.square(parameters / prior_stds).sum() / 2 - (one_hot_targets * log_probabilities).sum()
        data_gradient = np.append((residuals * scaled_logits).sum(), residuals.sum(axis=0))
        return loss, parameters / prior_stds**2 + data_gradient

    optimum = minimize(compute_loss_and_gradient, np.zeros(len(prior_stds)), jac=True, method="L-BFGS-B").x
    return float(np.exp(optimum[0])), tuple(optimum[1:].tolist())
