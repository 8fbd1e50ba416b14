"""Attention over texts that are concatenated into one sequence with no padding, by PyTorch's FlashAttention kernel."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention.varlen import varlen_attn
from transformers import AttentionInterface, PreTrainedConfig

PACKED_ATTENTION = "ontolore_packed"
_MAX_HEAD_SIZE = 128

# Architectures in which tokens interact only through attention, and whose positions are an input.
_POSITIONS_FROM_ZERO = ("bert", "distilbert", "electra", "modernbert")
_POSITIONS_AFTER_PADDING_ID = ("camembert", "roberta", "xlm-roberta")


def has_flash_attention(device: str) -> bool:
    """Return True if `device` is an NVIDIA GPU from Ampere on, and this build of PyTorch has the kernel."""
    if device != "cuda" or torch.version.hip:
        return False
    return bool(torch.backends.cuda.is_flash_attention_available()) and torch.cuda.get_device_capability() >= (8, 0)


def supports_packing(config: PreTrainedConfig, device: str) -> bool:
    """Return True if an encoder with this configuration can read packed batches on `device`."""
    if config.model_type not in _POSITIONS_FROM_ZERO + _POSITIONS_AFTER_PADDING_ID:
        return False
    head_size = config.hidden_size // config.num_attention_heads
    is_bidirectional = not getattr(config, "is_decoder", False)
    return has_flash_attention(device) and is_bidirectional and head_size % 8 == 0 and head_size <= _MAX_HEAD_SIZE


def get_first_position(config: PreTrainedConfig) -> int:
    """Return the position id of a text's first token."""
    return int(config.pad_token_id) + 1 if config.model_type in _POSITIONS_AFTER_PADDING_ID else 0


def compute_packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    cu_seq_lens_q: Tensor,
    max_length_q: int,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Attend within each text. This is the signature of a `transformers` attention function.

    Args:
        module: The calling layer; unused.
        query: Shape (1, heads, tokens, head size).
        key: The same shape as `query`.
        value: The same shape as `query`.
        attention_mask: Always None.
        cu_seq_lens_q: The index of each text's first token, followed by the token count.
        max_length_q: An upper bound on the length of a text.
        scaling: The factor of the attention scores.
        sliding_window: If given, a token attends only to tokens less than this distance away.
        **_: Further options of the calling layer; unused.

    Returns:
        The output, of shape (1, tokens, heads, head size), and no attention weights.
    """
    # With a window, even one that covers every text, PyTorch selects the FlashAttention kernel and never cuDNN's.
    radius = max_length_q if sliding_window is None else sliding_window - 1
    query, key, value = (tensor[0].transpose(0, 1) for tensor in (query, key, value))
    bounds = cu_seq_lens_q, cu_seq_lens_q, max_length_q, max_length_q
    output = varlen_attn(query, key, value, *bounds, scale=scaling, window_size=(radius, radius))
    assert isinstance(output, Tensor)
    return output[None], None


AttentionInterface.register(PACKED_ATTENTION, compute_packed_attention)
