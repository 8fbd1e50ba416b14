"""Plans a teacher: the tasks that it is trained on, the tasks that may share it, and the parent that it starts from."""

import logging
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ontolore.errors import StoreError
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.records import Decision, ModelAssignment, ModelRecord, hash_json
from ontolore.kb.store import Store
from ontolore.supervisor.gate.catalogue import Catalogue, open_catalogue
from ontolore.supervisor.gate.grants import SCORE_DTYPE, build_grant
from ontolore.supervisor.mining.task_cache import TaskDataCache
from ontolore.supervisor.progress import Progress
from ontolore.supervisor.teachers.eligibility import get_ineligibility_reason, get_rejected_sources
from ontolore.supervisor.teachers.recipes import TeachOptions
from ontolore.supervisor.teachers.training_data import (
    LabelMapping,
    MappedTeacher,
    SharingTask,
    StoredTeacher,
    TeacherTrainingData,
)
from ontolore.supervisor.training.students import open_current_view

logger = logging.getLogger(__name__)

MIN_TEACHER_EXAMPLES = 12
_DECISION_CACHE_SIZE = 64  # tasks; twice the size of a shortlist


@contextmanager
def open_teacher_planner(
    kb: KnowledgeBase,
    progress: Progress,
    options: TeachOptions,
    tasks: Sequence[str],
    teacher_cache: dict[str, StoredTeacher],
) -> Iterator[TeacherPlanner]:
    """Open a read view in which the gate's decisions for `tasks` are current, and plan on it.

    Args:
        kb: The knowledge base.
        progress: Receives the progress of the gate, if a decision must be updated.
        options: The options of the `teach` call.
        tasks: The names of the tasks to plan for.
        teacher_cache: Stored teachers with their scores, by model id, which the caller keeps from one view to the
            next. Teachers whose weights have been deleted are removed from it.

    Yields:
        A planner that is valid inside the context.
    """
    with open_current_view(kb, tasks, progress) as store, open_catalogue(store) as catalogue:
        for model_id in list(teacher_cache):
            if not store.has_weights(model_id):
                del teacher_cache[model_id]
        yield TeacherPlanner(catalogue, options, teacher_cache)


@dataclass(frozen=True)
class _SharingCandidate:
    """A primary task whose teacher one of its sources could share, with that source's label for each of its own."""

    primary_name: str
    training_tasks: list[str]
    labels: LabelMapping


@dataclass(frozen=True)
class _ParentCandidate:
    record: ModelRecord
    labels: LabelMapping  # the teacher's label -> the primary task's
    learned_count: int  # the examples of those training tasks whose current revision it was trained on


class TeacherPlanner:
    """Plans teachers on one view of the store. It reads only the decisions of the tasks involved.

    Args:
        catalogue: The view's catalogue.
        options: The options of the `teach` call.
        teacher_cache: Stored teachers by model id, to which the planner adds those that it loads.
    """

    def __init__(self, catalogue: Catalogue, options: TeachOptions, teacher_cache: dict[str, StoredTeacher]) -> None:
        self.store = catalogue.store
        self.options = options
        self._catalogue = catalogue
        self._task_cache = TaskDataCache(catalogue.store)
        self._teacher_cache = teacher_cache
        self._get_decision = lru_cache(_DECISION_CACHE_SIZE)(self._read_decision)
        self._get_excluded_tasks = lru_cache(_DECISION_CACHE_SIZE)(self._find_excluded_tasks)

    def get_skip_reason(self, task_name: str) -> str | None:
        """Return the reason why no teacher is trained for `task_name`, or None if one should be."""
        if len(self._get_decision(task_name).labels) < 2:
            return "skipped: it has fewer than two labels"
        assignment = self.store.get_assignment(task_name, "teacher")
        if self.options.recipe == "nb-student" and assignment.model:
            return "keeps its teacher"
        if self._compute_teacher_key(task_name) == assignment.key and not self.options.force:
            return "up to date"
        names = [task_name] if self.options.recipe_spec.trains_per_task else self.get_training_tasks(task_name)
        tasks = [self.store.tasks[name] for name in names]
        label_counts = [count for task in tasks if not task.compacted for count in task.labels.values()]
        if len(label_counts) < 2 or sum(label_counts) < MIN_TEACHER_EXAMPLES:
            return f"skipped: a teacher needs {MIN_TEACHER_EXAMPLES} stored examples or more, of two labels"
        return None

    def build_training_data(self, primary_name: str, pending: Container[str]) -> TeacherTrainingData:
        """Load everything that training and validating one teacher needs.

        Args:
            primary_name: The task whose grant the teacher is trained on.
            pending: The tasks that still need a teacher. Only they may share this one, unless the recipe trains a
                teacher for each task, in which case any task may.

        Returns:
            The training data, which stays valid after the view is closed.
        """
        candidates = self.store.tasks if self.options.recipe_spec.trains_per_task else pending
        label_mappings = self.find_sharing_tasks([primary_name], candidates)[primary_name]
        examples = {name: self._task_cache.get_examples(name) for name in self.get_training_tasks(primary_name)}
        parent = self._select_parent(primary_name, list(label_mappings))
        lineage = sorted({*examples, *(parent.record.lineage if parent else ())})
        sharing_tasks = {
            name: self._build_sharing_task(name, labels, parent, list(examples))
            for name, labels in label_mappings.items()
        }
        grant = sharing_tasks[primary_name].grant
        return TeacherTrainingData(
            grant=replace(grant, sources=tuple(source for source in grant.sources if source.name in examples)),
            examples=examples,
            tasks={name: self.store.tasks[name] for name in lineage},
            sharing_tasks=sharing_tasks,
            parent=parent,
        )

    def get_training_tasks(self, primary_name: str) -> list[str]:
        """Return `primary_name`, followed by the granted sources that the recipe trains on. Lexicons are omitted."""
        sources = self._get_decision(primary_name).granted if self.options.recipe_spec.uses_sources else ()
        return [primary_name, *(name for name in sources if not self.store.tasks[name].lexicon)]

    def find_sharing_tasks(
        self, primary_names: Iterable[str], candidates: Container[str]
    ) -> dict[str, dict[str, LabelMapping]]:
        """Find the tasks that each primary task's teacher could serve.

        A source may share the teacher if its labels pair one to one with the primary task's, and none of the training
        tasks is forbidden or unsuitable for it.

        Args:
            primary_names: The primary tasks.
            candidates: The sources to consider.

        Returns:
            For each primary task, the tasks that could share its teacher, itself first. Each has a mapping from the
            primary task's labels to its own.
        """
        sharing_tasks: dict[str, dict[str, LabelMapping]] = {}
        candidates_by_source = defaultdict[str, list[_SharingCandidate]](list)
        for primary_name in primary_names:
            decision = self._get_decision(primary_name)
            training_tasks = self.get_training_tasks(primary_name)
            sharing_tasks[primary_name] = {primary_name: {label: label for label in decision.labels}}
            for source in training_tasks[1:]:
                if source not in candidates:
                    continue
                labels = {paired: source_label for source_label, paired in decision.pairings[source].items()}
                if sorted(labels) == decision.labels:
                    candidates_by_source[source].append(_SharingCandidate(primary_name, training_tasks, labels))
        for source in sorted(candidates_by_source):  # grouped by source, so that the policy runs once for each
            for candidate in candidates_by_source[source]:
                covers_labels = sorted(candidate.labels.values()) == self._get_decision(source).labels
                if covers_labels and self._get_excluded_tasks(source).isdisjoint(candidate.training_tasks):
                    sharing_tasks[candidate.primary_name][source] = candidate.labels
        return sharing_tasks

    def _read_decision(self, task_name: str) -> Decision:
        return self.store.get_decision(task_name) or Decision([], {}, {}, {}, {})

    def _find_excluded_tasks(self, task_name: str) -> set[str]:
        """Return the tasks that are forbidden or unsuitable for `task_name`."""
        return {*self._catalogue.policy.find_forbidden_sources(task_name), *self._get_decision(task_name).unsuitable}

    def _compute_teacher_key(self, task_name: str) -> str:
        """Hash all inputs of a task's teacher. The key is stored, so the default effort must add nothing to it."""
        settings: list[object] = [self.options.encoder, self.options.recipe_spec.name, self.store.tasks[task_name].seed]
        if self.options.effort != 1:
            settings.append(float(self.options.effort))
        return hash_json(self._get_decision(task_name).compute_grant_key(task_name), *settings)

    def _select_parent(self, primary_name: str, sharing_names: Sequence[str]) -> MappedTeacher | None:
        """Return the stored teacher that has learned most of the primary task's grant and may serve all the tasks."""
        if self.options.force or self.options.effort > 1:
            return None
        training_tasks = self.get_training_tasks(primary_name)
        example_counts = {name: sum(self.store.tasks[name].labels.values()) for name in training_tasks}
        candidates = self._list_parent_candidates(primary_name, example_counts)
        for candidate in sorted(candidates, key=lambda candidate: -candidate.learned_count):
            has_learned_half = 2 * candidate.learned_count >= sum(example_counts.values())
            is_useful = candidate.learned_count > 0 and (has_learned_half or self.options.recipe_spec.trains_per_task)
            if is_useful and all(self._is_eligible(candidate.record, name) for name in sharing_names):
                teacher = self._get_stored_teacher(candidate.record.id, training_tasks)
                return MappedTeacher(teacher, candidate.labels) if teacher else None
        return None

    def _list_parent_candidates(self, primary_name: str, example_counts: Mapping[str, int]) -> list[_ParentCandidate]:
        """Return the teachers that serve a task in `example_counts` and match the labels, encoder and recipe."""
        decision = self._get_decision(primary_name)
        candidates: dict[str, _ParentCandidate] = {}
        for name in example_counts:
            assignment = self.store.get_assignment(name, "teacher")
            if assignment.model is None or assignment.model in candidates:
                continue
            record = self.store.get_model(assignment.model)
            is_primary = name == primary_name
            labels = assignment.labels if is_primary else map_teacher_labels(assignment, decision.pairings[name])
            if (
                sorted(labels.values()) == decision.labels
                and self.options.encoder in (None, record.encoder)
                and self.options.recipe_spec.can_start_from(record, primary_name)
                and get_rejected_sources(decision).isdisjoint(record.lineage)
            ):
                learned_count = self._count_learned_examples(record, example_counts)
                candidates[assignment.model] = _ParentCandidate(record, labels, learned_count)
        return list(candidates.values())

    def _count_learned_examples(self, teacher: ModelRecord, example_counts: Mapping[str, int]) -> int:
        return sum(
            count
            for name, count in example_counts.items()
            if teacher.revisions.get(name) == self.store.tasks[name].revision
        )

    def _is_eligible(self, teacher: ModelRecord, task_name: str) -> bool:
        decision = self._get_decision(task_name)
        excluded = self._get_excluded_tasks(task_name)
        return get_ineligibility_reason(self._task_cache, teacher, task_name, decision, excluded) is None

    def _build_sharing_task(
        self, task_name: str, labels: LabelMapping, parent: MappedTeacher | None, training_tasks: Sequence[str]
    ) -> SharingTask:
        assignment = self.store.get_assignment(task_name, "teacher")
        decision = self._get_decision(task_name)
        stored_teacher = self._get_stored_teacher(assignment.model, training_tasks) if assignment.model else None
        parent_teacher = None
        if parent and parent.record.id != assignment.model and not self.options.recipe_spec.trains_per_task:
            parent_labels = {label: labels[primary_label] for label, primary_label in parent.labels.items()}
            parent_teacher = MappedTeacher(parent.teacher, parent_labels)
        return SharingTask(
            task=self.store.tasks[task_name],
            decision=decision,
            grant=build_grant(self._task_cache, task_name, decision),
            counts=self._task_cache.get_counts(task_name),
            key=self._compute_teacher_key(task_name),
            labels=labels,
            current_teacher=MappedTeacher(stored_teacher, assignment.labels) if stored_teacher else None,
            parent_teacher=parent_teacher,
        )

    def _get_stored_teacher(self, model_id: str, tasks: Sequence[str]) -> StoredTeacher | None:
        if model_id not in self._teacher_cache:
            teacher = load_stored_teacher(self.store, model_id, tasks)
            if teacher is None:
                return None
            self._teacher_cache[model_id] = teacher
        return self._teacher_cache[model_id]


def load_stored_teacher(store: Store, model_id: str, tasks: Iterable[str]) -> StoredTeacher | None:
    """Read a teacher from the store, without deserialising its weights.

    Args:
        store: An open view.
        model_id: The teacher's id.
        tasks: The tasks whose stored soft labels initialise the teacher's score cache.

    Returns:
        The teacher, or None if its record or weights are missing or corrupt.
    """
    cached_scores = {
        text: np.frombuffer(scores, SCORE_DTYPE)
        for name in tasks
        for text, scores in store.get_pseudo_labels(model_id, name).items()
    }
    try:
        record = store.get_model(model_id)
        return StoredTeacher(record, store.get_weights(record), cached_scores)
    except StoreError as error:
        logger.info("Ignoring stored teacher %s: %s", model_id, error)
        return None


def map_teacher_labels(assignment: ModelAssignment, pairing: Mapping[str, str]) -> LabelMapping:
    """Map the labels of a source's teacher to a target's labels.

    Args:
        assignment: The source's teacher assignment.
        pairing: The target's label for each paired label of the source.

    Returns:
        The target's label for each of the teacher's labels, or "" where there is none.
    """
    return {label: pairing.get(source_label, "") for label, source_label in assignment.labels.items()}
