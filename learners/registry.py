"""The learners by name: built-in ones and plugins."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any, Protocol, cast

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant
from ontolore.errors import InputError, OntoloreError, format_suggestion
from ontolore.learners.base import Student, TrainingResult
from ontolore.learners.spec import (
    SettingParsers,
    make_choice_parser,
    parse_encoder,
    parse_smoothing,
    parse_spec,
    parse_stop_words,
)

logger = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "ontolore.learners"
_SMALL_STUDENT_MAX_TERMS = 9_900  # 100 KB with two labels


class Learner(Protocol):
    """A function that trains a student."""

    def __call__(
        self, examples: Examples, grant: Grant, *, counts: Counts | None = None, seed: int = 0
    ) -> TrainingResult:
        """Train a student that predicts `grant.labels`.

        Args:
            examples: The target's examples.
            grant: The past knowledge that the target may use.
            counts: The target's term counts, which also cover texts that were dropped.
            seed: The seed of all random choices.

        Returns:
            The student and its validation scores.
        """


@dataclass(frozen=True)
class LearnerDefinition:
    """A training function and its metadata. Calling it trains a student, as a `Learner` does.

    Attributes:
        train: Returns a student, with or without validation scores.
        settings: The parser of each setting that a spec may contain.
        reads_target: Whether the target's examples affect the model.
        reads_sources: Whether the granted sources affect the model.
        load: Deserializes a plugin's custom model class.
    """

    train: Callable[..., Student | TrainingResult]
    settings: SettingParsers = field(default_factory=dict)
    reads_target: bool = True
    reads_sources: bool = True
    load: Callable[[bytes], Student] | None = None

    def __call__(
        self, examples: Examples, grant: Grant, *, counts: Counts | None = None, seed: int = 0, **settings: Any
    ) -> TrainingResult:
        result = self.train(examples, grant, counts=counts, seed=seed, **settings)
        if isinstance(result, TrainingResult):
            return result
        return TrainingResult(cast(Any, result), score=None, score_alone=None)


class _LearnerRegistry(dict[str, Learner]):
    """The keys are names. Looking up a spec returns its learner with the settings bound."""

    def __missing__(self, spec: str) -> Learner:
        return partial(get_learner_definition(spec), **_parse_settings(spec))


def _import_lazily(module_name: str, function_name: str, **fixed_kwargs: Any) -> Callable[..., Any]:
    """Return a proxy for a function in `ontolore.learners`, whose module is imported on the first call."""

    def call_function(*args: Any, **kwargs: Any) -> Any:
        module = import_module(f"ontolore.learners.{module_name}")
        return getattr(module, function_name)(*args, **fixed_kwargs, **kwargs)

    return call_function


_COUNT_SETTINGS: SettingParsers = {
    "features": make_choice_parser("words", "terms", "paper"),
    "smoothing": parse_smoothing,
    "stop_words": parse_stop_words,
}
_VECTOR_SETTINGS: SettingParsers = {"encoder": parse_encoder}

LEARNERS = _LearnerRegistry(
    {
        "student": LearnerDefinition(_import_lazily("student.train", "train_student")),
        "small-student": LearnerDefinition(
            _import_lazily("student.train", "train_student", max_terms=_SMALL_STUDENT_MAX_TERMS)
        ),
        # NB-Student is NB-T trained with a teacher's labels, which arrive in the grant.
        "nb-student": LearnerDefinition(_import_lazily("bayes.naive", "nb_t"), _COUNT_SETTINGS, reads_sources=False),
        "nb-t": LearnerDefinition(_import_lazily("bayes.naive", "nb_t"), _COUNT_SETTINGS, reads_sources=False),
        "nb-s": LearnerDefinition(_import_lazily("bayes.naive", "nb_s"), _COUNT_SETTINGS, reads_target=False),
        "nb-st": LearnerDefinition(_import_lazily("bayes.naive", "nb_st"), _COUNT_SETTINGS),
        "lsc": LearnerDefinition(_import_lazily("bayes.lsc", "lsc"), _COUNT_SETTINGS),
        "lnb": LearnerDefinition(_import_lazily("bayes.lnb", "lnb"), _COUNT_SETTINGS),
        "knn": LearnerDefinition(_import_lazily("vectors.neighbours", "knn"), _VECTOR_SETTINGS),
        "shepard": LearnerDefinition(_import_lazily("vectors.neighbours", "shepard"), _VECTOR_SETTINGS),
        "mtl": LearnerDefinition(_import_lazily("vectors.mtl", "mtl"), _VECTOR_SETTINGS),
        "ebnn": LearnerDefinition(_import_lazily("vectors.ebnn", "ebnn"), _VECTOR_SETTINGS),
    }
)
BUILT_IN_LEARNERS = tuple(LEARNERS)


@contextmanager
def translate_plugin_errors(name: str, action: str) -> Iterator[None]:
    """Attribute exceptions in a plugin's code to that plugin.

    Args:
        name: The learner's name.
        action: Completes "The learner NAME failed", such as "to score".

    Raises:
        InputError: In place of any exception that is not an OntoloreError.
    """
    try:
        yield
    except OntoloreError:
        raise
    except Exception as error:
        raise InputError(f"The learner {name} failed {action}: {error!r}. Fix the learner's code.") from error


def get_learner_definition(spec: str) -> LearnerDefinition:
    """Look up a learner, importing the entry point of that name if it is not registered yet.

    Args:
        spec: A learner's name, with or without settings.

    Returns:
        The definition, with no settings bound.

    Raises:
        InputError: If `spec` is malformed, no learner has that name, or its entry point fails to import.
    """
    name, _ = parse_spec(spec)
    if name not in LEARNERS:
        _import_entry_points(name)
    if name not in LEARNERS:
        raise InputError(
            f"There is no learner {name}.{format_suggestion(name, list(LEARNERS))} Choose from: {', '.join(LEARNERS)}. "
            "For a plugin, call ontolore.register_learner first, or install the package that provides it."
        )
    learner = LEARNERS[name]
    return learner if isinstance(learner, LearnerDefinition) else LearnerDefinition(learner)


def get_setting_names(spec: str) -> tuple[str, ...]:
    """Return the Python names of the settings that the learner named by `spec` accepts.

    >>> get_setting_names("lnb"), get_setting_names("knn"), get_setting_names("student")
    (('features', 'smoothing', 'stop_words'), ('encoder',), ())
    """
    return tuple(get_learner_definition(spec).settings)


def validate_learner_spec(spec: str | None) -> None:
    """Check a learner spec before anything is written.

    Args:
        spec: A learner's name and settings. None selects the default, which is always valid.

    Raises:
        InputError: If the name, a setting or the encoder of a built-in vector learner is invalid.
    """
    if spec is None:
        return
    encoder = _parse_settings(spec).get("encoder")
    if encoder is not None and get_learner_definition(spec).settings is _VECTOR_SETTINGS:
        from ontolore.learners.teacher.encoders import check_encoder

        check_encoder(encoder)


def _import_entry_points(name: str) -> None:
    from importlib.metadata import entry_points

    for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=name):
        logger.debug("Importing %s for the learner %s", entry_point.value, name)
        with translate_plugin_errors(name, f"to import from {entry_point.value}"):
            entry_point.load()


def _parse_settings(spec: str) -> dict[str, Any]:
    name, setting_texts = parse_spec(spec)
    parsers = get_learner_definition(spec).settings
    values = {}
    for key, text in setting_texts.items():
        display_key = key.replace("_", "-")
        if key not in parsers:
            valid_keys = ", ".join(parsers).replace("_", "-") or "none"
            raise InputError(f"The learner {name} has no setting {display_key}. Its settings: {valid_keys}.")
        try:
            values[key] = parsers[key](text)
        except ValueError as error:
            raise InputError(f"Learner {name}: {display_key} cannot be {text[:80]!r}: {error}.") from error
    return values
