"""Answers `why`, by running the gate's rules again on the evidence that the decision was made from."""

from dataclasses import dataclass, replace

from ontolore.corpus.terms import normalise_term
from ontolore.errors import InputError
from ontolore.formatting import format_count, format_list
from ontolore.kb.records import Decision
from ontolore.kb.store import Store
from ontolore.ontology.names import LORE, RDF, Triple, make_iri
from ontolore.reasoner.engine import Engine
from ontolore.reasoner.gate import Policy
from ontolore.reasoner.language.rule import get_topic, substitute_variables
from ontolore.reasoner.proofs import Proof, Prover, format_proof_node
from ontolore.supervisor.gate.catalogue import Catalogue, open_catalogue
from ontolore.supervisor.gate.evaluator import GateEvaluator
from ontolore.supervisor.gate.shortlist import MAX_CANDIDATES, has_paired_label
from ontolore.supervisor.mining.task_cache import read_polarities


def explain_decision(store: Store, target: str, source: str | None, term: str | None) -> Proof:
    """Explain the gate's decision on one source, on one term, or on all sources.

    Args:
        store: The store to read.
        target: The name of the task.
        source: The name of another task, to explain why `target` may or may not use it.
        term: A word or bigram, to explain whether it transfers to `target`.

    Returns:
        The rules and facts behind the decision. Without `source` and `term`, the proof has one level of reasons for
        each other task.

    Raises:
        InputError: If both `source` and `term` are given, `target` is a lexicon or equals `source`, or `term` is not
            a word or bigram.
        UnknownNameError: If `target` or `source` is not a task.
    """
    if source is not None and term is not None:
        raise InputError("Ask about a source or a term, not both.")
    decision = store.get_decision(store.get_task(target).name)
    if decision is None:
        raise InputError(f"{target} is a lexicon, which uses no sources. Name it as the --source of a task.")
    if source is not None and store.get_task(source).name == target:
        raise InputError(f"{target} always learns from its own examples. Name another task as the source.")
    if term is not None:
        term = normalise_term(str(term))
    extra_terms = () if term is None else {term, *term.split()}
    with open_catalogue(store) as catalogue:
        evaluator = GateEvaluator(catalogue)
        with evaluator.open_evaluation(target, decision, extra_terms=extra_terms) as (evaluation, _):
            if term is not None:
                return _TermExplainer(catalogue, evaluation.engine).explain_term(term, target, decision)
            with Policy(catalogue.gate, catalogue.engine).apply_temporarily(target) as policy_engine:
                explainer = _SourceExplainer(
                    catalogue, evaluator, Prover(policy_engine), Prover(evaluation.engine), decision, target
                )
                return explainer.explain_all_sources() if source is None else explainer.explain_source(source)


@dataclass(frozen=True)
class _SourceExplainer:
    """Builds the proofs of the gate's verdicts on the sources of one target."""

    catalogue: Catalogue
    evaluator: GateEvaluator
    policy_prover: Prover  # on the conclusions of the policy step
    applicability_prover: Prover  # on those of the applicability step
    decision: Decision
    target: str

    def explain_all_sources(self) -> Proof:
        """Return the verdict on every other task with its direct reasons, the granted tasks first."""
        verdicts = [self.explain_source(name) for name in self.catalogue.store.tasks if name != self.target]
        verdicts.sort(key=lambda verdict: not verdict.holds)
        reasons = [
            replace(verdict, because=tuple(replace(reason, because=()) for reason in verdict.because))
            for verdict in verdicts
        ]
        if self.decision.blocked:
            reasons.append(Proof(f"blocked terms: {format_list(self.decision.blocked)}"))
        granted_count = sum(verdict.holds for verdict in verdicts)
        headline = f"{self.target} may use {granted_count} of {format_count(len(verdicts), 'other task')}"
        return Proof(headline, tuple(reasons))

    def explain_source(self, source: str) -> Proof:
        """Return the proof that the target may, or may not, use `source`."""
        source_node = make_iri("task", source)
        target_node = make_iri("task", self.target)
        forbidden = (source_node, LORE.forbiddenFor, target_node)
        applies = (source_node, LORE.appliesTo, target_node)
        unsuitable = (source_node, LORE.unsuitableFor, target_node)
        prover = self.applicability_prover
        is_assessed = source in self.decision.evidence
        reasons_for = prover.prove_by_each_rule(applies) if is_assessed and prover.has_fact(applies) else ()
        if self.policy_prover.has_fact(forbidden):
            reasons_against = self.policy_prover.prove_by_each_rule(forbidden)
            reasons_for = reasons_for or self._find_policy_support(applies)
        elif not is_assessed:
            reasons_against = (Proof(self._describe_unassessed_source(source), holds=False),)
        elif prover.has_fact(unsuitable):
            reasons_against = prover.prove_by_each_rule(unsuitable)
        elif not reasons_for:
            failures = prover.explain_failures(applies, self.catalogue.gate.get_rules_concluding(LORE.appliesTo))
            reasons_against = (Proof("no rule finds that it applies", failures, holds=False),)
        else:
            failures = (
                *self._explain_unfired_rules(self.policy_prover, forbidden),
                *self._explain_unfired_rules(prover, unsuitable),
            )
            not_rejected = Proof("no rule forbids it, or finds it unsuitable", failures)
            pairing = ", ".join(f"{label} → {paired}" for label, paired in self.decision.pairings[source].items())
            reasons = (*reasons_for, not_rejected, Proof(f"labels pair as {pairing}"))
            return Proof(f"{self.target} may use {source}", reasons)
        overruled = (replace(proof, text=f"overruled: {proof.text}") for proof in reasons_for)
        return Proof(f"{self.target} may not use {source}", (*reasons_against, *overruled), holds=False)

    def _explain_unfired_rules(self, prover: Prover, fact: Triple) -> tuple[Proof, ...]:
        """Return the condition that failed in each of the user's rules that could conclude `fact`."""
        rules = self.catalogue.gate.get_rules_concluding(fact[1])
        return prover.explain_failures(fact, (rule for rule in rules if not rule.is_built_in))

    def _find_policy_support(self, applies: Triple) -> tuple[Proof, ...]:
        """Return the user's facts and rules that conclude `applies` for a forbidden source, whose data is not read."""
        engine = self.catalogue.engine
        conclusions = engine.run_plan(self.catalogue.gate.applicability_plan, {LORE.appliesTo: applies[2]})
        proofs = self.policy_prover.prove_by_each_rule(applies) if self.policy_prover.has_fact(applies) else ()
        engine.retract_facts(conclusions)
        return proofs

    def _describe_unassessed_source(self, source: str) -> str:
        """Return the reason that a permitted source was not shortlisted."""
        tasks = self.catalogue.store.tasks
        profiles = self.evaluator.profiles
        target_labels = profiles[self.target].labels
        if len(target_labels) > 1 and not has_paired_label(profiles[source], target_labels):
            return (
                f"none of its labels ({format_list(tasks[source].labels)}) pairs with one of {self.target}'s"
                f" ({format_list(target_labels)}); declare a skos:exactMatch if two mean the same"
            )
        assessed_count = len(self.decision.evidence)
        if tasks[source].arrival > tasks[self.target].horizon or assessed_count < MAX_CANDIDATES:
            return f"it has not been assessed since {self.target} was learned; refresh would do that"
        return f"it is not among the {assessed_count} permitted tasks most similar to {self.target}"


class _TermExplainer:
    """Builds the proofs about one term, from the engine of a finished terms step."""

    def __init__(self, catalogue: Catalogue, engine: Engine) -> None:
        self._catalogue = catalogue
        self._engine = engine
        self._prover = Prover(engine)

    def explain_term(self, term: str, target: str, decision: Decision) -> Proof:
        """Return the proof that `term` may transfer to `target`, or is blocked, with the term's polarities."""
        term_node = make_iri("term", term)
        target_node = make_iri("task", target)
        blocked = (term_node, LORE.blockedFor, target_node)
        general = (term_node, LORE.generallySignals, "?concept")
        domain_dependent = (term_node, RDF.type, LORE.DomainDependent)
        blocked_words = [word for word in term.split() if word != term and word in decision.blocked]

        reasons: list[Proof] = []
        for polarity in read_polarities(self._catalogue.store, target):
            if polarity.term == term:
                details = f"strength {polarity.strength}, {format_count(polarity.support, 'text')}"
                reasons.insert(0, Proof(f"in the task's own examples it signals {polarity.label} ({details})"))
        reasons += self._explain_pattern(blocked, "it is blocked", None if blocked_words else "it is not blocked")
        for word in blocked_words:
            word_proofs = self._prover.prove_by_each_rule((make_iri("term", word), LORE.blockedFor, target_node))
            reasons.append(Proof(f"its word “{word}” is blocked", word_proofs))
        reasons += self._explain_pattern((term_node, LORE.signals, "?label"), "it is stated to signal {}", None)
        reasons += self._explain_pattern(general, "it generally signals {} in the granted sources", "it is not general")
        reasons += self._explain_pattern(
            domain_dependent, "it depends on the domain", "it does not depend on the domain"
        )
        if blocked_words or self._prover.has_fact(blocked):
            return Proof(f"“{term}” carries nothing over to {target}", tuple(reasons), holds=False)
        return Proof(f"“{term}” may carry over to {target}", tuple(reasons))

    def _explain_pattern(self, pattern: Triple, match_template: str, no_match_text: str | None) -> list[Proof]:
        """Prove each fact that matches `pattern`, under `match_template` formatted with the fact's value.

        If none matches, return the conditions that failed under `no_match_text`, or nothing if that is None.
        """
        solutions = self._engine.graph.run_select(f"SELECT * {{ {' '.join(pattern)} }}")
        facts = sorted(substitute_variables(pattern, solution) for solution in solutions)
        if facts or no_match_text is None:
            return [
                Proof(match_template.format(format_proof_node(fact[2])), self._prover.prove_by_each_rule(fact))
                for fact in facts
            ]
        rules = [rule for rule in self._catalogue.gate.get_rules_concluding(get_topic(pattern)) if not rule.is_axiom]
        return [Proof(no_match_text, self._prover.explain_failures(pattern, rules), holds=False)]
