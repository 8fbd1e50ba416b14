"""The routes that read the knowledge base: tasks, proofs, terms, rules and explanations."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from ontolore import limits
from ontolore.interfaces.http.schemas import LoreDependency, Name, RequestBody
from ontolore.kb.records import RuleRecord
from ontolore.ontology.names import PREFIXES
from ontolore.supervisor.inference.explanation import Explanation
from ontolore.supervisor.inference.term_spans import TextSpan, split_weighted_spans
from ontolore.supervisor.operations.rule_listing import RuleInfo
from ontolore.supervisor.queries import views
from ontolore.supervisor.queries.bundled_queries import ExampleQuery, adapt_example_queries
from ontolore.supervisor.results import TaskInfo

router = APIRouter(prefix="/api", tags=["knowledge"])


class ExplainRequest(RequestBody):
    """The body of POST /api/explain."""

    task: Name
    text: str = Field(max_length=limits.MAX_EXPLAIN_LENGTH)


class ExplainResponse(BaseModel):
    """The response of POST /api/explain."""

    explanation: Explanation
    pieces: list[TextSpan] = Field(description="The text as spans, each with its weight for the prediction.")


class CookbookResponse(BaseModel):
    """The response of GET /api/cookbook."""

    queries: list[ExampleQuery]
    prefixes: dict[str, str]


@router.post("/explain", tags=["models"])
def explain(body: ExplainRequest, lore: LoreDependency) -> ExplainResponse:
    """Return the terms that decided the student's prediction, and where each was learned."""
    explanation = lore.explain(body.task, body.text)
    weights_by_term = {contribution.term: contribution.weight for contribution in explanation.terms}
    return ExplainResponse(explanation=explanation, pieces=split_weighted_spans(body.text, weights_by_term))


@router.get("/tasks")
def tasks(lore: LoreDependency) -> list[TaskInfo]:
    """List the tasks, with their labels, tags, sources and scores."""
    return lore.tasks()


@router.get("/map")
def task_map(lore: LoreDependency) -> views.TaskMap:
    """Return the tasks, their families and the grants between them."""
    return views.build_task_map(lore.kb)


@router.get("/sources")
def sources(task: Name, lore: LoreDependency) -> list[views.SourceVerdict]:
    """Return the gate's verdict on each source that it assessed or forbade for a task."""
    return views.list_source_verdicts(lore.kb, task)


@router.get("/why")
def why(task: Name, lore: LoreDependency, source: Name | None = None, term: Name | None = None) -> views.Proof:
    """Prove the gate's decision on one source, on one term, or on every source."""
    return lore.why(task, source=source, term=term)


@router.get("/polarities")
def polarities(term: Name, lore: LoreDependency) -> views.TermView:
    """Return the polarity of a word or bigram in each task."""
    return views.build_term_view(lore.kb, term)


@router.get("/contested-terms")
def contested_terms(lore: LoreDependency) -> list[str]:
    """List the domain-dependent terms on whose polarity the tasks disagree most."""
    return views.list_contested_terms(lore.kb)


@router.get("/cookbook")
def cookbook(lore: LoreDependency) -> CookbookResponse:
    """Return the cookbook's queries, adapted to this knowledge base, and the prefixes that need no declaration."""
    return CookbookResponse(queries=adapt_example_queries(lore.kb), prefixes=PREFIXES)


@router.get("/rules", tags=["rules"])
def rules(lore: LoreDependency) -> list[RuleInfo]:
    """List the rules, with the number of conclusions that each derives."""
    return list(lore.rules.list())


@router.get("/rules/{name}", tags=["rules"])
def show_rule(name: Name, lore: LoreDependency) -> RuleRecord:
    """Return a rule's text and its cases."""
    return lore.rules.show(name)
