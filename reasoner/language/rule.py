"""The parsed representation of a rule: one head triple and its conditions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from ontolore.ontology.names import RDF, Node, Triple
from ontolore.reasoner.language.tokenizer import Token

# The unit of dependency analysis: a triple's class if its predicate is rdf:type, otherwise its predicate.
type Topic = Node
type ConditionKind = Literal["triple", "filter", "minus", "other"]

ANY_CLASS: Topic = "?class"  # the topic of an rdf:type pattern whose class is a variable


def get_topic(triple: Triple) -> Topic:
    """Return the class of an rdf:type triple (ANY_CLASS for a variable), or the predicate of any other triple."""
    _, predicate, value = triple
    if predicate != RDF.type:
        return predicate
    return ANY_CLASS if is_variable(value) else value


def is_variable(node: Node) -> bool:
    """Return True if `node` is a SPARQL variable."""
    return node.startswith("?")


def substitute_variables(triple: Triple, values: Mapping[str, Node]) -> Triple:
    """Return `triple` with each variable that is a key of `values` replaced by its value."""
    subject, predicate, value = (values.get(node, node) for node in triple)
    return subject, predicate, value


class Pattern(NamedTuple):
    """A triple pattern that a rule reads.

    Attributes:
        triple: The pattern. For a property path, the predicate is the whole path.
        topics: The topic of the triple, or of each step of the path.
        line: Line number in the rule file; 0 for an axiom.
        is_nonmonotonic: Whether it is under negation, OPTIONAL or a subquery, where a new fact can invalidate a match.
    """

    triple: Triple
    topics: tuple[Topic, ...]
    line: int = 0
    is_nonmonotonic: bool = False

    @classmethod
    def from_triple(cls, triple: Triple) -> Pattern:
        """Create a monotonic pattern from a triple that has no property path."""
        return cls(triple, (get_topic(triple),))

    @property
    def is_path(self) -> bool:
        """Whether the predicate is a property path."""
        return " " in self.triple[1]

    @property
    def may_be_empty(self) -> bool:
        """Whether the pattern may be a zero-length path, which connects every node of the graph to itself."""
        path = self.triple[1]
        is_simple_sequence = {"|", "("}.isdisjoint(path.split())
        segments = path.split(" / ") if is_simple_sequence else [path]
        return all("*" in tokens or "?" in tokens for tokens in map(str.split, segments))


class Condition(NamedTuple):
    """One top-level element of a rule's body.

    Attributes:
        kind: "triple", "filter", "minus", or "other" for BIND, VALUES, OPTIONAL, UNION, groups and subqueries.
        sparql: The element as SPARQL, with full IRIs.
        patterns: All triple patterns in it, at any depth.
        tokens: Its source tokens; empty for a triple pattern and for a generated condition.
    """

    kind: ConditionKind
    sparql: str
    patterns: tuple[Pattern, ...] = ()
    tokens: tuple[Token, ...] = ()

    @classmethod
    def from_pattern(cls, pattern: Pattern) -> Condition:
        """Create the condition that `pattern` matches."""
        return cls("triple", " ".join(pattern.triple) + " .", (pattern,))


@dataclass(frozen=True, eq=False)
class Rule:
    """A rule with a single head triple. A file with several head triples yields several rules of the same name.

    Attributes:
        name: The file name without `.rq`, or the text of the axiom.
        reason: The file's opening comment, which proofs display.
        head: The triple to conclude.
        conditions: The body.
        is_axiom: Whether it was compiled from an OWL axiom.
        is_built_in: Whether its text is identical to that of a built-in rule.
    """

    name: str
    reason: str
    head: Triple
    conditions: tuple[Condition, ...]
    is_axiom: bool = False
    is_built_in: bool = False

    @cached_property
    def concluded_topic(self) -> Topic:
        """The topic of the head."""
        return get_topic(self.head)

    @cached_property
    def patterns(self) -> tuple[Pattern, ...]:
        """All triple patterns of the body, at any depth."""
        return tuple(pattern for condition in self.conditions for pattern in condition.patterns)

    @cached_property
    def read_topics(self) -> frozenset[Topic]:
        """The topics of all patterns of the body."""
        return frozenset(topic for pattern in self.patterns for topic in pattern.topics)

    @cached_property
    def keywords(self) -> frozenset[str]:
        """The SPARQL keywords and function names in the body, in upper case."""
        return frozenset(token.text for token in self.iter_tokens() if token.kind == "word")

    @cached_property
    def matches_any_node(self) -> bool:
        """Whether a zero-length path may match any node of the graph, so that facts on every topic affect the rule."""
        outer_patterns = [condition.patterns[0] for condition in self.conditions if condition.kind == "triple"]
        bound_variables = {
            node
            for pattern in outer_patterns
            if not pattern.may_be_empty
            for node in filter(is_variable, pattern.triple)
        }
        inner_patterns = (
            pattern for condition in self.conditions if condition.kind != "triple" for pattern in condition.patterns
        )
        unanchored_patterns = (pattern for pattern in outer_patterns if bound_variables.isdisjoint(pattern.triple))
        return any(pattern.may_be_empty for pattern in (*inner_patterns, *unanchored_patterns))

    @cached_property
    def has_inner_exists(self) -> bool:
        """Whether a nested group contains EXISTS, whose variables may have a different scope than in the body."""
        inner = (condition for condition in self.conditions if condition.kind != "filter")
        return any(token.text == "EXISTS" for condition in inner for token in condition.tokens)

    @property
    def title(self) -> str:
        """The name with the prefix "rule" or "axiom", for messages."""
        return f"axiom {self.name}" if self.is_axiom else f"rule {self.name}"

    def iter_tokens(self) -> Iterator[Token]:
        """Return an iterator over the source tokens of all conditions."""
        return (token for condition in self.conditions for token in condition.tokens)

    def build_body(self, values: Mapping[str, Node] | None = None) -> str:
        """Return the body as a SPARQL group pattern, restricted to the solutions with the bindings in `values`."""
        return build_group_pattern(self.conditions, values or {})


def build_group_pattern(conditions: tuple[Condition, ...], values: Mapping[str, Node]) -> str:
    """Serialize conditions as a SPARQL group pattern.

    Args:
        conditions: The elements of the group.
        values: Bindings that solutions must have. Each becomes a VALUES clause before the first top-level triple
            pattern that binds its variable, where it cannot change the meaning of the other conditions. If there is no
            such pattern, it becomes a FILTER, which also accepts solutions in which the variable is unbound.

    Returns:
        The group, including its braces.
    """
    parts = []
    pending = dict(values)
    for condition in conditions:
        if condition.kind == "triple":
            bound = [node for node in dict.fromkeys(condition.patterns[0].triple) if node in pending]
            parts += [f"VALUES {variable} {{ {pending.pop(variable)} }}" for variable in bound]
        parts.append(condition.sparql)
    parts += [f"FILTER(!BOUND({variable}) || sameTerm({variable}, {value}))" for variable, value in pending.items()]
    return "{ " + "\n".join(parts) + " }"
