"""Builds and stores the model record of a new teacher."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ontolore.kb.records import ModelRecord
from ontolore.kb.store import compute_weights_checksum
from ontolore.supervisor.gate.catalogue import get_timestamp
from ontolore.supervisor.gate.grants import SCORE_DTYPE
from ontolore.supervisor.teachers.recipes import RecipeContext
from ontolore.supervisor.teachers.validation import TeacherValidation
from ontolore.supervisor.transactions.change import Change

if TYPE_CHECKING:
    from ontolore.learners.teacher.model import Teacher


def build_teacher_record(context: RecipeContext, teacher: Teacher, id_suffix: str) -> ModelRecord:
    """Build the record of a teacher that has not been validated yet.

    Args:
        context: The recipe run that trained it.
        teacher: The teacher.
        id_suffix: The part of the model id that follows the primary task's name.

    Returns:
        The record, whose `seconds` and `checksum` the caller must set.
    """
    primary_task = context.training_data.primary_task.task
    return ModelRecord(
        id=f"{primary_task.name}:{id_suffix}",
        role="teacher",
        task=primary_task.name,
        lineage=sorted(context.training_data.tasks),
        labels=list(teacher.classes),
        learner=context.options.recipe_spec.name,
        seed=primary_task.seed,
        seconds=0.0,
        ended_at=get_timestamp(),
        checksum="",
    )


def store_new_teacher(
    change: Change, context: RecipeContext, validation: TeacherValidation, weights: bytes, seconds: float
) -> ModelRecord:
    """Add a validated teacher to the store, without assigning it to a task.

    Args:
        change: The open transaction.
        context: The recipe run that trained it. A first-stage model of bbsc-kt is recorded too, without weights.
        validation: Holds the calibrated teacher, and its scores for the held-out texts, which become soft labels.
        weights: The serialised teacher, or b"" if no task adopts it. Then only the record is stored.
        seconds: The duration of its training and calibration.

    Returns:
        The stored record.
    """
    data = context.training_data
    teacher = validation.teacher
    assert teacher is not None
    base_record = replace(
        build_teacher_record(context, teacher, f"teacher-{change.store.commit_number}"),
        encoder=teacher.encoder,
        device=context.device or teacher.device,
    )
    parent = data.parent.record if data.parent else None
    if context.target_only_teacher:
        parent = replace(base_record, id=f"{base_record.id}-alone", lineage=[base_record.task], learner="bbsc")
        change.add_model(parent, b"")
    parent_revisions = parent.revisions if parent else {}
    record = replace(
        base_record,
        seconds=seconds,
        checksum=compute_weights_checksum(weights),
        score=validation.score,
        teacher=parent.id if parent else None,
        revisions=parent_revisions | {name: data.tasks[name].revision for name in data.examples},
        studied=data.changed_tasks,
        blocked={name: task.decision.blocked for name, task in data.sharing_tasks.items()},
        measured_by=parent.id if parent and context.transfer_scores else None,
        transfer=context.transfer_scores,
    )
    change.add_model(record, weights)
    if weights:
        scores = validation.teacher_scores
        for name, examples in data.examples.items():
            soft_labels = {
                text: scores[text].astype(SCORE_DTYPE).tobytes() for text in examples.texts if text in scores
            }
            change.store.put_pseudo_labels(record.id, name, soft_labels)
    return record
