"""Draws an experiment's three plots."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ontolore.supervisor.experiments.statistics import CurvePoint, Summary, TaskScore

_MAX_NAME_LENGTH = 32
_MAX_LABELLED_TASKS = 60  # with more tasks, the heat map has no tick labels, and the bar chart shows the first ones
_BAR_GROUP_WIDTH = 0.84


class PlotData(Protocol):
    """The members of `ExperimentReport` that the plots read."""

    @property
    def metric(self) -> str: ...
    @property
    def summary(self) -> list[Summary]: ...
    @property
    def tasks(self) -> list[TaskScore]: ...
    @property
    def curve(self) -> list[CurvePoint]: ...
    @property
    def similarity(self) -> dict[str, dict[str, float]]: ...
    def get_score(self, row: Summary | TaskScore) -> float: ...


def plot_task_scores(report: PlotData) -> Figure:
    """Return a bar chart of each method's score on each task."""
    tasks = list(report.similarity)[:_MAX_LABELLED_TASKS]
    methods = [row.method for row in report.summary]
    scores = {(row.method, row.task): 100 * report.get_score(row) for row in report.tasks}
    figure_width = min(max(6.0, 2.5 + 0.085 * len(tasks) * (len(methods) + 1)), 14)
    figure, axes = _create_figure(figure_width, 4.2)

    bar_width = _BAR_GROUP_WIDTH / len(methods)
    legend_handles = []
    for index, method in enumerate(methods):
        positions = np.arange(len(tasks)) - _BAR_GROUP_WIDTH / 2 + (index + 0.5) * bar_width
        heights = [scores[method, task] for task in tasks]
        legend_handles.append(axes.bar(positions, heights, bar_width, color=_get_color(index)))

    title = "Each task after all the others"
    if len(tasks) < len(report.similarity):
        title += f" (the first {len(tasks)} tasks)"
    axes.set_xticks(range(len(tasks)), map(_format_name, tasks), rotation=40, ha="right", rotation_mode="anchor")
    axes.set(title=title, ylabel=report.metric, ylim=(0, 100), xlim=(-0.6, len(tasks) - 0.4))
    _add_grid_and_legend(figure, legend_handles, methods)
    return figure


def plot_learning_curve(report: PlotData) -> Figure:
    """Return a line chart for each kind of curve, against the number of past tasks."""
    kinds = list(dict.fromkeys(point.kind for point in report.curve))
    methods = [row.method for row in report.summary]
    figure = Figure((2 + 4.6 * len(kinds), 4), layout="constrained")
    legend_handles = {}
    for axes, kind in zip(figure.subplots(1, len(kinds), squeeze=False)[0], kinds, strict=True):
        for index, method in enumerate(methods):
            points = [point for point in report.curve if point.method == method and point.kind == kind]
            if kind == "arrivals":
                _draw_arrival_gains(axes, points, _get_color(index))
            else:
                legend_handles[method] = _draw_scores(axes, points, _get_color(index), report.metric)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel("past tasks")
    _add_grid_and_legend(figure, list(legend_handles.values()), methods)
    return figure


def plot_similarity(report: PlotData) -> Figure:
    """Return a heat map of the similarity of each source to each target."""
    targets = list(report.similarity)
    sources = sorted(set(targets).union(*report.similarity.values()))
    matrix = np.array([[report.similarity[target].get(source, np.nan) for source in sources] for target in targets])
    figure, axes = _create_figure(min(4.2 + 0.22 * len(sources), 14), min(2.4 + 0.22 * len(targets), 13))
    limit = max(np.abs(np.nan_to_num(matrix)).max(), 0.01)
    colormap = colormaps["RdBu"].with_extremes(bad="#cccccc")
    image = axes.imshow(matrix, cmap=colormap, vmin=-limit, vmax=limit, aspect="auto", interpolation="none")
    if len(sources) <= _MAX_LABELLED_TASKS:
        source_names = map(_format_name, sources)
        axes.set_xticks(range(len(sources)), source_names, rotation=50, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(targets)), map(_format_name, targets))
    axes.set(title="Task similarity", xlabel="source", ylabel="target")
    figure.colorbar(image)
    return figure


PLOTS: dict[str, Callable[[PlotData], Figure]] = {
    "bars": plot_task_scores,
    "curve": plot_learning_curve,
    "similarity": plot_similarity,
}
CAPTIONS = {
    "bars": "Per-domain scores, with all the other tasks as the past.",
    "curve": "The score against the number of past tasks, with a band for the 95% interval of the gain over having"
    " none; --past adds points. Along the task orders: the mean gain of the tasks that have arrived so far.",
    "similarity": "Heat map of how far the same terms signal the same labels. The gate did not assess the grey pairs.",
}


def _draw_arrival_gains(axes: Axes, points: Sequence[CurvePoint], color: Any) -> None:
    past_counts = [point.past_tasks for point in points]
    gains = [np.nan if point.gain is None else 100 * point.gain for point in points]
    axes.plot(past_counts, gains, marker=".", color=color)
    axes.set(title="Along the task orders", ylabel="gain on arrival, mean so far")


def _draw_scores(axes: Axes, points: Sequence[CurvePoint], color: Any, metric: str) -> Line2D:
    """Draw the scores with a band for their confidence interval, and return the line."""
    past_counts = [point.past_tasks for point in points]
    scores = 100 * np.array([point.score for point in points])
    margins = 100 * np.array([point.gain_margin or 0 for point in points])
    (line,) = axes.plot(past_counts, scores, marker="o", color=color)
    lower_bounds = (scores - margins).clip(0)
    upper_bounds = (scores + margins).clip(max=100)
    axes.fill_between(past_counts, lower_bounds, upper_bounds, color=color, alpha=0.1, linewidth=0)
    axes.set(title="Progressive curve", ylabel=f"{metric}, mean over the tasks")
    return line


def _create_figure(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.add_subplot()


def _add_grid_and_legend(figure: Figure, legend_handles: list[Any], methods: list[str]) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_axisbelow(True)
        axes.grid(axis="y", color="#e5e5e5")
    figure.legend(legend_handles, map(_format_name, methods), loc="outside right upper", frameon=False)


def _get_color(index: int) -> Any:
    """Return the ten dark colours of the palette first, and then its ten light ones."""
    return colormaps["tab20"](2 * index % 20 + index // 10 % 2)


def _format_name(name: str) -> str:
    """Truncate a name, and escape it so that Matplotlib does not parse it as mathtext."""
    if len(name) > _MAX_NAME_LENGTH:
        name = f"{name[: _MAX_NAME_LENGTH - 1]}…"
    return name.replace("$", r"\$")
