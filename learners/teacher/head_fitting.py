"""Initialises the linear head as a logistic regression on the frozen encoder's vectors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from ontolore.learners.teacher.batching import Tokens
from ontolore.learners.teacher.devices import Precision
from ontolore.learners.teacher.layouts import BatchLayout
from ontolore.learners.teacher.network import Network
from ontolore.learners.teacher.sampling import (
    TrainingSample,
    allocate_class_quotas,
    compute_log_sampling_rates,
    select_first_per_class,
)

SAMPLE_SIZE = 600
SAMPLE_SIZE_PER_CLASS = 40
WEIGHT_PENALTY = 0.02
BIAS_PENALTY = 0.01
MIN_RELATIVE_STD = 0.1


def fit_head(network: Network, layout: BatchLayout, windows: Sequence[Tokens], sample: TrainingSample) -> None:
    """Fit the head to a class-balanced subset of `windows`, so that a random head does not distort the encoder.

    Args:
        network: Its `weight`, `bias` and `centre` are replaced. Its encoder is unchanged.
        layout: The layout that `network.open_training_layout` yielded.
        windows: The tokens of each text of `sample`, truncated to one window.
        sample: The target and logit offsets of each window.
    """
    counts = np.bincount(sample.targets, minlength=len(network.bias))
    quotas = allocate_class_quotas(counts, max(SAMPLE_SIZE, SAMPLE_SIZE_PER_CLASS * len(counts)))
    rows = select_first_per_class(sample.targets.tolist(), quotas)
    vectors = network.embed_windows([windows[row] for row in rows], Precision.MIXED, layout).cpu()
    centre = vectors.mean(0)
    # The lower bound keeps near-identical training texts from producing weights that saturate on any other text.
    spread = ((vectors - centre).square().mean() + MIN_RELATIVE_STD**2 * centre.square().mean()).sqrt()
    features = (vectors - centre) / spread
    offsets = torch.from_numpy(sample.offsets[rows] + compute_log_sampling_rates(quotas, counts)).float()
    targets = torch.from_numpy(sample.targets[rows])
    weight = torch.zeros(network.weight.shape, requires_grad=True)
    bias = torch.zeros(network.bias.shape, requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe")

    def evaluate_objective() -> torch.Tensor:
        optimiser.zero_grad()
        loss = cross_entropy(features @ weight.T + bias + offsets, targets, reduction="sum")
        penalty = WEIGHT_PENALTY * len(centre) * weight.square().sum() + BIAS_PENALTY * bias.square().sum()
        objective = (loss + penalty) / len(rows)
        torch.autograd.backward(objective)
        return objective

    optimiser.step(evaluate_objective)  # type: ignore[no-untyped-call]
    network.load_state_dict({"weight": weight / spread, "bias": bias, "centre": centre}, strict=False)
