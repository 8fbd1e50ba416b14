"""Stacking: combines the held-out margins of the ensemble's members into calibrated logits."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from ontolore.corpus.jit import jit_compile
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float32Array, Float64Array

# The means and standard deviations of the Gaussian prior on the stacking model's parameters.
_SLOPE_MEAN = 2.5  # logits per unit of the last member's margin with two classes; it grows with the class count
_SLOPE_STD = 1.0
_CLASS_PRIOR_COEFFICIENT_MEAN = 0.35  # the coefficient of the log class priors in the bias
_CLASS_PRIOR_COEFFICIENT_STD = 0.3
_RESIDUAL_BIAS_STD = 0.35  # the rest of each class's bias, with mean 0

_MIN_TOTAL_SLOPE = 1.0  # a model must fit its training examples even if they do not predict each other
_DECISION_OFFSET_FACTOR = 0.3  # times the negative log class priors, so that the decision rule favours rare classes


@dataclass(frozen=True, eq=False)
class StackingModel:
    """Logits are the sum of each member's margins times its slope, plus a bias.

    Attributes:
        slopes: The non-negative coefficient of each member.
        bias: The intercept of each class.
        decision_offset: Added to the logits to select the label, but not to compute the probabilities.
    """

    slopes: Float64Array
    bias: Float64Array
    decision_offset: Float64Array

    def predict_label_indices(self, margins: Float32Array) -> Int64Array:
        """Return the predicted class of each text, for `margins` of members x texts x classes."""
        logits = np.einsum("m,mtc->tc", self.slopes, margins) + self.bias
        return np.asarray((logits + self.decision_offset).argmax(axis=1))


def fit_stacking_model(margins: Float32Array, y_true: Int64Array, class_priors: Float64Array) -> StackingModel:
    """Fit the maximum a posteriori stacking model. With few texts it stays near the prior, which uses the last member.

    Args:
        margins: Held-out margins, members x texts x classes. There may be no texts.
        y_true: The class index of each text.
        class_priors: The expected class distribution, to which the texts are reweighted.

    Returns:
        The fitted model.
    """
    member_count, text_count, class_count = margins.shape
    margins = np.ascontiguousarray(margins, np.float32)
    log_priors = np.log(class_priors * class_count)  # relative to the uniform distribution
    sample_weights = class_priors[y_true] / np.bincount(y_true, minlength=class_count)[y_true]
    sample_weights *= text_count / (sample_weights.sum() or 1)

    # The parameter vector: a slope for each member, the coefficient of the log priors, and a residual bias per class.
    prior_mean = np.zeros(member_count + 1 + class_count)
    prior_mean[member_count - 1] = _SLOPE_MEAN + np.log(class_count / 2)
    prior_mean[member_count] = _CLASS_PRIOR_COEFFICIENT_MEAN
    prior_std = np.repeat(
        [_SLOPE_STD, _CLASS_PRIOR_COEFFICIENT_STD, _RESIDUAL_BIAS_STD], [member_count, 1, class_count]
    )

    def get_slopes_and_bias(parameters: Float64Array) -> tuple[Float64Array, Float64Array]:
        return parameters[:member_count], parameters[member_count] * log_priors + parameters[member_count + 1 :]

    def compute_loss_and_gradient(parameters: Float64Array) -> tuple[float, Float64Array]:
        slopes, bias = get_slopes_and_bias(parameters)
        slope_gradient = np.zeros(member_count)
        bias_gradient = np.zeros(class_count)
        log_loss = _compute_log_loss(margins, y_true, sample_weights, slopes, bias, slope_gradient, bias_gradient)
        gradient = np.concatenate([slope_gradient, [(bias_gradient * log_priors).sum()], bias_gradient])
        z_scores = (parameters - prior_mean) / prior_std
        return (z_scores**2).sum() / 2 + log_loss, gradient + z_scores / prior_std

    parameters = prior_mean.copy()
    if text_count:
        bounds = [(0.0, None)] * member_count + [(None, None)] * (1 + class_count)
        parameters = minimize(
            compute_loss_and_gradient, parameters, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-7}
        ).x
    parameters[0] += max(_MIN_TOTAL_SLOPE - parameters[:member_count].sum(), 0)
    return StackingModel(*get_slopes_and_bias(parameters), decision_offset=-_DECISION_OFFSET_FACTOR * log_priors)


@jit_compile
def _compute_log_loss(
    margins: Float32Array,
    y_true: Int64Array,
    sample_weights: Float64Array,
    slopes: Float64Array,
    bias: Float64Array,
    slope_gradient: Float64Array,
    bias_gradient: Float64Array,
) -> float:
    """Return the weighted log loss, and add its gradients to `slope_gradient` and `bias_gradient`."""
    member_count, text_count, class_count = margins.shape
    loss = 0.0
    logits = np.empty(class_count)
    exponentials = np.empty(class_count)
    for text in range(text_count):
        max_logit = -np.inf
        for label in range(class_count):
            logit = bias[label]
            for member in range(member_count):
                logit += slopes[member] * margins[member, text, label]
            logits[label] = logit
            max_logit = max(max_logit, logit)
        normalizer = 0.0
        for label in range(class_count):
            exponentials[label] = np.exp(logits[label] - max_logit)
            normalizer += exponentials[label]
        loss += sample_weights[text] * (max_logit - logits[y_true[text]] + np.log(normalizer))
        for label in range(class_count):
            error = sample_weights[text] * (exponentials[label] / normalizer - (label == y_true[text]))
            bias_gradient[label] += error
            for member in range(member_count):
                slope_gradient[member] += error * margins[member, text, label]
    return loss
