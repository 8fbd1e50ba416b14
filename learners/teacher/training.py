"""Trains a teacher: samples the examples, fits the head to the frozen encoder, then fine-tunes both."""

import copy
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from transformers import PreTrainedModel

from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant
from ontolore.errors import InputError
from ontolore.learners.teacher.batching import Indices, Tokens, shuffle_batches, tokenize_texts, truncate_middle
from ontolore.learners.teacher.devices import has_bfloat16, select_device, translate_memory_errors
from ontolore.learners.teacher.encoders import load_encoder
from ontolore.learners.teacher.fine_tuning import FineTuner
from ontolore.learners.teacher.head_fitting import fit_head
from ontolore.learners.teacher.layouts import BatchLayout, PackedLayout
from ontolore.learners.teacher.losses import Loss, compute_log_loss
from ontolore.learners.teacher.model import Teacher
from ontolore.learners.teacher.network import Network
from ontolore.learners.teacher.sampling import sample_training_examples

logger = logging.getLogger(__name__)

MIN_WINDOW = 30  # tokens
REFERENCE_HIDDEN_SIZE = 384
PEAK_LEARNING_RATE = 1e-4  # at REFERENCE_HIDDEN_SIZE; a wider encoder needs a lower rate
WARM_START_RATE_FACTOR = 0.3  # multiplies the learning rate when training continues from a teacher
WARM_START_EPOCHS = 1
# Layers x hidden size squared, of the encoder that the CPU's token budget is set for.
REFERENCE_ENCODER_SIZE = 12 * REFERENCE_HIDDEN_SIZE**2
BFLOAT16_SPEEDUP = 1.8  # relative to float32
INT8_TRIAL_TEXTS = 200
_MIN_STEPS_PER_EPOCH = 16
_MIN_BATCH_SIZE = 4


@dataclass(frozen=True)
class TrainingConfig:
    """The hyperparameters that depend on the device.

    Attributes:
        max_training_tokens: The length that texts are truncated to, if whole windows would exceed `token_budget`.
        window: The maximum number of tokens that the encoder reads at once.
        batch_size: The maximum number of examples in an optimiser step.
        epochs: The maximum number of epochs. As many are run as fit in `token_budget`, and at least one.
        token_budget: The approximate number of tokens to train on, over all epochs.
        frozen_fraction: The fraction of the encoder's layers, from the input side, that is not trained.
    """

    max_training_tokens: int
    window: int
    batch_size: int
    epochs: int
    token_budget: int
    frozen_fraction: float


CPU_SETTING = TrainingConfig(
    max_training_tokens=126, window=254, batch_size=16, epochs=4, token_budget=900_000, frozen_fraction=1 / 3
)
GPU_SETTING = TrainingConfig(
    max_training_tokens=510, window=510, batch_size=32, epochs=4, token_budget=12_000_000, frozen_fraction=0
)


def train_teacher(
    examples: Examples,
    grant: Grant,
    *,
    encoder: str | Teacher,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
    device: str | None = None,
    loss: Loss = compute_log_loss,
    effort: float = 1,
) -> Teacher:
    """Fine-tune an encoder on the examples of a target and its sources, to predict `grant.labels`.

    Args:
        examples: The target's examples. Unlabelled ones are ignored.
        grant: The target's grant.
        encoder: The name or directory of a pretrained encoder; or, for a warm start, a teacher whose classes are
            `grant.labels`, which is copied and trained for one more epoch.
        seed: The seed of the batch order.
        progress: Called with the number of completed optimiser steps and their total.
        device: "cuda", "mps" or "cpu". The default is the best available device.
        loss: The loss of each example.
        effort: A multiplier of the device's token budget.

    Returns:
        An uncalibrated teacher, on `device`.

    Raises:
        InputError: If the encoder cannot be loaded, the examples have fewer than two labels, or training diverges.
        LimitError: If the device has too little memory for one text.
    """
    device = device or select_device()
    config = CPU_SETTING if device == "cpu" else GPU_SETTING
    is_warm_start = isinstance(encoder, Teacher)
    if isinstance(encoder, Teacher):
        encoder_name = encoder.encoder
        network = copy.deepcopy(encoder.network).requires_grad_(True)
        config = replace(config, epochs=WARM_START_EPOCHS)
    else:
        encoder_name = encoder
        network = Network(*load_encoder(encoder), classes=len(grant.labels), window=config.window)
    if device == "cpu":
        effort *= _estimate_relative_cpu_speed(network)
    config = replace(config, token_budget=int(config.token_budget * effort))

    sample = sample_training_examples(
        examples, grant, token_budget=config.token_budget, max_training_tokens=config.max_training_tokens
    )
    windows = [truncate_middle(tokens, network.window) for tokens in tokenize_texts(network.tokenizer, sample.texts)]
    if not is_warm_start:  # scoring must not read inputs that are longer than any in training
        network.window = min(network.window, max(MIN_WINDOW, *map(len, windows)))
    if sum(map(len, windows)) > config.token_budget:
        windows = [truncate_middle(tokens, config.max_training_tokens) for tokens in windows]

    batch_size = get_batch_size(len(windows), config)
    peak_rate = PEAK_LEARNING_RATE * (REFERENCE_HIDDEN_SIZE / len(network.centre)) ** 1.5
    if is_warm_start:
        peak_rate *= WARM_START_RATE_FACTOR
    report_progress = progress or (lambda done, total: None)
    with translate_memory_errors(device), torch.enable_grad():
        network.to(device)
        freeze_layers(network.encoder, config.frozen_fraction)
        with network.open_training_layout(batch_size) as layout:
            steps = _plan_steps(layout, windows, config, batch_size, seed)
            logger.debug("Fine-tuning %s on %s: %d examples, %d steps", encoder_name, device, len(windows), len(steps))
            report_progress(0, len(steps))
            if not is_warm_start:
                fit_head(network, layout, windows, sample)
            FineTuner(network, layout, windows, sample, loss).run_steps(steps, peak_rate, report_progress)
    network.requires_grad_(False)
    _round_to_stored_precision(network, encoder_name)
    return Teacher(grant.labels, encoder_name, network).try_int8(sample.texts[:INT8_TRIAL_TEXTS])


def get_batch_size(example_count: int, config: TrainingConfig) -> int:
    """Return `config.batch_size`, or a smaller size if `example_count` would give an epoch fewer than 16 steps."""
    return int(np.clip(example_count // _MIN_STEPS_PER_EPOCH, _MIN_BATCH_SIZE, config.batch_size))


def freeze_layers(encoder: PreTrainedModel, fraction: float) -> None:
    """Freeze the embeddings and the lowest layers, which shortens the backward pass.

    Args:
        encoder: The encoder to change in place. It is unchanged if its layers are not in one `ModuleList`.
        fraction: The fraction of the layers to freeze, rounded down.
    """
    layer_count = encoder.config.num_hidden_layers
    for module in encoder.modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == layer_count:
            encoder.requires_grad_(False)
            module[int(fraction * layer_count) :].requires_grad_(True)
            return


def _estimate_relative_cpu_speed(network: Network) -> float:
    """Return the factor, at most 1, by which to scale the token budget so that training takes about the usual time."""
    encoder_size: int = network.encoder.config.num_hidden_layers * len(network.centre) ** 2
    slowdown = 1 if has_bfloat16("cpu") else BFLOAT16_SPEEDUP
    return min(1, REFERENCE_ENCODER_SIZE / encoder_size / slowdown)


def _plan_steps(
    layout: BatchLayout, windows: Sequence[Tokens], config: TrainingConfig, batch_size: int, seed: int
) -> list[Indices]:
    """Return the example indices of each optimiser step, over all epochs."""
    generator = np.random.default_rng(seed % 2**64)
    lengths = layout.get_lengths(windows)
    epoch_count = int(np.clip(config.token_budget // lengths.sum(), 1, config.epochs))
    if isinstance(layout, PackedLayout):  # it has no padding, so batches need not be of similar lengths
        lengths = np.ones_like(lengths)
    return [rows for _ in range(epoch_count) for rows in shuffle_batches(lengths, batch_size, generator)]


def _round_to_stored_precision(network: Network, encoder_name: str) -> None:
    """Round the encoder to float16 now, so that storing the teacher changes no score."""
    for name, tensor in network.encoder.state_dict().items():
        if not tensor.is_floating_point():
            continue
        tensor.copy_(tensor.half())
        if not tensor.isfinite().all():
            raise InputError(
                f"Encoder {encoder_name}: after training, {name} is NaN or outside the range of float16, in which "
                "teachers are stored. Choose another encoder with --encoder."
            )
