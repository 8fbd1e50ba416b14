"""Serialises a job for a worker, and runs it there.

Large objects, called blobs, are pickled separately from the job and named by their hashes, so each is sent only once.
"""

import hashlib
import math
import pickle
import socket
import traceback
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from io import BytesIO
from typing import Any, NamedTuple

from cachetools import LRUCache

from ontolore.errors import ClusterError

# Classes are identified by name, so that serialising a job imports none of them.
_BLOB_CLASS_NAMES = {
    "Examples",
    "Counts",
    "MinedData",
    "TermModel",
    "PaperModel",
    "VectorModel",
    "PluginModel",
    "Teacher",
    "EncoderFiles",
}
_BLOB_CACHE_BYTES = 512 << 20  # in Ray's object store, and in each worker


class _Blob(NamedTuple):
    value: Any  # None in the sender, which tracks only the size
    size: int  # of its pickle, in bytes


class _BlobCache:
    """An LRU cache of blobs by hash. It exceeds its capacity only if the blobs of one job do."""

    def __init__(self) -> None:
        self._blobs: LRUCache[str, _Blob] = LRUCache(math.inf, getsizeof=lambda blob: blob.size)

    def get_blob(self, key: str) -> _Blob | None:
        return self._blobs.get(key)

    def add_blobs(self, blobs: Mapping[str, _Blob]) -> list[str]:
        """Add the blobs of one job, and return the keys of the other blobs that were evicted."""
        self._blobs.update(blobs)
        evicted_keys = []
        while self._blobs.currsize > _BLOB_CACHE_BYTES and len(self._blobs) > len(blobs):
            key, _ = self._blobs.popitem()
            evicted_keys.append(key)
        return evicted_keys


class SerializedJob(NamedTuple):
    """A job as it is sent to the driver.

    Attributes:
        body: The job's pickle, in which each blob is replaced by its key.
        blob_keys: The keys of all blobs that the job needs.
        new_blobs: The pickle of each of those blobs that the cluster does not have, by key.
        evicted_keys: The keys of the blobs that the cluster must delete, to stay within its capacity.
    """

    body: bytes
    blob_keys: list[str]
    new_blobs: dict[str, bytes]
    evicted_keys: list[str]


class JobSerializer:
    """Serialises the jobs of one connection, and tracks the blobs that the cluster has. It is not thread-safe."""

    def __init__(self) -> None:
        self._sent_blobs = _BlobCache()
        self._keys_by_object_id: dict[int, str] = {}  # of the live objects that have been serialised as blobs

    def serialize_job(self, job: Callable[[], Any]) -> SerializedJob:
        """Serialise a job. Its new blobs count as sent from now on, so the caller must send the result.

        Args:
            job: A callable that cloudpickle can serialise.

        Returns:
            The job's body, and the changes to the cluster's blobs.

        Raises:
            ClusterError: If the job cannot be pickled.
        """
        import cloudpickle

        required_blobs: dict[str, _Blob] = {}
        new_blobs: dict[str, bytes] = {}

        def add_blob(value: object) -> str:
            key = self._serialize_blob(value, new_blobs)
            required_blobs[key] = self._sent_blobs.get_blob(key) or _Blob(None, len(new_blobs[key]))
            return key

        class BlobPickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, value: object) -> Any:
                if type(value).__name__ in _BLOB_CLASS_NAMES and type(value).__module__.startswith("ontolore."):
                    return _get_worker_blob, (add_blob(value),)
                return super().reducer_override(value)

        body = BytesIO()
        try:
            BlobPickler(body).dump(job)
        except (pickle.PicklingError, TypeError) as error:
            raise ClusterError(
                f"A job cannot be sent to the cluster: {error}. If the learner is your own, put it in a module that"
                " every node has installed."
            ) from error
        evicted_keys = self._sent_blobs.add_blobs(required_blobs)
        return SerializedJob(body.getvalue(), list(required_blobs), new_blobs, evicted_keys)

    def _serialize_blob(self, value: object, new_blobs: dict[str, bytes]) -> str:
        """Return the key of `value`, and add its pickle to `new_blobs` unless the cluster has it."""
        import cloudpickle

        key = self._keys_by_object_id.get(id(value))
        if key is None:
            weakref.finalize(value, self._keys_by_object_id.pop, id(value), None)
        elif self._sent_blobs.get_blob(key) or key in new_blobs:
            return key
        data = cloudpickle.dumps(value)
        key = hashlib.sha256(data).hexdigest()
        if not self._sent_blobs.get_blob(key):
            new_blobs[key] = data
        self._keys_by_object_id[id(value)] = key
        return key


_worker_blob_cache = _BlobCache()


def _get_worker_blob(key: str) -> Any:
    blob = _worker_blob_cache.get_blob(key)
    assert blob is not None
    return blob.value


def run_serialized_job(body: bytes, blobs: Mapping[str, bytes], torch_threads: int) -> bytes:
    """Run a job in a worker.

    Args:
        body: The job's `SerializedJob.body`.
        blobs: The pickle of each blob that it needs, by key.
        torch_threads: The number of threads for torch, or 0 if the job is not a teacher's and torch is not imported.

    Returns:
        The pickle of `(result, None)`, or of `(None, exception)` if the job failed.
    """
    import cloudpickle

    worker_description = f"the worker on {socket.gethostname()}"
    try:
        if torch_threads:
            import torch

            torch.set_num_threads(torch_threads)
        job = _deserialize_job(body, blobs, worker_description)
        reply = bytes(cloudpickle.dumps((job(), None)))
        if torch_threads:
            torch.cuda.empty_cache()  # the GPU's next job may run in another process
        return reply
    except Exception as error:
        error.add_note(f"In {worker_description}:\n{traceback.format_exc()}")
        with suppress(Exception):  # some exceptions cannot be pickled or unpickled
            reply = bytes(cloudpickle.dumps((None, error)))
            pickle.loads(reply)
            return reply
        return pickle.dumps((None, ClusterError(f"A job failed in {worker_description}: {error!r}.")))


def _deserialize_job(body: bytes, blobs: Mapping[str, bytes], worker_description: str) -> Any:
    try:
        loaded_blobs = {
            key: _worker_blob_cache.get_blob(key) or _Blob(pickle.loads(data), len(data)) for key, data in blobs.items()
        }
        _worker_blob_cache.add_blobs(loaded_blobs)
        return pickle.loads(body)
    except (ImportError, AttributeError) as error:
        raise ClusterError(
            f"A job needs code that {worker_description} lacks: {error}. Install it on every node."
        ) from None
