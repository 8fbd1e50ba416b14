"""The routes for new texts: reading an uploaded file, triage, and selecting texts to label."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from ontolore import limits
from ontolore.interfaces.http.result_schemas import TriageResponse
from ontolore.interfaces.http.schemas import STRING_TO_LIST, Label, LoreDependency, Name, RequestBody, Tags, TextBatch
from ontolore.interfaces.http.security import HttpError
from ontolore.supervisor import labelling_queue
from ontolore.supervisor.results import Triage

router = APIRouter(prefix="/api", tags=["labelling"])
_BINARY_CONTENT_SCHEMA = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class SuggestRequest(RequestBody):
    """The body of POST /api/suggest."""

    task: Name
    texts: Annotated[list[str], Field(max_length=limits.MAX_POOL_TEXTS), STRING_TO_LIST] | None = Field(
        None, description="Default: the task's stored texts that have no label."
    )
    n: int = Field(50, ge=1, le=limits.MAX_BATCH_TEXTS)
    tags: Tags | None = Field(None, description="The tags of a task that does not exist yet.")


class TriageRequest(RequestBody):
    """The body of POST /api/triage."""

    texts: TextBatch
    labels: list[Label | None] | None = Field(None, max_length=limits.MAX_BATCH_TEXTS)
    tags: Tags | None = None


@router.post("/suggest")
def suggest(body: SuggestRequest, lore: LoreDependency) -> labelling_queue.LabellingQueue:
    """Select the most useful texts to label."""
    return labelling_queue.build_labelling_queue(lore, body.task, body.texts, body.n, body.tags)


@router.post("/triage", response_model=TriageResponse)
def triage(body: TriageRequest, lore: LoreDependency) -> Triage:
    """Report whether texts are a known task, related to some, or novel. They are gated as a new task with `tags`."""
    return lore.triage(body.texts, body.labels, tags=body.tags)


@router.post("/texts", openapi_extra={"requestBody": {"required": True, "content": _BINARY_CONTENT_SCHEMA}})
async def read_texts(
    format: Literal["txt", "csv", "tsv", "json", "jsonl", "parquet", "xlsx"],
    request: Request,
    lore: LoreDependency,
    task: Annotated[Name | None, Query(description="The task whose owner an `owner` column must name.")] = None,
    encoding: Annotated[str | None, Query(description="As `--encoding`. Default: UTF-8.")] = None,
    ignore_column: Annotated[list[str] | None, Query(description="As `--ignore-column`.")] = None,
) -> list[str]:
    """Return the texts of the file in the request body. Nothing is stored."""
    content = await request.body()
    tags = None if task is None else await run_in_threadpool(labelling_queue.read_owner_tag, lore, task)
    texts = await run_in_threadpool(
        labelling_queue.read_uploaded_texts,
        content,
        format,
        encoding=encoding,
        ignore_columns=ignore_column or (),
        tags=tags,
    )
    if len(texts) > limits.MAX_POOL_TEXTS:
        message = f"The file has {len(texts):,} texts, and the limit is {limits.MAX_POOL_TEXTS:,}. Split it."
        raise HttpError(422, message)
    return texts
