"""Trains a student through a knowledge base's gate without writing to it, for cross-validation."""

import sqlite3
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from ontolore.corpus.counts import Counts
from ontolore.corpus.grant import Grant
from ontolore.corpus.sampling import hash_text
from ontolore.kb.overlay import OverlayTransaction
from ontolore.kb.records import LexicalRecord, TaskRecord
from ontolore.kb.store import Store
from ontolore.learners.base import Student
from ontolore.learners.registry import LEARNERS, validate_learner_spec
from ontolore.ontology.names import Node
from ontolore.supervisor.gate.builtin_upgrade import stage_placeholder_removal, stage_upgrade
from ontolore.supervisor.gate.catalogue import open_catalogue
from ontolore.supervisor.gate.evaluator import GateEvaluator
from ontolore.supervisor.gate.grants import build_grant
from ontolore.supervisor.gate.shortlist import build_shortlist
from ontolore.supervisor.mining.duplicate_detection import TextHashes, compute_text_hashes, is_overlap_significant
from ontolore.supervisor.mining.entities import extract_names_and_lemmas
from ontolore.supervisor.mining.task_cache import TaskDataCache, read_examples
from ontolore.supervisor.training.ingestion import stage_task_inputs
from ontolore.supervisor.training.task_input import TaskInput
from ontolore.supervisor.transactions.change import Change

# The fields that the target takes from a stored task of the same name.
_INHERITED_FIELDS = ("tags", "learner", "seed", "pipeline", "lexicon")


@dataclass(frozen=True)
class InMemoryResult:
    """A student that is not stored, and the sources that it learned from."""

    student: Student
    sources: list[str] = field(default_factory=list)  # the granted tasks, the most similar first
    duplicate_tasks: list[str] = field(default_factory=list)  # excluded because they contain the input's texts
    source_text_hashes: dict[str, TextHashes] = field(default_factory=dict)  # of each granted task but lexicons


def train_in_memory(
    base: Store | None,
    task_input: TaskInput,
    *,
    learner: str | None,
    seed: int | None,
    excluded_tasks: Collection[str] = (),
) -> InMemoryResult:
    """Train a student as if the input replaced all the examples of its task, without writing anything.

    Tasks that contain the input's texts are not used as sources, since they probably contain its held-out texts too.

    Args:
        base: The knowledge base whose rules and tasks are used, or None to train without sources.
        task_input: The examples. Its tags are added to those of a stored task with the same name.
        learner: A learner spec, or None for that of the stored task, or the default.
        seed: The random seed, or None for that of the stored task, or the default.
        excluded_tasks: Further tasks not to use as sources.

    Raises:
        InputError: If the learner, the examples or the tags are invalid.
        UnknownNameError: If one of `excluded_tasks` is not a task.
    """
    validate_learner_spec(learner)
    target = task_input.task
    with closing(sqlite3.connect(":memory:")) as connection:
        store = _UpgradedOverlay(connection, base, target)
        for name in excluded_tasks:
            store.hide_task(name)
        stored_tags = store.tasks[target].tags if target in store.tasks else {}
        tags: dict[str, Node | None] = {**stored_tags, **task_input.tags}
        task_input = replace(task_input, tags=tags)
        stage_task_inputs(Change(store), [task_input], replace_examples=True, learner=learner, seed=seed)
        if base:
            return _train_through_gate(store, task_input)
        empty_grant = Grant(target, tuple(store.tasks[target].labels))
        return InMemoryResult(_train_student(store, empty_grant))


class _UpgradedOverlay(OverlayTransaction):
    """An overlay with the upgrades that `open_transaction` would apply to its base, and an empty target."""

    def __init__(self, connection: sqlite3.Connection, base: Store | None, target: str) -> None:
        super().__init__(connection, base, target)
        if base is None:
            return
        stage_upgrade(self)
        stage_placeholder_removal(self)
        stored_task = self.tasks.get(target)
        if stored_task:
            self.put_task(TaskRecord(target, **{name: getattr(stored_task, name) for name in _INHERITED_FIELDS}))

    def get_lexical_record(self, task: str) -> LexicalRecord:
        record = super().get_lexical_record(task)
        if task == self.target or record != LexicalRecord():
            return record
        # A base of format 1 has no lexical records until it is next written to.
        texts = read_examples(self, task).select_labelled().texts
        return extract_names_and_lemmas(texts, Counts.from_bytes(self.get_counts(task)))


def _train_through_gate(store: OverlayTransaction, task_input: TaskInput) -> InMemoryResult:
    """Hide the duplicates of the input, evaluate the gate, and train on the grant."""
    target = task_input.task
    task_cache = TaskDataCache(store)
    detector = _DuplicateDetector(task_cache, task_input.examples.texts)
    with open_catalogue(store) as catalogue:
        evaluator = GateEvaluator(catalogue)
        duplicate_tasks = _hide_duplicate_tasks(store, evaluator, detector)
        decision = evaluator.evaluate_gate(target).decision
    student = _train_student(store, build_grant(task_cache, target, decision))
    source_hashes = {name: detector.task_hashes[name] for name in decision.granted if name in detector.task_hashes}
    return InMemoryResult(student, decision.granted, sorted(duplicate_tasks), source_hashes)


class _DuplicateDetector:
    """Tests whether stored tasks contain `texts`, and keeps the text hashes of each tested task."""

    def __init__(self, task_cache: TaskDataCache, texts: Sequence[str]) -> None:
        self._task_cache = task_cache
        self._texts = texts
        self._text_hashes = compute_text_hashes(texts)
        self.task_hashes: dict[str, TextHashes] = {}

    def is_duplicate(self, task: str) -> bool:
        self.task_hashes[task] = compute_text_hashes(self._task_cache.get_examples(task).select_labelled().texts)
        is_shared = np.isin(self._text_hashes, self.task_hashes[task]) & (self._text_hashes != 0)
        store = self._task_cache.store
        if store.tasks[task].compacted:  # only the digests of its texts remain
            digests = store.get_labels_by_digest(task)
            is_shared |= np.array([hash_text(text) in digests for text in self._texts])
        return is_overlap_significant(self._texts, is_shared)


def _hide_duplicate_tasks(
    store: OverlayTransaction, evaluator: GateEvaluator, detector: _DuplicateDetector
) -> list[str]:
    """Hide duplicates until the shortlist has none, and return them. Even a rejected one alters others' evidence."""
    hidden_tasks: list[str] = []
    while True:
        profile = evaluator.profiles[store.target]
        permitted, _ = evaluator.partition_sources(store.target)
        candidates = build_shortlist(profile, permitted).candidates
        untested = [source.name for source in candidates if not (source.lexicon or source.name in detector.task_hashes)]
        duplicates = [name for name in untested if detector.is_duplicate(name)]
        if not duplicates:
            return hidden_tasks
        hidden_tasks += duplicates
        for name in duplicates:
            store.hide_task(name)


def _train_student(store: Store, grant: Grant) -> Student:
    task = store.tasks[grant.target]
    examples = read_examples(store, task.name)
    counts = Counts.from_bytes(store.get_counts(task.name))
    return LEARNERS[task.learner](examples, grant, counts=counts, seed=task.seed).model
