"""Parses and serializes N-Triples."""

from collections.abc import Iterable, Iterator

import pyoxigraph as ox

from ontolore.ontology.names import Triple


def parse_quads(ntriples: bytes, graph: ox.NamedNode | None = None) -> Iterator[ox.Quad]:
    """Parse trusted N-Triples, and keep the labels of their blank nodes.

    Args:
        ntriples: The output of `serialize_ntriples`. IRIs are not validated.
        graph: The graph of the quads. Default: the default graph.
    """
    quads = ox.parse(ntriples, ox.RdfFormat.N_TRIPLES, lenient=True)
    return quads if graph is None else (ox.Quad(*quad.triple, graph) for quad in quads)  # type: ignore[call-arg]


def serialize_ntriples(triples: Iterable[Triple]) -> bytes:
    """Return `triples` as N-Triples in UTF-8."""
    return "".join(f"{subject} {predicate} {value} .\n" for subject, predicate, value in triples).encode()
