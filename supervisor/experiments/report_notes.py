"""Writes the sentences of a report that describe the experiment's setup, and warn about its data and options."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from ontolore.corpus.labels import get_label_key
from ontolore.formatting import format_count, format_list
from ontolore.kb.records import RuleRecord
from ontolore.learners.registry import get_setting_names
from ontolore.learners.spec import parse_spec
from ontolore.supervisor.experiments.data_directory import SKLEARN_ORIGIN, StopWords, find_data_files
from ontolore.supervisor.experiments.settings import PRESETS, ExperimentSettings
from ontolore.supervisor.experiments.splits import Split
from ontolore.supervisor.gate.shortlist import MAX_CANDIDATES
from ontolore.supervisor.training.input_checks import describe_suspect_labels, find_suspect_labels
from ontolore.supervisor.training.task_input import TaskInput

_SHARED_LEARNER_OPTIONS = ("features", "smoothing", "stop_words", "encoder")


def describe_setup(data_directory: Path, splits: Sequence[Split], settings: ExperimentSettings) -> str:
    """Summarize an experiment's data and options.

    Args:
        data_directory: The directory of task files.
        splits: The folds, or the fixed split.
        settings: The experiment's options.

    Returns:
        The first line of the report.
    """
    test_count = sum(len(test) for split in splits for test in split.tests.values())
    split_description = format_count(len(splits), "fold") if len(splits) > 1 else "its own split"
    clauses = [
        f"{data_directory.resolve().name}: {format_count(len(splits[0].task_inputs), 'task')}",
        f"{split_description}, with {format_count(test_count, 'test text')}",
    ]
    if settings.labels:
        clauses.append(f"at most {settings.labels} labels on the target")
    if settings.past_labels:
        clauses.append(f"at most {settings.past_labels} on each past task")
    rule_names = format_list(Path(rule).stem for rule in settings.rules) or "built in"
    clauses.append(f"rules: {rule_names}")
    clauses.append(f"seed {settings.seed}.")
    return "; ".join(clauses)


def build_notes(
    data_directory: Path,
    splits: Sequence[Split],
    rules: Sequence[RuleRecord],
    settings: ExperimentSettings,
    specs: Sequence[str],
    stop_words: StopWords | None,
) -> list[str]:
    """Collect the warnings and caveats that a reader of the scores needs.

    Args:
        data_directory: The directory of task files.
        splits: The folds, or the fixed split.
        rules: The rules in force.
        settings: The experiment's options.
        specs: The spec of each learner, with all its settings.
        stop_words: The experiment's stop words, if any.

    Returns:
        The notes that apply, without duplicates.
    """
    task_inputs = splits[0].task_inputs.values()
    notes = [
        *_describe_label_problems(splits),
        *_describe_unread_files(data_directory),
        *_describe_missing_tags(rules, task_inputs),
        *_describe_overlap(splits, settings),
        *_describe_unused_options(specs, settings),
        *_describe_stop_words(specs, stop_words),
        *_describe_limitations(splits[0], settings),
    ]
    return list(dict.fromkeys(notes))


def describe_reused_results(learners: Sequence[str], output_directory: Path) -> list[str]:
    """Warn that cached results of plugin learners were reused, because their code may have changed.

    Args:
        learners: The plugin learners that have results from an earlier run.
        output_directory: The directory of the result cache.

    Returns:
        One warning, or none if `learners` is empty.
    """
    if not learners:
        return []
    return [
        f"Warning: {format_list(learners)} kept results from an earlier run. If the code has changed since, delete"
        f" {output_directory} or name another --out."
    ]


def _describe_label_problems(splits: Sequence[Split]) -> Iterator[str]:
    for task_input in splits[0].task_inputs.values():
        for sentence in describe_suspect_labels(task_input.examples, find_suspect_labels(task_input.examples)):
            yield f"Warning: {task_input.task}: {sentence}"
    untrained_labels = _find_untrained_labels(splits)
    if untrained_labels:
        yield (
            f"Warning: tested, but in no training example: {format_list(untrained_labels)}. Pass --label-map if they"
            " are spelled differently there."
        )


def _find_untrained_labels(splits: Sequence[Split]) -> list[str]:
    """Return the test labels that are not among their task's training labels, or any task's if it has none."""
    training_keys = {
        name: {get_label_key(label) for split in splits for label in split.task_inputs[name].examples.classes}
        for name in splits[0].task_inputs
    }
    all_training_keys = set[str]().union(*training_keys.values())
    test_labels = {(name, label) for split in splits for name, test in split.tests.items() for label in test.classes}
    return [
        f"{label} ({name})"
        for name, label in sorted(test_labels)
        if get_label_key(label) not in (training_keys[name] or all_training_keys)
    ]


def _describe_unread_files(data_directory: Path) -> Iterator[str]:
    unread_files = find_data_files(data_directory).unread
    if unread_files:
        yield f"Not read: {format_list(unread_files)}."


def _describe_missing_tags(rules: Sequence[RuleRecord], task_inputs: Collection[TaskInput]) -> Iterator[str]:
    referenced_tags = {key for rule in rules if not rule.built_in for key in re.findall(r"\btag:([\w-]+)", rule.text)}
    missing_tags = sorted(referenced_tags.difference(*(task_input.tags for task_input in task_inputs)))
    if missing_tags:
        yield f"Warning: the rules read the tag {format_list(missing_tags)}, which no task has. Pass --tag-column."


def _describe_overlap(splits: Sequence[Split], settings: ExperimentSettings) -> Iterator[str]:
    overlap_count = sum(split.overlap_count for split in splits)
    if not overlap_count:
        return
    rows = format_count(overlap_count, "training row")
    if settings.keep_repeats:
        yield f"Warning: kept {rows} with a test text, so the scores are overestimated."
    else:
        yield f"Left out {rows} for repeating a test text."


def _describe_unused_options(specs: Sequence[str], settings: ExperimentSettings) -> Iterator[str]:
    accepted_options = {name for spec in specs for name in get_setting_names(spec)}
    if settings.recipes:
        accepted_options.add("encoder")
    unused_options = [
        name.replace("_", "-")
        for name in _SHARED_LEARNER_OPTIONS
        if getattr(settings, name) and name not in accepted_options
    ]
    if unused_options and not settings.preset:
        yield f"No chosen learner takes {format_list(unused_options)}."


def _describe_stop_words(specs: Sequence[str], stop_words: StopWords | None) -> Iterator[str]:
    learner_options = [parse_spec(spec)[1] for spec in specs if "stop_words" in get_setting_names(spec)]
    if any(options.get("features") == "paper" and "stop_words" not in options for options in learner_options):
        yield "No stop words were removed: pass the papers' list with --stop-words."
    elif stop_words and any(options.get("stop_words") == " ".join(stop_words.words) for options in learner_options):
        note = f"Removed the {format_count(len(stop_words.words), 'stop word')} of {stop_words.origin}."
        if stop_words.origin == SKLEARN_ORIGIN:
            note += " The authors' list gives other figures: give it with --stop-words."
        yield note


def _describe_limitations(split: Split, settings: ExperimentSettings) -> Iterator[str]:
    if "nb-student" in settings.recipes and not split.unlabelled:
        has_unlabelled_examples = any(None in task_input.examples.labels for task_input in split.task_inputs.values())
        if not has_unlabelled_examples:
            yield "The teacher had no text to label for nb-student. Pass --unlabelled."
    uses_shortlist = settings.recipes or "published" not in settings.rules
    if uses_shortlist and len(split.task_inputs) > MAX_CANDIDATES + 1:
        yield f"The gate assesses only the {MAX_CANDIDATES} most similar past tasks of a target, and grants no others."
    if settings.preset:
        yield "The published figures are for the 20 Amazon domains, on the paper's own splits."
        if not settings.recipes and settings.learners == PRESETS[settings.preset].settings["learners"]:
            yield "Give --encoder to run the paper's teachers too."
