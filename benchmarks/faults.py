"""Interrupts commands at random times, and compares the resulting state with an uninterrupted run.

It reads no data set.
"""

import io
import multiprocessing
import os
import random
import shutil
import signal
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any
from unittest.mock import patch

from support import invariants
from support.interruption import KB_DIRECTORY, CommandResult, Interruption, run_command
from support.runner import run_parts

from ontolore import Lore
from ontolore.interfaces.cli import main
from ontolore.kb.index.snapshots import Index

SAMPLE_DIRECTORY = Path(str(files("ontolore.corpus")), "sample", "train")
ENCODER = "google/bert_uncased_L-2_H-128_A-2"
SECRET = "zyxquorble"
PROBE_TEXTS = ["sturdy and reliable", "loud, flimsy junk", SECRET, "the item is 123456", "the item is qxzjkv"]
RULE = """# The task backpacks is never a source.
CONSTRUCT { task:backpacks lore:forbiddenFor ?target } WHERE { ?target a lore:Task }"""
FAILURE_KINDS = (
    "lost commit",
    "partial commit",
    "failed check",
    "inconsistent index",
    "noncompliant model",
    "different scores",
    "unerased text",
    "leftovers",
    "unclean exit",
)
# The fraction of a run in which the interpreter is starting, and has no signal handlers yet.
_STARTUP_FRACTION = 0.15


@dataclass(frozen=True)
class Scenario:
    """A command to interrupt.

    Attributes:
        fixture: The knowledge base to start from, "reviews" or "codes". None starts without one.
        command: The arguments of `ontolore`.
        needs_refresh: Whether to run `refresh` if a task has no student after the command is rerun.
        erased_text: A text that no file may contain after the command is rerun.
    """

    fixture: str | None
    command: tuple[str, ...]
    needs_refresh: bool = False
    erased_text: str | None = None


SCENARIOS = {
    "first learn": Scenario(None, ("learn", str(SAMPLE_DIRECTORY / "kettles.csv"))),
    "learn": Scenario("reviews", ("learn", str(SAMPLE_DIRECTORY / "headphones.csv"))),
    "teach": Scenario("codes", ("teach", "--encoder", ENCODER)),
    "rules add": Scenario("reviews", ("rules", "add", "isolate.rq"), needs_refresh=True),
    "forget": Scenario("reviews", ("forget", "kettles"), needs_refresh=True, erased_text=SECRET),
    "forget --texts": Scenario(
        "reviews", ("forget", "kettles", "--texts", "secrets.csv"), needs_refresh=True, erased_text=SECRET
    ),
    "compact": Scenario("reviews", ("compact", "--drop-texts", "kettles"), erased_text="awful for patient"),
}


@dataclass
class CampaignResult:
    """The number of interrupted runs, their failures by kind, and the longest time from a signal to the exit."""

    interruption_count: int = 0
    failure_counts: Counter[str] = field(default_factory=Counter)
    max_exit_seconds: float = 0.0

    def __str__(self) -> str:
        failures = "; ".join(f"{kind} {self.failure_counts[kind]}" for kind in FAILURE_KINDS)
        return f"{failures}; interrupted runs {self.interruption_count}; slowest exit {self.max_exit_seconds:.3f} s"


def _run_in_process(kb_directory: Path, *command: str) -> None:
    """Run a command in this process. Ignore its output and its exit status, because a rerun may be rejected."""
    with suppress(SystemExit), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        main([*command, "--kb", str(kb_directory)])


def _create_fixtures(scenarios: list[Scenario]) -> None:
    """Write the commands' input files and initial knowledge bases to the working directory."""
    Path("isolate.rq").write_text(RULE)
    secret_rows = "".join(f"The {SECRET} is awful for patient {index},negative\n" for index in range(6))
    Path("secrets.csv").write_text(f"text,label\n{secret_rows}")
    for fixture in ("reviews", "codes"):
        shutil.rmtree(fixture, ignore_errors=True)
    task_files = [str(SAMPLE_DIRECTORY / f"{name}.csv") for name in ("kettles", "backpacks", "alarm_clocks")]
    _run_in_process(Path("reviews"), "learn", *task_files)
    _run_in_process(Path("reviews"), "learn", "secrets.csv", "--task", "kettles")
    _run_in_process(Path("reviews"), "refresh")
    if any(scenario.fixture == "codes" for scenario in scenarios):
        # Each code is unique, so only a teacher can learn this task.
        rng = random.Random(0)
        codes = ["".join(rng.choices("0123456789" if index % 2 else "qxzjkvw", k=6)) for index in range(120)]
        with Lore("codes") as lore:
            lore.learn("codes", [f"the item is {code}" for code in codes], ["word", "number"] * 60)


def _reset_knowledge_base(scenario: Scenario) -> Path:
    shutil.rmtree(KB_DIRECTORY, ignore_errors=True)
    if scenario.fixture:
        shutil.copytree(scenario.fixture, KB_DIRECTORY)
    return KB_DIRECTORY.absolute()


@contextmanager
def _start_fork_server(scenarios: list[Scenario]) -> Iterator[Callable[..., CommandResult]]:
    """Start a process that has loaded all code that the commands need, but has not started RocksDB.

    Yields:
        A function that resets the knowledge base, and calls `run_command` for a scenario in that process.
    """
    with patch.object(Index, "publish_snapshot"), patch.object(Index, "get_snapshot"):
        _create_fixtures(scenarios)
        for scenario in scenarios:
            _run_in_process(_reset_knowledge_base(scenario), *scenario.command)
    client_connection, server_connection = multiprocessing.Pipe()

    def serve_requests() -> None:
        for arguments, interruption, options in iter(server_connection.recv, None):
            server_connection.send(run_command(arguments, interruption, **options))

    def run_scenario(scenario: Scenario, interruption: Interruption | None = None, **options: Any) -> CommandResult:
        arguments = [*scenario.command, "--kb", str(_reset_knowledge_base(scenario))]
        client_connection.send((arguments, interruption, options))
        return client_connection.recv()

    server = multiprocessing.get_context("fork").Process(target=serve_requests)
    server.start()
    try:
        yield run_scenario
    finally:
        client_connection.send(None)
        server.join()


def _find_failures(
    scenario: Scenario, result: CommandResult, valid_hashes: list[str], expected_scores: object
) -> tuple[int | None, list[str]]:
    """Check the knowledge base after an interruption, and again after rerunning the command.

    Returns:
        The number of durable commits, or None if no commit produces this state; and the kinds of failure.
    """
    kb_directory = KB_DIRECTORY.absolute()
    actual_hash = invariants.hash_knowledge_base(kb_directory)
    commit_count = valid_hashes.index(actual_hash) if actual_hash in valid_hashes else None
    has_failed = {
        "partial commit": commit_count is None,
        "lost commit": commit_count is not None and commit_count < len(result.commit_hashes),
    }
    with Lore(kb_directory) as lore:
        if actual_hash != invariants.NO_KNOWLEDGE_BASE:
            has_failed["inconsistent index"] = not invariants.is_index_consistent(kb_directory)
            has_failed["failed check"] = not lore.check()
            has_failed["noncompliant model"] = invariants.serves_noncompliant_model(lore)
        _run_in_process(kb_directory, *scenario.command)
        if scenario.erased_text:
            has_failed["unerased text"] = invariants.contains_text(kb_directory, scenario.erased_text)
        if scenario.needs_refresh and not all(task.student for task in lore.tasks()):
            _run_in_process(kb_directory, "refresh")
        has_failed["different scores"] = invariants.get_scores_by_task(lore, PROBE_TEXTS) != expected_scores
    temporary_paths = list(Path(tempfile.gettempdir()).glob("*ontolore*"))
    leftover_files = invariants.find_leftover_files(kb_directory)
    has_failed["leftovers"] = bool(result.orphan_count or temporary_paths or leftover_files)
    return commit_count, [kind for kind, is_failure in has_failed.items() if is_failure]


def _sample_interruption(
    rng: random.Random, signal_number: int, phase_seconds: list[float], *, fork: bool, by_phase: bool
) -> Interruption:
    """Choose a uniformly random time in the run or, with `by_phase`, in a random phase between commits."""
    min_fraction = 0 if fork or signal_number == signal.SIGKILL else _STARTUP_FRACTION
    delay_seconds = rng.uniform(min_fraction, 1.1) * sum(phase_seconds)
    if not by_phase:
        return Interruption(signal_number, 0, delay_seconds)
    phase_index = rng.randrange(len(phase_seconds))
    return Interruption(signal_number, phase_index, rng.random() * phase_seconds[phase_index])


@dataclass
class _Campaign:
    run_scenario: Callable[..., CommandResult]
    signal_numbers: list[int]
    spawned_run_count: int
    rng: random.Random
    result: CampaignResult = field(default_factory=CampaignResult)

    def interrupt_scenario(self, name: str, run_count: int) -> None:
        scenario = SCENARIOS[name]
        initial_hash = invariants.hash_knowledge_base(_reset_knowledge_base(scenario))
        reference = self.run_scenario(scenario, fork=True, hash_commits=True)
        if reference.status or not reference.commit_hashes:
            raise SystemExit(f"The uninterrupted run of {name} failed or made no commit: {reference.stderr}")
        valid_hashes = [initial_hash, *reference.commit_hashes]
        with Lore(KB_DIRECTORY) as lore:
            expected_scores = invariants.get_scores_by_task(lore, PROBE_TEXTS)
        phase_seconds_by_fork = {True: reference.phase_seconds}
        if self.spawned_run_count:
            phase_seconds_by_fork[False] = self.run_scenario(scenario, fork=False).phase_seconds

        runs_by_commit_count = Counter[int | None]()
        while runs_by_commit_count.total() < run_count:
            run_index = runs_by_commit_count.total()
            fork = run_index >= self.spawned_run_count
            # Uniform sampling alone would seldom hit the short phases between commits and after the last one.
            by_phase = fork and run_index % 2 == 1
            signal_number = self.signal_numbers[self.result.interruption_count % len(self.signal_numbers)]
            interruption = _sample_interruption(
                self.rng, signal_number, phase_seconds_by_fork[fork], fork=fork, by_phase=by_phase
            )
            run = self.run_scenario(scenario, interruption, fork=fork)
            if run.status == 0:  # it finished before the signal, so update the timings and retry
                phase_seconds_by_fork[fork] = run.phase_seconds
                continue
            commit_count, failures = _find_failures(scenario, run, valid_hashes, expected_scores)
            if not run.is_clean_exit(signal_number, reference.stderr):
                failures.append("unclean exit")
            if failures:
                print(f"  {name}, {signal.Signals(signal_number).name}: {', '.join(failures)}. {run}", flush=True)
            runs_by_commit_count[commit_count] += 1
            self.result.interruption_count += 1
            self.result.failure_counts.update(failures)
            self.result.max_exit_seconds = max(self.result.max_exit_seconds, run.seconds)
        histogram = ", ".join(str(runs_by_commit_count[count]) for count in range(len(valid_hashes)))
        print(f"  {name}: interrupted after 0 to {len(reference.commit_hashes)} commits: {histogram} times", flush=True)


def run_campaign(
    scratch_directory: Path,
    run_counts: Mapping[str, int],
    signal_numbers: list[int],
    *,
    spawned_run_count: int = 0,
    seed: int = 0,
) -> CampaignResult:
    """Interrupt scenarios repeatedly. This changes the working directory, and requires that RocksDB has not started.

    Args:
        scratch_directory: The parent of the working directory.
        run_counts: The number of interrupted runs for each key of `SCENARIOS`.
        signal_numbers: The signals to send, in rotation.
        spawned_run_count: The number of each scenario's runs that start a new interpreter. The others are forked.
        seed: The random seed for the times of the signals.

    Returns:
        The counts of runs and failures.

    Raises:
        SystemExit: If a command fails without an interruption.
    """
    working_directory = scratch_directory / "faults"
    (working_directory / "tmp").mkdir(parents=True, exist_ok=True)
    os.chdir(working_directory)
    os.environ["TMPDIR"] = tempfile.tempdir = str(Path("tmp").absolute())
    scenarios = [SCENARIOS[name] for name in run_counts]
    with _start_fork_server(scenarios) as run_scenario:
        _create_fixtures(scenarios)  # again, because the first fixtures have no index
        campaign = _Campaign(run_scenario, signal_numbers, spawned_run_count, random.Random(seed))
        for name, run_count in run_counts.items():
            campaign.interrupt_scenario(name, run_count)
    print(f"  {campaign.result}")
    return campaign.result


def _run_campaign_in_subprocess(scratch_directory: Path, run_counts: Mapping[str, int], signals: list[int]) -> None:
    """Run a campaign without starting RocksDB in this process, and exit with status 1 if it finds a failure."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        future = pool.submit(run_campaign, scratch_directory.absolute(), run_counts, signals, spawned_run_count=1)
    if future.result().failure_counts:
        raise SystemExit(1)


def inject_kills(_data_directory: Path, scratch_directory: Path) -> None:
    """Send SIGKILL to 200 runs."""
    run_counts = {
        "first learn": 15,
        "learn": 35,
        "teach": 20,
        "rules add": 40,
        "forget": 25,
        "forget --texts": 25,
        "compact": 40,
    }
    _run_campaign_in_subprocess(scratch_directory, run_counts, [signal.SIGKILL])


def inject_interrupts(_data_directory: Path, scratch_directory: Path) -> None:
    """Send SIGINT or SIGTERM to 21 runs."""
    _run_campaign_in_subprocess(scratch_directory, dict.fromkeys(SCENARIOS, 3), [signal.SIGINT, signal.SIGTERM])


if __name__ == "__main__":
    run_parts(__doc__, {"kills": inject_kills, "interrupts": inject_interrupts})
