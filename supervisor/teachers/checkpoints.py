"""Stores a teacher between the end of its training and its adoption, so that an interruption does not lose it.

A checkpoint serves no task and is not in the graph. `forget` and `compact` delete it like any other model.
"""

import logging
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Final

from ontolore.errors import StoreError
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.records import ModelAssignment, hash_json
from ontolore.kb.store import Store, compute_weights_checksum
from ontolore.supervisor.inference.predictor import load_stored_model
from ontolore.supervisor.teachers.eligibility import find_eligible_tasks
from ontolore.supervisor.teachers.model_records import build_teacher_record
from ontolore.supervisor.teachers.recipes import RecipeContext
from ontolore.supervisor.teachers.training_data import TeacherTrainingData
from ontolore.supervisor.transactions.change import open_transaction

if TYPE_CHECKING:
    from ontolore.learners.teacher.model import Teacher

logger = logging.getLogger(__name__)

_CHECKPOINT_ROLE: Final = "draft"  # part of the stored format, also as the suffix of the model id


@dataclass(frozen=True)
class Checkpoint:
    """The teacher of an interrupted run, and the duration of its training."""

    teacher: Teacher
    seconds: float


def load_checkpoint(store: Store, data: TeacherTrainingData) -> Checkpoint | None:
    """Load the checkpoint that an interrupted run left for the same plan.

    Args:
        store: An open view.
        data: The current plan.

    Returns:
        The checkpoint, or None if there is none, it is corrupt, or its grants, parent or held-out set differ.
    """
    assignment = store.get_assignment(data.grant.target, _CHECKPOINT_ROLE)
    model_id = assignment.model
    try:
        if model_id and assignment.key == _compute_checkpoint_key(data) and store.has_weights(model_id):
            logger.info("Resuming from the teacher checkpoint of %s", data.grant.target)
            return Checkpoint(load_stored_model(store, model_id), store.get_model(model_id).seconds)
    except StoreError as error:
        logger.info("Ignoring the teacher checkpoint of %s: %s", data.grant.target, error)
    return None


def save_checkpoint(kb: KnowledgeBase, context: RecipeContext, teacher: Teacher, seconds: float) -> None:
    """Commit a teacher as its primary task's checkpoint, unless it may no longer serve any task.

    Args:
        kb: The knowledge base.
        context: The recipe run that trained it.
        teacher: The uncalibrated teacher.
        seconds: The duration of its training.
    """
    if context.options.recipe_spec.trains_per_task:  # bbsc-kt also depends on a gate decision during its training
        return
    data = context.training_data
    weights = teacher.to_bytes()
    with open_transaction(kb, context.progress) as change:
        if not find_eligible_tasks(change.store, data):
            return
        delete_checkpoint(change.store, data.grant.target)
        record = replace(
            build_teacher_record(context, teacher, _CHECKPOINT_ROLE),
            seconds=seconds,
            checksum=compute_weights_checksum(weights),
        )
        change.store.put_model(record, weights)
        assignment = ModelAssignment(record.id, _compute_checkpoint_key(data))
        change.store.put_assignment(data.grant.target, _CHECKPOINT_ROLE, assignment)


def delete_checkpoint(store: Store, task_name: str) -> None:
    """Delete the checkpoint of `task_name`, if it has one. `store` must be in a write transaction."""
    if model_id := store.get_assignment(task_name, _CHECKPOINT_ROLE).model:
        store.delete_model(model_id)
        store.put_assignment(task_name, _CHECKPOINT_ROLE, ModelAssignment(None))


def _compute_checkpoint_key(data: TeacherTrainingData) -> str:
    parent_id = data.parent.record.id if data.parent else None
    return hash_json(sorted(task.key for task in data.sharing_tasks.values()), parent_id, len(data.held_out))
