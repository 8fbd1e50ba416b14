"""The rule engine, the consistency check, proofs and the gate."""
