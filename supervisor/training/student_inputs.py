"""Loads the inputs of one student, with no reference to the store. The worker builds the grant from them."""

from collections.abc import Mapping
from dataclasses import dataclass

from cachetools import LRUCache

from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, SoftLabels
from ontolore.kb.records import Decision, ModelAssignment, TaskRecord
from ontolore.learners.student.design_matrix import MAX_SOURCE_EXAMPLES
from ontolore.supervisor.gate.grants import assemble_grant, read_soft_labels
from ontolore.supervisor.mining.task_cache import MinedData, TaskDataCache

_MAX_CACHED_TASKS = 256
_MAX_CACHED_EXAMPLES = 100_000  # in total, unless one student's tasks have more
_SAMPLING_LEARNERS = ("student", "small-student")  # the learners that use only a sample of a large source


@dataclass(frozen=True)
class StudentInputs:
    """The examples and mined data of a target and its granted sources."""

    target: str
    decision: Decision  # without any information about rejected sources
    examples: dict[str, Examples]  # by task; of a source, only labelled ones
    mined_data: dict[str, MinedData]  # by task
    soft_labels: SoftLabels | None

    def build_grant(self) -> Grant:
        """Deserialise the sources' counts, tally their votes, and return the target's grant."""
        return assemble_grant(
            self.target, self.decision, self.examples.__getitem__, self.mined_data.__getitem__, self.soft_labels
        )


@dataclass(frozen=True)
class _CachedTask:
    record: TaskRecord  # the entry is valid while the stored record equals this one
    examples: Examples
    mined_data: MinedData


class StudentInputLoader:
    """Loads `StudentInputs` through an LRU cache that outlives a transaction, so that many students share a source."""

    def __init__(self) -> None:
        # The key is the task's name, and whether its examples are a sample.
        self._cache = LRUCache[tuple[str, bool], _CachedTask](_MAX_CACHED_TASKS)
        self._example_counts: dict[tuple[str, bool], int] = {}

    def load_inputs(
        self, task_cache: TaskDataCache, target: str, decision: Decision, teacher: ModelAssignment
    ) -> StudentInputs:
        """Read the inputs of one student.

        Args:
            task_cache: The cache of the current view of the store.
            target: The name of the student's task.
            decision: The target's decision.
            teacher: The target's teacher assignment, whose soft labels are included if it has any.
        """
        tasks = task_cache.store.tasks
        soft_labels = read_soft_labels(task_cache, target, decision, teacher)
        learner_samples = soft_labels is None and tasks[target].learner in _SAMPLING_LEARNERS
        entries = {target: self._read_task(task_cache, target, is_sample=False)}
        for name in decision.granted:
            is_sample = learner_samples and _can_use_sample(tasks[name], decision.pairings[name])
            entries[name] = self._read_task(task_cache, name, is_sample=is_sample)
        self._evict_tasks(min_task_count=len(entries))

        examples = {name: entry.examples for name, entry in entries.items()}
        if tasks[target].unlabelled:
            examples[target] = task_cache.get_examples(target)
        mined_data = {name: entry.mined_data for name, entry in entries.items()}
        return StudentInputs(target, _strip_rejected_sources(decision), examples, mined_data, soft_labels)

    def _read_task(self, task_cache: TaskDataCache, name: str, *, is_sample: bool) -> _CachedTask:
        store = task_cache.store
        entry = self._cache.get((name, is_sample))
        if entry is not None and entry.record == store.tasks[name]:
            return entry
        if is_sample:
            texts, labels = zip(*store.sample_labelled_examples(name, MAX_SOURCE_EXAMPLES), strict=True)
            examples = Examples(texts, labels)
        else:
            examples = task_cache.get_examples(name).select_labelled()
        entry = _CachedTask(store.tasks[name], examples, task_cache.get_mined_data(name))
        self._cache[name, is_sample] = entry
        self._example_counts[name, is_sample] = len(examples)
        return entry

    def _evict_tasks(self, min_task_count: int) -> None:
        """Enforce `_MAX_CACHED_EXAMPLES`, but keep the `min_task_count` most recently used tasks."""
        # Reading the cache's values would mark them all as recently used.
        example_count = sum(self._example_counts[key] for key in self._cache)
        while example_count > _MAX_CACHED_EXAMPLES and len(self._cache) > min_task_count:
            _, entry = self._cache.popitem()
            example_count -= len(entry.examples)


def _strip_rejected_sources(decision: Decision) -> Decision:
    """Return only the parts of `decision` that a grant needs."""
    return Decision(
        labels=decision.labels,
        pairings={name: decision.pairings[name] for name in decision.granted},
        evidence={name: decision.evidence[name] for name in decision.granted},
        revisions={},
        concepts={},
        granted=decision.granted,
        general=decision.general,
        domain_dependent=decision.domain_dependent,
        blocked=decision.blocked,
        stated=decision.stated,
    )


def _can_use_sample(source: TaskRecord, pairing: Mapping[str, str]) -> bool:
    """Return True if a student would use exactly `MAX_SOURCE_EXAMPLES` of `source`, so that no more need be read."""
    has_texts = not (source.lexicon or source.compacted)
    return has_texts and pairing.keys() >= source.labels.keys() and sum(source.labels.values()) > MAX_SOURCE_EXAMPLES
