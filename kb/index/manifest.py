"""A snapshot's manifest: the names, sizes and checksums of its files.

RocksDB opens a store whose own MANIFEST or log is truncated as if it were an older version, so only a separate manifest
can detect that.
"""

import json
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MANIFEST_NAME = "SEAL"
_READ_BLOCK_BYTES = 1 << 20


class ManifestEntry(NamedTuple):
    """The state of one file. It is stored as a JSON array, in this order."""

    mtime_ns: int
    size: int
    checksum: int


type Manifest = dict[str, ManifestEntry]  # by file name


def is_sst_file(file: Path) -> bool:
    """Return True if `file` is one of RocksDB's large tables, which are immutable and have checksums of their own."""
    return file.suffix == ".sst"


def write_manifest(directory: Path, base_manifest: Manifest) -> None:
    """Write the manifest of a snapshot.

    Args:
        directory: The snapshot, whose store must be closed.
        base_manifest: The manifest of the snapshot that it was cloned from. Unchanged SST files are not read again.
    """
    manifest = {file.name: _compute_entry(file, base_manifest.get(file.name)) for file in directory.iterdir()}
    (directory / MANIFEST_NAME).write_text(json.dumps(manifest), "utf-8")


def verify_manifest(directory: Path, *, read_all_files: bool = False) -> Manifest:
    """Compare a snapshot's files with its manifest.

    Args:
        directory: The snapshot, which need not exist.
        read_all_files: Whether to read also the SST files whose size and modification time are unchanged.

    Returns:
        The manifest, or an empty one if it is missing, is malformed or does not match.
    """
    try:
        stored = json.loads((directory / MANIFEST_NAME).read_bytes())
        manifest = {name: ManifestEntry(*fields) for name, fields in stored.items()}
        for name, expected in manifest.items():
            file = directory / Path(name).name  # never a path outside the directory
            actual = _compute_entry(file, None if read_all_files else expected)
            if (file.name, actual.size, actual.checksum) != (name, expected.size, expected.checksum):
                return {}
            if actual.mtime_ns != expected.mtime_ns and is_sst_file(file):  # a copy, which need be read only once
                with suppress(OSError):
                    os.utime(file, ns=(expected.mtime_ns, expected.mtime_ns))
    except OSError, ValueError, TypeError, AttributeError:
        return {}
    return manifest


def _compute_entry(file: Path, cached: ManifestEntry | None) -> ManifestEntry:
    status = file.stat()
    if cached and is_sst_file(file) and (cached.mtime_ns, cached.size) == (status.st_mtime_ns, status.st_size):
        return cached
    checksum = 0
    with file.open("rb") as stream:
        while block := stream.read(_READ_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return ManifestEntry(status.st_mtime_ns, status.st_size, checksum)
