"""Lists the rules of a knowledge base, each with its step and the number of its conclusions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ontolore.formatting import format_table
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.records import RuleRecord
from ontolore.kb.store import Store
from ontolore.ontology.names import LORE, parse_value
from ontolore.reasoner.builtin_rules import get_built_in_rules
from ontolore.reasoner.gate import Gate
from ontolore.reasoner.language.parser import parse_rule
from ontolore.reasoner.language.rule import Rule, is_variable
from ontolore.reasoner.language.steps import TASK_RELATIONS
from ontolore.reasoner.program import GATE_RULE
from ontolore.supervisor.gate.builtin_upgrade import get_current_rules
from ontolore.supervisor.gate.catalogue import load_gate
from ontolore.supervisor.gate.virtual_facts import derive_virtual_facts

MAX_COUNTED_CONCLUSIONS = 100_000  # of one rule; the number of forbidden pairs is quadratic in the task count


@dataclass(frozen=True)
class RuleInfo:
    """One row of `rules list`.

    Attributes:
        name: The rule's name.
        step: The step of the gate in which it runs, or "-" if it is disabled.
        origin: "built in", "yours" or "switched off".
        fired: The number of its current conclusions, counted up to 100,000.
        reason: The rule's own statement of its purpose.
        warning: A message if it shadows a built-in rule of the same name, and otherwise "".
    """

    name: str
    step: str
    origin: str
    fired: int
    reason: str
    warning: str = ""


def list_rules(kb: KnowledgeBase, store: Store) -> list[RuleInfo]:
    """Describe every rule, including the disabled built-in ones.

    Args:
        kb: The knowledge base, on whose index the conclusions are counted.
        store: A read transaction on `kb`.

    Returns:
        One item for each rule.
    """
    gate = load_gate(store)
    conclusion_counts = _count_conclusions(kb, store, gate)
    rule_infos = []
    for record in get_current_rules(store).values():
        rule = next((rule for rule in gate.program.plan.rules if rule.name == record.name), None)
        enabled_origin = "built in" if record.built_in else "yours"
        rule_infos.append(
            RuleInfo(
                name=record.name,
                step=str(gate.program.get_rule_step(rule)) if rule else "-",
                origin=enabled_origin if rule else "switched off",
                fired=min(conclusion_counts[record.name], MAX_COUNTED_CONCLUSIONS),
                reason=get_rule_reason(record),
                warning=format_shadowing_warning(record),
            )
        )
    return rule_infos


def get_rule_reason(record: RuleRecord) -> str:
    """Return the leading comment of `record.text` as one line, or "" if it has none.

    Raises:
        RuleError: If `record.text` cannot be parsed.
    """
    return parse_rule(record.name, record.text)[0].reason


def format_rule_table(rules: Sequence[RuleInfo]) -> str:
    """Return `rules` as a text table, followed by their warnings."""
    rows = []
    for rule in rules:
        count = f"{rule.fired:,}+" if rule.fired == MAX_COUNTED_CONCLUSIONS else f"{rule.fired:,}"
        rows.append([rule.name, rule.step, rule.origin, count, rule.reason])
    warnings = [f"Warning: {rule.warning}" for rule in rules if rule.warning]
    return "\n".join([format_table(["rule", "step", "origin", "fired", "reason"], rows), *warnings])


def format_shadowing_warning(record: RuleRecord) -> str:
    """Return a warning if `record` is a user's rule with the name of a built-in one, as after an upgrade."""
    built_in_rule = None if record.built_in else get_built_in_rules().get(record.name)
    if built_in_rule is None:
        return ""
    return (
        f"Your {record.name} runs in place of the built-in rule of that name: “{get_rule_reason(built_in_rule)}”"
        f" To have both, add yours under another name, then run `rules remove {record.name}`."
    )


def _count_conclusions(kb: KnowledgeBase, store: Store, gate: Gate) -> Counter[str]:
    """Count each rule's conclusions: blocked terms from the stored decisions, and the others with a query."""
    counts = Counter[str]()
    for decision in filter(None, map(store.get_decision, store.tasks)):
        counts.update(decision.blocks_by_rule)
    # The gate's own rule is not listed, and counting it would derive every forbidden pair.
    rules = [
        rule
        for rule in gate.program.plan.rules
        if not rule.is_axiom and rule.name != GATE_RULE and rule.concluded_topic != LORE.blockedFor
    ]
    queries = [
        _build_count_query(rule, is_only_rule=gate.get_rules_concluding(rule.concluded_topic) == [rule])
        for rule in rules
    ]
    virtual_facts = derive_virtual_facts(store, queries)
    results = kb.run_on_graph(store, lambda graph: [graph.run_select(query) for query in queries], virtual_facts)
    for rule, (row,) in zip(rules, results, strict=True):
        counts[rule.name] += int(str(parse_value(row["?fired"])))
    return counts


def _build_count_query(rule: Rule, *, is_only_rule: bool) -> str:
    """Return a query for the number of a rule's conclusions.

    Task relations are stored. If `is_only_rule` that concludes one, counting those is much faster than deriving them.
    """
    subject, _, value = rule.head
    is_stored = is_only_rule and rule.concluded_topic in TASK_RELATIONS
    body = f"GRAPH {LORE.inferred} {{ {' '.join(rule.head)} }}" if is_stored else rule.build_body()
    variables = " ".join(dict.fromkeys(filter(is_variable, rule.head))) or "(1 AS ?_once)"
    irreflexive_filter = f"FILTER({subject} != {value})" if rule.concluded_topic == LORE.forbiddenFor else ""
    conclusions = f"SELECT DISTINCT {variables} {{ {body} {irreflexive_filter} }} LIMIT {MAX_COUNTED_CONCLUSIONS}"
    return f"SELECT (COUNT(*) AS ?fired) {{ {conclusions} }}"
