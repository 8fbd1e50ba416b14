"""A scikit-learn classifier that reads a knowledge base through the gate, and never writes to it."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ontolore.corpus.frames import get_frame_columns, to_cells, to_texts
from ontolore.corpus.labels import get_label_key, parse_label
from ontolore.corpus.reading import read_frame_rows
from ontolore.corpus.sampling import parse_seed
from ontolore.errors import InputError, format_suggestion
from ontolore.formatting import format_list
from ontolore.interfaces.adapters.common import KnowledgeBaseLike, open_store
from ontolore.supervisor.lore import Lore
from ontolore.supervisor.mining.duplicate_detection import compute_text_hashes, is_overlap_significant
from ontolore.supervisor.model_file import Model
from ontolore.supervisor.predictions import PredictResult
from ontolore.supervisor.training.in_memory import train_in_memory
from ontolore.supervisor.training.input_checks import describe_suspect_labels, find_suspect_labels
from ontolore.supervisor.training.task_input import TaskInput, build_task_input
from ontolore.supervisor.training.typo_detection import describe_unknown_task

_DEFAULT_TASK_NAME = "(scikit-learn)"
_NUMERIC_DTYPE_KINDS = ("b", "i", "u", "f", "c")


class LoreClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A text classifier that trains a student with the knowledge that the gate grants it.

    Args:
        kb: A `Lore`, or the directory of a knowledge base. With None, the student is trained without past knowledge.
        task: The task that a fit represents. It has that task's tags, learner and seed, but none of its examples.
            The default is a new task.
        tags: Tags for the rules to read, in addition to those of `task`.
        label_map: The knowledge base's name for each class, such as `{0: "negative", 1: "positive"}`. Predictions
            use the original classes.
        exclude: Tasks that must not be sources. Tasks that contain the training texts are excluded automatically.
        ignore_columns: Columns of a data frame to ignore. Otherwise `owner` and `pool` are checked as in `learn`.
        learner: A learner's name or spec.
        seed: The seed of all random choices, from 0 to 2**32 - 1.

    Attributes:
        classes_: The distinct values of `y`, sorted.
        sources_: The tasks that the gate granted.
        copies_: The tasks that were excluded because they contain the training texts.
        model_: The student, as `load_model` would return it.

    >>> LoreClassifier().fit(["works well", "broke at once"], [1, 0]).predict(["it broke"]).tolist()
    [0]
    """

    ignore_columns: Sequence[str] = ()  # for a classifier that release 0.3.0 pickled

    def __init__(
        self,
        kb: KnowledgeBaseLike | None = None,
        *,
        task: str | None = None,
        tags: Mapping[str, object] | None = None,
        label_map: Mapping[Any, str] | None = None,
        exclude: Sequence[str] = (),
        ignore_columns: Sequence[str] = (),
        learner: str | None = None,
        seed: int | None = None,
    ) -> None:
        self.kb = kb.folder if isinstance(kb, Lore) else kb  # a path can be cloned and sent to other processes
        self.task = task
        self.tags = tags
        self.label_map = label_map
        self.exclude = exclude
        self.ignore_columns = ignore_columns
        self.learner = learner
        self.seed = seed

    def fit(self, X: Any, y: Any) -> Self:
        """Train a new student, discarding any earlier fit.

        Args:
            X: The texts: a list, a column, a data frame with a text column, or an array with one column.
            y: The class of each text.

        Returns:
            This classifier.

        Raises:
            InputError: If a parameter is invalid, `X` is numeric, a label is missing, or there are fewer than two
                classes. It is a ValueError.
            StoreError: If `kb` is a directory that contains no knowledge base.
        """
        classes, class_indices = np.unique(_validate_labels(y), return_inverse=True)
        class_names, messages = self._map_class_names(classes)
        task_input = self._build_task_input(X, [class_names[index] for index in class_indices])
        messages += task_input.warnings
        messages += describe_suspect_labels(task_input.examples, find_suspect_labels(task_input.examples))
        seed = None if self.seed is None else parse_seed(self.seed)
        excluded_tasks = [self.exclude] if isinstance(self.exclude, str) else self.exclude
        with nullcontext() if self.kb is None else open_store(self.kb) as store:
            result = train_in_memory(store, task_input, learner=self.learner, seed=seed, excluded_tasks=excluded_tasks)
            if store is not None and self.task:
                messages += describe_unknown_task(store, task_input.task)
        for message in messages:
            warnings.warn(message, stacklevel=2)

        self.classes_ = classes
        self.sources_ = result.sources
        self.copies_ = result.duplicate_tasks
        self.model_ = Model(result.student, list(result.student.classes), task_input.task, sorted(result.sources))
        # Users' pickles contain the next two attributes under these names.
        class_keys = [get_label_key(name) for name in class_names]
        self._columns = [class_keys.index(get_label_key(name)) for name in result.student.classes]  # in `classes_`
        self._marks = result.source_text_hashes
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Compute class probabilities.

        Args:
            X: The texts, in any form that `fit` accepts.

        Returns:
            A row for each text, and a column for each of `classes_`.

        Raises:
            NotFittedError: If `fit` has not been called.
        """
        predictions = self._predict_texts(X)
        scores = np.zeros((len(predictions), len(self.classes_)))
        scores[:, self._columns] = predictions.scores
        return scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Classify texts by the student's decision rule.

        The rule favours rare classes. As with `TunedThresholdClassifierCV`, the result can therefore differ from
        the argmax of `predict_proba`.

        Args:
            X: The texts, in any form that `fit` accepts.

        Returns:
            One of `classes_` for each text.

        Raises:
            NotFittedError: If `fit` has not been called.
        """
        label_indices = self._predict_texts(X).label_indices
        return np.asarray(self.classes_[self._columns][label_indices])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags

    def _predict_texts(self, X: Any) -> PredictResult:
        check_is_fitted(self)
        texts = _extract_texts(X, self.ignore_columns)
        self._warn_about_leakage(texts)
        return self.model_.predict(texts)

    def _build_task_input(self, X: Any, labels: list[str]) -> TaskInput:
        # Without a knowledge base there is no gate, so the columns `owner` and `pool` have no meaning.
        rows = X if self.kb is not None and get_frame_columns(X) else _extract_texts(X, self.ignore_columns)
        task_input = build_task_input(self.task or _DEFAULT_TASK_NAME, rows, labels, self.tags, (), self.ignore_columns)
        if len(task_input.examples.classes) < 2:
            raise InputError("The training data has one class or none. Pass examples of at least two classes.")
        return task_input

    def _parse_label_map(self) -> dict[str, str]:
        """Return `label_map` with its keys and values as strings."""
        if self.label_map is None:
            return {}
        label_map: object = self.label_map  # scikit-learn validates no parameter before `fit`
        if not isinstance(label_map, Mapping):
            raise InputError('label_map must be a mapping, such as {0: "negative", 1: "positive"}.')
        keys = to_cells(list(label_map), "label_map")
        names = to_cells(list(label_map.values()), "label_map")
        return dict(zip(keys, names, strict=True))

    def _map_class_names(self, classes: NDArray[Any]) -> tuple[list[str], list[str]]:
        """Return the name of each class, and a warning for each unused key of `label_map`.

        An unused key is not an error, since a cross-validation fold may lack a rare class.
        """
        name_by_key = self._parse_label_map()
        key_by_normalized_key = {get_label_key(key): key for key in name_by_key}
        class_texts = to_cells(classes, "y")
        names = []
        used_keys = set()
        for text in class_texts:
            key = text if text in name_by_key else key_by_normalized_key.get(get_label_key(text), text)
            names.append(name_by_key.get(key, text))
            used_keys.add(key)
        if len({get_label_key(name) for name in names if parse_label(name)}) < len(names):
            raise InputError(
                f"The classes {classes.tolist()!r:.200} need distinct names, ignoring case and spacing."
                " Merge or drop classes in y, not with label_map."
            )
        messages = []
        for key in name_by_key:
            if key not in used_keys:
                hint = format_suggestion(key, class_texts) or f" It has {format_list(class_texts)}."
                messages.append(f"y has no class {key}, which label_map names.{hint}")
        return names, messages

    def _warn_about_leakage(self, texts: Sequence[str]) -> None:
        """Warn if a source contains `texts`. `fit` cannot detect a source that contains only held-out texts."""
        if not self._marks:
            return
        text_hashes = compute_text_hashes(texts)
        for source, source_hashes in self._marks.items():
            is_in_source = np.isin(text_hashes, source_hashes) & (text_hashes != 0)
            if is_overlap_significant(texts, is_in_source):
                warnings.warn(
                    f"{is_in_source.sum():,} of {len(texts):,} texts are in the source task {source}, so scores on"
                    f" them are overestimated. Pass exclude=[{source!r}].",
                    stacklevel=4,
                )


def _validate_labels(y: Any) -> NDArray[Any]:
    """Return `y` as a one-dimensional array of discrete classes with no missing value."""
    if y is None:
        raise InputError("LoreClassifier requires y to be passed, but the target y is None. Pass the labels.")
    labels: NDArray[Any] = column_or_1d(y, warn=True)
    missing_count = sum(parse_label(cell) is None for cell in to_cells(labels, "y"))
    if missing_count:
        raise InputError(f"y has no label for {missing_count:,} of the texts. Remove those rows.")
    check_classification_targets(labels)
    return labels


def _extract_texts(X: Any, ignore_columns: Sequence[str]) -> list[str]:
    """Return the texts of a list, a column or a table, and reject the numeric output of a transformer."""
    dtype_kind = getattr(getattr(X, "dtype", None), "kind", None)
    if issparse(X) or dtype_kind in _NUMERIC_DTYPE_KINDS:
        raise InputError("LoreClassifier expects texts, not numeric or sparse features. Remove the vectorizer.")
    if get_frame_columns(X):
        return read_frame_rows(X, ignore_columns=ignore_columns, check_ownership=False).texts
    is_column_vector = getattr(X, "shape", ())[1:] == (1,)
    return to_texts(X[:, 0] if is_column_vector else X)
