"""Stores that add one unsaved task to a knowledge base.

`OverlayStore` is read-only and copies nothing, so it suits a single gate evaluation. `OverlayTransaction` accepts
writes, at the cost of copying the catalogue into memory.
"""

import sqlite3
from dataclasses import replace
from typing import Any

from ontolore.kb.documents import CATALOGUE_KINDS, DocumentKind
from ontolore.kb.knowledge_base import Transaction
from ontolore.kb.migrations import migrate_database
from ontolore.kb.records import LexicalRecord, TaskRecord
from ontolore.kb.store import Store


class OverlayStore(Store):
    """A read-only view of a store with one temporary task, holding what the gate's first two steps read of it.

    Args:
        base: The store that holds all other tasks.
        task: The temporary task. It shadows a stored task of the same name.
        examples: Its texts and labels.
        summary: Its serialized summary.
        counts: Its serialized term counts.
    """

    def __init__(
        self, base: Store, task: TaskRecord, examples: list[tuple[str, Any]], summary: bytes, counts: bytes
    ) -> None:
        super().__init__(base.connection, base.checksums)
        self.tasks = {**base.tasks, task.name: task}
        self._task_name = task.name
        self._examples = examples
        self._summary = summary
        self._counts = counts

    def get_summaries(self) -> dict[str, bytes]:
        return super().get_summaries() | {self._task_name: self._summary}

    def get_counts(self, task: str) -> bytes:
        return self._counts if task == self._task_name else super().get_counts(task)

    def get_examples(self, task: str) -> list[tuple[str, str | None]]:
        return self._examples if task == self._task_name else super().get_examples(task)


class OverlayTransaction(Transaction):
    """An in-memory transaction that holds a copy of a store's catalogue and the data of one task. It never commits.

    Args:
        connection: An empty in-memory database, which the caller closes.
        base: The store from which the other tasks' data is read, or None for an empty knowledge base.
        target: The name of the task whose data is in memory. It starts with no examples.
    """

    def __init__(self, connection: sqlite3.Connection, base: Store | None, target: str) -> None:
        self.base = base
        self.target = target
        migrate_database(connection, 0)
        super().__init__(connection, index=None)
        if base is not None:
            self._copy_catalogue(base)

    def hide_task(self, name: str) -> None:
        """Hide the task `name` from the target, as if it were created later. Policy rules still read its tags."""
        if name != self.target:
            self.put_task(replace(self.get_task(name), arrival=self.commit_number + 1))

    def get_setting(self, key: str, default: Any = None) -> Any:
        if self.base is not None:
            default = self.base.get_setting(key, default)
        return super().get_setting(key, default)

    def get_summaries(self) -> dict[str, bytes]:
        summaries = self.base.get_summaries() if self.base is not None else {}
        return summaries | {self.target: super().get_summaries()[self.target]}

    def get_examples(self, task: str) -> list[tuple[str, str | None]]:
        return Store.get_examples(self._get_backing_store(task), task)

    def get_labels_by_digest(self, task: str) -> dict[bytes, str | None]:
        return Store.get_labels_by_digest(self._get_backing_store(task), task)

    def get_counts(self, task: str) -> bytes:
        return Store.get_counts(self._get_backing_store(task), task)

    def get_polarities(self, task: str) -> list[list[Any]]:
        return Store.get_polarities(self._get_backing_store(task), task)

    def get_lexical_record(self, task: str) -> LexicalRecord:
        return Store.get_lexical_record(self._get_backing_store(task), task)

    def _get_backing_store(self, task: str) -> Store:
        return self if self.base is None or task == self.target else self.base

    def _copy_catalogue(self, base: Store) -> None:
        for rule in base.get_rules().values():
            self.put_rule(rule)
        for task in base.tasks.values():
            self.put_task(task)
        for kind in (*CATALOGUE_KINDS, DocumentKind.RECORD):
            for key in base.documents.list_keys(kind):
                self.documents.put_triples(kind, key, base.documents.get_triples(kind, key))
