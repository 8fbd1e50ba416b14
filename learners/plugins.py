"""Registers user-defined learners."""

import annotationlib
import inspect
import logging
import re
from collections.abc import Callable
from typing import Any, cast

from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant
from ontolore.errors import InputError, OntoloreError
from ontolore.learners.base import Student, TrainingResult
from ontolore.learners.grant_filters import enforce_grant
from ontolore.learners.loading import load_student
from ontolore.learners.plugin_model import PluginModel
from ontolore.learners.registry import BUILT_IN_LEARNERS, LEARNERS, LearnerDefinition, translate_plugin_errors
from ontolore.learners.spec import SettingParsers

logger = logging.getLogger(__name__)


def register_learner(
    name: str,
    train: Callable[..., Student | TrainingResult],
    *,
    load: Callable[[bytes], Student] | None = None,
    settings: SettingParsers | None = None,
) -> None:
    """Add a learner to this process, for `learn` and `experiment`.

    Args:
        name: The name for `--learner`: letters, digits, dots, hyphens and underscores.
        train: A function `train(examples, grant, *, counts, seed, **settings)` that returns a student: an object with
            `classes`, `score` and `to_bytes`. Its grant has blocked terms and unpaired labels removed. It may be
            called from several threads at once.
        load: Deserializes the result of the student's `to_bytes`. A `TermModel` needs none, and loads in any process.
        settings: For each keyword argument of `train` that a learner spec may set, the function that parses its
            text, such as `float`.

    Raises:
        InputError: If `name` is invalid or belongs to a built-in learner, or `train` has an incompatible signature.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name):
        raise InputError(f"{name!r} is not a valid learner name. Use letters, digits, dots, hyphens and underscores.")
    if name in BUILT_IN_LEARNERS:
        raise InputError(f"{name} is a built-in learner. Register yours under another name.")
    setting_parsers = dict(settings or {})
    _validate_signature(name, train, setting_parsers)

    def train_and_validate(examples: Examples, grant: Grant, **options: Any) -> TrainingResult:
        with translate_plugin_errors(name, f"on {grant.target}"):
            result = LearnerDefinition(train)(examples, enforce_grant(grant), **options)
            classes = tuple(result.model.classes)
            # Reloading detects a model that cannot be deserialized before it is stored.
            data = result.model.to_bytes()
            model = PluginModel(name, data, load(data)) if load else _load_built_in_model(name, data)
        if classes != grant.labels:
            raise InputError(
                f"The learner {name} returned a model with the classes {classes}. They must be grant.labels."
            )
        return result._replace(model=cast(Any, model))

    LEARNERS[name] = LearnerDefinition(train_and_validate, setting_parsers, load=load)
    logger.debug("Registered the learner %s", name)


def _validate_signature(name: str, train: Callable[..., Any], setting_parsers: SettingParsers) -> None:
    """Raise InputError unless `train` can be called both with and without its settings."""
    try:
        signature = inspect.signature(train, annotation_format=annotationlib.Format.FORWARDREF)
        signature.bind(None, None, counts=None, seed=0)
        signature.bind(None, None, counts=None, seed=0, **setting_parsers)
    except TypeError as error:
        raise InputError(
            f"The learner {name} must be a function of (examples, grant, *, counts, seed), with a default for each of "
            f"its settings: {error}."
        ) from error


def _load_built_in_model(name: str, data: bytes) -> Student:
    try:
        return load_student(data)
    except OntoloreError as error:
        raise InputError(f"The learner {name} returned a model of a custom class. Register it with load=.") from error
