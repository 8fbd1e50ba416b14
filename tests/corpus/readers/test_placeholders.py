import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus.readers.placeholders import is_placeholder, is_placeholder_name, is_spreadsheet_error

ERROR_VALUES = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NULL!", "#NUM!", "#NV", "#¡VALOR!", "Err:502"]
MISSING_VALUES = ["", "N/A", "n.a.", "NULL", "nan", "-", "--", "\u2014", "?", "\\N", "(blank)", "<NA>", "<null>", "[]"]
UNSPECIFIED_NAMES = ["NA", "none", "None.", "unknown", "TBD", "not set", "no_pool", "false", "NaT", "*", "missing"]
NAMES = ["acme", "0", "42", "public", "C#", "#help", "Nana", "None Inc", "nano", "苦情", "👍", "n-a-b"]


@pytest.mark.parametrize("value", [*ERROR_VALUES, *MISSING_VALUES, *UNSPECIFIED_NAMES, *NAMES])
def test_placeholder_predicates_classify_value(value):
    assert is_spreadsheet_error(value) == (value in ERROR_VALUES)
    assert is_placeholder(value) == (value in ERROR_VALUES + MISSING_VALUES)
    assert is_placeholder_name(value) == (value not in NAMES)


@given(
    value=st.sampled_from(ERROR_VALUES + MISSING_VALUES + UNSPECIFIED_NAMES),
    padding=st.text(" \t\xa0\u200b\ufeff", max_size=3),
    change_case=st.sampled_from([str.lower, str.upper, str.title]),
)
def test_is_placeholder_name_ignores_case_and_padding(value, padding, change_case):
    assert is_placeholder_name(padding + change_case(value) + padding)
