from dataclasses import dataclass

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ontolore.display import Displayable, TableDisplayable, render_html_table

MARKUP = "<img src=x>"


@dataclass
class Item:
    name: str


@dataclass
class ItemReport(Displayable):
    title: str
    items: list[Item]


class RowList(TableDisplayable, list):
    pass


@given(st.text("<>&\"'/tdr a"))
def test_render_html_table_escapes_cells(text):
    html = render_html_table([text], [[text], [[text]], [{text: text}]])
    empty_html = render_html_table([""], [[""]] * 3)
    assert html.count("<") == empty_html.count("<")


def test_displayable_has_row_for_each_item():
    result = ItemReport(MARKUP, [Item("a"), Item("b")])
    assert result.to_pandas().to_dict("list") == {"name": ["a", "b"]}
    assert "&lt;img src=x&gt;" in result._repr_html_()


def test_table_displayable_truncates_only_html():
    rows = RowList({"label": "yes", "scores": {"yes": score}} for score in np.linspace(0, 1, 1_000))
    html = rows._repr_html_()
    assert html.count("<tr>") == 61
    assert "of 1,000 rows" in html
    assert rows.to_pandas()["scores.yes"].iloc[-1] == 1


def test_displayable_query_results_and_proofs(learned):
    result = learned.query(f'SELECT ?text ?count {{ VALUES (?text ?count) {{ ("{MARKUP}" 2) ("b" UNDEF) }} }}')
    assert "<td>&lt;img src=x&gt;</td><td>2</td>" in result._repr_html_()
    assert result.to_pandas()["count"].sum() == 2
    assert list(learned.query("SELECT ?a ?b { ?a <x:none> ?b }").to_pandas()) == ["a", "b"]
    assert learned.query("ASK { ?a <x:none> ?b }").to_pandas().to_dict("list") == {"answer": [False]}
    proof = learned.why("kettles", source="backpacks")
    assert len(proof.to_pandas()) == len(str(proof).splitlines())
    assert "&gt;=" in proof._repr_html_()


def test_displayable_reports_escape_markup(lore):
    learn_result = lore.learn(MARKUP, ["good", "bad"], [MARKUP, "no"])
    predictions = lore.predict(MARKUP, ["good"])
    for result in (learn_result, predictions, lore.tasks(), lore.explain(MARKUP, "good")):
        assert "<img" not in result._repr_html_()
        assert "&lt;img" in result._repr_html_()
        assert len(result.to_pandas()) == 1
    assert predictions.to_pandas()["scores.no"][0] == predictions.scores[0, 1]
