"""Runs SPARQL in a subprocess with a time limit and a memory limit. This is the parent's side; see worker.py."""

import atexit
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakSet

from ontolore.errors import InputError, LimitError, QueryError
from ontolore.ipc import ModuleProcess, receive_message, send_message
from ontolore.kb.rdf.ntriples import serialize_ntriples
from ontolore.kb.sparql import worker
from ontolore.kb.sparql.results import QueryResult
from ontolore.kb.sparql.worker import TIMEOUT_EXIT_STATUS, ErrorKind, Operation
from ontolore.limits import MAX_QUERY_MEGABYTES, QUERY_TIMEOUT_SECONDS
from ontolore.ontology.names import Node, Triple

logger = logging.getLogger(__name__)

type Solution = dict[str, Node]  # the value of each bound variable, by its name with "?"

_MAX_TIMEOUT_SECONDS = 86_400
_MIN_MEGABYTES = 256
_MAX_IDLE_SANDBOXES = 8


@dataclass(frozen=True)
class QueryLimits:
    """The time and memory that one query or rule may use.

    Raises:
        InputError: If a limit is out of range.
    """

    seconds: float = QUERY_TIMEOUT_SECONDS
    megabytes: int = MAX_QUERY_MEGABYTES

    def __post_init__(self) -> None:
        if not (0 < self.seconds <= _MAX_TIMEOUT_SECONDS and self.megabytes >= _MIN_MEGABYTES):
            raise InputError(
                f"The time limit must be above 0 and at most a day, and the memory limit {_MIN_MEGABYTES} MB or more."
            )

    @classmethod
    def from_environment(cls) -> QueryLimits:
        """Return the defaults, as overridden by ONTOLORE_TIME_LIMIT and ONTOLORE_MEMORY_LIMIT.

        Raises:
            InputError: If either variable is not a number, or is out of range.
        """
        try:
            seconds = float(os.environ.get("ONTOLORE_TIME_LIMIT", cls.seconds))
            megabytes = int(os.environ.get("ONTOLORE_MEMORY_LIMIT", cls.megabytes))
        except ValueError:
            raise InputError("ONTOLORE_TIME_LIMIT takes seconds, and ONTOLORE_MEMORY_LIMIT whole megabytes.") from None
        return cls(seconds, megabytes)


class _Call(NamedTuple):
    name: str  # with which error messages start
    arguments: dict[str, Any]


class Sandbox:
    """One graph in one subprocess. Get one with `open_sandbox`.

    Queries are not validated here: pass users' text through validation.py. Any method may raise LimitError, which ends
    the subprocess, or OSError if the store on disk is corrupt. A query may also raise SyntaxError or QueryError.

    Args:
        limits: The time limit of each query, and the memory limit of the subprocess.
    """

    def __init__(self, limits: QueryLimits) -> None:
        self.limits = limits
        self._worker = ModuleProcess(worker.__name__, str(limits.megabytes))
        _all_sandboxes.add(self)

    @property
    def is_alive(self) -> bool:
        """Whether the subprocess is running."""
        return self._worker.process.poll() is None

    def open_store(self, directory: Path | None, *, writable: bool = False) -> None:
        """Replace the graph.

        Args:
            directory: An Oxigraph store on disk, or None for an empty store in memory.
            writable: Whether the store on disk may be changed.
        """
        self._update_graph(Operation.OPEN, directory=directory and str(directory), writable=writable)

    def add_triples(self, triples: Iterable[Triple], graph: Node | None = None) -> None:
        """Add `triples` to the named `graph`, or to the default graph."""
        self._update_graph(Operation.ADD, serialize_ntriples(triples), graph=graph and graph.strip("<>"))

    def add_ntriples(self, ntriples: bytes) -> None:
        """Add the serialized triples `ntriples` to the default graph."""
        self._update_graph(Operation.ADD, ntriples)

    def remove_triples(self, triples: Iterable[Triple]) -> None:
        """Remove `triples` from the default graph."""
        self._update_graph(Operation.REMOVE, serialize_ntriples(triples))

    def run_query(self, sparql: str, source_name: str = "query") -> QueryResult:
        """Run a query of any form.

        Args:
            sparql: A query that is known to have no SERVICE clause.
            source_name: The name with which error messages start.
        """
        (result,) = self._run_queries(Operation.QUERY, [_Call(source_name, {"sparql": sparql})])
        return QueryResult(result["form"], tuple(result["variables"]), result["rows"])

    def run_select(self, sparql: str) -> list[Solution]:
        """Return the solutions of the SELECT query `sparql`."""
        return self.run_selects([("query", sparql)])[0]

    def run_selects(self, queries: Iterable[tuple[str, str]]) -> list[list[Solution]]:
        """Run several SELECT queries in one request.

        Args:
            queries: For each query, its name in error messages and its text.

        Returns:
            The solutions of each query.
        """
        return self._run_queries(Operation.SELECT, [_Call(name, {"sparql": sparql}) for name, sparql in queries])

    def apply_rules(self, rules: Iterable[tuple[str, str, Triple]]) -> list[list[tuple[Triple, Solution, bool]]]:
        """Apply each rule once, in order, and add the triples that it derives to the default graph.

        Args:
            rules: For each rule, its name in error messages, its body as a SELECT query, and its head.

        Returns:
            For each rule, its derived triples, each with one solution that derives it and whether it is new.
        """
        calls = [_Call(name, {"sparql": sparql, "head": head}) for name, sparql, head in rules]
        return [
            [(tuple(triple), solution, is_new) for triple, solution, is_new in derivations]
            for derivations in self._run_queries(Operation.DERIVE, calls)
        ]

    def close(self) -> None:
        """Kill the subprocess, and log its stderr."""
        self._worker.process.kill()
        with suppress(OSError, ValueError):
            self._worker.process.communicate()
        self._worker.log_stderr()

    def detach(self) -> None:
        """In a forked process, leave the subprocess to the parent."""
        self._worker.detach()

    def _update_graph(self, operation: Operation, payload: bytes = b"", **arguments: Any) -> None:
        self._send_request(operation, [_Call("the graph", arguments)], payload, timeout=0)

    def _run_queries(self, operation: Operation, calls: list[_Call]) -> list[Any]:
        if not calls:
            return []
        return self._send_request(operation, calls, b"", timeout=self.limits.seconds)

    def _send_request(self, operation: Operation, calls: list[_Call], payload: bytes, *, timeout: float) -> list[Any]:
        """Return the result of each call, or raise the error of the first that fails. A `timeout` of 0 means none."""
        request = {"operation": operation, "timeout": timeout, "calls": [call.arguments for call in calls]}
        results: list[Any] = []
        try:
            send_message(self._worker.stdin, request, payload)
            for _ in calls:
                reply, _payload = receive_message(self._worker.stdout)
                if "error" in reply:
                    break
                results.append(reply["result"])
        except EOFError, BrokenPipeError:
            raise self._build_limit_error(calls[len(results)].name, timeout) from None
        except BaseException:  # such as KeyboardInterrupt, after which the subprocess would still be running the call
            self.close()
            raise
        if len(results) < len(calls):
            raise _build_call_error(reply, calls[len(results)].name, is_query=bool(timeout))
        return results

    def _build_limit_error(self, call_name: str, timeout: float) -> LimitError:
        exit_status = self._worker.process.wait()
        logger.info("The query subprocess exited with status %d. The next query starts another.", exit_status)
        if exit_status == TIMEOUT_EXIT_STATUS and timeout:
            limit = f"time limit of {timeout:g} s (ONTOLORE_TIME_LIMIT)"
        else:
            limit = f"memory limit of {self.limits.megabytes} MB (ONTOLORE_MEMORY_LIMIT), or nests too deeply"
        return LimitError(f"{call_name}: it exceeded the {limit}. Nothing was changed.")


def _build_call_error(reply: dict[str, Any], call_name: str, *, is_query: bool) -> Exception:
    if reply["kind"] == ErrorKind.SYNTAX:
        return SyntaxError(reply["error"])
    if reply["kind"] == ErrorKind.EVALUATION and is_query:
        return QueryError(f"{call_name}: {reply['error']}.")
    return OSError(reply["error"])


_idle_sandboxes: list[Sandbox] = []
_all_sandboxes: WeakSet[Sandbox] = WeakSet()


@contextmanager
def open_sandbox(triples: Iterable[Triple] = ()) -> Iterator[Sandbox]:
    """Take a sandbox from the pool, or start one, with the limits that the environment sets.

    Args:
        triples: The initial content of its graph.

    Yields:
        The sandbox. Afterwards it is emptied and returned to the pool.

    Raises:
        InputError: If the limits in the environment are invalid.
    """
    sandbox = _acquire_sandbox(QueryLimits.from_environment())
    try:
        sandbox.add_triples(triples)
        yield sandbox
    finally:
        if sandbox.is_alive and len(_idle_sandboxes) < _MAX_IDLE_SANDBOXES:
            sandbox.open_store(None)
            _idle_sandboxes.append(sandbox)
        else:
            sandbox.close()


def _acquire_sandbox(limits: QueryLimits) -> Sandbox:
    while True:
        try:
            sandbox = _idle_sandboxes.pop()  # atomic, so threads need no lock
        except IndexError:
            return Sandbox(limits)
        if sandbox.limits == limits and sandbox.is_alive:
            return sandbox
        sandbox.close()


@atexit.register
def _close_idle_sandboxes() -> None:
    while _idle_sandboxes:
        _idle_sandboxes.pop().close()


def _detach_inherited_sandboxes() -> None:
    for sandbox in list(_all_sandboxes):
        sandbox.detach()
    _idle_sandboxes.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_detach_inherited_sandboxes)
