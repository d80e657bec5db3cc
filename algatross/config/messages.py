"""Rewords the errors of PyYAML and pydantic as messages that say what to change."""

import re
from collections.abc import Iterable

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from algatross.config.base import ComponentSettings
from algatross.config.keys import ANY_NAME, find_parent_blocks, get_fields, get_type_at, is_model
from algatross.core.errors import Key, describe_unknown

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
_TYPING_SLIPS = {
    r"^ *\t": "a tab is used to indent. YAML needs spaces there.",
    r"^[^#]*[^\S\t ]": "there is a non-breaking or other special space. Retype it as a plain one.",
    r"^\s*```": "``` marks code in Markdown, and is not YAML. Remove this line.",
    r"^\s*[\w.-]+\s*：": "the colon is a full-width one. Type a plain colon and a space.",
    r"^\s*[A-Za-z_][\w.-]*:[^\s/\\]": "a colon needs a space after it.",
    r"^\s*[\w.-]+\s*=": "YAML has `key: value` in place of `key = value`.",
}


def diagnose_typing_slip(line: str) -> str | None:
    """Return advice if a line that could not be used has a common typing slip, or else None."""
    return next((cure for slip, cure in _TYPING_SLIPS.items() if re.search(slip, line)), None)


def diagnose_comma(text: str) -> str | None:
    """Return advice if `text` is a number that was written with a comma, or else None."""
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+", text):
        decimal = f", or {text.replace(',', '.')} for a fraction" if text.count(",") == 1 else ""
        return f"'{text}' has a comma. Write {text.replace(',', '')}{decimal}."
    if re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", text):
        return f"'{text}' has a decimal comma. Write {text.replace(',', '.')}."
    return None


def explain_error(error: ErrorDetails) -> str:
    """Return the message for one of pydantic's validation errors."""
    kind, given = error["type"], error["input"]
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind == "missing":
        return f"'{error['loc'][-1]}' is required. Add it."
    if kind == "literal_error":
        choices = re.split(r", | or ", error["ctx"]["expected"])
        return describe_unknown("value", given, [each.strip("'") for each in choices])
    if kind == "too_short":
        return f"needs at least {error['ctx']['min_length']} entry."
    shown = "nothing" if given is None else f"{given!r:.60}"
    if expected := _EXPECTED.get(kind.partition("_")[0]):
        return _diagnose_value(error, expected) or f"expected {expected}, but found {shown}."
    return f"{error['msg'].replace('Input should', 'must')}, but it is {shown}."


def _diagnose_value(error: ErrorDetails, expected: str) -> str | None:
    """Return specific advice for a value of the wrong type, if it is clear what was meant."""
    given = error["input"]
    if not isinstance(given, str):
        looks_otherwise = expected == "text" and isinstance(given, int | float)
        return f"expected text, but found {given!r}. Put it in quotes." if looks_otherwise else None
    if given == "None":
        return f"expected {expected}, but found 'None'. YAML calls that null."
    if "block" in expected:
        return diagnose_typing_slip(given)
    is_item = error["type"] == "int_parsing" and error["loc"][-1:] == (0,)
    if (is_item or "list" in expected) and re.fullmatch(r"\(?\d+([, ]+\d+)+\)?", given):
        items = ", ".join(re.findall(r"\d+", given))
        return f"a list needs square brackets. Write [{items}]."
    return diagnose_comma(given) if "number" in expected else None


def explain_unknown_key(model: type[BaseModel], key: Key, also: Iterable[str] = ()) -> str:
    """Return a message that says where an unknown key belongs, or suggests the nearest valid one.

    `also` lists keys that are valid beside those of the schema.
    """
    name, siblings = str(key[-1]), [*get_fields(model, key[:-1]), *also]
    if advice := diagnose_typing_slip(name):
        return advice
    places = find_parent_blocks(model, name)
    if name in ("name", "params"):  # So many blocks have these that only the top level has a guess.
        places = [place for place in places if len(key) == 1 and place[0] == "env"]
    has_settings = is_model(get_type_at(model, key[:-1]), ComponentSettings)
    if "params" in siblings and not (places and has_settings):
        return f"{describe_unknown('key', name, siblings)} A parameter belongs under `params`."
    if not places:
        return describe_unknown("key", name, siblings)
    # A setting that was written inside a unit was meant for that unit.
    unit = key[:2] if len(key) > 2 else ()
    inside = [(*unit, *place[2:]) for place in places if unit and place[:2] == (unit[0], ANY_NAME)]
    block = ".".join(map(str, (inside or places)[0][:-1]))
    message = f"unknown key '{name}' here. It belongs "
    message += f"under {block}." if block else "at the top level."
    return message + (" A class's own parameter belongs under `params`." if has_settings else "")
