"""The values that people and programs write in a cell to mean "no value"."""

import re
import unicodedata

# Excel's error values in English, German, French, Spanish, Portuguese, Italian, Dutch, Polish, the Nordic languages,
# Turkish and Russian, then those of Google Sheets, LibreOffice, and the C runtime of Windows.
_SPREADSHEET_ERROR = re.compile(
    r"#(n/a( n/a)?|nv|n/b|n/d|i/t|yok|н/д|getting_data)"
    r"|#[¡¿]?(null|div/0|value|ref|name|num|n/a|spill|calc|field|blocked|connect|busy|unknown|python|error"
    r"|wert|bezug|zahl|überlauf|valeur|nom|nombre|nul|valor|nulo|nome|núm|valore|rif|nullo|waarde|verw|naam|getal"
    r"|deel/0|leeg|arg|adr|nazwa|liczba|dziel/0|saknas|värdefel|referens|namn|puuttuu|değer|başv|ad|sayı"
    r"|знач|ссылка|имя|число|дел/0|пусто)[!?]"
    r"|err:[0-9]{3}"
    r"|-?1\.#(ind|qnan)"
)
_MAX_ERROR_LENGTH = 40
# The words are compared without punctuation and spaces, so `null` also stands for `(null)`, `<NULL>` and `[Null]`.
_NULL_WORDS = frozenset({"nan", "null", "undefined"})
_NULL_SPELLINGS = re.compile(
    r"n ?[/\\.] ?a\.?|\\n|[-\u2010-\u2015\u2212_.?\"' ]+|[(<\[{](n/?a|none|nil|blank|empty|missing|not set)?[)>\]}]"
)
# These can be real labels, but name no particular owner or pool.
_UNSPECIFIED_WORDS = frozenset(
    {"na", "nd", "none", "nothing", "nobody", "noone", "no", "false", "unknown", "unk", "tba", "tbc", "void"}
    | {"nat", "nil", "blank", "empty", "missing", "tbd", "todo"}
    | {"unassigned", "unspecified", "unset", "unowned", "unpooled", "nopool", "noowner", "novalue", "nodata"}
    | {"notapplicable", "notavailable", "notassigned", "notspecified", "notset", "notknown", "notprovided"}
    | {"keine", "keiner", "unbekannt", "aucun", "inconnu", "ninguno", "desconocido", "nenhum", "nessuno"}
)


def is_spreadsheet_error(value: str) -> bool:
    """Return whether `value` is the error value of a failed formula.

    >>> [is_spreadsheet_error(value) for value in ("#N/A", " #DIV/0! ", "#WERT!", "Err:502", "#1", "#help!", "N/A")]
    [True, True, True, True, False, False, False]
    """
    return len(value) <= _MAX_ERROR_LENGTH and _SPREADSHEET_ERROR.fullmatch(_normalize_value(value)) is not None


def is_placeholder(value: str) -> bool:
    """Return whether `value` is empty or a conventional spelling of a missing value. `NA` and `none` can be labels.

    >>> [is_placeholder(value) for value in ("", "N/A", "NULL", "nan", "-", "?", "#REF!", "NA", "none", "+", "0")]
    [True, True, True, True, True, True, True, False, False, False, False]
    """
    normalized = _normalize_value(value)
    if not normalized or is_spreadsheet_error(normalized) or _NULL_SPELLINGS.fullmatch(normalized):
        return True
    return _remove_punctuation(normalized) in _NULL_WORDS


def is_placeholder_name(value: str) -> bool:
    """Return whether `value` cannot identify an owner or a pool: any placeholder, `NA`, `none`, or only punctuation.

    >>> [is_placeholder_name(value) for value in ("N/A", "NA", "(none)", "Not set", "*", "acme", "0", "public")]
    [True, True, True, True, True, False, False, False]
    """
    word = _remove_punctuation(_normalize_value(value))
    return not word or word in _UNSPECIFIED_WORDS or is_placeholder(value)


def _normalize_value(value: str) -> str:
    """Fold case and Unicode form, remove invisible characters, and collapse whitespace."""
    folded = unicodedata.normalize("NFKC", value).casefold()
    visible = "".join(character for character in folded if unicodedata.category(character) != "Cf")
    return " ".join(visible.split())


def _remove_punctuation(value: str) -> str:
    """Keep letters, marks, digits and symbols such as emoji."""
    return "".join(character for character in value if re.match("[LMN]|So", unicodedata.category(character)))
