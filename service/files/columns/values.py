"""What a cell can mean, whether it is typed text or comes with a type of its own."""

import ast
import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any
from unicodedata import normalize

from pydantic_core import to_json

MARKS = frozenset({"x", "✓", "✔"})
_YES = ("1", "1.0", "1,0", "1.00", "1,00", "true", "yes", "y", "t", *MARKS)
_NO = ("0", "0.0", "0,0", "0.00", "0,00", "false", "no", "n", "f")
_LOCAL_YES = ("wahr", "ja", "vrai", "oui", "verdadero", "sí")  # as spreadsheets translate them
_LOCAL_NO = ("falsch", "nein", "faux", "non", "falso")
_TRUTH = dict.fromkeys(_YES + _LOCAL_YES, True) | dict.fromkeys(_NO + _LOCAL_NO, False)
_MISSING = frozenset(
    {"", "?", "-", "\u2013", "\u2014", "na", "n/a", "nan", "null", "none", "<na>", "\\n", "#n/a"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
)
_KEPT_WHOLE = frozenset({"features", "meta", "labels", "label", "cats"})
_SIGNS = str.maketrans({"\u2212": "-", **dict.fromkeys("$€£¥")})
_SPACED_THOUSANDS = re.compile(r"(?<=[0-9])[ '\u2019](?=[0-9]{3}(?![0-9]))")
_NUMBERS = {
    point: re.compile(
        rf"[-+]?(?:(?:[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+|[0-9]+)(?:[{point}][0-9]*)?"
        rf"|[{point}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    )
    for point, group in (".,", ",.")
}
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
_NAMED_DAY = r"\d\d?\.?[- ][a-z]{3,9}\.?[- ]\d{2,4}|[a-z]{3,9}\.? \d\d?, \d{4}"
_DATE = re.compile(rf"(?:{_DAY}|{_NAMED_DAY})(?:,?[ T]\d\d?:\d\d.{{0,22}})?", re.IGNORECASE)


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_missing(cell: object) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in _MISSING
    return cell is None or isinstance(cell, bytes)


def is_date(cell: object) -> bool:
    return isinstance(cell, str) and bool(_DATE.fullmatch(cell.strip()))


def truth(cell: object) -> bool | None:
    if isinstance(cell, str):
        return _TRUTH.get(cell.strip().lower())
    return bool(cell) if isinstance(cell, int | float) and cell in (0, 1) else None


def number(cell: object, point: str) -> float | None:
    """None if the cell is not a finite number with this decimal sign."""
    if isinstance(cell, str):
        return _written_number(cell, point)
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        with suppress(OverflowError):
            return float(cell) if math.isfinite(cell) else None
    return None


def _written_number(text: str, point: str) -> float | None:
    percent = False
    if not _NUMBERS[point].fullmatch(text):
        text = _SPACED_THOUSANDS.sub("", normalize("NFKC", text)).translate(_SIGNS).strip()
        percent, text = text.endswith("%"), text.removesuffix("%").rstrip()
        if text.endswith("-") or (text[:1], text[-1:]) == ("(", ")"):  # as accountants write
            text = "-" + text[:-1].removeprefix("(").strip()
        if not _NUMBERS[point].fullmatch(text):
            return None
    plain = text.replace(",", "") if point == "." else text.replace(".", "").replace(",", ".")
    value = float(plain) / 100 if percent else float(plain)
    return value if math.isfinite(value) else None


def is_number(cell: object) -> bool:
    return number(cell, ".") is not None or number(cell, ",") is not None


def decimal_sign(cells: Iterable[object]) -> str | None:
    """That of the first cell that can be read in one way only."""
    signs = ([point for point in ".," if number(cell, point) is not None] for cell in cells)
    return next((each[0] for each in signs if len(each) == 1), None)


def as_text(cell: object) -> str:
    """A spreadsheet holds 7 as 7.0."""
    if type(cell) is str:
        return cell
    if isinstance(cell, list):
        return "\n\n".join(as_text(part) for part in cell if part is not None)
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    if isinstance(cell, bytes):
        raise ValueError("a cell holds bytes that are not UTF-8 text")
    return "" if cell is None else str(cell)


def plain(value: Any) -> Any:
    """A cell of a workbook or of Parquet, in JSON's types. Bytes that are no text stay bytes."""
    if isinstance(value, float | Decimal):
        return None if math.isnan(value) else float(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {str(name): plain(each) for name, each in value.items()}
    if isinstance(value, list):
        is_map = value and isinstance(value[0], tuple)
        items = plain(dict(value)) if is_map else list(map(plain, value))
        return next((each for each in items if isinstance(each, bytes)), items)
    if isinstance(value, bytes):
        with suppress(UnicodeError):
            return value.decode()
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def as_cell(value: object) -> object:
    """For a format that has only texts and numbers. A long integer would be rounded there."""
    is_number = type(value) is float or (type(value) is int and abs(value) < 10**15)
    if value is None or is_number or isinstance(value, str):
        return value
    return to_json(value, bytes_mode="base64").decode()


def flattened(record: Mapping[str, Any], null: object = None) -> dict[str, Any]:
    """Nested fields get names with dots. `null` stands in for a null."""
    flat: dict[str, Any] = {}

    def add(name: str, value: object, depth: int) -> None:
        whole = name.casefold() in _KEPT_WHOLE
        if isinstance(value, dict) and not whole and value.keys() != {"choices"} and depth < 32:
            for part, each in value.items():
                add(f"{name}.{part.strip()}", each, depth + 1)
        else:
            flat[name] = null if value is None and not whole else value

    for name, value in record.items():
        add(name.strip(), value, 0)
    return flat


def unpacked(cell: Any) -> Any:
    """The list or object that a cell spells out, as JSON or as pandas writes it, else the cell."""
    if not isinstance(cell, str) or (text := cell.strip())[:1] + text[-1:] not in ("[]", "{}"):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    text = re.sub(r"'\s+'", "', '", text)  # NumPy has no commas, and Python would join the items
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return json.loads(json.dumps(ast.literal_eval(text)))
    return cell
