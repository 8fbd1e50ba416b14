"""Detects a task's tag or name that almost matches a rule. Such a typo silently exempts the task from the rule."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches

from ontolore.ontology.names import LORE, Node, Triple, format_node, parse_iri
from ontolore.reasoner.language.rule import Rule
from ontolore.reasoner.language.steps import is_tag

_MIN_SIMILARITY = 0.8


@dataclass(frozen=True, kw_only=True)
class NearMatch:
    """A spelling in a task's fact that is similar, but not equal, to one in a rule.

    Attributes:
        actual: The task's spelling.
        expected: The rule's spelling.
        is_key: True for a tag's key, and False for a tag's value or a task's name.
        message: A sentence that names the task, the rule and both spellings.
    """

    actual: str
    expected: str
    is_key: bool
    message: str


@dataclass
class _RuleIndex:
    """The tags and task names that rules read."""

    rule_by_property: dict[Node, str] = field(default_factory=dict)
    # Property -> string literal -> name of a rule that contains both.
    literals_by_property: defaultdict[Node, dict[Node, str]] = field(default_factory=lambda: defaultdict(dict))
    case_insensitive_properties: set[Node] = field(default_factory=set)

    def matches_value(self, predicate: Node, value: Node) -> bool:
        literals = self.literals_by_property[predicate]
        return value in literals or (predicate in self.case_insensitive_properties and value.lower() in literals)


def find_near_matches(
    rules: Iterable[Rule], get_facts: Callable[[], Iterable[Triple]], new_facts: Iterable[Triple]
) -> Iterator[NearMatch]:
    """Find tag keys, tag values and task names that are similar, but not equal, to those in a rule.

    Args:
        rules: The rules to compare with.
        get_facts: Returns the facts of all tasks. It is called only if a rule compares `lore:name` with a literal.
        new_facts: The facts to check, a subset of all tasks' facts.

    Yields:
        Each near match.
    """
    index = _index_rules(rules)
    tags_by_key = {_get_tag_key(tag): tag for tag in index.rule_by_property if is_tag(tag)}
    task_names = set()
    if index.literals_by_property[LORE.name]:
        task_names = {value for _, predicate, value in get_facts() if predicate == LORE.name}
    for subject, predicate, value in sorted(new_facts):
        for task in parse_iri("task", subject):
            if is_tag(predicate) and predicate not in index.rule_by_property:
                for tag in _find_close_nodes(_get_tag_key(predicate), tags_by_key):
                    rule_name = index.rule_by_property[tag]
                    message = f"{task} has {format_node(predicate)}, but the rule {rule_name} reads {format_node(tag)}."
                    yield NearMatch(
                        actual=_get_tag_key(predicate), expected=_get_tag_key(tag), is_key=True, message=message
                    )
            elif not index.matches_value(predicate, value):
                literals = index.literals_by_property[predicate]
                unmatched = (literal for literal in literals if predicate != LORE.name or literal not in task_names)
                for literal in _find_close_nodes(value[1:-1], {literal[1:-1]: literal for literal in unmatched}):
                    rule_name = literals[literal]
                    fact = f"{task} has {format_node(predicate)} {value}"
                    message = f"{fact}, but the rule {rule_name} looks for {literal}."
                    yield NearMatch(actual=value[1:-1], expected=literal[1:-1], is_key=False, message=message)


def _index_rules(rules: Iterable[Rule]) -> _RuleIndex:
    index = _RuleIndex()
    for rule in rules:
        for topic in rule.read_topics:
            if not (is_tag(topic) or topic == LORE.name):
                continue
            index.rule_by_property[topic] = rule.name
            if "LCASE" in rule.keywords:
                index.case_insensitive_properties.add(topic)
            nodes = [token.text for token in rule.iter_tokens()]
            nodes += [pattern.triple[2] for pattern in rule.patterns if pattern.triple[1] == topic]
            index.literals_by_property[topic] |= {node: rule.name for node in nodes if node.endswith('"')}
    return index


def _get_tag_key(tag: Node) -> str:
    return parse_iri("tag", tag)[0]


def _find_close_nodes(text: str, known: dict[str, Node]) -> list[Node]:
    nodes = {spelling.casefold(): node for spelling, node in known.items()}
    return [nodes[match] for match in get_close_matches(text.casefold(), nodes, n=1, cutoff=_MIN_SIMILARITY)]
