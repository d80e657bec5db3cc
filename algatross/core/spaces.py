"""Converts the values of Gymnasium spaces to flat vectors, and the spaces themselves to JSON.

The JSON form lets a saved team be loaded without its environment.
"""

import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

MASK_KEY = "action_mask"
Path = tuple[Any, ...]
_LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def iterate_leaves(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield the path to each space inside `space` that is not a Dict or a Tuple, and that space.

    Dict keys are visited in sorted order, so the order in which they were declared never matters.
    Raises ValueError for a kind of space that is not supported.
    """
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            yield from iterate_leaves(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from iterate_leaves(part, (*path, index))
    elif isinstance(space, _LEAVES):
        yield path, space
    else:
        raise ValueError(
            f"{space} is not supported. Use Box, Discrete, MultiDiscrete or MultiBinary, "
            "alone or inside Dict and Tuple"
        )


def _read_leaf(value: Any, path: Path, leaf: spaces.Space) -> NDArray[Any]:
    """Return the part of `value` at `path` as a flat array, after checking it against `leaf`."""
    try:
        for key in path:
            value = value[key]
    except (KeyError, IndexError, TypeError):
        raise ValueError(f"{_format_path(path)} is missing") from None
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{_format_path(path)} is {reprlib.repr(value)}, which is not numeric")
    shape = leaf.shape or ()
    if array.shape != shape and array.squeeze().shape != tuple(n for n in shape if n != 1):
        raise ValueError(f"{_format_path(path)} has shape {array.shape}, but its space has {shape}")
    return array.reshape(-1)


def _format_path(path: Path) -> str:
    """Write a path as indexing, such as `['goal'][0]`, for a message."""
    return "".join(f"[{key!r}]" for key in path) or "it"


def _assemble(space: spaces.Space, values: Mapping[Path, Any], path: Path = ()) -> Any:
    """Build a nested value of `space` from the value of each of its leaves."""
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, values, (*path, key)) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(part, values, (*path, i)) for i, part in enumerate(space.spaces))
    return values[path]


def _categories(leaf: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the number of choices, and the first choice, of each entry of a discrete space."""
    if isinstance(leaf, spaces.MultiBinary):
        count = int(np.prod(leaf.shape))
        return np.full(count, 2), np.zeros(count, np.int64)
    counts = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
    return np.ravel(counts).astype(np.int64), np.ravel(leaf.start).astype(np.int64)


def _to_element(leaf: Any, flat: NDArray[Any]) -> Any:
    """Convert flat values to an element of the space `leaf`."""
    if isinstance(leaf, spaces.Discrete):
        return int(flat[0])
    if leaf.dtype.kind != "f" and flat.dtype.kind == "f":
        flat = np.rint(flat)
    return flat.astype(leaf.dtype).reshape(leaf.shape)


@dataclass(frozen=True)
class Image:
    """The place of an image in a flat observation. Its pixels are in the order of `shape`."""

    offset: int
    shape: tuple[int, int, int]
    channels_last: bool


def _find_image(leaf: Any, offset: int) -> Image | None:
    """Describe `leaf` as an image that starts at `offset`, or return None if it is not one."""
    if not isinstance(leaf, spaces.Box):
        return None
    shape = (*leaf.shape, 1) if len(leaf.shape) == 2 and _is_bytes(leaf) else leaf.shape
    if len(shape) != 3:
        return None
    channels_last = shape[0] >= shape[2] or shape[0] == shape[1]
    if min(shape[:2] if channels_last else shape[1:]) < 8:
        return None  # Dense layers do better than a CNN on a grid this small.
    return Image(offset, (shape[0], shape[1], shape[2]), channels_last)


def _is_bytes(leaf: Any) -> bool:
    return (
        isinstance(leaf, spaces.Box) and leaf.dtype == np.uint8 and bool((leaf.high == 255).any())
    )


def _is_vector(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype == np.float32


def _hides_a_mask(observation: Any, space: spaces.Space) -> bool:
    """Return whether an observation comes with a mask that its space does not declare.

    PettingZoo's tutorial writes environments in this way.
    """
    return (
        isinstance(observation, dict)
        and observation.keys() == {"observation", MASK_KEY}
        and not (isinstance(space, spaces.Dict) and "observation" in space.spaces)
    )


class ObservationCodec:
    """Converts one agent's observation to a vector of `size` floats, and back.

    Discrete values become one-hot, and bytes are scaled to [0, 1]. An entry named `action_mask` is
    left out, because `ActionCodec.mask` reads it. `images` says where any images lie in the vector.
    """

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.size = 0
        self.parts: list[tuple[Path, Any, slice, bool]] = []
        self.one_hot: dict[Path, tuple[NDArray[np.int64], ...]] = {}
        images = []
        for path, leaf in iterate_leaves(space):
            if MASK_KEY in path:
                continue
            width = int(np.prod(leaf.shape))
            if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
                counts, starts = _categories(leaf)
                self.one_hot[path] = counts, starts, self.size + counts.cumsum() - counts
                width = int(counts.sum())
            images.append(_find_image(leaf, self.size))
            self.parts.append((path, leaf, slice(self.size, self.size + width), _is_bytes(leaf)))
            self.size += width
        self.images = tuple(image for image in images if image)
        is_flat = isinstance(space, spaces.Box) and len(space.shape) == 1
        self.is_vector = is_flat and np.issubdtype(space.dtype, np.floating)
        self.fits_in_bytes = all(
            is_bytes or not isinstance(leaf, spaces.Box) for _, leaf, _, is_bytes in self.parts
        )
        """Whether every entry of the vector is a whole number of 255ths."""

    def encode(self, observation: Any, out: NDArray[np.float32] | None = None) -> NDArray[Any]:
        """Flatten `observation`, into `out` if that is given, and return the vector.

        Raises ValueError, naming the entry, if the observation does not fit the space.
        """
        out = np.empty(self.size, np.float32) if out is None else out
        if type(observation) is np.ndarray:
            fits = observation.shape == (self.size,) and observation.dtype.kind == "f"
            if fits and self.is_vector:
                out[: self.size] = observation
                return out
        elif _hides_a_mask(observation, self.space):
            observation = observation["observation"]
        for path, leaf, span, is_bytes in self.parts:
            flat = _read_leaf(observation, path, leaf)
            if path in self.one_hot:
                counts, starts, offsets = self.one_hot[path]
                chosen = flat - starts
                if not ((chosen >= 0) & (chosen < counts) & (chosen == np.floor(chosen))).all():
                    raise ValueError(f"{_format_path(path)} is {flat.tolist()}, outside {leaf}")
                out[span] = 0
                out[offsets + chosen.astype(np.int64)] = 1
            else:
                out[span] = flat / np.float32(255) if is_bytes else flat
        return out

    def decode(self, vector: NDArray[Any], mask: NDArray[np.bool_] | None = None) -> Any:
        """Rebuild the observation that `encode` turned into `vector`, with `mask` put back."""
        values = {}
        for path, leaf, span, is_bytes in self.parts:
            flat = vector[span]
            if path in self.one_hot:
                counts, starts, _ = self.one_hot[path]
                flat = starts + [part.argmax() for part in np.split(flat, counts.cumsum()[:-1])]
            values[path] = _to_element(leaf, flat * 255 if is_bytes else flat)
        start = 0
        for path, leaf in iterate_leaves(self.space):
            if MASK_KEY in path:
                width = int(np.prod(leaf.shape))
                allowed = np.ones(width) if mask is None else mask[start : start + width]
                values[path] = _to_element(leaf, allowed.astype(np.float32))
                start += width
        return _assemble(self.space, values)


def _convert_bounds(values: list[Any]) -> NDArray[np.float32]:
    """Convert bounds to float32, and make the huge ones infinite.

    The largest number of a type is often used to mean no bound, and scaling to it would overflow.
    """
    bounds = np.array(values, np.float64)
    return np.where(abs(bounds) < 1e18, bounds, np.copysign(np.inf, bounds)).astype(np.float32)


class ActionCodec:
    """Converts one agent's action to a vector of `size` floats, and back.

    The vector starts with `continuous` values, which are in the environment's units and between
    `low` and `high`. Then comes an index, from 0, for each discrete entry. `choices` holds the
    number of choices of each such entry. A mask has one flag for each choice of each entry, which
    makes `mask_size` flags in all.
    """

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        parts = list(iterate_leaves(space))
        self.boxes = [part for part in parts if isinstance(part[1], spaces.Box)]
        self.discrete = [
            (path, leaf, *_categories(leaf))
            for path, leaf in parts
            if not isinstance(leaf, spaces.Box)
        ]
        self.low = _convert_bounds([x for _, box in self.boxes for x in box.low.flat])
        self.high = _convert_bounds([x for _, box in self.boxes for x in box.high.flat])
        self.continuous = len(self.low)
        self.choices = tuple(int(n) for _, _, counts, _ in self.discrete for n in counts)
        self.size = self.continuous + len(self.choices)
        self.mask_size = sum(self.choices)
        self._offsets = np.cumsum((0, *self.choices))[:-1]
        self.discrete_start = int(space.start) if isinstance(space, spaces.Discrete) else None
        self._vector_space = parts[0][1] if _is_vector(space) else None
        self._members = [ActionCodec(s) for s in space] if isinstance(space, spaces.Tuple) else []

    def decode(self, vector: NDArray[Any]) -> Any:
        """Convert a flat action to the form that the environment takes, within its bounds."""
        if self.discrete_start is not None:
            return int(vector[0]) + self.discrete_start
        if self._vector_space is not None and vector.dtype == np.float32:
            return np.minimum(
                np.maximum(vector[: self.size], self._vector_space.low), self._vector_space.high
            )
        values, start = {}, 0
        for path, box in self.boxes:
            value = vector[start : start + box.low.size].reshape(box.shape)
            if box.dtype.kind != "f":
                value = np.rint(value)
            # Clip before the cast, which would wrap round. Clip in the wider of the two types,
            # because a float64 bound may lie between two float32 values.
            values[path] = np.asarray(np.minimum(np.maximum(value, box.low), box.high), box.dtype)
            start += box.low.size
        for path, leaf, counts, starts in self.discrete:
            values[path] = _to_element(leaf, vector[start : start + len(counts)] + starts)
            start += len(counts)
        return _assemble(self.space, values)

    def encode(self, action: Any) -> NDArray[np.float32]:
        """Flatten an action that is in the environment's form."""
        parts = [_read_leaf(action, path, box) for path, box in self.boxes]
        parts += [
            _read_leaf(action, path, leaf) - starts for path, leaf, _, starts in self.discrete
        ]
        return np.concatenate(parts).astype(np.float32)

    def sample(
        self, generator: np.random.Generator, mask: NDArray[np.bool_] | None = None
    ) -> NDArray[np.float32]:
        """Draw a uniformly random flat action among those that `mask` allows.

        A continuous entry without a lower or an upper bound is drawn from a range of width 2.
        """
        action = np.empty(self.size, np.float32)
        if self.continuous:
            low = np.where(np.isfinite(self.low), self.low, np.minimum(self.high, 1) - 2)
            high = np.where(np.isfinite(self.high), self.high, low + 2)
            action[: self.continuous] = generator.uniform(low, high)
        scores = generator.random(self.mask_size) + (0 if mask is None else mask[: self.mask_size])
        for entry, (start, count) in enumerate(zip(self._offsets, self.choices, strict=True)):
            action[self.continuous + entry] = scores[start : start + count].argmax()
        return action

    def mask(self, observation: Any, info: Any = None) -> NDArray[np.bool_] | None:
        """Return the flat `action_mask` of an observation, or else of an info, or else None.

        For a tuple of actions, such as a group's, each member may have a mask of its own instead.
        Raises ValueError if the mask has the wrong length.
        """
        found = _find_mask(observation)
        if found is None and isinstance(info, Mapping):
            found = info.get(MASK_KEY)
        if found is None:
            return self._join_member_masks(observation, info) if self._members else None
        mask = _flatten_mask(found)
        if len(mask) != self.mask_size:
            raise ValueError(
                f"{MASK_KEY} has {len(mask)} entries, but {self.space} has {self.mask_size} choices"
            )
        return mask

    def leaves_a_choice(self, mask: NDArray[np.bool_]) -> bool:
        """Return whether `mask` allows at least one choice for every discrete entry."""
        return bool(np.logical_or.reduceat(mask, self._offsets).all())

    def _join_member_masks(self, observation: Any, info: Any) -> NDArray[np.bool_] | None:
        """Join the masks of a tuple's members. A member without one may choose anything."""
        count = len(self._members)
        if not isinstance(observation, tuple | list) or len(observation) != count:
            return None
        infos = (info.get("_group_info") if isinstance(info, Mapping) else None) or [None] * count
        masks = [m.mask(o, i) for m, o, i in zip(self._members, observation, infos, strict=True)]
        if all(mask is None for mask in masks):
            return None
        return np.concatenate(
            [
                np.ones(member.mask_size, bool) if mask is None else mask
                for member, mask in zip(self._members, masks, strict=True)
            ]
        )


def _find_mask(observation: Any) -> Any:
    """Return the entry `action_mask` of a dict, or of a dict nested in it, or else None."""
    if isinstance(observation, np.ndarray) or not isinstance(observation, Mapping):
        return None
    if MASK_KEY in observation:
        return observation[MASK_KEY]
    return next((m for m in map(_find_mask, observation.values()) if m is not None), None)


def _flatten_mask(mask: Any) -> NDArray[np.bool_]:
    if isinstance(mask, Mapping):
        mask = [mask[key] for key in sorted(mask, key=str)]
    if isinstance(mask, tuple | list) and not all(np.isscalar(part) for part in mask):
        return np.concatenate([_flatten_mask(part) for part in mask if part is not None])
    return np.ravel(mask) != 0


def space_to_json(space: spaces.Space) -> dict[str, Any]:
    """Describe a space in JSON values, so that equal spaces have equal descriptions.

    Infinite bounds are written as text, because JSON has no infinity.
    """
    if isinstance(space, spaces.Dict):
        keys = sorted(space.spaces, key=str)
        return {"kind": "dict", "keys": keys, "parts": [space_to_json(space[key]) for key in keys]}
    if isinstance(space, spaces.Tuple):
        return {"kind": "tuple", "parts": [space_to_json(part) for part in space.spaces]}
    ((_, leaf),) = iterate_leaves(space)
    if isinstance(leaf, spaces.Discrete):
        return {"kind": "discrete", "n": int(leaf.n), "start": int(leaf.start)}
    if isinstance(leaf, spaces.MultiDiscrete):
        return {"kind": "multi_discrete", "n": leaf.nvec.tolist(), "start": leaf.start.tolist()}
    if isinstance(leaf, spaces.MultiBinary):
        return {"kind": "multi_binary", "shape": list(leaf.shape)}

    def encode_bound(array: NDArray[Any]) -> list[Any]:
        flat = array.ravel()
        values = flat[: 1 if (flat == flat[:1]).all() else None].tolist()
        return [value if np.isfinite(value) else str(value) for value in values]

    return {
        "kind": "box",
        "shape": list(leaf.shape),
        "dtype": leaf.dtype.name,
        "low": encode_bound(leaf.low),
        "high": encode_bound(leaf.high),
    }


def space_from_json(data: Mapping[str, Any]) -> spaces.Space:
    """Rebuild the space that `space_to_json` described."""
    match data["kind"]:
        case "dict":
            parts = map(space_from_json, data["parts"])
            return spaces.Dict(list(zip(data["keys"], parts, strict=True)))
        case "tuple":
            return spaces.Tuple([space_from_json(part) for part in data["parts"]])
        case "discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "multi_discrete":
            return spaces.MultiDiscrete(data["n"], start=data["start"])
        case "multi_binary":
            shape = data["shape"]
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    dtype = np.dtype(data["dtype"])
    low, high = (np.resize(np.array(data[end], dtype), data["shape"]) for end in ("low", "high"))
    return spaces.Box(low, high, tuple(data["shape"]), dtype.type)
