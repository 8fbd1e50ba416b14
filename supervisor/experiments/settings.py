"""An experiment's options, and the presets that supply their defaults."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from ontolore.corpus.sampling import MAX_SEED
from ontolore.errors import InputError

METRICS = {"accuracy": "accuracy", "macro-f1": "macro-F1", "rare-f1": "rare-class F1"}  # option -> display name
_MAX_PAST_COUNT = 10**6
_INTEGER_RANGES = {
    "folds": (2, 100),
    "orders": (0, 100),
    "labels": (2, 10**9),
    "past_labels": (2, 10**9),
    "seed": (0, MAX_SEED),
}


@dataclass(frozen=True)
class ExperimentSettings:
    """The options of `Lore.experiment`. docs/experiments.md has the details.

    Attributes:
        learners: The specs of the learners to compare.
        recipes: The teacher recipes to compare.
        preset: A key of `PRESETS`.
        tasks: The tasks to use. Default: all.
        targets: The tasks to score. Default: all.
        folds: The number of cross-validation folds. Default: the data's own split, or 5 if it has none.
        orders: The number of task orders. Default: 1 for learners, and 0 for recipes.
        past: The numbers of past tasks at which the learning curve is measured.
        labels: The maximum number of labelled examples of the target.
        past_labels: The maximum number of labelled examples of each past task.
        metric: A key of `METRICS`, for differences and plots.
        features: The setting of that name, for each learner that accepts it.
        smoothing: The setting of that name, for each learner that accepts it.
        stop_words: The path of a list of stop words.
        encoder: The pretrained model for teachers and vector learners.
        effort: The multiplier of a teacher's training budget.
        unlabelled: The path of a file of texts for teachers to label.
        rules: Names of bundled rule sets, and paths of rule files.
        seed: The seed for folds, orders, samples and learners.
        keep_repeats: Whether to train on near-duplicates of test texts.
        text_column: As for `Lore.learn_from`.
        label_column: As for `Lore.learn_from`.
        tag_columns: As for `Lore.learn_from`.
        ignore_columns: As for `Lore.learn_from`.
        encoding: As for `Lore.learn_from`.
        label_map: As for `Lore.learn_from`.

    Raises:
        InputError: If a number is out of range, or the metric or preset is unknown.
    """

    learners: tuple[str, ...] = ()
    recipes: tuple[str, ...] = ()
    preset: str | None = None
    tasks: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    folds: int | None = None
    orders: int | None = None
    past: tuple[int, ...] = ()
    labels: int | None = None
    past_labels: int | None = None
    metric: str | None = None
    features: str | None = None
    smoothing: float | None = None
    stop_words: str | None = None
    encoder: str | None = None
    effort: float | None = None
    unlabelled: str | None = None
    rules: tuple[str, ...] = ()
    seed: int = 0
    keep_repeats: bool = False
    text_column: str | None = None
    label_column: str | None = None
    tag_columns: tuple[str, ...] = ()
    ignore_columns: tuple[str, ...] = ()
    encoding: str | None = None
    label_map: Any = ()

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in _INTEGER_RANGES.items():
            _validate_integer(name, getattr(self, name), minimum, maximum)
        for past_count in self.past:
            _validate_integer("past", past_count, 0, _MAX_PAST_COUNT)
        _validate_choice("metric", self.metric, METRICS)
        _validate_choice("preset", self.preset, PRESETS)
        if self.past and self.orders == 0:
            raise InputError("--past takes the first tasks of each order. Pass --orders 1 or more, or omit --orders.")

    def apply_defaults(self) -> ExperimentSettings:
        """Return a copy in which each omitted option has the preset's value, or else the default."""
        defaults: dict[str, Any] = {"metric": "macro-f1"}
        defaults |= PRESETS[self.preset].settings if self.preset else {"learners": ("student",)}
        if self.learners or self.recipes:
            defaults |= {"learners": (), "recipes": ()}
        if not self.encoder:  # a preset's teachers take hours on a CPU, so they run only on request
            defaults["recipes"] = ()
        return replace(self, **{name: value for name, value in defaults.items() if getattr(self, name) in (None, ())})


def _validate_integer(name: str, value: object, minimum: int, maximum: int) -> None:
    if value is not None and not (isinstance(value, int) and minimum <= value <= maximum):
        option = name.replace("_", "-")
        raise InputError(f"--{option} takes a whole number from {minimum} to {maximum:,}, not {value!r}.")


def _validate_choice(name: str, value: str | None, choices: Collection[str]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"There is no {name} {value}. Choose from: {', '.join(choices)}.")


@dataclass(frozen=True)
class Preset:
    """The setup of a published experiment.

    Attributes:
        settings: Default values for fields of `ExperimentSettings`.
        published: The paper's rare-class F1 for each method.
    """

    settings: dict[str, Any]
    published: dict[str, float]


PRESETS = {
    "hong2020": Preset(
        {
            "learners": ("nb-t", "nb-s", "nb-st", "lsc", "lnb"),
            "recipes": ("bbsc", "bbsc-kt"),
            "rules": ("published",),
            "features": "paper",
            "metric": "rare-f1",
        },
        {
            "nb-t": 0.4520,
            "nb-s": 0.5500,
            "nb-st": 0.5649,
            "lsc": 0.5662,
            "lnb": 0.6496,
            "bbsc": 0.6778,
            "bbsc-kt": 0.7884,
        },
    )
}
