"""The `rules` commands."""

from typing import Annotated

from typer import Argument, Exit, Option

from ontolore.interfaces.cli.console import open_lore, print_result, print_warnings
from ontolore.interfaces.cli.options import (
    DryRunOption,
    JsonOption,
    KbOption,
    VerboseOption,
    create_typer_app,
)

app = create_typer_app(no_args_is_help=True, help="List, show, add, remove, try and test rules.")
RuleFilesArgument = Annotated[list[str], Argument(metavar="FILE...", help=".rq files, or the name of a built-in rule.")]
ForceOption = Annotated[
    bool, Option("--force", help="Accept a task that does not exist yet, or the removal of a prohibition.")
]


@app.command("list")
def list_rules(kb: KbOption = None, as_json: JsonOption = False, verbose: VerboseOption = False) -> None:
    """List the rules, with the number of conclusions that each derives."""
    from ontolore.supervisor.operations.rule_listing import format_rule_table

    with open_lore(kb, verbose=verbose) as lore:
        rules = lore.rules.list()
    print_result(rules, as_json=as_json, text=format_rule_table(rules))


@app.command("show")
def show_rule(
    name: str,
    cases: Annotated[bool, Option("--cases", help="Show its cases instead.")] = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Print a rule, ready to edit and add again."""
    from ontolore.supervisor.operations.rule_listing import format_shadowing_warning

    with open_lore(kb, verbose=verbose) as lore:
        rule = lore.rules.show(name)
    if warning := format_shadowing_warning(rule):
        print_warnings([warning])
    print_result(rule, as_json=as_json, text=(rule.cases if cases else rule.text).rstrip())


@app.command("add")
def add_rules(
    files: RuleFilesArgument,
    force: ForceOption = False,
    dry_run: DryRunOption = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Check and store rules, withdraw the models that violate them, and retrain."""
    with open_lore(kb, verbose=verbose) as lore:
        print_result(lore.rules.add(*files, force=force, dry_run=dry_run), as_json=as_json)


@app.command("remove")
def remove_rules(
    names: Annotated[list[str], Argument(metavar="NAME...")],
    dry_run: DryRunOption = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Remove your rules, or disable built-in ones."""
    with open_lore(kb, verbose=verbose) as lore:
        print_result(lore.rules.remove(*names, dry_run=dry_run), as_json=as_json)


@app.command("try")
def try_rules(
    files: RuleFilesArgument,
    force: ForceOption = False,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Show which decisions rules would change, and store nothing."""
    with open_lore(kb, verbose=verbose) as lore:
        print_result(lore.rules.try_(*files, force=force), as_json=as_json)


@app.command("test")
def run_rule_tests(
    rules: Annotated[list[str] | None, Argument(metavar="[FILE|NAME]...", help="Default: all stored rules.")] = None,
    kb: KbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Run the cases in NAME.test.toml beside each rule. Exit with 1 if any fails."""
    with open_lore(kb, verbose=verbose) as lore:
        results = lore.rules.test(*(rules or ()))
    print_result(results, as_json=as_json)
    raise Exit(0 if results.passed else 1)
