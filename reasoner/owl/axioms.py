"""Compiles an ontology's axioms to rules and constraints, and reports the axioms that are not supported."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

from ontolore.ontology.names import OWL, RDF, RDFS, Node, Triple, format_node
from ontolore.reasoner.owl import vocabulary
from ontolore.reasoner.owl.clauses import (
    Body,
    ClauseBuilder,
    Constraint,
    Inference,
    build_filter_body,
    build_pattern_body,
)
from ontolore.reasoner.owl.datatypes import build_ill_formed_test
from ontolore.reasoner.owl.expressions import (
    ANYTHING,
    NOTHING,
    THING,
    Boolean,
    Expression,
    ExpressionParser,
    NamedClass,
    Property,
    Restriction,
    UnsupportedError,
    build_enumeration,
)
from ontolore.reasoner.owl.schema import split_schema
from ontolore.reasoner.owl.vocabulary import describe_unsupported_term, is_blank

__all__ = ["Axioms", "Constraint", "Inference", "compile_axioms", "split_schema"]

_MAX_PAIRWISE = 12
_MAX_DISJOINT = 100
_BUILT_IN_CONSTRAINTS = (
    Constraint("owl:Nothing has no members", (("?x", RDF.type, OWL.Nothing),)),
    Constraint("nothing is owl:differentFrom itself", (("?x", OWL.differentFrom, "?x"),)),
    Constraint(
        "a literal is well-formed for its datatype", (("?x", "?p", "?y"),), f"FILTER({build_ill_formed_test('?y')})"
    ),
)
_CLASS_AXIOMS = {RDFS.subClassOf, OWL.equivalentClass, OWL.disjointWith}
_PROPERTY_AXIOMS = {RDFS.subPropertyOf, OWL.equivalentProperty, OWL.inverseOf, OWL.propertyDisjointWith}
_PROPERTY_TYPES = vocabulary.CHARACTERISTICS | {OWL.ObjectProperty, OWL.DatatypeProperty}
_TOP_PROPERTIES = {OWL.topObjectProperty, OWL.topDataProperty}
_IGNORED_TYPES = (
    vocabulary.DECLARATIONS | vocabulary.AXIOM_TYPES | vocabulary.INDIVIDUAL_TYPES | vocabulary.DATA_STRUCTURES
)
_IGNORED_PREDICATES = vocabulary.ANNOTATIONS | vocabulary.AXIOM_PARTS | vocabulary.DATA_STRUCTURES | {OWL.differentFrom}
# Each key is valid only if its subject also has the corresponding predicate.
_REQUIRED_PREDICATES = {
    **dict.fromkeys(vocabulary.RESTRICTIONS, OWL.onProperty),
    **dict.fromkeys((OWL.members, OWL.distinctMembers, OWL.sourceIndividual), RDF.type),
    OWL.withRestrictions: OWL.onDatatype,
}
_UNSUPPORTED_REASONS = {
    OWL.imports: "nothing is fetched; import that ontology's file as well",
    OWL.sameAs: "different names always mean different things",
    OWL.hasKey: "keys are not supported; owl:InverseFunctionalProperty is",
}


@dataclass(frozen=True)
class Axioms:
    """A compiled ontology.

    Attributes:
        inferences: The rules.
        constraints: The consistency checks.
        unsupported: A message for each axiom, or part of one, that has no effect.
    """

    inferences: tuple[Inference, ...]
    constraints: tuple[Constraint, ...]
    unsupported: tuple[str, ...]


def compile_axioms(triples: Iterable[Triple]) -> Axioms:
    """Compile the axioms in a graph.

    Args:
        triples: The ontology. Facts among them are ignored.

    Returns:
        The rules, constraints and unsupported axioms, in an order that does not depend on the order of `triples`.

    >>> [rule.axiom for rule in compile_axioms([("<x:Toy>", RDFS.subClassOf, "<x:Product>")]).inferences]
    ['<x:Toy> rdfs:subClassOf <x:Product>']
    """
    schema = sorted(set(split_schema(triples)[0]))
    parser = ExpressionParser(schema)
    inferences: set[Inference] = set()
    constraints = set(_BUILT_IN_CONSTRAINTS)
    unsupported: set[str] = set()
    for triple in schema:
        predicate = triple[1]
        is_ignored = predicate in _IGNORED_PREDICATES and predicate not in _REQUIRED_PREDICATES
        if is_ignored or not predicate.startswith(vocabulary.RESERVED_PREFIXES):
            continue
        compiler = _AxiomCompiler(parser)
        try:
            compiler.compile_triple(*triple)
        except UnsupportedError as error:
            compiler.unsupported_reasons.append(str(error))
        inferences.update(compiler.inferences)
        constraints.update(compiler.constraints, map(_build_no_literal_constraint, compiler.object_properties))
        unsupported.update(
            f"{compiler.axiom or _describe_triple(parser, triple)}: {reason}" for reason in compiler.unsupported_reasons
        )
    return Axioms(tuple(sorted(inferences)), tuple(sorted(constraints)), tuple(sorted(unsupported)))


class _AxiomCompiler(ClauseBuilder):
    """Compiles the axiom that one triple states, or of which it is the root."""

    def __init__(self, parser: ExpressionParser) -> None:
        super().__init__("")
        self._parser = parser

    def compile_triple(self, subject: Node, predicate: Node, value: Node) -> None:
        """Add the triple's rules and constraints, or raise UnsupportedError."""
        parser = self._parser
        if predicate == RDF.type:
            self._compile_type_assertion(subject, value)
        elif predicate in _CLASS_AXIOMS:
            if predicate == OWL.equivalentClass and parser.is_datatype(subject):
                parser.parse_expression(subject)  # A datatype's definition is compiled where the datatype is used.
            else:
                self._compile_class_axiom(parser.parse_expression(subject), predicate, parser.parse_expression(value))
        elif predicate in vocabulary.CONSTRUCTORS:
            if not is_blank(subject) and not parser.is_datatype(subject):
                self._compile_class_axiom(
                    parser.parse_expression(subject), OWL.equivalentClass, parser.parse_expression(subject, predicate)
                )
        elif predicate == OWL.disjointUnionOf:
            members = self._parse_members(value)
            self._compile_class_axiom(parser.parse_expression(subject), OWL.equivalentClass, Boolean("or", members))
            self.axiom = f"{format_node(subject)} owl:disjointUnionOf {_format_members(members)}"
            self._compile_disjoint_classes(members)
        elif predicate in (RDFS.domain, RDFS.range):
            self._compile_domain_or_range(parser.parse_property(subject), predicate, parser.parse_expression(value))
        elif predicate in _PROPERTY_AXIOMS:
            is_expression = predicate == OWL.inverseOf and is_blank(subject)
            if not is_expression and not (predicate == RDFS.subPropertyOf and value in _TOP_PROPERTIES):
                self._compile_property_axiom(parser.parse_property(subject), predicate, parser.parse_property(value))
        elif predicate == OWL.propertyChainAxiom:
            self._compile_property_chain(
                parser.parse_property(subject), [parser.parse_property(item) for item in parser.parse_list(value)]
            )
        elif predicate in _REQUIRED_PREDICATES:
            if not parser.get_values(subject, _REQUIRED_PREDICATES[predicate]):
                raise UnsupportedError(f"its subject needs {format_node(_REQUIRED_PREDICATES[predicate])} too")
        elif not predicate.startswith(vocabulary.SWRL) and (predicate, subject) != (OWL.sameAs, value):
            raise UnsupportedError(_UNSUPPORTED_REASONS.get(predicate) or describe_unsupported_term(predicate))

    def _compile_type_assertion(self, subject: Node, rdf_type: Node) -> None:
        parser = self._parser
        if rdf_type in _PROPERTY_TYPES:
            if subject not in _TOP_PROPERTIES:
                self._compile_characteristic(parser.parse_property(subject), rdf_type)
        elif rdf_type == OWL.AllDisjointClasses:
            members = self._parse_members(parser.get_single_value(subject, OWL.members))
            self.axiom = f"owl:AllDisjointClasses {_format_members(members)}"
            self._compile_disjoint_classes(members)
        elif rdf_type == OWL.AllDisjointProperties:
            self._compile_disjoint_properties(parser.get_single_value(subject, OWL.members))
        elif rdf_type == OWL.NegativePropertyAssertion:
            self._compile_negative_assertion(subject)
        elif is_blank(rdf_type):
            expression = parser.parse_expression(rdf_type)
            self.axiom = f"{format_node(subject)} a {expression}"
            self.compile_subclass(build_enumeration(subject), expression)
        elif rdf_type == f"{vocabulary.SWRL}Imp>":
            self.axiom = " ".join(["the SWRL rule", *map(format_node, parser.get_values(subject, RDFS.label))])
            raise UnsupportedError("write it as a SPARQL rule")
        elif rdf_type.startswith(vocabulary.RESERVED_PREFIXES) and not (
            rdf_type in _IGNORED_TYPES or rdf_type.startswith(vocabulary.SWRL)
        ):
            raise UnsupportedError(describe_unsupported_term(rdf_type))

    def _compile_domain_or_range(self, on_property: Property, relation: Node, expression: Expression) -> None:
        self.axiom = f"{on_property} {format_node(relation)} {expression}"
        if relation == RDFS.domain:
            self.compile_subclass(Restriction(on_property, "some", ANYTHING), expression)
        else:
            self.compile_subclass(THING, Restriction(on_property, "only", expression))

    def _compile_disjoint_properties(self, list_node: Node) -> None:
        properties = sorted(map(self._parser.parse_property, self._parser.parse_list(list_node)), key=str)
        if len(properties) > _MAX_DISJOINT:
            raise UnsupportedError(f"it lists over {_MAX_DISJOINT} properties")
        for first, second in combinations(properties, 2):
            self._compile_property_axiom(first, OWL.propertyDisjointWith, second)

    def _parse_members(self, list_node: Node) -> tuple[Expression, ...]:
        return tuple(sorted(map(self._parser.parse_expression, self._parser.parse_list(list_node)), key=str))

    def _compile_class_axiom(self, first: Expression, relation: Node, second: Expression) -> None:
        self.axiom = f"{first} {format_node(relation)} {second}"
        self.compile_subclass(first, Boolean("not", (second,)) if relation == OWL.disjointWith else second)
        if relation == OWL.equivalentClass:
            self.compile_subclass(second, first)

    def _compile_disjoint_classes(self, members: tuple[Expression, ...]) -> None:
        """Add one constraint per pair of classes, or a single one for all named classes if there are many."""
        names = [member.name for member in members if isinstance(member, NamedClass)]
        if len(members) - len(names) > _MAX_DISJOINT:
            raise UnsupportedError(f"it lists over {_MAX_DISJOINT} anonymous classes")
        uses_single_query = len(names) > _MAX_PAIRWISE
        if uses_single_query:
            values = " ".join(names)
            subqueries = tuple(f"{{ SELECT * {{ VALUES {variable} {{ {values} }} }} }}" for variable in ("?a", "?b"))
            body = Body((("?x", RDF.type, "?a"), ("?x", RDF.type, "?b")), subqueries)
            self.add_constraint(body + build_filter_body("STR(?a) < STR(?b)"))
        for index, first in enumerate(members):
            if uses_single_query and isinstance(first, NamedClass):
                continue
            skipped = [member for member in members[:index] if uses_single_query and isinstance(member, NamedClass)]
            for second in (*skipped, *members[index + 1 :]):
                self.compile_subclass(Boolean("and", (first, second)), NOTHING)

    def _compile_property_axiom(self, first: Property, relation: Node, second: Property) -> None:
        self.axiom = f"{first} {format_node(relation)} {second}"
        if relation == OWL.inverseOf:
            self.object_properties.update((first.name, second.name))
            second = ~second
        first_triple = first.build_triple("?x", "?y")
        second_triple = second.build_triple("?x", "?y")
        if relation == OWL.propertyDisjointWith:
            self.add_constraint(build_pattern_body(first_triple, second_triple))
            return
        self.add_inference(second_triple, build_pattern_body(first_triple))
        if relation != RDFS.subPropertyOf:
            self.add_inference(first_triple, build_pattern_body(second_triple))

    def _compile_property_chain(self, super_property: Property, chain: list[Property]) -> None:
        self.axiom = f"{super_property} owl:propertyChainAxiom {_format_members(chain)}"
        bodies = (
            build_pattern_body(link.build_triple(f"?x{index}", f"?x{index + 1}")) for index, link in enumerate(chain)
        )
        self.add_inference(super_property.build_triple("?x0", f"?x{len(chain)}"), sum(bodies, Body()))

    def _compile_characteristic(self, on_property: Property, characteristic: Node) -> None:
        self.axiom = f"{on_property} a {format_node(characteristic)}"
        forward = on_property.build_triple("?x", "?y")
        backward = on_property.build_triple("?y", "?x")
        if characteristic in (OWL.ObjectProperty, OWL.SymmetricProperty):
            self.object_properties.add(on_property.name)
        if characteristic == OWL.DatatypeProperty:
            self.axiom = f"{on_property} is an owl:DatatypeProperty, so its values are literals"
            self.add_constraint(build_pattern_body(forward) + build_filter_body("!isLiteral(?y)"))
        elif characteristic in (OWL.FunctionalProperty, OWL.InverseFunctionalProperty):
            functional_property = on_property if characteristic == OWL.FunctionalProperty else ~on_property
            self.compile_subclass(THING, Restriction(functional_property, "max", ANYTHING, 1))
        elif characteristic == OWL.SymmetricProperty:
            self.add_inference(backward, build_pattern_body(forward))
        elif characteristic == OWL.TransitiveProperty:
            self.add_inference(
                on_property.build_triple("?x", "?z"), build_pattern_body(forward, on_property.build_triple("?y", "?z"))
            )
        elif characteristic == OWL.AsymmetricProperty:
            self.add_constraint(build_pattern_body(forward, backward))
        elif characteristic == OWL.IrreflexiveProperty:
            self.add_constraint(build_pattern_body(on_property.build_triple("?x", "?x")))
        elif characteristic == OWL.ReflexiveProperty:
            raise UnsupportedError("it would hold for everything")

    def _compile_negative_assertion(self, assertion: Node) -> None:
        parser = self._parser
        source = parser.get_single_value(assertion, OWL.sourceIndividual)
        on_property = parser.parse_property(parser.get_single_value(assertion, OWL.assertionProperty))
        target = parser.get_single_value(assertion, OWL.targetIndividual, OWL.targetValue)
        self.axiom = f"owl:NegativePropertyAssertion ({format_node(source)} {on_property} {format_node(target)})"
        self.compile_subclass(
            build_enumeration(source), Boolean("not", (Restriction(on_property, "value", build_enumeration(target)),))
        )


def _build_no_literal_constraint(name: Node) -> Constraint:
    axiom = f"{format_node(name)} is an owl:ObjectProperty, so its values are not literals"
    return Constraint(axiom, (("?x", name, "?y"),), "FILTER(isLiteral(?y))")


def _format_members(members: Iterable[object]) -> str:
    return f"({' '.join(map(str, members))})"


def _describe_triple(parser: ExpressionParser, triple: Triple) -> str:
    subject, predicate, value = triple
    predicate_text = "a" if predicate == RDF.type else format_node(predicate)
    return f"{_describe_node(parser, subject)} {predicate_text} {_describe_node(parser, value)}"


def _describe_node(parser: ExpressionParser, node: Node) -> str:
    """Format a node. A blank node is shown as its class expression or list, if it parses as one."""
    if not is_blank(node):
        return format_node(node)
    with suppress(UnsupportedError):
        return str(parser.parse_expression(node))
    with suppress(UnsupportedError):
        return _format_members("[...]" if is_blank(item) else format_node(item) for item in parser.parse_list(node))
    return "[...]"
