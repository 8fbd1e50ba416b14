"""The terms of RDF, RDFS and OWL, grouped by role."""

from ontolore.errors import format_suggestion
from ontolore.kb.rdf.literals import INTEGER_BOUNDS
from ontolore.ontology.names import PREFIXES, Node, format_node

SWRL = "<http://www.w3.org/2003/11/swrl#"
RESERVED_PREFIXES = (*(f"<{PREFIXES[prefix]}" for prefix in ("rdf", "rdfs", "owl", "xsd")), SWRL)


def expand_terms(prefix: str, names: str) -> frozenset[Node]:
    """Return the IRIs of the whitespace-separated local `names` in the namespace of `prefix`."""
    return frozenset(f"<{PREFIXES[prefix]}{name}>" for name in names.split())


ANNOTATIONS = (
    expand_terms("rdfs", "label comment seeAlso isDefinedBy")
    | expand_terms("owl", "versionInfo versionIRI priorVersion backwardCompatibleWith incompatibleWith deprecated")
    | expand_terms("rdf", "value")
)
# Axioms whose subject is a class or a property.
DEFINITIONS = expand_terms("rdfs", "subClassOf subPropertyOf domain range") | expand_terms(
    "owl",
    "equivalentClass disjointWith disjointUnionOf hasKey "
    "equivalentProperty inverseOf propertyChainAxiom propertyDisjointWith",
)
# Each makes its subject a class expression or a data range.
CONSTRUCTORS = expand_terms(
    "owl", "intersectionOf unionOf complementOf oneOf onProperty onDatatype datatypeComplementOf"
)
FACETS = expand_terms(
    "xsd", "minInclusive maxInclusive minExclusive maxExclusive length minLength maxLength pattern"
) | expand_terms("rdf", "langRange")
RESTRICTIONS = expand_terms(
    "owl",
    "hasValue hasSelf someValuesFrom allValuesFrom cardinality minCardinality maxCardinality "
    "qualifiedCardinality minQualifiedCardinality maxQualifiedCardinality",
)
# Parts of an axiom that takes several triples.
AXIOM_PARTS = (
    FACETS
    | RESTRICTIONS
    | expand_terms(
        "owl",
        "onClass onDataRange withRestrictions members distinctMembers sourceIndividual assertionProperty "
        "targetIndividual targetValue annotatedSource annotatedProperty annotatedTarget",
    )
)
# Facts may use these too.
DATA_STRUCTURES = expand_terms(
    "rdf", "first rest nil List Bag Seq Alt Statement subject predicate object"
) | expand_terms("rdfs", "member")

CHARACTERISTICS = expand_terms(
    "owl",
    "FunctionalProperty InverseFunctionalProperty SymmetricProperty AsymmetricProperty TransitiveProperty "
    "ReflexiveProperty IrreflexiveProperty",
)
DECLARATIONS = (
    expand_terms("owl", "Ontology Class ObjectProperty DatatypeProperty AnnotationProperty OntologyProperty DataRange")
    | expand_terms("owl", "DeprecatedClass DeprecatedProperty")
    | expand_terms("rdfs", "Class Datatype")
    | expand_terms("rdf", "Property")
)
AXIOM_TYPES = expand_terms(
    "owl",
    "Restriction AllDisjointClasses AllDisjointProperties AllDifferent NegativePropertyAssertion Axiom Annotation",
)
INDIVIDUAL_TYPES = expand_terms("owl", "NamedIndividual Thing Nothing") | expand_terms("rdfs", "Resource")

DATATYPES = (
    frozenset(INTEGER_BOUNDS)
    | expand_terms("xsd", "decimal double float boolean string normalizedString token language Name NCName NMTOKEN")
    | expand_terms("xsd", "date time dateTime dateTimeStamp gYear gYearMonth gMonth gMonthDay gDay")
    | expand_terms("xsd", "duration dayTimeDuration yearMonthDuration anyURI hexBinary base64Binary")
    | expand_terms("rdf", "PlainLiteral langString XMLLiteral HTML JSON")
    | expand_terms("rdfs", "Literal")
    | expand_terms("owl", "real rational")
)

KNOWN_TERMS = frozenset().union(
    *(ANNOTATIONS, DEFINITIONS, CONSTRUCTORS, AXIOM_PARTS, DATA_STRUCTURES, CHARACTERISTICS, DECLARATIONS),
    *(AXIOM_TYPES, INDIVIDUAL_TYPES, DATATYPES),
    expand_terms("rdf", "type"),
    expand_terms("owl", "imports sameAs differentFrom"),
    expand_terms("owl", "topObjectProperty topDataProperty bottomObjectProperty bottomDataProperty"),
)


def is_blank(node: Node) -> bool:
    """Return True if `node` is a blank node."""
    return node.startswith("_:")


def is_literal(node: Node) -> bool:
    """Return True if `node` is a literal."""
    return node.startswith('"')


def describe_unsupported_term(node: Node) -> str:
    """Return the reason for rejecting `node`, a reserved IRI that is unknown or is unsupported in its position.

    >>> describe_unsupported_term("<http://www.w3.org/2002/07/owl#subClassOf>")
    'owl:subClassOf is an unknown term. Did you mean rdfs:subClassOf?'
    """
    if node in KNOWN_TERMS:
        return f"{format_node(node)} is not supported here"
    name = format_node(node)
    known = sorted(map(format_node, KNOWN_TERMS))
    in_other_vocabulary = [term for term in known if term.partition(":")[2] == name.partition(":")[2]]
    return f"{name} is an unknown term.{format_suggestion(name, in_other_vocabulary or known)}"
