"""Saves the state of an object that we did not write, as JSON values and arrays.

Numbers, text, arrays, tensors and NumPy generators are saved, wherever they lie in lists, dicts
and attributes. Everything else is left as the constructor made it. Restoring only sets values: it
never imports a module, and it builds no class but the dataclasses that its caller lists.
"""

import inspect
import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def capture(
    value: Any, name: str, arrays: Arrays, skip: Collection[int] = (), known: Collection[type] = ()
) -> Any:
    """Return JSON for `value`, and add its arrays to `arrays` under names that start with `name`.

    `skip` holds the ids of objects to leave out, and `known` the dataclasses that can be rebuilt.
    """
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        arrays[name] = np.array(value)
        return {"array" if isinstance(value, np.ndarray) else "scalar": name}
    if _is_tensor(value):
        arrays[name] = value.detach().to("cpu", copy=True).numpy()
        return {"tensor": [name, value.device.type]}
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.random.Generator):
        return {"generator": capture(value.bit_generator.state, name, arrays)}
    if id(value) in skip or callable(value) or inspect.ismodule(value):
        return {"kept": None}

    def capture_part(key: object, part: Any) -> Any:
        return capture(part, f"{name}.{key}", arrays, {*skip, id(value)}, known)

    if isinstance(value, list | tuple):
        items = [capture_part(position, item) for position, item in enumerate(value)]
        return {"tuple" if isinstance(value, tuple) else "list": items}
    if isinstance(value, dict) and all(type(key) in (str, int) for key in value):
        return {"dict": [[key, capture_part(key, item)] for key, item in value.items()]}
    if hasattr(value, "__dict__"):
        fields = {key: capture_part(key, item) for key, item in vars(value).items()}
        if type(value) in known:
            return {"dataclass": [type(value).__name__, fields]}
        return {"object": fields}
    return {"kept": None}


def restore(
    fresh: Any, saved: Any, arrays: Mapping[str, NDArray[Any]], known: Collection[type] = ()
) -> Any:
    """Put `fresh` into the state that `capture` saved, and return it or what replaces it."""
    if not isinstance(saved, dict):
        return saved
    ((kind, content),) = saved.items()
    match kind:
        case "array":
            return arrays[content].copy()
        case "scalar":
            return arrays[content][()]
        case "tensor":
            return _restore_tensor(fresh, arrays[content[0]], content[1])
        case "float":
            return float(content)
        case "generator":
            fresh = fresh if isinstance(fresh, np.random.Generator) else np.random.default_rng(0)
            fresh.bit_generator.state = restore(None, content, arrays)
        case "list" | "tuple":
            before = dict(enumerate(fresh)) if isinstance(fresh, list | tuple) else {}
            items = [restore(before.get(i), item, arrays, known) for i, item in enumerate(content)]
            return items if kind == "list" else tuple(items)
        case "dict":
            before = fresh if isinstance(fresh, dict) else {}
            return {key: restore(before.get(key), item, arrays, known) for key, item in content}
        case "dataclass":
            (cls,) = (each for each in known if each.__name__ == content[0])
            return cls(**{key: restore(None, x, arrays, known) for key, x in content[1].items()})
        case "object" if hasattr(fresh, "__dict__") and not callable(fresh):
            for key, item in content.items():
                vars(fresh)[key] = restore(vars(fresh).get(key), item, arrays, known)
    return fresh


def is_same_state(first: Any, second: Any, seen: Collection[int] = ()) -> bool:
    """Return whether two values hold the same state, so that restoring one has lost nothing."""
    if first is second or id(first) in seen:
        return True
    if type(first) is not type(second):
        return False
    if _is_tensor(first):
        first, second = (each.detach().cpu().numpy() for each in (first, second))
    if isinstance(first, np.ndarray | np.generic | float):
        return bool(np.array_equal(first, second, np.asarray(first).dtype.kind == "f"))
    if isinstance(first, np.random.Generator):
        return is_same_state(first.bit_generator.state, second.bit_generator.state)
    if inspect.isroutine(first):
        return True
    seen = {*seen, id(first)}
    if isinstance(first, list | tuple):
        first, second = dict(enumerate(first)), dict(enumerate(second))
    elif not isinstance(first, dict):
        if not getattr(first, "__dict__", None):
            return hasattr(first, "__dict__") or bool(first == second)
        first, second = vars(first), vars(second)
    return first.keys() == second.keys() and all(
        is_same_state(item, second[key], seen) for key, item in first.items()
    )


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _restore_tensor(fresh: Any, array: NDArray[Any], device: str) -> Any:
    import torch

    tensor = torch.tensor(array, device=device if torch.cuda.is_available() else "cpu")
    if _is_tensor(fresh) and (fresh.shape, fresh.dtype) == (tensor.shape, tensor.dtype):
        fresh.detach().copy_(tensor)  # An optimiser may hold this very tensor.
        return fresh
    return tensor
