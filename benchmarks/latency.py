"""The latency of each feature through three interfaces: Python in a warm process, a new CLI process, and HTTP.

Each cell is the wall-clock time in seconds, with the CPU time in parentheses.
"""

import os
import subprocess
import time
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
import requests
from support.data import Tasks, copy_lore, learn_tasks, load_tasks
from support.runner import run_parts
from support.server import start_server
from support.timing import ONTOLORE_COMMAND, sum_cpu_seconds, time_call

from ontolore import Lore
from ontolore.corpus.examples import Examples
from ontolore.formatting import format_table

QUERY = "SELECT ?name ?strength { [] lore:term term:great ; lore:task/lore:name ?name ; lore:strength ?strength }"
RULE = """# A retired task is never a source.
CONSTRUCT { ?source lore:forbiddenFor ?target } WHERE { ?source tag:state "retired" . ?target a lore:Task }"""
FACTS = 'term:great a lore:Entity . task:new tag:market "north" .'


@dataclass(frozen=True)
class Workload:
    """The data for one table of results.

    Attributes:
        train: The tasks of the knowledge base.
        tests: The test examples of each task.
        task: The task to predict, explain and correct.
        source: Another task, for `why`.
        new_examples: The examples of a task that is not in `train`.
    """

    train: Tasks
    tests: Tasks
    task: str
    source: str
    new_examples: Examples

    @property
    def unlabelled_texts(self) -> list[str]:
        """The test texts of all tasks."""
        return [text for test in self.tests.values() for text in test.texts]

    @property
    def correction(self) -> Examples:
        """The first new example, with a different label."""
        other_label = next(label for label in self.new_examples.classes if label != self.new_examples.labels[0])
        return Examples(self.new_examples.texts[:1], (other_label,))


@dataclass(frozen=True)
class Feature:
    """One operation, in each interface.

    Attributes:
        name: The row's heading.
        call: The Python call.
        command: The arguments of `ontolore`.
        request: The HTTP method, path and JSON body, or None if the feature has no route.
        warm_up: Whether to time a second call. False for a feature that writes, or is slow.
    """

    name: str
    call: Callable[[Lore], object]
    command: list[str]
    request: tuple[str, str, Any] | None = None
    warm_up: bool = True


def _write_input_files(workload: Workload) -> None:
    """Write the files that the features name to the working directory."""
    examples_by_file = {
        "test.csv": workload.tests[workload.task],
        "new.csv": workload.new_examples,
        "correction.csv": workload.correction,
    }
    for file_name, examples in examples_by_file.items():
        pd.DataFrame({"text": examples.texts, "label": examples.labels}).to_csv(file_name, index=False)
    pd.DataFrame({"text": workload.unlabelled_texts}).to_csv("pool.csv", index=False)
    Path("retired.rq").write_text(RULE)
    Path("facts.ttl").write_text(FACTS)


def _list_read_features(workload: Workload) -> list[Feature]:
    task = workload.task
    source = workload.source
    test = workload.tests[task]
    new = workload.new_examples
    text = new.texts[0]
    pool = workload.unlabelled_texts
    task_option = ["--task", task]
    # fmt: off
    return [
        Feature("predict", lambda lore: lore.predict(task, pool), ["predict", "pool.csv", *task_option],
                ("POST", "/api/predict", {"task": task, "texts": pool})),
        Feature("routing", lambda lore: lore.predict(None, pool), ["predict", "pool.csv", "--route"],
                ("POST", "/api/predict", {"texts": pool})),
        Feature("evaluate", lambda lore: lore.evaluate(task, test.texts, test.labels),
                ["evaluate", "test.csv", *task_option]),
        Feature("explain", lambda lore: lore.explain(task, text), ["explain", *task_option, "--", text],
                ("POST", "/api/explain", {"task": task, "text": text})),
        Feature("why", lambda lore: lore.why(task, source=source), ["why", task, "--source", source],
                ("GET", f"/api/why?task={task}&source={source}", None)),
        Feature("query", lambda lore: lore.query(QUERY), ["query", QUERY], ("GET", f"/sparql?query={QUERY}", None)),
        Feature("tasks", Lore.tasks, ["tasks"], ("GET", "/api/tasks", None)),
        Feature("triage", lambda lore: lore.triage(new.texts, new.labels), ["triage", "new.csv"],
                ("POST", "/api/triage", {"texts": new.texts, "labels": new.labels})),
        Feature("suggest", lambda lore: lore.suggest(task, pool), ["suggest", "pool.csv", *task_option],
                ("POST", "/api/suggest", {"task": task, "texts": pool})),
        Feature("discover", lambda lore: lore.discover(pool), ["discover", "pool.csv"]),
        Feature("export-model", lambda lore: lore.export_model(task), ["export-model", task]),
        Feature("rules list", lambda lore: lore.rules.list(), ["rules", "list"], ("GET", "/api/rules", None)),
        Feature("rules test", lambda lore: lore.rules.test(), ["rules", "test"]),
        Feature("rules try", lambda lore: lore.rules.try_("retired.rq"), ["rules", "try", "retired.rq"],
                ("PUT", "/api/rules/retired?dry_run=true", {"text": RULE})),
    ]
    # fmt: on


def _list_single_run_features(workload: Workload) -> list[Feature]:
    """Return the features that write or are slow, in an order in which none is a no-op."""
    task = workload.task
    new = workload.new_examples
    correction = workload.correction
    build_feature = partial(Feature, warm_up=False)
    # fmt: off
    return [
        build_feature("rules add", lambda lore: lore.rules.add("retired.rq"), ["rules", "add", "retired.rq"],
                      ("PUT", "/api/rules/retired", {"text": RULE})),
        build_feature("correct", lambda lore: lore.learn(task, correction.texts, correction.labels),
                      ["learn", "correction.csv", "--task", task],
                      ("POST", "/api/correct", {"task": task, "texts": correction.texts, "labels": correction.labels})),
        build_feature("learn", lambda lore: lore.learn("new", new.texts, new.labels), ["learn", "new.csv"]),
        build_feature("tag", lambda lore: lore.tag("new", state="retired"), ["tag", "new", "state=retired"]),
        build_feature("import", lambda lore: lore.import_("facts.ttl"), ["import", "facts.ttl"]),
        build_feature("refresh", Lore.refresh, ["refresh"]),
        build_feature("export", Lore.export, ["export"]),
        build_feature("check", Lore.check, ["check"]),
        build_feature("forget", lambda lore: lore.forget("new"), ["forget", "new"]),
        build_feature("compact", Lore.compact, ["compact"]),
    ]
    # fmt: on


def _get_process_tree_cpu_seconds() -> float:
    process = psutil.Process()
    return sum_cpu_seconds([process, *process.children(recursive=True)])


def _measure_call(function: Callable[[], object], *, warm_up: bool) -> str:
    if warm_up:
        function()
    start_cpu_seconds = _get_process_tree_cpu_seconds()
    seconds = time_call(function)
    return f"{seconds:.3f} ({_get_process_tree_cpu_seconds() - start_cpu_seconds:.2f})"


def _run_command(kb_directory: Path, arguments: list[str]) -> None:
    environment = {**os.environ, "ONTOLORE_KB": str(kb_directory)}
    process = subprocess.run([*ONTOLORE_COMMAND, *arguments], env=environment, capture_output=True, check=False)
    if process.returncode:
        raise SystemExit(f"ontolore {arguments[0]} failed with status {process.returncode}: {process.stderr.decode()}")


def _measure_workload(workload: Workload, scratch_directory: Path) -> None:
    working_directory = (scratch_directory / f"latency-{time.time_ns()}").absolute()
    working_directory.mkdir()
    initial_lore = learn_tasks(Lore(working_directory / "initial"), workload.train)  # also warms up this process
    python_lore = copy_lore(initial_lore, working_directory / "python")
    cli_lore = copy_lore(initial_lore, working_directory / "cli")
    http_lore = copy_lore(initial_lore, working_directory / "http")
    rows = []
    with chdir(working_directory), start_server(http_lore) as url, requests.Session() as session:
        session.trust_env = False

        def send_request(method: str, path: str, body: Any) -> None:
            session.request(method, url + path, json=body).raise_for_status()

        # The first correction starts the server's writer, which then loads its compiled code.
        source_label = workload.train[workload.source].labels[0]
        send_request("POST", "/api/correct", {"task": workload.source, "texts": ["fine"], "labels": [source_label]})
        _write_input_files(workload)
        for feature in (*_list_read_features(workload), *_list_single_run_features(workload)):
            python_time = _measure_call(partial(feature.call, python_lore), warm_up=feature.warm_up)
            cli_time = _measure_call(partial(_run_command, cli_lore.folder, feature.command), warm_up=False)
            http_time = "-"
            if feature.request:
                http_time = _measure_call(partial(send_request, *feature.request), warm_up=feature.warm_up)
            rows.append([feature.name, python_time, cli_time, http_time])
    print(format_table(["seconds (CPU)", "Python", "CLI", "HTTP"], rows))


def measure_small_workload(_data_directory: Path, scratch_directory: Path) -> None:
    """Time every feature on the bundled sample."""
    package_directory = Path(str(files("ontolore.corpus")))
    train = load_tasks(package_directory, "sample", "train")
    tests = load_tasks(package_directory, "sample", "test")
    workload = Workload(train, tests, task="headphones", source="kettles", new_examples=tests["flashlights"])
    _measure_workload(workload, scratch_directory)


def measure_large_workload(data_directory: Path, scratch_directory: Path) -> None:
    """Time every feature on airlines, chinese and clinc150, with all their test texts as the unlabelled input."""
    train: Tasks = {}
    tests: Tasks = {}
    for data_set in ("airlines", "chinese", "clinc150"):
        train |= load_tasks(data_directory, data_set, "train")
        tests |= load_tasks(data_directory, data_set, "test")
    new_examples = train.pop("Southwest")
    workload = Workload(train, tests, task="United", source="Delta", new_examples=new_examples)
    _measure_workload(workload, scratch_directory)


if __name__ == "__main__":
    run_parts(__doc__, {"small": measure_small_workload, "large": measure_large_workload})
