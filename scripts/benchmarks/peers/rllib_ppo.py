"""RLlib's PPO on mpe2's simple_spread, sampling and learning in this one process."""

import logging
import math
import os
from contextlib import ExitStack
from typing import Any
from unittest import mock

import numpy as np
from workload import ADAM_EPSILON, AGENTS, EPISODE, Reporter, Workload


def keep_off_the_network(stack: ExitStack) -> None:
    """No Ray is started either, since its daemons would only take time from the core.

    Left alone, Ray finds its address by aiming a socket at a public resolver, and starts a
    dashboard that looks up cloud metadata addresses. A guard whose target is gone is an error.
    """
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    for target, stand_in in {
        "ray._private.node.Node.start_api_server": lambda *_, **__: None,
        "ray.util.get_node_ip_address": lambda *_: "127.0.0.1",
        "ray._private.auto_init_hook.auto_init_ray": mock.Mock(side_effect=RuntimeError("No Ray")),
        "ray.put": lambda value: value,
        "ray.rllib.algorithms.ppo.PPO._setup_logdir": lambda _: None,
    }.items():
        stack.enter_context(mock.patch(target, stand_in))


def nearest_first(observation: np.ndarray) -> np.ndarray:
    for span in (slice(4, 10), slice(10, 14)):
        places = observation[span].reshape(-1, 2)
        observation[span] = places[np.square(places).sum(1).argsort()].ravel()
    return observation


def open_spread(work: Workload) -> Any:
    from mpe2 import simple_spread_v4
    from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

    env = simple_spread_v4.parallel_env(N=AGENTS, local_ratio=0.5, max_cycles=EPISODE)
    if work.nearest:
        observe = env.unwrapped.observe
        env.unwrapped.observe = lambda agent: nearest_first(observe(agent))
    return ParallelPettingZooEnv(env)


def build(work: Workload) -> Any:
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
    from ray.tune.registry import register_env

    register_env("spread", lambda _: open_spread(work))
    networks = DefaultModelConfig(
        fcnet_hiddens=work.hidden, fcnet_activation=work.activation, vf_share_layers=False
    )
    return (
        PPOConfig()
        .environment("spread", disable_env_checking=True)
        .env_runners(num_env_runners=0, num_envs_per_env_runner=work.num_envs)
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .rl_module(model_config=networks)
        .reporting(log_gradients=False, metrics_num_episodes_for_smoothing=work.num_envs)
        .debugging(seed=work.seed, log_sys_usage=False, log_level="ERROR")
        # Its check compares a minibatch of agents' steps with a batch of worlds' steps.
        .experimental(_validate_config=False)
        .training(
            train_batch_size_per_learner=work.update_steps,
            # It adds a masked step to each episode, from which it bootstraps.
            minibatch_size=AGENTS * work.num_envs * (EPISODE + 1) // work.minibatches,
            num_epochs=work.sgd_epochs,
            lr=work.lr,
            gamma=work.gamma,
            lambda_=work.gae_lambda,
            clip_param=work.clip,
            entropy_coeff=work.entropy_coef,
            grad_clip=work.max_grad_norm,
            use_kl_loss=False,
            vf_loss_coeff=0.5,
            vf_clip_param=math.inf,
        )
        .build_algo()
    )


def main() -> None:
    reporter = Reporter()
    with ExitStack() as stack:
        keep_off_the_network(stack)
        logging.getLogger("ray").setLevel(logging.ERROR)
        algorithm, steps = build(reporter.workload), 0
        (found,) = algorithm.learner_group.foreach_learner(lambda learner: learner)
        adam = found.get().get_optimizer("shared")
        adam.param_groups[0]["eps"] = ADAM_EPSILON
        while True:
            played = algorithm.train()["env_runners"]
            before, steps = steps, int(next(iter(adam.state.values()))["step"])
            episode_return = float(played["episode_return_mean"]) / AGENTS
            reporter.update(int(played["num_env_steps_sampled"]), episode_return, steps - before)


if __name__ == "__main__":
    main()
