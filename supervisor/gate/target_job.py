"""The gate's last two steps for one target. They need no store, so a cluster worker can run them.

The applicability step grants or rejects each shortlisted source. The terms step classifies and blocks terms.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ontolore.corpus.examples import Examples
from ontolore.errors import InputError
from ontolore.kb import record_triples
from ontolore.kb.records import Decision
from ontolore.kb.sparql.sandbox import open_sandbox
from ontolore.ontology.names import LORE, RDF, Node, Triple, make_iri, make_literal
from ontolore.reasoner.engine import Engine
from ontolore.reasoner.gate import TargetEvaluation
from ontolore.supervisor.gate.catalogue import RuleSet, build_gate
from ontolore.supervisor.gate.evidence import assess_sources
from ontolore.supervisor.gate.shortlist import Shortlist
from ontolore.supervisor.gate.term_facts import Vocabulary, iter_term_facts


@dataclass(frozen=True)
class GateJobResult:
    """A complete decision, and the conclusions to store in the graph with it."""

    decision: Decision
    conclusions: list[Triple]


@dataclass(frozen=True)
class TargetJob:
    """The inputs of the two steps: the data of the target and its shortlisted sources, and of no other task."""

    target: str
    own_labels: list[str]  # without the inherited ones
    rule_set: RuleSet
    visible_triples: list[Triple]
    vocabulary: Vocabulary

    def assess_candidates(self, decision: Decision, shortlist: Shortlist, examples: Examples) -> Decision:
        """Compute the evidence on the shortlisted sources.

        Args:
            decision: The decision to add the evidence to.
            shortlist: The sources to assess.
            examples: The target's examples.

        Returns:
            A copy of `decision` with the evidence.
        """
        mined_data = self.vocabulary.mined_data
        candidates = [(candidate, mined_data[candidate.name].counts) for candidate in shortlist.candidates]
        assessments = assess_sources(examples, mined_data[self.target].counts, candidates)
        return replace(decision, evidence={assessment.source: dict(assessment.evidence) for assessment in assessments})

    def compute_decision(self, decision: Decision, shortlist: Shortlist, examples: Examples | None) -> GateJobResult:
        """Compute the evidence, and run both steps on it.

        Args:
            decision: The incomplete decision, with the pairings of `shortlist`.
            shortlist: The target's labels and candidate sources.
            examples: The target's examples, or None to reuse the evidence in `decision`.

        Returns:
            The complete decision and the steps' conclusions.

        Raises:
            InputError: If the facts state that a term signals several labels of the target.
        """
        if examples is not None:
            decision = self.assess_candidates(decision, shortlist, examples)
        target_node = make_iri("task", self.target)
        with self.open_evaluation(decision) as (evaluation, decision):
            labels_by_concept = _map_concepts_to_labels(self.target, shortlist, decision.labels)
            decision = replace(
                decision,
                general=_select_unambiguous_terms(evaluation.get_terms(LORE.generallySignals), labels_by_concept),
                domain_dependent=[term for term, _ in evaluation.get_terms(RDF.type, LORE.DomainDependent)],
                blocked=[term for term, _ in evaluation.get_terms(LORE.blockedFor, target_node)],
                stated=_resolve_stated_polarities(evaluation.get_terms(LORE.signals), labels_by_concept, self.target),
                blocks_by_rule=evaluation.count_blocks_by_rule(),
            )
            triage_verdict = (target_node, LORE.verdict, make_literal(decision.verdict))
            return GateJobResult(decision, [*evaluation.get_conclusions(), triage_verdict])

    @contextmanager
    def open_evaluation(
        self, decision: Decision, *, extra_terms: Iterable[str] = (), measured: Iterable[Triple] = ()
    ) -> Iterator[tuple[TargetEvaluation, Decision]]:
        """Run the applicability step and the terms step.

        Args:
            decision: A decision with evidence.
            extra_terms: Terms to describe in the graph even if no rule needs them, so that they can be explained.
            measured: Further facts about the assessments, such as a teacher's transfer scores.

        Yields:
            The evaluation, whose graph has both steps' conclusions, and the decision from `run_applicability_step`.
        """
        with self.run_applicability_step(decision, measured) as (evaluation, decision):
            plan = build_gate(self.rule_set).terms_plan
            facts = iter_term_facts(self.vocabulary, plan, self.target, decision, self.visible_triples, extra_terms)
            evaluation.run_terms_step(facts)
            yield evaluation, decision

    @contextmanager
    def run_applicability_step(
        self, decision: Decision, measured: Iterable[Triple] = ()
    ) -> Iterator[tuple[TargetEvaluation, Decision]]:
        """Run the applicability step, which grants or rejects each source and concludes triage's findings.

        Args:
            decision: A decision with evidence.
            measured: Further facts about the assessments, such as a teacher's transfer scores.

        Yields:
            The evaluation, and a copy of `decision` with the granted and unsuitable sources, the labels that the
            granted sources supply, and triage's findings.
        """
        evidence = decision.evidence

        def rank_sources(sources: set[str], metric: str) -> list[str]:
            return sorted(sources & evidence.keys(), key=lambda name: (-evidence[name].get(metric, 0), name))

        with open_sandbox(self.visible_triples) as graph:
            evaluation = TargetEvaluation(build_gate(self.rule_set), Engine(graph), self.target)
            facts = [*record_triples.describe_assessments(self.target, evidence), *measured]
            usable, unsuitable = evaluation.run_applicability_step(facts)
            granted = rank_sources(usable & decision.pairings.keys(), "similarity")
            supplied_labels = (label for name in granted for label in decision.pairings[name].values())
            decision = replace(
                decision,
                granted=granted,
                unsuitable=unsuitable,
                labels=sorted({*self.own_labels, *supplied_labels}),
                similar=rank_sources(evaluation.get_sources(LORE.similarTo), "resemblance"),
                known=rank_sources(evaluation.get_sources(LORE.knownAs), "resemblance"),
                related=rank_sources(evaluation.get_sources(LORE.relatedTo), "resemblance"),
                helpful=rank_sources(evaluation.get_sources(LORE.gainsFrom), "resemblance"),
            )
            yield evaluation, decision


def _map_concepts_to_labels(target: str, shortlist: Shortlist, labels: Iterable[str]) -> dict[Node, set[str]]:
    """Return, for each concept or label node, those of the target's `labels` that match it."""
    labels_by_concept = defaultdict(set)
    for label in labels:
        info = shortlist.labels[label]
        for node in (make_iri("label", target, label), *info.exact, *info.broader):
            labels_by_concept[node].add(label)
    return labels_by_concept


def _select_unambiguous_terms(
    polarities: Iterable[tuple[str, Node]], labels_by_concept: Mapping[Node, set[str]]
) -> dict[str, str]:
    """Convert pairs of a term and a concept to term -> label, for the terms that signal exactly one label."""
    labels_by_term: defaultdict[str, set[str]] = defaultdict(set)
    for term, concept in polarities:
        labels_by_term[term] |= labels_by_concept.get(concept, set())
    return {term: labels.pop() for term, labels in labels_by_term.items() if len(labels) == 1}


def _resolve_stated_polarities(
    statements: list[tuple[str, Node]], labels_by_concept: Mapping[Node, set[str]], target: str
) -> dict[str, str]:
    """Return term -> label for `lore:signals`. A statement about a label of `target` overrides one about a concept."""
    # Without its closing ">", an IRI is a prefix of the IRIs below it.
    label_prefix = make_iri("label")[:-1]
    target_label_prefix = make_iri("label", target, "")[:-1]
    label_statements = [(term, node) for term, node in statements if node.startswith(target_label_prefix)]
    concept_statements = [(term, node) for term, node in statements if not node.startswith(label_prefix)]
    for term, statement_count in Counter(term for term, _ in label_statements).items():
        if statement_count > 1:
            raise InputError(f"“{term}” is stated to signal more than one label of {target}. Keep one statement.")
    stated = _select_unambiguous_terms(concept_statements, labels_by_concept)
    return stated | _select_unambiguous_terms(label_statements, labels_by_concept)
