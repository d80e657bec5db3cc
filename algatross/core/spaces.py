"""Gymnasium spaces as flat vectors, and as JSON so that a saved team needs no environment."""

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


def leaves(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The plain spaces inside `space`. Dict keys are sorted, so their order never matters."""
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            yield from leaves(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, (*path, index))
    elif isinstance(space, _LEAVES):
        yield path, space
    else:
        raise ValueError(
            f"{space} is not supported. Use Box, Discrete, MultiDiscrete or MultiBinary, "
            "alone or inside Dict and Tuple"
        )


def _pick(value: Any, path: Path, leaf: spaces.Space) -> NDArray[Any]:
    """The flat array at `path`, checked against the size of its space."""
    try:
        for key in path:
            value = value[key]
    except (KeyError, IndexError, TypeError):
        raise ValueError(f"{_place(path)} is missing") from None
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{_place(path)} is {reprlib.repr(value)}, which is not numeric")
    shape = leaf.shape or ()
    if array.shape != shape and array.squeeze().shape != tuple(n for n in shape if n != 1):
        raise ValueError(f"{_place(path)} has shape {array.shape}, but its space has {shape}")
    return array.reshape(-1)


def _place(path: Path) -> str:
    return "".join(f"[{key!r}]" for key in path) or "it"


def _assemble(space: spaces.Space, values: Mapping[Path, Any], path: Path = ()) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, values, (*path, key)) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(part, values, (*path, i)) for i, part in enumerate(space.spaces))
    return values[path]


def _categories(leaf: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The number of choices, and the first choice, of each entry of a discrete space."""
    if isinstance(leaf, spaces.MultiBinary):
        count = int(np.prod(leaf.shape))
        return np.full(count, 2), np.zeros(count, np.int64)
    counts = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
    return np.ravel(counts).astype(np.int64), np.ravel(leaf.start).astype(np.int64)


def _element(leaf: Any, flat: NDArray[Any]) -> Any:
    """A member of `leaf` from its flat values."""
    if isinstance(leaf, spaces.Discrete):
        return int(flat[0])
    if leaf.dtype.kind != "f" and flat.dtype.kind == "f":
        flat = np.rint(flat)
    return flat.astype(leaf.dtype).reshape(leaf.shape)


@dataclass(frozen=True)
class Image:
    """Where a picture lies in a flat observation, which keeps the order of its `shape`."""

    offset: int
    shape: tuple[int, int, int]
    channels_last: bool


def _image(leaf: Any, offset: int) -> Image | None:
    if not isinstance(leaf, spaces.Box):
        return None
    shape = (*leaf.shape, 1) if len(leaf.shape) == 2 and _is_bytes(leaf) else leaf.shape
    if len(shape) != 3:
        return None
    channels_last = shape[0] >= shape[2] or shape[0] == shape[1]
    if min(shape[:2] if channels_last else shape[1:]) < 8:
        return None  # A board this small is served better by dense layers.
    return Image(offset, (shape[0], shape[1], shape[2]), channels_last)


def _is_bytes(leaf: Any) -> bool:
    return (
        isinstance(leaf, spaces.Box) and leaf.dtype == np.uint8 and bool((leaf.high == 255).any())
    )


def _is_vector(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype == np.float32


def _hides_a_mask(observation: Any, space: spaces.Space) -> bool:
    """PettingZoo's tutorial adds a mask to an observation, but declares the space without it."""
    return (
        isinstance(observation, dict)
        and observation.keys() == {"observation", MASK_KEY}
        and not (isinstance(space, spaces.Dict) and "observation" in space.spaces)
    )


class ObservationCodec:
    """Turns one agent's observation into `size` floats.

    Discrete values become one-hot and bytes are scaled to [0, 1]. An entry named `action_mask`
    is left out: `ActionCodec.mask` reads it.
    """

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.size = 0
        self.parts: list[tuple[Path, Any, slice, bool]] = []
        self.one_hot: dict[Path, tuple[NDArray[np.int64], ...]] = {}
        images = []
        for path, leaf in leaves(space):
            if MASK_KEY in path:
                continue
            width = int(np.prod(leaf.shape))
            if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
                counts, starts = _categories(leaf)
                self.one_hot[path] = counts, starts, self.size + counts.cumsum() - counts
                width = int(counts.sum())
            images.append(_image(leaf, self.size))
            self.parts.append((path, leaf, slice(self.size, self.size + width), _is_bytes(leaf)))
            self.size += width
        self.images = tuple(image for image in images if image)
        self._is_vector = _is_vector(space)

    def encode(self, observation: Any, out: NDArray[np.float32] | None = None) -> NDArray[Any]:
        """Raises ValueError, naming the entry, if the observation does not fit the space."""
        out = np.empty(self.size, np.float32) if out is None else out
        if type(observation) is np.ndarray:
            fits = observation.shape == (self.size,) and observation.dtype.kind == "f"
            if fits and self._is_vector:
                out[: self.size] = observation
                return out
        elif _hides_a_mask(observation, self.space):
            observation = observation["observation"]
        for path, leaf, span, is_bytes in self.parts:
            flat = _pick(observation, path, leaf)
            if path in self.one_hot:
                counts, starts, offsets = self.one_hot[path]
                chosen = flat - starts
                if not ((chosen >= 0) & (chosen < counts) & (chosen == np.floor(chosen))).all():
                    raise ValueError(f"{_place(path)} is {flat.tolist()}, outside {leaf}")
                out[span] = 0
                out[offsets + chosen.astype(np.int64)] = 1
            else:
                out[span] = flat / np.float32(255) if is_bytes else flat
        return out

    def decode(self, vector: NDArray[Any], mask: NDArray[np.bool_] | None = None) -> Any:
        """The observation that `encode` would turn into `vector`, with `mask` put back."""
        values = {}
        for path, leaf, span, is_bytes in self.parts:
            flat = vector[span]
            if path in self.one_hot:
                counts, starts, _ = self.one_hot[path]
                flat = starts + [part.argmax() for part in np.split(flat, counts.cumsum()[:-1])]
            values[path] = _element(leaf, flat * 255 if is_bytes else flat)
        start = 0
        for path, leaf in leaves(self.space):
            if MASK_KEY in path:
                width = int(np.prod(leaf.shape))
                allowed = np.ones(width) if mask is None else mask[start : start + width]
                values[path] = _element(leaf, allowed.astype(np.float32))
                start += width
        return _assemble(self.space, values)


def _bounds(values: list[Any]) -> NDArray[np.float32]:
    """The largest number of a type stands for no bound; scaling to it would overflow."""
    bounds = np.array(values, np.float64)
    return np.where(abs(bounds) < 1e18, bounds, np.copysign(np.inf, bounds)).astype(np.float32)


class ActionCodec:
    """Lays one agent's action out as `size` floats.

    First come the `continuous` values, in the environment's units and between `low` and `high`.
    Then comes an index, from 0, for each entry of `choices`. A mask has one flag for each choice
    of each entry, `mask_size` in all.
    """

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        parts = list(leaves(space))
        self.boxes = [part for part in parts if isinstance(part[1], spaces.Box)]
        self.discrete = [
            (path, leaf, *_categories(leaf))
            for path, leaf in parts
            if not isinstance(leaf, spaces.Box)
        ]
        self.low = _bounds([x for _, box in self.boxes for x in box.low.flat])
        self.high = _bounds([x for _, box in self.boxes for x in box.high.flat])
        self.continuous = len(self.low)
        self.choices = tuple(int(n) for _, _, counts, _ in self.discrete for n in counts)
        self.size = self.continuous + len(self.choices)
        self.mask_size = sum(self.choices)
        self._offsets = np.cumsum((0, *self.choices))[:-1]
        self._first = int(space.start) if isinstance(space, spaces.Discrete) else None
        self._vector = parts[0][1] if _is_vector(space) else None
        self._members = [ActionCodec(s) for s in space] if isinstance(space, spaces.Tuple) else []

    def decode(self, vector: NDArray[Any]) -> Any:
        """The action as the environment takes it."""
        if self._first is not None:
            return int(vector[0]) + self._first
        if self._vector is not None and vector.dtype == np.float32:
            return np.minimum(np.maximum(vector[: self.size], self._vector.low), self._vector.high)
        values, start = {}, 0
        for path, box in self.boxes:
            value = vector[start : start + box.low.size].reshape(box.shape)
            if box.dtype.kind != "f":
                value = np.rint(value)
            # Clipped before the cast, which would wrap round, and in the wider of the two types,
            # because a float64 bound may lie between two float32 values.
            values[path] = np.asarray(np.minimum(np.maximum(value, box.low), box.high), box.dtype)
            start += box.low.size
        for path, leaf, counts, starts in self.discrete:
            values[path] = _element(leaf, vector[start : start + len(counts)] + starts)
            start += len(counts)
        return _assemble(self.space, values)

    def encode(self, action: Any) -> NDArray[np.float32]:
        parts = [_pick(action, path, box) for path, box in self.boxes]
        parts += [_pick(action, path, leaf) - starts for path, leaf, _, starts in self.discrete]
        return np.concatenate(parts).astype(np.float32)

    def sample(
        self, generator: np.random.Generator, mask: NDArray[np.bool_] | None = None
    ) -> NDArray[np.float32]:
        """A random flat action that `mask` allows. An open side is given a width of 2."""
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
        """The `action_mask` of an observation or, failing that, of an info.

        For a tuple of actions, such as a group's, each member may have its own instead.
        """
        found = _find_mask(observation)
        if found is None and isinstance(info, Mapping):
            found = info.get(MASK_KEY)
        if found is None:
            return self._members_mask(observation, info) if self._members else None
        mask = _flatten_mask(found)
        if len(mask) != self.mask_size:
            raise ValueError(
                f"{MASK_KEY} has {len(mask)} entries, but {self.space} has {self.mask_size} choices"
            )
        return mask

    def leaves_a_choice(self, mask: NDArray[np.bool_]) -> bool:
        """Whether `mask` allows something for every entry."""
        return bool(np.logical_or.reduceat(mask, self._offsets).all())

    def _members_mask(self, observation: Any, info: Any) -> NDArray[np.bool_] | None:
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
    """The entry `action_mask`, in a dict or in the dicts inside it."""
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
    """A description that equal spaces share. Infinite bounds are text, as JSON has no infinity."""
    if isinstance(space, spaces.Dict):
        keys = sorted(space.spaces, key=str)
        return {"kind": "dict", "keys": keys, "parts": [space_to_json(space[key]) for key in keys]}
    if isinstance(space, spaces.Tuple):
        return {"kind": "tuple", "parts": [space_to_json(part) for part in space.spaces]}
    ((_, leaf),) = leaves(space)
    if isinstance(leaf, spaces.Discrete):
        return {"kind": "discrete", "n": int(leaf.n), "start": int(leaf.start)}
    if isinstance(leaf, spaces.MultiDiscrete):
        return {"kind": "multi_discrete", "n": leaf.nvec.tolist(), "start": leaf.start.tolist()}
    if isinstance(leaf, spaces.MultiBinary):
        return {"kind": "multi_binary", "shape": list(leaf.shape)}

    def bound(array: NDArray[Any]) -> list[Any]:
        flat = array.ravel()
        values = flat[: 1 if (flat == flat[:1]).all() else None].tolist()
        return [value if np.isfinite(value) else str(value) for value in values]

    return {
        "kind": "box",
        "shape": list(leaf.shape),
        "dtype": leaf.dtype.name,
        "low": bound(leaf.low),
        "high": bound(leaf.high),
    }


def space_from_json(data: Mapping[str, Any]) -> spaces.Space:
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
