"""Measures the time and memory of calls and commands."""

import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

import psutil

ONTOLORE_COMMAND = (sys.executable, "-P", "-m", "ontolore")


def time_call(function: Callable[..., object], *args: object) -> float:
    """Return the wall-clock seconds that `function(*args)` takes."""
    start_time = time.perf_counter()
    function(*args)
    return time.perf_counter() - start_time


def time_command(*arguments: object) -> str:
    """Run `ontolore` in a subprocess, and discard its output.

    Args:
        *arguments: The command line. Each argument is converted to a string.

    Returns:
        The wall-clock time, and the peak memory of the process and its children together.

    Raises:
        SystemExit: If the command fails.
    """
    command = [*ONTOLORE_COMMAND, *map(str, arguments)]
    peak_bytes = 0
    with TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr)
        while process.poll() is None:
            with suppress(psutil.Error):
                resident_bytes = sum(member.memory_info().rss for member in (process, *process.children()))
                peak_bytes = max(peak_bytes, resident_bytes)
            time.sleep(0.01 if time.perf_counter() - start_time < 5 else 0.2)
        seconds = time.perf_counter() - start_time
        if process.returncode:
            stderr.seek(0)
            raise SystemExit(f"ontolore {arguments[0]} failed with status {process.returncode}:\n{stderr.read()}")
    return format_cost(seconds, peak_bytes)


def format_cost(seconds: float, peak_bytes: int) -> str:
    """Format a command's time and peak memory."""
    return f"{seconds:.1f} s, {peak_bytes / 1e9:.2f} GB"


def sum_cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    """Return the user and system CPU time of `processes`, including that of their terminated children."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def sum_peak_kibibytes(processes: Iterable[psutil.Process]) -> int:
    """Return the sum of the peak resident memory of `processes`. Linux only."""
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in processes)
    return sum(int(peak) for status in statuses for peak in re.findall(r"VmHWM:\s*(\d+)", status))
