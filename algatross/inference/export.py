"""Exports a team as one ONNX model, which maps the environment's observations to its actions."""

import copy
import json
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algatross.config.goals import Selector
from algatross.core import spaces
from algatross.core.errors import RunError
from algatross.inference.team import select_saved_team
from algatross.policies.controllers import Actor
from algatross.policies.front import Front
from algatross.policies.normalisers import standardise
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import Floats, PolicySpec
from algatross.runs.checkpoints import epoch_name
from algatross.runs.files import check_output_format, write_output
from algatross.runs.folder import RunFolder

OPSET = 18
# The batch size of the example that is traced. With one row, the batch size would be exported as
# a constant.
_EXAMPLE_ROWS = 2


class _AgentModule(nn.Module):
    """One agent's policy, in a form that torch can trace. Tensors have the batch axis first."""

    def __init__(self, agent: str, spec: PolicySpec, genome: Floats) -> None:
        super().__init__()
        self._policy = policy = stacked_policy(spec)
        actor = Actor(policy, torch.tensor(genome[None]))
        self.network = copy.deepcopy(policy.actor)
        for name, parameter in self.network.named_parameters():
            parameter.copy_(actor.weights.actor[name][0])
        self._log_std = actor.weights.log_std.clone()
        self._scaling = [each[0].T.clone() for each in actor.scaling.mean_and_scale or ()]

        def tensor_name(what: str, path: spaces.Path = ()) -> str:
            return "/".join([agent, what, *map(str, path)])

        self.examples = {
            tensor_name("observation", path): _to_tensor(
                np.zeros((_EXAMPLE_ROWS, *leaf.shape), leaf.dtype)
            )
            for path, leaf, *_ in policy.observations.parts
        }
        """An example of each input, by its ONNX name, in the order that `forward` takes them."""
        actions: list[Any] = [*policy.actions.boxes, *policy.actions.discrete]
        self.outputs = [tensor_name("action", path) for path, *_ in actions]
        if policy.actions.mask_size:
            self.examples[tensor_name("mask")] = torch.ones(
                _EXAMPLE_ROWS, policy.actions.mask_size, dtype=torch.bool
            )
        if self.network.state_size:
            self.examples[tensor_name("state")] = torch.zeros(
                _EXAMPLE_ROWS, self.network.state_size
            )
            self.outputs.append(tensor_name("next_state"))

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        state = [inputs.pop()] if self.network.state_size else []
        head = self._policy.head
        mask = inputs.pop().T[None] if head.mask_size else None
        features = torch.cat(list(self._encode_observations(inputs)), 1)
        features = standardise(features, *self._scaling) if self._scaling else features
        outputs, *state = self.network(features, *state) if state else [self.network(features)]
        flat = head.to_env(head.choose(outputs.T[None], self._log_std, mask, None))[0].T
        return [*self._decode_actions(flat), *state]

    def _encode_observations(self, inputs: list[Tensor]) -> Iterator[Tensor]:
        """Yield each part of the observation as features, mirroring `ObservationCodec.encode`."""
        codec = self._policy.observations
        for (path, _, span, is_bytes), given in zip(codec.parts, inputs, strict=True):
            if path in codec.one_hot:
                counts, starts, _ = codec.one_hot[path]
                options = [np.arange(n) + start for n, start in zip(counts, starts, strict=True)]
                entry = _to_tensor(np.repeat(np.arange(len(counts)), counts))
                chosen = given.reshape(-1, len(counts)).long().index_select(1, entry)
                yield (chosen == _to_tensor(np.concatenate(options))).float()
            else:
                flat = given.reshape(-1, span.stop - span.start).float()
                yield flat / 255 if is_bytes else flat

    def _decode_actions(self, flat: Tensor) -> Iterator[Tensor]:
        """Yield each part of the action in its own shape and type, as `ActionCodec.decode` does."""
        codec, start = self._policy.actions, 0
        for _, box in codec.boxes:
            value = flat[:, start : (start := start + box.low.size)].reshape(-1, *box.shape)
            if box.dtype != np.float32:  # Its bounds may lie between two float32 values.
                low, high = (_to_tensor(end.astype(np.float64)) for end in (box.low, box.high))
                value = (value if box.dtype.kind == "f" else value.round()).double()
                value = value.maximum(low).minimum(high)
            yield value.to(_to_tensor(box.low).dtype)
        for _, leaf, counts, starts in codec.discrete:
            value = flat[:, start : (start := start + len(counts))].long() + _to_tensor(starts)
            yield value.reshape(-1, *leaf.shape).to(_to_tensor(np.zeros(1, leaf.dtype)).dtype)


class _TeamModule(nn.Module):
    """All of a team's agents as one module, with their inputs and outputs listed in turn."""

    def __init__(self, members: list[_AgentModule]) -> None:
        super().__init__()
        self.members, self._counts = nn.ModuleList(members), [len(x.examples) for x in members]

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        outputs, start = [], 0
        for member, count in zip(self.members, self._counts, strict=True):
            outputs += member(inputs[start : (start := start + count)])
        return outputs


def export_team(run: RunFolder, selector: Selector, out: str | None, trust_code: bool) -> Path:
    """Write the selected team as an ONNX file, and return its path.

    Without `out`, the file goes to the top of the run folder.
    """
    check_output_format(out, "onnx")
    front, mainland, epoch = select_saved_team(run, selector, trust_code)
    metadata = {
        "mainland": mainland,
        "epoch": epoch,
        "team": int(front.teams.ids[0]),
        "agents": [slot.agent for slot in front.slots],
        "objectives": dict(zip(front.objectives, front.scores[0].tolist(), strict=True)),
    }
    default = run.path / f"{mainland}-team-{metadata['team']}-{epoch_name(epoch)}.onnx"
    return write_output(out, default, to_onnx(front, metadata))


def to_onnx(front: Front, metadata: Mapping[str, Any]) -> bytes:
    """Return the front's first team as a serialised ONNX model.

    The model acts greedily, as `Team.act` does by default. `metadata` is stored as JSON in the
    model's `algatross` property.
    """
    import onnx

    members = [
        _AgentModule(slot.agent, front.sources[source_id].policy, genome)
        for slot, source_id, genome in zip(
            front.slots, front.teams.source_ids[0], front.teams.genomes[0], strict=True
        )
    ]
    examples = {name: x for member in members for name, x in member.examples.items()}
    batch = {0: torch.export.Dim("batch")}
    try:
        with _silence_exporter():
            program = torch.onnx.export(
                _TeamModule(members).eval(),
                (list(examples.values()),),
                input_names=list(examples),
                output_names=[name for member in members for name in member.outputs],
                dynamic_shapes=([batch] * len(examples),),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise RunError(
            f"torch cannot turn this team's network into ONNX: {cause} Use operations that ONNX "
            "has, or `algatross serve`."
        ) from error
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for part in [
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ]:
        del part.metadata_props[:]  # These hold tracebacks, which would reveal local paths.
    onnx.helper.set_model_props(model, {"algatross": json.dumps(metadata)})
    return model.SerializeToString()


def _to_tensor(array: Any) -> Tensor:
    return torch.from_numpy(np.array(array))


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Hide the exporter's warnings, which concern packages and operations that no team uses."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
