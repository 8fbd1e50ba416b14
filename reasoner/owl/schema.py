"""Separates a graph's schema (TBox) from its facts (ABox)."""

from collections import defaultdict
from collections.abc import Iterable

from ontolore.ontology.names import BASE, OWL, PREFIXES, RDF, SKOS, Node, Triple
from ontolore.reasoner.owl.vocabulary import (
    ANNOTATIONS,
    CHARACTERISTICS,
    CONSTRUCTORS,
    DATA_STRUCTURES,
    DECLARATIONS,
    DEFINITIONS,
    INDIVIDUAL_TYPES,
    RESERVED_PREFIXES,
    is_blank,
)

_DEFINED_TYPES = DECLARATIONS | CHARACTERISTICS | {SKOS.Concept, SKOS.ConceptScheme}
_DEFINING_PREDICATES = DEFINITIONS | CONSTRUCTORS
_FACT_TERMS = ANNOTATIONS | DATA_STRUCTURES | INDIVIDUAL_TYPES
_CORE_PREFIX = f"<{PREFIXES['lore']}"
_CONTAINER_MEMBER_PREFIX = f"<{PREFIXES['rdf']}_"
# Tasks, labels, terms and other records are individuals, regardless of the statements about them.
_RECORD_PREFIXES = tuple(
    f"<{namespace}" for namespace in PREFIXES.values() if namespace.startswith(BASE) and namespace.endswith(":")
)


def split_schema(triples: Iterable[Triple]) -> tuple[list[Triple], list[Triple]]:
    """Partition triples into schema and facts.

    The schema is every axiom, and every statement about a class, property, ontology or SKOS concept. Statements about
    individuals that need OWL's vocabulary, such as negative assertions, count as axioms. The schema therefore compiles
    to the same rules as the whole graph.

    Args:
        triples: The graph.

    Returns:
        The schema and the facts, each in input order.

    >>> split_schema([("<x:Toy>", RDF.type, OWL.Class), ("<x:kite>", RDF.type, "<x:Toy>")])[1][0][0]
    '<x:kite>'
    """
    triples = list(triples)
    defined = {
        subject
        for subject, predicate, value in triples
        if (value in _DEFINED_TYPES if predicate == RDF.type else predicate in _DEFINING_PREDICATES)
        and not subject.startswith(_RECORD_PREFIXES)
    }
    schema = {triple for triple in triples if triple[0] in defined or _is_axiom(triple)}
    _add_blank_nodes(schema, triples)
    # Ontology editors declare each individual that an axiom references.
    schema |= {(value, RDF.type, OWL.NamedIndividual) for _, _, value in schema}
    return [triple for triple in triples if triple in schema], [triple for triple in triples if triple not in schema]


def _is_axiom(triple: Triple) -> bool:
    subject, predicate, value = triple
    if predicate == RDF.type and is_blank(value):
        return True
    term = value if predicate == RDF.type else predicate
    if not term.startswith(RESERVED_PREFIXES) or term.startswith(_CONTAINER_MEMBER_PREFIX):
        return False
    return term not in _FACT_TERMS or subject.startswith(_CORE_PREFIX)


def _add_blank_nodes(schema: set[Triple], triples: list[Triple]) -> None:
    """Add to `schema` every triple that is connected to it through blank nodes."""
    triples_by_blank_node: dict[Node, list[Triple]] = defaultdict(list)
    for triple in triples:
        for node in triple[::2]:
            if is_blank(node):
                triples_by_blank_node[node].append(triple)
    pending = list(schema)
    while pending:
        subject, _, value = pending.pop()
        connected = triples_by_blank_node.pop(subject, []) + triples_by_blank_node.pop(value, [])
        schema.update(connected)
        pending += connected
