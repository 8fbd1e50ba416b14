"""Reads and writes RDF files: Turtle, N-Triples, JSON-LD and RDF/XML. Nothing here accesses the network."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BytesIO, TextIOWrapper
from itertools import islice
from pathlib import Path
from sys import intern
from typing import BinaryIO

import pyoxigraph as ox

from ontolore import limits
from ontolore.errors import InputError
from ontolore.kb.rdf.blank_nodes import canonicalize_blank_nodes
from ontolore.kb.rdf.jsonld import serialize_jsonld, validate_jsonld
from ontolore.kb.rdf.literals import canonicalize_literals
from ontolore.kb.rdf.ntriples import serialize_ntriples
from ontolore.kb.rdf.rdfxml import expand_xml_entities, serialize_rdfxml
from ontolore.kb.rdf.turtle import serialize_turtle
from ontolore.ontology.names import PREFIXES, Node, Triple

FORMATS = {
    ".ttl": "turtle",
    ".nt": "ntriples",
    ".jsonld": "jsonld",
    ".json": "jsonld",
    ".rdf": "rdfxml",
    ".owl": "rdfxml",
    ".xml": "rdfxml",
}
_SERIALIZERS: dict[str, Callable[[list[Triple]], bytes]] = {
    "turtle": lambda triples: "".join(serialize_turtle(triples)).encode(),
    "ntriples": serialize_ntriples,
    "jsonld": lambda triples: "".join(serialize_jsonld(triples)).encode(),
    "rdfxml": lambda triples: "".join(serialize_rdfxml(triples)).encode(),
}

_MEBIBYTE = 2**20
# It has no line break, so that errors keep their line numbers.
_PREFIX_DECLARATIONS = "".join(f"@prefix {prefix}: <{namespace}> . " for prefix, namespace in PREFIXES.items())
_XML_START = re.compile(r"\s*<([?!]|[\w:.-]+\s)")
_NON_RDF_OWL_SYNTAX = re.compile(r"^[ \t]*(Prefix|Ontology)(\s*\(|: )", re.MULTILINE)
_TURTLE_TOKEN = re.compile(
    r'''\\.|\#.*|<<|<[^<>\s]*>|"""(?:[^"\\]|\\[\s\S]|"(?!""))*+"""|"(?:[^"\\\n]|\\.)*+"'''
    r"""|'''(?:[^'\\]|\\[\s\S]|'(?!''))*+'''|'(?:[^'\\\n]|\\.)*+'"""
)
_COMMENT_LINE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
# A prefix and its namespace, as Turtle, JSON-LD or XML declares them.
_PREFIX_DECLARATION = re.compile(r"""(?<![\w.-])([\w.-]*)(?:: *<|" *: *"|=["'])([^\s<>"']+[#/:])[>"']""")
_RDF_STAR_MESSAGE = "statements about statements (RDF-star) are not supported. Represent the statement as a node."


def get_rdf_format(path: str | Path) -> str:
    """Return the value of `FORMATS` for the extension of `path`.

    Raises:
        InputError: If the extension is unknown.

    >>> get_rdf_format("sectors.TTL")
    'turtle'
    """
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise InputError(
            f"{path}: cannot tell the RDF format. End the file's name with one of {', '.join(FORMATS)}."
            " Only export and import also take a whole knowledge base, as a .zip file."
        )
    return FORMATS[suffix]


def read_rdf(path: str | Path) -> list[Triple]:
    """Read an RDF file.

    Args:
        path: The file. Its extension determines the format, but a file with an XML extension may hold Turtle.

    Returns:
        Its distinct triples. The same statements produce the same triples in any file and format.

    Raises:
        InputError: If the file is unreadable or invalid, or exceeds a limit.
    """
    source_name = str(path)
    rdf_format = get_rdf_format(path)
    data = _read_bytes(Path(path))
    if rdf_format == "rdfxml" and _XML_START.match(_decode_text(data, source_name, errors="replace")):
        # An editor that saves as UTF-16 does not update the declared encoding.
        document = data if json.detect_encoding(data) == "utf-8" else _decode_text(data, source_name)
        return _parse_document(expand_xml_entities(document, source_name), ox.RdfFormat.RDF_XML, source_name)
    text = _decode_text(data, source_name)
    if rdf_format == "jsonld":
        validate_jsonld(text, source_name)
        return _parse_document(text, ox.RdfFormat.JSON_LD, source_name)
    if rdf_format == "rdfxml" and _NON_RDF_OWL_SYNTAX.search(text):
        raise InputError(f"{source_name}: this OWL syntax is not RDF. Save the ontology as RDF/XML or Turtle.")
    return parse_turtle(text, source_name)


def parse_turtle(text: str, source_name: str) -> list[Triple]:
    """Parse Turtle.

    Args:
        text: The document. The prefixes of `PREFIXES` need no declaration.
        source_name: The name with which error messages start.

    Returns:
        Its distinct triples, with canonical literals and blank nodes.

    Raises:
        InputError: If the document is invalid, uses RDF-star or exceeds a limit.

    >>> parse_turtle('task:Baby tag:sector "toys" .', "example")
    [('<urn:ontolore:task:Baby>', '<urn:ontolore:tag#sector>', '"toys"')]
    """
    if "<<" in text:  # rejected before parsing, since deeply nested triple terms would overflow the parser's stack
        for token in _TURTLE_TOKEN.finditer(text):
            if token[0] == "<<":
                raise InputError(f"{source_name}, line {_get_line_number(text, token.start())}: {_RDF_STAR_MESSAGE}")
    return _parse_document(_PREFIX_DECLARATIONS + text, ox.RdfFormat.TURTLE, source_name)


def find_iri_line(path: str | Path, node: Node) -> int | None:
    """Locate an IRI in an RDF file by a text search, for error messages.

    Args:
        path: The file, in any of `FORMATS`.
        node: The IRI.

    Returns:
        The number of the first line that has the full or prefixed IRI or, failing that, its local name. Else None.
    """
    text = _decode_text(_read_bytes(Path(path)), str(path), errors="replace")
    text = _COMMENT_LINE.sub("", text).replace("\\", "")
    iri = node.strip("<>")
    prefixed_names = [
        f"{prefix}:{iri.removeprefix(namespace)}"
        for prefix, namespace in (*_PREFIX_DECLARATION.findall(text), *PREFIXES.items())
        if iri.startswith(namespace)
    ]
    local_name = re.split("[#/:]", iri)[-1]
    for names in ([iri, *prefixed_names], [local_name]):
        match = re.search(rf"(?<![\w-])({'|'.join(map(re.escape, names))})(?![\w%:-]|\.\w)", text)
        if match and match[0]:
            return _get_line_number(text, match.start())
    return None


def write_rdf(triples: Iterable[Triple], output: BinaryIO, rdf_format: str) -> None:
    """Write triples, sorted and without duplicates.

    Args:
        triples: The triples.
        output: The stream for the UTF-8 document.
        rdf_format: One of the values of `FORMATS`.

    Raises:
        InputError: If the format is unknown, or cannot represent a triple. Nothing is written then.
    """
    if rdf_format not in _SERIALIZERS:
        raise InputError(f"Unknown RDF format {rdf_format}. Use one of {', '.join(_SERIALIZERS)}.")
    output.write(_SERIALIZERS[rdf_format](sorted(set(triples))))


def _read_bytes(path: Path) -> bytes:
    max_mebibytes = limits.MAX_IMPORT_BYTES // _MEBIBYTE
    try:
        if path.stat().st_size <= limits.MAX_IMPORT_BYTES:
            with path.open("rb") as file:
                chunks = iter(partial(file.read, _MEBIBYTE), b"")
                data = b"".join(islice(chunks, max_mebibytes + 1))  # bounded, as a pipe reports no size
            if len(data) <= limits.MAX_IMPORT_BYTES:
                return data
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    raise InputError(f"{path}: the file is over {max_mebibytes} MiB. Split it.")


def _decode_text(data: bytes, source_name: str, errors: str = "strict") -> str:
    try:
        return TextIOWrapper(BytesIO(data), json.detect_encoding(data), errors).read()
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{source_name}, line {line_number}: this is not Unicode text. Save the file as UTF-8."
        ) from None


def _get_line_number(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _parse_document(text: str, syntax: ox.RdfFormat, source_name: str) -> list[Triple]:
    """Return a document's triples, including those of named graphs, with canonical literals and blank nodes."""
    # A strict JSON-LD parser silently drops each key or id that is not an IRI. A lenient one lets us report it.
    is_lenient = syntax == ox.RdfFormat.JSON_LD
    max_length = max(limits.MAX_TRIPLES_LENGTH, limits.MAX_PREFIX_EXPANSION * len(text))
    try:
        quads = ox.parse(text.encode(errors="surrogatepass"), syntax, lenient=is_lenient)
        triples = list(_convert_quads(quads, max_length, source_name))
    except MemoryError as error:
        if "buffer" not in str(error):  # Oxigraph has no other type for its own limit
            raise
        raise InputError(
            f"{source_name}: a literal, name or comment is over {limits.MAX_NODE_BYTES // _MEBIBYTE} MiB. Shorten it."
        ) from None
    except SyntaxError as error:
        raise _build_syntax_error(error, syntax, source_name) from None

    nodes = dict.fromkeys(node for triple in triples for node in triple)
    for node in nodes:
        if is_lenient:
            if node[0] != "_":
                _validate_node(node, source_name)
        elif node[0] != '"' and " " in node:  # a triple term
            raise InputError(f"{source_name}: {_RDF_STAR_MESSAGE}")
    canonical_literals = canonicalize_literals(nodes, source_name)
    triples = [(subject, predicate, canonical_literals.get(value, value)) for subject, predicate, value in triples]
    return canonicalize_blank_nodes(triples, source_name)


def _build_syntax_error(error: SyntaxError, syntax: ox.RdfFormat, source_name: str) -> InputError:
    location = f"{source_name}, line {error.lineno}" if error.lineno else source_name
    reason = re.sub(r"^Parser error [^:]*: ", "", error.msg).rstrip(".")
    advice = " Write the IRI in full, or declare a base." if "No scheme" in reason else ""
    return InputError(f"{location}: not valid {syntax.name}: {reason}.{advice}")


def _convert_quads(quads: Iterable[ox.Quad], max_length: int, source_name: str) -> Iterator[Triple]:
    """Yield each quad as a triple of interned nodes, up to a total of `max_length` characters."""
    total_length = 0
    for triple_number, quad in enumerate(quads, 1):
        subject = str(quad.subject)
        predicate = str(quad.predicate)
        value = str(quad.object)
        total_length += len(subject) + len(predicate) + len(value)
        if total_length > max_length:
            raise InputError(
                f"{source_name}, triple {triple_number:,}: with prefixes expanded, the triples exceed"
                f" {limits.MAX_TRIPLES_LENGTH:,} characters and {limits.MAX_PREFIX_EXPANSION} times the file's length."
                " Shorten its prefixes and names."
            )
        yield intern(subject), intern(predicate), intern(value)


def _validate_node(node: Node, source_name: str) -> None:
    try:
        list(ox.parse(f"<x:> <x:> {node} .", ox.RdfFormat.N_TRIPLES))
    except SyntaxError:
        raise InputError(
            f"{source_name}: {node} is not a valid IRI or literal. Correct it, or define it in @context."
        ) from None
