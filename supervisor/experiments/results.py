"""The report of an experiment, and its aggregation from trial results."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ontolore.display import build_data_frame, render_html_table
from ontolore.errors import InputError
from ontolore.formatting import format_percent, format_table
from ontolore.supervisor.experiments.learner_trials import TrialResult
from ontolore.supervisor.experiments.plan import Measurement
from ontolore.supervisor.experiments.settings import METRICS, PRESETS, ExperimentSettings
from ontolore.supervisor.experiments.statistics import (
    CurvePoint,
    Estimate,
    Summary,
    TaskResults,
    TaskScore,
    compute_curves,
    compute_metrics,
    estimate_mean,
)
from ontolore.supervisor.results import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type MethodResults = Mapping[Measurement, Mapping[int, TrialResult]]  # by measurement, then by fold
type ResultsByMethod = Mapping[str, MethodResults]

TABLES = ("summary", "tasks", "curve", "trials")
_ESTIMATE_FIELDS = ("gain", "against_first", "forward_transfer", "backward_transfer", "forgetting")  # of `Summary`


class ReportSection(NamedTuple):
    """A table of the summary, formatted for display."""

    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True, repr=False)
class ExperimentReport(Report):
    """The result of `Lore.experiment`. Scores are fractions from 0 to 1.

    Attributes:
        folder: The output directory, which has the same tables as CSV files, and report.html.
        setting: A sentence that describes the data and the split.
        settings: The options, with defaults applied.
        repeats: The number of training rows that are near-duplicates of a test text, summed over the folds.
        summary: A row for each method.
        tasks: A row for each method and target.
        curve: The points of each method's learning curves.
        similarity: The gate's similarity, by target and then by source.
        trials: A row for each method, measurement and fold.
        notes: Warnings and caveats.
    """

    folder: str
    setting: str
    settings: ExperimentSettings
    repeats: int
    summary: list[Summary]
    tasks: list[TaskScore]
    curve: list[CurvePoint]
    similarity: dict[str, dict[str, float]]
    trials: list[dict[str, Any]]
    notes: list[str]

    @property
    def metric(self) -> str:
        """The display name of the experiment's metric."""
        return METRICS[str(self.settings.metric)]

    def get_score(self, row: Summary | TaskScore) -> float:
        """Return the score of `row` in the experiment's metric."""
        return float(getattr(row, str(self.settings.metric).replace("-", "_")))

    def build_sections(self) -> list[ReportSection]:
        """Format the summary as a table of scores and a table of differences, omitting empty columns and tables."""
        rows = self.summary
        score_columns: dict[str, Sequence[object]] = {
            "accuracy": [format_percent(row.accuracy) for row in rows],
            "macro-F1": [format_percent(row.macro_f1) for row in rows],
            "rare-class F1": [f"{100 * row.rare_f1:.2f}" for row in rows],
            "published": [f"{100 * row.published:.2f}" if row.published else None for row in rows],
            "train s": [f"{row.train_seconds:.2f}" for row in rows],
            "predict s": [f"{row.predict_seconds:.2f}" for row in rows],
            "model KB": [f"{row.model_bytes / 1000:,.0f}" for row in rows],
        }
        difference_columns: dict[str, Sequence[object]] = {
            "alone": [None if row.alone is None else format_percent(row.alone) for row in rows],
            "gain": [row.gain for row in rows],
            f"against {rows[0].method}": [row.against_first for row in rows],
            "forward": [row.forward_transfer for row in rows],
            "backward": [row.backward_transfer for row in rows],
            "forgetting": [row.forgetting for row in rows],
        }
        columns_by_title = {
            "Each task after all the others: means over the tasks": score_columns,
            f"Differences in {self.metric}, paired by task, with 95% intervals": difference_columns,
        }
        sections = []
        for title, all_columns in columns_by_title.items():
            columns = {name: column for name, column in all_columns.items() if any(column)}
            if columns:
                cells = [
                    [row.method, *(str(column[index] or "-") for column in columns.values())]
                    for index, row in enumerate(rows)
                ]
                sections.append(ReportSection(title, ["method", *columns], cells))
        return sections

    def __str__(self) -> str:
        tables = [f"{title}\n{format_table(header, rows)}" for title, header, rows in self.build_sections()]
        footer = "\n".join([*self.notes, f"Report: {self.folder}/report.html"])
        return "\n\n".join([self.setting, *tables, footer])

    def _repr_html_(self) -> str:
        return render_tables(self)

    def get_records(self, part: str = "summary") -> list[dict[str, Any]]:
        """Return one of the report's tables as dictionaries.

        Args:
            part: "summary", "tasks", "curve" or "trials".

        Returns:
            A dictionary for each row. An estimate becomes the two keys `NAME` and `NAME_margin`.

        Raises:
            InputError: If `part` is not a table's name.
        """
        if part not in TABLES:
            raise InputError(f"There is no table {part}. Choose from: {', '.join(TABLES)}.")
        if part == "summary":
            return [_flatten_summary(row) for row in self.summary]
        return [row if isinstance(row, dict) else vars(row) for row in getattr(self, part)]

    def to_pandas(self, part: str = "summary") -> Any:
        """Return one of the report's tables as a pandas data frame.

        Args:
            part: "summary", "tasks", "curve" or "trials".

        Returns:
            The rows and columns of that table's CSV file.

        Raises:
            InputError: If `part` is not a table's name, or pandas is not installed.
        """
        return build_data_frame(self.get_records(part))

    def plot(self, kind: Literal["bars", "curve", "similarity"] = "bars") -> "Figure":  # noqa: UP037
        """Draw one of the report's plots.

        Args:
            kind: "bars" for each task's scores, "curve" for the learning curves, or "similarity" for a heat map.

        Returns:
            A Matplotlib figure.

        Raises:
            InputError: If `kind` is unknown.
        """
        from ontolore.supervisor.experiments.plots import PLOTS

        if kind not in PLOTS:
            raise InputError(f"There is no plot {kind}. Choose from: {', '.join(PLOTS)}.")
        return PLOTS[kind](self)


def render_tables(report: ExperimentReport) -> str:
    """Return the report's setup, summary tables and notes as HTML."""
    elements = [f"<p>{escape(report.setting)}</p>"]
    for title, header, rows in report.build_sections():
        elements.append(f"<h4>{escape(title)}</h4>{render_html_table(header, rows)}")
    elements += [f"<p>{escape(note)}</p>" for note in report.notes]
    return "\n".join(elements)


def build_report(
    results: ResultsByMethod,
    rare_labels: Mapping[str, str],
    settings: ExperimentSettings,
    *,
    output_directory: str,
    setup_description: str,
    overlap_count: int,
    notes: list[str],
) -> ExperimentReport:
    """Aggregate trial results.

    Args:
        results: The results of all trials. The first method is the baseline for `Summary.against_first`.
        rare_labels: The least frequent label of each target.
        settings: The experiment's options.
        output_directory: The report's `folder`.
        setup_description: The report's `setting`.
        overlap_count: The report's `repeats`.
        notes: The notes about the setup. The trials' own notes are appended.

    Returns:
        The report.
    """
    published_scores = PRESETS[settings.preset].published if settings.preset else {}
    summaries = []
    task_scores = []
    curve_points = []
    baseline_results: list[TaskResults] = []
    for method, method_results in results.items():
        task_results = _group_by_task(method_results, rare_labels, str(settings.metric))
        scores = [result.build_task_score(method) for result in task_results]
        against_first = estimate_mean(
            result.final_score - baseline.final_score
            for result, baseline in zip(task_results, baseline_results, strict=False)
        )
        summaries.append(_summarize_scores(scores, against_first, published_scores.get(method)))
        task_scores += scores
        curve_points += compute_curves(method, task_results)
        baseline_results = baseline_results or task_results
    return ExperimentReport(
        folder=output_directory,
        setting=setup_description,
        settings=settings,
        repeats=overlap_count,
        summary=summaries,
        tasks=task_scores,
        curve=curve_points,
        similarity=_collect_similarities(results),
        trials=_build_trial_rows(results, rare_labels),
        notes=notes + _collect_trial_notes(results),
    )


def _group_by_task(method_results: MethodResults, rare_labels: Mapping[str, str], metric: str) -> list[TaskResults]:
    results_by_task: dict[str, dict[Measurement, list[TrialResult]]] = {task: {} for task in rare_labels}
    for measurement, results_by_fold in method_results.items():
        results_by_task[measurement.trial_key.task][measurement] = list(results_by_fold.values())
    return [TaskResults(results_by_task[task], rare_label, metric) for task, rare_label in rare_labels.items()]


def _list_final_results(method_results: MethodResults) -> list[tuple[str, TrialResult]]:
    """Return the target and the result of each fold of each measurement at the stage "final"."""
    return [
        (measurement.trial_key.task, result)
        for measurement, results_by_fold in method_results.items()
        if measurement.stage == "final"
        for result in results_by_fold.values()
    ]


def _collect_similarities(results: ResultsByMethod) -> dict[str, dict[str, float]]:
    """Return each target's similarities from its first final trial, sorted by target."""
    similarities: dict[str, dict[str, float]] = {}
    for method_results in results.values():
        for task, result in _list_final_results(method_results):
            similarities.setdefault(task, dict(result.similarity))
    return dict(sorted(similarities.items()))


def _collect_trial_notes(results: ResultsByMethod) -> list[str]:
    notes = []
    for method, method_results in results.items():
        note_counts = Counter(result.note for _, result in _list_final_results(method_results) if result.note)
        notes += [f"{method}, in {count} of its final trials: {note}." for note, count in note_counts.items()]
    return notes


def _summarize_scores(scores: Sequence[TaskScore], against_first: Estimate | None, published: float | None) -> Summary:
    alone = estimate_mean(score.alone for score in scores)
    return Summary(
        method=scores[0].method,
        accuracy=fmean(score.accuracy for score in scores),
        macro_f1=fmean(score.macro_f1 for score in scores),
        rare_f1=fmean(score.rare_f1 for score in scores),
        published=published,
        alone=alone.mean if alone else None,
        gain=estimate_mean(score.gain for score in scores),
        against_first=against_first,
        forward_transfer=estimate_mean(score.forward_transfer for score in scores),
        backward_transfer=estimate_mean(score.backward_transfer for score in scores),
        forgetting=estimate_mean(score.forgetting for score in scores),
        train_seconds=fmean(score.train_seconds for score in scores),
        predict_seconds=fmean(score.predict_seconds for score in scores),
        model_bytes=round(fmean(score.model_bytes for score in scores)),
    )


def _flatten_summary(summary: Summary) -> dict[str, Any]:
    record = {}
    for name, value in vars(summary).items():
        if name in _ESTIMATE_FIELDS:
            record[name] = value.mean if value else None
            record[f"{name}_margin"] = value.margin if value else None
        else:
            record[name] = value
    return record


def _build_trial_rows(results: ResultsByMethod, rare_labels: Mapping[str, str]) -> list[dict[str, Any]]:
    return [
        _build_trial_row(method, measurement, fold, result, rare_labels[measurement.trial_key.task])
        for method, method_results in results.items()
        for measurement, results_by_fold in method_results.items()
        for fold, result in results_by_fold.items()
    ]


def _build_trial_row(
    method: str, measurement: Measurement, fold: int, result: TrialResult, rare_label: str
) -> dict[str, Any]:
    metrics = compute_metrics(result.confusion, rare_label)
    return {
        "method": method,
        "task": measurement.trial_key.task,
        "fold": fold + 1,
        "stage": measurement.stage,
        "order": measurement.order,
        "past_tasks": len(measurement.trial_key.past),
        "test_texts": sum(count for _, _, count in result.confusion),
        **{name.replace("-", "_"): score for name, score in metrics.items()},
        **{name: value for name, value in vars(result).items() if name not in ("confusion", "similarity")},
    }
