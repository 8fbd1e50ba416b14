"""The gate's entry point. For each target it runs the policy step, builds a shortlist, and runs a `TargetJob`."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial

from ontolore.kb.records import Decision, TaskRecord, hash_json
from ontolore.ontology.names import Node, Triple, make_iri
from ontolore.reasoner.gate import TargetEvaluation
from ontolore.reasoner.language.rule import get_topic
from ontolore.supervisor.executor import run_jobs_in_order
from ontolore.supervisor.gate.catalogue import Catalogue
from ontolore.supervisor.gate.dependencies import get_label_candidates, group_by_source
from ontolore.supervisor.gate.evidence import EVIDENCE_VERSION, NO_LABEL_EVIDENCE
from ontolore.supervisor.gate.label_pairing import LabelInfo
from ontolore.supervisor.gate.shortlist import Shortlist, TaskProfile, build_shortlist
from ontolore.supervisor.gate.target_job import GateJobResult, TargetJob
from ontolore.supervisor.gate.term_facts import Vocabulary
from ontolore.supervisor.gate.verdicts import ForbiddenSources
from ontolore.supervisor.mining.task_cache import TaskDataCache

logger = logging.getLogger(__name__)

type _Job = Callable[[], GateJobResult]


@dataclass(frozen=True)
class GateResult:
    """The result of the gate for one target."""

    forbidden: ForbiddenSources
    decision: Decision
    conclusions: list[Triple] | None = None  # None if the stored decision is still valid


class GateEvaluator:
    """Evaluates the gate on the store of a catalogue, without writing to it.

    Attributes:
        task_cache: The tasks' data that has been read so far.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._store = catalogue.store
        self.task_cache = TaskDataCache(catalogue.store)

    @cached_property
    def profiles(self) -> dict[str, TaskProfile]:
        """The profile of every task, by name."""
        summaries = self._store.get_summaries()
        return {
            name: TaskProfile(
                name,
                labels=_LazyLabelInfos(self._catalogue, task),
                summary=summaries[name],
                lexicon=task.lexicon,
                label_candidates=group_by_source(task.inherited_labels or {}),
            )
            for name, task in self._store.tasks.items()
        }

    def partition_sources(self, target: str) -> tuple[list[TaskProfile], ForbiddenSources]:
        """Run the policy step for `target`.

        Returns:
            The permitted tasks that existed when `target` was last learned or refreshed, and the forbidden tasks with
            the rules that forbid them.
        """
        tasks = self._store.tasks
        forbidden = self._catalogue.find_forbidden_tasks(target)
        last_visible_commit = tasks[target].horizon
        permitted = [
            self.profiles[name]
            for name, task in tasks.items()
            if name != target and task.arrival <= last_visible_commit and name not in forbidden
        ]
        return permitted, forbidden

    def evaluate_gate(self, target: str) -> GateResult:
        """Run the whole gate for `target` in this process, unless its stored decision is still valid.

        Raises:
            InputError: If the facts state that a term signals several labels of `target`.
        """
        permitted, forbidden = self.partition_sources(target)
        decision_or_job = self._prepare_job(target, permitted)
        if isinstance(decision_or_job, Decision):
            return GateResult(forbidden, decision_or_job)
        result = decision_or_job()
        return GateResult(forbidden, result.decision, result.conclusions)

    def evaluate_targets(self, targets: Iterable[str], on_result: Callable[[str, GateResult], None]) -> None:
        """Run `evaluate_gate` for several targets. On a cluster, the workers run the last two steps.

        Args:
            targets: The names of the tasks.
            on_result: Called with each target and its result, in the calling thread and in no particular order.
        """

        def iter_jobs() -> Iterator[tuple[tuple[str, ForbiddenSources], _Job]]:
            for target in targets:
                permitted, forbidden = self.partition_sources(target)
                decision_or_job = self._prepare_job(target, permitted)
                if isinstance(decision_or_job, Decision):
                    on_result(target, GateResult(forbidden, decision_or_job))
                else:
                    yield (target, forbidden), decision_or_job

        for (target, forbidden), result in run_jobs_in_order(iter_jobs(), "gate"):
            on_result(target, GateResult(forbidden, result.decision, result.conclusions))

    def open_evaluation(
        self, target: str, decision: Decision, *, extra_terms: Iterable[str] = (), measured: Iterable[Triple] = ()
    ) -> AbstractContextManager[tuple[TargetEvaluation, Decision]]:
        """Run the last two steps for `target` on the evidence in `decision`. See `TargetJob.open_evaluation`."""
        job = self._build_target_job(target, decision.evidence)
        return job.open_evaluation(decision, extra_terms=extra_terms, measured=measured)

    def run_applicability_step(
        self, target: str, decision: Decision
    ) -> AbstractContextManager[tuple[TargetEvaluation, Decision]]:
        """Run that step for `target` on the evidence in `decision`. See `TargetJob.run_applicability_step`."""
        return self._build_target_job(target, decision.evidence).run_applicability_step(decision)

    def find_sources_with_same_texts(self, target: str, decision: Decision) -> list[str]:
        """Return the sources in `decision` that `target` would be known as if the evidence ignored its labels."""
        text_evidence = {name: evidence | NO_LABEL_EVIDENCE for name, evidence in decision.evidence.items()}
        with self.run_applicability_step(target, replace(decision, evidence=text_evidence)) as (_, text_decision):
            return text_decision.known

    def assess_candidates(self, target: str, shortlist: Shortlist) -> Decision:
        """Return a decision for `target` with the evidence on each candidate in `shortlist`, but no verdicts."""
        decision, _ = self._create_decision(target, shortlist)
        job = self._build_target_job(target, decision.pairings)
        return job.assess_candidates(decision, shortlist, self.task_cache.get_examples(target))

    def _build_shortlist(self, target: str, permitted: list[TaskProfile]) -> Shortlist:
        label_candidates = get_label_candidates(self._store, self._store.tasks[target])
        return build_shortlist(replace(self.profiles[target], label_candidates=label_candidates), permitted)

    def _prepare_job(self, target: str, permitted: list[TaskProfile]) -> Decision | _Job:
        """Return the stored decision if its inputs are unchanged, or else a job that computes a new one."""
        previous = self._store.get_decision(target)
        shortlist = self._build_shortlist(target, permitted)
        decision, evidence_hash = self._create_decision(target, shortlist)
        if previous and previous.basis == decision.basis:
            logger.debug("The stored decision for %s is still valid", target)
            return previous
        job = self._build_target_job(target, decision.pairings)
        if previous and previous.basis.startswith(evidence_hash):
            logger.debug("Reusing the stored evidence for %s", target)
            return partial(job.compute_decision, replace(decision, evidence=previous.evidence), shortlist, None)
        logger.debug("Assessing %d of %d permitted sources for %s", len(shortlist.candidates), len(permitted), target)
        return partial(job.compute_decision, decision, shortlist, self.task_cache.get_examples(target))

    def _create_decision(self, target: str, shortlist: Shortlist) -> tuple[Decision, str]:
        """Return a decision without evidence, and a hash of the evidence's inputs, which is a prefix of its `basis`."""
        pairings = {candidate.name: dict(candidate.pairing) for candidate in shortlist.candidates}
        revisions = {name: self._store.tasks[name].revision for name in (target, *pairings)}
        matched_counts = {candidate.name: candidate.matched_labels for candidate in shortlist.candidates}
        concepts = {label: self._get_vote_concept(target, label, shortlist) for label in shortlist.labels}
        inherited_labels = dict(shortlist.inherited_labels)
        label_candidates = dict(shortlist.label_candidates)

        evidence_hash = hash_json(revisions, pairings, matched_counts, EVIDENCE_VERSION)
        basis = evidence_hash + self._hash_rule_inputs(revisions.keys(), concepts)
        if label_candidates:
            basis += hash_json(inherited_labels, list(label_candidates.items()))
        decision = Decision(
            labels=list(shortlist.labels),
            pairings=pairings,
            evidence={},
            revisions=revisions,
            concepts=concepts,
            basis=basis,
            inherited_labels=inherited_labels,
            label_candidates=label_candidates,
        )
        return decision, evidence_hash

    def _get_vote_concept(self, target: str, label: str, shortlist: Shortlist) -> Node:
        """Return the node that represents `label` in votes: its shared concept, or else the label itself."""
        declaring_task, declared_label = shortlist.supplied.get(label, (target, label))
        return self._catalogue.get_label_concept(declaring_task, declared_label) or make_iri("label", target, label)

    def _hash_rule_inputs(self, tasks: Collection[str], concepts: Mapping[str, Node]) -> str:
        """Hash what the last two steps read besides the evidence: the rules, and the relevant facts about `tasks`."""
        catalogue = self._catalogue
        topics = catalogue.gate.applicability_plan.read_topics | catalogue.gate.terms_plan.read_topics
        task_facts = (fact for name in sorted(tasks) for fact in catalogue.get_task_triples(name))
        read_facts = [fact for fact in task_facts if get_topic(fact) in topics]
        pipelines = {name: self._store.tasks[name].pipeline for name in tasks}
        return hash_json(catalogue.version, concepts, read_facts, pipelines)

    def _build_target_job(self, target: str, sources: Collection[str]) -> TargetJob:
        catalogue = self._catalogue
        tasks = {target, *sources}
        return TargetJob(
            target,
            own_labels=list(self._store.tasks[target].labels),
            rule_set=catalogue.rule_set,
            visible_triples=catalogue.get_visible_triples(tasks),
            vocabulary=Vocabulary.from_cache(self.task_cache, catalogue.gate.terms_plan, sorted(tasks)),
        )


class _LazyLabelInfos(Mapping[str, LabelInfo]):
    """A task's labels, each looked up in the catalogue on access. A shortlist reads those of only a few tasks."""

    def __init__(self, catalogue: Catalogue, task: TaskRecord) -> None:
        self._catalogue = catalogue
        self._task = task

    def __getitem__(self, label: str) -> LabelInfo:
        example_count = self._task.labels[label]
        exact, broader = self._catalogue.get_label_matches(self._task.name, label)
        own_iri = make_iri("label", self._task.name, label)
        return LabelInfo(example_count, frozenset({own_iri, *exact}), frozenset(broader))

    def __iter__(self) -> Iterator[str]:
        return iter(self._task.labels)

    def __len__(self) -> int:
        return len(self._task.labels)
