"""Checks the whole knowledge base: its graph against the ontology, and its files for corruption."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ontolore.errors import DamagedError, InconsistentError
from ontolore.kb.documents import DocumentKind
from ontolore.kb.integrity import find_corrupt_pages, find_corrupt_rows, find_repairable_corruption
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.store import Store
from ontolore.ontology.names import Triple
from ontolore.reasoner.hermit_audit import audit_with_hermit
from ontolore.reasoner.program import Program
from ontolore.reasoner.proofs import Proof
from ontolore.supervisor.gate.builtin_upgrade import find_placeholder_tags
from ontolore.supervisor.gate.catalogue import open_catalogue
from ontolore.supervisor.gate.dependencies import find_stale_models
from ontolore.supervisor.results import Report, StaleModel, describe_stale_models
from ontolore.supervisor.transactions.materialization import derive_all_conclusions


@dataclass(frozen=True, repr=False)
class CheckResult(Report):
    """The result of `check`. It is true if the graph is consistent and nothing is corrupt.

    Attributes:
        consistent: True if no axiom is violated. False also if corruption prevented the check.
        contradictions: A proof of each violation.
        audit: HermiT's findings, or None if it was not run.
        unsupported: The axioms that Ontolore's own reasoner does not use.
        damage: A description of each corruption, with its remedy.
        notes: Other findings, such as a rebuilt index.
        stale: The stale models. They are still served, and do not fail the check.
    """

    consistent: bool
    contradictions: list[Proof]
    audit: list[str] | None
    unsupported: Sequence[str]
    damage: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stale: list[StaleModel] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.consistent and not self.damage

    def __str__(self) -> str:
        if not (self.consistent or self.contradictions or self.audit):  # corruption prevented the check
            return "\n".join(self.damage)
        lines = ["The graph is consistent." if self.consistent else "The graph is inconsistent."]
        lines += map(str, self.contradictions)
        if self.audit is not None:
            lines += [f"HermiT: {finding}" for finding in self.audit or ["consistent."]]
        lines += [f"Not used in reasoning: {axiom}" for axiom in self.unsupported]
        return "\n".join([*lines, *self.damage, *self.notes, *describe_stale_models(self.stale)])


def check_knowledge_base(
    kb: KnowledgeBase,
    *,
    deep: bool,
    extra_triples: Sequence[Triple] = (),
    import_error: InconsistentError | None = None,
) -> CheckResult:
    """Verify every file, derive all conclusions from scratch, and check them. A corrupt index is rebuilt.

    Args:
        kb: The knowledge base.
        deep: Also run HermiT.
        extra_triples: The triples of a file that is checked together with the graph.
        import_error: The error that a dry-run import of that file raised, whose contradictions are then reported.

    Returns:
        The findings. Corruption is reported here, not raised.
    """
    try:
        corruption, notes = _inspect_files(kb)
    except DamagedError as error:
        return CheckResult(consistent=False, contradictions=[], audit=None, unsupported=[], damage=[str(error)])
    with kb.begin_read() as store, open_catalogue(store) as catalogue:
        contradictions = import_error.contradictions if import_error else derive_all_conclusions(catalogue)[1]
        schema = [*store.documents.get_triples(DocumentKind.SCHEMA), *extra_triples]
        unsupported = Program((), schema).unsupported
        graph = [*store.documents.get_all_triples(*DocumentKind), *extra_triples] if deep else None
        stale = [] if corruption else [model for name in store.tasks for model in find_stale_models(store, name)]
    audit = None if graph is None else audit_with_hermit(graph)
    return CheckResult(
        consistent=not contradictions and not audit,
        contradictions=list(contradictions),
        audit=audit,
        unsupported=unsupported,
        damage=corruption,
        notes=notes,
        stale=stale,
    )


def _inspect_files(kb: KnowledgeBase) -> tuple[list[str], list[str]]:
    """Read every file. Return the repairable corruption and the notes, or raise `DamagedError` if it is fatal."""
    with kb.begin_read() as store:
        fatal_corruption = next(find_corrupt_pages(store), None) or next(find_corrupt_rows(store), None)
        if fatal_corruption:
            raise DamagedError(f"{kb.directory} is damaged. {fatal_corruption}")
        notes = []
        if kb.repair_index(store):
            notes.append("The index was damaged, and has been rebuilt.")
        if store.get_setting("erase"):
            notes.append("The files may still hold what was last deleted. Run refresh.")
        notes += _describe_placeholder_tags(store)
        return list(find_repairable_corruption(store)), notes


def _describe_placeholder_tags(store: Store) -> list[str]:
    return [
        f"The {key} {task.tags[key]} of {task.name} is a placeholder. Run refresh, and then set it with tag."
        for task in store.tasks.values()
        for key in find_placeholder_tags(task)
    ]
