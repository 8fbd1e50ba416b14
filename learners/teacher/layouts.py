"""How token windows become an encoder's input tensors: padded to a rectangle, or packed into one sequence."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedModel

from ontolore.learners.teacher.batching import Indices, Tokens, batch_by_length

type Arrays = tuple[NDArray[np.integer], ...]


@dataclass(frozen=True, kw_only=True)
class BatchLayout(ABC):
    """Groups windows into batches, builds a batch's inputs, and pools the encoder's output.

    Attributes:
        prefix: The special tokens before each window.
        suffix: The special tokens after each window.
        padding_id: The token id of unused slots.
    """

    prefix: Tokens
    suffix: Tokens
    padding_id: int

    def get_lengths(self, windows: Sequence[Tokens]) -> Indices:
        """Return the number of token slots that each window occupies."""
        return self._count_tokens(windows)

    @abstractmethod
    def split_batches(self, lengths: Indices, max_tokens: int) -> Iterator[Indices]:
        """Group windows into batches.

        Args:
            lengths: The result of `get_lengths` for the windows.
            max_tokens: The maximum number of slots in a batch. A longer window is a batch of its own.

        Yields:
            Batches that contain each index in `lengths` once.
        """

    @abstractmethod
    def collate_windows(self, windows: Sequence[Tokens]) -> Arrays:
        """Return the arrays that `encode_batch` takes as tensors, for the `windows` of one batch."""

    @abstractmethod
    def encode_batch(self, encoder: PreTrainedModel, *inputs: Tensor) -> Tensor:
        """Encode one batch.

        Args:
            encoder: An encoder whose attention implementation matches this layout.
            *inputs: The arrays from `collate_windows`, as tensors on the encoder's device.

        Returns:
            The mean token vector of each window, in float32, followed by filler rows up to `get_row_count`.
        """

    def get_row_count(self, window_count: int) -> int:
        """Return the number of rows that `encode_batch` returns for `window_count` windows, filler included."""
        return window_count

    def _count_tokens(self, windows: Sequence[Tokens]) -> Indices:
        return np.fromiter(map(len, windows), np.intp, len(windows)) + len(self.prefix) + len(self.suffix)

    def _concatenate_tokens(self, windows: Sequence[Tokens]) -> Tokens:
        return np.concatenate([part for window in windows for part in (self.prefix, window, self.suffix)])


@dataclass(frozen=True, kw_only=True)
class PaddedLayout(BatchLayout):
    """One row for each window, with an attention mask. It works on every device and architecture.

    Attributes:
        equal_lengths: Whether a batch holds only windows of one padded length. Quantisation to int8 amplifies the
            rounding differences that padding causes, so in int8 a window's padding must not depend on its batch.
    """

    equal_lengths: bool = False

    def get_lengths(self, windows: Sequence[Tokens]) -> Indices:
        counts = self._count_tokens(windows)
        # Few distinct shapes keep kernel caches small. Short texts have so few lengths that they still fill batches.
        multiple = np.where(counts > 32, 8, 2) if self.equal_lengths else 8
        return np.asarray(np.maximum(counts + -counts % multiple, multiple), dtype=np.intp)

    def split_batches(self, lengths: Indices, max_tokens: int) -> Iterator[Indices]:
        return batch_by_length(lengths, max_tokens, equal_lengths=self.equal_lengths)

    def collate_windows(self, windows: Sequence[Tokens]) -> Arrays:
        mask = np.arange(self.get_lengths(windows).max()) < self._count_tokens(windows)[:, None]
        token_ids = np.full(mask.shape, self.padding_id, dtype=np.int64)
        token_ids[mask] = self._concatenate_tokens(windows)
        mask[:, 0] = True  # an empty text has no token if the tokenizer adds none
        return token_ids, mask.astype(np.int64)

    def encode_batch(self, encoder: PreTrainedModel, *inputs: Tensor) -> Tensor:
        token_ids, mask = inputs
        states: Tensor = encoder(input_ids=token_ids, attention_mask=mask).last_hidden_state
        return torch.div((states.float() * mask[..., None]).sum(1), mask.sum(1, keepdim=True))


@dataclass(frozen=True, kw_only=True)
class PackedLayout(BatchLayout):
    """All windows in one sequence, for an encoder with packed attention. Batches have few distinct shapes.

    Attributes:
        first_position: The position id of each window's first token.
        max_length: The maximum length of a window, with its special tokens.
        max_windows: The maximum number of windows in a batch. `encode_batch` always returns this many rows.
        token_multiple: The sequence is padded to a multiple of this length.
    """

    first_position: int
    max_length: int
    max_windows: int
    token_multiple: int

    def split_batches(self, lengths: Indices, max_tokens: int) -> Iterator[Indices]:
        ends = np.cumsum(lengths)
        start = 0
        while start < len(lengths):
            stop = int(np.searchsorted(ends, ends[start] - lengths[start] + max_tokens, side="right"))
            stop = min(max(stop, start + 1), start + self.max_windows)
            yield np.arange(start, stop)
            start = stop

    def collate_windows(self, windows: Sequence[Tokens]) -> Arrays:
        ends = np.cumsum(self._count_tokens(windows))
        token_count = int(ends[-1])
        slot_count = token_count + -token_count % self.token_multiple
        token_ids = np.full(slot_count, self.padding_id, dtype=np.int64)
        token_ids[:token_count] = self._concatenate_tokens(windows)
        # The kernel leaves the output of a slot outside every sequence undefined, so filler sequences cover the rest.
        filler_count = self.max_windows - len(windows) + -(-self.token_multiple // self.max_length)
        filler_ends = np.minimum(token_count + self.max_length * np.arange(1, filler_count + 1), slot_count)
        boundaries = np.concatenate([[0], ends, filler_ends]).astype(np.int32)
        positions = np.arange(slot_count) - np.repeat(boundaries[:-1], np.diff(boundaries)) + self.first_position
        return token_ids, positions, boundaries

    def encode_batch(self, encoder: PreTrainedModel, *inputs: Tensor) -> Tensor:
        token_ids, positions, boundaries = inputs
        states: Tensor = encoder(
            input_ids=token_ids[None],
            position_ids=positions[None],
            cu_seq_lens_q=boundaries,
            max_length_q=self.max_length,
        ).last_hidden_state[0]
        starts = boundaries[: self.max_windows, None]
        ends = boundaries[1 : self.max_windows + 1, None]
        slots = torch.arange(len(token_ids), device=token_ids.device)
        membership = (starts <= slots) & (slots < ends)
        with torch.autocast(states.device.type, enabled=False):
            return membership.float() @ states.float() / (ends - starts).clamp(min=1)

    def get_row_count(self, window_count: int) -> int:
        return self.max_windows
