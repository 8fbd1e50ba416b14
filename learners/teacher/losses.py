"""The losses that teachers are trained with."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

WARM_UP_FRACTION = 0.5


@dataclass(frozen=True)
class TrainingState:
    """What a loss may read about the run. Both fields are tensors on the device, so that a CUDA graph can read them.

    Attributes:
        fraction_done: The completed fraction of training, as a scalar.
        class_weights: The inverse frequency of each class, scaled so that the examples' mean weight is 1.
    """

    fraction_done: Tensor
    class_weights: Tensor


# (logits, true class indices, the training state) -> the loss of each example
type Loss = Callable[[Tensor, Tensor, TrainingState], Tensor]


def compute_log_loss(logits: Tensor, targets: Tensor, state: TrainingState) -> Tensor:
    """Compute the cross-entropy.

    Args:
        logits: Examples x classes.
        targets: The index of each example's true class.
        state: Unused; it is part of the `Loss` signature.

    Returns:
        The loss of each example.
    """
    return cross_entropy(logits, targets, reduction="none")


def compute_bbsc_loss(logits: Tensor, targets: Tensor, state: TrainingState) -> Tensor:
    """Compute BBSC's absolute difference between predicted and true probabilities, after a cross-entropy warm-up.

    The absolute loss is 2(1 - p), where p is the probability of the true class. Its gradient is 2p times that of
    cross-entropy, so a confident error has almost none. Without the warm-up, a rare class is never learned. The loss
    also approximates the error rate, which favours the most frequent class, so the classes are weighted equally.

    Args:
        logits: Examples x classes.
        targets: The index of each example's true class.
        state: The warm-up ends when its `fraction_done` reaches WARM_UP_FRACTION.

    Returns:
        The loss of each example.

    >>> states = [TrainingState(torch.tensor(done), class_weights=torch.tensor([3.0, 0.6])) for done in (0.0, 1.0)]
    >>> [round(compute_bbsc_loss(torch.zeros(1, 2), torch.tensor([0]), state).item(), 2) for state in states]
    [0.69, 3.0]
    """
    log_loss = compute_log_loss(logits, targets, state)
    absolute_loss = -2 * torch.expm1(-log_loss) * state.class_weights[targets]
    return torch.where(state.fraction_done < WARM_UP_FRACTION, log_loss, absolute_loss)
