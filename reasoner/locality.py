"""Static analysis of whether inference and consistency checks can run on part of the graph after a change."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache, lru_cache

from ontolore.kb.rdf.io import parse_turtle
from ontolore.ontology.core import read_core_turtle
from ontolore.ontology.names import LORE, PREFIXES, PROV, SKOS, Node, Triple
from ontolore.reasoner.gate import Gate
from ontolore.reasoner.language.rule import ANY_CLASS, Pattern, Rule, Topic, get_topic, is_variable
from ontolore.reasoner.language.steps import MODEL_TOPICS, TERM_TOPICS, VOTE_TOPICS, Step, get_fixed_step, is_tag
from ontolore.reasoner.owl.axioms import Constraint, compile_axioms

_TASK_TOPICS = {ANY_CLASS, LORE.Task, LORE.Lexicon, LORE.Label, LORE.name, LORE.examples, LORE.learnedAt, LORE.hasLabel}
# Classes that the facts step may read, but to which models, runs and votes add members.
_LATE_POPULATED_CLASSES = {
    *(ANY_CLASS, SKOS.Concept, PROV.Entity, PROV.Activity),
    *(f"<{PREFIXES['mls']}{name}>" for name in ("Model", "Run")),
}


def find_nonlocal_rules(gate: Gate) -> list[Rule]:
    """Return the rules that require inference over the whole graph after every change."""
    rules = (rule for rule in gate.public_plan.rules if gate.program.get_latest_read_step(rule) > Step.FACTS)
    return [rule for rule in rules if rule.name not in _get_core_axiom_names() and not _is_local_rule(rule)]


def find_nonlocal_constraints(gate: Gate) -> list[Constraint]:
    """Return users' axioms that can only be checked over the whole graph."""
    return [
        constraint
        for constraint in gate.program.constraints
        if constraint.axiom not in _get_core_axiom_names()
        and any(gate.program.get_topic_step(get_topic(pattern)) > Step.FACTS for pattern in constraint.patterns)
    ]


def may_match_terms_or_models(gate: Gate) -> bool:
    """Return True if a user's rule or axiom may match terms or models without naming their classes or properties."""
    core_names = _get_core_axiom_names()
    rules = [rule for rule in gate.public_plan.rules if not (rule.is_built_in or rule.name in core_names)]
    constraints = (constraint for constraint in gate.program.constraints if constraint.axiom not in core_names)
    topics = _get_constraint_topics(constraints).union(*(rule.read_topics for rule in rules))
    return bool(topics & _LATE_POPULATED_CLASSES) or any(rule.matches_any_node for rule in rules)


@lru_cache(maxsize=4)
def is_separable_by_task(gate: Gate) -> bool:
    """Return True if the facts step and the constraints can run on one task with the ontology and users' facts."""
    task_topics = _find_task_dependent_topics(gate)
    if not all(_is_separable_rule(rule, task_topics) for rule in gate.facts_plan.rules):
        return False
    return all(_is_separable_constraint(constraint, task_topics) for constraint in gate.program.constraints)


def _get_constraint_topics(constraints: Iterable[Constraint]) -> set[Topic]:
    return {get_topic(triple) for constraint in constraints for triple in constraint.patterns}


def _find_task_dependent_topics(gate: Gate) -> set[Topic]:
    """Return the topics of the facts step whose facts depend on which tasks are in the graph."""
    read_topics = gate.facts_plan.read_topics | _get_constraint_topics(gate.program.constraints)
    topics = _TASK_TOPICS | set(filter(is_tag, read_topics))
    while True:
        concluded_topics = {rule.concluded_topic for rule in gate.facts_plan.rules if rule.read_topics & topics}
        if concluded_topics <= topics:
            return topics
        topics |= concluded_topics


def _is_separable_rule(rule: Rule, task_topics: set[Topic]) -> bool:
    if not rule.is_built_in:
        # A negation could hold only because a task is omitted, and its conclusions could violate a user's axiom.
        negated = (pattern for pattern in rule.patterns if pattern.is_nonmonotonic or rule.has_inner_exists)
        if rule.matches_any_node or any(task_topics.intersection(pattern.topics) for pattern in negated):
            return False
    has_constant_head = rule.is_built_in and not any(map(is_variable, rule.head))
    joins = [condition.patterns[0].triple for condition in rule.conditions if condition.kind == "triple"]
    return _reads_one_task(rule.patterns, joins, task_topics, () if has_constant_head else rule.head[:1])


def _is_separable_constraint(constraint: Constraint, task_topics: set[Topic]) -> bool:
    if any(topic in constraint.condition for topic in (*task_topics, f"<{PREFIXES['tag']}")):
        return False
    patterns = [Pattern.from_triple(triple) for triple in constraint.patterns]
    return _reads_one_task(patterns, constraint.patterns, task_topics, ())


def _reads_one_task(
    patterns: Sequence[Pattern], joins: Iterable[Triple], task_topics: Collection[Topic], head_subjects: Sequence[Node]
) -> bool:
    """Return True if `head_subjects` and the subjects of all patterns on `task_topics` are one node and its labels."""
    task_patterns = [pattern for pattern in patterns if any(topic in task_topics for topic in pattern.topics)]
    if not task_patterns:
        return True
    label_links = [{subject, value} for subject, predicate, value in joins if predicate == LORE.hasLabel]
    component = {task_patterns[0].triple[0]}
    while True:
        neighbours = {node for link in label_links if link & component for node in link}
        if neighbours <= component:
            break
        component |= neighbours
    subjects = {*head_subjects, *(pattern.triple[0] for pattern in task_patterns)}
    return subjects <= component and not any(pattern.is_path for pattern in task_patterns)


def _is_local_rule(rule: Rule) -> bool:
    """Return True if a rule reads only the term or model that is the subject of its head, and that term's votes."""
    late_topics = {topic for topic in rule.read_topics if get_fixed_step(topic) not in (None, Step.FACTS)}
    if "SELECT" in rule.keywords or not (late_topics <= TERM_TOPICS or late_topics <= MODEL_TOPICS):
        return False
    head_subject = rule.head[0]
    if not is_variable(head_subject) or not (late_topics or rule.is_axiom):
        return False
    if any(pattern.is_path for pattern in rule.patterns):
        return False
    triples = [pattern.triple for pattern in rule.patterns]
    votes = {triple[0] for triple in triples if get_topic(triple) in VOTE_TOPICS}
    if head_subject in votes:
        return False
    own_votes = votes & {subject for subject, *rest in triples if rest == [LORE.term, head_subject]}
    return all(
        subject in own_votes or (subject == head_subject and predicate != LORE.term)
        for subject, predicate, _ in triples
    )


@cache
def _get_core_axiom_names() -> frozenset[str]:
    axioms = compile_axioms(parse_turtle(read_core_turtle(), "ontolore.ttl"))
    return frozenset(
        [rule.axiom for rule in axioms.inferences] + [constraint.axiom for constraint in axioms.constraints]
    )
