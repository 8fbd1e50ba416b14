"""The routes that change the knowledge base."""

from fastapi import APIRouter
from pydantic import Field

from ontolore import limits
from ontolore.interfaces.http.result_schemas import LearnResponse
from ontolore.interfaces.http.schemas import Label, LoreDependency, Name, RequestBody, Tags, Text, TextBatch
from ontolore.supervisor.results import ChangeResult, TaskLearnResult

router = APIRouter(prefix="/api")


class CorrectRequest(RequestBody):
    """The body of POST /api/correct."""

    task: Name
    texts: TextBatch
    labels: list[Label] = Field(max_length=limits.MAX_BATCH_TEXTS)
    tags: Tags = Field({}, description="As for `learn`: required if the task has an owner.")
    new_labels: list[Label] = Field(
        [], max_length=limits.MAX_LABELS, description="Labels to accept although they look like typos or placeholders."
    )


class RuleRequest(RequestBody):
    """The body of PUT /api/rules/{name}."""

    text: Text = Field(description="A SPARQL CONSTRUCT, whose opening comment is its reason.")
    cases: Text = Field("", description="Its test cases, in TOML.")


@router.post("/correct", response_model=LearnResponse, tags=["models"])
def correct(body: CorrectRequest, lore: LoreDependency) -> TaskLearnResult:
    """Add examples to a task, or relabel stored texts. The next prediction uses the retrained student."""
    return lore.add_corrections(body.task, body.texts, body.labels, body.tags, new_labels=body.new_labels)


@router.put("/rules/{name}", tags=["rules"])
def put_rule(
    name: Name, rule: RuleRequest, lore: LoreDependency, dry_run: bool = False, force: bool = False
) -> ChangeResult:
    """Add or replace a rule, withdraw the models that violate it, and retrain. A dry run shows what would change.

    `force` accepts a task that does not exist yet, and a replacement that removes a prohibition.
    """
    return lore.put_rule(name, rule.text, rule.cases, dry_run=dry_run, force=force)


@router.delete("/rules/{name}", tags=["rules"])
def remove_rule(name: Name, lore: LoreDependency, dry_run: bool = False) -> ChangeResult:
    """Remove a user's rule, or disable a built-in one."""
    return lore.remove_rule(name, dry_run=dry_run)


@router.post("/rules/{name}/restore", tags=["rules"])
def restore_rule(name: Name, lore: LoreDependency, dry_run: bool = False, force: bool = False) -> ChangeResult:
    """Enable a built-in rule, with its original text."""
    return lore.restore_rule(name, dry_run=dry_run, force=force)
