"""The example queries in `cookbook/`."""

import re
from dataclasses import dataclass
from importlib.resources import files

from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.ontology.names import format_node, make_iri

QUERY_DIRECTORY = files("ontolore.supervisor.queries")
_SAMPLE_TASK = re.compile(r"\btask:(\w+)")
_SAMPLE_LABEL = re.compile(r"\blabel:\w+:\w+")


@dataclass(frozen=True)
class ExampleQuery:
    """One query of the cookbook."""

    title: str
    sparql: str


def load_example_queries() -> list[ExampleQuery]:
    """Return the cookbook's queries as they are written, for the bundled sample. A file's first line is its title."""
    queries = []
    for path in sorted(QUERY_DIRECTORY.joinpath("cookbook").iterdir(), key=lambda path: path.name):
        first_line, _, sparql = path.read_text("utf-8").partition("\n")
        queries.append(ExampleQuery(first_line.removeprefix("# "), sparql))
    return queries


def adapt_example_queries(kb: KnowledgeBase) -> list[ExampleQuery]:
    """Return the cookbook's queries, with a task and a label of `kb` in place of the sample's ones that it lacks."""
    with kb.begin_read() as store:
        tasks = store.tasks
    labelled_tasks = [task for task in tasks.values() if task.labels]
    if not labelled_tasks:
        return load_example_queries()
    labels = {format_node(make_iri("label", task.name, label)) for task in labelled_tasks for label in task.labels}
    substitute = max(labelled_tasks, key=lambda task: not task.lexicon)
    substitute_task = _format_node(make_iri("task", substitute.name))
    substitute_label = _format_node(make_iri("label", substitute.name, min(substitute.labels)))

    def substitute_names(sparql: str) -> str:
        sparql = _SAMPLE_TASK.sub(lambda match: match[0] if match[1] in tasks else substitute_task, sparql)
        return _SAMPLE_LABEL.sub(lambda match: match[0] if match[0] in labels else substitute_label, sparql)

    return [ExampleQuery(query.title, substitute_names(query.sparql)) for query in load_example_queries()]


def _format_node(node: str) -> str:
    """Return the prefixed name of `node` if it is valid in SPARQL without escapes, and otherwise its full IRI."""
    prefixed_name = format_node(node)
    return prefixed_name if re.fullmatch(r"\w+:\w[\w:%-]*", prefixed_name, re.ASCII) else node
