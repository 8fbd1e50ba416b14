"""Writes to an Oxigraph store on disk.

RocksDB's background threads do not survive a fork, and a forked process would wait for them indefinitely. So a process
whose parent has written to a store delegates its writes to a subprocess, which runs this module.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyoxigraph as ox

from ontolore.ipc import encode_header, receive_message, run_module
from ontolore.kb.rdf.ntriples import parse_quads

_writer_process_ids: set[int] = set()  # this process or its ancestors, if they have started RocksDB's threads


class IndexUpdate(NamedTuple):
    """Triples to add to, or remove from, one graph of a store."""

    ntriples: bytes
    graph: str | None = None  # an IRI without brackets, or None for the default graph
    is_removal: bool = False

    def parse_quads(self) -> Iterator[ox.Quad]:
        """Return the triples as quads in `graph`."""
        return parse_quads(self.ntriples, ox.NamedNode(self.graph) if self.graph else None)


def write_store(directory: Path, updates: Iterable[IndexUpdate]) -> None:
    """Apply updates to a store, and flush it.

    Args:
        directory: The store. If the directory is empty, a new store is bulk-loaded.
        updates: The updates, in order. Those for a new store must all be additions.

    Raises:
        OSError: If the store cannot be written.
    """
    if _writer_process_ids - {os.getpid()}:
        _write_in_subprocess(directory, updates)
        return
    _writer_process_ids.add(os.getpid())
    is_new = not any(directory.iterdir())
    store = ox.Store(directory)
    try:
        if is_new:
            store.bulk_extend(quad for update in updates for quad in update.parse_quads())
        else:
            for update in updates:
                if update.is_removal:
                    for quad in update.parse_quads():
                        store.remove(quad)
                else:
                    store.extend(update.parse_quads())
        store.flush()
    finally:
        del store  # a traceback that referred to it would keep it open


def _write_in_subprocess(directory: Path, updates: Iterable[IndexUpdate]) -> None:
    result = run_module(__name__, str(directory), input_chunks=_encode_updates(updates))
    if result.returncode:
        last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise OSError(last_line or "the index could not be written")


def _encode_updates(updates: Iterable[IndexUpdate]) -> Iterator[bytes]:
    for update in updates:
        yield encode_header({"graph": update.graph, "is_removal": update.is_removal}, update.ntriples)
        yield update.ntriples


def _receive_updates() -> Iterator[IndexUpdate]:
    with suppress(EOFError):
        while True:
            header, ntriples = receive_message(sys.stdin.buffer)
            yield IndexUpdate(ntriples, **header)


if __name__ == "__main__":
    write_store(Path(sys.argv[1]), _receive_updates())
