"""The definitions that all routes share: the `Lore` dependency, field types, and the error response."""

from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from ontolore import limits
from ontolore.corpus.readers.table import replace_surrogates
from ontolore.supervisor.server_lore import ServerLore

_EXTRA_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


async def _get_lore(request: Request) -> Any:
    return request.app.state.lore


LoreDependency = Annotated[ServerLore, Depends(_get_lore)]
Text = Annotated[str, AfterValidator(replace_surrogates)]
Name = Annotated[str, StringConstraints(max_length=limits.MAX_NAME_LENGTH)]
Label = bool | int | str
Tags = dict[Name, Name | int | float]
STRING_TO_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
TextBatch = Annotated[list[str], Field(max_length=limits.MAX_BATCH_TEXTS), STRING_TO_LIST]


class RequestBody(BaseModel):
    """The base class of JSON request bodies. An unknown field is rejected, not ignored."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class ErrorResponse(BaseModel):
    """The body of every error response."""

    error: str = Field(description="Why the request failed, and the remedy.")
    labels: dict[str, str | None] = Field(
        {}, description="Rejected new labels: each with its nearest label, or with null if it is a placeholder."
    )


def build_error_response(status: int, message: str, **fields: object) -> JSONResponse:
    """Build an error response.

    Args:
        status: The HTTP status code.
        message: The value of `error`. Unpaired surrogates are replaced, because UTF-8 cannot encode them.
        **fields: Other fields of `ErrorResponse`.

    Returns:
        The JSON response, with the headers that `status` requires.
    """
    content = {"error": replace_surrogates(message), **fields}
    return JSONResponse(content, status, _EXTRA_HEADERS_BY_STATUS.get(status))


def parse_media_type(content_type: str) -> str:
    """Return the media type of the header value `content_type`, in lower case and without parameters."""
    return content_type.partition(";")[0].strip().lower()
