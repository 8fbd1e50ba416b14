"""The entry point of `experiment`, which compares learners and teacher recipes on a directory of tasks."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ontolore.corpus.reading import read_texts
from ontolore.errors import InputError, format_suggestion
from ontolore.kb.records import RuleRecord, hash_json
from ontolore.learners.registry import (
    BUILT_IN_LEARNERS,
    get_learner_definition,
    get_setting_names,
    validate_learner_spec,
)
from ontolore.learners.spec import abbreviate_spec, learner_spec, parse_spec
from ontolore.supervisor.experiments.data_directory import StopWords, load_stop_words, read_task_orders
from ontolore.supervisor.experiments.datasets import DATA_SETS, find_unverified_files, get_cache_directory
from ontolore.supervisor.experiments.grants import load_rules
from ontolore.supervisor.experiments.plan import Measurement, TrialKey, build_task_orders, plan_measurements
from ontolore.supervisor.experiments.report_notes import build_notes, describe_reused_results, describe_setup
from ontolore.supervisor.experiments.result_cache import open_result_cache
from ontolore.supervisor.experiments.results import ExperimentReport, build_report
from ontolore.supervisor.experiments.settings import ExperimentSettings
from ontolore.supervisor.experiments.splits import Split, find_rare_labels, read_splits
from ontolore.supervisor.experiments.trial_runner import TrialRunner, get_recipe_methods
from ontolore.supervisor.operations.rule_validation import check_task_names
from ontolore.supervisor.progress import Progress, ignore_progress

logger = logging.getLogger(__name__)

type FilePath = str | os.PathLike[str]

_LIST_OPTIONS = ("learners", "recipes", "tasks", "targets", "past", "rules", "tag_columns", "ignore_columns")
# These options may differ when an experiment resumes. They only select trials or affect the report, or else their
# effect is covered by the hashes of the data, the rules and the stop words.
_RESUMABLE_OPTIONS = {
    "learners",
    "recipes",
    "preset",
    "orders",
    "past",
    "metric",
    "rules",
    "stop_words",
    "unlabelled",
    "label_map",
    "ignore_columns",
    "encoding",
}


@dataclass(frozen=True)
class _Plan:
    """The measurements for learners, and those for recipes, which are fewer by default because teachers are slow."""

    learner_measurements: list[Measurement]
    recipe_measurements: list[Measurement]


def run_experiment(
    folder: FilePath, *, out: FilePath | None = None, progress: Progress | None = None, **options: Any
) -> ExperimentReport:
    """Run or resume an experiment, and write its report.

    Args:
        folder: The data directory, or the name of a fetched data set.
        out: The output directory. Default: ontolore-experiments/NAME-HASH, where HASH depends on the data and options.
        progress: Called as trials complete.
        **options: The fields of `ExperimentSettings`. None means the default, and a list option accepts a single value.

    Returns:
        The report.

    Raises:
        InputError: If an option, the data or a rule is invalid, or `out` has the results of another experiment.
        StoreError: If another experiment is running in `out`.
    """
    from ontolore.supervisor.experiments.report_files import write_report

    settings = _parse_settings(options)
    data_directory = _resolve_data_directory(folder)
    stop_words = load_stop_words(data_directory, settings)
    learner_specs = {abbreviate_spec(name): _build_spec(name, settings, stop_words) for name in settings.learners}
    _validate_recipes(settings)
    student_specs = {name: _build_spec(name, settings, stop_words) for name in settings.recipes if name == "nb-student"}

    splits = read_splits(data_directory, settings, _read_unlabelled_texts(settings))
    rules = load_rules(settings.rules)
    if not settings.tasks:  # otherwise a rule may name one of the excluded tasks
        check_task_names(rules, splits[0].task_inputs)
    rare_labels = find_rare_labels(splits)
    plan = _build_plan(data_directory, list(splits[0].task_inputs), list(rare_labels), settings)

    configuration = _build_configuration(settings, splits, rules, stop_words)
    default_directory = _get_default_output_directory(data_directory, configuration, learner_specs, settings)
    output_directory = Path(out or default_directory).expanduser()
    measurements_by_method = _assign_measurements(plan, learner_specs, settings.recipes)
    with open_result_cache(output_directory, configuration) as result_cache:
        logger.info("Running an experiment on %s in %s.", data_directory, output_directory)
        runner = TrialRunner(splits, rules, settings, result_cache, output_directory, progress or ignore_progress)
        learner_keys = _get_trial_keys(plan.learner_measurements)
        plugin_learners = [name for name, spec in learner_specs.items() if parse_spec(spec)[0] not in BUILT_IN_LEARNERS]
        resumed_plugins = [name for name in plugin_learners if runner.has_cached_results(name, learner_keys)]
        runner.run_learners(learner_specs, learner_keys)
        for recipe in settings.recipes:
            runner.run_recipe(recipe, student_specs.get(recipe), _get_trial_keys(plan.recipe_measurements))

        results = {
            method: {measurement: runner.load_results(method, measurement.trial_key) for measurement in measurements}
            for method, measurements in measurements_by_method.items()
        }
        specs = [*learner_specs.values(), *student_specs.values()]
        notes = build_notes(data_directory, splits, rules, settings, specs, stop_words)
        notes += describe_reused_results(resumed_plugins, output_directory)
        report = build_report(
            results,
            rare_labels,
            settings,
            output_directory=str(output_directory),
            setup_description=describe_setup(data_directory, splits, settings),
            overlap_count=sum(split.overlap_count for split in splits),
            notes=notes,
        )
        write_report(report, output_directory)
    return report


def _parse_settings(options: Mapping[str, Any]) -> ExperimentSettings:
    option_names = [field.name for field in fields(ExperimentSettings)]
    values: dict[str, Any] = {}
    for name, value in options.items():
        if name not in option_names:
            raise InputError(f"An experiment has no option {name}.{format_suggestion(name, option_names)}")
        if value is None:
            continue
        if name in _LIST_OPTIONS:
            items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            values[name] = tuple(dict.fromkeys(map(_convert_path_to_string, items)))
        else:
            values[name] = _convert_path_to_string(value)
    return ExperimentSettings(**values).apply_defaults()


def _convert_path_to_string(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _resolve_data_directory(path_or_name: FilePath) -> Path:
    """Return the directory with that path, or else the cached data set with that name."""
    path = Path(path_or_name).expanduser()
    if path.is_dir():
        return path
    name = os.fspath(path_or_name)
    if name not in DATA_SETS:
        raise InputError(f"{name} is not a directory. Name one that has a file for each task, or train/ and test/.")
    cache_directory = get_cache_directory(name)
    if find_unverified_files(name, cache_directory):
        raise InputError(f"There is no directory {name} here, and no complete copy in the cache. Run fetch {name}.")
    return cache_directory


def _build_spec(learner: str, settings: ExperimentSettings, stop_words: StopWords | None) -> str:
    """Extend the spec `learner` with the shared options that the learner accepts and that the spec does not set."""
    encoder = settings.encoder
    if encoder and Path(encoder).is_dir():
        encoder = str(Path(encoder).resolve())
    _, explicit_options = parse_spec(learner)
    uses_stop_words = settings.stop_words or explicit_options.get("features", settings.features) == "paper"
    shared_options = {
        "features": settings.features,
        "smoothing": settings.smoothing,
        "stop_words": stop_words.words if stop_words and uses_stop_words else None,
        "encoder": encoder,
    }
    unset_names = set(get_setting_names(learner)) - set(explicit_options)
    spec = learner_spec(learner, **{name: shared_options.get(name) for name in unset_names})
    validate_learner_spec(spec)
    return spec


def _validate_recipes(settings: ExperimentSettings) -> None:
    if not settings.recipes:
        if settings.unlabelled or settings.effort:
            raise InputError("--unlabelled and --effort are for teachers. Pass --recipe too, or omit them.")
        return
    from ontolore.learners.teacher.encoders import check_encoder
    from ontolore.supervisor.experiments.teacher_trials import build_teach_options

    for recipe in settings.recipes:
        build_teach_options(recipe, settings)  # validates the recipe's name and the effort
        if settings.encoder:
            check_encoder(settings.encoder)


def _read_unlabelled_texts(settings: ExperimentSettings) -> list[str]:
    if not settings.unlabelled:
        return []
    return read_texts(Path(settings.unlabelled), encoding=settings.encoding, check_ownership=False)


def _build_plan(data_directory: Path, tasks: list[str], targets: list[str], settings: ExperimentSettings) -> _Plan:
    order_count = 1 if settings.orders is None else settings.orders
    fixed_orders = read_task_orders(data_directory, tasks, settings.encoding) if order_count else []
    orders = build_task_orders(fixed_orders, tasks, order_count, settings.seed)
    all_measurements = plan_measurements(tasks, targets, orders, settings.past, include_alone=True)
    if settings.orders or settings.past:
        return _Plan(all_measurements, all_measurements)
    return _Plan(all_measurements, plan_measurements(tasks, targets, [], [], include_alone=False))


def _assign_measurements(
    plan: _Plan, learner_specs: Mapping[str, str], recipes: Sequence[str]
) -> dict[str, list[Measurement]]:
    """Return the measurements to report for each method."""
    # A learner that ignores the target's examples has no model without past tasks, and so no gain over that model.
    measurements_with_past = [
        measurement
        for measurement in plan.learner_measurements
        if measurement.trial_key.past or measurement.stage == "final"
    ]
    measurements_by_method = {
        name: plan.learner_measurements if get_learner_definition(spec).reads_target else measurements_with_past
        for name, spec in learner_specs.items()
    }
    for recipe in recipes:
        for method in get_recipe_methods(recipe).values():
            measurements_by_method[method] = plan.recipe_measurements
    return measurements_by_method


def _build_configuration(
    settings: ExperimentSettings, splits: Sequence[Split], rules: Sequence[RuleRecord], stop_words: StopWords | None
) -> dict[str, Any]:
    """Return the values on which cached results depend, by their names in error messages."""
    options = {
        name.replace("_", "-"): value for name, value in vars(settings).items() if name not in _RESUMABLE_OPTIONS
    }
    return options | {
        "data": [split.compute_digest() for split in splits],
        "rules": [(rule.name, rule.text) for rule in rules if rule.enabled],
        "stop-words": stop_words.words if stop_words else None,
        "Ontolore's version": version("ontolore"),
    }


def _get_default_output_directory(
    data_directory: Path,
    configuration: Mapping[str, Any],
    learner_specs: Mapping[str, str],
    settings: ExperimentSettings,
) -> Path:
    digest = hash_json(configuration, learner_specs, settings.recipes, settings.orders, settings.past, settings.metric)
    return Path("ontolore-experiments", f"{data_directory.resolve().name}-{digest[:8]}")


def _get_trial_keys(measurements: Sequence[Measurement]) -> list[TrialKey]:
    """Return the distinct trial keys, in order."""
    return list(dict.fromkeys(measurement.trial_key for measurement in measurements))
