"""Windows and batches of tokens."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ontolore.learners.teacher.batching import batch_by_length, shuffle_batches, split_windows

LENGTH_ARRAYS = st.lists(st.integers(1, 500), min_size=1, max_size=200).map(np.array)


@given(length=st.integers(0, 3_000), size=st.integers(8, 500))
def test_split_windows_covers_text(length, size):
    windows = split_windows(np.arange(length), size)
    assert max(map(len, windows)) <= size
    assert np.unique(np.concatenate(windows)).tolist() == list(range(length))


@given(lengths=LENGTH_ARRAYS, max_tokens=st.integers(1, 4_000), equal_lengths=st.booleans())
def test_batch_by_length_partitions_within_budget(lengths, max_tokens, equal_lengths):
    batches = list(batch_by_length(lengths, max_tokens, equal_lengths=equal_lengths))
    assert not equal_lengths or all(np.ptp(lengths[rows]) == 0 for rows in batches)
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert all(len(rows) == 1 or len(rows) * lengths[rows].max() <= max_tokens for rows in batches)


@given(lengths=LENGTH_ARRAYS, batch_size=st.integers(1, 32))
def test_shuffle_batches_uses_each_example_once(lengths, batch_size):
    batches = shuffle_batches(lengths, batch_size, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))


def test_shuffle_batches_needs_little_padding():
    generator = np.random.default_rng(0)
    lengths = generator.integers(5, 128, 4_000)
    padded_size = sum(len(rows) * lengths[rows].max() for rows in shuffle_batches(lengths, 16, generator))
    assert padded_size < 1.05 * lengths.sum()
