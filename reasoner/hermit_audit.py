"""An independent consistency check with HermiT, a complete OWL 2 DL reasoner that is bundled with owlready2."""

import logging
import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from ontolore.errors import LimitError, OntoloreError
from ontolore.kb.rdf.io import write_rdf
from ontolore.ontology.names import Triple
from ontolore.reasoner.owl.dl import convert_to_dl

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 600.0
MAX_MEMORY_MB = 4096
_JAVA_OPTIONS = (f"-Xmx{MAX_MEMORY_MB}m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8")


def audit_with_hermit(triples: Iterable[Triple], *, timeout: float = TIMEOUT_SECONDS) -> list[str]:
    """Check a graph's consistency with HermiT.

    Args:
        triples: The asserted triples, including the ontology.
        timeout: Maximum run time in seconds.

    Returns:
        A message for each problem; empty if the graph is consistent.

    Raises:
        LimitError: If HermiT exceeds `timeout` or `MAX_MEMORY_MB`.
        OntoloreError: If Java is not installed, or HermiT cannot process the graph.
    """
    with TemporaryDirectory(prefix="ontolore-audit-") as directory:
        graph_path = Path(directory, "graph.nt")
        with graph_path.open("wb") as output:
            write_rdf(convert_to_dl(triples), output, "ntriples")
        report = _run_hermit(graph_path, timeout)
    if "is satisfiable" in report:
        return []
    if "is not satisfiable" in report or "InconsistentOntologyException" in report:
        return ["HermiT: the facts and axioms contradict each other."]
    if malformed := re.search("MalformedLiteralException: (.*)", report):
        return [f"HermiT: {malformed[1].strip()}."]
    if "OutOfMemoryError" in report:
        raise LimitError(f"HermiT needs over {MAX_MEMORY_MB:,} MB for this graph. Use `check` without --deep.")
    reason = report.strip().partition("\n")[0].rpartition("Exception: ")[2].rstrip(". ")
    raise OntoloreError(f"HermiT cannot audit this graph: {reason}. `check` without --deep still covers it.")


def _run_hermit(graph_path: Path, timeout: float) -> str:
    """Start HermiT directly: owlready2's own call has no time limit, and classifies every individual as well."""
    import owlready2

    hermit_directory = Path(owlready2.__file__).with_name("hermit")
    class_path = f"{hermit_directory}{os.pathsep}{hermit_directory / 'HermiT.jar'}"
    java_command = [owlready2.JAVA_EXE, *_JAVA_OPTIONS, "-cp", class_path, "org.semanticweb.HermiT.cli.CommandLine"]
    command = [*java_command, "--consistency", "--ignoreUnsupportedDatatypes", graph_path.as_uri()]
    logger.info("Starting HermiT with a timeout of %g s", timeout)
    try:
        process = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout)
    except FileNotFoundError:
        raise OntoloreError("HermiT needs Java, and `java` is not on the PATH. Install a Java runtime.") from None
    except subprocess.TimeoutExpired:
        raise LimitError(f"HermiT did not finish in {timeout:g} s. Use `check` without --deep.") from None
    return process.stdout + process.stderr
