"""Text embeddings from a frozen encoder. A process caches them, so that a source is encoded once for all targets."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from ontolore.corpus.sampling import hash_text_ignoring_spacing

if TYPE_CHECKING:
    from ontolore.learners.teacher.network import Network

Vectors = NDArray[np.float32]

_WINDOW_TOKENS = 126  # a longer text is truncated in the middle
_CACHE_SIZE = 200_000  # vectors, which is 350 MB at 384 dimensions
_BATCH_SIZE = 1_024  # texts encoded before the lock is released for another thread

_cache = LRUCache[tuple[str, bytes], Vectors](_CACHE_SIZE)
_cache_lock = threading.RLock()


def embed_texts(encoder: str, texts: Sequence[str]) -> Vectors:
    """Compute the mean token vector of each text, or read it from the cache.

    Args:
        encoder: A name on the Hugging Face hub, or a directory.
        texts: One or more texts.

    Returns:
        Texts x dimensions.
    """
    vectors: list[Vectors] = []
    for batch in batched(texts, _BATCH_SIZE, strict=False):
        keys = [_get_cache_key(encoder, text) for text in batch]
        with _cache_lock:
            # The hits are read first, since an insertion may evict them.
            vector_by_key = {key: _cache[key] for key in keys if key in _cache}
            missing_texts = {key: text for key, text in zip(keys, batch, strict=True) if key not in vector_by_key}
            if missing_texts:
                new_vectors = _encode_texts(encoder, list(missing_texts.values()))
                vector_by_key.update(zip(missing_texts, new_vectors, strict=True))
                _cache.update((key, vector_by_key[key]) for key in missing_texts)
        vectors += [vector_by_key[key] for key in keys]
    return np.stack(vectors)


def cache_embeddings(encoder: str, texts: Sequence[str], vectors: Vectors) -> None:
    """Add to the cache the `vectors` that `embed_texts(encoder, texts)` returned in an earlier process."""
    with _cache_lock:
        _cache.update((_get_cache_key(encoder, text), vector) for text, vector in zip(texts, vectors, strict=True))


def _get_cache_key(encoder: str, text: str) -> tuple[str, bytes]:
    return encoder, hash_text_ignoring_spacing(text)


def _encode_texts(encoder: str, texts: list[str]) -> list[Vectors]:
    from ontolore.learners.teacher.batching import tokenize_texts, truncate_middle
    from ontolore.learners.teacher.devices import Precision, translate_memory_errors
    from ontolore.learners.teacher.quantization import has_int8

    network = _load_network(encoder)
    windows = [truncate_middle(tokens, network.window) for tokens in tokenize_texts(network.tokenizer, texts)]
    # Without int8, the last bits of a vector depend on its batch. On a CPU, scores must be exactly reproducible.
    encode_individually = network.device == "cpu" and not has_int8(network.device)
    batches = [[window] for window in windows] if encode_individually else [windows]
    with translate_memory_errors(network.device):
        batch_vectors = [network.embed_windows(batch, Precision.INT8).cpu().numpy() for batch in batches]
    return list(np.concatenate(batch_vectors))


@lru_cache(2)
def _load_network(encoder: str) -> Network:
    from ontolore.learners.teacher.devices import select_device
    from ontolore.learners.teacher.encoders import load_encoder
    from ontolore.learners.teacher.network import Network

    network = Network(*load_encoder(encoder), classes=1, window=_WINDOW_TOKENS)
    return network.requires_grad_(False).to(select_device())
