"""The server's throughput, latency and consistency. Requires wrk, which generates the load on the same machine."""

import http.client
import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import batched, count
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import quote

import numpy as np
from support.baselines import fit_tfidf_baseline
from support.data import (
    Tasks,
    copy_lore,
    learn_tasks,
    load_pooled_examples,
    load_tasks,
    open_trained_lore,
    sample_per_class,
)
from support.runner import print_result, run_parts
from support.server import start_server

from ontolore import Lore
from ontolore.supervisor.server_lore import ServerLore

TASK = "Baby"
WARM_UP_SECONDS = 4
LOAD_TEST_SECONDS = 10
MIXED_LOAD_SECONDS = 60
PROBE_TEXT_COUNT = 100
WRK_SCRIPT = """
local bodies = {}
local index = 0
for line in io.lines(%s) do bodies[#bodies + 1] = line end
function request()
  index = index %% #bodies + 1
  return wrk.format("POST", "/api/predict", {["Content-Type"] = "application/json"}, bodies[index])
end
function done(summary, latency)
  local errors = summary.errors
  print(summary.requests * 1e6 / summary.duration, latency:percentile(99) / 1e3,
        errors.status + errors.read + errors.write + errors.connect + errors.timeout)
end
"""
SLOW_QUERY = "SELECT (COUNT(*) AS ?n) { ?a ?b ?c . ?d ?e ?f }"
# True if a task's example count differs from the sum of its labels', or if only one task of a pair exists.
PARTIAL_COMMIT_QUERY = """ASK {
  { SELECT ?task ?n (SUM(?part) AS ?sum) { ?task a lore:Task ; lore:examples ?n ; lore:hasLabel/lore:examples ?part }
    GROUP BY ?task ?n HAVING (?n != SUM(?part)) }
  UNION { SELECT ?pair { ?task tag:pair ?pair } GROUP BY ?pair HAVING (COUNT(*) != 2) }
}"""
INCONSISTENT_READS = "inconsistent reads"


class _Client:
    """A JSON client with one persistent connection. Its methods return the status and the parsed body."""

    def __init__(self, url: str) -> None:
        self._connection = http.client.HTTPConnection(url.removeprefix("http://"))

    def send_request(self, path: str, body: Any = None) -> tuple[int, Any]:
        if body is None:
            self._connection.request("GET", path)
        else:
            self._connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        response = self._connection.getresponse()
        return response.status, json.loads(response.read())

    def run_query(self, sparql: str) -> tuple[int, Any]:
        return self.send_request(f"/sparql?query={quote(sparql)}")


@dataclass(frozen=True)
class _LoadTestResult:
    requests_per_second: float
    p99_ms: float

    def __str__(self) -> str:
        return f"{self.requests_per_second:,.0f} requests per second, p99 {self.p99_ms:.1f} ms"


def _run_load_test(
    url: str, scratch_directory: Path, batches: Sequence[Sequence[str]], connection_count: int
) -> _LoadTestResult:
    """Send `batches` cyclically to /api/predict with wrk, and return the result of the run after the warm-up."""
    bodies_path = scratch_directory / "bodies.jsonl"
    bodies_path.write_text("\n".join(json.dumps({"task": TASK, "texts": texts}) for texts in batches))
    script_path = scratch_directory / "predict.lua"
    script_path.write_text(WRK_SCRIPT % json.dumps(str(bodies_path)))
    for seconds in (WARM_UP_SECONDS, LOAD_TEST_SECONDS):
        command = ["wrk", "-t1", f"-c{connection_count}", f"-d{seconds}s", "--timeout", "30s", "-s", script_path, url]
        output = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    requests_per_second, p99_ms, error_count = output.split()[-3:]
    if int(error_count):
        raise SystemExit(f"{error_count} requests failed")
    return _LoadTestResult(float(requests_per_second), float(p99_ms))


def measure_single_requests(data_directory: Path, scratch_directory: Path) -> None:
    """Load-test with one review per request, on 8 connections."""
    lore = open_trained_lore(data_directory, scratch_directory)
    batches = [[text] for text in load_pooled_examples(data_directory, "amazon20", "test").texts]
    run_load_test = partial(_run_load_test, scratch_directory=scratch_directory, batches=batches, connection_count=8)
    with start_server(lore) as url:
        student_result = run_load_test(url)
    print_result("student", student_result)

    baseline = fit_tfidf_baseline([load_tasks(data_directory, "amazon20", "train")[TASK]])
    with start_server(lore, baseline) as url:
        baseline_result = run_load_test(url)
    print_result("TF-IDF pipeline", baseline_result)
    print_result("throughput ratio", student_result.requests_per_second / baseline_result.requests_per_second)

    with ThreadPoolExecutor(2) as pool, start_server(lore) as url:
        query_futures = [pool.submit(_Client(url).run_query, SLOW_QUERY) for _ in range(2)]
        print_result("student, during two queries that time out", run_load_test(url))
        print_result("  the queries' statuses", [future.result()[0] for future in query_futures])


def measure_batch_requests(data_directory: Path, scratch_directory: Path) -> None:
    """Load-test with 1,000 reviews per request, on 2 connections."""
    batch_size = 1000
    texts = load_pooled_examples(data_directory, "amazon20", "test").texts
    batches = list(batched(texts[: 3 * batch_size], batch_size, strict=True))
    with start_server(open_trained_lore(data_directory, scratch_directory)) as url:
        result = _run_load_test(url, scratch_directory, batches, connection_count=2)
    print_result("reviews per second", f"{batch_size * result.requests_per_second:,.0f}")


def _request_prediction(texts: Sequence[str], observed_scores: set[Any], client: _Client) -> str:
    status, body = client.send_request("/api/predict", {"task": TASK, "texts": texts})
    if status != 200:
        return f"error {status}: {body}"
    observed_scores.add(tuple(tuple(prediction["scores"].values()) for prediction in body["answers"]))
    return "predictions"


def _request_consistency_check(client: _Client) -> str:
    status, body = client.run_query(PARTIAL_COMMIT_QUERY)
    if status != 200:
        return f"error {status}: {body}"
    return INCONSISTENT_READS if body["boolean"] else "queries"


def _repeat_request(url: str, send_request: Callable[[_Client], str], deadline: float) -> Counter[str]:
    """Call `send_request` until `deadline`, and count the outcomes that it returns."""
    client = _Client(url)
    outcomes = Counter[str]()
    while time.monotonic() <= deadline:
        outcomes[send_request(client)] += 1
    return outcomes


def _write_until(deadline: float, lore: Lore, tasks: Tasks, probe_texts: Sequence[str]) -> list[np.ndarray]:
    """Add examples to `TASK`, and pairs of tasks. Return each new student's scores for `probe_texts`."""
    example_sets = list(tasks.values())
    committed_scores = []
    for step in count():
        examples = example_sets[step % len(example_sets)]
        sample = sample_per_class(examples, 10, seed=step)
        lore.learn(TASK, [f"{text} {step}" for text in sample.texts], sample.labels)
        committed_scores.append(lore.predict(TASK, probe_texts).scores)
        if step % 2:
            learn_tasks(lore, {f"left {step}": examples, f"right {step}": examples}, tags={"pair": step})
        if time.monotonic() > deadline:
            break
    return committed_scores


def check_mixed_load(data_directory: Path, scratch_directory: Path) -> None:
    """Send predictions and queries for a minute, while this process adds examples and pairs of tasks."""
    lore = copy_lore(open_trained_lore(data_directory, scratch_directory), scratch_directory / "mixed")
    tests = load_tasks(data_directory, "amazon20", "test")
    probe_texts = tests[TASK].texts[:PROBE_TEXT_COUNT]
    committed_scores = [lore.predict(TASK, probe_texts).scores]
    initial_commit = ServerLore(lore.folder).get_commit_number()
    observed_scores: set[Any] = set()
    requests = [partial(_request_prediction, probe_texts[:size], observed_scores) for size in (1, 8, PROBE_TEXT_COUNT)]
    requests += [_request_consistency_check] * 2
    with start_server(lore) as url, ThreadPoolExecutor(len(requests)) as pool:
        deadline = time.monotonic() + MIXED_LOAD_SECONDS
        futures = [pool.submit(_repeat_request, url, request, deadline) for request in requests]
        committed_scores += _write_until(deadline, lore, tests, probe_texts)
        outcomes = sum((future.result() for future in futures), Counter[str]())

    # All scores in a response must come from one committed student.
    outcomes[INCONSISTENT_READS] += sum(
        not any(np.array_equal(scores, committed[: len(scores)]) for committed in committed_scores)
        for scores in observed_scores
    )
    print_result("commits", ServerLore(lore.folder).get_commit_number() - initial_commit)
    print_result("student versions served", sum(len(scores) == 1 for scores in observed_scores))
    print_result("errors", sum(total for outcome, total in outcomes.items() if outcome.startswith("error")))
    for outcome, total in sorted(outcomes.items()):
        print_result(outcome, f"{total:,}")


def time_cookbook_queries(data_directory: Path, scratch_directory: Path) -> None:
    """Time each cookbook query on amazon20 over HTTP: the median of five runs."""
    with start_server(open_trained_lore(data_directory, scratch_directory)) as url:
        client = _Client(url)
        client.run_query("ASK {}")  # warm-up
        _, cookbook = client.send_request("/api/cookbook")
        for query in cookbook["queries"]:
            seconds = []
            for _ in range(5):
                start_time = time.perf_counter()
                status, body = client.run_query(query["sparql"])
                seconds.append(time.perf_counter() - start_time)
            row_count = len(body["results"]["bindings"]) if "results" in body else 1
            print_result(query["title"], f"{median(seconds):.3f} s, {row_count:,} rows" if status == 200 else body)


def fuzz_routes(data_directory: Path, scratch_directory: Path) -> None:
    """Run schemathesis on every operation, with a fixed seed and 50 cases each."""
    lore = Lore(scratch_directory / "fuzzed")
    if not lore.folder.exists():
        tasks = list(load_tasks(data_directory, "amazon20", "train").items())[:3]
        learn_tasks(lore, {name: sample_per_class(examples, 50, seed=0) for name, examples in tasks})
    with start_server(lore) as url:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", "--seed", "0", "-n", "50"]
        options = ["--checks", "not_a_server_error,response_schema_conformance", "--generation-database", "none"]
        process = subprocess.run([*command, *options], capture_output=True, text=True, cwd=scratch_directory)
    if process.returncode:
        print_result("cases", f"FAILED\n{process.stdout}")
    else:
        print_result("cases", re.findall(r"\d+ generated.*", process.stdout)[-1])


PARTS = {
    "single": measure_single_requests,
    "batches": measure_batch_requests,
    "mixed": check_mixed_load,
    "cookbook": time_cookbook_queries,
    "fuzzing": fuzz_routes,
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
