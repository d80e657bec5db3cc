"""Turns the findings of PyYAML and pydantic into a cause and a cure."""

import re
from collections.abc import Iterable

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from algatross.config.base import ComponentSettings
from algatross.config.keys import ANY_NAME, fields_at, find_parent_blocks, is_model, type_at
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


def slip_advice(line: str) -> str | None:
    """The cure for a common slip in typing, if a line that could not be used has one."""
    return next((cure for slip, cure in _TYPING_SLIPS.items() if re.search(slip, line)), None)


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
        choices = re.split(r", | or ", error["ctx"]["expected"])
        return describe_unknown("value", given, [each.strip("'") for each in choices])
    if kind == "too_short":
        return f"needs at least {error['ctx']['min_length']} entry."
    shown = "nothing" if given is None else f"{given!r:.60}"
    if expected := _EXPECTED.get(kind.partition("_")[0]):
        return _advice(error, expected) or f"expected {expected}, but found {shown}."
    return f"{error['msg'].replace('Input should', 'must')}, but it is {shown}."


def _advice(error: ErrorDetails, expected: str) -> str | None:
    """A better message than "expected this, found that", for a value whose intent is plain."""
    given = error["input"]
    if not isinstance(given, str):
        looks_otherwise = expected == "text" and isinstance(given, int | float)
        return f"expected text, but found {given!r}. Put it in quotes." if looks_otherwise else None
    if given == "None":
        return f"expected {expected}, but found 'None'. YAML calls that null."
    if "block" in expected:
        return slip_advice(given)
    is_item = error["type"] == "int_parsing" and error["loc"][-1:] == (0,)
    if (is_item or "list" in expected) and re.fullmatch(r"\(?\d+([, ]+\d+)+\)?", given):
        items = ", ".join(re.findall(r"\d+", given))
        return f"a list needs square brackets. Write [{items}]."
    return comma_advice(given) if "number" in expected else None


def unknown_key(model: type[BaseModel], key: Key, also: Iterable[str] = ()) -> str:
    """Offer the nearest of the valid keys, which include `also`, or say where this one belongs."""
    name, siblings = str(key[-1]), [*fields_at(model, key[:-1]), *also]
    if advice := slip_advice(name):
        return advice
    homes = find_parent_blocks(model, name)
    if name in ("name", "params"):  # So many blocks have these that only the top level has a guess.
        homes = [home for home in homes if len(key) == 1 and home[0] == "env"]
    has_settings = is_model(type_at(model, key[:-1]), ComponentSettings)
    if "params" in siblings and not (homes and has_settings):
        return f"{describe_unknown('key', name, siblings)} A parameter belongs under `params`."
    if not homes:
        return describe_unknown("key", name, siblings)
    # A setting that was written inside a unit was meant for that unit.
    unit = key[:2] if len(key) > 2 else ()
    inside = [(*unit, *home[2:]) for home in homes if unit and home[:2] == (unit[0], ANY_NAME)]
    block = ".".join(map(str, (inside or homes)[0][:-1]))
    place = f"under {block}" if block else "at the top level"
    return f"unknown key '{name}' here. It belongs {place}."
