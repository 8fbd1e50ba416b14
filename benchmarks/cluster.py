"""`refresh` on a Ray cluster and on one machine, which needs two idle cores; and `predict` on a million reviews.

BENCHMARK_TASKS and BENCHMARK_REVIEWS override the sizes.
"""

import os
import shutil
import subprocess
import time
from contextlib import nullcontext
from itertools import cycle, islice
from pathlib import Path

import pandas as pd
import psutil
from support.data import copy_lore, load_pooled_examples, open_trained_lore
from support.ray_cluster import start_cluster
from support.runner import print_result, run_parts
from support.synthetic_data import generate_tasks, learn_synthetic_tasks
from support.timing import ONTOLORE_COMMAND, format_cost, time_command

from ontolore import Lore

TASK_COUNT = int(os.environ.get("BENCHMARK_TASKS", 200))
REVIEW_COUNT = int(os.environ.get("BENCHMARK_REVIEWS", 1_000_000))
BATCH_COUNT = 10


def time_refresh(data_directory: Path, scratch_directory: Path) -> None:
    """Refresh 200 tasks that were learned in ten batches. Each worker is a one-CPU node, pinned to its own core."""
    tasks = generate_tasks(data_directory, TASK_COUNT)
    stale_lore = Lore(scratch_directory / f"synthetic-{TASK_COUNT}")
    if not stale_lore.folder.exists():
        for batch_index in range(BATCH_COUNT):
            learn_synthetic_tasks(stale_lore, tasks[batch_index::BATCH_COUNT])
    cores = sorted(os.sched_getaffinity(0))
    probe_texts = tasks[0].examples.texts
    seconds_by_worker_count = {}
    distinct_scores = set()
    for worker_count, description in enumerate(["this machine, without Ray", "one worker", "two workers"]):
        node_options = [{"num_cpus": 1, "core": core} for core in islice(cycle(cores), worker_count)]
        with copy_lore(stale_lore, scratch_directory / "refreshed") as lore:
            with start_cluster(*node_options) if node_options else nullcontext() as cluster:
                start_time = time.perf_counter()
                start_cpu_time = time.process_time()
                result = lore.refresh(ray=cluster.address if cluster else None)
                seconds = time.perf_counter() - start_time
                cpu_seconds = time.process_time() - start_cpu_time
            distinct_scores.add(b"".join(lore.predict(task.name, probe_texts).scores.tobytes() for task in tasks))
        seconds_by_worker_count[worker_count] = seconds
        print_result(
            f"{description}: {len(result.retrained)} students retrained",
            f"{seconds:.1f} s; the writer's CPU {cpu_seconds:.1f} s",
        )
    print_result("speed-up of two workers over one", f"{seconds_by_worker_count[1] / seconds_by_worker_count[2]:.2f}")
    print_result("every student's scores are bitwise identical", len(distinct_scores) == 1)


def _write_review_files(data_directory: Path, output_directory: Path) -> None:
    texts = load_pooled_examples(data_directory, "amazon20", "test").texts
    frame = pd.DataFrame({"id": range(REVIEW_COUNT), "text": list(islice(cycle(texts), REVIEW_COUNT))})
    output_directory.mkdir(exist_ok=True)
    frame.to_csv(output_directory / "reviews.csv", index=False)
    frame.to_json(output_directory / "reviews.jsonl", orient="records", lines=True)
    frame.to_parquet(output_directory / "reviews.parquet")
    lines = (" ".join(text.split()) + "\n" for text in frame["text"])
    (output_directory / "reviews.txt").write_text("".join(lines), "utf-8")


def _time_piped_predict(input_path: Path, options: list[str]) -> str:
    command = [*ONTOLORE_COMMAND, "predict", "-", *options]
    peak_bytes = 0
    start_time = time.perf_counter()
    with (
        psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process,
        input_path.open("rb") as input_file,
    ):
        while block := input_file.read(1 << 20):
            process.stdin.write(block)
            peak_bytes = max(peak_bytes, process.memory_info().rss)
    if process.returncode:
        raise SystemExit(f"ontolore predict failed with status {process.returncode}")
    return format_cost(time.perf_counter() - start_time, peak_bytes)


def time_bulk_predict(data_directory: Path, scratch_directory: Path) -> None:
    """Time an `ontolore predict` process with a student on a million reviews."""
    input_directory = scratch_directory / "million"
    _write_review_files(data_directory, input_directory)
    kb_directory = open_trained_lore(data_directory, scratch_directory).folder
    options = ["--task", "Baby", "--model", "student", "--kb", str(kb_directory)]
    for path in sorted(input_directory.iterdir()):
        megabytes = path.stat().st_size / 1e6
        print_result(f"{path.name}, {megabytes:.0f} MB, to CSV", time_command("predict", path, *options))
    csv_path = input_directory / "reviews.csv"
    print_result("reviews.csv to JSON Lines", time_command("predict", csv_path, "--json", *options))
    print_result("reviews.csv through a pipe, to CSV", _time_piped_predict(csv_path, options))
    shutil.rmtree(input_directory)


if __name__ == "__main__":
    run_parts(__doc__, {"workers": time_refresh, "million": time_bulk_predict})
