"""Marks an exported RDF file with its commit and a checksum, so that a later export can tell that it is unedited.

The marker adds no triple. It is a comment on the last line or, as JSON has no comments, an unused JSON-LD context term.
"""

import hashlib
import re
from pathlib import Path

_MARKER = re.compile(rb"urn:ontolore:export:([0-9a-f]{16}):([0-9a-f]{64})")
_MARKER_WINDOW_BYTES = 256  # the marker is within this distance of one end of the file
_JSONLD_START = b'{"@context": {'


def add_marker(document: bytes, rdf_format: str, commit_id: str) -> bytes:
    """Return an RDF document with a marker added.

    Args:
        document: The output of `write_rdf`.
        rdf_format: The format in which it was written.
        commit_id: The id of the exported commit.
    """
    if rdf_format == "jsonld":
        before = _JSONLD_START + b'\n  "ontolore-export": "'
        after = b'",' + document.removeprefix(_JSONLD_START)
    elif rdf_format == "rdfxml":
        before = document + b"<!-- "
        after = b" -->\n"
    else:
        before = document + b"# "
        after = b"\n"
    marker = f"urn:ontolore:export:{commit_id}:{_hash_parts(before, after)}".encode()
    return b"".join([before, marker, after])


def read_marked_commit_id(path: Path) -> str | None:
    """Return the commit id in the marker of the file `path`, or None if it has no marker or was edited."""
    with path.open("rb") as file:
        for offset in (max(path.stat().st_size - _MARKER_WINDOW_BYTES, 0), 0):
            file.seek(offset)
            marker = _MARKER.search(file.read(_MARKER_WINDOW_BYTES))
            if marker:
                file.seek(0)
                before = file.read(offset + marker.start())
                file.seek(offset + marker.end())
                is_unedited = _hash_parts(before, file.read()) == marker[2].decode()
                return marker[1].decode() if is_unedited else None
    return None


def _hash_parts(before: bytes, after: bytes) -> str:
    checksum = hashlib.sha256(before)
    checksum.update(after)
    return checksum.hexdigest()
