"""The query operation of the SPARQL 1.1 Protocol."""

import re
from typing import Any
from urllib.parse import parse_qsl, quote

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from ontolore import limits
from ontolore.interfaces.http.schemas import LoreDependency, parse_media_type
from ontolore.interfaces.http.security import HttpError
from ontolore.interfaces.http.sparql_formats import GRAPH_FORMATS, TABLE_FORMATS, serialize_result
from ontolore.supervisor.lore import Lore

router = APIRouter(tags=["SPARQL"], default_response_class=Response)
_FORM_MEDIA_TYPE = "application/x-www-form-urlencoded"
_QUERY_MEDIA_TYPE = "application/sparql-query"
_UPDATE_MEDIA_TYPE = "application/sparql-update"
_NO_UPDATES_MESSAGE = "Updates are not allowed: queries only read. Use import and retract to change facts."
_MAX_WARNINGS = 5
_MAX_WARNING_LENGTH = 300

# The routes parse their own parameters, so their OpenAPI description is explicit.
_QUERY_SCHEMA = {"type": "string", "examples": ["SELECT ?task { ?task a lore:Task }"]}
_OPENAPI_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {media_type: {} for media_type in (*TABLE_FORMATS, *GRAPH_FORMATS)}}
}
_OPENAPI_GET_PARAMETERS = {"parameters": [{"name": "query", "in": "query", "required": True, "schema": _QUERY_SCHEMA}]}
_FORM_SCHEMA = {"type": "object", "properties": {"query": _QUERY_SCHEMA}, "required": ["query"]}
_BODY_SCHEMAS = {_FORM_MEDIA_TYPE: {"schema": _FORM_SCHEMA}, _QUERY_MEDIA_TYPE: {"schema": {"type": "string"}}}
_OPENAPI_POST_BODY = {"requestBody": {"required": True, "content": _BODY_SCHEMAS}}


@router.get("/sparql", responses=_OPENAPI_RESPONSES, openapi_extra=_OPENAPI_GET_PARAMETERS)
def query_by_get(request: Request, lore: LoreDependency) -> Response:
    """Run a query over the asserted and inferred facts."""
    return _run_query(lore, request, body_parameters=[])


@router.post("/sparql", responses=_OPENAPI_RESPONSES, openapi_extra=_OPENAPI_POST_BODY)
async def query_by_post(request: Request, lore: LoreDependency) -> Response:
    """Run a query, sent as a form or as the body itself."""
    body_parameters = _parse_body(request.headers.get("content-type", ""), await request.body())
    return await run_in_threadpool(_run_query, lore, request, body_parameters)


def _run_query(lore: Lore, request: Request, body_parameters: list[tuple[str, str]]) -> Response:
    parameters = [*_parse_parameters(request.scope["query_string"]), *body_parameters]
    result = lore.query(_extract_query(parameters))
    if len(result) > limits.MAX_RESULT_ROWS:
        message = f"The result has {len(result):,} rows, and the limit is {limits.MAX_RESULT_ROWS:,}. Use LIMIT."
        raise HttpError(422, message)
    content, media_type = serialize_result(result, ",".join(request.headers.getlist("accept")))
    response = Response(content, media_type=media_type, headers={"Vary": "Accept"})
    for warning in result.warnings[:_MAX_WARNINGS]:
        response.headers.append("Ontolore-Warning", quote(warning[:_MAX_WARNING_LENGTH], safe=" :?."))
    return response


def _extract_query(parameters: list[tuple[str, str]]) -> str:
    """Return the only `query` parameter. Reject the protocol's update and dataset parameters."""
    names = {name for name, _ in parameters}
    queries = [value for name, value in parameters if name == "query"]
    if "update" in names:
        raise HttpError(400, _NO_UPDATES_MESSAGE)
    if len(queries) != 1:
        raise HttpError(400, f"Send exactly one query, not {len(queries)}.")
    if names & {"default-graph-uri", "named-graph-uri"}:
        message = "A request cannot set the dataset. For the inferred facts alone, write FROM lore:inferred."
        raise HttpError(400, message)
    return queries[0]


def _parse_body(content_type: str, body: bytes) -> list[tuple[str, str]]:
    """Return the parameters in the body of a POST request."""
    media_type = parse_media_type(content_type)
    if media_type == _UPDATE_MEDIA_TYPE:
        raise HttpError(400, _NO_UPDATES_MESSAGE)
    charset_match = re.search(r'charset="?([\w-]+)', content_type.lower())
    is_utf8 = charset_match is None or charset_match[1] in ("utf-8", "utf8")
    if media_type not in (_FORM_MEDIA_TYPE, _QUERY_MEDIA_TYPE) or not is_utf8:
        raise HttpError(415, f"Send the query in UTF-8, as Content-Type: {_QUERY_MEDIA_TYPE} or {_FORM_MEDIA_TYPE}.")
    if media_type == _FORM_MEDIA_TYPE:
        return _parse_parameters(body)
    return [("query", _decode_utf8(body))]


def _parse_parameters(encoded: bytes) -> list[tuple[str, str]]:
    fields = parse_qsl(encoded.decode("latin-1"), encoding="latin-1")  # Latin-1 preserves every byte
    return [(name, _decode_utf8(value.encode("latin-1"))) for name, value in fields]


def _decode_utf8(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise HttpError(400, "The query is not valid UTF-8.") from None
