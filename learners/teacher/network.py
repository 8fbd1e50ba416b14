"""The teacher's network: an encoder, the mean of its token vectors, and a linear head."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import PreTrainedModel

from ontolore.learners.teacher.batching import Indices, Tokens
from ontolore.learners.teacher.cuda_graphs import CudaGraphRunner
from ontolore.learners.teacher.devices import Precision, TokenBudget, copy_to_device, has_bfloat16, set_precision
from ontolore.learners.teacher.layouts import BatchLayout, PackedLayout, PaddedLayout
from ontolore.learners.teacher.packed_attention import PACKED_ATTENTION, get_first_position, supports_packing
from ontolore.learners.teacher.quantization import has_int8, quantize_linear_layers
from ontolore.learners.teacher.thread_pool import map_parallel

# Every half-precision batch has this one shape, so a text runs through the same kernels in any batch.
SCORING_TOKENS = 8_192
SCORING_WINDOWS = 512
TRAINING_TOKEN_MULTIPLE = 256


@dataclass(frozen=True)
class _Backend:
    """An encoder in one precision."""

    layout: BatchLayout
    encode_batch: Callable[..., Tensor]
    max_tokens: int | None = None  # in a batch, if that is less than the device's budget


_converted_backends = WeakKeyDictionary[PreTrainedModel, dict[Precision, _Backend]]()


class Network(nn.Module):
    """An encoder with mean pooling and a linear head. It is never put in training mode, so it has no dropout.

    Args:
        encoder: The transformer.
        tokenizer: Its tokenizer, whose padding and truncation are disabled in place.
        classes: The number of the head's outputs.
        window: The maximum number of tokens in an input, without special tokens. It is reduced to the encoder's limit.

    Attributes:
        weight: The head's weights, classes x hidden size; initially zero.
        bias: The head's bias for each class.
        centre: The vector that the head subtracts from its input.
    """

    def __init__(self, encoder: PreTrainedModel, tokenizer: Tokenizer, *, classes: int, window: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.weight = nn.Parameter(torch.zeros(classes, encoder.config.hidden_size))
        self.bias = nn.Parameter(torch.zeros(classes))
        self.centre = nn.Buffer(torch.zeros(encoder.config.hidden_size))
        self.tokenizer = tokenizer
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # "[SEP]" in a text is only text
        probe = tokenizer.encode("a")
        first, last = np.flatnonzero(np.equal(probe.special_tokens_mask, 0))[[0, -1]]
        self._prefix = np.array(probe.ids[:first], dtype=np.int32)
        self._suffix = np.array(probe.ids[last + 1 :], dtype=np.int32)
        self._padding_id: int = getattr(encoder.config, "pad_token_id", None) or 0
        # Room is left for the special tokens, for padding, and for RoBERTa's positions, which start at 2.
        self.window = min(window, getattr(encoder.config, "max_position_embeddings", 512) - 12)
        self.eval()

    @property
    def device(self) -> str:
        """The device that holds the weights: "cuda", "mps" or "cpu"."""
        return self.bias.device.type

    @property
    def supports_packing(self) -> bool:
        """True if the encoder can read packed batches on its device."""
        return len(self._prefix) + len(self._suffix) > 0 and supports_packing(self.encoder.config, self.device)

    def export_weights(self) -> dict[str, Tensor]:
        """Return the weights on the CPU, the encoder's in half precision."""
        return {
            name: (tensor.half() if name.startswith("encoder.") and tensor.is_floating_point() else tensor).cpu()
            for name, tensor in self.state_dict().items()
        }

    @contextmanager
    def open_training_layout(self, batch_size: int) -> Iterator[BatchLayout]:
        """Switch the encoder to the attention implementation that trains fastest on its device, inside the context.

        Args:
            batch_size: The maximum number of windows in an optimiser step.

        Yields:
            The layout that this attention implementation reads.
        """
        original_attention = self.encoder.config._attn_implementation
        layout: BatchLayout = self._build_padded_layout()
        if self.supports_packing:
            self.encoder.set_attn_implementation(PACKED_ATTENTION)
            layout = self._build_packed_layout(max_windows=batch_size, token_multiple=TRAINING_TOKEN_MULTIPLE)
        elif self.device == "cpu" and has_bfloat16("cpu"):  # there the backward pass of SDPA is slower
            self.encoder.set_attn_implementation("eager")
        try:
            yield layout
        finally:
            self.encoder.set_attn_implementation(original_attention)

    def embed_windows(
        self, windows: Sequence[Tokens], precision: Precision, layout: BatchLayout | None = None
    ) -> Tensor:
        """Encode windows, without gradients and without waiting for a GPU.

        Args:
            windows: One or more token sequences, each no longer than `window`.
            precision: FULL is used if the device lacks this one. INT8 and HALF use a cached copy of the encoder, so
                they are for an encoder that will not be trained again.
            layout: The one that `open_training_layout` yielded, if the call is inside that context.

        Returns:
            The mean token vector of each window, in float32 on the network's device.
        """
        backend = self._get_backend(precision, layout or self._build_padded_layout())
        lengths = backend.layout.get_lengths(windows)

        def embed_batch(rows: Indices) -> Tensor:
            arrays = backend.layout.collate_windows([windows[row] for row in rows])
            with torch.no_grad(), set_precision(self.device, precision):
                return backend.encode_batch(*copy_to_device(arrays, self.device))[: len(rows)]

        def embed_batches(max_tokens: int) -> Tensor:
            batches = list(backend.layout.split_batches(lengths, min(max_tokens, backend.max_tokens or max_tokens)))
            (original_order,) = copy_to_device([np.argsort(np.concatenate(batches))], self.device)
            return torch.cat(map_parallel(self.device, embed_batch, batches))[original_order]

        return TokenBudget.from_device(self.device).run_with_retry(embed_batches)

    def apply_head(self, vectors: Tensor) -> Tensor:
        """Return the logits, windows x classes, for the mean token `vectors` of windows."""
        return nn.functional.linear(vectors - self.centre, self.weight, self.bias)

    def _get_backend(self, precision: Precision, layout: BatchLayout) -> _Backend:
        if precision is Precision.INT8 and has_int8(self.device):
            build_backend = self._build_int8_backend
        elif precision is Precision.HALF and self.supports_packing:
            build_backend = self._build_half_backend
        else:
            return _Backend(layout, partial(layout.encode_batch, self.encoder))
        backends = _converted_backends.setdefault(self.encoder, {})
        if precision not in backends:
            backends[precision] = build_backend()
        return backends[precision]

    def _build_int8_backend(self) -> _Backend:
        layout = self._build_padded_layout(equal_lengths=True)
        return _Backend(layout, partial(layout.encode_batch, quantize_linear_layers(self.encoder)))

    def _build_half_backend(self) -> _Backend:
        # Buffers stay in float32: rotary frequencies need its precision.
        half_weights = {
            id(weight): nn.Parameter(weight.detach().half(), requires_grad=False)
            for weight in self.encoder.parameters()
        }
        encoder = copy.deepcopy(self.encoder, half_weights)
        encoder.set_attn_implementation(PACKED_ATTENTION)
        layout = self._build_packed_layout(max_windows=SCORING_WINDOWS, token_multiple=SCORING_TOKENS)
        return _Backend(
            layout, build_runner(partial(layout.encode_batch, encoder), layout, self.device), SCORING_TOKENS
        )

    def _build_padded_layout(self, *, equal_lengths: bool = False) -> PaddedLayout:
        return PaddedLayout(
            prefix=self._prefix, suffix=self._suffix, padding_id=self._padding_id, equal_lengths=equal_lengths
        )

    def _build_packed_layout(self, *, max_windows: int, token_multiple: int) -> PackedLayout:
        return PackedLayout(
            prefix=self._prefix,
            suffix=self._suffix,
            padding_id=self._padding_id,
            first_position=get_first_position(self.encoder.config),
            max_length=self.window + len(self._prefix) + len(self._suffix),
            max_windows=max_windows,
            token_multiple=token_multiple,
        )


def build_runner[Output: Tensor | None](
    function: Callable[..., Output], layout: BatchLayout, device: str
) -> Callable[..., Output]:
    """Wrap a function in CUDA graphs, if its inputs have few enough shapes to amortise the captures.

    Args:
        function: A function of one batch's tensors, which meets the conditions of `CudaGraphRunner`.
        layout: The layout of the batches.
        device: The device of the tensors.

    Returns:
        A `CudaGraphRunner` for packed batches on CUDA, and otherwise `function` itself.
    """
    return CudaGraphRunner(function) if device == "cuda" and isinstance(layout, PackedLayout) else function
