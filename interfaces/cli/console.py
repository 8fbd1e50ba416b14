"""The commands' output: results on stdout; notices, progress and log messages on stderr."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.progress import Progress

    from ontolore.supervisor.lore import Lore

# Control characters are escaped, so that users' texts cannot contain terminal escape sequences.
_CONTROL_CHARACTER_ESCAPES = {
    code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"
}
_MIN_STEPS_FOR_PARTIAL_PROGRESS = 100


@contextmanager
def open_lore(directory: Path | None, *, verbose: bool) -> Iterator[Lore]:
    """Open the knowledge base, with its progress and log messages on stderr.

    Progress is shown as a bar on a terminal, and otherwise as lines.

    Args:
        directory: The knowledge base's directory, or None for the default.
        verbose: Write all log records. Progress is then shown as lines, because the records would corrupt a bar.

    Yields:
        The `Lore`, which is closed when the block ends.
    """
    from ontolore.interfaces.stderr_logging import log_to_stderr
    from ontolore.supervisor.lore import Lore

    progress_bar = _ProgressBar()
    report_progress = progress_bar.update if sys.stderr.isatty() and not verbose else _print_progress
    try:
        with log_to_stderr(verbose=verbose), Lore(directory, progress=report_progress) as lore:
            yield lore
    finally:
        progress_bar.stop()


def print_result(result: Any, *, as_json: bool, text: str | None = None) -> None:
    """Write a command's result to stdout.

    Args:
        result: Any value that `to_json` accepts.
        as_json: Write `result` as one line of JSON.
        text: What to write if `as_json` is False. Default: `str(result)`.
    """
    if as_json:
        print(to_json(result))
    else:
        print_text(str(result) if text is None else text)


def print_text(text: str) -> None:
    """Write `text` to stdout, with its control characters escaped."""
    print(text.translate(_CONTROL_CHARACTER_ESCAPES))


def print_notice(message: str) -> None:
    """Write `message` to stderr, with its control characters escaped."""
    print(message.translate(_CONTROL_CHARACTER_ESCAPES), file=sys.stderr)


def print_warnings(warnings: Iterable[str]) -> None:
    """Write each of `warnings` to stderr, prefixed with "Warning:"."""
    for warning in warnings:
        print_notice(f"Warning: {warning}")


def to_json(value: Any) -> str:
    """Return `value` as one line of JSON. It may contain dataclasses, dates and mappings."""
    return json.dumps(value, ensure_ascii=False, default=_to_serializable)


def _to_serializable(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, date):
        return value.isoformat()
    return dict(value)


def _print_progress(stage: str, completed: int, total: int) -> None:
    """Print a line at the end of a stage, and after each quarter of a long one."""
    is_quarter = total >= _MIN_STEPS_FOR_PARTIAL_PROGRESS and completed % (total // 4) == 0
    if completed and (completed == total or is_quarter):
        print_notice(f"{stage}: {completed}/{total}")


class _ProgressBar:
    """Shows a bar for the current stage, and erases it when the stage is complete."""

    def __init__(self) -> None:
        self._display: Progress | None = None
        self._stage = ""

    def update(self, stage: str, completed: int, total: int) -> None:
        if self._display is None or stage != self._stage:
            self.stop()
            self._display = _create_progress_display(stage)
            self._display.start()
            self._stage = stage
        self._display.update(self._display.task_ids[0], completed=completed, total=total)
        if completed == total:
            self.stop()

    def stop(self) -> None:
        if self._display is not None:
            self._display.stop()
        self._display = None


def _create_progress_display(stage: str) -> Progress:
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    display.add_task(stage)
    return display
