"""Validates users' SPARQL before it runs: it must parse, be read-only, and make no network call."""

import re

from ontolore import limits
from ontolore.errors import QueryError
from ontolore.kb.sparql.results import QueryResult
from ontolore.kb.sparql.rewriting import find_excess_nesting
from ontolore.kb.sparql.sandbox import Sandbox, open_sandbox

_SERVICE_WORD = re.compile("(servic)(e)", re.IGNORECASE)
_SERVICE_CLAUSE = re.compile(r"(?<![\w:?$/#-])service\s*+(silent)?\s*[<?$:\w]", re.IGNORECASE)
_PARSER_MESSAGE = re.compile(r"error at (\d+):(\d+): (.*)", re.DOTALL)
_UPDATE_KEYWORD = re.compile(r"(?:^|[\s>}])(INSERT|DELETE|LOAD|CLEAR|DROP|CREATE|COPY|MOVE|ADD|WITH)\s", re.IGNORECASE)
_MAX_REASON_LENGTH = 120  # a longer reason is the parser's list of expected tokens


def check_syntax(sparql: str, source_name: str) -> None:
    """Check that a query parses, and has no SERVICE clause.

    The word "service" is misspelled on purpose, and Oxigraph's own parser reads the result. That is harmless in a name,
    string or comment, and a syntax error wherever the word was the keyword, however it was spaced.

    Args:
        sparql: The query, which is run on an empty graph.
        source_name: The name with which error messages start.

    Raises:
        QueryError: If it is invalid, too long or too deeply nested, or has a SERVICE clause.
    """
    _validate_size(sparql, source_name)
    without_service = _SERVICE_WORD.sub(lambda match: match[1] + ("z" if match[2] == "e" else "Z"), sparql)
    with open_sandbox() as sandbox:
        _run_query(sandbox, without_service, source_name, original_sparql=sparql)


def run_user_query(sandbox: Sandbox, sparql: str) -> QueryResult:
    """Validate and run an untrusted query.

    Args:
        sandbox: The graph to query.
        sparql: The query.

    Returns:
        Its result.

    Raises:
        QueryError: If it is invalid, too long or too deeply nested, is an update, or has a SERVICE clause.
        LimitError: If it exceeds the time or memory limit.
    """
    _validate_size(sparql, "query")
    if _SERVICE_WORD.search(sparql):
        check_syntax(sparql, "query")
    return _run_query(sandbox, sparql, "query", original_sparql=sparql)


def _run_query(sandbox: Sandbox, sparql: str, source_name: str, *, original_sparql: str) -> QueryResult:
    try:
        return sandbox.run_query(sparql, source_name)
    except SyntaxError as error:
        raise QueryError(_format_syntax_error(str(error), original_sparql, source_name)) from None


def _validate_size(sparql: str, source_name: str) -> None:
    if len(sparql) > limits.MAX_QUERY_LENGTH:
        raise QueryError(
            f"{source_name}: it is longer than the limit of {limits.MAX_QUERY_LENGTH:,} characters. Split it."
        )
    line_number = find_excess_nesting(sparql, limits.MAX_QUERY_DEPTH)
    if line_number is not None:
        raise QueryError(
            f"{source_name}, line {line_number}: it nests deeper than the limit of {limits.MAX_QUERY_DEPTH:,} brackets."
        )


def _format_syntax_error(parser_message: str, sparql: str, source_name: str) -> str:
    """Return a message for users, from Oxigraph's message about `sparql`."""
    match = _PARSER_MESSAGE.match(parser_message)
    if not match:
        return f"{source_name}: {parser_message}."
    line_number = int(match[1])
    column = int(match[2])
    reason = " ".join(match[3].split())
    location = f"{source_name}, line {line_number}, column {column}"
    if _SERVICE_CLAUSE.search(sparql) and "{" in sparql:
        return f"{location}: syntax error, or SERVICE, which is not allowed: queries and rules make no network call."
    update_match = _UPDATE_KEYWORD.search(sparql) if "CONSTRUCT" in reason else None
    if update_match:
        keyword = update_match[1].upper()
        return f"{location}: {keyword} is not allowed: queries only read. Use import and retract to change facts."

    lines = sparql.split("\n")[line_number - 1 :]
    unparsed_text = "\n".join(lines)[column - 1 :]
    if not unparsed_text.strip():
        return f"{location}: syntax error: the text ends too soon. Is a }} missing?"
    if "Prefix not found" in reason:
        reason = "unknown prefix; declare it with PREFIX"
    elif len(reason) > _MAX_REASON_LENGTH:
        reason = "something is missing or out of place"
    context = lines[0][max(0, column - 30) : column + 15].strip()
    return f"{location}: syntax error near `{context}`: {reason}."
