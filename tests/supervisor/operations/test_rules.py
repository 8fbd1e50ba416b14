from itertools import product

import pytest

from ontolore.errors import InputError
from ontolore.interfaces.cli import main
from ontolore.reasoner.builtin_rules import get_built_in_rules
from ontolore.supervisor.gate import builtin_upgrade, catalogue
from ontolore.supervisor.operations import rule_listing, rules

USER_RULE = '# Ours.\nCONSTRUCT { ?source lore:forbiddenFor ?target } WHERE { ?source tag:x "y" . ?target a lore:Task }'


def test_rules_warn_of_shadowed_built_in_rule(lore, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        older_rules = {name: rule for name, rule in get_built_in_rules().items() if name != "likely-gain"}
        for module in (builtin_upgrade, rules, rule_listing):
            patch.setattr(module, "get_built_in_rules", lambda: dict(older_rules))
        assert "built-in" not in str(lore.rules.add(USER_RULE, name="likely-gain"))
    (warning,) = [rule.warning for rule in lore.rules.list() if rule.warning]
    assert warning.startswith("Your likely-gain runs in place of the built-in rule of that name: “The source is")
    for command in (["list"], ["show", "likely-gain"]):
        with pytest.raises(SystemExit):
            main(["rules", *command, "--kb", str(lore.folder)])
    captured = capsys.readouterr()
    assert captured.out.endswith(f"Warning: {warning}\n{USER_RULE}\n")
    assert captured.err == f"Warning: {warning}\n"
    assert warning in lore.rules.try_(USER_RULE, name="likely-gain").warnings
    edited_copy = get_built_in_rules()["likely-gain"].text.replace("500", "9")
    assert lore.rules.try_(edited_copy, name="likely-gain").warnings == []
    lore.rules.add(USER_RULE, name="ours")
    lore.rules.remove("likely-gain")
    assert [(rule.name, rule.warning) for rule in lore.rules.list() if rule.origin != "built in"] == [("ours", "")]


def test_rules_list_caps_counts_without_forbidden_pairs(learned, monkeypatch):
    monkeypatch.setattr(catalogue.Policy, "find_forbidden_pairs", lambda _: pytest.fail("their number is quadratic"))
    fired = {rule.name: rule.fired for rule in learned.rules.list()}
    assert fired["related-task"] == fired["likely-gain"] == sum(len(task.sources) for task in learned.tasks()) > 6
    monkeypatch.setattr(rule_listing, "MAX_COUNTED_CONCLUSIONS", 6)
    rules_by_name = {rule.name: rule for rule in learned.rules.list()}
    assert (rules_by_name["related-task"].fired, rules_by_name["out-of-scope"].fired) == (6, 5)
    assert " 6+ " in rule_listing.format_rule_table([rules_by_name["related-task"]])


def test_rules_methods_reject_invalid_names(learned):
    for method, argument in product(["add", "try_", "test", "show", "remove"], [None, ["like-cues"], "a\0.rq"]):
        with pytest.raises(InputError):
            getattr(learned.rules, method)(argument)
