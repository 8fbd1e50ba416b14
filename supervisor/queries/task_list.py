"""Lists the tasks with the state of their models."""

from ontolore.kb.records import ModelAssignment, TaskRecord
from ontolore.kb.store import Store
from ontolore.ontology.names import parse_value
from ontolore.supervisor.gate.dependencies import find_stale_models, get_inherited_labels
from ontolore.supervisor.results import TaskInfo, TaskList


def list_tasks(store: Store) -> TaskList:
    """Return the size, labels, tags, sources and models of every task in `store`, sorted by name."""
    return TaskList(_build_task_info(store, task) for task in store.tasks.values())


def describe_next_step(store: Store, task: str) -> str:
    """Return the action that gives `task`, which has no student, a new one."""
    if _lacks_labels(store, task):
        return "learn examples of two labels, or grant it a source and run refresh"
    return "run refresh"


def _lacks_labels(store: Store, task: str) -> bool:
    decision = store.get_decision(task)
    return decision is not None and len(decision.labels) < 2


def _describe_status(store: Store, task: TaskRecord, student: ModelAssignment, teacher: ModelAssignment) -> str:
    if student.model:
        return "student and teacher" if teacher.model else "student"
    if task.lexicon:
        return "none: a lexicon"
    return f"none: {student.withdrawn or 'not trained'}; {describe_next_step(store, task.name)}"


def _build_task_info(store: Store, task: TaskRecord) -> TaskInfo:
    student = store.get_assignment(task.name, "student")
    teacher = store.get_assignment(task.name, "teacher")
    model = store.get_model(student.model) if student.model else None
    labels = dict.fromkeys(model.labels if model else (), 0) | task.labels
    inherited_labels = get_inherited_labels(store, task)
    return TaskInfo(
        name=task.name,
        examples=sum(task.labels.values()),
        unlabelled=task.unlabelled + store.count_extra_texts(task.name),
        labels=labels,
        tags={key: parse_value(node) for key, node in task.tags.items()},
        sources=[name for name in model.lineage if name != task.name] if model else [],
        score=model.score if model else None,
        score_alone=model.score_alone if model else None,
        student=student.model,
        teacher=teacher.model,
        status=_describe_status(store, task, student, teacher),
        family=task.family or None,
        awaits_refresh=not (model or task.lexicon or _lacks_labels(store, task.name)),
        inherited_labels={label: source for label, source in inherited_labels.items() if label in labels},
        stale=find_stale_models(store, task.name),
    )
