"""Builds the FastAPI application from route modules, and converts exceptions to error responses."""

from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ontolore.errors import (
    LimitError,
    NewLabelError,
    NoModelError,
    OntoloreError,
    QueryError,
    StoreError,
    UnknownNameError,
)
from ontolore.interfaces.http.schemas import ErrorResponse, build_error_response
from ontolore.interfaces.http.security import HttpError
from ontolore.supervisor.server_lore import ReadOnlyError, ServerLore, TeacherRequiredError

# A worker's signal to the dispatcher to resend the request to the teachers' pool. Clients never receive it.
TEACHER_REDIRECT_STATUS = 303
# The first matching entry applies, so subclasses precede their base classes.
_STATUS_BY_ERROR_TYPE: dict[type[Exception], int] = {
    QueryError: 400,
    ReadOnlyError: 403,
    UnknownNameError: 404,
    NoModelError: 409,
    LimitError: 422,
    StoreError: 503,
    TeacherRequiredError: TEACHER_REDIRECT_STATUS,
    OntoloreError: 422,
}
_MAX_REPORTED_VALIDATION_ERRORS = 5


def import_router(route_module: str) -> APIRouter:
    """Return the router of `routes/{route_module}.py`. A worker imports only its own, to load fewer libraries."""
    router: APIRouter = import_module(f"ontolore.interfaces.http.routes.{route_module}").router
    return router


def create_app(lore: ServerLore, route_modules: Iterable[str]) -> FastAPI:
    """Create an application. It has no access control: `RequestDispatcher` applies that.

    Args:
        lore: The knowledge base that the routes use.
        route_modules: Names of modules in the package `routes`.

    Returns:
        The application, with the routes of those modules and JSON error responses.
    """
    app = FastAPI(
        title="Ontolore",
        version=version("ontolore"),
        description="If the server has a token, send it in the header `Authorization: Bearer TOKEN`.",
        docs_url=None,  # both of FastAPI's documentation pages load scripts from the network
        redoc_url=None,
        responses={"4XX": {"model": ErrorResponse, "description": "The request was rejected"}},
        dependencies=[Depends(_reject_unknown_parameters)],
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.lore = lore
    for route_module in route_modules:
        app.include_router(import_router(route_module))
    for error_type in (*_STATUS_BY_ERROR_TYPE, HttpError, HTTPException, RequestValidationError):
        app.add_exception_handler(error_type, _handle_error)
    return app


def convert_error_to_response(error: Exception) -> Response:
    """Convert an expected exception to a response.

    Args:
        error: An `OntoloreError`, `TeacherRequiredError`, `HttpError`, `HTTPException` or `RequestValidationError`.

    Returns:
        An `ErrorResponse` as JSON, with the status code for the error's type.
    """
    if isinstance(error, RequestValidationError):
        reported_errors = error.errors()[:_MAX_REPORTED_VALIDATION_ERRORS]
        return build_error_response(422, " ".join(map(_format_validation_error, reported_errors)))
    if isinstance(error, HTTPException):
        if isinstance(error.__cause__, UnicodeDecodeError):
            return build_error_response(error.status_code, "The body is not valid UTF-8. Encode it as UTF-8.")
        response = build_error_response(error.status_code, f"{error.detail}. See /openapi.json.")
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, NewLabelError):
        return build_error_response(422, str(error), labels=error.labels)
    if isinstance(error, HttpError):
        return build_error_response(error.status, str(error))
    status = next(status for error_type, status in _STATUS_BY_ERROR_TYPE.items() if isinstance(error, error_type))
    return build_error_response(status, str(error))


async def _reject_unknown_parameters(request: Request) -> None:
    """Reject input that an API route would ignore: a misspelled or misplaced `dry_run` must change nothing."""
    if not request.scope["path"].startswith("/api/"):
        return
    route = request.scope["route"]
    known_names = [field.alias for field in route.dependant.query_params]
    hint = f"In its query string, this route takes {', '.join(known_names) or 'no parameters'}."
    for name in request.query_params:
        if name not in known_names:
            raise HttpError(422, f"There is no parameter {name!r:.80}. {hint}")
    takes_body = route.body_field or route.openapi_extra
    if not takes_body and (await request.body()).strip() not in (b"", b"{}"):
        raise HttpError(422, f"This route takes no request body. {hint}")


async def _handle_error(_: Request, error: Exception) -> Response:
    return convert_error_to_response(error)


def _format_validation_error(error: dict[str, Any]) -> str:
    """Return one sentence for an item of pydantic's `errors()`."""
    location = ".".join(map(str, error["loc"]))
    context = error.get("ctx", {})
    if error["type"] == "json_invalid":
        return f"The body is not valid JSON at character {error['loc'][-1] + 1:,}: {context['error']}."
    if error["type"] == "too_long":
        return f"{location}: the number of items exceeds the limit of {context['max_length']:,}. Split the request."
    if isinstance(error.get("input"), bytes):
        return f"{location}: send it as Content-Type: application/json."
    return f"{location}: {error['msg']}."
