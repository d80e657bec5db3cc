"""Opens environments by name, and plays them."""

import torch

from algatross.algorithms.learners.on_policy.advantages import generalised_advantages
from algatross.config.environment import EnvConfig
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import RolloutCollector
from algatross.policies.controllers import RandomController
from algatross.policies.distributions import ActionHead

CPU = torch.device("cpu")


def opened(name, params=None, **settings):
    """A bare class name stands for one in `tests.support.pettingzoo_envs`."""
    if name[0].isupper():
        name = f"tests.support.pettingzoo_envs:{name}"
    return open_environment(EnvConfig(name=name, params=params or {}, **{"workers": 1, **settings}))


def started(source, seeds=(0,)):
    env = source.make(len(seeds), CPU, False)
    return env, env.reset(torch.tensor(seeds))


def same_action(env, value=0.0):
    return torch.full((env.spec.action_size, len(env.spec.agents), env.num_worlds), float(value))


def random_playback(env, key=0):
    cells = torch.arange(len(env.spec.agents) * env.num_worlds).view(-1, 1, env.num_worlds)
    heads = [ActionHead(codec, CPU) for codec in env.spec.action_codecs]
    controllers = [RandomController(*both) for both in zip(heads, cells, strict=True)]
    return RolloutCollector(env, controllers, key, env.spec.utilities)


def random_rollout(source, steps, worlds=1, key=0):
    env = source.make(worlds, CPU, False)
    try:
        return random_playback(env, key).collect(steps)
    finally:
        env.close()


def assert_same_rollout(first, second):
    torch.testing.assert_close(vars(first), vars(second), rtol=0, atol=0)


def targets(rollout, final_value=0.0, gamma=1.0):
    """Each sample's return, when all values but that of a final observation are 0."""
    rewards = rollout.utilities[:, 0]
    flags = rollout.acting, rollout.terminated, rollout.truncated, rollout.acting_next
    values = torch.zeros_like(rewards)
    returns, samples = generalised_advantages(
        rewards, values, values + final_value, *flags, gamma=gamma, lam=1.0
    )
    return [returns[:, a][samples[:, a]].tolist() for a in range(rewards.shape[1])]
