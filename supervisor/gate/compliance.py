"""Checks a task's served models against a new result of the gate, to find those that must be withdrawn."""

from collections.abc import Collection

from ontolore.kb.records import ROLES, Decision, ModelRecord, Role
from ontolore.kb.store import Store
from ontolore.supervisor.gate.evaluator import GateResult
from ontolore.supervisor.mining.task_cache import TaskDataCache

_MAX_RELABELLED_FRACTION = 0.05  # of a task's examples may be relabelled before its teacher is withdrawn


def find_violations(
    store: Store, target: str, result: GateResult, *, rules_changed: bool, forgotten: Collection[str] = ()
) -> dict[Role, str]:
    """Find the models of a task that may no longer be served.

    Args:
        store: A store that still has the previous decision for `target`.
        target: The name of the task.
        result: The new result of the gate.
        rules_changed: Whether rules, facts, tags or the date have changed. If not, a narrower grant is no violation,
            because new examples alone change the evidence without invalidating a model.
        forgotten: The tasks that have lost texts in this change.

    Returns:
        The reason for the withdrawal of each such model, by role.
    """
    previous = store.get_decision(target)
    if previous is None:
        return {}
    violations: dict[Role, str] = {}
    for role in ROLES:  # the teacher is first, as its withdrawal affects a distilled student
        model_id = store.get_assignment(target, role).model
        if model_id is None:
            continue
        model = store.get_model(model_id)
        sources = [name for name in model.lineage if name != target]
        reason = _describe_rejected_source(model, sources, previous, result, forgotten)
        if not reason and rules_changed:
            reason = _describe_narrowed_grant(store, previous, result.decision, sources, role)
        if not reason and role == "teacher":
            reason = _describe_outdated_teacher(store, target, result.decision)
        if not reason and model.teacher and "teacher" in violations:
            reason = f"it was distilled from a teacher that is withdrawn, as {violations['teacher']}"
        if reason:
            violations[role] = reason
    return violations


def _describe_rejected_source(
    model: ModelRecord, sources: list[str], previous: Decision, result: GateResult, forgotten: Collection[str]
) -> str | None:
    """Return a reason if `model` depends on a task that is forgotten, forbidden or unsuitable."""
    for name in model.lineage:
        if name in forgotten:
            return f"it learned from texts of {name} that are now forgotten"
    for name in sources:
        if name in result.forbidden:
            return f"it learned from {name}, which is forbidden ({', '.join(result.forbidden[name])})"
    # A task that determined the model's labels has influenced it, even if it supplied no examples.
    if sorted(model.labels) != result.decision.labels:
        for name in previous.inherited_labels.values():
            if name in result.forbidden or name in forgotten:
                return f"it inherited labels from {name}, which is forbidden or forgotten"
    for name in sources:
        if name in result.decision.unsuitable:
            return f"it learned from {name}, which is unsuitable ({', '.join(result.decision.unsuitable[name])})"
    return None


def _describe_narrowed_grant(
    store: Store, previous: Decision, current: Decision, sources: list[str], role: Role
) -> str | None:
    """Return a reason if a model that learned from `sources` used anything that `current` no longer grants."""
    for name in previous.granted:
        if name not in sources:
            continue
        if name not in current.granted:
            return f"it learned from {name}, which is no longer granted"
        if not previous.pairings[name].items() <= current.pairings[name].items():
            return f"the labels of {name} no longer pair as they did"
    newly_blocked = sorted(set(current.blocked) - set(previous.blocked))
    if newly_blocked:
        transferred_terms = TaskDataCache(store).filter_occurring_terms(sources, newly_blocked)
        if transferred_terms:
            return f"it may carry over the term “{transferred_terms[0]}”, which is now blocked"
    if role == "student" and previous.stated != current.stated:
        return "the polarities stated for the task have changed"
    return None


def _describe_outdated_teacher(store: Store, target: str, decision: Decision) -> str | None:
    """Return a reason if the label set of `target` has changed, or too many of its examples have been relabelled."""
    teacher = store.get_assignment(target, "teacher")
    if sorted(teacher.labels.values()) != decision.labels:
        return "the task's labels have changed"
    relabelled_count = len(teacher.corrected) - len(teacher.added)
    if relabelled_count > _MAX_RELABELLED_FRACTION * sum(store.tasks[target].labels.values()):
        return f"{relabelled_count:,} of the task's labels have been corrected since it learned them"
    return None
