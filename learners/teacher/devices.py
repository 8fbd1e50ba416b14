"""Selects the device and precision that a teacher runs in, and handles out-of-memory errors."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import Any

import torch
from numpy.typing import NDArray

from ontolore.errors import LimitError

logger = logging.getLogger(__name__)

# cuBLAS, cuDNN, MPS and the CPU allocators raise a plain RuntimeError.
_OUT_OF_MEMORY_MESSAGES = (
    "out of memory",
    "_STATUS_ALLOC_FAILED",
    "Invalid buffer size",
    "can't allocate memory",
    "not enough memory",
)
_ACCELERATOR_BATCH_TOKENS = {"cuda": 32_768, "mps": 8_192}
_CPU_BATCH_TOKENS = 1_024
_MIN_BATCH_TOKENS = 32


class Precision(Enum):
    """The number format that an encoder computes in."""

    FULL = "float32"
    MIXED = "float32 weights, bfloat16 products"
    HALF = "float16"
    INT8 = "int8 linear layers"


def select_device() -> str:
    """Return the first available device of "cuda", "mps" and "cpu"."""
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def has_bfloat16(device: str) -> bool:
    """Return True if `device` computes in bfloat16 natively. Emulation is slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device == "mps":
        return bool(torch.backends.mps.is_macos_or_newer(14, 0))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def set_precision(device: str, precision: Precision) -> torch.autocast:
    """Return a context that autocasts to bf16 if `precision` is MIXED and the hardware has bf16."""
    is_enabled = precision is Precision.MIXED and has_bfloat16(device)
    # A CUDA graph cannot use cached casts of the weights.
    return torch.autocast(device, dtype=torch.bfloat16, enabled=is_enabled, cache_enabled=False)


def copy_to_device(arrays: Iterable[NDArray[Any]], device: str) -> list[torch.Tensor]:
    """Return the arrays as tensors on `device`. A copy to CUDA does not wait for the GPU's queued work."""
    tensors = map(torch.from_numpy, arrays)
    if device == "cuda":
        return [tensor.pin_memory().to(device, non_blocking=True) for tensor in tensors]
    return [tensor.to(device) for tensor in tensors]


def _is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return any(message in str(error) for message in _OUT_OF_MEMORY_MESSAGES)


@contextmanager
def translate_memory_errors(device: str) -> Iterator[None]:
    """Convert an out-of-memory error inside the context to a LimitError.

    Args:
        device: The device that the error message names.

    Raises:
        LimitError: If the context's body runs out of memory.
    """
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not _is_out_of_memory(error):
            raise
        raise LimitError(
            f"The teacher ran out of memory on {device}, even with one text at a time. "
            "Free some memory, or name a smaller encoder with --encoder."
        ) from error


@dataclass
class TokenBudget:
    """The maximum number of tokens in a batch, which is halved after each out-of-memory error."""

    max_tokens: int

    @classmethod
    def from_device(cls, device: str) -> TokenBudget:
        """Return the initial budget for `device`."""
        # Once glibc has freed a block this large, it keeps smaller ones for reuse, which avoids many page faults.
        torch.empty(30 << 20, dtype=torch.uint8)
        return cls(_ACCELERATOR_BATCH_TOKENS.get(device, _CPU_BATCH_TOKENS))

    def run_with_retry[Result](self, function: Callable[[int], Result]) -> Result:
        """Call `function(max_tokens)`, and retry with half the budget after each out-of-memory error.

        Args:
            function: Processes its data in batches of at most that many tokens. It must be safe to call again.

        Returns:
            The result of the first call that succeeds.

        Raises:
            RuntimeError: Or MemoryError, from `function`, if memory runs out at the minimum budget.
        """
        while True:
            try:
                return function(self.max_tokens)
            except (RuntimeError, MemoryError) as error:
                if self.max_tokens <= _MIN_BATCH_TOKENS or not _is_out_of_memory(error):
                    raise
            self.max_tokens //= 2  # outside the handler, whose traceback still holds the failed batch
            logger.info("Out of memory: retrying with batches of at most %d tokens", self.max_tokens)
