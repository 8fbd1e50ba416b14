"""Stratifies rules and axioms, and assigns each to a step of the gate."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.resources import files

import networkx as nx

from ontolore.errors import RuleError
from ontolore.ontology.names import ALIGNMENT_PREFIXES, LORE, RDF, SKOS, Triple, format_node
from ontolore.reasoner.builtin_rules import get_built_in_rules
from ontolore.reasoner.language.parser import parse_rule
from ontolore.reasoner.language.rule import ANY_CLASS, Condition, Pattern, Rule, Topic
from ontolore.reasoner.language.steps import CONCLUDABLE_TOPICS, Step, get_fixed_step
from ontolore.reasoner.owl.axioms import Constraint, Inference, compile_axioms

GATE_RULE = "may-use"
_USER_CONCLUDABLE = CONCLUDABLE_TOPICS | {SKOS.exactMatch, SKOS.broadMatch, SKOS.Concept}

type Strata = tuple[tuple[Rule, ...], ...]


@dataclass(frozen=True)
class Plan:
    """Rules in evaluation order.

    Attributes:
        typing_rules: Axioms that infer membership of built-in classes. They run before and after the strata.
        strata: Groups of mutually recursive rules. Each depends only on itself and on earlier strata.
    """

    typing_rules: tuple[Rule, ...]
    strata: Strata

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """All rules, starting with the typing rules."""
        return self.typing_rules + tuple(rule for stratum in self.strata for rule in stratum)

    @cached_property
    def read_topics(self) -> frozenset[Topic]:
        """The topics that any rule reads."""
        return frozenset(topic for rule in self.rules for topic in rule.read_topics)

    def filter_rules(self, predicate: Callable[[Rule], bool]) -> Plan:
        """Return a plan with only the rules that satisfy `predicate`, in the same order."""
        strata = (tuple(filter(predicate, stratum)) for stratum in self.strata)
        return Plan(tuple(filter(predicate, self.typing_rules)), tuple(filter(None, strata)))


class Program:
    """The rules and compiled axioms of a knowledge base.

    Args:
        texts: The name and SPARQL text of each rule file.
        schema: The ontology's triples.

    Attributes:
        plan: All rules, in evaluation order.
        constraints: The consistency checks that the axioms compile to.
        unsupported: A message for each axiom, or part of one, that has no effect.

    Raises:
        RuleError: If a rule is invalid, concludes a reserved topic, is recursive through negation, or reads a topic of
            a later step.
    """

    def __init__(self, texts: Iterable[tuple[str, str]], schema: Iterable[Triple]) -> None:
        axioms = compile_axioms(schema)
        self.constraints: tuple[Constraint, ...] = axioms.constraints
        file_rules = _parse_rule_files(texts)
        unsupported = set(axioms.unsupported)
        typing_rules = []
        axiom_rules = []
        for rule in map(_build_axiom_rule, axioms.inferences):
            if _concludes_reserved_topic(rule):
                unsupported.add(f"{rule.name}: nothing may infer {format_node(rule.concluded_topic)}")
            elif _is_typing_rule(rule):
                # Nearly every property types its subject, so stratifying these would put all rules in one cycle.
                typing_rules.append(rule)
            else:
                axiom_rules.append(rule)
        self.unsupported = sorted(unsupported)
        rules = [*file_rules, *_load_gate_rules(), *axiom_rules]
        self._rules_by_conclusion = _index_by_conclusion(rules)
        self.plan = Plan(tuple(typing_rules), self._stratify(rules))
        self._latest_read_steps: dict[Rule, Step] = {}
        for stratum in self.plan.strata:
            self._assign_steps(stratum)
        for rule in typing_rules:
            self._assign_steps((rule,))
        for rule in rules:
            self._validate_step(rule)

    def get_latest_read_step(self, rule: Rule) -> Step:
        """Return the latest step that a rule reads, directly or through users' own conclusions."""
        return self._latest_read_steps[rule]

    def get_rule_step(self, rule: Rule) -> Step:
        """Return the step that a rule belongs to."""
        fixed_step = Step.APPLICABILITY if rule.concluded_topic == LORE.mayUse else get_fixed_step(rule.concluded_topic)
        return self._latest_read_steps[rule] if fixed_step is None else fixed_step

    def get_topic_step(self, topic: Topic) -> Step:
        """Return the step by which all facts on a topic are known."""
        fixed_step = get_fixed_step(topic)
        rule_steps = (
            self._latest_read_steps.get(rule, Step.FACTS) for rule in self._rules_by_conclusion.get(topic, ())
        )
        return max(rule_steps, default=Step.FACTS) if fixed_step is None else fixed_step

    def build_plan(self, goals: Iterable[Topic], *, known: Collection[Topic] = ()) -> Plan:
        """Select the rules that some topics depend on.

        Args:
            goals: The topics to infer.
            known: Topics whose facts are already complete, so that their rules are not needed.

        Returns:
            The part of `plan` that concludes `goals`, directly or transitively.
        """
        topics = set()
        pending = list(goals)
        rules: set[Rule] = set()
        while pending:
            topic = pending.pop()
            if topic not in topics and topic not in known:
                topics.add(topic)
                rules.update(self._rules_by_conclusion.get(topic, ()))
                pending += (read for rule in self._rules_by_conclusion.get(topic, ()) for read in rule.read_topics)
        rules.update(rule for rule in self.plan.typing_rules if rule.concluded_topic in topics)
        return self.plan.filter_rules(rules.__contains__)

    def _stratify(self, rules: list[Rule]) -> Strata:
        dependencies = nx.DiGraph()  # edges: topic -> rule that reads it -> topic that it concludes
        for rule in rules:
            dependencies.add_edge(rule, rule.concluded_topic)
            dependencies.add_edges_from((topic, rule) for topic in sorted(rule.read_topics))
        dependencies.add_edges_from((rule, ANY_CLASS) for rule in self._rules_by_conclusion.get(ANY_CLASS, ()))
        components = nx.condensation(dependencies)
        rule_indices = {rule: index for index, rule in enumerate(rules)}
        strata = []
        for component in nx.topological_sort(components):
            members = components.nodes[component]["members"]
            member_rules = (member for member in members if member in rule_indices)
            stratum = tuple(sorted(member_rules, key=rule_indices.__getitem__))
            if stratum:
                _validate_stratum(stratum, members)
                strata.append(stratum)
        return tuple(strata)

    def _assign_steps(self, stratum: tuple[Rule, ...]) -> None:
        has_changed = True
        while has_changed:
            steps = {rule: max(map(self.get_topic_step, rule.read_topics), default=Step.FACTS) for rule in stratum}
            has_changed = any(self._latest_read_steps.get(rule) != step for rule, step in steps.items())
            self._latest_read_steps |= steps

    def _validate_step(self, rule: Rule) -> None:
        rule_step = self.get_rule_step(rule)
        for pattern in rule.patterns:
            for topic in pattern.topics:
                topic_step = self.get_topic_step(topic)
                if topic_step > rule_step:
                    location = rule.title if rule.is_axiom else f"{rule.name}.rq, line {pattern.line}"
                    topic_name = "all classes" if topic == ANY_CLASS else format_node(topic)
                    raise RuleError(
                        f"{location}: {format_node(rule.concluded_topic)} is concluded in the {rule_step} step,"
                        f" so it cannot depend on {topic_name}, which is known only in the {topic_step} step."
                    )


def _parse_rule_files(texts: Iterable[tuple[str, str]]) -> list[Rule]:
    built_in_texts = {record.text for record in get_built_in_rules().values()}
    rules = [
        replace(rule, is_built_in=text in built_in_texts)
        for name, text in sorted(texts)
        for rule in parse_rule(name, text)
    ]
    for rule in rules:
        if _concludes_reserved_topic(rule):
            if rule.concluded_topic == LORE.mayUse:
                remedy = "Only the gate does: conclude lore:appliesTo instead."
            else:
                remedy = "Conclude a name of your own instead."
            raise RuleError(f"{rule.name}.rq: a rule may not conclude {format_node(rule.concluded_topic)}. {remedy}")
    return rules


def _load_gate_rules() -> list[Rule]:
    text = files("ontolore.reasoner").joinpath(f"{GATE_RULE}.rq").read_text("utf-8")
    return [replace(rule, is_built_in=True) for rule in parse_rule(GATE_RULE, text)]


def _index_by_conclusion(rules: list[Rule]) -> dict[Topic, list[Rule]]:
    """Group rules by concluded topic. A rule that concludes a user-defined class is also listed under ANY_CLASS."""
    index: dict[Topic, list[Rule]] = defaultdict(list)
    for rule in rules:
        topic = rule.concluded_topic
        index[topic].append(rule)
        is_user_defined = get_fixed_step(topic) is None and not topic.startswith(ALIGNMENT_PREFIXES)
        if rule.head[1] == RDF.type and is_user_defined:
            index[ANY_CLASS].append(rule)
    return index


def _validate_stratum(stratum: tuple[Rule, ...], component: set[Rule | Topic]) -> None:
    """Raise RuleError if a rule reads a topic of its own strongly connected component nonmonotonically."""
    for rule in stratum:
        for pattern in rule.patterns:
            cyclic_topics = [topic for topic in pattern.topics if topic in component]
            if pattern.is_nonmonotonic and cyclic_topics:
                titles = ", ".join(dict.fromkeys(member.title for member in stratum))
                raise RuleError(
                    f"{rule.name}.rq, line {pattern.line}: {format_node(min(cyclic_topics))} is read under negation,"
                    f" OPTIONAL or a subquery, but depends on this rule's own conclusion. The cycle: {titles}."
                )


def _build_axiom_rule(inference: Inference) -> Rule:
    conditions = [Condition.from_pattern(Pattern.from_triple(triple)) for triple in inference.patterns]
    if inference.condition:
        conditions.append(Condition("filter", inference.condition))
    return Rule(inference.axiom, "", inference.head, tuple(conditions), is_axiom=True)


def _is_typing_rule(rule: Rule) -> bool:
    """Return True if a rule is an axiom that infers a built-in class on which no gate decision depends."""
    topic = rule.concluded_topic
    is_reserved = get_fixed_step(topic) is not None and topic not in CONCLUDABLE_TOPICS
    return rule.is_axiom and is_reserved and rule.head[1] == RDF.type


def _concludes_reserved_topic(rule: Rule) -> bool:
    return (
        get_fixed_step(rule.concluded_topic) is not None
        and rule.concluded_topic not in _USER_CONCLUDABLE
        and not _is_typing_rule(rule)
    )
