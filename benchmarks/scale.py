"""Time, memory and disk usage of one knowledge base as it grows to 1,000 tasks.

Building all sizes takes about 20 minutes, and `--scratch` keeps them. The plot is written to docs/scale.png.
"""

import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import batched
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

import psutil
from support.data import copy_lore
from support.runner import print_result, run_parts
from support.synthetic_data import SyntheticTask, build_frame, generate_tasks, learn_synthetic_tasks
from support.timing import sum_peak_kibibytes, time_command

from ontolore import Lore

TASK_COUNTS = (100, 200, 400, 600, 800, 1000)
BATCH_SIZE = 25  # tasks
PROBE_COUNT = 20
PLOT_PATH = Path(__file__).parents[1] / "docs" / "scale.png"
TERM_QUERY = "SELECT ?task ?strength { ?polarity lore:term term:great ; lore:task ?task ; lore:strength ?strength }"
POLICY_RULE = """# A secret task is never a source.
CONSTRUCT { ?source lore:forbiddenFor ?target } WHERE { ?source tag:secret 'yes' . ?target a lore:Task }"""


@dataclass(frozen=True)
class _LearningCost:
    mean_seconds: float
    mean_source_count: float
    peak_megabytes: float  # of the process and its children


@cache
def _get_tasks(data_directory: Path) -> list[SyntheticTask]:
    return generate_tasks(data_directory, TASK_COUNTS[-1])


def _open_lore(data_directory: Path, scratch_directory: Path, task_count: int) -> Lore:
    """Open the knowledge base with `task_count` tasks. If it does not exist, build it from the next smaller one."""
    kb_directory = scratch_directory / f"{task_count} tasks"
    if not kb_directory.exists():
        previous_count = max((count for count in TASK_COUNTS if count < task_count), default=0)
        temporary_directory = scratch_directory / "incomplete"
        if previous_count:
            lore = copy_lore(_open_lore(data_directory, scratch_directory, previous_count), temporary_directory)
        else:
            shutil.rmtree(temporary_directory, ignore_errors=True)
            lore = Lore(temporary_directory)
        with lore:
            for batch in batched(_get_tasks(data_directory)[previous_count:task_count], BATCH_SIZE, strict=False):
                learn_synthetic_tasks(lore, batch)
        temporary_directory.rename(kb_directory)
    return Lore(kb_directory)


def _get_disk_megabytes(directory: Path) -> float:
    """Return the size of `directory`. A file with several hard links counts once."""
    file_statuses = (path.stat() for path in directory.rglob("*"))
    size_by_inode = {status.st_ino: status.st_size for status in file_statuses}
    return sum(size_by_inode.values()) / 1e6


def _measure_learning_cost(kb_directory: Path, tasks: list[SyntheticTask]) -> _LearningCost:
    """Learn `tasks` one at a time. The first is a warm-up, and is excluded from the means."""
    lore = Lore(kb_directory)
    seconds = []
    source_counts = []
    for task in tasks:
        start_time = time.perf_counter()
        result = lore.learn(task.name, task.examples.texts, task.examples.labels, tags=task.tags)
        seconds.append(time.perf_counter() - start_time)
        source_counts.append(len(result.granted))
    process = psutil.Process()
    peak_megabytes = sum_peak_kibibytes([process, *process.children()]) / 1e3
    return _LearningCost(fmean(seconds[1:]), fmean(source_counts[1:]), peak_megabytes)


def _write_plot(values_by_title: dict[str, list[float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 2.6), layout="constrained")
    for axes, (title, values) in zip(figure.subplots(1, len(values_by_title)), values_by_title.items(), strict=True):
        axes.plot(TASK_COUNTS, values, marker="o")
        axes.set(title=title, xlabel="Tasks", xlim=(0, 1.05 * TASK_COUNTS[-1]), ylim=(0, 1.2 * max(values)))
    figure.savefig(PLOT_PATH, dpi=100)


def measure_disk_usage(data_directory: Path, scratch_directory: Path) -> None:
    """Measure the disk usage at each size, in MB."""
    for task_count in TASK_COUNTS:
        lore = _open_lore(data_directory, scratch_directory, task_count)
        print_result(f"{task_count} tasks", _get_disk_megabytes(lore.folder))


def measure_growth(data_directory: Path, scratch_directory: Path) -> None:
    """At each size, learn the same 20 new tasks one at a time in a new process."""
    probe_tasks = generate_tasks(data_directory, PROBE_COUNT + 1, seed=1)
    lores = {count: _open_lore(data_directory, scratch_directory, count) for count in TASK_COUNTS}
    costs = []
    disk_megabytes = []
    for task_count, lore in lores.items():
        probe_directory = copy_lore(lore, scratch_directory / "probed").folder
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            cost = pool.submit(_measure_learning_cost, probe_directory, probe_tasks).result()
        costs.append(cost)
        disk_megabytes.append(_get_disk_megabytes(lore.folder))
        print_result(
            f"{task_count} tasks",
            f"{cost.mean_seconds:.2f} s, {cost.peak_megabytes:.0f} MB; {cost.mean_source_count:.0f} sources; "
            f"{disk_megabytes[-1]:.0f} MB on disk",
        )
    _write_plot(
        {
            "Seconds to learn one more task": [cost.mean_seconds for cost in costs],
            "Peak memory, MB": [cost.peak_megabytes for cost in costs],
            "Disk, MB": disk_megabytes,
        }
    )


def time_read_commands(data_directory: Path, scratch_directory: Path) -> None:
    """Time read-only commands at 1,000 tasks, each in a new process."""
    lore = _open_lore(data_directory, scratch_directory, TASK_COUNTS[-1])
    task = _get_tasks(data_directory)[-1]
    text_path = scratch_directory / "one.csv"
    build_frame([task])[["text"]].head(1).to_csv(text_path, index=False)
    commands = {
        "tasks": ["tasks"],
        "predict one text": ["predict", text_path, "--task", task.name],
        "query one term": ["query", TERM_QUERY],
        "why": ["why", task.name],
        "triage": ["triage", text_path, "--tag", "owner=public"],
        "route one text": ["predict", text_path, "--tag", "owner=public"],
        "check": ["check"],
    }
    print_result("--help", time_command("--help"))
    for description, arguments in commands.items():
        print_result(description, time_command(*arguments, "--kb", lore.folder))


def time_write_commands(data_directory: Path, scratch_directory: Path) -> None:
    """Time commands that write at 1,000 tasks, each in a new process."""
    lore = copy_lore(_open_lore(data_directory, scratch_directory, TASK_COUNTS[-1]), scratch_directory / "written")
    private_task = next(task for task in _get_tasks(data_directory) if task.tags["owner"] != "public")
    task_path = scratch_directory / "new.csv"
    build_frame(generate_tasks(data_directory, 1, seed=1))[["text", "label"]].to_csv(task_path, index=False)
    rule_path = scratch_directory / "secrets.rq"
    rule_path.write_text(POLICY_RULE)
    commands = {
        "learn": ["learn", task_path, "--tag", "owner=public"],
        "tag, with a new owner": ["tag", private_task.name, "owner=another"],
        "rules add, a policy rule": ["rules", "add", rule_path],
        "forget": ["forget", "new"],
    }
    for description, arguments in commands.items():
        print_result(description, time_command(*arguments, "--kb", lore.folder))


PARTS = {
    "disk": measure_disk_usage,
    "growth": measure_growth,
    "reading": time_read_commands,
    "writing": time_write_commands,
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
