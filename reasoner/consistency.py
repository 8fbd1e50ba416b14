"""The consistency check: finds the facts that violate an axiom."""

from collections.abc import Sequence

from ontolore.reasoner.engine import Engine
from ontolore.reasoner.language.rule import is_variable, substitute_variables
from ontolore.reasoner.owl.axioms import Constraint
from ontolore.reasoner.proofs import Proof, Prover

_MAX_VIOLATIONS_PER_AXIOM = 5


def find_contradictions(engine: Engine, constraints: Sequence[Constraint]) -> list[Proof]:
    """Find violations of the constraints in an engine's graph.

    Args:
        engine: An engine that has already run its rules.
        constraints: The compiled axioms to check.

    Returns:
        A proof for each distinct violation, up to a limit per constraint. It names the axiom and the violating facts,
        with the derivation of those that were inferred.
    """
    prover = Prover(engine)
    queries = ((f"axiom {constraint.axiom}", _build_violation_query(constraint)) for constraint in constraints)
    violations = {}
    for constraint, solutions in zip(constraints, engine.graph.run_selects(queries), strict=True):
        for solution in solutions:
            facts = sorted({substitute_variables(pattern, solution) for pattern in constraint.patterns})
            premises = tuple(prover.prove_fact(fact) for fact in facts if not any(map(is_variable, fact)))
            proof = Proof(f"broken axiom: {constraint.axiom}", premises, constraint.axiom, holds=False)
            violations[constraint.axiom, *facts] = proof
    return list(violations.values())


def _build_violation_query(constraint: Constraint) -> str:
    body = " . ".join(map(" ".join, constraint.patterns))
    return f"SELECT * {{ {body} {constraint.condition} }} LIMIT {_MAX_VIOLATIONS_PER_AXIOM}"
