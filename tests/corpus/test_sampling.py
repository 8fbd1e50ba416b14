import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus import sampling


@pytest.mark.parametrize(
    ("hash_function", "expected"),
    [
        (sampling.hash_text, bytes.fromhex("fb41d7a2154b11d68ef20791")),
        (sampling.hash_exact_text, bytes.fromhex("06bfb37e59f28b5d")),
        (sampling.hash_text_ignoring_spacing, bytes.fromhex("ed6e9ea6ebd0f27d5716e5669834caad")),
        (sampling.compute_exact_crc32, 3526868374),
        (sampling.compute_stripped_crc32, 2825126011),
        (sampling.compute_lowercase_crc32, 1372736200),
    ],
)
def test_text_hash_is_stable(hash_function, expected):
    assert hash_function(" Straße  \ud83d A\n") == expected


@given(st.lists(st.integers(0, 50), min_size=1, max_size=8), st.integers(0, 200))
def test_allocate_quota_uses_highest_cap_within_total(sizes, total):
    caps = [cap for cap in range(1, 51) if sum(min(size, cap) for size in sizes) <= total]
    expected = [min(size, max(caps, default=1)) for size in sizes]
    assert sampling.allocate_quota(sizes, total) == expected


@given(st.integers(0, 100), st.integers(1, 20))
def test_sample_by_stride_respects_max_count(item_count, max_count):
    sample = sampling.sample_by_stride(range(item_count), max_count)
    assert len(sample) <= max_count
    assert item_count >= max_count or len(sample) == item_count
