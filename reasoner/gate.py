"""The gate: three steps of rules that decide, for one target, which sources and terms it may use.

The steps are policy (`Policy`), then applicability and terms (`TargetEvaluation`).
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import product
from urllib.parse import unquote

from ontolore.ontology.names import BASE, LORE, Node, Triple, make_iri, parse_iri
from ontolore.reasoner.engine import Engine
from ontolore.reasoner.expression_errors import validate_expressions
from ontolore.reasoner.language.rule import Rule, Topic, is_variable
from ontolore.reasoner.language.steps import PER_TARGET_TOPICS, TASK_RELATIONS, TERM_CONCLUSIONS, VERDICT_TOPICS, Step
from ontolore.reasoner.program import Plan, Program

_TASK_PREFIX = make_iri("task")[:-1]
_TASK_NODE_PATTERN = re.compile(f"<{BASE}(?:task|label|polarity|assessment|model|run|family):([^:>]*)")


class Gate:
    """The evaluation plans of the gate's steps.

    Attributes:
        program: The rules from which the plans are built.
        public_plan: The rules whose conclusions do not depend on a target.
        facts_plan: The rules of `public_plan` that read only the facts step.
        pre_policy_plan: The typing axioms that the policy step depends on.
        policy_plan: The rules that `lore:forbiddenFor` depends on, without `facts_plan`.
        applicability_plan: The rules that decide which sources apply to a target.
        terms_plan: The rules that decide which terms a target may use.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.public_plan = program.plan.filter_rules(lambda rule: rule.concluded_topic not in PER_TARGET_TOPICS)
        self.facts_plan = self.public_plan.filter_rules(lambda rule: program.get_latest_read_step(rule) == Step.FACTS)
        policy = self._exclude_facts_step(program.build_plan([LORE.forbiddenFor]))
        # These axioms read every forbidden pair, so they run once beforehand, on the stated facts.
        self.pre_policy_plan = Plan(policy.typing_rules, ())
        self.policy_plan = Plan((), policy.strata)
        self.applicability_plan = program.build_plan(VERDICT_TOPICS, known=[LORE.forbiddenFor])
        self.terms_plan = program.build_plan(TERM_CONCLUSIONS, known=VERDICT_TOPICS | {LORE.forbiddenFor})

    @cached_property
    def read_topics(self) -> frozenset[Topic]:
        """The topics that the three steps read, excluding those that only the facts step reads."""
        return (
            self.policy_plan.read_topics
            | self._exclude_facts_step(self.applicability_plan).read_topics
            | self._exclude_facts_step(self.terms_plan).read_topics
        )

    @cached_property
    def reads_date(self) -> bool:
        """Whether any per-target conclusion depends on `lore:today`."""
        return LORE.today in self.program.build_plan(PER_TARGET_TOPICS).read_topics

    def get_rules_concluding(self, topic: Topic) -> list[Rule]:
        """Return the rules whose head has `topic`, in evaluation order."""
        return [rule for rule in self.program.plan.rules if rule.concluded_topic == topic]

    def has_nonlocal_dependency(self, topics: Collection[Topic]) -> bool:
        """Return True if one task's facts on any of `topics` can change what is forbidden between two other tasks."""
        return any(topic in topics for rule in self.policy_plan.rules for topic in iter_nonlocal_topics(rule))

    def _exclude_facts_step(self, plan: Plan) -> Plan:
        facts_rules = set(self.facts_plan.rules)
        return plan.filter_rules(lambda rule: rule not in facts_rules)


class Policy:
    """The policy step, on a graph of all tasks' tags and labels, and users' facts.

    Args:
        gate: The plans to run.
        engine: An engine on that graph. The constructor runs `gate.pre_policy_plan` on it.
    """

    def __init__(self, gate: Gate, engine: Engine) -> None:
        self._plan = gate.policy_plan
        self._engine = engine
        self._cached_target: str | None = None
        self._cached_sources: dict[str, list[str]] = {}
        # A target can be evaluated in isolation unless a rule reads what is forbidden for another.
        self._is_separable_by_target = all(is_separable_by_target(rule) for rule in self._plan.rules)
        engine.run_plan(gate.pre_policy_plan)

    @contextmanager
    def apply_temporarily(self, target: str | None) -> Iterator[Engine]:
        """Add the policy's conclusions to the graph for the duration of the context.

        Args:
            target: The task to evaluate the policy for, or None for all tasks.

        Yields:
            The engine, which holds the derivations. They are not retracted if the body raises.
        """
        objects = {}
        if target is not None and self._is_separable_by_target:
            objects[LORE.forbiddenFor] = make_iri("task", target)
        conclusions = self._engine.run_plan(self._plan, objects)
        yield self._engine
        self._engine.retract_facts(conclusions)

    def find_forbidden_sources(self, target: str) -> dict[str, list[str]]:
        """Evaluate the policy for one target. The most recent result is cached.

        Args:
            target: Name of the target task.

        Returns:
            For each forbidden source, the names of the rules that forbid it.
        """
        if self._cached_target != target:
            with self._evaluate_rules(target) as conclusions_by_rule:
                self._cached_sources = _get_rules_by_source(
                    self._engine, LORE.forbiddenFor, target, conclusions_by_rule
                )
                self._cached_target = target
        return dict(self._cached_sources)

    def find_forbidden_pairs(self, targets: Collection[str] | None = None) -> list[Triple]:
        """Compute the forbidden pairs, which are not stored because their number is quadratic in the task count.

        Args:
            targets: Names of the target tasks, or None for all tasks.

        Returns:
            The inferred `lore:forbiddenFor` triples, possibly with duplicates.
        """
        conclusions = list[Triple]()
        for target in [None] if targets is None else targets:
            with self._evaluate_rules(target) as conclusions_by_rule:
                conclusions += (
                    fact for facts in (self._engine.inferred, *conclusions_by_rule.values()) for fact in facts
                )
        return [fact for fact in conclusions if fact[1] == LORE.forbiddenFor]

    def validate_expressions(self, tasks: Collection[str]) -> None:
        """Check the expressions of users' policy rules, including on pairs whose target is not being evaluated.

        Args:
            tasks: Names of the tasks to check as source and as target.

        Raises:
            RuleError: If a FILTER or BIND fails on a pair that includes one of `tasks`.
        """
        rules = [rule for rule in self._plan.rules if rule.keywords & {"FILTER", "BIND"} and not rule.is_built_in]
        if not self._is_separable_by_target:  # every evaluation already covers all pairs
            return
        if any(LORE.forbiddenFor in rule.read_topics for rule in rules):
            with self.apply_temporarily(None):
                return
        for rule in rules:
            for variable, task in product(filter(is_variable, rule.head), tasks):
                validate_expressions(self._engine.graph, rule, {variable: make_iri("task", task)})

    @contextmanager
    def _evaluate_rules(self, target: str | None) -> Iterator[Mapping[Rule, list[Triple]]]:
        """Yield each rule's conclusions. If rules depend on each other, add them to the graph instead, and yield {}."""
        has_helper_rules = any(rule.concluded_topic != LORE.forbiddenFor for rule in self._plan.rules)
        if has_helper_rules or LORE.forbiddenFor in self._plan.read_topics:
            with self.apply_temporarily(target):
                yield {}
        else:
            objects = {LORE.forbiddenFor: make_iri("task", target)} if target else {}
            yield self._engine.preview_conclusions(self._plan.rules, objects)


class TargetEvaluation:
    """The applicability and terms steps for one target.

    Args:
        gate: The plans to run.
        engine: An engine on a graph that contains the target and its shortlisted sources, and no other task.
        target: Name of the target task.
    """

    def __init__(self, gate: Gate, engine: Engine, target: str) -> None:
        self.engine = engine
        self._gate = gate
        self._target = target

    def run_applicability_step(self, assessments: Iterable[Triple]) -> tuple[set[str], dict[str, list[str]]]:
        """Grant or reject each shortlisted source.

        A source is rejected if no rule concludes `lore:appliesTo` for it, or if one concludes `lore:unsuitableFor`.
        The built-in rules are in `rules/`, and `may-use.rq` combines their conclusions into `lore:mayUse`.

        Args:
            assessments: Triples that describe the evidence on each source. They are added to the graph.

        Returns:
            The granted sources; and for each unsuitable source, the names of the rules that reject it. A source for
            which no rule concludes `lore:appliesTo` or `lore:unsuitableFor` is in neither.
        """
        self.engine.graph.add_triples(assessments)
        self.engine.run_plan(self._gate.applicability_plan)
        return self.get_sources(LORE.mayUse), _get_rules_by_source(self.engine, LORE.unsuitableFor, self._target)

    def get_sources(self, predicate: Node) -> set[str]:
        """Return the names of the tasks that are the target's values of `predicate`."""
        rows = self.engine.graph.run_select(
            f"SELECT ?source {{ {make_iri('task', self._target)} {predicate} ?source }}"
        )
        return {name for row in rows for name in parse_iri("task", row["?source"])}

    def run_terms_step(self, votes: Iterable[Triple]) -> None:
        """Infer the terms' general polarities, and which terms are blocked for the target.

        Args:
            votes: Triples that describe the sources' votes. They are added to the graph.
        """
        self.engine.graph.add_triples(votes)
        self.engine.run_plan(self._gate.terms_plan, {LORE.blockedFor: make_iri("task", self._target)})

    def get_terms(self, predicate: Node, value: Node = "?value") -> list[tuple[str, Node]]:
        """Return the terms that have a property.

        Args:
            predicate: The property.
            value: The required object; by default, any.

        Returns:
            Sorted pairs of a term's text and its value.
        """
        terms = []
        for row in self.engine.graph.run_select(f"SELECT * {{ ?term {predicate} {value} }}"):
            parts = parse_iri("term", row["?term"])
            if parts:
                terms.append((":".join(parts), row.get(value, value)))
        return sorted(terms)

    def count_blocks_by_rule(self) -> dict[str, int]:
        """Return the number of terms that each rule blocks, keyed by rule name."""
        return Counter(
            name
            for fact, rules in self.engine.derivations_by_rule.items()
            if fact[1] == LORE.blockedFor
            for name in rules
        )

    def get_conclusions(self) -> list[Triple]:
        """Return the inferred facts that concern the target."""
        target = make_iri("task", self._target)
        return [
            fact
            for fact in self.engine.inferred
            if (fact[1] in (LORE.mayUse, *TASK_RELATIONS) and fact[0] == target)
            or (fact[1] in (LORE.appliesTo, LORE.unsuitableFor, LORE.blockedFor) and fact[2] == target != fact[0])
            or (fact[1] == LORE.signals and get_task_name(fact[2]) == self._target)
        ]


@lru_cache(maxsize=1 << 16)
def get_task_name(node: Node) -> str | None:
    """Return the name of the task that `node` identifies or belongs to, or None if there is none.

    >>> get_task_name(make_iri("label", "Baby", "POS")), get_task_name(LORE.Positive)
    ('Baby', None)
    """
    match = _TASK_NODE_PATTERN.match(node)
    return unquote(match[1]) if match else None


def _get_rules_by_source(
    engine: Engine, predicate: Node, target: str, conclusions_by_rule: Mapping[Rule, list[Triple]] | None = None
) -> dict[str, list[str]]:
    """Return the other tasks that have `predicate` to the target, each with the names of the concluding rules."""
    target_node = make_iri("task", target)
    rule_names: dict[Node, list[str]] = {}
    for rule, facts in sorted((conclusions_by_rule or {}).items(), key=lambda item: item[0].name):
        for source, _, value in facts:
            if value == target_node:
                names = rule_names.setdefault(source, [])
                if rule.name not in names:
                    names.append(rule.name)
    for row in engine.graph.run_select(f"SELECT ?source {{ ?source {predicate} {target_node} }}"):
        source = row["?source"]
        rule_names.setdefault(source, _get_concluding_rule_names(engine, (source, predicate, target_node)))
    sources = (source for source in rule_names if source != target_node and source.startswith(_TASK_PREFIX))
    return dict(sorted((str(get_task_name(source)), rule_names[source]) for source in sources))


def _get_concluding_rule_names(engine: Engine, fact: Triple) -> list[str]:
    names = sorted(engine.derivations_by_rule.get(fact, ()))
    if names:
        return names
    axiom_derivation = engine.inferred.get(fact)
    return [axiom_derivation.rule.name if axiom_derivation else "a stated fact"]


def iter_nonlocal_topics(rule: Rule) -> Iterator[Topic]:
    """Yield the topics that a policy rule reads about nodes other than its source, its target and their labels."""
    pair = () if "SELECT" in rule.keywords or rule.concluded_topic != LORE.forbiddenFor else rule.head
    triples = [pattern.triple for pattern in rule.patterns]
    labels = (value for subject, predicate, value in triples if subject in pair and predicate == LORE.hasLabel)
    local_variables = set(filter(is_variable, (*pair, *labels)))
    for pattern in rule.patterns:
        subject, path, _ = pattern.triple
        if subject not in local_variables or "^" in path:
            yield from pattern.topics
        elif pattern.is_path:
            # The first step starts at a local node, unless it is repeated or the path has alternatives.
            is_first_step_local = path.split()[1] == "/" and "|" not in path
            yield from pattern.topics[1:] if is_first_step_local else pattern.topics


def is_separable_by_target(rule: Rule) -> bool:
    """Return True if a policy rule can run for one target without the forbidden pairs of other targets."""
    patterns = [pattern for pattern in rule.patterns if LORE.forbiddenFor in pattern.topics]
    if not patterns:
        return True
    if rule.concluded_topic != LORE.forbiddenFor or rule.has_inner_exists:
        return False
    if any(pattern.is_path or pattern.is_nonmonotonic for pattern in patterns):
        return False
    return all(pattern.triple[2] == rule.head[2] for pattern in patterns)
