"""Serializes arrays and a JSON header as one safetensors file, with a checksum and the name of its term scheme."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ontolore.corpus.terms import SCHEME
from ontolore.errors import StoreError

Arrays = Mapping[str, NDArray[Any]]


def serialize_arrays(kind: str, header: Mapping[str, Any], arrays: Arrays, *, scheme: str = SCHEME) -> bytes:
    """Serialize arrays and their metadata.

    Args:
        kind: The type of the object, which is stored, and is also its name in error messages.
        header: Metadata that JSON can represent.
        arrays: The arrays by name. The names "header" and "checksum" are reserved.
        scheme: The version of the tokenization that the arrays depend on.

    Returns:
        A safetensors file. Equal arguments produce equal bytes.
    """
    header_json = json.dumps({"kind": kind, "scheme": scheme, **header}, separators=(",", ":"))
    tensors = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    tensors["header"] = np.frombuffer(header_json.encode(), np.uint8)
    checksum = np.array([_compute_checksum(tensors)], np.uint32)
    return safetensors.numpy.save({**tensors, "checksum": checksum})


def read_serialized_kind(data: bytes) -> str | None:
    """Return the `kind` in a serialized file's header, or None if the header is corrupt."""
    try:
        header = json.loads(safetensors.numpy.load(data)["header"].tobytes())
        return str(header["kind"])
    except safetensors.SafetensorError, KeyError, ValueError, TypeError:
        return None


def deserialize_arrays(kind: str, data: bytes, *, scheme: str = SCHEME) -> tuple[dict[str, Any], Arrays]:
    """Deserialize and verify the output of `serialize_arrays`.

    Args:
        kind: The expected type of the object.
        data: The file's content.
        scheme: The expected term scheme.

    Returns:
        The header and the arrays.

    Raises:
        StoreError: If `data` is corrupt, or has another kind or term scheme.
    """
    corruption_message = f"The stored {kind} is damaged. Run check, which reports how to repair it."
    try:
        tensors = safetensors.numpy.load(data)
        stored_checksum = tensors.pop("checksum").tolist()
        is_intact = stored_checksum == [_compute_checksum(tensors)]
        header = json.loads(tensors.pop("header").tobytes())
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise StoreError(corruption_message) from error
    if not is_intact or header["kind"] != kind:
        raise StoreError(corruption_message)
    if header["scheme"] != scheme:
        raise StoreError(
            f"The stored {kind} uses the term scheme {header['scheme']}, and this version reads {scheme}. "
            "Use the version of Ontolore that wrote it."
        )
    return header, tensors


def _compute_checksum(tensors: Arrays) -> int:
    checksum = 0
    for name, array in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.data, checksum)
    return checksum
