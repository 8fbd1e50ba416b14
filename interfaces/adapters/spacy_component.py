"""A spaCy component, `ontolore`, that fills `doc.cats`, `doc._.ontolore_label` and `doc._.ontolore_model`."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from spacy.language import Language
from spacy.scorer import Scorer
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import minibatch, raise_error

from ontolore.errors import InputError, OntoloreError
from ontolore.supervisor.model_file import FILE_SUFFIX, Model, load_model

if TYPE_CHECKING:
    from ontolore.supervisor.inference.predictor import ModelChoice
    from ontolore.supervisor.lore import Lore
    from ontolore.supervisor.predictions import PredictResult

_FILE_NAME = f"student{FILE_SUFFIX}"

type ErrorHandler = Callable[[str, Any, list[Doc], Exception], Any]

Doc.set_extension("ontolore_label", default=None, force=True)
Doc.set_extension("ontolore_model", default=None, force=True)


class LoreCategorizer:
    """A text categorizer that predicts with an exported student, or with a task of a knowledge base.

    A saved pipeline contains the exported student itself, but only the path of a knowledge base.

    Args:
        path: The file of an exported student. Pass either this or `task`.
        kb: The directory of the knowledge base that has `task`.
        task: The task whose current model predicts.
        model: "student", "teacher" or "cascade".

    Raises:
        InputError: If both or neither of `path` and `task` are set, or `path` is combined with `kb` or a teacher.
    """

    name = "ontolore"
    _error_handler: ErrorHandler = staticmethod(raise_error)

    def __init__(
        self, *, path: str | None = None, kb: str | None = None, task: str | None = None, model: str = "cascade"
    ) -> None:
        is_valid_export = path is not None and task is None and kb is None and model != "teacher"
        is_valid_task = path is None and task is not None
        if not (is_valid_export or is_valid_task):
            raise InputError(
                'Configure the component ontolore with {"path": FILE} for an exported student, or else with'
                ' {"kb": DIR, "task": NAME}.'
            )
        # Pickled pipelines contain these attributes by name.
        self._path = path
        self._kb = kb
        self._task = task
        self._choice = model

    @property
    def labels(self) -> tuple[str, ...]:
        """The keys of `doc.cats`. spaCy needs strings, so the label 1 is "1"."""
        try:
            return tuple(map(str, self._predict([]).classes))
        except OntoloreError:  # spaCy reads this before `from_disk`; a real error is raised again for the first text
            return ()

    def __call__(self, doc: Doc) -> Doc:
        """Score `doc` in place, and return it."""
        self._set_categories([doc])  # `Language.__call__` passes an error to the handler
        return doc

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 1_000) -> Iterator[Doc]:
        """Score the docs in batches. Categories that other components have set stay.

        Args:
            docs: The docs to score.
            batch_size: The number of docs in each call to the model.

        Yields:
            Each scored doc, in order. A doc that fails goes to the error handler, and is omitted if that returns.
        """
        for batch in minibatch(docs, batch_size):  # type: ignore[no-untyped-call]
            try:
                self._set_categories(batch)
            except Exception:
                scored_docs = self._score_individually(batch)  # so that one bad doc does not drop the others
            else:
                scored_docs = iter(batch)
            yield from scored_docs

    def set_error_handler(self, error_handler: ErrorHandler) -> None:
        """Set the function that receives the component's name, the component, the failed docs and the exception."""
        self._error_handler = error_handler

    def get_error_handler(self) -> ErrorHandler:
        """Return the error handler. The default raises the exception."""
        return self._error_handler

    def score(self, examples: Iterable[Example], **_: Any) -> dict[str, Any]:
        """Return the metrics that `nlp.evaluate` has for `textcat`.

        Args:
            examples: Predicted docs with their references.

        Returns:
            AUC from the probabilities, and precision, recall and F1 from the predicted label, which need not be the
            most probable one.
        """
        examples = list(examples)
        labels = self.labels
        predicted_ids = {id(example.predicted) for example in examples}

        def get_one_hot_categories(doc: Doc, _attribute: str) -> dict[str, float]:
            if id(doc) not in predicted_ids or doc._.ontolore_label is None:
                return doc.cats
            return {label: float(label == doc._.ontolore_label) for label in labels}

        probability_metrics = Scorer.score_cats(examples, "cats", labels=labels, multi_label=False)
        label_metrics = Scorer.score_cats(
            examples, "cats", getter=get_one_hot_categories, labels=labels, multi_label=False
        )
        return label_metrics | {name: value for name, value in probability_metrics.items() if "auc" in name}

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        """Return the exported student's file, or no bytes if the component uses a knowledge base."""
        return self._exported.to_bytes() if self._task is None else b""

    def from_bytes(self, data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        """Load the student from the result of `to_bytes`, and return this component."""
        if self._task is None:
            self._exported = Model.from_bytes(data, "The pipeline's student")
        return self

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Write the exported student, if there is one, into the directory `path`."""
        data = self.to_bytes()
        if data:
            Path(path).mkdir(parents=True, exist_ok=True)
            Path(path, _FILE_NAME).write_bytes(data)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Load the student from the directory that `to_disk` wrote, and return this component."""
        if self._task is None:
            self._exported = load_model(Path(path, _FILE_NAME))
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lore"}

    @cached_property
    def _exported(self) -> Model:
        """Loaded on first use: spaCy builds a saved pipeline from its config, whose `path` may no longer exist."""
        return load_model(self._path or "")

    @cached_property
    def _lore(self) -> Lore:
        from ontolore.supervisor.lore import Lore

        return Lore(self._kb)

    def _score_individually(self, docs: list[Doc]) -> Iterator[Doc]:
        for doc in docs:
            try:
                self._set_categories([doc])
            except Exception as error:
                self._error_handler(self.name, self, [doc], error)
            else:
                yield doc

    def _set_categories(self, docs: list[Doc]) -> None:
        predictions = self._predict([doc.text for doc in docs])
        categories = [str(label) for label in predictions.classes]
        rows = zip(docs, predictions.scores.tolist(), predictions.labels, predictions.models, strict=True)
        for doc, scores, label, model in rows:
            doc.cats.update(zip(categories, scores, strict=True))
            doc._.ontolore_label = str(label)
            doc._.ontolore_model = model

    def _predict(self, texts: list[str]) -> PredictResult:
        if self._task is None:
            return self._exported.predict(texts)
        return self._lore.predict(self._task, texts, model=cast("ModelChoice", self._choice))


@Language.factory(
    "ontolore",
    assigns=["doc.cats", "doc._.ontolore_label", "doc._.ontolore_model"],
    default_config={"path": None, "kb": None, "task": None, "model": "cascade"},
    default_score_weights={"cats_score": 1.0},
)
def make_categorizer(
    nlp: Language, name: str, path: str | None, kb: str | None, task: str | None, model: str
) -> LoreCategorizer:
    """Create the component `name` for `nlp.add_pipe("ontolore")`. The other arguments are `LoreCategorizer`'s."""
    categorizer = LoreCategorizer(path=path, kb=kb, task=task, model=model)
    categorizer.name = name
    categorizer.set_error_handler(nlp.default_error_handler)  # the pipeline may have had one before `add_pipe`
    return categorizer
