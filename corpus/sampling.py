"""Deterministic sampling, and the definitions of "the same text".

A sample that takes the texts with the lowest hashes depends on neither the order of the input nor a random state.
The hashes are stored, or select training examples, so changing one changes stored formats or scores.

======================================  ===================  ==================================================
Function                                Ignores              Used for
======================================  ===================  ==================================================
`hash_text`                             outer whitespace     an example's stored key; students' source samples
`hash_exact_text`                       nothing              teachers' training samples
`hash_text_ignoring_spacing`            spacing              the key of the embedding cache
`compute_exact_crc32`                   nothing              the canonical order of a student's training rows
`compute_stripped_crc32`                outer whitespace     the keys of the texts that a student memorises
`compute_lowercase_crc32`               case and spacing     vector learners' source samples
`fold_case_and_spacing`                 case and spacing     deduplication of unlabelled texts
======================================  ===================  ==================================================

`near_duplicates` has the looser comparison that keeps validation sets apart from training sets.
"""

import zlib
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from numbers import Integral

from ontolore.errors import InputError

MAX_SEED = 2**32 - 1


def parse_seed(seed: object) -> int:
    """Convert a random seed to a Python integer.

    Args:
        seed: A Python or NumPy integer.

    Returns:
        The same value.

    Raises:
        InputError: If `seed` is not an integer from 0 to MAX_SEED.
    """
    if not isinstance(seed, Integral) or not 0 <= int(seed) <= MAX_SEED:
        raise InputError(f"The seed must be an integer from 0 to {MAX_SEED}, but is {seed!r}.")
    return int(seed)


def hash_text(text: str) -> bytes:
    """Return the 12-byte digest that identifies a text within a task. Outer whitespace is ignored."""
    return blake2b(text.strip().encode(errors="replace"), digest_size=12).digest()


def hash_exact_text(text: str) -> bytes:
    """Return an 8-byte digest of the text, including its outer whitespace."""
    return blake2b(text.encode(errors="replace"), digest_size=8).digest()


def hash_text_ignoring_spacing(text: str) -> bytes:
    """Return a 16-byte digest of the text, with each run of whitespace collapsed to one space."""
    return blake2b(" ".join(text.split()).encode(errors="replace"), digest_size=16).digest()


def compute_exact_crc32(text: str) -> int:
    """Return the CRC-32 of the text, including its outer whitespace and any lone surrogates."""
    return zlib.crc32(text.encode(errors="surrogatepass"))


def compute_stripped_crc32(text: str) -> int:
    """Return the CRC-32 of the text without its outer whitespace."""
    return zlib.crc32(text.strip().encode(errors="replace"))


def compute_lowercase_crc32(text: str) -> int:
    """Return the CRC-32 of the text in lower case, with each run of whitespace collapsed to one space."""
    return zlib.crc32(" ".join(text.lower().split()).encode(errors="replace"))


def fold_case_and_spacing(text: str) -> str:
    """Return the text case-folded, with each run of whitespace collapsed to one space.

    >>> fold_case_and_spacing(" Green  TEA ")
    'green tea'
    """
    return " ".join(text.casefold().split())


def sample_by_stride[Item](items: Sequence[Item], max_count: int) -> Sequence[Item]:
    """Select evenly spaced items, starting with the first.

    Args:
        items: The sequence to sample.
        max_count: The maximum size of the sample.

    Returns:
        Every n-th item, where n is `len(items) // max_count + 1`.

    >>> sample_by_stride("abcdefg", 3)
    'adg'
    """
    return items[:: len(items) // max_count + 1]


def allocate_quota(sizes: Iterable[int], total: int) -> list[int]:
    """Divide a sample among groups by max-min fairness: small groups are taken whole, and the others get equal quotas.

    Args:
        sizes: The number of items in each group.
        total: The maximum sum of the quotas. It is exceeded only to give every non-empty group one item.

    Returns:
        The number of items to take from each group.

    >>> allocate_quota([900, 5, 300], 405)
    [200, 5, 200]
    """
    sizes = list(sizes)
    capped_sizes = sorted(sizes, reverse=True)
    remaining = total
    while len(capped_sizes) > 1 and capped_sizes[-1] * len(capped_sizes) <= remaining:
        remaining -= capped_sizes.pop()
    max_quota = max(remaining // max(len(capped_sizes), 1), 1)
    return [min(size, max_quota) for size in sizes]
