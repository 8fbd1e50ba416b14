"""Converts texts to tokens, tokens to windows, and windows to batches of similar length."""

from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

Tokens = NDArray[np.int32]
Indices = NDArray[np.intp]

TEXTS_PER_CHUNK = 1_024
_MIN_SORT_GROUP_COUNT = 4
_MAX_BATCHES_PER_SORT_GROUP = 32


def tokenize_texts(tokenizer: Tokenizer, texts: Sequence[str]) -> Iterator[Tokens]:
    """Tokenize texts, after replacing each run of white space with one space.

    Args:
        tokenizer: The encoder's tokenizer.
        texts: The texts. Lone surrogates are read as "?".

    Yields:
        The token ids of each text, without special tokens.
    """
    for chunk in batched(texts, TEXTS_PER_CHUNK, strict=False):
        normalized_texts = [" ".join(text.split()).encode(errors="replace").decode() for text in chunk]
        for encoding in tokenizer.encode_batch_fast(normalized_texts, add_special_tokens=False):
            yield np.array(encoding.ids, dtype=np.int32)


def truncate_middle(tokens: Tokens, size: int) -> Tokens:
    """Return at most `size` tokens: half from the start of `tokens`, and half from the end.

    >>> truncate_middle(np.arange(10), 4).tolist()
    [0, 1, 8, 9]
    """
    if len(tokens) <= size:
        return tokens
    return np.concatenate([tokens[: size // 2], tokens[size // 2 - size :]])


def split_windows(tokens: Tokens, size: int) -> list[Tokens]:
    """Split a text into the fewest windows that cover it and overlap by at least an eighth.

    Args:
        tokens: The text's token ids.
        size: The length of every window, unless the text is shorter. The last window is not shortened, because an
            encoder's mean vector depends on the length of its input.

    Returns:
        The windows, evenly spaced and in order.

    >>> [(int(window[0]), int(window[-1])) for window in split_windows(np.arange(32), 16)]
    [(0, 15), (8, 23), (16, 31)]
    """
    last_start = max(len(tokens) - size, 0)
    max_stride = size - size // 8
    stride_count = -(-last_start // max_stride)
    return [tokens[start : start + size] for start in np.linspace(0, last_start, stride_count + 1, dtype=int)]


def batch_by_length(lengths: Indices, max_tokens: int, *, equal_lengths: bool = False) -> Iterator[Indices]:
    """Group sequences into batches of similar length, the longest first.

    Args:
        lengths: The length of each sequence.
        max_tokens: The maximum size of a padded batch. A longer sequence is a batch of its own.
        equal_lengths: Whether all sequences in a batch must have the same length.

    Yields:
        The indices in `lengths` of each batch.

    >>> [rows.tolist() for rows in batch_by_length(np.array([10, 90, 12, 100]), 200)]
    [[3, 1], [2, 0]]
    >>> [rows.tolist() for rows in batch_by_length(np.array([10, 12, 10]), 200, equal_lengths=True)]
    [[1], [0, 2]]
    """
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        max_length = int(lengths[order[0]])
        batch_size = max(1, max_tokens // max_length)
        if equal_lengths:
            batch_size = int((lengths[order[:batch_size]] == max_length).sum())
        yield order[:batch_size]
        order = order[batch_size:]


def shuffle_batches(lengths: Indices, batch_size: int, generator: np.random.Generator) -> list[Indices]:
    """Divide the examples of one epoch into random batches that need little padding.

    Args:
        lengths: The length of each example.
        batch_size: The maximum number of examples in a batch.
        generator: The source of randomness.

    Returns:
        Batches that contain each index in `lengths` once.
    """
    order = generator.permutation(len(lengths))
    # Examples are sorted by length only within random groups, so that the batches differ from epoch to epoch.
    batches_per_group = np.clip(len(order) // (_MIN_SORT_GROUP_COUNT * batch_size), 1, _MAX_BATCHES_PER_SORT_GROUP)
    group_indices = np.arange(len(order)) // (batch_size * int(batches_per_group))
    order = order[np.lexsort((lengths[order], group_indices))]
    batches = [order[start : start + batch_size] for start in range(0, len(order), batch_size)]
    return [batches[index] for index in generator.permutation(len(batches))]
