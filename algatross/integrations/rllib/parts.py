"""The RLModule, environment and guards with which RLlib trains our networks in one process."""

import logging
import random
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from copy import deepcopy
from typing import Any, Self

import numpy as np
import ray
import torch
from ray._private import auto_init_hook
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch import torch_distribution
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env import env_runner_group
from torch import Tensor, nn

from algatross.core.errors import AlgatrossError, RunError
from algatross.core.patching import patch_private_names
from algatross.environments.adapters.rllib import RLlibEnv
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import PolicySpec


class GenomeModule(TorchRLModule, ValueFunctionAPI):
    """An RLModule that holds our actor and critic, and works on a policy's `flat_spaces`.

    `model_config["policy"]` is the text of the `PolicySpec` that describes the networks.
    """

    def setup(self) -> None:
        policy = stacked_policy(PolicySpec(self.model_config["policy"]))
        self.actor = deepcopy(policy.actor).requires_grad_()
        self.critic = deepcopy(policy.critic).requires_grad_()
        self._size, choices = policy.observations.size, policy.actions.choices
        self.log_std = None if choices else nn.Parameter(torch.zeros(policy.actions.continuous))
        if not choices:
            self.action_dist_cls = torch_distribution.TorchDiagGaussian
        elif len(choices) == 1:
            self.action_dist_cls = torch_distribution.TorchCategorical
        else:
            self.action_dist_cls = torch_distribution.TorchMultiCategorical.get_partial_dist_cls(
                space=self.action_space, input_lens=list(choices)
            )

    def genes(self) -> list[nn.Parameter]:
        """Return the parameters in the order in which a genome holds them."""
        log_std = [] if self.log_std is None else [self.log_std]
        return [*self.actor.parameters(), *log_std, *self.critic.parameters()]

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, in which a `Network` always runs."""
        return super().train(False)

    def _forward(self, batch: Mapping[str, Tensor], **_: Any) -> dict[str, Tensor]:
        features, mask = batch[Columns.OBS].tensor_split([self._size], 1)
        outputs = self.actor(features)
        if self.log_std is None:
            return {Columns.ACTION_DIST_INPUTS: outputs.masked_fill(mask == 0, -1e9)}
        return {
            Columns.ACTION_DIST_INPUTS: torch.cat([outputs, self.log_std.expand_as(outputs)], 1)
        }

    def compute_values(self, batch: Mapping[str, Tensor], embeddings: Any = None) -> Tensor:
        return self.critic(batch[Columns.OBS][:, : self._size])[:, 0]


class TrainingEnv(RLlibEnv):
    """The environment that RLlib trains in.

    RLlib copies `env_config`, so `env_config["source"]` is a function that returns the live source.
    """

    def __init__(self, env_config: Mapping[str, Any]) -> None:
        super().__init__(env_config["source"](), render=False)


class _RayWithoutStore:
    """Stands in for the `ray` module, with a `put` that stores nothing.

    RLlib puts its config and weights in Ray's object store even if no other process reads them.
    """

    @staticmethod
    def put(value: Any) -> Any:
        return value

    def __getattr__(self, name: str) -> Any:
        return getattr(ray, name)


def _refuse_to_start_ray() -> None:
    if not ray.is_initialized():
        raise RunError(
            "RLlib or the environment needs Ray, but ray.address is inline. Set that to local."
        )


def _explain_missing_name(name: str) -> str:
    return (
        f"Ray {ray.__version__} has no {name}, so RLlib cannot be kept to this process. "
        "Install the locked version of Ray, or use cleanrl_ppo."
    )


@contextmanager
def isolate_rllib(seed: int) -> Iterator[None]:
    """Run RLlib so that it starts no Ray, opens no connection, writes nothing and prints nothing.

    RLlib draws from the global random generators, so they are seeded here and restored afterwards.
    It also wraps exceptions, so our own errors are unwrapped and raised as they were.
    """
    guards = [
        (auto_init_hook, "auto_init_ray", _refuse_to_start_ray),
        (env_runner_group, "ray", _RayWithoutStore()),
        # Outside Ray, this aims a socket at a public resolver. RLlib only reports the answer.
        (ray.util, "get_node_ip_address", lambda *_: "127.0.0.1"),
        # This makes a folder in ~/ray_results, and changes the working directory to it.
        (PPO, "_setup_logdir", lambda _: None),
    ]
    with ExitStack() as stack:
        stack.enter_context(patch_private_names(guards, _explain_missing_name))
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"(ray|gymnasium)\.")
        for logger in map(logging.getLogger, ("ray", "ray.rllib")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)

        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(random.setstate, random.getstate())
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        try:
            yield
        except Exception as error:
            cause: BaseException | None = error
            while cause is not None and not isinstance(cause, AlgatrossError):
                cause = cause.__cause__
            if cause is None or cause is error:
                raise
            raise cause from cause.__cause__
