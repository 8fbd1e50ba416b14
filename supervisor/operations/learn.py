"""The operations `learn`, `refresh` and `tag`. Each commits one change, then trains the affected students."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ontolore.corpus.sampling import parse_seed
from ontolore.errors import InputError
from ontolore.formatting import format_count, format_list
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.records import Decision
from ontolore.kb.store import Store
from ontolore.learners.registry import validate_learner_spec
from ontolore.ontology.names import parse_value
from ontolore.supervisor.gate.catalogue import Catalogue
from ontolore.supervisor.gate.evaluator import GateEvaluator
from ontolore.supervisor.gate.tags import TagChanges, apply_tag_changes, get_private_owner, put_task, validate_tag_types
from ontolore.supervisor.gate.verdicts import describe_rejected_sources
from ontolore.supervisor.mining.spacy_pipeline import resolve_pipeline
from ontolore.supervisor.open_world.triage_report import build_triage_report
from ontolore.supervisor.progress import Progress
from ontolore.supervisor.results import ChangeResult, LearnResult, Removal, TaskLearnResult, Triage
from ontolore.supervisor.teachers.reuse import reuse_teacher
from ontolore.supervisor.training.ingestion import IngestionCounts, stage_task_inputs
from ontolore.supervisor.training.input_checks import Overrides, describe_task_typos
from ontolore.supervisor.training.retraining import commit_and_retrain
from ontolore.supervisor.training.tag_checks import add_tag_typo_check
from ontolore.supervisor.training.task_input import TaskInput
from ontolore.supervisor.transactions.change import Change


def learn_tasks(
    kb: KnowledgeBase,
    progress: Progress,
    task_inputs: Sequence[TaskInput],
    *,
    replace_examples: bool = False,
    learner: str | None = None,
    seed: int | None = None,
    dry_run: bool = False,
    pipeline: str | None = None,
    overrides: Overrides | None = None,
) -> LearnResult:
    """Commit new examples, train the students, and try to reuse a teacher for each new task that is known as another.

    Args:
        kb: The knowledge base, which is created if necessary.
        progress: The progress callback.
        task_inputs: The examples and tags of each task.
        replace_examples: Delete each task's examples and label map first.
        learner: A learner spec to store with each task. None keeps the stored one.
        seed: A random seed to store with each task. None keeps the stored one.
        dry_run: Report what would change, and store nothing.
        pipeline: A spaCy pipeline to store with each task. None keeps the stored one.
        overrides: The input checks that the user has overridden.

    Returns:
        A result for each task, and the changes to other tasks.

    Raises:
        InputError: If an option or an input is invalid, or a task would have fewer than two labels.
        InconsistentError: If the change would violate an axiom.
    """
    validate_learner_spec(learner)
    if not task_inputs:
        raise InputError("Specify a file or a data frame to learn from.")
    if seed is not None:
        seed = parse_seed(seed)
    pipeline = resolve_pipeline(pipeline)
    task_results: dict[str, TaskLearnResult] = {}

    def stage_examples(change: Change) -> ChangeResult:
        owners = {task_input.task: task_input.tags.get("owner") for task_input in task_inputs}
        warnings = describe_task_typos(change.store.tasks, owners)
        counts_by_task = stage_task_inputs(
            change,
            task_inputs,
            replace_examples=replace_examples,
            learner=learner,
            seed=seed,
            pipeline=pipeline,
            overrides=overrides,
        )

        def build_task_results(catalogue: Catalogue) -> None:
            for name, counts in counts_by_task.items():
                task_results[name] = _build_task_result(change, catalogue, name, counts)

        change.approve = build_task_results  # runs after the gate, and its error aborts the commit
        removed = _sum_removals(counts_by_task.values()) if replace_examples else None
        return ChangeResult(warnings=warnings, removed=removed)

    change_result = commit_and_retrain(kb, progress, stage_examples, dry_run=dry_run, create=True)
    if not dry_run:
        with kb.begin_read() as store:
            for name, result in task_results.items():
                task_results[name] = _add_scores(store, result, trained=name in change_result.retrained)
        for name, result in task_results.items():
            if result.triage and result.triage.task:
                task_results[name] = replace(result, reuse=reuse_teacher(kb, progress, name))
    for task_input in task_inputs:
        task_results[task_input.task] = replace(task_results[task_input.task], columns=task_input.columns)
    # A task's own result reports its sources and its student, but not a withdrawn teacher.
    others = replace(
        change_result,
        shifts=[diff for diff in change_result.shifts if diff.task not in task_results or "teacher" in diff.withdrawn],
        retrained=[name for name in change_result.retrained if name not in task_results],
    )
    return LearnResult(list(task_results.values()), others)


def refresh_tasks(
    kb: KnowledgeBase, progress: Progress, tasks: Sequence[str], *, force: bool, dry_run: bool
) -> ChangeResult:
    """Make all current tasks visible as sources, re-evaluate the gate, and retrain the outdated students.

    Args:
        kb: The knowledge base.
        progress: The progress callback.
        tasks: The targets. If it is empty, all tasks.
        force: Also retrain the students that are up to date.
        dry_run: Report what would change, and store nothing.

    Returns:
        The changed decisions and the retrained tasks.

    Raises:
        UnknownNameError: If a task does not exist.
    """

    def stage_refresh(change: Change) -> ChangeResult:
        store = change.store
        latest_arrival = max((task.arrival for task in store.tasks.values()), default=0)
        for task in map(store.get_task, tasks or list(store.tasks)):
            store.put_task(replace(task, horizon=max(task.horizon, latest_arrival)))
            change.targets.add(task.name)
            if force:  # an empty key matches no training input, so the student counts as outdated
                assignment = store.get_assignment(task.name, "student")
                store.put_assignment(task.name, "student", replace(assignment, key=""))
        return ChangeResult(f"Re-evaluated the gate for {format_count(len(change.targets), 'task')}.")

    return commit_and_retrain(kb, progress, stage_refresh, dry_run=dry_run)


def tag_task(
    kb: KnowledgeBase, progress: Progress, name: str, changes: TagChanges, *, force: bool, dry_run: bool
) -> ChangeResult:
    """Change a task's tags, and retrain the students whose grants change.

    Args:
        kb: The knowledge base.
        progress: The progress callback.
        name: The task's name.
        changes: The new value of each tag. None removes the tag.
        force: Accept a tag that looks like a misspelling of one in a rule.
        dry_run: Report what would change, and store nothing.

    Returns:
        The task's tags, the changed decisions and the retrained tasks.

    Raises:
        InputError: If the task does not exist, a tag is a probable typo, or a value has another type than on other
            tasks.
    """

    def stage_tags(change: Change) -> ChangeResult:
        previous_task = change.store.get_task(name)
        if not force:
            add_tag_typo_check(change, {name: changes})
        task = apply_tag_changes(previous_task, changes)
        put_task(change.store, task)
        validate_tag_types(change.store.tasks.values())
        warnings = []
        if get_private_owner(previous_task) and not get_private_owner(task):
            warnings.append(f"{name} has no owner now, so any task may learn from it.")
        tags = ", ".join(f"{key}={parse_value(node)}" for key, node in task.tags.items())
        return ChangeResult(f"Tags of {name}: {tags or 'none'}.", warnings=warnings)

    return commit_and_retrain(kb, progress, stage_tags, dry_run=dry_run)


def _sum_removals(ingestion_counts: Iterable[IngestionCounts]) -> Removal:
    removals = [counts.removed for counts in ingestion_counts if counts.removed]
    return Removal(
        examples=sum(removal.examples for removal in removals),
        unlabelled=sum(removal.unlabelled for removal in removals),
    )


def _build_task_result(change: Change, catalogue: Catalogue, name: str, counts: IngestionCounts) -> TaskLearnResult:
    """Report the gate's decision for a task, before its student is trained."""
    task = change.store.tasks[name]
    decision = change.decisions[name]
    rejected_sources = describe_rejected_sources(decision, catalogue.find_forbidden_tasks(name))
    _require_two_labels(name, decision, rejected_sources)
    is_new = task.arrival >= change.store.commit_number
    return TaskLearnResult(
        task=name,
        labels={label: task.labels.get(label, 0) for label in decision.labels},
        rows=counts.row_counts,
        granted=decision.granted,
        refused=rejected_sources,
        blocked=decision.blocked,
        score=None,
        score_alone=None,
        trained=False,
        triage=_triage_new_task(change.store, catalogue, name, decision) if is_new else None,
    )


def _require_two_labels(name: str, decision: Decision, rejected_sources: Mapping[str, str]) -> None:
    if len(decision.labels) >= 2:
        return
    labels = f"only the label {decision.labels[0]}" if decision.labels else "no labels"
    message = f"{name} has {labels}, and no granted source supplies another."
    if rejected_sources:
        reasons = format_list(f"{source} ({reason})" for source, reason in rejected_sources.items())
        message += f" Rejected sources: {reasons}."
    raise InputError(f"{message} Add examples of two labels or more.")


def _triage_new_task(store: Store, catalogue: Catalogue, name: str, decision: Decision) -> Triage:
    same_text_sources = []
    if decision.evidence and not decision.known:
        same_text_sources = GateEvaluator(catalogue).find_sources_with_same_texts(name, decision)
    return build_triage_report(
        store.tasks[name], decision, same_text_sources=same_text_sources, is_learned=True, tasks=store.tasks
    )


def _add_scores(store: Store, result: TaskLearnResult, *, trained: bool) -> TaskLearnResult:
    model_id = store.get_assignment(result.task, "student").model
    if model_id is None:
        return result
    student = store.get_model(model_id)
    return replace(result, score=student.score, score_alone=student.score_alone, trained=trained)
