"""Typed access to the tables of the database, within one transaction."""

import hashlib
import json
import shlex
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, Literal

from ontolore.corpus.sampling import hash_text
from ontolore.errors import StoreError, UnknownNameError, format_suggestion
from ontolore.kb.checksums import Checksums
from ontolore.kb.documents import Documents
from ontolore.kb.records import (
    Decision,
    LexicalRecord,
    ModelAssignment,
    ModelRecord,
    Role,
    RuleRecord,
    TaskRecord,
    hash_json,
)
from ontolore.ontology.names import Node

_WEIGHTS_PART_BYTES = 1 << 24  # weights are stored in parts, as one SQLite value holds at most 1 GB
_SOFT_LABEL_TABLES = ("pseudo_labels", "extra_scores")
_MAX_LISTED_TASKS = 10


class Store:
    """The knowledge base as one transaction sees it.

    A parameter `task` is a task's name unless it is typed as a record, and `teacher` is a model's id. A text's digest
    is its `hash_text`. A method that reads corrupt rows raises StoreError, or DamagedError if no command repairs them.

    Args:
        connection: The transaction's connection.
        checksums: Verifies rows before they are read. Default: no verification.

    Attributes:
        documents: The graph.
    """

    def __init__(self, connection: sqlite3.Connection, checksums: Checksums | None = None) -> None:
        self.connection = connection
        self.checksums = checksums or Checksums()
        self.documents = Documents(connection, self.checksums)

    def get_setting(self, key: str, default: Any = None) -> Any:
        """Return the value of the setting `key`, or `default` if it is missing, null, empty or 0."""
        self.checksums.verify_rows("settings", key)
        return self._fetch_value("SELECT value FROM settings WHERE key = ?", key) or default

    def put_setting(self, key: str, value: str | int | None) -> None:
        """Set the setting `key` to `value`. An unchanged value is not written."""
        if value != self.get_setting(key):
            self.connection.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (key, value))

    def has_commit(self, commit_id: object) -> bool:
        """Return True if `commit_id` identifies the current commit or one of its ancestors."""
        if not isinstance(commit_id, str):
            return False
        return self._fetch_value("SELECT 1 FROM commits WHERE stamp = ?", commit_id) is not None

    # Tasks

    @cached_property
    def tasks(self) -> dict[str, TaskRecord]:
        """Every task, by name."""
        self.checksums.verify_rows("tasks")
        rows = self.connection.execute("SELECT name, record FROM tasks ORDER BY name")
        return {name: _parse_task_record(record) for name, record in rows}

    def get_task(self, name: str) -> TaskRecord:
        """Return one task's record, without reading the others.

        Args:
            name: The task's name, as a user supplied it.

        Raises:
            UnknownNameError: If there is no such task. The message suggests the closest names.
        """
        if not isinstance(name, str):
            raise UnknownNameError(f"A task is named by one string, not by a {type(name).__name__}.")
        self.checksums.verify_rows("tasks", name)
        record = self._fetch_value("SELECT record FROM tasks WHERE name = ?", name)
        if not record:
            raise _build_unknown_task_error(name, list(self.tasks))
        return _parse_task_record(record)

    def put_task(self, task: TaskRecord) -> None:
        """Insert or update the record `task`. An unchanged record is not written."""
        statement = "INSERT INTO tasks VALUES (?, ?, x'') ON CONFLICT (name) DO UPDATE SET record = excluded.record"
        if self.tasks.get(task.name) != task:
            self.connection.execute(statement, (task.name, _serialize_record(task)))
            self.tasks[task.name] = task

    def delete_task(self, name: str) -> None:
        """Delete the task `name` and the rows that refer to it. Its documents, votes and models are not deleted."""
        self.checksums.delete_partition("examples", name)
        self.delete_extra_batches(name)
        self.connection.execute("DELETE FROM tasks WHERE name = ?", (name,))
        self.tasks.pop(name, None)

    def get_summaries(self) -> dict[str, bytes]:
        """Return every task's serialized summary, by name."""
        self.checksums.verify_rows("tasks")
        return dict(self.connection.execute("SELECT name, summary FROM tasks"))

    def put_mining_results(
        self, task: str, summary: bytes, polarities: Sequence[tuple[Any, ...]], counts: bytes
    ) -> None:
        """Replace the statistics that were mined from a task's examples.

        Args:
            task: The name of a stored task.
            summary: Its serialized summary.
            polarities: The term, label, strength and support of each polarity.
            counts: Its serialized term counts.
        """
        self.connection.execute("UPDATE tasks SET summary = ? WHERE name = ?", (summary, task))
        self.connection.execute("INSERT OR REPLACE INTO mined VALUES (?, ?, ?)", (task, json.dumps(polarities), counts))

    def get_counts(self, task: str) -> bytes:
        """Return the serialized term counts of `task`."""
        self.checksums.verify_rows("mined", task)
        return bytes(self._fetch_value("SELECT counts FROM mined WHERE task = ?", task))

    def get_polarities(self, task: str) -> list[list[Any]]:
        """Return the term, label, strength and support of each polarity of `task`."""
        self.checksums.verify_rows("mined", task)
        polarities = self._fetch_value("SELECT polarities FROM mined WHERE task = ?", task)
        return list(json.loads(polarities or "[]"))

    def get_lexical_record(self, task: str) -> LexicalRecord:
        """Return the entities and lemmas of `task`, or an empty record if none is stored."""
        self.checksums.verify_rows("words", task)
        record = self._fetch_value("SELECT record FROM words WHERE task = ?", task)
        return LexicalRecord(**json.loads(record)) if record else LexicalRecord()

    def put_lexical_record(self, task: str, record: LexicalRecord) -> None:
        """Replace the entities and lemmas of `task` by `record`."""
        self.connection.execute("INSERT OR REPLACE INTO words VALUES (?, ?)", (task, _serialize_record(record)))

    def list_tasks_without_lexical_record(self) -> list[str]:
        """Return the names of the tasks that have no lexical record, as in format 1."""
        return [name for (name,) in self.connection.execute("SELECT name FROM tasks EXCEPT SELECT task FROM words")]

    def get_lemma_counts(self, term: Node) -> dict[str, int]:
        """Return the number of tasks that assign `term` each lemma or `ENTITY_LEMMA`."""
        return dict(self.connection.execute("SELECT lemma, tasks FROM readings WHERE term = ?", (term,)))

    def add_lemma_counts(self, deltas: Sequence[tuple[Node, str, int]]) -> None:
        """Update the results of `get_lemma_counts`.

        Args:
            deltas: Each a term, a lemma, and the number to add, which may be negative.
        """
        self.connection.executemany(
            "INSERT INTO readings VALUES (?, ?, ?)"
            " ON CONFLICT (term, lemma) DO UPDATE SET tasks = tasks + excluded.tasks",
            deltas,
        )
        statement = "DELETE FROM readings WHERE term = ? AND lemma = ? AND tasks = 0"
        self.connection.executemany(statement, (delta[:2] for delta in deltas))

    # Examples

    def get_examples(self, task: str) -> list[tuple[str, str | None]]:
        """Return the stored texts of `task` with their labels, in digest order."""
        self._verify_examples(task)
        statement = "SELECT text, label FROM examples WHERE task = ? AND text IS NOT NULL ORDER BY digest"
        return self.connection.execute(statement, (task,)).fetchall()

    def sample_labelled_examples(self, task: str, max_count: int) -> list[tuple[str, str]]:
        """Return the `max_count` labelled examples of `task` whose texts have the lowest digests."""
        self._verify_examples(task)
        statement = "SELECT text, label FROM examples WHERE task = ? AND label IS NOT NULL ORDER BY digest LIMIT ?"
        return self.connection.execute(statement, (task, max_count)).fetchall()

    def get_labels_by_digest(self, task: str) -> dict[bytes, str | None]:
        """Return the label of every text that `task` has learned, including the texts that `compact` dropped."""
        self._verify_examples(task)
        statement = "SELECT digest, label FROM examples WHERE task = ? ORDER BY digest"
        return dict(self.connection.execute(statement, (task,)))

    def put_examples(self, task: str, examples: Iterable[tuple[str, str | None]]) -> None:
        """Add `examples`, pairs of a text and a label, to `task`. Each replaces an example with the same digest."""
        rows = ((task, hash_text(text), label, text) for text, label in examples)
        self.connection.executemany("INSERT OR REPLACE INTO examples VALUES (?, ?, ?, ?)", rows)

    def delete_examples(self, task: str, digests: Iterable[bytes]) -> None:
        """Delete the examples of `task` that have these `digests`, with their pseudo-labels."""
        rows = [(task, digest) for digest in digests]
        for table in ("examples", "pseudo_labels"):
            self.connection.executemany(f"DELETE FROM {table} WHERE task = ? AND digest = ?", rows)

    def drop_texts(self, task: str) -> None:
        """Delete all texts and pseudo-labels of `task`. The digests and labels of its labelled examples remain."""
        self.connection.execute("DELETE FROM examples WHERE task = ? AND label IS NULL", (task,))
        self.connection.execute("UPDATE examples SET text = NULL WHERE task = ?", (task,))
        self.connection.execute("DELETE FROM pseudo_labels WHERE task = ?", (task,))
        self.delete_extra_batches(task)

    def _verify_examples(self, task: str) -> None:
        if not self.checksums.is_intact("examples", task):
            raise StoreError(
                f"The examples of {task} are damaged. Run forget {shlex.quote(task)}, and learn it again with its tags."
            )

    # Extra texts: the unlabelled texts that were passed to `teach`

    def add_extra_texts(self, tasks: Sequence[str], texts: Sequence[str]) -> None:
        """Store `texts` as one batch, which `tasks` share."""
        batch = hash_json(sorted(tasks), sorted(texts))
        task_rows = ((task, batch) for task in tasks)
        self.connection.executemany("INSERT OR IGNORE INTO extra_batches VALUES (?, ?)", task_rows)
        text_rows = ((batch, hash_text(text), text) for text in texts)
        self.connection.executemany("INSERT OR IGNORE INTO extra_texts VALUES (?, ?, ?)", text_rows)

    def get_extra_batches(self, task: str) -> list[str]:
        """Return the sorted ids of the batches of `task`."""
        self.checksums.verify_rows("extra_batches", task)
        rows = self.connection.execute("SELECT batch FROM extra_batches WHERE task = ? ORDER BY batch", (task,))
        return [batch for (batch,) in rows]

    def get_extra_texts(self, task: str) -> dict[bytes, str]:
        """Return the texts of all batches of `task`, by digest and in digest order."""
        texts: dict[bytes, str] = {}
        for batch in self.get_extra_batches(task):
            self.checksums.verify_rows("extra_texts", batch)
            texts.update(self.connection.execute("SELECT digest, text FROM extra_texts WHERE batch = ?", (batch,)))
        return dict(sorted(texts.items()))

    def count_extra_texts(self, task: str) -> int:
        """Return the number of extra texts of `task` that are not also among its examples."""
        statement = (
            "SELECT count(DISTINCT digest) FROM extra_batches JOIN extra_texts USING (batch) WHERE task = ?1"
            " AND NOT EXISTS (SELECT 1 FROM examples WHERE task = ?1 AND digest = extra_texts.digest)"
        )
        return int(self._fetch_value(statement, task))

    def delete_extra_texts(self, task: str, digests: Iterable[bytes]) -> set[str]:
        """Delete unlabelled texts that were passed to `teach`, with the teachers' scores for them.

        Args:
            task: The task whose batches to delete from. The texts are also deleted for each task that shares a batch.
            digests: The digests of the texts.

        Returns:
            The names of all tasks that share a changed batch.
        """
        affected_tasks: set[str] = set()
        digests = list(digests)
        for batch in self.get_extra_batches(task):
            rows = ((batch, digest) for digest in digests)
            cursor = self.connection.executemany("DELETE FROM extra_texts WHERE batch = ? AND digest = ?", rows)
            if cursor.rowcount > 0:
                task_rows = self.connection.execute("SELECT task FROM extra_batches WHERE batch = ?", (batch,))
                affected_tasks.update(name for (name,) in task_rows)
        return affected_tasks

    def delete_extra_batches(self, task: str) -> None:
        """Detach `task` from its batches, and delete those that no other task shares."""
        batches = self.get_extra_batches(task)
        self.connection.execute("DELETE FROM extra_batches WHERE task = ?", (task,))
        for batch in batches:
            if not self._fetch_value("SELECT 1 FROM extra_batches WHERE batch = ?", batch):
                self.checksums.delete_partition("extra_texts", batch)

    # Rules, decisions and votes

    def get_rules(self) -> dict[str, RuleRecord]:
        """Return every rule, including the disabled ones, by name."""
        self.checksums.verify_rows("rules")
        rows = self.connection.execute("SELECT name, record FROM rules ORDER BY name")
        return {name: RuleRecord(**json.loads(record)) for name, record in rows}

    def put_rule(self, rule: RuleRecord) -> None:
        """Store `rule`, replacing a rule of the same name."""
        self.connection.execute("INSERT OR REPLACE INTO rules VALUES (?, ?)", (rule.name, _serialize_record(rule)))

    def delete_rule(self, name: str) -> None:
        """Delete the rule `name`, if it exists."""
        self.connection.execute("DELETE FROM rules WHERE name = ?", (name,))

    def get_decision(self, task: str) -> Decision | None:
        """Return the gate's last decision for the target `task`, or None if there is none."""
        self.checksums.verify_rows("decisions", task)
        record = self._fetch_value("SELECT record FROM decisions WHERE task = ?", task)
        return Decision(**json.loads(record)) if record else None

    def put_decision(self, task: str, decision: Decision) -> None:
        """Replace the gate's `decision` for the target `task`."""
        self.connection.execute("INSERT OR REPLACE INTO decisions VALUES (?, ?)", (task, _serialize_record(decision)))

    def get_votes(self, term: Node) -> list[tuple[Node, Node, int, int, int, int]]:
        """Return a term's tally for each concept that at least one task votes for.

        Args:
            term: The term's IRI.

        Returns:
            Rows of term, concept, votes for, votes against, strength for and strength against. Strengths are sums,
            in ten-thousandths.
        """
        return self.connection.execute("SELECT * FROM votes WHERE term = ? AND votes_for > 0", (term,)).fetchall()

    def add_votes(self, deltas: Sequence[tuple[Any, ...]]) -> None:
        """Add `deltas`, rows like those of `get_votes`, to the tallies. Negative numbers retract votes."""
        self.connection.executemany(
            "INSERT INTO votes VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (term, concept) DO UPDATE SET"
            " votes_for = votes_for + excluded.votes_for, votes_against = votes_against + excluded.votes_against,"
            " strength_for = strength_for + excluded.strength_for,"
            " strength_against = strength_against + excluded.strength_against",
            deltas,
        )
        statement = "DELETE FROM votes WHERE term = ? AND concept = ? AND votes_for = 0 AND votes_against = 0"
        self.connection.executemany(statement, (delta[:2] for delta in deltas))

    # Models

    def list_models(self) -> list[ModelRecord]:
        """Return the records of all models, including superseded ones."""
        self.checksums.verify_rows("models")
        rows = self.connection.execute("SELECT record FROM models")
        return [ModelRecord(**json.loads(record)) for (record,) in rows]

    def get_model(self, model_id: str) -> ModelRecord:
        """Return the record of the model `model_id`, which must exist."""
        self.checksums.verify_rows("models", model_id)
        record = self._fetch_value("SELECT record FROM models WHERE id = ?", model_id)
        return ModelRecord(**json.loads(record))

    def put_model(self, model: ModelRecord, weights: bytes) -> None:
        """Store a new `model` with its serialized `weights`."""
        self.connection.execute("INSERT INTO models VALUES (?, ?)", (model.id, _serialize_record(model)))
        offsets = range(0, len(weights), _WEIGHTS_PART_BYTES)
        rows = ((model.id, offset, weights[offset : offset + _WEIGHTS_PART_BYTES]) for offset in offsets)
        self.connection.executemany("INSERT INTO weights VALUES (?, ?, ?)", rows)

    def update_model(self, model: ModelRecord) -> None:
        """Replace the record of a stored `model`, and keep its weights."""
        self.connection.execute("UPDATE models SET record = ? WHERE id = ?", (_serialize_record(model), model.id))

    def get_weights(self, model: ModelRecord) -> bytes:
        """Return the serialized weights of `model`.

        Raises:
            StoreError: If they are missing, or do not match its checksum.
        """
        rows = self.connection.execute("SELECT data FROM weights WHERE model = ? ORDER BY part", (model.id,))
        weights = b"".join(part for (part,) in rows)
        if compute_weights_checksum(weights) != model.checksum:
            command = "refresh --force" if model.role == "student" else "teach --force"
            raise StoreError(
                f"The {model.role} of {model.task} is damaged. Run {command} on that task to train it again."
            )
        return weights

    def has_weights(self, model_id: str) -> bool:
        """Return True if the weights of the model `model_id` have not been dropped."""
        return self._fetch_value("SELECT 1 FROM weights WHERE model = ?", model_id) is not None

    def delete_model(self, model_id: str) -> None:
        """Delete the record, weights and soft labels of the model `model_id`."""
        self.delete_soft_labels(model_id)
        self.connection.execute("DELETE FROM models WHERE id = ?", (model_id,))

    def drop_unused_weights(self) -> None:
        """Drop the weights and soft labels of the models that serve no task. Their records remain, as history."""
        statement = "SELECT DISTINCT model FROM weights EXCEPT SELECT json_extract(record, '$.model') FROM serving"
        for (model_id,) in self.connection.execute(statement).fetchall():
            self.checksums.verify_rows("serving")  # a corrupt row must not make a served model look unused
            self.delete_soft_labels(model_id)
            self.connection.execute("DELETE FROM weights WHERE model = ?", (model_id,))

    def get_assignment(self, task: str, role: Role | Literal["draft"]) -> ModelAssignment:
        """Return which model serves a task.

        Args:
            task: The task's name.
            role: "student", "teacher", or "draft" for the checkpoint of an unfinished teacher.

        Returns:
            The assignment. Its `model` is None if there is none.
        """
        self.checksums.verify_rows("serving", task)
        record = self._fetch_value("SELECT record FROM serving WHERE task = ? AND role = ?", task, role)
        return ModelAssignment(**json.loads(record)) if record else ModelAssignment(None)

    def put_assignment(self, task: str, role: Role | Literal["draft"], assignment: ModelAssignment) -> None:
        """Replace the `assignment` that `get_assignment` returns for `task` and `role`."""
        statement = "INSERT OR REPLACE INTO serving VALUES (?, ?, ?)"
        self.connection.execute(statement, (task, role, _serialize_record(assignment)))

    # Soft labels: a teacher's scores for one text, as little-endian float32 values

    def get_pseudo_labels(self, teacher: str, task: str) -> dict[str, bytes]:
        """Return the scores of `teacher` for the examples of `task`, by text and in digest order."""
        self._verify_soft_labels(teacher)
        self._verify_examples(task)
        statement = (
            "SELECT text, scores FROM pseudo_labels JOIN examples USING (task, digest)"
            " WHERE teacher = ? AND task = ? AND text IS NOT NULL ORDER BY digest"
        )
        return dict(self.connection.execute(statement, (teacher, task)))

    def put_pseudo_labels(self, teacher: str, task: str, scores: Mapping[str, bytes]) -> None:
        """Store a teacher's scores for a task's examples.

        Args:
            teacher: The teacher's id.
            task: The task's name.
            scores: The scores of each text. A text that the task no longer has is skipped.
        """
        statement = (
            "INSERT OR REPLACE INTO pseudo_labels SELECT ?, task, digest, ? FROM examples WHERE task = ? AND digest = ?"
        )
        rows = ((teacher, text_scores, task, hash_text(text)) for text, text_scores in scores.items())
        self.connection.executemany(statement, rows)

    def get_extra_scores(self, teacher: str, task: str) -> dict[str, bytes]:
        """Return the scores of `teacher` for the extra texts of `task` that have any, by text and in digest order."""
        self._verify_soft_labels(teacher)
        statement = (
            "SELECT digest, scores FROM extra_batches JOIN extra_scores USING (batch) WHERE task = ? AND teacher = ?"
        )
        scores = dict(self.connection.execute(statement, (task, teacher)))
        return {text: scores[digest] for digest, text in self.get_extra_texts(task).items() if digest in scores}

    def put_extra_scores(self, teacher: str, tasks: Iterable[str], scores: Mapping[str, bytes]) -> None:
        """Store a teacher's scores for extra texts.

        Args:
            teacher: The teacher's id.
            tasks: The names of the tasks whose batches were scored.
            scores: The scores of each text. A text that those batches no longer have is skipped.
        """
        statement = (
            "INSERT OR IGNORE INTO extra_scores"
            " SELECT ?, batch, digest, ? FROM extra_texts WHERE batch = ? AND digest = ?"
        )
        batches = {batch for task in tasks for batch in self.get_extra_batches(task)}
        for batch in sorted(batches):
            rows = ((teacher, text_scores, batch, hash_text(text)) for text, text_scores in scores.items())
            self.connection.executemany(statement, rows)

    def has_intact_soft_labels(self, teacher: str) -> bool:
        """Return True if the pseudo-labels and extra scores of `teacher` match their checksums."""
        return all(self.checksums.is_intact(table, teacher) for table in _SOFT_LABEL_TABLES)

    def delete_soft_labels(self, teacher: str) -> None:
        """Delete the pseudo-labels and extra scores of `teacher`, even if they are corrupt."""
        for table in _SOFT_LABEL_TABLES:
            self.checksums.delete_partition(table, teacher)

    def _verify_soft_labels(self, teacher: str) -> None:
        if not self.has_intact_soft_labels(teacher):
            raise StoreError(f"The soft labels of {teacher} are damaged. Run teach to compute them again.")

    def _fetch_value(self, statement: str, *parameters: str) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        row = self.connection.execute(statement, parameters).fetchone()
        return None if row is None else row[0]


def compute_weights_checksum(weights: bytes) -> str:
    """Return the `ModelRecord.checksum` of the serialized `weights`."""
    return hashlib.sha256(weights).hexdigest()


def _build_unknown_task_error(name: str, task_names: list[str]) -> UnknownNameError:
    hint = format_suggestion(name, task_names)
    if not hint and task_names:
        ending = "…" if len(task_names) > _MAX_LISTED_TASKS else "."
        hint = f" The tasks are {', '.join(task_names[:_MAX_LISTED_TASKS])}{ending}"
    return UnknownNameError(f"There is no task {name}.{hint}")


@lru_cache(maxsize=1 << 15)  # each transaction reads all records, and nearly all are unchanged since the last one
def _parse_task_record(record: str) -> TaskRecord:
    return TaskRecord(**json.loads(record))


def _serialize_record(record: object) -> str:
    return json.dumps(vars(record), ensure_ascii=False)
