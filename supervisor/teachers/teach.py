"""The `teach` operation: trains teachers through the gate, adopts the winners, and distils them into the students."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ontolore.errors import InputError
from ontolore.formatting import format_list
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.store import Store
from ontolore.learners.spec import parse_spec
from ontolore.learners.teacher.encoders import check_encoder
from ontolore.supervisor.progress import Progress
from ontolore.supervisor.results import ChangeResult
from ontolore.supervisor.teachers.distillation import delete_corrupt_soft_labels, store_soft_labels
from ontolore.supervisor.teachers.recipes import TeachOptions
from ontolore.supervisor.teachers.results import TaskTeachResult, TeachResult
from ontolore.supervisor.teachers.scheduler import TeacherScheduler
from ontolore.supervisor.training.students import train_students
from ontolore.supervisor.transactions.change import open_transaction

__all__ = ["TeachOptions", "TeachResult", "teach_tasks"]


def teach_tasks(kb: KnowledgeBase, progress: Progress, tasks: Sequence[str], options: TeachOptions) -> TeachResult:
    """Train, validate and adopt teachers for tasks, then retrain their students with the teachers' soft labels.

    Each step is committed separately, so a call that is repeated after an interruption does only the remaining work.

    Args:
        kb: The knowledge base.
        progress: Receives the progress of each stage.
        tasks: The names of the tasks to teach. If it is empty, all tasks except lexicons are taught.
        options: The encoder, the recipe and the other options.

    Returns:
        The outcome for each task, the teachers that were trained, and the students that were retrained.

    Raises:
        InputError: If a task does not exist, the encoder cannot be loaded, or unlabelled texts are given for the tasks
            of several owners.
        LimitError: If the device has too little memory for the encoder.
    """
    with kb.begin_read() as store:
        task_names = _resolve_task_names(store, tasks)
        if options.unlabelled:
            _require_single_owner(store, task_names)
    if options.encoder is not None:
        check_encoder(options.encoder)
    with open_transaction(kb, progress) as change:  # this also updates the decisions that depend on the date
        repaired_tasks = delete_corrupt_soft_labels(change)
        _store_options(change.store, task_names, options)

    scheduler = TeacherScheduler(kb, progress, options)
    runs = scheduler.train_teachers(task_names)
    task_results = scheduler.task_results
    store_soft_labels(kb, progress, sorted({*task_names, *task_results, *repaired_tasks}))
    retrained_tasks = train_students(kb, sorted({*task_results, *repaired_tasks, *change.tasks_to_train}), progress)
    return TeachResult(
        tasks=[task_results[name] for name in sorted(task_results)],
        teachers=runs,
        students=ChangeResult(retrained=retrained_tasks, warnings=_build_warnings(task_names, task_results, options)),
    )


def _resolve_task_names(store: Store, tasks: Sequence[str]) -> list[str]:
    task_names = list(dict.fromkeys(store.get_task(name).name for name in tasks))
    return task_names or [name for name, task in store.tasks.items() if not task.lexicon]


def _require_single_owner(store: Store, task_names: Sequence[str]) -> None:
    owners = {store.get_task(name).tags.get("owner") for name in task_names}
    if len(owners) > 1:
        raise InputError(
            "The unlabelled texts would train the students of several owners. Name only the tasks of the texts' owner."
        )


def _store_options(store: Store, task_names: Sequence[str], options: TeachOptions) -> None:
    """Store the options that outlast the call: the unlabelled texts, and the learner that nb-student sets."""
    if options.unlabelled and task_names:
        # `get_task` raises an error if another writer has forgotten a task.
        store.add_extra_texts([store.get_task(name).name for name in task_names], options.unlabelled)
    if options.recipe == "nb-student":
        for name in task_names:
            task = store.get_task(name)
            learner_name, _ = parse_spec(task.learner)
            if learner_name != options.recipe:
                store.put_task(replace(task, learner=options.recipe))


def _build_warnings(
    task_names: Sequence[str], task_results: Mapping[str, TaskTeachResult], options: TeachOptions
) -> list[str]:
    warnings = []
    tasks_without_teacher = [name for name in task_names if not task_results[name].teacher]
    if tasks_without_teacher and options.unlabelled:
        warnings.append(
            f"The unlabelled texts were not used for {format_list(tasks_without_teacher)}, for lack of a teacher."
            " They are stored, and the next adopted teacher labels them."
        )
    if tasks_without_teacher and options.recipe == "nb-student":
        warnings.append(
            f"The learner of {format_list(tasks_without_teacher)} is now nb-student, which uses no sources, and there"
            " is no teacher to replace them. To restore the default, learn again with --learner student."
        )
    return warnings
