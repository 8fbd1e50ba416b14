"""The prediction route."""

from typing import Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from ontolore.interfaces.http.schemas import Label, LoreDependency, Name, RequestBody, Tags, TextBatch
from ontolore.supervisor.lore import Lore

router = APIRouter(tags=["models"])
PREDICT_PATH = "/api/predict"


class PredictRequest(RequestBody):
    """The body of POST /api/predict."""

    task: Name | None = Field(None, description="If omitted, each text is routed to the task that it fits.")
    texts: TextBatch = Field(description="A bare string is one text.")
    model: Literal["cascade", "student", "teacher"] = "cascade"
    abstain: bool = Field(False, description="Predict no label for texts that are out of scope.")
    tags: Tags | None = Field(None, description="For routing: only tasks that a new task with these tags may use.")

    def run_prediction(self, lore: Lore) -> bytes:
        """Predict with `lore`, and return a `PredictResponse` as JSON. For speed, it is not validated."""
        predictions = lore.predict(self.task, self.texts, model=self.model, abstain=self.abstain, tags=self.tags)
        response: dict[str, object] = {"answers": list(predictions)}
        withheld_reasons = getattr(predictions, "withheld", None)  # only routed predictions have it
        if withheld_reasons:
            response["withheld"] = withheld_reasons
        return to_json(response)


class PredictionSchema(BaseModel):
    """The prediction for one text."""

    label: Label | None = Field(description="By the model's decision rule, so not always the highest score.")
    scores: dict[str, float] = Field(description="The calibrated probability of each label.")
    model: str | None = Field(description="`student`, `teacher`, or `memory` for a memorised training text.")
    evidence: bool = Field(description="False if the task knows no term of the text.")
    task: str | None = Field(None, description="When routing or abstaining: the text's task, if any.")
    fit: float | None = Field(None, description="When routing or abstaining: how well the text fits, from 0 to 1.")


class PredictResponse(BaseModel):
    """The response of POST /api/predict."""

    answers: list[PredictionSchema]
    withheld: dict[str, str] = Field({}, description="Each task whose texts got no label, and why.")


@router.post(PREDICT_PATH, response_model=PredictResponse)
def predict(body: PredictRequest, lore: LoreDependency) -> Response:
    """Predict the label of each text. `answers` is in the order of `texts`."""
    return Response(body.run_prediction(lore), media_type="application/json")
