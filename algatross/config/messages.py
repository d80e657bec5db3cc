"""Turns pydantic's findings into a cause and a cure."""

import re

from pydantic_core import ErrorDetails

from algatross.errors import unknown

_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text",
    "dict": "a block of `key: value` lines",
    "model": "a block of `key: value` lines",
    "tuple": "a list, such as [a, b]",
    "list": "a list, such as [a, b]",
}


def comma_advice(text: str) -> str | None:
    """The cure for a number written with a comma, if `text` is one."""
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+", text):
        decimal = f", or {text.replace(',', '.')} for a fraction" if text.count(",") == 1 else ""
        return f"'{text}' has a comma. Write {text.replace(',', '')}{decimal}."
    if re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", text):
        return f"'{text}' has a decimal comma. Write {text.replace(',', '.')}."
    return None


def explain(error: ErrorDetails) -> str:
    kind, given = error["type"], error["input"]
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind == "missing":
        return f"'{error['loc'][-1]}' is required. Add it."
    if kind == "literal_error":
        return unknown("value", given, re.findall(r"'([^']*)'", error["ctx"]["expected"]))
    if kind == "too_short":
        return f"needs at least {error['ctx']['min_length']} entry."
    shown = "nothing" if given is None else f"{given!r:.60}"
    if expected := _EXPECTED.get(kind.partition("_")[0]):
        advice = comma_advice(given) if isinstance(given, str) and "number" in expected else None
        return advice or f"expected {expected}, but found {shown}."
    return f"{error['msg'].replace('Input should', 'must')}, but it is {shown}."
