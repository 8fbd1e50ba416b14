"""The command line of a benchmark script, and its output."""

import argparse
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

# A part of a benchmark takes the data directory and a scratch directory. Its docstring is printed as its heading.
type Part = Callable[[Path, Path], None]


def run_parts(description: str | None, parts: Mapping[str, Part]) -> None:
    """Parse the command line, and run the selected parts.

    Args:
        description: The script's help text.
        parts: The parts by the name that `--only` accepts, in their default order.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory that contains amazon20 and the other data sets")
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts), help="the parts to run")
    parser.add_argument("--scratch", type=Path, help="keep the knowledge bases in this directory, and reuse them")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        scratch_directory = arguments.scratch or Path(temporary_directory)
        scratch_directory.mkdir(parents=True, exist_ok=True)
        for name in arguments.only:
            print(f"\n{name}: {parts[name].__doc__}", flush=True)
            parts[name](arguments.data, scratch_directory)


def print_result(description: str, value: object) -> None:
    """Print one line of results. A float is rounded to one decimal place."""
    formatted_value = f"{value:.1f}" if isinstance(value, float) else value
    print(f"  {description:<67} {formatted_value}", flush=True)
