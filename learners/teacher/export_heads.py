"""Sets the weights of a standard `transformers` classifier so that it computes a teacher's logits.

A teacher's head reads the mean of the token vectors, but most standard heads read the first token's vector. So
`build_exact_classifier` appends one encoder layer, whose uniform attention copies the mean to the first token. Two
non-linear steps follow, and each is made linear:

- A layer norm divides by the vector's norm. Two large constants in unused coordinates keep that norm nearly constant.
- The head has an activation f. It receives each logit x with both signs, and f(x) - f(-x) is linear in x: exactly for
  ReLU and GELU, and near zero for tanh.
"""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification

# Powers of two, which keep every value within the range of half precision.
_GAIN = 2.0**5  # multiplies the logits before a layer norm
_NORM_CONSTANT = 2.0**15  # the magnitude of the two constants that dominate the norm
_RESIDUAL_SCALE = 2.0**-10  # multiplies the first token's own vector, which the residual connection adds
_LINEAR_RANGE_SCALE = 2.0**-3  # keeps the input of tanh near zero
_RECTIFIER_MODEL_TYPES = ("distilbert", "electra", "deberta-v2")  # their heads use ReLU or GELU, and the others tanh
_RIDGE_PENALTIES = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)  # relative to the features' mean squared singular value


def build_exact_classifier(encoder: Any, weight: Tensor, bias: Tensor) -> Any | None:
    """Build a classifier whose logits are `weight @ mean_token_vector + bias`, up to a constant for each text.

    The architecture is recognised only by its module structure, so the caller must verify the classifier's output.

    Args:
        encoder: The teacher's encoder, which is copied.
        weight: The head's weights, classes x hidden size.
        bias: The head's bias for each class.

    Returns:
        The classifier, or None if the architecture is not recognised or is too narrow for the number of classes.
    """
    class_count, hidden_size = weight.shape
    # With logits that sum to zero, a layer norm subtracts nothing.
    weight = weight - weight.mean(dim=0)
    bias = bias - bias.mean()
    if class_count + 2 > hidden_size:
        return None
    if hasattr(encoder.config, "classifier_pooling"):
        return _build_mean_pooling_classifier(encoder, weight, bias)
    if 2 * class_count > hidden_size:
        return None
    return _build_first_token_classifier(encoder, weight, bias)


def fit_classifier(encoder: Any, logits: Tensor, run_model: Callable[[Any], object]) -> Any:
    """Build a classifier whose standard head approximates a teacher, by ridge regression of its last layer.

    Args:
        encoder: The teacher's encoder, which is copied.
        logits: The teacher's logits for the training texts, texts x classes.
        run_model: Passes those texts, in the same order, through the model that it receives.

    Returns:
        The fitted classifier.
    """
    model, head_layers = _build_standard_classifier(encoder, logits.shape[1])
    *hidden_layers, output_layer = head_layers
    for layer in hidden_layers:
        layer.weight[:] = _LINEAR_RANGE_SCALE * torch.eye(*layer.weight.shape)
    feature_batches: list[Tensor] = []
    with output_layer.register_forward_pre_hook(lambda _, inputs: feature_batches.append(inputs[0])):
        run_model(model)
    features = torch.cat(feature_batches).double()
    output_layer.weight[:] = _fit_ridge(features - features.mean(dim=0), (logits - logits.mean(dim=0)).double()).T
    output_layer.bias[:] = logits.mean(dim=0) - output_layer.weight.double() @ features.mean(dim=0)
    return model


def _build_first_token_classifier(encoder: Any, weight: Tensor, bias: Tensor) -> Any | None:
    """Build the classifier for a BERT-like architecture, as the module's docstring describes."""
    class_count, hidden_size = weight.shape
    layer_count = encoder.config.num_hidden_layers + 1
    model, head_layers = _build_standard_classifier(encoder, class_count, num_hidden_layers=layer_count)
    stacks = [stack for stack in _find_modules(model, nn.ModuleList) if len(stack) == layer_count]
    if len(stacks) != 1 or len(head_layers) != 2:
        return None
    *_, last_original_layer, added_layer = stacks[0]
    linear_layers = _find_modules(added_layer, nn.Linear)  # query, key, value, attention output, two feed-forward
    if len(linear_layers) != 6 or len(_find_modules(added_layer, nn.LayerNorm)) != 2:
        return None

    for parameter in _find_modules(last_original_layer, nn.LayerNorm)[-1].parameters():
        parameter *= _RESIDUAL_SCALE
    _reset_parameters(added_layer)
    value_projection, output_projection = linear_layers[2:4]
    value_projection.weight[:class_count] = _GAIN * weight
    value_projection.bias[:class_count] = _GAIN * _RESIDUAL_SCALE * bias
    output_projection.weight[:class_count, :class_count] = torch.eye(class_count) / _RESIDUAL_SCALE
    _set_norm_constants(output_projection)

    hidden_layer, output_layer = head_layers
    both_signs = torch.cat([torch.eye(class_count), -torch.eye(class_count)])
    hidden_layer.weight[: 2 * class_count, :class_count] = _LINEAR_RANGE_SCALE * both_signs
    slope = 1 if model.config.model_type in _RECTIFIER_MODEL_TYPES else 2  # of f(x) - f(-x)
    total_gain = _compute_normalised_gain(hidden_size) * _LINEAR_RANGE_SCALE * slope
    output_layer.weight[:, : 2 * class_count] = both_signs.T / total_gain
    return model


def _build_mean_pooling_classifier(encoder: Any, weight: Tensor, bias: Tensor) -> Any:
    """Build the classifier for ModernBERT, whose head supports mean pooling and contains a layer norm."""
    class_count, hidden_size = weight.shape
    options = {"classifier_pooling": "mean", "classifier_activation": "linear", "classifier_bias": True}
    model, (hidden_layer, output_layer) = _build_standard_classifier(encoder, class_count, **options)
    hidden_layer.weight[:class_count] = _GAIN * weight
    hidden_layer.bias[:class_count] = _GAIN * bias
    _set_norm_constants(hidden_layer)
    output_layer.weight[:, :class_count] = torch.eye(class_count) / _compute_normalised_gain(hidden_size)
    return model


def _build_standard_classifier(encoder: Any, class_count: int, **options: object) -> tuple[Any, list[nn.Linear]]:
    """Return the architecture's classifier with the weights of `encoder`, and its head's zeroed linear layers."""
    config = copy.deepcopy(encoder.config)
    config.update({"num_labels": class_count, "problem_type": "single_label_classification", **options})
    with torch.random.fork_rng(devices=[]):
        model: Any = AutoModelForSequenceClassification.from_config(config)  # type: ignore[no-untyped-call]
    model.eval().requires_grad_(False)
    _reset_parameters(model)
    model.base_model.load_state_dict(encoder.state_dict(), strict=False)
    pooler_layers = _find_modules(getattr(model.base_model, "pooler", None), nn.Linear)
    encoder_modules = set(model.base_model.modules()) - set(pooler_layers)
    return model, [layer for layer in _find_modules(model, nn.Linear) if layer not in encoder_modules]


def _find_modules(parent: nn.Module | None, module_type: type) -> list[Any]:
    return [] if parent is None else [module for module in parent.modules() if isinstance(module, module_type)]


def _reset_parameters(module: nn.Module) -> None:
    """Set the weights of layer norms to 1, and all other parameters to 0."""
    for parameter in module.parameters():
        parameter.zero_()
    for norm in _find_modules(module, nn.LayerNorm):
        norm.weight += 1


def _set_norm_constants(layer: nn.Linear) -> None:
    layer.bias[-2:] = torch.tensor([_NORM_CONSTANT, -_NORM_CONSTANT])


def _compute_normalised_gain(hidden_size: int) -> float:
    """Return `_GAIN` divided by the standard deviation of a vector that the two norm constants dominate."""
    return float(_GAIN / _NORM_CONSTANT * (hidden_size / 2) ** 0.5)


def _fit_ridge(features: Tensor, targets: Tensor) -> Tensor:
    """Return the weights of the ridge regression with the lowest leave-one-out error. Both inputs are centred."""
    left_vectors, singular_values, right_vectors = torch.linalg.svd(features, full_matrices=False)
    projected_targets = left_vectors.T @ targets
    penalty_scale = singular_values.square().mean().clamp(min=1e-30)

    def compute_leave_one_out_error(penalty: float) -> float:
        shrinkage = singular_values**2 / (singular_values**2 + penalty * penalty_scale)
        leverage = left_vectors.square() @ shrinkage + 1 / len(features)
        residuals = targets - left_vectors * shrinkage @ projected_targets
        return float((residuals / (1 - leverage[:, None])).square().sum())

    best_penalty = min(_RIDGE_PENALTIES, key=compute_leave_one_out_error)
    inverse_values = singular_values / (singular_values**2 + best_penalty * penalty_scale)
    weights: Tensor = right_vectors.T * inverse_values @ projected_targets
    return weights
