"""Writes an experiment's report as CSV files, and as one self-contained HTML page."""

import io
import warnings
from pathlib import Path

from ontolore.csv_writer import format_csv
from ontolore.display import render_html_table
from ontolore.errors import InputError
from ontolore.formatting import format_percent
from ontolore.supervisor.experiments.results import TABLES, ExperimentReport, render_tables
from ontolore.supervisor.files import write_atomically

_PAGE_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>Ontolore experiment</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; display: block; overflow-x: auto; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; border-bottom: 1px solid #ddd; text-align: right }
th:first-child, td:first-child { text-align: left }
h4 { margin: 1.6rem 0 .4rem } figure { margin: 2rem 0 } figcaption, dd { color: #555 }
dl { display: grid; grid-template-columns: max-content auto }
svg { max-width: 100%; height: auto }
</style>
<h1>Ontolore experiment</h1>
"""
_GLOSSARY = {
    "alone": "The score with no past tasks.",
    "gain": "The score after all the other tasks, minus the score alone.",
    "forward": "The score on arrival in a task order, minus the score alone.",
    "backward": "The score after all the other tasks, minus the score on arrival.",
    "forgetting": "The best score measured since arrival, minus the score after all the other tasks.",
}
_EMPTY_SVG_METADATA = dict.fromkeys(("Date", "Creator", "Format", "Type"))


def write_report(report: ExperimentReport, output_directory: Path) -> None:
    """Write a CSV file for each of the report's tables, and report.html.

    Args:
        report: The experiment's results.
        output_directory: An existing directory.

    Raises:
        InputError: If a file cannot be written.
    """
    try:
        for table_name in TABLES:
            records = report.get_records(table_name)
            table = format_csv(records[0], (record.values() for record in records))
            _write_text(output_directory / f"{table_name}.csv", table)
        _write_text(output_directory / "report.html", _render_page(report))
    except InputError as error:
        raise InputError(f"{error} The trial results are cached, so run the experiment again.") from None


def _write_text(path: Path, text: str) -> None:
    with write_atomically(path) as output:
        output.write(text.encode())


def _render_page(report: ExperimentReport) -> str:
    definitions = "".join(f"<dt>{term}</dt><dd>{meaning}</dd>" for term, meaning in _GLOSSARY.items())
    sections = [
        _PAGE_HEAD + render_tables(report),
        f"<dl>{definitions}</dl>",
        *_render_plots(report),
        f"<h4>Each task's {report.metric}</h4>{_render_task_scores(report)}",
        f"<h4>Settings</h4>{_render_settings(report)}</html>\n",
    ]
    return "\n".join(sections)


def _render_task_scores(report: ExperimentReport) -> str:
    scores = {(row.task, row.method): format_percent(report.get_score(row)) for row in report.tasks}
    methods = [row.method for row in report.summary]
    rows = ([task, *(scores[task, method] for method in methods)] for task in report.similarity)
    return render_html_table(["task", *methods], rows)


def _render_settings(report: ExperimentReport) -> str:
    rows = (
        [name, ", ".join(map(str, value)) if isinstance(value, tuple) else value]
        for name, value in vars(report.settings).items()
        if value not in (None, ())
    )
    return render_html_table(["option", "value"], rows)


def _render_plots(report: ExperimentReport) -> list[str]:
    """Return a `figure` element with inline SVG for each plot."""
    from matplotlib import rc_context

    from ontolore.supervisor.experiments.plots import CAPTIONS, PLOTS

    figures = []
    # Text is written as text, not as paths, so the browser's fonts render the scripts that Matplotlib's fonts lack.
    with (
        rc_context({"svg.fonttype": "none", "svg.hashsalt": "ontolore", "text.usetex": False}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for kind, plot in PLOTS.items():
            buffer = io.StringIO()
            plot(report).savefig(buffer, format="svg", metadata=_EMPTY_SVG_METADATA)
            document = buffer.getvalue()
            svg = document[document.index("<svg") :]
            figures.append(f"<figure>{svg}<figcaption>{CAPTIONS[kind]}</figcaption></figure>")
    return figures
