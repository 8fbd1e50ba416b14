"""Checks that a teacher's lineage permits it to serve a task."""

from collections.abc import Collection

from ontolore.kb.records import Decision, ModelRecord
from ontolore.kb.store import Store
from ontolore.supervisor.gate.catalogue import open_catalogue
from ontolore.supervisor.mining.task_cache import TaskDataCache
from ontolore.supervisor.teachers.training_data import TeacherTrainingData


def get_rejected_sources(decision: Decision) -> set[str]:
    """Return the shortlisted sources that `decision` does not grant."""
    return decision.evidence.keys() - set(decision.granted)


def get_ineligibility_reason(
    task_cache: TaskDataCache, teacher: ModelRecord, task_name: str, decision: Decision, excluded: Collection[str]
) -> str | None:
    """Check a stored teacher's lineage against a task's excluded sources and blocked terms.

    Args:
        task_cache: Supplies the term counts of the tasks in the lineage.
        teacher: The teacher's record.
        task_name: The task that it would serve.
        decision: The gate's decision for that task.
        excluded: The tasks that must not be in the lineage.

    Returns:
        The reason why the teacher may not serve the task, or None if it may. It never names a forbidden task.
    """
    if violations := set(excluded) & set(teacher.lineage):
        if violations <= get_rejected_sources(decision):
            return f"it learned from {min(violations)}, which is not granted"
        return "it learned from a task that is forbidden for this one"
    unmasked_terms = sorted(set(decision.blocked) - set(teacher.blocked.get(task_name, ())))
    if unmasked_terms:
        other_tasks = (name for name in teacher.lineage if name != task_name)
        if leaked_terms := task_cache.filter_occurring_terms(other_tasks, unmasked_terms):
            return f"it may carry over the term “{leaked_terms[0]}”, which is blocked"
    return None


def find_eligible_tasks(store: Store, data: TeacherTrainingData) -> set[str]:
    """Check a teacher's plan again before a commit, because training runs outside the write lock.

    Args:
        store: The current state, in the transaction that will commit the teacher.
        data: The plan that the teacher was trained on.

    Returns:
        The names of the sharing tasks that the teacher may still serve. It is empty if a task in the lineage, or any
        of its texts, has been forgotten since.
    """
    for name, planned_task in data.tasks.items():
        current_task = store.tasks.get(name)
        if current_task is None:
            return set()
        if current_task.arrival != planned_task.arrival or current_task.epoch != planned_task.epoch:
            return set()
    with open_catalogue(store) as catalogue:
        forbidden = {name: catalogue.policy.find_forbidden_sources(name) for name in data.sharing_tasks}
    return {
        name
        for name, task in data.sharing_tasks.items()
        if _is_plan_still_permitted(task.decision, store.get_decision(name), forbidden[name], data.tasks)
    }


def _is_plan_still_permitted(
    planned: Decision, current: Decision | None, forbidden: Collection[str], lineage: Collection[str]
) -> bool:
    if current is None or current.labels != planned.labels or not set(current.blocked) <= set(planned.blocked):
        return False
    revoked_sources = set(planned.granted) - set(current.granted)
    return {*forbidden, *current.unsuitable, *revoked_sources}.isdisjoint(lineage)
