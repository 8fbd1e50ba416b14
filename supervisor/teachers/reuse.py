"""Lets a new task adopt, during `learn`, the stored teacher of a source that triage finds to be the same task."""

import logging
from collections.abc import Collection

from ontolore.formatting import format_percent
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.records import Decision, ModelAssignment, ModelRecord
from ontolore.kb.store import Store
from ontolore.supervisor.gate.catalogue import open_catalogue
from ontolore.supervisor.gate.grants import build_grant
from ontolore.supervisor.mining.task_cache import TaskDataCache
from ontolore.supervisor.progress import Progress
from ontolore.supervisor.results import TeacherReuse
from ontolore.supervisor.teachers.eligibility import find_eligible_tasks, get_ineligibility_reason, get_rejected_sources
from ontolore.supervisor.teachers.planning import load_stored_teacher, map_teacher_labels
from ontolore.supervisor.teachers.training_data import MappedTeacher, SharingTask, TeacherTrainingData
from ontolore.supervisor.teachers.validation import TeacherValidation
from ontolore.supervisor.training.students import open_current_view
from ontolore.supervisor.transactions.change import open_transaction

logger = logging.getLogger(__name__)

_MAX_SOURCE_EXAMPLES = 1_500  # labelled texts of the source, of which a tenth is held out
_MIN_VALIDATION_EXAMPLES = 10


def reuse_teacher(kb: KnowledgeBase, progress: Progress, task_name: str) -> TeacherReuse | None:
    """Validate the teacher of a known source on a task, and adopt it if it is significantly better than the student.

    Args:
        kb: The knowledge base.
        progress: Receives the validation's progress.
        task_name: The task that has just been learned.

    Returns:
        The outcome, or None if the task has a teacher already, has no student, or has no known source with a teacher.
    """
    with open_current_view(kb, [task_name], progress) as store:
        decision = store.get_decision(task_name)
        if decision is None or _has_teacher(store, task_name) or not store.get_assignment(task_name, "student").model:
            return None
        sources = [source for source in decision.known if _has_teacher(store, source)]
        if not sources:
            return None
        with open_catalogue(store) as catalogue:
            forbidden = catalogue.policy.find_forbidden_sources(task_name)
        task_cache = TaskDataCache(store)
        reasons = {
            source: _get_rejection_reason(task_cache, task_name, decision, source, forbidden) for source in sources
        }
        source = next((source for source in sources if not reasons[source]), None)
        if source is None:
            return _report_rejection(task_name, sources[0], str(reasons[sources[0]]))
        data = _build_validation_data(task_cache, task_name, decision, source)
    if data is None:
        return _report_rejection(task_name, source, "it cannot be loaded")
    return _validate_and_adopt(kb, progress, data, source)


def _validate_and_adopt(kb: KnowledgeBase, progress: Progress, data: TeacherTrainingData, source: str) -> TeacherReuse:
    task_name = data.grant.target
    result = TeacherValidation(data, None).validate_tasks(progress)[task_name]
    if result.validation_size < _MIN_VALIDATION_EXAMPLES:
        return _report_rejection(task_name, source, "there are too few validation examples")
    scores = f"macro-F1 {format_percent(result.score)}, against the student's {format_percent(result.student_score)}"
    if result.stored_winner is None:
        significance = f", which is not significant (p = {result.p_value:.2f})" if result.is_inconclusive else ""
        return _report_rejection(task_name, source, scores + significance)
    model_id = result.stored_winner.record.id
    with open_transaction(kb, progress) as change:
        store = change.store
        is_assignable = store.has_weights(model_id) and not _has_teacher(store, task_name)
        if not (is_assignable and task_name in find_eligible_tasks(store, data)):
            return _report_rejection(task_name, source, "the knowledge base changed during validation")
        # The assignment has no key, so `teach` does not consider the task up to date.
        assignment = ModelAssignment(model_id, labels=result.stored_winner.labels, threshold=result.threshold)
        change.assign_model(task_name, "teacher", assignment)
    logger.info("Task %s adopted teacher %s of %s: %s", task_name, model_id, source, scores)
    return TeacherReuse(source, model_id, f"reused: {scores}")


def _report_rejection(task_name: str, source: str, reason: str) -> TeacherReuse:
    logger.info("Task %s did not adopt the teacher of %s", task_name, source)  # `reason` may quote a user's term
    return TeacherReuse(source, None, f"not used: {reason}")


def _has_teacher(store: Store, task_name: str) -> bool:
    return bool(store.get_assignment(task_name, "teacher").model)


def _get_teacher_record(store: Store, source: str) -> ModelRecord:
    return store.get_model(str(store.get_assignment(source, "teacher").model))


def _get_rejection_reason(
    task_cache: TaskDataCache, task_name: str, decision: Decision, source: str, forbidden: Collection[str]
) -> str | None:
    """Return the reason why the teacher of `source` may not serve the task, or None if it may."""
    if source not in decision.granted:
        return f"{source} is not granted"
    store = task_cache.store
    excluded = {*forbidden, *get_rejected_sources(decision)}
    if reason := get_ineligibility_reason(
        task_cache, _get_teacher_record(store, source), task_name, decision, excluded
    ):
        return reason
    labels = map_teacher_labels(store.get_assignment(source, "teacher"), decision.pairings[source])
    return None if sorted(labels.values()) == decision.labels else "its labels are not this task's"


def _build_validation_data(
    task_cache: TaskDataCache, task_name: str, decision: Decision, source: str
) -> TeacherTrainingData | None:
    """Return a plan that validates the source's teacher on both tasks' examples, or None if it cannot be loaded."""
    store = task_cache.store
    record = _get_teacher_record(store, source)
    teacher = load_stored_teacher(store, record.id, [source])
    if teacher is None:
        return None
    labels = map_teacher_labels(store.get_assignment(source, "teacher"), decision.pairings[source])
    parent = MappedTeacher(teacher, labels)
    task = SharingTask(
        task=store.tasks[task_name],
        decision=decision,
        grant=build_grant(task_cache, task_name, decision),
        counts=task_cache.get_counts(task_name),
        key="",
        labels={label: label for label in decision.labels},
        current_teacher=None,
        parent_teacher=parent,
    )
    source_examples = task_cache.get_examples(source).select_labelled()
    source_sample = source_examples.take(range(min(len(source_examples), _MAX_SOURCE_EXAMPLES)))
    return TeacherTrainingData(
        grant=task.grant,
        examples={task_name: task_cache.get_examples(task_name), source: source_sample},
        tasks={name: store.tasks[name] for name in (task_name, *record.lineage)},
        sharing_tasks={task_name: task},
        parent=parent,
    )
