"""Inspects a knowledge base after an injected fault."""

import hashlib
import json
import re
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import pyoxigraph as ox

from ontolore import Lore
from ontolore.errors import NoModelError
from ontolore.kb.database import FILE_NAME, INDEX_NAME
from ontolore.kb.documents import INFERRED_KINDS
from ontolore.kb.index.snapshots import INFERRED_GRAPH
from ontolore.kb.migrations import list_tables
from ontolore.kb.rdf.ntriples import parse_quads

NO_KNOWLEDGE_BASE = "no knowledge base"
_MAX_SNAPSHOT_COUNT = 2
# These depend on the time, or on random commit ids.
_VOLATILE_TABLES = ("commits", "checksums")
_VOLATILE_SETTINGS = ("stamp", "erase")
_VOLATILE_FIELDS = ("learned_at", "ended_at", "seconds")
_VOLATILE_TRIPLES = re.compile(rb"(?m)^.*(#dateTime>|#seconds> ).*\n")
_INVALID_SOURCE_QUERY = """ASK {
  ?task lore:servedBy/prov:wasDerivedFrom+ ?source .
  FILTER STRSTARTS(STR(?source), STR(task:))
  FILTER (?source != ?task)
  FILTER (EXISTS { ?source lore:forbiddenFor ?task } || NOT EXISTS { ?source a lore:Task })
}"""


def hash_database(connection: sqlite3.Connection) -> str:
    """Return a hash of all rows in the database, except for times and random commit ids."""
    serialized_rows = []
    for table in list_tables(connection):
        if table in _VOLATILE_TABLES:
            continue
        cursor = connection.execute(f"SELECT * FROM {table}")
        columns = [column[0] for column in cursor.description]
        for values in cursor:
            row = dict(zip(columns, values, strict=True))
            if table == "settings" and row["key"] in _VOLATILE_SETTINGS:
                continue
            if "record" in row:
                record = json.loads(row["record"]) | dict.fromkeys(_VOLATILE_FIELDS)
                row["record"] = json.dumps(record, sort_keys=True)
            if "triples" in row:
                row["triples"] = _VOLATILE_TRIPLES.sub(b"", zlib.decompress(row["triples"]))
            serialized_rows.append(repr((table, row)))
    return hashlib.sha256("".join(sorted(serialized_rows)).encode()).hexdigest()


def _connect(kb_directory: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(kb_directory / FILE_NAME))


def hash_knowledge_base(kb_directory: Path) -> str:
    """Return `hash_database` of the database in `kb_directory`, or `NO_KNOWLEDGE_BASE` if there is none."""
    if not (kb_directory / FILE_NAME).exists():
        return NO_KNOWLEDGE_BASE
    with _connect(kb_directory) as connection:
        return hash_database(connection)


def is_index_consistent(kb_directory: Path) -> bool:
    """Return True if the last commit's snapshot exists and has exactly the database's triples. Nothing is rebuilt."""
    expected_store = ox.Store()
    inferred_graph = ox.NamedNode(INFERRED_GRAPH.strip("<>"))
    with _connect(kb_directory) as connection:
        (commit_id,) = connection.execute("SELECT value FROM settings WHERE key = 'stamp'").fetchone()
        for kind, compressed_triples in connection.execute("SELECT kind, triples FROM documents"):
            ntriples = zlib.decompress(compressed_triples)
            expected_store.extend(parse_quads(ntriples, None))
            if kind in INFERRED_KINDS:
                expected_store.extend(parse_quads(ntriples, inferred_graph))
    snapshot = kb_directory / INDEX_NAME / commit_id
    return snapshot.is_dir() and set(ox.Store.read_only(str(snapshot))) == set(expected_store)


def get_scores_by_task(lore: Lore, texts: list[str]) -> dict[str, object]:
    """Return each task's scores for `texts`, or None for a task that has no model to serve."""
    scores_by_task: dict[str, object] = {}
    for task in lore.tasks():
        try:
            scores_by_task[task.name] = lore.predict(task.name, texts).scores.tolist()
        except NoModelError:
            scores_by_task[task.name] = None
    return scores_by_task


def serves_noncompliant_model(lore: Lore) -> bool:
    """Return True if a served model derives from a task that is forbidden for its own task, or was deleted."""
    return bool(lore.query(_INVALID_SOURCE_QUERY))


def contains_text(kb_directory: Path, text: str) -> bool:
    """Return True if `text` occurs in a file or a compressed document of the knowledge base."""
    contents = [path.read_bytes() for path in kb_directory.rglob("*") if path.is_file()]
    with _connect(kb_directory) as connection:
        contents += [zlib.decompress(triples) for (triples,) in connection.execute("SELECT triples FROM documents")]
    return any(text.encode() in content for content in contents)


def find_leftover_files(kb_directory: Path) -> list[str]:
    """Return the names of the entries in `kb_directory` other than the database and at most two snapshots."""
    leftovers = [path.name for path in kb_directory.iterdir() if not path.name.startswith((FILE_NAME, INDEX_NAME))]
    snapshots = sorted(path.name for path in (kb_directory / INDEX_NAME).iterdir())
    if len(snapshots) > _MAX_SNAPSHOT_COUNT:
        return leftovers + snapshots
    return leftovers + [name for name in snapshots if name.startswith(".")]
