"""The training loop, for every device."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched

import numpy as np
import torch
from torch import Tensor

from ontolore.learners.teacher.batching import Indices, Tokens
from ontolore.learners.teacher.devices import Precision, TokenBudget, copy_to_device, set_precision
from ontolore.learners.teacher.layouts import BatchLayout
from ontolore.learners.teacher.losses import Loss, TrainingState
from ontolore.learners.teacher.network import Network, build_runner
from ontolore.learners.teacher.sampling import TrainingSample
from ontolore.learners.teacher.thread_pool import get_thread_count, map_parallel

RATE_WARM_UP_FRACTION = 0.1
MAX_GRADIENT_NORM = 1.0


class FineTuner:
    """Trains the parameters of a network that require gradients.

    Args:
        network: The network to update in place, already on its device.
        layout: The layout that `network.open_training_layout` yielded.
        windows: The tokens of each text of `sample`, truncated to one window.
        sample: The target and logit offsets of each window.
        loss: The loss of each example.
    """

    def __init__(
        self, network: Network, layout: BatchLayout, windows: Sequence[Tokens], sample: TrainingSample, loss: Loss
    ) -> None:
        self._network = network
        self._layout = layout
        self._windows = windows
        self._lengths = layout.get_lengths(windows)
        self._loss = loss
        self._offsets, self._targets = copy_to_device([sample.offsets, sample.targets], network.device)
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        # A CUDA graph reads and writes fixed addresses, so these tensors are updated in place.
        self._gradients = [torch.zeros_like(parameter) for parameter in self._parameters]
        class_counts = np.bincount(sample.targets, minlength=len(network.bias))
        class_weights = class_counts.sum() / np.count_nonzero(class_counts) / np.maximum(class_counts, 1)
        self._state = TrainingState(
            fraction_done=torch.zeros((), device=network.device),
            class_weights=torch.tensor(class_weights, dtype=torch.float32, device=network.device),
        )

    def run_steps(self, steps: Sequence[Indices], peak_rate: float, progress: Callable[[int, int], None]) -> None:
        """Train with AdamW, at a learning rate that rises linearly to `peak_rate` and then falls linearly to zero.

        Args:
            steps: The indices of the windows in each optimiser step.
            peak_rate: The learning rate at the end of the warm-up.
            progress: Called after each step, with the number of completed steps and their total.
        """
        optimiser = torch.optim.AdamW(self._parameters, betas=(0.9, 0.98), eps=1e-6, weight_decay=0.0, fused=True)
        for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
            parameter.grad = gradient
        budget = TokenBudget.from_device(self._network.device)
        train_batch = build_runner(self._train_batch, self._layout, self._network.device)
        for step_count, step in enumerate(steps, start=1):
            fraction = step_count / (len(steps) + 1)
            self._state.fraction_done.fill_(fraction)
            budget.run_with_retry(partial(self._compute_step_gradients, train_batch, step))
            torch.nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
            rate_factor = min(fraction / RATE_WARM_UP_FRACTION, (1 - fraction) / (1 - RATE_WARM_UP_FRACTION))
            optimiser.param_groups[0]["lr"] = peak_rate * rate_factor
            optimiser.step()
            progress(step_count, len(steps))
        optimiser.zero_grad()

    def _compute_step_gradients(self, train_batch: Callable[..., None], step: Indices, max_tokens: int) -> None:
        """Set the gradients to those of the mean loss of `step`, in batches of at most `max_tokens`."""
        torch._foreach_zero_(self._gradients)
        device = self._network.device
        thread_count = get_thread_count(device)
        batches = [
            self._build_inputs(rows[indices], len(step))
            for rows in np.array_split(step, min(thread_count, len(step)))
            for indices in self._layout.split_batches(self._lengths[rows], max_tokens)
        ]
        if thread_count == 1:
            for inputs in batches:
                train_batch(*inputs)
            return
        for group in batched(batches, thread_count, strict=False):  # summed in order, whichever thread ends first
            for gradients in map_parallel(device, lambda inputs: self._compute_gradients(*inputs), group):
                torch._foreach_add_(self._gradients, gradients)

    def _build_inputs(self, rows: Indices, step_size: int) -> list[Tensor]:
        """Return the example index and loss weight of each of the layout's rows, then the layout's own inputs."""
        row_count = self._layout.get_row_count(len(rows))
        weights = np.zeros(row_count, dtype=np.float32)
        weights[: len(rows)] = 1 / step_size
        arrays = self._layout.collate_windows([self._windows[row] for row in rows])
        return copy_to_device([np.resize(rows, row_count), weights, *arrays], self._network.device)

    def _compute_gradients(self, rows: Tensor, weights: Tensor, *inputs: Tensor) -> list[Tensor]:
        with set_precision(self._network.device, Precision.MIXED):
            vectors = self._layout.encode_batch(self._network.encoder, *inputs)
        logits = self._network.apply_head(vectors) + self._offsets[rows]
        loss = (self._loss(logits, self._targets[rows], self._state) * weights).sum()
        return list(torch.autograd.grad(loss, self._parameters, materialize_grads=True))

    def _train_batch(self, *inputs: Tensor) -> None:
        torch._foreach_add_(self._gradients, self._compute_gradients(*inputs))
