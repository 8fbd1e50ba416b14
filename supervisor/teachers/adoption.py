"""Adopts teachers: validates a new teacher, then commits each task's winner as the teacher that serves it.

The rule that decides the winner is `selection.select_winner`. The only other adoption is in `reuse`, during `learn`.
"""

import logging
import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.records import ModelAssignment, ModelRecord
from ontolore.supervisor.teachers.checkpoints import delete_checkpoint
from ontolore.supervisor.teachers.eligibility import find_eligible_tasks
from ontolore.supervisor.teachers.model_records import store_new_teacher
from ontolore.supervisor.teachers.recipes import RecipeContext
from ontolore.supervisor.teachers.results import TaskTeachResult, TeacherRun
from ontolore.supervisor.teachers.selection import ValidationResult
from ontolore.supervisor.teachers.training_data import LabelMapping
from ontolore.supervisor.teachers.validation import StudentScoreCache, TeacherValidation
from ontolore.supervisor.transactions.change import Change, open_transaction

if TYPE_CHECKING:
    from ontolore.learners.teacher.model import Teacher

logger = logging.getLogger(__name__)

_GRANT_CHANGED_NOTE = "not adopted: its grant changed during training; run teach again"


@dataclass(frozen=True)
class AdoptionResult:
    """The outcome of one teacher's validation.

    Attributes:
        run: The new teacher's summary, or None if none was trained or it may no longer serve any task.
        task_results: The outcome for each task that shares the teacher, by name.
    """

    run: TeacherRun | None
    task_results: dict[str, TaskTeachResult]


def validate_and_adopt_teacher(
    kb: KnowledgeBase,
    context: RecipeContext,
    teacher: Teacher | None,
    training_seconds: float,
    student_cache: StudentScoreCache | None,
) -> AdoptionResult:
    """Validate a teacher, then store it and update each sharing task's assignment in one transaction.

    Validation runs outside the write lock, so the transaction checks each task's grant again. A task whose grant no
    longer permits the teacher is left unchanged.

    Args:
        kb: The knowledge base.
        context: The recipe run, with the plan and the options.
        teacher: The new teacher, or None if the recipe trained none and only stored teachers are validated.
        training_seconds: The training time of `teacher`.
        student_cache: The students' predictions from earlier validations, if they may be reused.

    Returns:
        The teacher's summary and the outcome for each sharing task.
    """
    data = context.training_data
    start_time = time.perf_counter()
    validation = TeacherValidation(data, teacher, unconditional=context.options.unconditional)
    total_seconds = round(training_seconds + time.perf_counter() - start_time, 3)
    results = validation.validate_tasks(context.progress, student_cache)
    new_teacher_wins = any(result.new_teacher_wins for result in results.values())
    weights = validation.teacher.to_bytes() if validation.teacher and new_teacher_wins else b""

    run = None
    task_results = {}
    with open_transaction(kb, context.progress) as change:
        delete_checkpoint(change.store, data.grant.target)
        eligible_tasks = find_eligible_tasks(change.store, data)
        if validation.teacher and eligible_tasks:
            run = _build_run_summary(store_new_teacher(change, context, validation, weights, total_seconds), context)
        for name, result in results.items():
            if name in eligible_tasks:
                task_results[name] = _assign_winner(change, context, name, result, run.id if run else None)
            else:
                current_model = change.store.get_assignment(name, "teacher").model
                task_results[name] = TaskTeachResult(name, _GRANT_CHANGED_NOTE, current_model)
    for task_result in task_results.values():
        _log_task_result(task_result)
    return AdoptionResult(run, task_results)


def _assign_winner(
    change: Change, context: RecipeContext, task_name: str, result: ValidationResult, new_model_id: str | None
) -> TaskTeachResult:
    """Assign the winner in `result` as the task's teacher. If the student won, the task is left with no teacher."""
    task = context.training_data.sharing_tasks[task_name]
    previous = change.store.get_assignment(task_name, "teacher")
    stored_id = result.stored_winner.record.id if result.stored_winner else None
    parent = task.parent_teacher
    if result.new_teacher_wins:
        assignment = _build_adopted_assignment(previous, new_model_id, task.labels, result.threshold)
        note = "adopted"
    elif stored_id is None:
        note = f"not adopted: {_format_rejection_reason(result)}"
        assignment = ModelAssignment(None, previous.key, withdrawn=f"the last one was {note}")
    elif stored_id == previous.model:
        assignment = replace(previous, threshold=result.threshold) if result.validation_size else previous
        note = "keeps its teacher"
    elif parent and stored_id == parent.record.id and change.store.has_weights(stored_id):
        assignment = _build_adopted_assignment(previous, stored_id, parent.labels, result.threshold)
        note = f"adopted {stored_id}"
    else:  # the winner was withdrawn during validation
        return TaskTeachResult(task_name, _GRANT_CHANGED_NOTE, previous.model)

    # Storing `task.key`, the hash of its training inputs, marks the task as up to date. If the recipe trains one
    # teacher per task, only the grant's target is marked.
    if task_name == context.training_data.grant.target or not context.options.recipe_spec.trains_per_task:
        assignment = replace(assignment, key=task.key)
    change.assign_model(task_name, "teacher", assignment)
    return TaskTeachResult(
        task=task_name,
        note=note,
        teacher=assignment.model,
        adopted=assignment.model not in (None, previous.model),
        score=result.score,
        student_score=result.student_score,
        held_out=result.validation_size,
    )


def _build_adopted_assignment(
    previous: ModelAssignment, model_id: str | None, labels: LabelMapping, threshold: float
) -> ModelAssignment:
    # The cascade keeps using the student for the texts in `corrected`. Only those that are not also in `added` count
    # towards a teacher's withdrawal, so copying them to `added` resets that count for the adopted teacher.
    overriding_digests = list(dict.fromkeys([*previous.added, *previous.corrected]))
    return ModelAssignment(
        model_id, previous.key, labels, threshold=threshold, corrected=previous.corrected, added=overriding_digests
    )


def _format_rejection_reason(result: ValidationResult) -> str:
    if result.is_inconclusive:
        return f"not significantly better than the student (p = {result.p_value:.2f})"
    return "no better than the student" if result.validation_size else "no validation examples"


def _build_run_summary(record: ModelRecord, context: RecipeContext) -> TeacherRun:
    return TeacherRun(
        id=record.id,
        recipe=record.learner,
        encoder=record.encoder,
        device=record.device,
        seconds=record.seconds,
        lineage=record.lineage,
        started_from=record.teacher,
        refused=context.rejected_sources,
    )


def _log_task_result(result: TaskTeachResult) -> None:
    if result.adopted:
        logger.info("Task %s adopted teacher %s", result.task, result.teacher)
    else:
        logger.info("Teacher for task %s: %s", result.task, result.note)
    logger.debug(
        "Task %s: teacher macro-F1 %s, student macro-F1 %s, on %d validation examples",
        result.task,
        result.score,
        result.student_score,
        result.held_out,
    )
