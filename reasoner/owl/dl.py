"""Converts a graph to OWL 2 DL, so that a DL reasoner interprets it as Ontolore's constraints do."""

import re
from collections.abc import Iterable, Iterator

import networkx as nx

from ontolore.kb.rdf.io import parse_turtle
from ontolore.kb.rdf.literals import split_literal
from ontolore.ontology.names import BASE, OWL, RDF, RDFS, XSD, Node, Triple, make_literal
from ontolore.reasoner.owl.expressions import ExpressionParser, UnsupportedError, is_data_range
from ontolore.reasoner.owl.schema import split_schema
from ontolore.reasoner.owl.vocabulary import (
    ANNOTATIONS,
    CHARACTERISTICS,
    DATA_STRUCTURES,
    RESERVED_PREFIXES,
    SWRL,
    expand_terms,
    is_blank,
    is_literal,
)

_SERIAL_PROPERTY = f"<{BASE}audit#serial>"
_EXCLUDED_TERMS = ANNOTATIONS | expand_terms("owl", "imports sameAs AnnotationProperty ObjectProperty DatatypeProperty")
_ANNOTATION_TYPES = expand_terms("owl", "Ontology Axiom Annotation")
_PROPERTY_LINKS = expand_terms("rdfs", "subPropertyOf") | expand_terms(
    "owl", "equivalentProperty propertyDisjointWith inverseOf"
)
_CLASS_LINKS = expand_terms("rdfs", "subClassOf") | expand_terms("owl", "equivalentClass disjointWith")
_FILLER_PREDICATES = expand_terms("owl", "someValuesFrom allValuesFrom onDataRange onClass")
_INDIVIDUAL_PREDICATES = expand_terms("owl", "hasValue sourceIndividual targetIndividual")
_SUBSTITUTES = {XSD.date: XSD.dateTime, RDF.langString: RDF.PlainLiteral, RDFS.Class: OWL.Class}
_TO_PRIVATE_USE = {code: 0xE000 + code % 0x100 for code in (*range(0x20), 0xFFFE, 0xFFFF)}
# HermiT accepts any value for a plain xsd:double or xsd:float, but does check this equivalent range.
_FLOAT_RANGE = """
    [] a rdfs:Datatype ; owl:unionOf (
        [ a rdfs:Datatype ; owl:onDatatype {0} ; owl:withRestrictions ([ xsd:minInclusive "-INF"^^{0} ]) ]
        [ a rdfs:Datatype ; owl:oneOf ("NaN"^^{0}) ] ) .
"""


def convert_to_dl(triples: Iterable[Triple]) -> list[Triple]:
    """Convert a graph to OWL 2 DL.

    Args:
        triples: The ontology and the asserted facts.

    Returns:
        The graph with every property and class declared, all individuals distinct, and no imports or annotations.
    """
    schema, facts = split_schema(triples)
    annotation_nodes = {
        subject for subject, predicate, value in schema if predicate == RDF.type and value in _ANNOTATION_TYPES
    }
    skolemized_facts = [
        (_skolemize_node(subject), predicate, _skolemize_node(value))
        for subject, predicate, value in facts
        if DATA_STRUCTURES.isdisjoint((predicate, value))
    ]
    selected = [
        triple
        for triple in schema + skolemized_facts
        if triple[0] not in annotation_nodes and not any(map(_is_excluded_term, triple))
    ]
    parser = ExpressionParser(schema)
    dl_triples = [
        *selected,
        *_declare_properties(parser, schema + facts),
        *_declare_classes(parser, selected),
        *_assert_unique_names(parser, selected),
    ]
    for datatype in (XSD.double, XSD.float):
        dl_triples = _replace_float_datatype(dl_triples, datatype)
    return [_convert_triple(*triple) for triple in dl_triples]


def _is_excluded_term(node: Node) -> bool:
    return node in _EXCLUDED_TERMS or node.startswith(SWRL)


def _replace_float_datatype(triples: list[Triple], datatype: Node) -> list[Triple]:
    """Replace references to `datatype` with the equivalent `_FLOAT_RANGE`, and append its definition."""
    definition = parse_turtle(_FLOAT_RANGE.format(datatype), __name__)
    range_node = next(subject for subject, predicate, _ in definition if predicate == OWL.unionOf)
    replaced = [
        (subject, predicate, range_node if value == datatype and predicate != OWL.onDatatype else value)
        for subject, predicate, value in triples
    ]
    return replaced + definition


def _convert_triple(subject: Node, predicate: Node, value: Node) -> Triple:
    if predicate == OWL.differentFrom and subject == value:  # HermiT's parser would read a set of one.
        return subject, RDF.type, OWL.Nothing
    return subject, predicate, _convert_node(value)


def _skolemize_node(node: Node) -> Node:
    return f"<{BASE}audit:{node[2:]}>" if is_blank(node) else node


def _is_unreserved(node: Node) -> bool:
    return node.startswith("<") and not node.startswith(RESERVED_PREFIXES)


def _convert_node(node: Node) -> Node:
    """Return `node`, or a substitute if HermiT would reject or misinterpret it."""
    if not is_literal(node):
        return _SUBSTITUTES.get(node, node)
    text, language, datatype = split_literal(node)
    if datatype == XSD.date:
        text = f"{text[:10]}T00:00:00{text[10:] or 'Z'}"
        datatype = XSD.dateTime
    elif datatype == XSD.dateTime:
        text = re.sub(r"(?<=\.\d{3})\d+", "", text)
    elif datatype == XSD.decimal and "." not in text:
        datatype = XSD.integer
    literal = make_literal(text.translate(_TO_PRIVATE_USE))
    if language:
        return f"{literal}@{language}"
    return f"{literal}^^{datatype}" if datatype else literal


def _is_data_range(parser: ExpressionParser, node: Node) -> bool:
    try:
        return is_data_range(parser.parse_expression(node))
    except UnsupportedError:
        return False


def _declare_properties(parser: ExpressionParser, triples: list[Triple]) -> Iterator[Triple]:
    """Declare each property as an object or data property. An undeclared one gets the type of related properties."""
    property_graph = nx.Graph()
    data_properties = set()
    declared = {}
    for subject, predicate, value in triples:
        if _is_unreserved(predicate):
            property_graph.add_node(predicate)
            if is_literal(value):
                data_properties.add(predicate)
        elif predicate in _PROPERTY_LINKS and not value.startswith(RESERVED_PREFIXES):
            property_graph.add_edge(subject, value)
        elif predicate in (OWL.onProperty, OWL.assertionProperty):
            property_graph.add_node(value)
            has_literal_value = any(map(is_literal, parser.get_values(subject, OWL.hasValue, OWL.targetValue)))
            fillers = parser.get_values(subject, *_FILLER_PREDICATES)
            if has_literal_value or any(_is_data_range(parser, filler) for filler in fillers):
                data_properties.add(value)
        elif predicate in (RDFS.domain, RDFS.range) or (predicate == RDF.type and value in CHARACTERISTICS):
            property_graph.add_node(subject)
            if predicate == RDFS.range and _is_data_range(parser, value):
                data_properties.add(subject)
        elif predicate == RDF.type and value in (OWL.ObjectProperty, OWL.DatatypeProperty):
            property_graph.add_node(subject)
            declared[subject] = value
        elif predicate in (OWL.propertyChainAxiom, OWL.hasKey):
            property_graph.add_nodes_from(_get_list_items(parser, value))
            if predicate == OWL.propertyChainAxiom:
                property_graph.add_node(subject)
        elif value == OWL.AllDisjointProperties:
            nx.add_star(property_graph, [subject, *_get_list_items(parser, *parser.get_values(subject, OWL.members))])
    for component in nx.connected_components(property_graph):
        declared_types = [declared[name] for name in component if name in declared]
        inferred_type = OWL.ObjectProperty if data_properties.isdisjoint(component) else OWL.DatatypeProperty
        default_type = min(declared_types, default=inferred_type)
        for name in filter(_is_unreserved, sorted(component)):
            yield name, RDF.type, declared.get(name, default_type)


def _get_list_items(parser: ExpressionParser, *list_nodes: Node) -> list[Node]:
    try:
        return [item for cell in list_nodes for item in parser.parse_list(cell)]
    except UnsupportedError:
        return []


def _declare_classes(parser: ExpressionParser, triples: list[Triple]) -> Iterator[Triple]:
    """Declare each class, and mark each class expression and data range as one."""
    class_nodes: dict[Node, None] = {}
    for subject, predicate, value in triples:
        if predicate in _CLASS_LINKS or predicate == OWL.complementOf:
            class_nodes.update({subject: None, value: None})
        elif predicate in _FILLER_PREDICATES or predicate in (RDF.type, RDFS.domain, RDFS.range):
            class_nodes[value] = None
        elif predicate in (OWL.unionOf, OWL.intersectionOf, OWL.disjointUnionOf):
            class_nodes.update(dict.fromkeys([subject, *_get_list_items(parser, value)]))
        if value == OWL.AllDisjointClasses:
            class_nodes.update(dict.fromkeys(_get_list_items(parser, *parser.get_values(subject, OWL.members))))
    for node in class_nodes:
        if _is_unreserved(node) or is_blank(node):
            kind = OWL.Restriction if parser.get_values(node, OWL.onProperty) else OWL.Class
            yield node, RDF.type, RDFS.Datatype if _is_data_range(parser, node) else kind


def _assert_unique_names(parser: ExpressionParser, triples: list[Triple]) -> Iterator[Triple]:
    """Assign each individual a distinct value of a functional property. owl:AllDifferent has quadratic cost."""
    individuals: set[Node] = set()
    for subject, predicate, value in triples:
        if _is_unreserved(predicate):
            individuals.update((subject, value))
        elif predicate == RDF.type and not value.startswith(RESERVED_PREFIXES):
            individuals.add(subject)
        elif predicate in _INDIVIDUAL_PREDICATES:
            individuals.add(value)
        elif predicate == OWL.oneOf:
            individuals.update(_get_list_items(parser, value))
    yield _SERIAL_PROPERTY, RDF.type, OWL.DatatypeProperty
    yield _SERIAL_PROPERTY, RDF.type, OWL.FunctionalProperty
    for serial_number, individual in enumerate(sorted(filter(_is_unreserved, individuals))):
        yield individual, _SERIAL_PROPERTY, make_literal(serial_number)
