"""The ontology as owlready2 classes, with a knowledge base's individuals."""

import io
from collections.abc import Iterator
from typing import Any

import owlready2

from ontolore.interfaces.adapters.common import KnowledgeBaseLike, open_store
from ontolore.kb.documents import DocumentKind
from ontolore.kb.rdf.io import write_rdf
from ontolore.ontology.core import get_core_triples
from ontolore.ontology.names import LORE, OWL, PREFIXES, RDF, Triple, make_literal, parse_iri

_OWLREADY_PREFIX = "<http://www.lesfleursdunormal.fr/static/_downloads/owlready_ontology.owl#"
_PYTHON_NAME = f"{_OWLREADY_PREFIX}python_name>"
# owlready2 reserves the attributes `name` and `label`.
_RENAMED_PROPERTIES = {LORE.name: "lore_name", LORE.label: "lore_label"}
_CORE_ONTOLOGY = f"<{PREFIXES['lore'].removesuffix('#')}>"
_TERM_DOCUMENT_KINDS = (DocumentKind.POLARITIES, DocumentKind.TERM)
_TERM_NODE_PREFIXES = tuple(f"<{PREFIXES[prefix]}" for prefix in ("term", "polarity", "vote"))


def owl_ontology(kb: KnowledgeBaseLike | None = None, *, terms: bool = True) -> Any:
    """Load the ontology, and optionally a knowledge base's graph, into owlready2.

    Args:
        kb: A `Lore` or its directory, whose asserted and inferred facts are included. None loads only the vocabulary.
        terms: Whether to include terms, polarities and votes.

    Returns:
        An `owlready2.Ontology` in a new `World`. It is a copy: changing it changes no knowledge base.

    Raises:
        StoreError: If `kb` is a directory that contains no knowledge base.

    >>> lore = owl_ontology()
    >>> issubclass(lore.Student, lore.Model), lore.mayUse.range == [lore.Task]
    (True, True)
    """
    triples = [triple for triple in _read_triples(kb, include_terms=terms) if not _is_owlready_directive(triple)]
    document = io.BytesIO()
    write_rdf([*triples, *_declare_python_names(triples)], document, "ntriples")
    document.seek(0)
    ontology = owlready2.World().get_ontology(PREFIXES["lore"]).load(fileobj=document, format="ntriples")
    _register_properties(ontology)
    return ontology


def _read_triples(kb: KnowledgeBaseLike | None, *, include_terms: bool) -> set[Triple]:
    if kb is None:
        return set(get_core_triples())
    kinds = [kind for kind in DocumentKind if include_terms or kind not in _TERM_DOCUMENT_KINDS]
    with open_store(kb) as store:
        triples = store.documents.get_all_triples(*kinds)
    if include_terms:
        return triples
    return {triple for triple in triples if not triple[0].startswith(_TERM_NODE_PREFIXES)}


def _is_owlready_directive(triple: Triple) -> bool:
    """Return True if `triple` would make owlready2 fetch an ontology, import a module, or rename this ontology."""
    subject, predicate, value = triple
    declares_other_ontology = (predicate, value) == (RDF.type, OWL.Ontology) and subject != _CORE_ONTOLOGY
    return declares_other_ontology or predicate == OWL.imports or predicate.startswith(_OWLREADY_PREFIX)


def _declare_python_names(triples: list[Triple]) -> Iterator[Triple]:
    """Yield the triples that rename reserved attributes, and expose each tag as the attribute `tag_KEY`."""
    for predicate, name in _RENAMED_PROPERTIES.items():
        yield predicate, _PYTHON_NAME, make_literal(name)
    for predicate in {predicate for _, predicate, _ in triples}:
        for key in parse_iri("tag", predicate):
            yield predicate, RDF.type, OWL.DatatypeProperty
            yield predicate, RDF.type, OWL.FunctionalProperty
            yield predicate, _PYTHON_NAME, make_literal(f"tag_{key}")


def _register_properties(ontology: Any) -> None:
    """Restore owlready2's attribute table: renaming a property unregisters any other of its old name.

    The core properties are registered last, so they take precedence over a user's property with the same name.
    """
    properties = sorted(ontology.properties(), key=lambda owl_property: owl_property.iri.startswith(PREFIXES["lore"]))
    for owl_property in (owlready2.label, owlready2.comment, *properties):
        ontology.world._props[owl_property.python_name] = owl_property
