"""Full scans of the database, which find corruption by a failing disk or by another program."""

import json
import re
import shlex
import sqlite3
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from ontolore.corpus.sampling import hash_text
from ontolore.errors import StoreError
from ontolore.kb.checksums import COVERAGE, describe_corruption
from ontolore.kb.documents import DocumentKind
from ontolore.kb.migrations import list_tables
from ontolore.kb.record_triples import describe_task
from ontolore.kb.records import ROLES, Decision, LexicalRecord, ModelAssignment, ModelRecord, RuleRecord, TaskRecord
from ontolore.kb.store import Store
from ontolore.ontology.names import PREFIXES, Triple

# The exceptions that reading a corrupt row may raise.
CORRUPTION_ERRORS = (ValueError, TypeError, LookupError, AttributeError, zlib.error, sqlite3.IntegrityError)
_MAX_COMPRESSION_RATIO = 200  # N-Triples typically compress by a factor of 20
_ALWAYS_ALLOWED_BYTES = 256 << 20  # up to this size, a document may exceed that ratio, as one with long names does
_DECOMPRESSION_CHUNK_BYTES = 1 << 14
_COMMIT_ID_PATTERN = re.compile("[0-9a-f]{16}")
_TAG_PREFIX = f"<{PREFIXES['tag']}"


def find_corrupt_pages(store: Store) -> Iterator[str]:
    """Yield a message for the first defect that SQLite's integrity check finds in the file of `store`."""
    for (result,) in store.connection.execute("PRAGMA integrity_check(1)").fetchall():
        if result != "ok":
            yield f"SQLite reports: {result.splitlines()[-1]}."


def find_corrupt_rows(store: Store) -> Iterator[str]:
    """Yield a message for each corrupt row or table of `store` that only restoring a backup can repair."""
    mismatches = [
        describe_corruption(table, key)
        for table, coverage in COVERAGE.items()
        if not coverage.is_repairable
        for key in store.checksums.find_corrupt_keys(table)
    ]
    if mismatches:  # the checks below would read those rows
        yield from mismatches
        return
    has_invalid_rows = False
    for message in _find_invalid_rows(store):
        has_invalid_rows = True
        yield message
    violations = store.connection.execute("PRAGMA foreign_key_check").fetchall()
    for table in dict.fromkeys(table for table, *_ in violations):
        yield f"The table {table} refers to a task or a model that does not exist."
    if not has_invalid_rows and not _COMMIT_ID_PATTERN.fullmatch(str(store.get_setting("stamp"))):
        yield "The id of the last commit is invalid."


def find_repairable_corruption(store: Store) -> Iterator[str]:
    """Find the tasks and models whose corruption a command can repair.

    Args:
        store: A store in which `find_corrupt_rows` finds nothing.

    Yields:
        A message for each, with that command.
    """
    tasks_by_model: dict[str, list[str]] = {}
    for name, task in store.tasks.items():
        corrupt_data = _find_corrupt_task_data(store, task)
        if corrupt_data:
            command = "import" if task.lexicon else "learn"
            yield (
                f"The {corrupt_data} of {name} are damaged."
                f" Run forget {_format_arguments(name)}, and {command} it again with its tags."
            )
        for role in ROLES:
            model_id = store.get_assignment(name, role).model
            if model_id:
                tasks_by_model.setdefault(model_id, []).append(name)
    for model_id, task_names in tasks_by_model.items():
        yield from _find_model_corruption(store, model_id, task_names)


def _find_model_corruption(store: Store, model_id: str, task_names: list[str]) -> Iterator[str]:
    arguments = _format_arguments(*task_names)
    model = store.get_model(model_id)
    try:
        store.get_weights(model)
    except StoreError:
        command = "refresh" if model.role == "student" else "teach"
        yield (
            f"The {model.role} of {', '.join(task_names)} is damaged."
            f" Run {command} --force {arguments} to train it again."
        )
    if not store.has_intact_soft_labels(model_id):
        yield f"The soft labels of {model_id} are damaged. Run teach {arguments} to compute them again."


def _format_arguments(*task_names: str) -> str:
    """Return `task_names` as command-line arguments.

    >>> _format_arguments("tea pots", "-2024")
    "-- 'tea pots' -2024"
    """
    arguments = shlex.join(task_names)
    if any(name.startswith("-") for name in task_names):
        return f"-- {arguments}"
    return arguments


def _find_corrupt_task_data(store: Store, task: TaskRecord) -> Literal["texts", "examples", "counts"] | None:
    from ontolore.corpus.counts import Counts

    statement = "SELECT digest, CAST(label AS BLOB), CAST(text AS BLOB) FROM examples WHERE task = ?"
    label_counts: Counter[bytes | None] = Counter()
    for digest, label, text in store.connection.execute(statement, (task.name,)):
        label_counts[label] += 1
        if text is not None and hash_text(text.decode(errors="replace")) != digest:
            return "texts"
    expected_counts: Counter[bytes | None] = Counter({label.encode(): count for label, count in task.labels.items()})
    expected_counts[None] = task.unlabelled
    if label_counts != expected_counts or not store.checksums.is_intact("examples", task.name):
        return "examples"
    try:
        Counts.from_bytes(store.get_counts(task.name))
    except (StoreError, *CORRUPTION_ERRORS):
        return "counts"
    return None


def _find_invalid_rows(store: Store) -> Iterator[str]:
    stored_tables = list_tables(store.connection)
    for table, is_valid_row in _ROW_VALIDATORS.items():
        if table not in stored_tables:
            continue
        for row in store.connection.execute(f"SELECT * FROM {table}"):
            try:
                is_valid = is_valid_row(store, *row)
            except CORRUPTION_ERRORS:
                is_valid = False
            if not is_valid:
                yield f"The row {row[0]!s:.60} of the table {table} is invalid."


def _is_valid_task(store: Store, name: str, record: str, _summary: bytes) -> bool:
    """The gate reads a task's tags from the graph, and commands read them from its record, so the two must agree."""
    task = TaskRecord(**json.loads(record))
    if task.name != name:
        return False
    return _select_tags(describe_task(task)) == _select_tags(store.documents.get_triples(DocumentKind.TASK, name))


def _select_tags(triples: Iterable[Triple]) -> set[Triple]:
    return {triple for triple in triples if triple[1].startswith(_TAG_PREFIX)}


def _is_valid_assignment(store: Store, _task: str, role: str, record: str) -> bool:
    model_id = ModelAssignment(**json.loads(record)).model
    if role == "draft":
        return True
    return role in ROLES and (model_id is None or store.get_model(model_id).role == role)


def _is_valid_document(_store: Store, kind: str, _key: str, compressed: bytes) -> bool:
    """Decompress in chunks, as a forged document might not fit in memory."""
    decompressor = zlib.decompressobj()
    remaining_bytes = max(_MAX_COMPRESSION_RATIO * len(compressed), _ALWAYS_ALLOWED_BYTES)
    for start in range(0, len(compressed), _DECOMPRESSION_CHUNK_BYTES):
        remaining_bytes -= len(decompressor.decompress(compressed[start : start + _DECOMPRESSION_CHUNK_BYTES]))
        if remaining_bytes < 0:
            return False
    return decompressor.eof and kind in DocumentKind


# Each takes the store and a row's values. For an invalid row, it returns a false value or raises a corruption error.
_ROW_VALIDATORS: dict[str, Callable[..., object]] = {
    "settings": lambda _, key, value: key != "commit" or str(value).isdecimal(),
    "documents": _is_valid_document,
    "tasks": _is_valid_task,
    "mined": lambda _, _task, polarities, _counts: isinstance(json.loads(polarities), list),
    "words": lambda _, _task, record: LexicalRecord(**json.loads(record)),
    "rules": lambda _, name, record: RuleRecord(**json.loads(record)).name == name,
    "decisions": lambda _, task, record: Decision(**json.loads(record)).compute_grant_key(task),
    "models": lambda _, model_id, record: ModelRecord(**json.loads(record)).id == model_id,
    "serving": _is_valid_assignment,
}
