"""The base classes and the constrained types from which the config's schema is built."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_JOINERS_AND_SPACES = re.compile("[\u200c\u200d\u00a0\u202f\u3000]")


class Settings(BaseModel):
    """A block of settings. It is frozen, and it refuses unknown keys.

    The docstring below a field is that field's help in the config reference and the JSON Schema.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        ser_json_inf_nan="constants",
        use_attribute_docstrings=True,
        defer_build=True,
    )


def fold_case(name: str) -> str:
    """Return `name` as it is compared by a disk that ignores case, as on macOS and Windows."""
    return unicodedata.normalize("NFC", name).casefold()


def make_safe_name(wanted: str, taken: Iterable[str], longest: int) -> str:
    """Turn any text into a valid folder name that differs from all of `taken`.

    The text is cut to `longest` characters, and underscores are added until the name is free.
    """
    name = re.sub(r"[^\w-]|^-", "_", wanted)[:longest].encode()[:90].decode(errors="ignore") or "_"
    others = set(map(fold_case, taken))
    while fold_case(name) in others or _RESERVED_ON_WINDOWS.fullmatch(name):
        name += "_"
    return name


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}.")
    return value


def _check_size(count: int) -> int:
    if count > 10**18:
        raise ValueError("this is too large. A count may be at most 1e18.")
    return count


def _check_folder_name(name: str) -> str:
    if (
        not re.fullmatch(r"\w([\w .+()=,-]*[\w+()=-])?", unicodedata.normalize("NFC", name))
        or len(name.encode()) > 100
        or _RESERVED_ON_WINDOWS.fullmatch(name)
    ):
        raise ValueError(
            f"{name!r} cannot name a folder or a column. Use at most 100 letters, digits, spaces "
            "and _ . -, and start with a letter or a digit."
        )
    return name


def _check_run_name(given: str) -> str:
    """A run's name is only ever a folder, so it may hold whatever every system allows in one."""
    name = unicodedata.normalize("NFC", given)
    if (
        not re.fullmatch(r'(?![ .~=+@-])[^\\/:*?"<>|]+(?<![ .])', name)
        or not _JOINERS_AND_SPACES.sub("", name).isprintable()
        or len(name.encode()) > 100
        or _RESERVED_ON_WINDOWS.fullmatch(name)
    ):
        raise ValueError(
            f"{given!r} cannot name a folder on every system. Use at most 100 bytes, with none of "
            '/ \\ : * ? " < > |. Start with a letter or a digit, and end with no dot or space.'
        )
    return name


Number = Annotated[float, BeforeValidator(_refuse_boolean)]
Integer = Annotated[int, BeforeValidator(_refuse_boolean)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_refuse_boolean), AfterValidator(_check_size)]
MOST_BODIES = 200
Bodies = Annotated[int, Field(ge=1, le=MOST_BODIES), BeforeValidator(_refuse_boolean)]
"""A count of agents or objects of one kind in a native task, where each sees all the others."""
Natural = Annotated[int, Field(ge=0), BeforeValidator(_refuse_boolean)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_refuse_boolean)]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(_refuse_boolean)]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(_refuse_boolean)]
Name = Annotated[str, AfterValidator(_check_folder_name)]
RunName = Annotated[str, AfterValidator(_check_run_name)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


class Component(Settings):
    """Names a class, either alone or with parameters for its constructor."""

    name: str
    """A built-in or registered name, or `package.module:Class`."""
    params: dict[str, Any] = Field(default_factory=dict)
    """The keyword arguments for the constructor of that class."""

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    def __str__(self) -> str:
        return self.name


class ComponentSettings(Settings):
    """A block that names a component, and holds settings for it beside `name` and `params`.

    A unit overrides such a block key by key, whereas it replaces a plain `Component` as a whole.
    """

    name: str
    params: dict[str, Any] = Field(default_factory=dict)
    """The keyword arguments for the constructor of that class."""

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value
