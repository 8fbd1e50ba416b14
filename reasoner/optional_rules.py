"""Rule sets that ship with Ontolore and are disabled by default."""

from dataclasses import replace
from importlib.resources import files

from ontolore.kb.records import RuleRecord
from ontolore.reasoner.builtin_rules import CASES_SUFFIX, get_built_in_rules

# Each set adds the rule of the same name and disables the listed built-in rules.
RULE_SETS = {"published": ("opposite-cues", "few-labels-opposite-allies", "contradicted-terms")}


def load_rule_set(name: str) -> list[RuleRecord]:
    """Load the rule records that enable an optional rule set.

    Args:
        name: A key of `RULE_SETS`.

    Returns:
        The set's own rule, followed by disabled copies of the built-in rules that it replaces.

    >>> [(rule.name, rule.enabled) for rule in load_rule_set("published")][:2]
    [('published', True), ('opposite-cues', False)]
    """
    directory = files("ontolore.reasoner").joinpath("rule_sets")
    text = directory.joinpath(f"{name}.rq").read_text("utf-8")
    cases = directory.joinpath(name + CASES_SUFFIX).read_text("utf-8")
    built_in_rules = get_built_in_rules()
    disabled_rules = [replace(built_in_rules[rule_name], enabled=False) for rule_name in RULE_SETS[name]]
    return [RuleRecord(name, text, cases), *disabled_rules]
