"""The canonical form of literals, which is the form that Oxigraph returns from a store."""

import json
from collections.abc import Iterable
from math import inf

import pyoxigraph as ox

from ontolore.errors import InputError
from ontolore.ontology.names import XSD, Node, format_node

INTEGER_BOUNDS: dict[Node, tuple[float, float]] = {
    XSD.integer: (-inf, inf),
    XSD.nonNegativeInteger: (0, inf),
    XSD.positiveInteger: (1, inf),
    XSD.nonPositiveInteger: (-inf, 0),
    XSD.negativeInteger: (-inf, -1),
    XSD.long: (-(2**63), 2**63 - 1),
    XSD.int: (-(2**31), 2**31 - 1),
    XSD.short: (-(2**15), 2**15 - 1),
    XSD.byte: (-(2**7), 2**7 - 1),
    XSD.unsignedLong: (0, 2**64 - 1),
    XSD.unsignedInt: (0, 2**32 - 1),
    XSD.unsignedShort: (0, 2**16 - 1),
    XSD.unsignedByte: (0, 2**8 - 1),
}


def canonicalize_literals(nodes: Iterable[Node], source_name: str) -> dict[Node, Node]:
    """Map each typed literal to its canonical form.

    Args:
        nodes: Nodes of any kind. Those that are not typed literals are skipped.
        source_name: The name with which error messages start.

    Raises:
        InputError: If an integer is outside the range of its datatype.

    >>> format_node(*canonicalize_literals([f'"007"^^{XSD.byte}'], "ages.ttl").values())
    '7'
    """
    literals = [node for node in nodes if node[0] == '"' and node[-1] == ">"]
    # A round trip through a store, in which the subject of each literal is its index.
    document = "".join(f"<x:{index}> <x:> {literal} .\n" for index, literal in enumerate(literals))
    store = ox.Store()
    store.load(document, ox.RdfFormat.N_TRIPLES)
    canonical_forms = {}
    for quad in store:
        literal = literals[int(str(quad.subject)[3:-1])]
        canonical_forms[literal] = str(quad.object)
        _validate_integer_range(literal, canonical_forms[literal], source_name)
    return canonical_forms


def _validate_integer_range(literal: Node, canonical_form: Node, source_name: str) -> None:
    """The store converts every integer datatype to xsd:integer, so no later check could detect this error."""
    datatype = literal.rpartition("^^")[2]
    if datatype != XSD.integer and canonical_form.endswith(XSD.integer):
        minimum, maximum = INTEGER_BOUNDS[datatype]
        if not minimum <= int(canonical_form.split('"')[1]) <= maximum:
            raise InputError(
                f"{source_name}: {format_node(literal)} is outside its datatype. Correct it, or use xsd:integer."
            )


def split_literal(literal: Node) -> tuple[str, str, Node]:
    """Return the unescaped text, the language and the datatype of `literal`. Each of the last two may be empty.

    >>> split_literal('"très"@fr')
    ('très', 'fr', '')
    """
    text, _, suffix = literal[1:].rpartition('"')
    if "\\" in text:
        text = json.loads(f'"{text}"', strict=False)
    if suffix.startswith("@"):
        return text, suffix[1:], ""
    return text, "", suffix[2:]
