"""The `experiment` and `fetch` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ontolore.errors import InputError
from ontolore.interfaces.cli.console import open_lore, print_notice, print_result
from ontolore.interfaces.cli.options import (
    EncodingOption,
    IgnoreColumnOption,
    JsonOption,
    LabelColumnOption,
    LabelMapOption,
    RayOption,
    TagColumnOption,
    TextColumnOption,
    VerboseOption,
    create_typer_app,
)

app = create_typer_app()
UnusedKbOption = Annotated[
    Path | None, Option("--kb", metavar="DIR", help="Ignored: this command opens none of your knowledge bases.")
]


@app.command()
def experiment(
    folder: Annotated[str, Argument(metavar="DIR", help="A file for each task, or train/ and test/; or amazon20.")],
    learner: Annotated[
        list[str] | None, Option(metavar="NAME", help="Repeat it, or write a,b. Default: student.")
    ] = None,
    recipe: Annotated[list[str] | None, Option(metavar="NAME", help="pooled, bbsc, bbsc-kt or nb-student.")] = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="hong2020: that paper's table.")] = None,
    task: Annotated[list[str] | None, Option(metavar="T", help="Use only these tasks.")] = None,
    target: Annotated[list[str] | None, Option(metavar="T", help="Score only these; the rest remain sources.")] = None,
    folds: Annotated[int | None, Option(metavar="K", help="Default: the directory's own split, else 5.")] = None,
    orders: Annotated[int | None, Option(metavar="N", help="Task orders. Default: 1, and 0 for recipes.")] = None,
    past: Annotated[str | None, Option(metavar="1,3,9", help="Numbers of past tasks on the curve.")] = None,
    labels: Annotated[int | None, Option(metavar="N", help="At most N labels on the task that is scored.")] = None,
    past_labels: Annotated[int | None, Option(metavar="N", help="At most N labels on each past task.")] = None,
    metric: Annotated[str | None, Option(metavar="M", help="macro-f1 (the default), rare-f1 or accuracy.")] = None,
    features: Annotated[str | None, Option(metavar="F", help="For Naive Bayes: words, terms or paper.")] = None,
    smoothing: Annotated[float | None, Option(metavar="X", help="For Naive Bayes. Default: each one's own.")] = None,
    stop_words: Annotated[Path | None, Option(metavar="FILE", help="Default for paper: DIR/stopwords.txt.")] = None,
    encoder: Annotated[str | None, Option(metavar="NAME_OR_DIR", help="For teachers and learners on vectors.")] = None,
    effort: Annotated[float | None, Option(metavar="X", help="Multiplies a teacher's budget. Default: 1.")] = None,
    unlabelled: Annotated[Path | None, Option(metavar="FILE", help="More texts for teachers to label.")] = None,
    rules: Annotated[list[str] | None, Option(metavar="published|FILE", help="Added to the built-in rules.")] = None,
    seed: Annotated[int, Option(metavar="N", help="For folds, orders, caps and learners.")] = 0,
    keep_repeats: Annotated[bool, Option("--keep-repeats", help="Train on rows that repeat a test text.")] = False,
    text_column: TextColumnOption = None,
    label_column: LabelColumnOption = None,
    tag_column: TagColumnOption = None,
    ignore_column: IgnoreColumnOption = None,
    encoding: EncodingOption = None,
    label_map: LabelMapOption = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: a directory in ./ontolore-experiments.")] = None,
    ray: RayOption = None,
    kb: UnusedKbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Compare learners and teacher recipes on a directory of tasks, and write CSV and an HTML report. Resumable."""
    try:
        past_task_counts = [int(size) for size in past.split(",")] if past else []
    except ValueError:
        raise InputError(f"Cannot read --past {past}. Expected comma-separated task counts, such as 1,3,9.") from None
    with open_lore(kb, verbose=verbose) as lore:
        report = lore.experiment(
            folder,
            learners=_split_names(learner),
            recipes=_split_names(recipe),
            preset=preset,
            tasks=task,
            targets=target,
            folds=folds,
            orders=orders,
            past=past_task_counts,
            labels=labels,
            past_labels=past_labels,
            metric=metric,
            features=features,
            smoothing=smoothing,
            stop_words=stop_words,
            encoder=encoder,
            effort=effort,
            unlabelled=unlabelled,
            rules=rules,
            seed=seed,
            keep_repeats=keep_repeats,
            text_column=text_column,
            label_column=label_column,
            tag_columns=tag_column,
            ignore_columns=ignore_column,
            encoding=encoding,
            label_map=label_map,
            out=out,
            ray=ray,
        )
    print_result(report, as_json=as_json)


@app.command()
def fetch(
    name: Annotated[str, Argument(metavar="NAME", help="amazon20.")],
    cache: Annotated[
        Path | None, Option(metavar="DIR", help="Default: $ONTOLORE_CACHE, else ~/.cache/ontolore.")
    ] = None,
    mirror: Annotated[str | None, Option(metavar="URL", help="Another base URL that serves the same files.")] = None,
    kb: UnusedKbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Download a public data set, verify its checksums, and print its directory in the cache."""
    from ontolore.supervisor.experiments.datasets import DATA_SETS

    with open_lore(kb, verbose=verbose) as lore:
        directory = str(lore.fetch(name, cache=cache, mirror=mirror))
    print_notice(f"Credit: {DATA_SETS[name].credit}")
    print_result({"name": name, "folder": directory}, as_json=as_json, text=directory)


def _split_names(option_values: list[str] | None) -> list[str]:
    """Split each value at the commas before its first colon. Later commas separate one learner's settings.

    >>> _split_names(["student, nb-t", "lnb:a=1,b=2"])
    ['student', 'nb-t', 'lnb:a=1,b=2']
    """
    names: list[str] = []
    for value in option_values or ():
        separator_count = value.partition(":")[0].count(",")
        names.extend(name.strip() for name in value.split(",", separator_count))
    return names
