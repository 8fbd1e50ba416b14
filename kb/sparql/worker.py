"""The subprocess that runs SPARQL. Oxigraph cannot be interrupted, so it runs in a process that can be killed.

A request, framed as in `ontolore.ipc`, names an `Operation` and has the arguments of one or more calls of it. Each call
gets a reply, up to and including the first that fails.
"""

import faulthandler
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum, auto
from typing import Any

import pyoxigraph as ox

from ontolore.ipc import limit_memory, receive_message, send_message
from ontolore.kb.rdf.ntriples import parse_quads, serialize_ntriples
from ontolore.kb.sparql.rewriting import balance_operator_chains
from ontolore.ontology.names import PREFIXES, Node, Triple

TIMEOUT_EXIT_STATUS = 1  # that of faulthandler's watchdog
_STACK_BYTES = 120 << 20  # for the deepest query allowed. Linux leaves 128 MiB free for the stack to grow into.
_MIN_BULK_LOAD_BYTES = 1 << 20  # above this size, a store on disk loads faster outside a transaction


class Operation(StrEnum):
    """What a request asks for. `_GraphService.handlers` has the method of each."""

    OPEN = auto()
    ADD = auto()
    REMOVE = auto()
    QUERY = auto()
    SELECT = auto()
    DERIVE = auto()


class ErrorKind(StrEnum):
    """Why a call failed."""

    SYNTAX = auto()
    STORAGE = auto()
    EVALUATION = auto()


class _GraphService:
    """The operations on one graph. Each takes the request's payload and a call's arguments, and returns JSON data."""

    def __init__(self) -> None:
        self._store = ox.Store()
        self._is_on_disk = False
        self.handlers: dict[Operation, Callable[..., object]] = {
            Operation.OPEN: self.open_store,
            Operation.ADD: self.add_triples,
            Operation.REMOVE: self.remove_triples,
            Operation.QUERY: self.run_query,
            Operation.SELECT: self.run_select,
            Operation.DERIVE: self.apply_rule,
        }

    def open_store(self, _payload: bytes, *, directory: str | None, writable: bool) -> None:
        self._store = ox.Store(directory) if writable or directory is None else ox.Store.read_only(directory)
        self._is_on_disk = directory is not None

    def add_triples(self, payload: bytes, *, graph: str | None = None) -> None:
        graph_node = ox.NamedNode(graph) if graph else None
        if b"_:" in payload:  # `load` is faster, but it would rename blank nodes
            lines = payload.split(b"\n")
            self._store.extend(parse_quads(b"\n".join(line for line in lines if b"_:" in line), graph_node))
            payload = b"\n".join(line for line in lines if b"_:" not in line)
        is_bulk = self._is_on_disk and len(payload) > _MIN_BULK_LOAD_BYTES
        load = self._store.bulk_load if is_bulk else self._store.load
        load(payload, ox.RdfFormat.N_TRIPLES, to_graph=graph_node, lenient=True)

    def remove_triples(self, payload: bytes) -> None:
        for quad in parse_quads(payload):
            self._store.remove(quad)

    def run_query(self, _payload: bytes, *, sparql: str) -> dict[str, Any]:
        try:
            results = self._store.query(balance_operator_chains(sparql), prefixes=PREFIXES)
        except SyntaxError:  # the error must have its position in the original text
            results = self._store.query(sparql, prefixes=PREFIXES)
        if isinstance(results, ox.QueryBoolean):
            return {"form": "ask", "variables": [], "rows": [[]] if results else []}
        if isinstance(results, ox.QueryTriples):
            rows = dict.fromkeys((str(triple.subject), str(triple.predicate), str(triple.object)) for triple in results)
            return {"form": "construct", "variables": ["subject", "predicate", "object"], "rows": list(rows)}
        variables = [variable.value for variable in results.variables]
        solutions = [[None if node is None else str(node) for node in solution] for solution in results]
        return {"form": "select", "variables": variables, "rows": solutions}

    def run_select(self, payload: bytes, *, sparql: str) -> list[dict[str, Node]]:
        result = self.run_query(payload, sparql=sparql)
        variables = [f"?{name}" for name in result["variables"]]
        return [{name: node for name, node in zip(variables, row, strict=True) if node} for row in result["rows"]]

    def apply_rule(self, payload: bytes, *, sparql: str, head: Triple) -> list[tuple[Triple, dict[str, Node], bool]]:
        """Add each instance of `head`. Return it with one solution that derives it, and whether it is new."""
        head_subject, predicate, head_object = head
        solution_by_triple: dict[Triple, dict[str, Node]] = {}
        for solution in self.run_select(payload, sparql=sparql):
            subject = solution.get(head_subject, head_subject)
            value = solution.get(head_object, head_object)
            if subject[0] in "<_" and value[0] != "?":  # both are bound, and the subject is not a literal
                solution_by_triple.setdefault((subject, predicate, value), solution)
        quads = list(parse_quads(serialize_ntriples(solution_by_triple)))
        new_flags = [quad not in self._store for quad in quads]
        self._store.extend(quad for quad, is_new in zip(quads, new_flags, strict=True) if is_new)
        return list(zip(solution_by_triple, solution_by_triple.values(), new_flags, strict=True))


def serve_requests(megabytes: int) -> None:
    """Reply to the requests on stdin until the parent closes it, with at most `megabytes` of memory."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    limit_memory(megabytes << 20)
    _raise_stack_limit()
    service = _GraphService()
    with suppress(EOFError, BrokenPipeError):
        while True:
            request, payload = receive_message(sys.stdin.buffer)
            handler = service.handlers[request["operation"]]
            for arguments in request["calls"]:
                reply = _run_call(handler, payload, arguments, request["timeout"])
                send_message(sys.stdout.buffer, reply)
                if "error" in reply:
                    break


def _raise_stack_limit() -> None:
    if sys.platform == "linux":
        import resource

        _, hard_limit = resource.getrlimit(resource.RLIMIT_STACK)
        with suppress(ValueError):  # the hard limit is lower
            resource.setrlimit(resource.RLIMIT_STACK, (_STACK_BYTES, hard_limit))


def _run_call(
    handler: Callable[..., object], payload: bytes, arguments: dict[str, Any], timeout: float
) -> dict[str, object]:
    """Return the reply to one call. End the process if it runs out of memory, or exceeds a nonzero `timeout`."""
    if timeout:
        faulthandler.dump_traceback_later(timeout, exit=True)
    try:
        return {"result": handler(payload, **arguments)}
    except MemoryError:
        os.abort()
    except (SyntaxError, OSError, RuntimeError, ValueError) as error:
        return {"error": str(error), "kind": _classify_error(error)}
    finally:
        faulthandler.cancel_dump_traceback_later()


def _classify_error(error: Exception) -> ErrorKind:
    if isinstance(error, SyntaxError):
        return ErrorKind.SYNTAX
    if isinstance(error, OSError) or "corruption" in str(error).lower():  # Oxigraph has no type for corruption
        return ErrorKind.STORAGE
    return ErrorKind.EVALUATION


if __name__ == "__main__":
    serve_requests(int(sys.argv[1]))
