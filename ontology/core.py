"""The core ontology, which ships with Ontolore as Turtle files."""

from functools import cache
from importlib.resources import files

from ontolore.ontology.names import LORE, PREFIXES, RDF, RDFS, Node, Triple

_MAIN_FILE_NAME = "ontolore.ttl"


@cache
def read_core_turtle() -> str:
    """Return the core ontology's files as one Turtle document, with the main file first."""
    turtle_files = [file for file in files("ontolore.ontology").iterdir() if file.name.endswith(".ttl")]
    turtle_files.sort(key=lambda file: (file.name != _MAIN_FILE_NAME, file.name))
    return "\n".join(file.read_text("utf-8") for file in turtle_files)


@cache
def get_core_triples() -> frozenset[Triple]:
    """Return the core ontology's triples that have no blank node."""
    import pyoxigraph as ox

    quads = ox.parse(read_core_turtle(), ox.RdfFormat.TURTLE)
    triples = ((str(quad.subject), str(quad.predicate), str(quad.object)) for quad in quads)
    return frozenset(triple for triple in triples if not any(node.startswith("_:") for node in triple))


@cache
def get_core_names(prefix: str = "lore") -> frozenset[Node]:
    """Return every IRI that the core ontology declares in the namespace of `prefix`, a key of `PREFIXES`."""
    declared = [subject for subject, predicate, _ in get_core_triples() if predicate == RDF.type]
    return frozenset(node for node in (*declared, LORE.inferred) if node.startswith(PREFIXES[prefix], 1))


def get_class_properties(class_node: Node) -> frozenset[Node]:
    """Return the core ontology's properties whose `rdfs:domain` is `class_node`."""
    return frozenset(
        subject for subject, predicate, value in get_core_triples() if predicate == RDFS.domain and value == class_node
    )
