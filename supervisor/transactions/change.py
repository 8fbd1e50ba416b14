"""The path that every write takes: stage, infer, check, commit. `open_transaction` is the entry point."""

import logging
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from ontolore.kb import record_triples
from ontolore.kb.documents import DocumentKind
from ontolore.kb.knowledge_base import KnowledgeBase, Transaction
from ontolore.kb.records import ROLES, Decision, ModelAssignment, ModelRecord, Role, hash_json
from ontolore.kb.store import Store
from ontolore.ontology.names import LORE, RDF, SKOS, Node, make_iri
from ontolore.reasoner.language.rule import ANY_CLASS, get_topic
from ontolore.reasoner.validation.near_matches import find_near_matches
from ontolore.supervisor.gate.builtin_upgrade import stage_placeholder_removal, stage_upgrade
from ontolore.supervisor.gate.catalogue import PREMISES_HASH_SETTING, Catalogue, open_catalogue
from ontolore.supervisor.gate.compliance import find_violations
from ontolore.supervisor.gate.dependencies import record_dependencies
from ontolore.supervisor.gate.evaluator import GateEvaluator, GateResult
from ontolore.supervisor.gate.routing_policy import validate_routing_thresholds
from ontolore.supervisor.gate.verdicts import describe_rejected_sources
from ontolore.supervisor.mining.lexical_facts import update_lexical_facts
from ontolore.supervisor.progress import Progress
from ontolore.supervisor.transactions.materialization import (
    MATERIALIZATION_HASH_SETTING,
    materialize_conclusions,
    reassign_votes,
    update_term_documents,
)
from ontolore.supervisor.transactions.task_families import update_task_families

logger = logging.getLogger(__name__)

_MAX_WARNINGS = 10  # about near matches in rules
# The last commit at which PREMISES_HASH_SETTING and MATERIALIZATION_HASH_SETTING were maintained.
_HASHES_VALID_AT_SETTING = "marked_at"
# If the gate reads the date: the last date on which it checked all models. They may be served only on that date.
_CHECKED_ON_SETTING = "checked_on"


@dataclass
class Change:
    """A write in progress. The caller writes to `store`, and declares in the other fields what it has affected.

    Attributes:
        store: The store, under the write lock.
        targets: The tasks to evaluate the gate for.
        forgotten: The tasks that have lost texts. Every model that learned from one of them is deleted.
        changed_terms: The terms whose documents must be rewritten.
        evaluate_all_tasks: Whether to evaluate the gate for every task, as after a change of rules.
        erase: Whether deleted content must also be erased from the files.
        approve: Called after the gate has run. It may raise an error to reject the change.
        checks: Called before the gate runs. Each may raise an error to reject the change.
        previous_decisions: Output: the decision that each evaluated task had before.
        decisions: Output: the new decision of each evaluated task.
        withdrawn: Output: task -> role -> the reason that its model was withdrawn.
        tasks_to_train: Output: the evaluated tasks whose student is missing or out of date.
        warnings: Output: the warnings for the user, which the caller may also add to.
    """

    store: Transaction
    targets: set[str] = field(default_factory=set)
    forgotten: set[str] = field(default_factory=set)
    changed_terms: set[Node] = field(default_factory=set)
    evaluate_all_tasks: bool = False
    erase: bool = False
    approve: Callable[[Catalogue], None] = lambda _: None
    checks: list[Callable[[Catalogue], None]] = field(default_factory=list)
    previous_decisions: dict[str, Decision | None] = field(default_factory=dict)
    decisions: dict[str, Decision] = field(default_factory=dict)
    withdrawn: dict[str, dict[Role, str]] = field(default_factory=dict)
    tasks_to_train: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add_model(self, record: ModelRecord, weights: bytes) -> None:
        """Store a model and its description in the graph. It is not served until `assign_model` is called.

        Args:
            record: The model's record. Its `examples` is set to the task's current number of labelled examples.
            weights: The serialised model.
        """
        record = replace(record, examples=sum(self.store.get_task(record.task).labels.values()))
        self.store.put_model(record, weights)
        self.store.documents.put_triples(DocumentKind.MODEL, record.id, record_triples.describe_model(record))

    def delete_model(self, model_id: str) -> None:
        """Delete the record, the soft labels and the description in the graph of the model `model_id`."""
        self.store.delete_model(model_id)
        self.store.documents.put_triples(DocumentKind.MODEL, model_id, ())

    def assign_model(self, task: str, role: Role, assignment: ModelAssignment) -> None:
        """Set the model that serves a task in one role, and update `lore:servedBy` in the graph.

        Args:
            task: The name of the task.
            role: "student" or "teacher".
            assignment: The model or, for a withdrawal, the reason that there is none.
        """
        self.store.put_assignment(task, role, assignment)
        facts = [
            (make_iri("task", task), LORE.servedBy, record_triples.make_model_iri(model_id))
            for model_id in _list_served_models(self.store, task)
        ]
        self.store.documents.put_triples(DocumentKind.SERVING, task, facts)


def compute_student_key(store: Store, task: str) -> str | None:
    """Hash all the inputs of a task's student. A student is up to date if its assignment has this key.

    Args:
        store: The store to read.
        task: The name of the task.

    Returns:
        The hash, or None if the task cannot have a student, because it is a lexicon or has under two labels.
    """
    record = store.get_task(task)
    decision = store.get_decision(task)
    if decision is None or len(decision.labels) < 2:
        return None
    teacher = store.get_assignment(task, "teacher")
    return hash_json(decision.compute_grant_key(task), record.learner, record.seed, teacher.distilled)


@contextmanager
def open_transaction(
    kb: KnowledgeBase, progress: Progress, *, create: bool = False, dry_run: bool = False
) -> Iterator[Change]:
    """Take the write lock, and yield a change for the caller to stage.

    On exit, evaluate the gate, withdraw the models that violate its decisions, materialise conclusions, check the
    axioms, and commit. If any of that, or the caller, raises an error, nothing is stored.

    Args:
        kb: The knowledge base.
        progress: Receives the progress of the gate.
        create: Whether to create the knowledge base if it does not exist.
        dry_run: Whether to roll back instead of committing.

    Yields:
        The change. Its output fields are set when the context exits.

    Raises:
        InconsistentError: If the change would violate an axiom.
        RuleError: If a rule is invalid for the changed facts or tags.
        StoreError: If the knowledge base does not exist, is locked, or cannot be written.
    """
    with ExitStack() as stack:
        if dry_run and create and not kb.database.exists():
            kb = KnowledgeBase(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ontolore-"))))
            stack.callback(kb.database.close)
        store = stack.enter_context(kb.begin_write(create=create))
        previous_rules = store.get_rules()
        change = Change(store)
        _stage_upgrades(change)

        yield change

        if change.erase:  # the candidates' terms may come from the erased texts
            store.documents.put_triples(DocumentKind.CANDIDATES, "", ())
        premises_changed = previous_rules != store.get_rules() or bool(
            store.documents.get_changed_triples(DocumentKind.SCHEMA, DocumentKind.FACTS, DocumentKind.RECORD)
        )
        if premises_changed:
            _discard_unmaintained_hashes(store)
        catalogue = stack.enter_context(open_catalogue(store))
        _run_inference(change, catalogue, progress, premises_changed=premises_changed)
        materialize_conclusions(catalogue)
        if (store.has_changes or change.erase) and not dry_run:
            _commit_change(change, catalogue)
        else:
            logger.debug("Rolling back: %s", "dry run" if dry_run else "nothing changed")


def _stage_upgrades(change: Change) -> None:
    """Stage the updates that a knowledge base from an earlier version needs."""
    store = change.store
    change.warnings += stage_upgrade(store)
    change.warnings += stage_placeholder_removal(store)
    for name in store.list_tasks_without_lexical_record():  # format 1 stored none
        change.changed_terms |= update_lexical_facts(store, name)


def _discard_unmaintained_hashes(store: Transaction) -> None:
    """Force full inference if the last commit was by an earlier version, which did not update the hashes.

    The current change may revert what that version wrote, and then the hashes would match stale conclusions.
    """
    if store.get_setting(_HASHES_VALID_AT_SETTING) != store.commit_number - 1:
        store.put_setting(PREMISES_HASH_SETTING, None)
        store.put_setting(MATERIALIZATION_HASH_SETTING, None)


def _commit_change(change: Change, catalogue: Catalogue) -> None:
    store = change.store
    store.drop_unused_weights()
    store.put_setting(_HASHES_VALID_AT_SETTING, store.commit_number)
    # A triple that one document has lost stays in the index if the catalogue still contains it.
    retained_triples = catalogue.filter_contained(store.documents.get_removed_triples())
    store.commit(retained_triples, erase=change.erase)


def _run_inference(change: Change, catalogue: Catalogue, progress: Progress, *, premises_changed: bool) -> None:
    """Run the gate's steps and the caller's checks. `premises_changed` is for rules, the ontology and users' facts."""
    store = change.store
    reinferred_tasks = catalogue.store_conclusions()
    if reinferred_tasks or premises_changed:
        validate_routing_thresholds(catalogue)
    _check_rules_against_facts(change, catalogue, premises_changed=premises_changed)
    _update_vote_concepts(change, catalogue, {*reinferred_tasks, *(change.targets & store.tasks.keys())})

    check_date = str(catalogue.today) if catalogue.gate.reads_date else None
    date_changed = check_date != store.get_setting(_CHECKED_ON_SETTING)
    rules_changed = premises_changed or date_changed or _affects_other_tasks(store, catalogue)
    store.put_setting(_CHECKED_ON_SETTING, check_date)
    _validate_policy_expressions(catalogue, rules_changed=rules_changed)
    for check in change.checks:
        check(catalogue)

    _run_gate(change, catalogue, progress, rules_changed=rules_changed or change.evaluate_all_tasks)
    update_task_families(store, change.decisions)
    record_dependencies(store, change.decisions)
    change.approve(catalogue)
    update_term_documents(store, change.changed_terms)


def _check_rules_against_facts(change: Change, catalogue: Catalogue, *, premises_changed: bool) -> None:
    """Reject comparisons between different types, and warn about constants in rules that nearly match a new fact."""
    new_facts = catalogue.asserted if premises_changed else change.store.documents.get_added_triples(DocumentKind.TASK)
    if new_facts:
        rules = [rule for rule in catalogue.gate.program.plan.rules if not rule.is_axiom]
        catalogue.validate_comparison_types(rules)
        matches = find_near_matches(rules, lambda: catalogue.asserted, new_facts)
        change.warnings += (match.message for match in islice(matches, _MAX_WARNINGS))


def _update_vote_concepts(change: Change, catalogue: Catalogue, tasks: Collection[str]) -> None:
    """Move the votes of `tasks` to the concepts that their labels now match."""
    for name in sorted(tasks):
        concepts = {label: catalogue.get_label_concept(name, label) for label in change.store.tasks[name].labels}
        matched_concepts = {label: concept for label, concept in concepts.items() if concept}
        change.changed_terms |= reassign_votes(change.store, name, matched_concepts)


def _validate_policy_expressions(catalogue: Catalogue, *, rules_changed: bool) -> None:
    """Reject a policy rule that fails on a new pair of tasks. `_run_gate` evaluates all the other new pairs."""
    store = catalogue.store
    if rules_changed:
        tasks = [name for name, task in store.tasks.items() if task.lexicon]
    else:
        tasks = [name for name in store.tasks if (DocumentKind.TASK, name) in store.documents.changes]
    if tasks:
        catalogue.policy.validate_expressions(tasks)


def _affects_other_tasks(store: Store, catalogue: Catalogue) -> bool:
    """Return True if changed tags or labels can alter a decision on tasks that the change neither adds nor removes."""
    changed_facts = store.documents.get_changed_triples(DocumentKind.TASK, DocumentKind.CATALOGUE_INFERRED)
    topics = catalogue.gate.read_topics | {SKOS.exactMatch, SKOS.broadMatch}
    read_facts = {
        fact for fact in changed_facts if get_topic(fact) in topics or (fact[1] == RDF.type and ANY_CLASS in topics)
    }
    added_or_removed = {subject for subject, predicate, _ in changed_facts if predicate == LORE.name}
    if any(subject not in added_or_removed for subject, _, _ in read_facts):
        return True
    return bool(read_facts) and catalogue.gate.has_nonlocal_dependency({ANY_CLASS, *map(get_topic, read_facts)})


def _run_gate(change: Change, catalogue: Catalogue, progress: Progress, *, rules_changed: bool) -> None:
    """Evaluate the gate for each affected task, store its decision, and withdraw the models that violate it."""
    if not (rules_changed or change.targets or change.forgotten):
        return
    store = change.store
    models_to_delete = set()
    if change.forgotten:
        models_to_delete = {model.id for model in store.list_models() if not change.forgotten.isdisjoint(model.lineage)}
    targets = [
        name
        for name, task in store.tasks.items()
        if not task.lexicon
        and (rules_changed or name in change.targets or _depends_on_forgotten(change, name, models_to_delete))
    ]

    def record_result(target: str, result: GateResult) -> None:
        change.previous_decisions[target] = store.get_decision(target)
        change.decisions[target] = result.decision
        _log_decision(target, result)
        _withdraw_violating_models(change, target, result, rules_changed=rules_changed)
        _store_decision(store, target, result)
        if compute_student_key(store, target) not in (None, store.get_assignment(target, "student").key):
            change.tasks_to_train.append(target)
        progress("Gate", len(change.decisions), len(targets))

    GateEvaluator(catalogue).evaluate_targets(targets, record_result)
    # The results arrive in no particular order.
    change.decisions = {name: change.decisions[name] for name in targets}
    target_indices = {name: index for index, name in enumerate(targets)}
    change.tasks_to_train.sort(key=target_indices.__getitem__)
    for model_id in models_to_delete:
        change.delete_model(model_id)


def _depends_on_forgotten(change: Change, task: str, models_to_delete: set[str]) -> bool:
    """Return True if a served model of `task`, or its decision, was influenced by a task that has lost texts."""
    decision = change.store.get_decision(task) if change.forgotten else None
    if decision is None:
        return False
    if not models_to_delete.isdisjoint(_list_served_models(change.store, task)):
        return True
    return not change.forgotten.isdisjoint([*decision.revisions, *decision.label_candidates])


def _withdraw_violating_models(change: Change, target: str, result: GateResult, *, rules_changed: bool) -> None:
    store = change.store
    violations = find_violations(store, target, result, rules_changed=rules_changed, forgotten=change.forgotten)
    if violations:
        change.withdrawn[target] = violations
    previous_teacher = store.get_assignment(target, "teacher")
    for role, reason in violations.items():
        logger.info("Withdrawing the %s of %s: %s", role, target, reason)
        change.assign_model(target, role, ModelAssignment(None, withdrawn=reason))
    if previous_teacher.corrected:
        # Corrections override the next teacher too, unless the task has lost texts.
        overrides = ModelAssignment(None) if target in change.forgotten else previous_teacher
        teacher = store.get_assignment(target, "teacher")
        store.put_assignment(target, "teacher", replace(teacher, corrected=overrides.corrected, added=overrides.added))


def _store_decision(store: Store, target: str, result: GateResult) -> None:
    """Store the decision with its evidence and conclusions, unless the stored one is still valid."""
    if result.conclusions is None:
        return
    store.put_decision(target, result.decision)
    assessments = record_triples.describe_assessments(target, result.decision.evidence)
    store.documents.put_triples(DocumentKind.ASSESSMENTS, target, assessments)
    store.documents.put_triples(DocumentKind.DECIDED, target, result.conclusions)


def _log_decision(target: str, result: GateResult) -> None:
    decision = result.decision
    logger.info(
        "Gate for %s: %d of %d assessed sources granted, %d forbidden; blocked terms: %d",
        target,
        len(decision.granted),
        len(decision.evidence),
        len(result.forbidden),
        len(decision.blocked),
    )
    if logger.isEnabledFor(logging.DEBUG):
        for source in decision.granted:
            logger.debug("Gate for %s: %s is granted", target, source)
        for source, reason in describe_rejected_sources(decision, result.forbidden).items():
            logger.debug("Gate for %s: %s is rejected: %s", target, source, reason)


def _list_served_models(store: Store, task: str) -> list[str]:
    assignments = (store.get_assignment(task, role) for role in ROLES)
    return [assignment.model for assignment in assignments if assignment.model]
