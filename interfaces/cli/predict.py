"""The commands that use a task's models."""

import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ontolore.errors import InputError
from ontolore.interfaces.cli.console import open_lore, print_notice, print_result, print_warnings
from ontolore.interfaces.cli.gate_notices import warn_if_owner_missing
from ontolore.interfaces.cli.options import (
    EncodingOption,
    IgnoreColumnOption,
    JsonOption,
    KbOption,
    LabelColumnOption,
    RayOption,
    TagOption,
    TaskColumnOption,
    TextColumnOption,
    VerboseOption,
    create_typer_app,
)

if TYPE_CHECKING:
    from ontolore.supervisor.lore import Lore

app = create_typer_app()


class ModelName(StrEnum):
    """The values of `--model` in `predict` and `evaluate`."""

    cascade = "cascade"
    student = "student"
    teacher = "teacher"


ModelOption = Annotated[ModelName, Option(help="The cascade uses the teacher only where the student is uncertain.")]
TaskOption = Annotated[str | None, Option(metavar="T", help="Default: the file's name.")]


@app.command()
def predict(
    file: Annotated[str, Argument(metavar="FILE|-", help="A table, or one text a line.")],
    task: Annotated[
        str | None, Option(metavar="T", help="Default: the file's name, or the only task, or else each text's own.")
    ] = None,
    route: Annotated[bool, Option("--route", help="Send each text to its own task, whatever the file's name.")] = False,
    abstain: Annotated[bool, Option("--abstain", help="Predict no label for a text that is out of scope.")] = False,
    tag: TagOption = None,
    model: ModelOption = ModelName.cascade,
    text_column: TextColumnOption = None,
    encoding: EncodingOption = None,
    ray: RayOption = None,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Write a file's rows as CSV, with the predictions added."""
    from ontolore.corpus.readers.formats import open_table
    from ontolore.corpus.reading import select_text_column
    from ontolore.interfaces.cli.prediction_writer import PredictionWriter
    from ontolore.supervisor.cluster.context import on_ray
    from ontolore.supervisor.gate.tags import parse_tag_arguments
    from ontolore.supervisor.inference.routed_predictions import RoutedPredictResult

    if route and task:
        raise InputError("Pass --task or --route, not both.")
    with open_lore(kb, verbose=verbose) as lore:
        if not task:
            task = None if route or tag else _infer_task_name(lore, file)
        tags = parse_tag_arguments(tag or ())
        options: dict[str, Any] = {"model": model.value, "abstain": abstain, "tags": tags}
        empty_result = lore.predict(task, [], **options)  # validates the task and options before any input is read
        is_routed = isinstance(empty_result, RoutedPredictResult)
        if task is None:
            warn_if_owner_missing(lore, tags)

        table = open_table(file, text_column, encoding=encoding)
        column_index = select_text_column(table, text_column)
        withheld_reasons: dict[str, str] = {}
        with on_ray(ray):
            writer = PredictionWriter(table, sys.stdout, as_json=as_json, is_routed=is_routed)
            for predictions in lore.predict_batches(task, writer.iter_text_batches(column_index), **options):
                writer.write_predictions(predictions)
                if isinstance(predictions, RoutedPredictResult):
                    withheld_reasons |= predictions.withheld
    print_warnings(f"the texts for {name} got no label: {reason}." for name, reason in withheld_reasons.items())


@app.command()
def evaluate(
    files: Annotated[list[str], Argument(metavar="FILE...", help="Labelled files.")],
    task: TaskOption = None,
    model: ModelOption = ModelName.cascade,
    text_column: TextColumnOption = None,
    label_column: LabelColumnOption = None,
    task_column: TaskColumnOption = None,
    ignore_column: IgnoreColumnOption = None,
    encoding: EncodingOption = None,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Score tasks' models on labelled files."""
    from ontolore.corpus.reading import read_tasks
    from ontolore.supervisor.inference.evaluation import format_evaluation_table

    evaluations = []
    with open_lore(kb, verbose=verbose) as lore:
        for file in files:
            task_files = read_tasks(
                file,
                task=task,
                text_column=text_column,
                label_column=label_column,
                task_column=task_column,
                ignore_columns=ignore_column or (),
                encoding=encoding,
                check_ownership=False,
            )
            for task_file in task_files:
                examples = task_file.examples
                evaluation = lore.evaluate(task_file.name, examples.texts, examples.labels, model=model.value)
                warnings = [*task_file.warnings, *evaluation.warnings]
                evaluations.append(replace(evaluation, columns=task_file.columns, warnings=warnings))
    print_result(evaluations, as_json=as_json, text=format_evaluation_table(evaluations))


@app.command()
def explain(
    text: str,
    task: Annotated[str, Option(metavar="T")],
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Show which terms decided the student's prediction, and where each was learned."""
    with open_lore(kb, verbose=verbose) as lore:
        print_result(lore.explain(task, text), as_json=as_json)


def _infer_task_name(lore: Lore, file: str) -> str | None:
    """Return the only task that predicts, or else the one named like `file`. None means that texts are routed."""
    task_names = [task.name for task in lore.tasks() if task.student or task.awaits_refresh]
    if len(task_names) == 1:
        return task_names[0]
    file_stem = Path(file).stem
    if file_stem not in task_names:
        return None
    print_notice(f"Answering with {file_stem}, as the file is named. --route sends each text to its own task.")
    return file_stem
