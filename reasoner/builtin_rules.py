"""The rules that ship with Ontolore."""

from functools import cache
from importlib.resources import files

from ontolore.kb.records import RuleRecord

CASES_SUFFIX = ".test.toml"


def get_built_in_rules() -> dict[str, RuleRecord]:
    """Return a new dict of the built-in rules, keyed by name."""
    return dict(_load_built_in_rules())


@cache
def _load_built_in_rules() -> dict[str, RuleRecord]:
    directory = files("ontolore.reasoner").joinpath("rules")
    texts = {file.name: file.read_text("utf-8") for file in directory.iterdir() if file.is_file()}
    names = sorted(name.removesuffix(".rq") for name in texts if name.endswith(".rq"))
    return {
        name: RuleRecord(name, texts[f"{name}.rq"], texts.get(name + CASES_SUFFIX, ""), built_in=True) for name in names
    }
