"""The routes that the server process serves itself: the health check and the web page."""

from importlib.resources import files

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from ontolore.interfaces.http.schemas import LoreDependency
from ontolore.interfaces.http.security import HttpError

router = APIRouter()
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}


def _load_page_files() -> dict[str, tuple[bytes, str]]:
    """Return the content and media type of each file in `page/`, by name."""
    page_files = {}
    for file in files("ontolore.interfaces.http").joinpath("page").iterdir():
        extension = file.name.rpartition(".")[2]
        if extension in _MEDIA_TYPES:
            page_files[file.name] = (file.read_bytes(), _MEDIA_TYPES[extension])
    return page_files


_PAGE_FILES = _load_page_files()


class HealthResponse(BaseModel):
    """The response of GET /health."""

    status: str = "ok"
    commit: int = Field(description="The number of the last commit, by any process.")
    read_only: bool


@router.get("/health", tags=["server"])
def health(lore: LoreDependency) -> HealthResponse:
    """Check that the knowledge base can be read. It needs no token."""
    return HealthResponse(commit=lore.get_commit_number(), read_only=lore.read_only)


@router.get("/", include_in_schema=False)
async def get_index_page() -> Response:
    """Return the web page."""
    return await get_page_file("index.html")


@router.get("/page/{name}", include_in_schema=False)
async def get_page_file(name: str) -> Response:
    """Return one of the web page's files."""
    if name not in _PAGE_FILES:
        raise HttpError(404, "The page has no such file.")
    content, media_type = _PAGE_FILES[name]
    return Response(content, media_type=media_type)
