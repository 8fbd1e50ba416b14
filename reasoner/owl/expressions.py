"""Parses OWL class expressions, data ranges and property expressions from triples."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ontolore.limits import MAX_OWL_DEPTH, MAX_OWL_PARTS
from ontolore.ontology.names import OWL, RDF, RDFS, Node, Triple, format_node, parse_value
from ontolore.reasoner.owl.vocabulary import (
    ANNOTATIONS,
    CONSTRUCTORS,
    DATATYPES,
    FACETS,
    RESERVED_PREFIXES,
    RESTRICTIONS,
    describe_unsupported_term,
    is_blank,
    is_literal,
)


class UnsupportedError(Exception):
    """An axiom, or a part of one, cannot be compiled. The message says why."""


@dataclass(frozen=True)
class Property:
    """A named property, or its inverse."""

    name: Node
    is_inverse: bool = False

    def build_triple(self, subject: Node, value: Node) -> Triple:
        """Return the triple that states that `subject` has `value` for this property."""
        return (value, self.name, subject) if self.is_inverse else (subject, self.name, value)

    def __invert__(self) -> Property:
        return Property(self.name, not self.is_inverse)

    def __str__(self) -> str:
        return f"inverse {format_node(self.name)}" if self.is_inverse else format_node(self.name)


@dataclass(frozen=True)
class NamedClass:
    """A named class."""

    name: Node

    def __str__(self) -> str:
        return format_node(self.name)


@dataclass(frozen=True)
class Datatype:
    """A datatype, restricted by (facet, value) pairs."""

    name: Node
    facets: tuple[tuple[Node, Node], ...] = ()

    def __str__(self) -> str:
        facets = ", ".join(f"{format_node(facet)} {format_node(value)}" for facet, value in self.facets)
        return f"{format_node(self.name)}[{facets}]" if facets else format_node(self.name)


@dataclass(frozen=True)
class OneOf:
    """A list of individuals or of values."""

    members: tuple[Node, ...]

    def __str__(self) -> str:
        return f"{{{', '.join(map(format_node, self.members))}}}"


@dataclass(frozen=True)
class Boolean:
    """An intersection ("and"), a union ("or") or a complement ("not")."""

    operator: str
    operands: tuple[Expression, ...]

    def __str__(self) -> str:
        if self.operator == "not":
            return f"(not {self.operands[0]})"
        parts = (part.format_phrase() if isinstance(part, Restriction) else str(part) for part in self.operands)
        return f"({f' {self.operator} '.join(parts)})"


@dataclass(frozen=True)
class Restriction:
    """A restriction on a property's values. `kind` is as in Manchester syntax: value, some, only, min, max, exactly."""

    on_property: Property
    kind: str
    filler: Expression
    count: int = 0

    def format_phrase(self) -> str:
        """Return the restriction in Manchester syntax, without enclosing parentheses."""
        if self.kind == "value":
            return f"{self.on_property} value {str(self.filler)[1:-1]}"
        if self.kind in ("some", "only"):
            return f"{self.on_property} {self.kind} {self.filler}"
        return f"{self.on_property} {self.kind} {self.count}" + ("" if self.filler == ANYTHING else f" {self.filler}")

    def __str__(self) -> str:
        return f"({self.format_phrase()})"


type Expression = NamedClass | Datatype | OneOf | Boolean | Restriction

ANYTHING = NamedClass(RDFS.Resource)  # includes literals, unlike THING
THING = NamedClass(OWL.Thing)
NOTHING = NamedClass(OWL.Nothing)
_MAX_CARDINALITY_DIGITS = 18
_OPERATORS = {OWL.intersectionOf: "and", OWL.unionOf: "or", OWL.complementOf: "not", OWL.datatypeComplementOf: "not"}
_CARDINALITIES = {
    **dict.fromkeys((OWL.minCardinality, OWL.minQualifiedCardinality), "min"),
    **dict.fromkeys((OWL.maxCardinality, OWL.maxQualifiedCardinality), "max"),
    **dict.fromkeys((OWL.cardinality, OWL.qualifiedCardinality), "exactly"),
}


def is_data_range(expression: Expression) -> bool:
    """Return True if `expression` describes literals, and False if it describes individuals."""
    if isinstance(expression, Boolean):
        return any(map(is_data_range, expression.operands))
    if isinstance(expression, OneOf):
        return any(map(is_literal, expression.members))
    return isinstance(expression, Datatype)


class ExpressionParser:
    """Parses the expressions in `triples`. Operands are sorted, because ontology editors reorder them."""

    def __init__(self, triples: Iterable[Triple]) -> None:
        self._values_by_subject: dict[Node, dict[Node, list[Node]]] = defaultdict(dict)
        for subject, predicate, value in triples:
            self._values_by_subject[subject].setdefault(predicate, []).append(value)
        self._remaining_parts = 0

    def get_values(self, node: Node, *predicates: Node) -> list[Node]:
        """Return a node's values for these predicates."""
        return [value for predicate in predicates for value in self._values_by_subject[node].get(predicate, ())]

    def get_single_value(self, node: Node, *predicates: Node) -> Node:
        """Return the only value that `node` has for any of `predicates`.

        Raises:
            UnsupportedError: If it has no value or several.
        """
        values = self.get_values(node, *predicates)
        if len(values) != 1:
            raise UnsupportedError(f"it needs one {' or '.join(map(format_node, predicates))}, and has {len(values)}")
        return values[0]

    def parse_list(self, cell: Node) -> list[Node]:
        """Return the members of the RDF list that starts at `cell`.

        Raises:
            UnsupportedError: If the list is empty, cyclic or malformed.
        """
        members: dict[Node, Node] = {}
        while cell != RDF.nil:
            first = self.get_values(cell, RDF.first)
            rest = self.get_values(cell, RDF.rest)
            if cell in members or len(first) != 1 or len(rest) != 1:
                raise UnsupportedError("it needs a well-formed list, such as ( a b )")
            members[cell] = first[0]
            cell = rest[0]
        if not members:
            raise UnsupportedError("its list is empty")
        return list(members.values())

    def parse_property(self, node: Node) -> Property:
        """Return the property that `node` names or, if it is a blank node, inverts.

        Raises:
            UnsupportedError: If the property is not an IRI, or is a reserved term other than an annotation property.
        """
        name = self.get_single_value(node, OWL.inverseOf) if is_blank(node) else node
        if not name.startswith("<"):
            raise UnsupportedError("a property must be an IRI, or the inverse of one")
        if name.startswith(RESERVED_PREFIXES) and name not in ANNOTATIONS:
            raise UnsupportedError(describe_unsupported_term(name))
        return Property(name, is_inverse=is_blank(node))

    def is_datatype(self, node: Node) -> bool:
        """Return True if `node` is declared as an rdfs:Datatype."""
        return RDFS.Datatype in self.get_values(node, RDF.type)

    def parse_expression(self, node: Node, constructor: Node | None = None) -> Expression:
        """Parse a class expression or data range.

        Args:
            node: The expression's IRI or blank node.
            constructor: A predicate of `node`, such as owl:unionOf. If specified, its expression is parsed instead.

        Returns:
            The expression.

        Raises:
            UnsupportedError: If the expression is malformed, unsupported, cyclic or too large.
        """
        self._remaining_parts = MAX_OWL_PARTS
        return self._parse_constructor(node, constructor, 0) if constructor else self._parse_node(node, 0)

    def _parse_node(self, node: Node, depth: int) -> Expression:
        self._remaining_parts -= 1
        if depth > MAX_OWL_DEPTH or self._remaining_parts < 0:
            raise UnsupportedError(f"it is cyclic, nests over {MAX_OWL_DEPTH} deep or has over {MAX_OWL_PARTS:,} parts")
        if is_literal(node):
            raise UnsupportedError(f"{format_node(node)} is a literal where a class or datatype belongs")
        if is_blank(node):
            constructors = CONSTRUCTORS.intersection(self._values_by_subject[node])
            if len(constructors) != 1:
                raise UnsupportedError("an anonymous class needs one constructor, such as owl:onProperty")
            return self._parse_constructor(node, min(constructors), depth + 1)
        if node in DATATYPES:
            return Datatype(node)
        if node.startswith(RESERVED_PREFIXES) and NamedClass(node) not in (ANYTHING, THING, NOTHING):
            raise UnsupportedError(describe_unsupported_term(node))
        if not self.is_datatype(node):
            return NamedClass(node)
        if self.get_values(node, OWL.equivalentClass):
            return self._parse_node(self.get_single_value(node, OWL.equivalentClass), depth + 1)
        constructors = CONSTRUCTORS.intersection(self._values_by_subject[node])
        return self._parse_constructor(node, min(constructors), depth + 1) if constructors else Datatype(node)

    def _parse_constructor(self, node: Node, constructor: Node, depth: int) -> Expression:
        argument = self.get_single_value(node, constructor)
        if constructor == OWL.onProperty:
            return self._parse_restriction(node, self.parse_property(argument), depth)
        if constructor == OWL.oneOf:
            return build_enumeration(*self.parse_list(argument))
        if constructor == OWL.onDatatype:
            base = self._parse_node(argument, depth)
            if not isinstance(base, Datatype):
                raise UnsupportedError(f"{base} is not a datatype")
            facets = [
                self._parse_facet(item) for item in self.parse_list(self.get_single_value(node, OWL.withRestrictions))
            ]
            return Datatype(base.name, tuple(sorted([*base.facets, *facets], reverse=True)))
        operator = _OPERATORS[constructor]
        operand_nodes = [argument] if operator == "not" else self.parse_list(argument)
        operands = {self._parse_node(operand_node, depth) for operand_node in operand_nodes}
        sorted_operands = sorted(operands, key=lambda operand: (not isinstance(operand, NamedClass), repr(operand)))
        return Boolean(operator, tuple(sorted_operands))

    def _parse_facet(self, node: Node) -> tuple[Node, Node]:
        facets = FACETS.intersection(self._values_by_subject[node])
        if len(facets) == 1:
            (facet,) = facets
            value = self.get_single_value(node, facet)
            if is_literal(value):
                return facet, value
        raise UnsupportedError("each item of owl:withRestrictions needs one facet, such as xsd:minInclusive 0")

    def _parse_restriction(self, node: Node, on_property: Property, depth: int) -> Restriction:
        kinds = RESTRICTIONS.intersection(self._values_by_subject[node])
        if len(kinds) != 1:
            raise UnsupportedError(f"the restriction on {on_property} needs one constraint, such as owl:hasValue")
        kind = min(kinds)
        argument = self.get_single_value(node, kind)
        if kind == OWL.hasValue:
            return Restriction(on_property, "value", build_enumeration(argument))
        if kind in (OWL.someValuesFrom, OWL.allValuesFrom):
            return Restriction(
                on_property, "some" if kind == OWL.someValuesFrom else "only", self._parse_node(argument, depth)
            )
        if kind not in _CARDINALITIES:
            raise UnsupportedError(describe_unsupported_term(kind))
        count = str(parse_value(argument))
        if not count.isdecimal() or len(count) > _MAX_CARDINALITY_DIGITS:
            raise UnsupportedError(f"{format_node(argument)} is not a count")
        qualifiers = (OWL.onClass, OWL.onDataRange)
        qualified = "qualified" in kind.lower() or self.get_values(node, *qualifiers)
        filler = self._parse_node(self.get_single_value(node, *qualifiers), depth) if qualified else ANYTHING
        return Restriction(on_property, _CARDINALITIES[kind], filler, int(count))


def build_enumeration(*members: Node) -> OneOf:
    """Return the class or data range that consists of exactly `members`.

    Raises:
        UnsupportedError: If a member is a blank node.
    """
    if any(map(is_blank, members)):
        raise UnsupportedError("an individual in an axiom needs an IRI")
    return OneOf(tuple(sorted(set(members))))
