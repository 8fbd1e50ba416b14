"""The commands that learn and forget."""

import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ontolore.interfaces.cli.console import open_lore, print_notice, print_result, print_warnings
from ontolore.interfaces.cli.gate_notices import warn_if_owner_missing
from ontolore.interfaces.cli.options import (
    DryRunOption,
    EncodingOption,
    IgnoreColumnOption,
    JsonOption,
    KbOption,
    LabelColumnOption,
    LabelMapOption,
    RayOption,
    TagColumnOption,
    TagOption,
    TaskColumnOption,
    TextColumnOption,
    VerboseOption,
    create_typer_app,
)

app = create_typer_app()
TasksArgument = Annotated[list[str] | None, Argument(metavar="[TASK]...", help="Default: all tasks.")]


@app.command()
def learn(
    files: Annotated[list[str], Argument(metavar="FILE...", help="CSV, TSV, JSON Lines, Parquet or xlsx.")],
    task: Annotated[str | None, Option(metavar="T", help="Default: each file's name.")] = None,
    tag: TagOption = None,
    learner: Annotated[
        str | None, Option(metavar="NAME", help="student (the default), or another of docs/learners.md, such as lnb.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Forget the task's old examples first.")] = False,
    force: Annotated[
        bool,
        Option("--force", help="Allow --replace with far fewer labels, and suspect labels and tags."),
    ] = False,
    teach: Annotated[bool, Option("--teach", help="Then train a teacher.")] = False,
    text_column: TextColumnOption = None,
    label_column: LabelColumnOption = None,
    task_column: TaskColumnOption = None,
    tag_column: TagColumnOption = None,
    ignore_column: IgnoreColumnOption = None,
    encoding: EncodingOption = None,
    label_map: LabelMapOption = None,
    new_label: Annotated[
        list[str] | None, Option(metavar="NAME", help="Accept a label that looks like a typo or a placeholder.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Stored with the task. Default: 0.")] = None,
    pipeline: Annotated[
        str | None, Option(metavar="NAME_OR_DIR", help="A spaCy pipeline for names and lemmas. Stored with the task.")
    ] = None,
    dry_run: DryRunOption = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Learn tasks from labelled files, or add examples to them."""
    from ontolore.supervisor.gate.tags import parse_tag_arguments

    with open_lore(kb, verbose=verbose) as lore:
        learn_result = lore.learn_from(
            *files,
            task=task,
            tags=parse_tag_arguments(tag or ()),
            text_column=text_column,
            label_column=label_column,
            task_column=task_column,
            tag_columns=tag_column or (),
            ignore_columns=ignore_column or (),
            encoding=encoding,
            label_map=label_map or (),
            new_labels=new_label or (),
            learner=learner,
            replace=replace,
            force=force,
            seed=seed,
            pipeline=pipeline,
            dry_run=dry_run,
        )
        if not as_json:
            print_result(learn_result, as_json=False)  # before `teach`, which can take minutes
        teach_result = None
        if teach and not dry_run:
            teach_result = lore.teach(*(task_result.task for task_result in learn_result))
    if as_json:
        combined_result = {"tasks": learn_result.tasks, "others": learn_result.others, "teaching": teach_result}
        print_result(combined_result, as_json=True)
    elif teach_result:
        print_result(teach_result, as_json=False)


@app.command()
def triage(
    file: Annotated[str, Argument(metavar="FILE", help="Texts, with or without labels; - for stdin.")],
    tag: TagOption = None,
    text_column: TextColumnOption = None,
    label_column: LabelColumnOption = None,
    ignore_column: IgnoreColumnOption = None,
    encoding: EncodingOption = None,
    no_labels: Annotated[bool, Option("--no-labels", help="Ignore the file's labels.")] = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Report whether texts are a known task, related to some, or novel."""
    from ontolore.corpus.readers.columns import describe_columns
    from ontolore.corpus.reading import read_tasks
    from ontolore.supervisor.gate.tags import parse_tag_arguments

    tags = parse_tag_arguments(tag or ())
    (task_file,) = read_tasks(
        file,
        text_column=text_column,
        label_column=label_column,
        ignore_columns=ignore_column or (),
        encoding=encoding,
        tags=tags,
        labelled=False,
    )
    tags |= task_file.tags
    print_warnings(task_file.warnings)
    labels = None if no_labels else task_file.examples.labels
    used_columns = dict(task_file.columns)
    if no_labels:
        used_columns.pop("label", None)
    if used_columns:
        print_notice(f"Columns: {describe_columns(used_columns)}.")
    with open_lore(kb, verbose=verbose) as lore:
        print_result(lore.triage(task_file.examples.texts, labels, tags=tags), as_json=as_json)
        warn_if_owner_missing(lore, tags)


@app.command()
def teach(
    tasks: TasksArgument = None,
    encoder: Annotated[str | None, Option(metavar="NAME_OR_DIR", help="Default: by language and device.")] = None,
    recipe: Annotated[
        str | None, Option(metavar="NAME", help="pooled (the default), bbsc, bbsc-kt or nb-student.")
    ] = None,
    unlabelled: Annotated[Path | None, Option(metavar="FILE", help="More texts to distil on.")] = None,
    ignore_column: IgnoreColumnOption = None,
    encoding: EncodingOption = None,
    force: Annotated[bool, Option("--force", help="Retrain, even if nothing has changed.")] = False,
    effort: Annotated[float, Option(metavar="X", help="Multiplies the tokens that a teacher may train on.")] = 1,
    ray: RayOption = None,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Train transformer teachers, and distil them into the students."""
    with open_lore(kb, verbose=verbose) as lore:
        result = lore.teach(
            *(tasks or ()),
            encoder=encoder,
            recipe=recipe,
            unlabelled=unlabelled or (),
            ignore_columns=ignore_column or (),
            encoding=encoding,
            force=force,
            effort=effort,
            ray=ray,
        )
        print_result(result, as_json=as_json)


@app.command()
def refresh(
    tasks: TasksArgument = None,
    force: Annotated[bool, Option("--force", help="Retrain even the students that are up to date.")] = False,
    ray: RayOption = None,
    dry_run: DryRunOption = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Let older tasks gain from newer ones, and retrain withdrawn students."""
    with open_lore(kb, verbose=verbose) as lore:
        print_result(lore.refresh(*(tasks or ()), force=force, dry_run=dry_run, ray=ray), as_json=as_json)


@app.command()
def forget(
    task: str,
    texts: Annotated[Path | None, Option(metavar="FILE", help="Forget only these texts.")] = None,
    encoding: EncodingOption = None,
    dry_run: DryRunOption = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Remove a task, or some of its texts, with all their influence."""
    with open_lore(kb, verbose=verbose) as lore:
        print_result(lore.forget(task, texts, encoding=encoding, dry_run=dry_run), as_json=as_json)


@app.command()
def compact(
    drop_texts: Annotated[list[str] | None, Option(metavar="TASK", help="Keep only this task's counts.")] = None,
    dry_run: DryRunOption = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Delete superseded models and, with --drop-texts, a task's texts."""
    from ontolore.supervisor.operations.forget import format_drop_texts_warning

    if drop_texts:
        print_notice(format_drop_texts_warning(drop_texts))
    with open_lore(kb, verbose=verbose) as lore:
        result = lore.compact(drop_texts=drop_texts or (), dry_run=dry_run)
    if drop_texts and not as_json:
        result = dataclasses.replace(result, warnings=result.warnings[1:])  # the first was printed above
    print_result(result, as_json=as_json)
