"""The graph as SQLite stores it: documents, which are sets of triples that are replaced as a unit."""

import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum
from operator import methodcaller
from typing import NamedTuple, cast

from ontolore.kb.checksums import Checksums
from ontolore.kb.rdf.ntriples import serialize_ntriples
from ontolore.ontology.names import PREFIXES, Node, Triple

_split_triple = methodcaller("split", " ", 2)
_TERM_PREFIX = f"<{PREFIXES['term']}"
_COMPRESSION_LEVEL = 3
_PATCH_COMPRESSION_LEVEL = 1


class DocumentKind(StrEnum):
    """What a document holds. Each comment starts with what the document's key is. The values are stored."""

    SCHEMA = "schema"  # empty: the ontology, with users' axioms
    FACTS = "facts"  # the name of the imported file
    TASK = "task"  # the task: its name, labels and tags
    POLARITIES = "polarities"  # the task
    NAMES = "names"  # the task: the terms that are named entities in it
    FAMILY = "family"  # the task
    CANDIDATES = "candidates"  # empty: the groups that `discover` last recorded
    ASSESSMENTS = "assessments"  # the target
    SERVING = "serving"  # the task
    MODEL = "model"  # the model: its run and lineage
    TERM = "term"  # the term's node: its text, lemmas and vote tallies
    RECORD = "record"  # a task that an imported graph describes, but that was not learned here
    CATALOGUE_INFERRED = "catalogue-inferred"  # empty: what follows from the schema, facts and tasks alone
    DECIDED = "decided"  # the target: the gate's conclusions
    INFERRED = "inferred"  # the subject's node: all other conclusions


CATALOGUE_KINDS = (DocumentKind.SCHEMA, DocumentKind.FACTS, DocumentKind.TASK)
INFERRED_KINDS = (DocumentKind.CATALOGUE_INFERRED, DocumentKind.DECIDED, DocumentKind.INFERRED)
ASSERTED_KINDS = tuple(kind for kind in DocumentKind if kind not in INFERRED_KINDS)
# The gate reads these. Of the other kinds, which are large, only a full scan is verified.
_ALWAYS_VERIFIED_KINDS = (*CATALOGUE_KINDS, DocumentKind.CATALOGUE_INFERRED)


class DocumentChange(NamedTuple):
    """A document's triples before the transaction, and now."""

    old: set[Triple]
    new: set[Triple]


def find_term_nodes(triples: Iterable[Triple]) -> set[Node]:
    """Return the IRIs of the terms that are the subject or object of any of `triples`."""
    return {node for subject, _, value in triples for node in (subject, value) if node.startswith(_TERM_PREFIX)}


class Documents:
    """The documents of one transaction, with a log of its changes.

    Args:
        connection: The transaction's connection.
        checksums: Verifies rows before they are read. A read raises DamagedError if they do not match.

    Attributes:
        changes: The change of each modified document, by kind and key.
    """

    def __init__(self, connection: sqlite3.Connection, checksums: Checksums) -> None:
        self._connection = connection
        self._checksums = checksums
        self.changes: dict[tuple[DocumentKind, str], DocumentChange] = {}

    def get_triples(self, kind: DocumentKind, key: str = "") -> set[Triple]:
        """Return the triples of the document with this `kind` and `key`, or an empty set if there is none."""
        compressed = self._read_document(kind, key)
        return _decode_document(compressed) if compressed else set()

    def list_keys(self, kind: DocumentKind) -> list[str]:
        """Return the sorted keys of the documents of `kind`."""
        rows = self._connection.execute("SELECT key FROM documents WHERE kind = ? ORDER BY key", (kind,))
        return [key for (key,) in rows]

    def get_all_triples(self, *kinds: DocumentKind) -> set[Triple]:
        """Return the triples of all documents of `kinds`."""
        documents = (_decode_document(compressed) for kind in kinds for compressed in self._iter_compressed(kind))
        return set().union(*documents)

    def iter_serialized(self, kind: DocumentKind) -> Iterator[bytes]:
        """Yield each document of `kind` as N-Triples."""
        return map(zlib.decompress, self._iter_compressed(kind))

    def put_triples(self, kind: DocumentKind, key: str, triples: Iterable[Triple]) -> None:
        """Replace a document.

        Args:
            kind: The document's kind.
            key: Its key among the documents of that kind.
            triples: Its new content. If there are no triples, the document is deleted.
        """
        current = self.get_triples(kind, key)
        new = set(triples)
        if current == new:
            return
        earlier_change = self.changes.get((kind, key))
        old = current if earlier_change is None else earlier_change.old
        self.changes[kind, key] = DocumentChange(old, new)
        if new:
            self._write_document(kind, key, serialize_ntriples(sorted(new)), _COMPRESSION_LEVEL)
        else:
            self._connection.execute("DELETE FROM documents WHERE kind = ? AND key = ?", (kind, key))

    def patch_triples(self, kind: DocumentKind, key: str, removed: set[Triple], added: set[Triple]) -> None:
        """Make a small change to a large document without decoding it. `changes` then holds only the patched triples.

        Args:
            kind: The document's kind.
            key: Its key among the documents of that kind.
            removed: Triples that it holds, to delete.
            added: Triples that it lacks, to insert.
        """
        if find_term_nodes(removed | added) or (kind, key) in self.changes:  # mentions are counted by whole documents
            self.put_triples(kind, key, (self.get_triples(kind, key) - removed) | added)
        elif removed or added:
            compressed = self._read_document(kind, key)
            lines = zlib.decompress(compressed).splitlines() if compressed else []
            removed_lines = set(serialize_ntriples(removed).splitlines())
            retained = b"".join([line + b"\n" for line in lines if line not in removed_lines])
            self._write_document(kind, key, retained + serialize_ntriples(sorted(added)), _PATCH_COMPRESSION_LEVEL)
            self.changes[kind, key] = DocumentChange(removed, added)

    def get_changed_triples(self, *kinds: DocumentKind) -> set[Triple]:
        """Return the triples that this transaction added to, or removed from, documents of `kinds`."""
        return set().union(*(old ^ new for old, new in self.list_changes(*kinds)))

    def get_added_triples(self, kind: DocumentKind) -> set[Triple]:
        """Return the triples that this transaction added to documents of `kind`."""
        return set().union(*(new - old for old, new in self.list_changes(kind)))

    def get_removed_triples(self) -> set[Triple]:
        """Return the triples that this transaction removed from any document."""
        return set().union(*(old - new for old, new in self.changes.values()))

    def list_changes(self, *kinds: DocumentKind) -> list[DocumentChange]:
        """Return this transaction's changes to documents of `kinds`."""
        return [change for (kind, _), change in self.changes.items() if kind in kinds]

    def update_mention_counts(self) -> set[Node]:
        """Update the number of documents that mention each term. Call it once in a transaction.

        Returns:
            The terms whose count changed.
        """
        deltas: Counter[Node] = Counter()
        for (kind, _), (old, new) in self.changes.items():
            if kind not in (DocumentKind.TERM, DocumentKind.INFERRED) and find_term_nodes(old ^ new):
                deltas.update(find_term_nodes(new))
                deltas.subtract(find_term_nodes(old))
        self._connection.executemany(
            "INSERT INTO mentions VALUES (?, ?)"
            " ON CONFLICT (term) DO UPDATE SET documents = documents + excluded.documents",
            deltas.items(),
        )
        self._connection.executemany("DELETE FROM mentions WHERE term = ? AND documents = 0", zip(deltas))
        return {term for term, delta in deltas.items() if delta}

    def is_mentioned(self, term: Node) -> bool:
        """Return True if a document mentioned `term` at the last `update_mention_counts`."""
        return self._connection.execute("SELECT 1 FROM mentions WHERE term = ?", (term,)).fetchone() is not None

    def _read_document(self, kind: DocumentKind, key: str) -> bytes | None:
        if kind in _ALWAYS_VERIFIED_KINDS:
            self._checksums.verify_rows("documents", kind)
        statement = "SELECT triples FROM documents WHERE kind = ? AND key = ?"
        row = self._connection.execute(statement, (kind, key)).fetchone()
        return row[0] if row else None

    def _write_document(self, kind: DocumentKind, key: str, ntriples: bytes, compression_level: int) -> None:
        compressed = zlib.compress(ntriples, compression_level)
        self._connection.execute("INSERT OR REPLACE INTO documents VALUES (?, ?, ?)", (kind, key, compressed))

    def _iter_compressed(self, kind: DocumentKind) -> Iterator[bytes]:
        self._checksums.verify_rows("documents", kind)
        rows = self._connection.execute("SELECT triples FROM documents WHERE kind = ?", (kind,))
        return (compressed for (compressed,) in rows)


def _decode_document(compressed: bytes) -> set[Triple]:
    lines = zlib.decompress(compressed).decode().split(" .\n")[:-1]
    return cast(set[Triple], set(map(tuple, map(_split_triple, lines))))
