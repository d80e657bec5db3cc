"""The state of an object that we did not write, as JSON values and arrays.

Numbers, text, arrays and NumPy generators are saved, through lists, dicts and attributes. The rest
is left as the constructor made it. Restoring sets values; it never imports or builds a class.
"""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def capture(value: Any, name: str, arrays: Arrays, skip: Collection[int] = ()) -> Any:
    """JSON for `value`, whose arrays are added to `arrays`. `skip` holds ids to leave out."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        arrays[name] = np.array(value)
        return {"array" if isinstance(value, np.ndarray) else "scalar": name}
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.random.Generator):
        return {"generator": capture(value.bit_generator.state, name, arrays)}
    if id(value) in skip or callable(value) or inspect.ismodule(value):
        return {"kept": None}
    skip = {*skip, id(value)}
    if isinstance(value, list | tuple):
        items = [capture(item, f"{name}.{i}", arrays, skip) for i, item in enumerate(value)]
        return {"tuple" if isinstance(value, tuple) else "list": items}
    if isinstance(value, dict) and all(type(key) in (str, int) for key in value):
        return {"dict": [[k, capture(x, f"{name}.{k}", arrays, skip)] for k, x in value.items()]}
    if hasattr(value, "__dict__"):
        return {
            "object": {k: capture(x, f"{name}.{k}", arrays, skip) for k, x in vars(value).items()}
        }
    return {"kept": None}


def restore(fresh: Any, saved: Any, arrays: Mapping[str, NDArray[Any]]) -> Any:
    """`fresh`, or what replaces it, in the state that `capture` saved."""
    if not isinstance(saved, dict):
        return saved
    ((kind, content),) = saved.items()
    match kind:
        case "array":
            return arrays[content].copy()
        case "scalar":
            return arrays[content][()]
        case "float":
            return float(content)
        case "generator":
            fresh = fresh if isinstance(fresh, np.random.Generator) else np.random.default_rng(0)
            fresh.bit_generator.state = restore(None, content, arrays)
        case "list" | "tuple":
            known = dict(enumerate(fresh)) if isinstance(fresh, list | tuple) else {}
            items = [restore(known.get(i), item, arrays) for i, item in enumerate(content)]
            return items if kind == "list" else tuple(items)
        case "dict":
            known = fresh if isinstance(fresh, dict) else {}
            return {key: restore(known.get(key), item, arrays) for key, item in content}
        case "object" if hasattr(fresh, "__dict__") and not callable(fresh):
            for key, item in content.items():
                vars(fresh)[key] = restore(vars(fresh).get(key), item, arrays)
    return fresh
