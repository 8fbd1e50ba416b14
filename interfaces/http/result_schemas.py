"""Response schemas for the results whose annotations use types that are imported only under TYPE_CHECKING."""

from pydantic import RootModel

from ontolore.supervisor.queries.views import Proof
from ontolore.supervisor.results import TaskLearnResult, Triage


class LearnResponse(RootModel[TaskLearnResult]):
    """The result of `learn` for one task."""


class TriageResponse(RootModel[Triage]):
    """The result of `triage`."""


for _schema in (LearnResponse, TriageResponse):
    _schema.model_rebuild(_types_namespace={"Triage": Triage, "Proof": Proof})
