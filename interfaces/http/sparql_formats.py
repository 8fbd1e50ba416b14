"""Content negotiation and serialization of SPARQL query results."""

import io
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import pyoxigraph as ox
from pydantic_core import to_json

from ontolore.csv_writer import format_csv
from ontolore.errors import InputError
from ontolore.interfaces.http.security import HttpError
from ontolore.kb.rdf.io import write_rdf
from ontolore.kb.sparql.results import QueryResult, parse_node

_INVALID_XML_CHARACTERS = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")
_QUALITY_PATTERN = re.compile(r";\s*q=([01]?\.\d+|[01])")


class _AcceptEntry(NamedTuple):
    quality: float
    position: int


def serialize_result(result: QueryResult, accept: str) -> tuple[bytes, str]:
    """Serialize a query result in the client's most preferred format that can represent it.

    Args:
        result: The query result.
        accept: The value of the Accept header.

    Returns:
        The content and its media type.

    Raises:
        HttpError: 406 if no acceptable format can represent `result`.
    """
    serializers = GRAPH_FORMATS if result.form == "construct" else TABLE_FORMATS
    message = f"The result of this query form is available as {', '.join(serializers)}. Accept one of them."
    for media_type in rank_media_types(accept, serializers):
        try:
            return serializers[media_type](result), media_type
        except InputError as error:
            message = str(error)
    raise HttpError(406, message)


def rank_media_types(accept: str, available_types: Iterable[str]) -> list[str]:
    """Order media types by the client's preference.

    Args:
        accept: The value of the Accept header. An empty value accepts everything.
        available_types: The media types that the server can produce, in its own order of preference.

    Returns:
        The acceptable types, ordered by quality, then by the specificity of the matching range, then by that range's
        position in the header.

    >>> rank_media_types("text/*;q=0.5, text/csv;q=0, a/b", ["text/csv", "text/turtle", "a/b", "a/c"])
    ['a/b', 'text/turtle']
    """
    entries = _parse_accept_header(accept)
    sort_keys = {}
    for media_type in available_types:
        main_type = media_type.partition("/")[0]
        for wildcard_count, media_range in enumerate((media_type, f"{main_type}/*", "*/*")):
            if media_range in entries:  # only the most specific range applies
                entry = entries[media_range]
                if entry.quality > 0:
                    sort_keys[media_type] = (-entry.quality, wildcard_count, entry.position)
                break
    return sorted(sort_keys, key=lambda media_type: sort_keys[media_type])


def _parse_accept_header(accept: str) -> dict[str, _AcceptEntry]:
    """Return the first entry for each media range."""
    entries: dict[str, _AcceptEntry] = {}
    for position, item in enumerate((accept.strip() or "*/*").lower().split(",")):
        media_range = item.partition(";")[0].strip()
        quality_match = _QUALITY_PATTERN.search(item)
        quality = float(quality_match[1]) if quality_match else 1.0
        entries.setdefault(media_range, _AcceptEntry(quality, position))
    return entries


def _serialize_json(result: QueryResult) -> bytes:
    return to_json(result.to_json())


def _convert_results(format: ox.QueryResultsFormat, result: QueryResult) -> bytes:
    return ox.parse_query_results(_serialize_json(result), ox.QueryResultsFormat.JSON).serialize(format=format) or b""


def _serialize_xml(result: QueryResult) -> bytes:
    document = _convert_results(ox.QueryResultsFormat.XML, result)
    if _INVALID_XML_CHARACTERS.search(document):
        raise InputError("The result contains a control character that XML cannot represent. Accept JSON.")
    return document.replace(b"\r", b"&#13;")  # XML parsers normalize a literal carriage return


def _serialize_csv(result: QueryResult) -> bytes:
    if result.form == "ask":
        return _convert_results(ox.QueryResultsFormat.CSV, result)
    rows = (map(_get_lexical_form, row) for row in result.nodes)
    return format_csv(result.variables, rows, line_terminator="\r\n").encode()


def _get_lexical_form(node: str | None) -> str:
    if not node or node.startswith("_:"):
        return node or ""
    return str(parse_node(node).value)


def _serialize_graph(format: str, result: QueryResult) -> bytes:
    output = io.BytesIO()
    write_rdf(result.triples(), output, format)
    return output.getvalue()


# The serializer for each media type. The first is the default.
TABLE_FORMATS: dict[str, Callable[[QueryResult], bytes]] = {
    "application/sparql-results+json": _serialize_json,
    "application/sparql-results+xml": _serialize_xml,
    "text/csv": _serialize_csv,
    "text/tab-separated-values": partial(_convert_results, ox.QueryResultsFormat.TSV),
    "application/json": _serialize_json,
    "application/xml": _serialize_xml,
}
GRAPH_FORMATS: dict[str, Callable[[QueryResult], bytes]] = {
    "text/turtle": partial(_serialize_graph, "turtle"),
    "application/n-triples": partial(_serialize_graph, "ntriples"),
    "application/rdf+xml": partial(_serialize_graph, "rdfxml"),
    "application/ld+json": partial(_serialize_graph, "jsonld"),
}
